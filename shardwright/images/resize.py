"""A `View` of some pixels. Resizing is antialiased: by cykooz-resizer's SIMD if installed, else by Pillow."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import PIL.Image

from shardwright.geometry import NO_PADDING, Box, SizeWH, View
from shardwright.images.recipe import Filter
from shardwright.images.scratch import RESIZED, Surface

try:
    import cykooz_resizer as simd
except ImportError:  # It has no wheel for Linux on ARM.
    simd = None

Work = Callable[[], object]
"""A call that is ready to be made, and spends nearly all of its time with the GIL released."""

FILTER_RADII: dict[Filter, int] = {"lanczos": 3, "bicubic": 2, "bilinear": 1}
"""How far each filter reaches, in pixels of the smaller of source and result."""

_SIMD_FILTER_NAMES = {"lanczos": "lanczos3", "bicubic": "catmull_rom", "bilinear": "bilinear"}

# The resizer copies whatever it is given but Pillow's images, whose C structure it must know.
_RESIZER_KNOWS_PILLOW = PIL.__version__.partition(".")[0] in ("12", "13")


class _OfThread(threading.local):
    def __init__(self) -> None:
        # Its `Resizer` is this behind checks of Pillow's modes, which cost a tenth of a small resize.
        self.resizer = simd and simd.rust_lib.RustResizer()


_THREAD = _OfThread()


def render(pixels: np.ndarray, view: View, filter: Filter = "lanczos") -> np.ndarray:
    """What a view shows of its source's pixels. The result may share their memory.

    A fourth channel is filler, which SIMD is faster with. A resized result may keep it, and is then
    overwritten by this thread's next.
    """
    pixels, fill = _picture(Surface(pixels), view, filter)
    fill()
    if view.padding != NO_PADDING:
        left, top, right, bottom = view.padding
        pixels = np.pad(pixels, ((top, bottom), (left, right), (0, 0)))
    return pixels


def render_into(
    pixels: np.ndarray, view: View, out: np.ndarray | None, filter: Filter = "lanczos"
) -> np.ndarray:
    """`render`, copied into `out` or into a new array. Channels that `out` has no room for are left out."""
    if out is None:
        width, height = view.padded_size_wh
        out = np.empty((height, width, *pixels.shape[2:]), pixels.dtype)
    for work in rendering(Surface(pixels), view, out, filter):
        work()
    return out


def rendering(source: Surface, view: View, out: np.ndarray, filter: Filter) -> tuple[Work, ...]:
    """The calls that `render_into` takes. The source need not hold its pixels until they are made."""
    if view.padding != NO_PADDING:
        out.fill(0)
        width, height = view.size_wh
        out = out[view.padding.top :, view.padding.left :][:height, :width]
    picture, fill = _picture(source, view, filter)
    if picture.shape != out.shape and out.flags.c_contiguous:
        return fill, _dropping_filler(picture, out)
    if picture.ndim == 3 and (view.turn.mirrors_x or picture.shape != out.shape):
        # Where whole rows cannot be copied, NumPy copies channels four times as fast as pixels.
        channels = range(out.shape[2])
        return fill, *(partial(np.copyto, out[:, :, channel], picture[:, :, channel]) for channel in channels)
    return fill, partial(np.copyto, out, picture)


def _picture(source: Surface, view: View, filter: Filter) -> tuple[np.ndarray, Work]:
    """A view with no padding, and the call that fills it."""
    if view.is_plain_crop:
        left, top, width, height = view.box
        pixels, fill = source.pixels[int(top) : int(top + height), int(left) : int(left + width)], _nothing
    else:
        pixels, fill = _resized(source, view.unturned_size_wh, view.box, filter)
    if view.turn.swaps_axes:
        pixels = pixels.swapaxes(0, 1)
    if view.turn.mirrors_x:
        pixels = pixels[:, ::-1]
    if view.turn.mirrors_y:
        pixels = pixels[::-1]
    return pixels, fill


def _nothing() -> object:
    return None


def _dropping_filler(rgbx: np.ndarray, rgb: np.ndarray) -> Work:
    """Copies RGBX of any strides into contiguous RGB, a whole pixel at a time.

    Each pixel is written as four bytes, of which the next pixel overwrites the last. That takes a third of
    the time that copying the three channels does.
    """
    pixels = rgbx.view(np.uint32)
    overlapping = np.ndarray(pixels.size - 1, np.uint32, rgb, strides=(3,))
    last, its_place = rgbx[-1, -1, :3], rgb[-1, -1]  # It has no room for a fourth byte.

    def copy() -> None:
        # From a mirrored image, NumPy would call `memmove` for each pixel: four times the cost of `ravel`.
        overlapping[:] = pixels.ravel()[:-1]
        its_place[:] = last

    return copy


def _resized(source: Surface, size_wh: SizeWH, box: Box, filter: Filter) -> tuple[np.ndarray, Work]:
    """The result, and the call that fills it."""
    height, width, channels = source.pixels.shape
    new_width, new_height = size_wh
    left, top, box_width, box_height = box
    # Rounding may leave a box just outside the image, which both resizers refuse.
    box_width, box_height = min(box_width, width - left), min(box_height, height - top)
    if simd is None:
        result = np.empty((new_height, new_width, 3), np.uint8)
        corners = (left, top, left + box_width, top + box_height)
        return result, partial(_resize_by_pillow, source.pixels, corners, filter, result)

    options = _simd_options(filter).set_crop_box(left, top, box_width, box_height)
    if channels == 4 and _RESIZER_KNOWS_PILLOW:
        target = RESIZED.surface(size_wh, channels)
        return target.pixels, partial(_THREAD.resizer.resize_pil, _shared(source), _shared(target), options)
    result = np.empty((new_height, new_width, channels), np.uint8)
    return result, partial(_resize_a_copy, source.pixels, options, result)


def _resize_by_pillow(pixels: np.ndarray, corners: Any, filter: Filter, result: np.ndarray) -> None:
    height, width, _ = result.shape
    image = PIL.Image.fromarray(pixels[..., :3])
    result[...] = image.resize((width, height), PIL.Image.Resampling[filter.upper()], corners)


def _resize_a_copy(pixels: np.ndarray, options: Any, result: np.ndarray) -> None:
    (height, width, channels), (new_height, new_width, _) = pixels.shape, result.shape
    pixel_type = simd.PixelType.U8x4 if channels == 4 else simd.PixelType.U8x3
    source = simd.ImageData(width, height, pixel_type, pixels.tobytes())
    target = simd.ImageData(new_width, new_height, pixel_type)
    _THREAD.resizer.resize(source.rust_image, target.rust_image, options)
    result[...] = np.frombuffer(target.get_buffer(), np.uint8).reshape(result.shape)


@cache
def _simd_options(filter: Filter) -> Any:
    algorithm = simd.ResizeAlg.convolution(simd.FilterType[_SIMD_FILTER_NAMES[filter]])
    return simd.ResizeOptions(algorithm, use_alpha=False).rust_options


def _shared(surface: Surface) -> Any:
    """Pixels of four channels as the resizer takes them. It shares their memory if they are contiguous."""
    if surface.for_resizer is None:
        height, width, _ = surface.pixels.shape
        pixels = np.ascontiguousarray(surface.pixels)
        # To Pillow and the resizer, CMYK is any four channels with no alpha among them.
        image = PIL.Image.frombuffer("CMYK", (width, height), pixels, "raw", "CMYK", 0, 1)
        surface.for_resizer = simd.rust_lib.PilImageWrapper(image)
    return surface.for_resizer
