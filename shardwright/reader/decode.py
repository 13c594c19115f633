"""A stored JPEG or PNG to the RGB pixels that are wanted of it."""

import io
import threading

import numpy as np
import simplejpeg

from shardwright.reader.geometry import Shape, View, render

_LARGEST_SCRATCH = 8 << 20
_thread = threading.local()


def decode(data: bytes, encoding: str, stored: Shape, wanted: View, out: np.ndarray | None) -> np.ndarray:
    """The view of an image, in `out` or in a new array. The GIL is released for all the heavy work."""
    if encoding == "png":
        return render(_png(data), wanted, out)
    if wanted == ((0, 0, stored[1], stored[0]), stored, False):
        pixels = simplejpeg.decode_jpeg(data, buffer=out)
        return pixels if out is None else out

    # The decoder shrinks by 2, 4 or 8 for free. While that leaves twice the target, no quality is lost.
    left, top, width, height = wanted.box
    room = min(height / wanted.shape[0], width / wanted.shape[1], min(stored) / 8)
    if room < 4:
        return render(simplejpeg.decode_jpeg(data, buffer=_scratch(stored[0] * stored[1] * 3)), wanted, out)
    factor = 8 if room >= 16 else 4 if room >= 8 else 2
    rows, columns = -(-stored[0] // factor), -(-stored[1] // factor)
    scratch = _scratch(rows * columns * 3)
    pixels = simplejpeg.decode_jpeg(data, min_height=rows, min_width=columns, buffer=scratch)
    box = (left / factor, top / factor, width / factor, height / factor)
    return render(pixels, View(box, wanted.shape, wanted.flipped), out)


def _scratch(size: int) -> np.ndarray | None:
    """This thread's own buffer: it stays in the CPU's cache, where new memory would fault page by page."""
    if size > _LARGEST_SCRATCH:
        return None
    if len(getattr(_thread, "scratch", ())) < size:
        _thread.scratch = np.empty(size, np.uint8)
    return _thread.scratch


def _png(data: bytes) -> np.ndarray:
    # Not `Image.open`, which refuses large images that the build has already accepted.
    from PIL.PngImagePlugin import PngImageFile

    image = PngImageFile(io.BytesIO(data))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
