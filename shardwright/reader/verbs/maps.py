"""The verbs that apply a function of the user's."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from shardwright.errors import UsageError
from shardwright.reader import arguments
from shardwright.reader.run.stages import MapStage
from shardwright.reader.verbs.base import Verbs


class MapVerbs(Verbs):
    def map(self, fn: Callable[[Any], Any], workers: int | None = None) -> Self:
        """Apply a function, on threads: to each sample before `batch`, and to each batch after it.

        Args:
            fn: Takes a sample or a batch, and returns what is to take its place.
            workers: The number of threads; by default, the loader's. With 1, the calls come in order.

        Returns:
            A loader of the results, in the same order.

        Example:
            train.map(lambda sample: (sample["image"] / 255, sample["label"]))
        """
        return self._with_map(fn, workers, random_stream=None)

    def random_map(self, fn: Callable[[Any, "np.random.Generator"], Any], workers: int | None = None) -> Self:
        """`map` with random numbers that are the same in every run.

        Args:
            fn: Takes a sample or a batch, and a generator fixed by the seed, the epoch and the sample.
            workers: As for `map`.

        Returns:
            A loader of the results, in the same order.

        Example:
            train.random_map(lambda sample, rng: {**sample, "angle": rng.uniform(-10, 10)})
        """
        return self._with_map(fn, workers, self._settings.random_verbs)._counting_random_verb()

    def transform(self, transform: Callable[..., Any], workers: int | None = None) -> Self:
        """Apply a torchvision, timm or Albumentations transform to each sample, with seeded randomness.

        Args:
            transform: One of those, or any function of a PIL image. Objects and masks go through
                Albumentations and torchvision's v2 with the image. It may give several views of the
                image: stacked, or as a list or a dict.
            workers: As for `map`.

        Returns:
            A loader whose images are arrays with channels last, as before. The seed, the epoch and the
            sample decide each, with any number of threads, workers and ranks.

        Example:
            train.shuffle().transform(timm.data.create_transform(224, is_training=True)).batch(64)
        """
        from shardwright.reader.adapters.transforms import SeededTransform  # It loads Pillow.

        if self._settings.plan.batch_size is not None:
            raise UsageError("transform() works on samples. Put it before batch(), or use map() for batches.")
        seeded = SeededTransform(transform, self._settings.data.spatial)
        return self._moving_pixels().random_map(seeded, workers)._with(has_transform=True)

    def _with_map(self, fn: Callable[..., Any], workers: int | None, random_stream: int | None) -> Self:
        if not callable(fn):
            raise UsageError(f"map needs a function, not {fn!r:.80}.")
        if type(fn).__module__.partition(".")[0] in ("torchvision", "timm", "albumentations"):
            raise UsageError(
                f"map() would give {type(fn).__name__} a whole sample of NumPy arrays, and not seed it. "
                "Use transform(), or call it in a function of your own."
            )
        return self._with_stage(MapStage(fn, arguments.optional_integer("workers", workers), random_stream))
