"""A dataset's own JPEG or PNG as RGB pixels, at no more cost than the part and the size that are wanted.

These images have passed a build, so they are upright and plain. `prepare.py` handles a source's images.
"""

import io
import math
import struct

import numpy as np
import simplejpeg

from shardwright.geometry import NO_TURN, SizeWH, View
from shardwright.images.resize import FILTER_RADII, Filter, render_into
from shardwright.images.scratch import DECODED

UNDECODABLE = (ValueError, OSError, SyntaxError)
"""What the decoders raise for a bad image."""

_LEAST_PIXELS_TO_SHRINK = 1_000_000  # Under a filter other than Lanczos.
_CHROMA_RADIUS = 2  # A pixel's colour is blended with that of the next two.
_FRAME_HEADER_START = b"\xff\xc0\x00\x11\x08"  # Of a baseline colour JPEG. Its height and width follow.


def decode(data: bytes, encoding: str) -> np.ndarray:
    """The whole image. `encoding` is "jpeg" or "png"."""
    if encoding == "jpeg":
        return simplejpeg.decode_jpeg(data)
    # Not `Image.open`, which refuses large images that the build has already accepted.
    from PIL.PngImagePlugin import PngImageFile

    image = PngImageFile(io.BytesIO(data))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def decode_view(
    data: bytes,
    encoding: str,
    stored_wh: SizeWH,
    view: View,
    out: np.ndarray | None = None,
    filter: Filter = "lanczos",
) -> np.ndarray:
    """A view of an image as RGB, in `out` or in a new array. The GIL is released for all the heavy work."""
    if out is None:
        out = new_image(view)
    if encoding != "jpeg":
        return render_into(decode(data, encoding), view, out, filter)
    if view.shows_unchanged(stored_wh):
        simplejpeg.decode_jpeg(data, buffer=out)
        return out

    factor = shrink_factor(encoding, stored_wh, view, filter)
    if factor > 1:
        view = view.of_shrunk_source(factor)
    # With a fourth channel of filler, the resizer works on the decoder's own memory, and twice as fast.
    channels = "RGB" if view.is_plain_crop and view.turn == NO_TURN else "RGBX"
    canvas = DECODED.image(shrunk_size(stored_wh, factor), len(channels))
    if factor > 1:
        _decode_shrunk(data, canvas)
    else:
        _decode_top_rows(data, _rows_needed(view, filter), channels, canvas)
    return render_into(canvas, view, out, filter)


def decode_shrunk(data: bytes, encoding: str, stored_wh: SizeWH, factor: int) -> np.ndarray:
    """The whole image as RGBX, at a `shrink_factor`. This thread's next decode overwrites it."""
    canvas = DECODED.image(shrunk_size(stored_wh, factor), 4)
    if encoding != "jpeg":
        canvas[..., :3] = decode(data, encoding)
    elif factor > 1:
        _decode_shrunk(data, canvas)
    else:
        simplejpeg.decode_jpeg(data, "RGBX", buffer=canvas)
    return canvas


def new_image(view: View) -> np.ndarray:
    width, height = view.padded_size_wh
    return np.empty((height, width, 3), np.uint8)


def shrink_factor(encoding: str, stored_wh: SizeWH, view: View, filter: Filter) -> int:
    """The decoder shrinks by 2, 4 or 8 for free. While that leaves twice the target, no quality is lost."""
    # The other filters are chosen to match another library's pixels, and a small image has little to save.
    if encoding != "jpeg" or (filter != "lanczos" and math.prod(stored_wh) < _LEAST_PIXELS_TO_SHRINK):
        return 1
    width, height = view.unturned_size_wh
    # In a tiny image, several factors round to one size, and the decoder may pick another than ours.
    reduction = min(view.box.width / width, view.box.height / height, min(stored_wh) / 8)
    for factor in (8, 4, 2):
        if reduction >= 2 * factor:
            return factor
    return 1


def shrunk_size(stored_wh: SizeWH, factor: int) -> SizeWH:
    width, height = stored_wh
    return math.ceil(width / factor), math.ceil(height / factor)


def _rows_needed(view: View, filter: Filter) -> int:
    """Down to the box's end, with what the filter reaches below it, and what lends those colour."""
    _, height = view.unturned_size_wh
    radius = 0 if view.is_plain_crop else FILTER_RADII[filter]
    reach = radius * max(1, view.box.height / height) + _CHROMA_RADIUS
    return math.ceil(view.box.top + view.box.height + reach)


def _decode_shrunk(data: bytes, canvas: np.ndarray) -> None:
    height, width, _ = canvas.shape
    simplejpeg.decode_jpeg(data, "RGBX", min_height=height, min_width=width, buffer=canvas)


def _decode_top_rows(data: bytes, rows: int, channels: str, canvas: np.ndarray) -> None:
    """At least that many rows of a JPEG. Its header is made to claim no more, so the decoder stops there."""
    height, width, _ = canvas.shape
    header = _FRAME_HEADER_START + struct.pack(">HH", height, width)
    if rows >= height or (header_offset := data.find(header)) < 0:
        simplejpeg.decode_jpeg(data, channels, buffer=canvas)
        return
    shorter = bytearray(data)
    struct.pack_into(">H", shorter, header_offset + len(_FRAME_HEADER_START), rows)
    # Strict mode would refuse the rows left over. The reader has checked these bytes against their hash.
    simplejpeg.decode_jpeg(shorter, channels, buffer=canvas, strict=False)
