"""Memory for an image on its way. It stays in the CPU's cache, where new memory would fault page by page."""

import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.geometry import SizeWH

_LARGEST_BYTES = 8 << 20
_MOST_SHAPES = 1024


@dataclass(slots=True, eq=False)
class Surface:
    """Pixels. Making them known to the resizer anew each time would cost a tenth of a small resize."""

    pixels: np.ndarray
    for_resizer: Any = None


class ScratchMemory(threading.local):
    """Each thread has its own. An image in it is overwritten by that thread's next."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.uint8)
        self._by_shape: dict[tuple[int, ...], Surface] = {}

    def surface(self, size_wh: SizeWH, channels: int) -> Surface:
        width, height = size_wh
        shape = (height, width, channels)
        if shape in self._by_shape:
            return self._by_shape[shape]
        size = math.prod(shape)
        if size > _LARGEST_BYTES:
            return Surface(np.empty(shape, np.uint8))
        if size > len(self._memory) or len(self._by_shape) == _MOST_SHAPES:
            self._memory = np.empty(max(size, len(self._memory)), np.uint8)
            self._by_shape = {}
        self._by_shape[shape] = Surface(self._memory[:size].reshape(shape))
        return self._by_shape[shape]


DECODED = ScratchMemory()
RESIZED = ScratchMemory()
