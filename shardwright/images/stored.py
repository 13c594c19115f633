"""A dataset's own JPEG or PNG as RGB pixels, at no more cost than the part and the size that are wanted.

These images have passed a build, so they are upright and plain. `prepare.py` handles a source's images.
"""

import io
import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import simplejpeg

from shardwright.geometry import NO_TURN, SizeWH, View
from shardwright.images.jpeg_parts import Part, Wanted, parts_holding
from shardwright.images.resize import FILTER_RADII, Filter, Work, rendering
from shardwright.images.scratch import DECODED

UNDECODABLE = (ValueError, OSError, SyntaxError)
"""What the decoders raise for a bad image."""

_LEAST_PIXELS_TO_SHRINK = 1_000_000  # A smaller image has little to save.
_LEAST_REDUCTION_LEFT = 4  # With less, pixels stray from those of a plain resize.
_CHROMA_RADIUS = 1  # At the edge of a block, a pixel's colour is blended with that of the next.


class Viewed(NamedTuple):
    """An image that has been checked against its hash, and what is wanted of it."""

    data: bytes
    stored_wh: SizeWH
    view: View
    out: np.ndarray


def decode(data: bytes, encoding: str) -> np.ndarray:
    """The whole image. `encoding` is "jpeg" or "png"."""
    if encoding == "jpeg":
        return simplejpeg.decode_jpeg(data)
    # Not `Image.open`, which refuses large images that the build has already accepted.
    from PIL.PngImagePlugin import PngImageFile

    image = PngImageFile(io.BytesIO(data))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def decode_view(data: bytes, encoding: str, stored_wh: SizeWH, view: View) -> np.ndarray:
    """A view of one image as RGB."""
    out = new_image(view)
    [works] = decoding([Viewed(data, stored_wh, view, out)], encoding, "lanczos")
    for work in works:
        work()
    return out


def decoding(images: Sequence[Viewed], encoding: str, filter: Filter) -> Iterator[tuple[Work, ...]]:
    """For each image, the calls that fill its `out`. Make them in their order, on this thread."""
    factors = [shrink_factor(encoding, image.stored_wh, image.view) for image in images]
    is_cut = [
        encoding == "jpeg" and factor == 1 and image.view.box[2:] != image.stored_wh
        for image, factor in zip(images, factors)
    ]
    wanted = [_pixels_needed(image, filter) for image in itertools.compress(images, is_cut)]
    parts = iter(parts_holding(wanted) if wanted else ())
    for image, factor, cut in zip(images, factors, is_cut):
        data, size_wh, view, out = _in_part(image, next(parts)) if cut else image
        if view.shows_unchanged(size_wh):
            yield (partial(decode_into, out, data, encoding),)
            continue
        # With a fourth channel of filler, the resizer works on the decoder's memory, and twice as fast.
        is_copied_by_rows = view.is_plain_crop and view.turn == NO_TURN
        surface = DECODED.surface(shrunk_size(size_wh, factor), 3 if is_copied_by_rows else 4)
        rendered = rendering(surface, view.of_shrunk_source(factor), out, filter)
        yield partial(decode_into, surface.pixels, data, encoding, factor), *rendered


def decode_into(pixels: np.ndarray, data: bytes, encoding: str, factor: int = 1) -> None:
    """The whole of an image that has passed its check, as RGB or RGBX, at a `shrink_factor`."""
    height, width, channels = pixels.shape
    colours = "RGBX"[:channels]
    if encoding != "jpeg":
        pixels[..., :3] = decode(data, encoding)
    elif factor > 1:
        simplejpeg.decode_jpeg(data, colours, min_height=height, min_width=width, buffer=pixels)
    else:
        simplejpeg.decode_jpeg(data, colours, buffer=pixels, strict=False)


def new_image(view: View) -> np.ndarray:
    width, height = view.padded_size_wh
    return np.empty((height, width, 3), np.uint8)


def shrink_factor(encoding: str, stored_wh: SizeWH, view: View) -> int:
    """The decoder shrinks by 2, 4 or 8 for free, as long as that leaves the resizer enough to smooth."""
    if encoding != "jpeg" or math.prod(stored_wh) < _LEAST_PIXELS_TO_SHRINK:
        return 1
    width, height = view.unturned_size_wh
    reduction = min(view.box.width / width, view.box.height / height)
    for factor in (8, 4, 2):
        if reduction >= _LEAST_REDUCTION_LEFT * factor:
            return factor
    return 1


def shrunk_size(stored_wh: SizeWH, factor: int) -> SizeWH:
    width, height = stored_wh
    return math.ceil(width / factor), math.ceil(height / factor)


def _pixels_needed(image: Viewed, filter: Filter) -> Wanted:
    """The box, what the filter reaches around it, and what lends those colour."""
    view = image.view
    left, top, width, height = view.box
    new_width, new_height = view.unturned_size_wh
    radius = 0 if view.is_plain_crop else FILTER_RADII[filter]
    reach_x = radius * max(1, width / new_width) + _CHROMA_RADIUS
    reach_y = radius * max(1, height / new_height) + _CHROMA_RADIUS
    right, bottom = math.ceil(left + width + reach_x), math.ceil(top + height + reach_y)
    return Wanted(image.data, image.stored_wh, int(left - reach_x), int(top - reach_y), right, bottom)


def _in_part(image: Viewed, part: Part) -> Viewed:
    return Viewed(part.data, part.size_wh, image.view.of_source_from(part.left, part.top), image.out)
