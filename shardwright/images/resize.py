"""A `View` of some pixels. Resizing is antialiased: by cykooz-resizer's SIMD if installed, else by Pillow."""

import threading

import numpy as np
import PIL.Image

from shardwright.geometry import NO_PADDING, Box, SizeWH, View
from shardwright.images.recipe import Filter
from shardwright.images.scratch import DECODED, RESIZED

try:
    import cykooz_resizer as simd
except ImportError:  # It has no wheel for Linux on ARM.
    simd = None

FILTER_RADII: dict[Filter, int] = {"lanczos": 3, "bicubic": 2, "bilinear": 1}
"""How far each filter reaches, in pixels of the smaller of source and result."""

_SIMD_FILTER_NAMES = {"lanczos": "lanczos3", "bicubic": "catmull_rom", "bilinear": "bilinear"}

_thread = threading.local()


def render(pixels: np.ndarray, view: View, filter: Filter = "lanczos") -> np.ndarray:
    """What a view shows of its source's pixels. The result may share their memory, or that of `resize`."""
    if view.is_plain_crop:
        left, top, width, height = view.box
        pixels = pixels[int(top) : int(top + height), int(left) : int(left + width)]
    else:
        pixels = resize(pixels, view.unturned_size_wh, view.box, filter)
    if view.turn.swaps_axes:
        pixels = pixels.swapaxes(0, 1)
    if view.turn.mirrors_x:
        pixels = pixels[:, ::-1]
    if view.turn.mirrors_y:
        pixels = pixels[::-1]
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
    picture = out
    if view.padding != NO_PADDING:
        out.fill(0)
        width, height = view.size_wh
        picture = out[view.padding.top :, view.padding.left :][:height, :width]
        view = view._replace(padding=NO_PADDING)

    rendered = render(pixels, view, filter)
    if rendered.shape != picture.shape and picture.flags.c_contiguous:
        _drop_filler(rendered, picture)
    elif rendered.ndim == 3 and (view.turn.mirrors_x or rendered.shape != picture.shape):
        # Where whole rows cannot be copied, NumPy copies channels four times as fast as pixels.
        for channel in range(picture.shape[2]):
            picture[:, :, channel] = rendered[:, :, channel]
    else:
        picture[...] = rendered
    return out


def _drop_filler(rgbx: np.ndarray, rgb: np.ndarray) -> None:
    """Copy RGBX of any strides into contiguous RGB, a whole pixel at a time.

    Each pixel is written as four bytes, of which the next pixel overwrites the last. That takes a third of
    the time that copying the three channels does.
    """
    height, width, _ = rgb.shape
    overlapping = np.ndarray((height - 1, width), np.uint32, rgb, strides=(3 * width, 3))
    # From a mirrored image, NumPy would call `memmove` for each pixel: four times the cost of a copy first.
    overlapping[:] = np.ascontiguousarray(rgbx.view(np.uint32)[:-1, :, 0])
    rgb[-1] = rgbx[-1, :, :3]  # The last pixel has no room for a fourth byte.


def resize(
    pixels: np.ndarray, size_wh: SizeWH, box: Box | None = None, filter: Filter = "lanczos"
) -> np.ndarray:
    """An RGB array, or the `box` of it, at another size. The GIL is released meanwhile.

    A fourth channel is filler, which SIMD is faster with. The result may keep it, and is then
    overwritten by this thread's next.
    """
    height, width, channels = pixels.shape
    new_width, new_height = size_wh
    left, top, box_width, box_height = box or (0, 0, width, height)
    # Rounding may leave a box just outside the image, which both resizers refuse.
    box_width, box_height = min(box_width, width - left), min(box_height, height - top)
    if simd is None:
        corners = (left, top, left + box_width, top + box_height)
        image = PIL.Image.fromarray(pixels[..., :3])
        return np.asarray(image.resize(size_wh, PIL.Image.Resampling[filter.upper()], corners))

    if not hasattr(_thread, "resizer"):
        _thread.resizer = simd.Resizer()
        _thread.options = {
            name: simd.ResizeOptions(simd.ResizeAlg.convolution(simd.FilterType[simd_name]), use_alpha=False)
            for name, simd_name in _SIMD_FILTER_NAMES.items()
        }
    options = _thread.options[filter]
    options.crop_box = simd.CropBox(left, top, box_width, box_height)
    if channels == 4 and _resizer_knows_pillow():
        result = RESIZED.image(size_wh, channels)
        source_image = DECODED.as_pillow(np.ascontiguousarray(pixels))
        _thread.resizer.resize_pil(source_image, RESIZED.as_pillow(result), options)
        return result
    pixel_type = simd.PixelType.U8x4 if channels == 4 else simd.PixelType.U8x3
    source = simd.ImageData(width, height, pixel_type, pixels.tobytes())
    target = simd.ImageData(new_width, new_height, pixel_type)
    _thread.resizer.resize(source, target, options)
    return np.frombuffer(target.get_buffer(), np.uint8).reshape(new_height, new_width, channels)


def _resizer_knows_pillow() -> bool:
    """The resizer copies whatever it is given but Pillow's images, whose C structure it must know."""
    return PIL.__version__.partition(".")[0] in ("12", "13")
