"""Memory for an image on its way. It stays in the CPU's cache, where new memory would fault page by page."""

import math
import threading

import numpy as np
import PIL.Image

from shardwright.geometry import SizeWH

_LARGEST_BYTES = 8 << 20
_MOST_SHAPES = 256


class ScratchMemory(threading.local):
    """Each thread has its own. An image in it is overwritten by that thread's next."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.uint8)
        # Both by shape. Making a Pillow image anew would cost the reader a twentieth of its time.
        self._arrays: dict[tuple[int, ...], np.ndarray] = {}
        self._pillow_images: dict[tuple[int, ...], PIL.Image.Image] = {}

    def image(self, size_wh: SizeWH, channels: int) -> np.ndarray:
        width, height = size_wh
        shape = (height, width, channels)
        if shape in self._arrays:
            return self._arrays[shape]
        size = math.prod(shape)
        if size > _LARGEST_BYTES:
            return np.empty(shape, np.uint8)
        if size > len(self._memory) or len(self._arrays) == _MOST_SHAPES:
            self._memory = np.empty(max(size, len(self._memory)), np.uint8)
            self._arrays, self._pillow_images = {}, {}
        self._arrays[shape] = self._memory[:size].reshape(shape)
        return self._arrays[shape]

    def as_pillow(self, pixels: np.ndarray) -> PIL.Image.Image:
        """An image that shares the memory of any contiguous pixels of four channels."""
        if pixels is not self._arrays.get(pixels.shape):
            return _sharing_memory(pixels)
        if pixels.shape not in self._pillow_images:
            self._pillow_images[pixels.shape] = _sharing_memory(pixels)
        return self._pillow_images[pixels.shape]


DECODED = ScratchMemory()
RESIZED = ScratchMemory()


def _sharing_memory(pixels: np.ndarray) -> PIL.Image.Image:
    height, width, _ = pixels.shape
    # To Pillow and the resizer, CMYK is any four channels with no alpha among them.
    return PIL.Image.frombuffer("CMYK", (width, height), pixels, "raw", "CMYK", 0, 1)
