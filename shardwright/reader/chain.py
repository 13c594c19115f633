"""All that a loader's verbs have said, as one value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.reader import geometry, ranks, structure
from shardwright.reader.geometry import Crop, Resize, Shape
from shardwright.reader.order import Order, hashed
from shardwright.reader.plan import Plan
from shardwright.reader.source import Source


@dataclass(frozen=True)
class Map:
    function: Callable[..., Any]
    workers: int | None
    salt: int | None = None  # For `random_map`: tells its random numbers from those of other verbs.

    def __call__(self, value: Any, key: int) -> Any:
        if self.salt is None:
            return self.function(value)
        return self.function(value, np.random.Generator(np.random.PCG64(hashed(key, self.salt))))


@dataclass(frozen=True)
class Reshape:
    """A `resize` or `crop` after a `map`, which is too late to be done with the decode."""

    verb: Resize | Crop
    workers: int | None = None

    def __call__(self, value: Any, key: int) -> Any:
        return structure.with_image(value, geometry.apply([self.verb], structure.image_of(value), key))


Stage = Map | Reshape


@dataclass(frozen=True)
class Chain:
    source: Source
    order: Order
    plan: Plan
    sharded: bool = False
    geometry: tuple[Resize | Crop, ...] = ()
    sample_stages: tuple[Stage, ...] = ()
    batch_stages: tuple[Stage, ...] = ()
    salts: int = 0  # The number of random verbs so far.
    prefetch: int = 0

    @property
    def threads(self) -> int:
        return self.source.workers or ranks.threads()

    @property
    def image_shape(self) -> Shape | None:
        """That of every image as it leaves the decoder, where it is known."""
        return geometry.fixed_shape(self.geometry, self.source.shape) if self.source.rgb else None
