"""A loader under PyTorch's samplers: as a stand-in for torchvision's `ImageFolder`, or as it is."""

import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, SupportsIndex

import numpy as np

from shardwright.errors import UsageError
from shardwright.features.column import NO_CLASS
from shardwright.reader.adapters.tensors import TensorConverter, checked_names, named, random_epoch, torch
from shardwright.reader.adapters.transforms import SeededTransform, as_pil_image
from shardwright.reader.data import structure
from shardwright.reader.order.steps import LoaderStep, StepPlan
from shardwright.reader.run import pipeline
from shardwright.reader.settings import LoaderSettings


class ImageDataset(torch.utils.data.Dataset):
    """What `Loader.to_dataset` gives."""

    def __init__(self, settings: LoaderSettings, transform: Callable[..., Any] | None, names: Any) -> None:
        if settings.sharded or settings.order.shuffled or settings.plan != StepPlan(settings.order.size):
            raise UsageError(
                "to_dataset() leaves order, ranks and batches to a DataLoader's sampler, so the data would "
                "be shuffled, batched or sharded twice. Leave out shard(), shuffle(), repeat(), bucket() "
                "and batch(), or use to_dataloader()."
            )
        if settings.data.gives_encoded_images and not settings.has_map:
            raise UsageError("to_dataset() needs pixels. Open the dataset without decode=False.")
        self._names = checked_names(names)
        self._convert = TensorConverter(settings, as_supervised=True)
        self._settings = self._convert.settings
        self.classes = list(settings.data.classes)
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        self.transform = transform
        self.target_transform: Callable[[Any], Any] | None = None

    @property
    def transform(self) -> Callable[..., Any] | None:
        return self._seeded.transform if self._seeded else None

    @transform.setter
    def transform(self, transform: Callable[..., Any] | None) -> None:
        spatial = self._settings.data.spatial
        self._seeded = (
            None if transform is None else SeededTransform(transform, spatial, always_gives_pil=True)
        )

    @functools.cached_property
    def targets(self) -> list[Any]:
        """The loader's `labels`, as a list."""
        labels = self._settings.data.labels()
        return (labels if labels.ndim == 1 else labels.astype(np.float32)).tolist()

    def __len__(self) -> int:
        return self._settings.order.size

    def __getitem__(self, index: SupportsIndex) -> Any:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"there is no sample {number} among {len(self)}")
        epoch = random_epoch() if self._settings.random_verbs or self._seeded else 0
        position = epoch * len(self) + number % len(self)
        sample = pipeline.compute(self._settings, LoaderStep(range(position, position + 1), position + 1))
        if self._seeded:
            sample = self._seeded.apply(sample, np.random.default_rng(position))

        image = structure.image_of(sample)
        if not self._seeded and getattr(image, "dtype", None) == np.uint8:
            image = as_pil_image(image)
        elif not self._seeded:
            image = self._convert((image,))[0]
        target = self._target_of(sample)
        return named((image, self.target_transform(target) if self.target_transform else target), self._names)

    def _target_of(self, sample: Any) -> Any:
        if isinstance(sample, tuple):
            return sample[1] if len(sample) > 1 else NO_CLASS
        field = self._settings.data.supervised_field
        if not isinstance(sample, Mapping) or (field not in sample and "label" not in sample):
            return NO_CLASS
        if isinstance(sample.get(field), (int, np.integer)):
            return int(sample[field])
        _, target = self._convert({**sample, "image": np.zeros(0)})
        return target


def for_a_sampler(settings: LoaderSettings) -> LoaderSettings:
    """For one step that a `DataLoader` asks of the loader itself. Its sampler may be of any kind."""
    plan = settings.plan
    if plan.world_size > 1:
        raise UsageError(
            "this loader has shard(), so under a DistributedSampler, which Lightning and Accelerate add, it "
            "would be sharded twice and most samples skipped. Use to_dataloader(), or leave shard() out."
        )
    if settings.order.shuffled and plan.positions_per_pass == plan.epoch_size:
        raise UsageError(
            "a DataLoader asks for steps by number, so shuffle() would give it one order in every epoch. "
            "Use to_dataloader(), or leave shuffle() out and give the DataLoader shuffle=True."
        )
    return replace(settings, random_draw=random_epoch()) if settings.random_verbs else settings
