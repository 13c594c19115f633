"""What the decoder gave for each image of a split, kept in memory that a machine's processes share."""

import hashlib
import mmap
import os
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardwright.geometry import SizeWH
from shardwright.images.scratch import Surface
from shardwright.reader.data import shared_memory

_COLUMNS = {1: 0, 2: 1, 4: 2, 8: 3}  # By the factor that the decoder shrank an image by.
_NUMBER_BYTES = 8
_CHANNELS = 4  # RGBX, which the resizer takes with no copy.
_LEAST_PIXELS_FOR_A_SURFACE = 256 * 256  # To be kept. It then takes at most about 1% of what its image does.
_LAYOUT_VERSION = 1  # Processes of different releases may run side by side.


class PixelCache:
    """The memory holds a count of the bytes used, a table of where each image starts, and then the images.

    Nothing is evicted: every image is used once an epoch, so any that stay are as good as any others.
    """

    def __init__(self, identity: str, sample_count: int, budget: int) -> None:
        self._arguments = (identity, sample_count, budget)
        self._budget = budget
        self._has_warned = False
        self._surfaces: dict[int, Surface] = {}  # By where each starts.
        numbers_count = 1 + sample_count * len(_COLUMNS)
        self._images_start = numbers_count * _NUMBER_BYTES

        key = hashlib.sha256(repr((_LAYOUT_VERSION, *self._arguments)).encode()).hexdigest()[:32]
        size = self._images_start + budget
        self._descriptor = shared_memory.open_shared(f"shardwright-{key}", size)
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._memory = mmap.mmap(self._descriptor, size)
        numbers = np.ndarray(numbers_count, np.int64, self._memory)
        self._used = numbers[:1]
        self._starts = numbers[1:].reshape(sample_count, len(_COLUMNS))  # 0 where there is no image.

    def __reduce__(self) -> tuple[Any, ...]:
        return PixelCache, self._arguments  # A spawned worker finds the same memory by its name.

    def has(self, indices: Sequence[int]) -> list[bool]:
        """Whether each sample's image is here, at any factor."""
        return [any(starts) for starts in self._starts[list(indices)].tolist()]

    def get(self, index: int, factor: int, size_wh: SizeWH) -> Surface | None:
        """An image of this size, which the caller must not change."""
        start = self._starts.item(index, _COLUMNS[factor])
        surface = self._surfaces.get(start)
        if start and surface is None:
            width, height = size_wh
            surface = Surface(np.ndarray((height, width, _CHANNELS), np.uint8, self._memory, start))
            if width * height >= _LEAST_PIXELS_FOR_A_SURFACE:
                self._surfaces[start] = surface
        return surface

    def reserve(self, size_wh: SizeWH) -> int | None:
        """Where `put` may store an image of this size, or None if the budget has no room for it."""
        width, height = size_wh
        size = width * height * _CHANNELS
        if self._used.item() + size <= self._budget:  # A full cache takes no lock.
            with shared_memory.exclusive(self._descriptor):
                used = self._used.item()
                if used + size <= self._budget:
                    self._used[0] = used + size
                    return self._images_start + used
        self._warn_once()
        return None

    def put(self, index: int, factor: int, pixels: np.ndarray, start: int) -> None:
        # Writing through the map would fault page by page. The table's entry comes last, for other readers.
        if os.pwrite(self._descriptor, pixels.data, start) == pixels.nbytes:
            self._starts[index, _COLUMNS[factor]] = start

    def _warn_once(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"cache() has filled its budget of {self._budget:,} bytes, so the other images are decoded "
                "in every epoch. Give it a larger budget, or build the dataset with --resize.",
                stacklevel=1,
            )
