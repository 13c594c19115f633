"""A loader's steps as PyTorch's tensors."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardwright.dataset.index import IMAGE_ID
from shardwright.errors import UsageError
from shardwright.features.spatial.to_source import TO_SOURCE
from shardwright.reader.adapters.names import OBJECTS, SEGMENTATION
from shardwright.reader.adapters.numbered import ImageId, NumberedData
from shardwright.reader.adapters.supervised import target_name
from shardwright.reader.data import objects, structure
from shardwright.reader.settings import LoaderSettings

try:
    import torch
except ModuleNotFoundError as error:
    raise UsageError(
        "to_torch(), to_dataloader() and to_dataset() need PyTorch: pip install torch."
    ) from error

_NUMBER_KINDS = "biufc"  # NumPy's letters for bool, int, unsigned int, float and complex.
_CHANNEL_COUNTS = (1, 3, 4)


class TensorConverter:
    """Takes the values that its own `settings` give, which for a detector are not stacked."""

    def __init__(self, settings: LoaderSettings, as_supervised: bool | str) -> None:
        target = settings.data.supervised_field if as_supervised is True else as_supervised
        self._is_for_detector = target == OBJECTS and settings.data.has_objects
        if self._is_for_detector and not settings.batch_stages:
            settings = dataclasses.replace(settings, stacks_samples=False)
        if self._is_for_detector:
            settings = dataclasses.replace(settings, data=NumberedData(settings.data))
        columns = settings.data.field_columns
        self._colour_pairs = [one.name for one in columns if one.is_further_image and len(one.shape) == 3]
        self.settings = settings
        self._as_supervised = as_supervised

    def __call__(self, value: Any) -> Any:
        settings = self.settings
        is_batch = settings.plan.batch_size is not None
        if is_batch and not settings.stacks_samples:
            samples, *mask = value if settings.plan.remainder == "pad" else [value]
            images, targets = zip(*(self._pair(self._tensors(sample, image_ndim=3)) for sample in samples))
            return list(images), list(targets), *map(torch.from_numpy, mask)

        value = self._tensors(value, image_ndim=4 if is_batch else 3)
        if not self._as_supervised or isinstance(value, tuple):
            return value
        if not is_batch:
            return self._pair(value)
        pair = self._detector_lists(value) if self._is_for_detector else self._pair(value)
        return (*pair, value["mask"]) if settings.plan.remainder == "pad" and "mask" in value else pair

    def _pair(self, fields: Any) -> tuple[Any, ...]:
        if isinstance(fields, tuple):
            return fields
        name = target_name(self.settings, self._as_supervised, fields)
        image, target = fields["image"], fields[name]
        # NumPy does the arithmetic. After each call, PyTorch's threads would spin on the decoders' cores.
        if name == SEGMENTATION:
            return image, torch.from_numpy(target.numpy().astype(np.int64))  # As PyTorch's losses want it.
        if name != OBJECTS or not self._is_for_detector:
            return image, target
        target = {**target, "labels": target["labels"] + 1}  # To torchvision, class 0 is the background.
        if "boxes" in target:
            boxes = target["boxes"].numpy()
            target.setdefault("area", torch.from_numpy((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)))
        if IMAGE_ID in fields:
            target[IMAGE_ID] = ImageId(fields[IMAGE_ID])
        if TO_SOURCE in fields:
            target[TO_SOURCE] = fields[TO_SOURCE]
        if image.dtype == torch.uint8:
            image = torch.from_numpy(np.divide(image.numpy(), 255, dtype=np.float32))
        return image, target

    def _detector_lists(self, batch: Any) -> tuple[Any, ...]:
        """For a batch that had to be stacked, since a later stage works on it."""
        if target_name(self.settings, self._as_supervised, batch) != OBJECTS:
            return self._pair(batch)
        pairs = []
        for slot in range(len(batch["image"])):
            sample = {name: batch[name][slot] for name in ("image", TO_SOURCE, IMAGE_ID) if name in batch}
            pairs.append(self._pair({**sample, OBJECTS: objects.without_padding(batch[OBJECTS], slot)}))
        return tuple(map(list, zip(*pairs)))

    def _tensors(self, value: Any, image_ndim: int) -> Any:
        value = structure.map_leaves(as_tensor, value)
        for name in self._colour_pairs:
            if isinstance(value, dict) and name in value:
                value[name] = self._with_channels_first(value[name], image_ndim)
        image = structure.image_of(value)
        if image is None:
            return value
        return structure.with_image(value, self._with_channels_first(image, image_ndim))

    def _with_channels_first(self, image: Any, image_ndim: int) -> Any:
        """An image, or the views that a transform has made of it."""
        if isinstance(image, tuple):  # A list, as PyTorch's own batches have.
            return [self._with_channels_first(view, image_ndim) for view in image]
        if isinstance(image, dict):
            return {name: self._with_channels_first(view, image_ndim) for name, view in image.items()}
        if not torch.is_tensor(image) or image.ndim < image_ndim:
            return image
        height, width, channels = image.shape[-3:]
        if self.settings.has_transform:  # It may have stacked views, along a new axis or as further channels.
            has_channels_last = channels in _CHANNEL_COUNTS or channels < min(height, width)
        else:
            has_channels_last = channels in _CHANNEL_COUNTS and image.ndim == image_ndim
        # No pixel moves, which leaves them in the channels-last memory format that convolutions prefer.
        return image.movedim(-1, -3) if has_channels_last else image


def as_tensor(value: Any) -> Any:
    """Numbers as a tensor, an array of anything else as a list, and other values as they are."""
    if not isinstance(value, (np.ndarray, np.number, np.bool_, int, float)):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in _NUMBER_KINDS:
        return array.tolist()
    native_type = array.dtype.newbyteorder("=")
    return torch.from_numpy(np.require(array, native_type, ["C_CONTIGUOUS", "WRITEABLE"]))


def random_epoch() -> int:
    """No sampler tells its dataset the epoch, so each draw takes its crops from one that PyTorch chooses."""
    return int(torch.randint(2**31, (), device="cpu"))


def checked_names(names: Any) -> Sequence[str] | None:
    is_pair = isinstance(names, (tuple, list)) and [type(name) for name in names] == [str, str]
    if names is not None and not is_pair:
        raise UsageError(f'names must be two keys, such as ("pixel_values", "labels"), not {names!r}.')
    return names


def named(values: tuple[Any, ...], names: Sequence[str] | None) -> Any:
    """An image, its target and any mask of padding as a dict, if there are names for the first two."""
    return values if names is None else dict(zip([*names, "mask"], values))
