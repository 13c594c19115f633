"""What is done to a sample once it is decoded, or to a batch. A stage takes the value and a sample's seed."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shardwright.errors import UsageError
from shardwright.reader.data import structure, views
from shardwright.reader.data.spatial import SpatialFields
from shardwright.reader.order.hashing import hashed
from shardwright.reader.run.memory import empty_batch


class MapStage(NamedTuple):
    """A `map`, or with a `random_stream` a `random_map`."""

    function: Callable[..., Any]
    workers: int | None
    random_stream: int | None = None  # Keeps its random numbers apart from those of other verbs.

    def __call__(self, value: Any, seed: int) -> Any:
        if self.random_stream is None:
            return self.function(value)
        generator = np.random.Generator(np.random.PCG64(hashed(seed, self.random_stream)))
        return self.function(value, generator)


class ViewStage(NamedTuple):
    """A resize, crop or flip after a `map` or after padding, which is too late to be done with the decode."""

    verb: views.ViewVerb
    spatial: SpatialFields | None
    drops_masks: bool = False  # They were drawn only for this crop.
    workers: int | None = None

    def __call__(self, value: Any, seed: int) -> Any:
        sample, view = views.apply_to_image([self.verb], value, seed)
        if self.spatial is None:
            return sample
        moved = self.spatial.move(sample, view)
        return self.spatial.without_lent(moved) if self.drops_masks else moved


class NormalizeStage(NamedTuple):
    """`normalize`, of one image or of a batch of them, or of each view that a transform has made."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    workers: int | None = None

    def __call__(self, value: Any, seed: int) -> Any:
        return structure.with_image(value, structure.map_leaves(self._normalized, structure.image_of(value)))

    def _normalized(self, image_or_batch: Any) -> np.ndarray:
        pixels = np.asarray(image_or_batch)
        channels = len(self.mean)
        if pixels.dtype != np.uint8 or pixels.ndim < 2 or channels not in (1, pixels.shape[-1]):
            raise UsageError(
                f"normalize() needs pixels of uint8 with their {channels} channels last, and found "
                f"{pixels.dtype} of shape {pixels.shape}. Put it before any map that converts them."
            )
        # NumPy is slow over an axis of three, so each row of pixels is taken as one run of numbers.
        height, *row_shape = pixels.shape[-3:]
        row_length = math.prod(row_shape)
        factors = np.tile(1 / (255 * np.array(self.std)), row_length // channels).astype(np.float32)
        offsets = np.tile(np.divide(self.mean, self.std), row_length // channels).astype(np.float32)
        images = pixels.reshape(-1, height, row_length)
        results = empty_batch(images.shape, np.float32)
        for image, result in zip(images, results):  # One image stays in the CPU's cache for both steps.
            np.multiply(image, factors, out=result)
            result -= offsets
        return results.reshape(pixels.shape)


LoaderStage = MapStage | ViewStage | NormalizeStage
