"""The loader: a sequence of steps. Its verbs are in `verbs/`."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, SupportsIndex

from shardwright.errors import UsageError
from shardwright.reader import callers
from shardwright.reader.run import pipeline
from shardwright.reader.run.iterator import LoaderIterator, NextPass
from shardwright.reader.verbs.choices import ChoiceVerbs
from shardwright.reader.verbs.images import ImageVerbs
from shardwright.reader.verbs.maps import MapVerbs
from shardwright.reader.verbs.steps import StepVerbs


class Loader(ChoiceVerbs, StepVerbs, ImageVerbs, MapVerbs):
    """A sequence of steps: samples, or batches after `batch`. Every verb returns a new loader.

    Each whole pass over it moves on an epoch.
    Get one from `shardwright.open`, `from_arrays`, `from_folder`, `concat` or `mix`.
    """

    @property
    def classes(self) -> list[str]:
        """The class names in the order of their labels; empty for data without labels."""
        return list(self._settings.data.classes)

    def classes_of(self, field: str) -> list[str]:
        """The class names of one field, for a dataset with several. `classes` are those of the first.

        Args:
            field: "label", "labels", "objects" or "segmentation".

        Returns:
            The names, in the order of their indexes.

        Example:
            train.classes_of("segmentation")
        """
        data = self._settings.data
        by_field = {data.supervised_field: data.classes} if data.classes else {}
        by_field |= {one.group or one.name: one.classes for one in data.field_columns if one.classes}
        if field not in by_field:
            raise UsageError(f"there is no field {field!r} with classes. Choose from {list(by_field)}.")
        return list(by_field[field])

    @property
    def steps_per_epoch(self) -> int:
        """The steps in one epoch. Where batches run across epochs, it is rounded as `remainder` would."""
        return self._settings.plan.steps_per_epoch

    def __len__(self) -> int:
        return self._settings.plan.total_steps()

    def __bool__(self) -> bool:
        return self._settings.plan.steps_left(0) != 0

    def __getitem__(self, step: SupportsIndex) -> Any:
        """What the first pass gives at that step, at the cost of that step alone."""
        number = operator.index(step)
        count = self._settings.plan.steps_left(0)
        if number < 0 and count is not None:
            number += count
        if number < 0 or (count is not None and number >= count):
            length = "endless" if count is None else count
            raise IndexError(f"there is no step {step} in a loader of {length} steps")
        settings = self._settings
        if callers.called_from("torch.utils.data"):
            from shardwright.reader.adapters.image_dataset import for_a_sampler

            settings = for_a_sampler(settings)
        return pipeline.compute(settings, settings.plan.step(0, number))

    def __iter__(self) -> LoaderIterator:
        return LoaderIterator(self._settings, self._next_pass)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "transform":  # As timm's `create_loader` does.
            raise UsageError("a loader would never apply a transform that is set on it. Use to_dataset().")
        super().__setattr__(name, value)

    @functools.cached_property
    def _next_pass(self) -> NextPass:
        return NextPass()

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it holds no path and no address.
        return f"<shardwright loader of {self._settings.data.name}, {self._settings.order.size} samples>"

    def _repr_html_(self) -> str:
        from shardwright.reader.notebook import html_of

        return html_of(self._settings.data)

    def to_tf(self, *, as_supervised: bool | str = False, state: Mapping[str, Any] | None = None) -> Any:
        """Hand the steps to TensorFlow.

        Args:
            as_supervised: Give (image, label), or whatever else the dataset has to predict in the label's
                place, or the field of this name. Under `remainder="pad"` the mask comes third, as Keras's
                sample weight.
            state: Where the first pass starts: what an iterator's `state_dict` returned.

        Returns:
            A `tf.data.Dataset`. Each full pass over it moves on to the next epoch, as Keras expects.

        Example:
            model.fit(train.shuffle().crop(224).batch(32).to_tf(as_supervised=True), epochs=10)
        """
        from shardwright.reader.adapters.for_tensorflow import to_dataset

        return to_dataset(self._settings, as_supervised, state)

    def to_torch(self, *, as_supervised: bool | str = False) -> Any:
        """Hand the steps to PyTorch.

        Args:
            as_supervised: As for `to_tf`. Objects come as torchvision's detectors take them: a list of
                images from 0 to 1, and a list of dicts whose labels count from 1.

        Returns:
            An `IterableDataset` of tensors, with channels first. Each whole pass moves on to the next
            epoch. It has `set_epoch`, `state_after` and `load_state_dict`.

        Example:
            DataLoader(train.shuffle().crop(224).batch(32).to_torch(), batch_size=None, num_workers=2)
        """
        from shardwright.reader.adapters.for_torch import TorchDataset

        return TorchDataset(self._settings, as_supervised)

    def to_dataloader(
        self,
        num_workers: int = 0,
        *,
        as_supervised: bool | str = False,
        names: tuple[str, str] | None = None,
        **options: Any,
    ) -> Any:
        """Hand the steps to a PyTorch loop, to Lightning or to Accelerate.

        Args:
            num_workers: Worker processes. With none, the loader's own threads do the work.
            as_supervised: As for `to_torch`.
            names: Give the image and its target as a dict with these two keys.
            options: For `DataLoader`: `pin_memory`, `persistent_workers`, `prefetch_factor`,
                `multiprocessing_context`, `worker_init_fn` and `timeout`.

        Returns:
            A `DataLoader` of this rank's steps, as `to_torch` gives them. Each pass moves on to the next
            epoch. It has `state_dict`, `load_state_dict`, `epoch` and `set_epoch`.

        Example:
            trainer.fit(model, train.shard().shuffle().random_resized_crop(224).batch(64).to_dataloader())
        """
        from shardwright.reader.adapters.dataloader import to_dataloader

        return to_dataloader(self._settings, num_workers, as_supervised, names, options)

    def to_dataset(
        self, transform: Callable[..., Any] | None = None, *, names: tuple[str, str] | None = None
    ) -> Any:
        """Stand in for torchvision's `ImageFolder`, where other code samples, shards and batches.

        Args:
            transform: Takes a PIL image, or is one of Albumentations. It can be set later, as timm does.
            names: Give the image and its target as a dict with these two keys.

        Returns:
            A map-style dataset of (image, target), with `classes`, `class_to_idx` and `targets`. Each draw
            has new crops, which PyTorch's random numbers decide.

        Example:
            timm.data.create_loader(train.to_dataset(), 224, batch_size=64, is_training=True)
        """
        from shardwright.reader.adapters.image_dataset import ImageDataset

        return ImageDataset(self._settings, transform, names)
