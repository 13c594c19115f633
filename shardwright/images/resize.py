"""Lanczos resizing: with SIMD where cykooz-resizer is installed, else with Pillow."""

import threading

import numpy as np
import PIL.Image

try:
    import cykooz_resizer as simd
except ImportError:  # It has no wheel for Linux on ARM.
    simd = None

Size = tuple[int, int]
"""(width, height)."""

Box = tuple[float, float, float, float]
"""(left, top, width, height), in pixels and their fractions."""

_thread = threading.local()


def resize(pixels: np.ndarray, size: Size, box: Box | None = None) -> np.ndarray:
    """An RGB array, or the `box` of it, at `size`. The GIL is released meanwhile.

    A fourth channel is padding, which SIMD is faster with. The result may keep it.
    """
    height, width, channels = pixels.shape
    left, top, box_width, box_height = box or (0, 0, width, height)
    # Rounding may leave a box a hair outside the image, which both resizers refuse.
    box_width, box_height = min(box_width, width - left), min(box_height, height - top)
    if simd is None:
        corners = (left, top, left + box_width, top + box_height)
        image = PIL.Image.fromarray(pixels[..., :3])
        return np.asarray(image.resize(size, PIL.Image.Resampling.LANCZOS, corners))
    if not hasattr(_thread, "resizer"):
        _thread.resizer = simd.Resizer()
        _thread.options = simd.ResizeOptions(
            simd.ResizeAlg.convolution(simd.FilterType.lanczos3), use_alpha=False
        )
    _thread.options.crop_box = simd.CropBox(left, top, box_width, box_height)
    if channels == 4 and _pillow_is_known():
        result = np.empty((size[1], size[0], 4), np.uint8)
        _thread.resizer.resize_pil(_shared(np.ascontiguousarray(pixels)), _shared(result), _thread.options)
        return result
    kind = simd.PixelType.U8x4 if channels == 4 else simd.PixelType.U8x3
    source = simd.ImageData(width, height, kind, pixels.tobytes())
    target = simd.ImageData(*size, kind)
    _thread.resizer.resize(source, target, _thread.options)
    return np.frombuffer(target.get_buffer(), np.uint8).reshape(size[1], size[0], channels)


def _pillow_is_known() -> bool:
    """The resizer copies whatever it is given but Pillow's images, whose C structure it must know."""
    return PIL.__version__.partition(".")[0] in ("12", "13")


def _shared(pixels: np.ndarray) -> PIL.Image.Image:
    # To Pillow and the resizer, CMYK is any four channels with no alpha among them.
    return PIL.Image.frombuffer("CMYK", pixels.shape[1::-1], pixels, "raw", "CMYK", 0, 1)
