"""One image from the source's bytes to the dataset's: decode, resize and encode it, or keep it."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shardwright.geometry import Box, SizeWH, Turn, View
from shardwright.images import convert, jpeg, png, tiff_pages
from shardwright.images.convert import DecodedImage
from shardwright.images.cuts import Cut, with_cuts
from shardwright.images.header import Header, check_size
from shardwright.images.ranges import ValueRange
from shardwright.images.recipe import BadImage, Recipe
from shardwright.images.resize import render, render_into
from shardwright.limits import MAX_PIXELS

# Below this many pixels a side, several of JPEG's scales round to one size, and the decoder may pick another.
_SMALLEST_SIDE_TO_SHRINK = 64
# Memory at the peak: the decoder's own buffers, and the copies on the way to RGB.
BYTES_PER_PIXEL = 28
_JPEG_BYTES_PER_PIXEL = 14


class Prepared(NamedTuple):
    data: bytes | None  # None where the source's own bytes are kept.
    size: SizeWH
    original_size: SizeWH  # Upright.
    orientation: int = 1  # EXIF's, by which it was turned.
    optional_codec: str | None = None
    warnings: tuple[str, ...] = ()
    value_range: ValueRange | None = None  # Of an image of more than 8 bits.
    cuts: tuple[Cut, ...] = ()  # What is left out of the bytes that are kept.


class SourceImage:
    """A file's bytes. However much is asked of it, it is decoded at its full size at most once.

    Its methods raise `BadImage` with the reason, if the bytes are no whole image. `raw` is a `RawLayout`.
    Decoding is done inside `reserve`, which is given the most bytes of memory that it should take.
    """

    def __init__(
        self,
        data: bytes,
        recipe: Recipe,
        raw: tuple[int, int, int, bool] | None = None,
        reserve: Callable[[int], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        self.data = data
        self._recipe = recipe
        self._raw = raw
        self._reserve = reserve
        self._whole: DecodedImage | None = None
        self._upright: np.ndarray | None = None

    def prepared(self) -> Prepared:
        """What the recipe makes of all of it."""
        header = self._header
        with self._reserve(self._memory_needed()):
            if (
                header
                and self._encoding == self._recipe.encoding
                and (kept := _kept(self.data, header, self._recipe))
            ):
                return kept
            # A JPEG's decoder does a part of a large reduction, and its pixels are then others.
            shrink = _shrink_factor(self._jpeg_header, self._recipe) if self._jpeg_header else 1
            return _encode(self._whole if self._whole and shrink == 1 else self._decode(shrink), self._recipe)

    def prepared_from(self, pixels: np.ndarray) -> Prepared:
        """What the recipe makes of upright pixels that stand in for its own."""
        height, width, _ = pixels.shape
        decoded = self._whole or DecodedImage(pixels, (width, height))
        made = _encode(
            decoded._replace(pixels=pixels, stored_wh=(width, height), orientation=1), self._recipe
        )
        return made._replace(original_size=self.upright_wh(), orientation=self.orientation())

    def upright_pixels(self) -> np.ndarray:
        """RGB, in memory of their own."""
        if self._upright is None:
            whole = self._decoded_whole()
            view = View.of(whole.stored_wh).turned(Turn.from_exif(whole.orientation))
            self._upright = np.ascontiguousarray(render(whole.pixels, view))
        return self._upright

    def upright_wh(self) -> SizeWH:
        stored_wh = self._jpeg_header.size_wh if self._jpeg_header else self._decoded_whole().stored_wh
        return Turn.from_exif(self.orientation()).size_after(stored_wh)

    def orientation(self) -> int:
        """EXIF's. Only a JPEG is sure to have it before its pixels."""
        return (self._jpeg_header or self._decoded_whole()).orientation

    @functools.cached_property
    def _encoding(self) -> str:
        if self._raw:
            return "raw"
        if self.data.startswith(jpeg.MAGIC):
            return "jpeg"
        return "png" if self.data.startswith(png.MAGIC) else "other"

    @functools.cached_property
    def _header(self) -> Header | None:
        if not self.data:
            raise BadImage("empty file")
        if self._encoding == "jpeg":
            return jpeg.read_header(self.data)
        return png.read_header(self.data) if self._encoding == "png" else None

    @property
    def _jpeg_header(self) -> Header | None:
        return self._header if self._encoding == "jpeg" else None

    def _memory_needed(self) -> int:
        if self._header:
            size_wh = self._header.size_wh
        else:
            size_wh = (self._raw[1], self._raw[0]) if self._raw else convert.size_of(self.data)
        num_pixels = math.prod(size_wh)
        if num_pixels > MAX_PIXELS:  # It is refused unread.
            return 0
        if isinstance(self._recipe.resize, tuple):
            num_pixels = max(num_pixels, math.prod(self._recipe.resize))
        return num_pixels * (_JPEG_BYTES_PER_PIXEL if self._jpeg_header else BYTES_PER_PIXEL)

    def _decoded_whole(self) -> DecodedImage:
        if self._whole is None:
            with self._reserve(self._memory_needed()):
                decoded = self._decode(shrink=1)
                if decoded.pixels.shape[2] == 4:  # That memory is the decoder's, for its next image too.
                    rgb = np.empty((*decoded.pixels.shape[:2], 3), np.uint8)
                    decoded = decoded._replace(
                        pixels=render_into(decoded.pixels, View.of(decoded.stored_wh), rgb)
                    )
                self._whole = decoded
        return self._whole

    def _decode(self, shrink: int) -> DecodedImage:
        data, header = self.data, self._jpeg_header
        if self._raw:
            return _from_raw(data, *self._raw)
        if header is None:
            if not self._recipe.first_frame:
                tiff_pages.refuse_stack(data)
            return convert.decode(data, self._recipe.pixel_range)
        with contextlib.suppress(jpeg.NeedsPillow):
            return DecodedImage(jpeg.decode(data, header, shrink), header.size_wh, header.orientation, shrink)
        if not jpeg.pillow_opens(data):
            data = jpeg.without_metadata(data)
        # Pillow may have taken an orientation from XMP as it opened the file.
        return convert.decode(data)._replace(orientation=header.orientation)


def _encode(decoded: DecodedImage, recipe: Recipe) -> Prepared:
    upright_wh = Turn.from_exif(decoded.orientation).size_after(decoded.stored_wh)
    view = view_for(upright_wh, decoded.orientation, recipe)
    pixels = render(decoded.pixels, view.of_shrunk_source(decoded.shrink), recipe.filter)
    if recipe.encoding == "jpeg":
        # Images with only their shorter side in common have to be cropped for a batch.
        encoded = jpeg.encode(pixels, recipe.quality, marks_blocks=isinstance(recipe.resize, int))
    else:
        encoded = png.encode(pixels)
    return Prepared(
        encoded,
        view.padded_size_wh,
        upright_wh,
        decoded.orientation,
        decoded.optional_codec,
        decoded.warnings,
        decoded.value_range,
    )


@functools.lru_cache(maxsize=1024)  # Images of one size then share a view, which is pickled once.
def view_for(upright_wh: SizeWH, orientation: int, recipe: Recipe) -> View:
    """What a recipe makes of an image that has this size once it is upright."""
    turn = Turn.from_exif(orientation)
    size_wh, (box_width, box_height) = _size_and_box(upright_wh, recipe)
    if turn.swaps_axes:
        box_width, box_height = box_height, box_width
    stored_width, stored_height = turn.size_after(upright_wh)
    centred = Box((stored_width - box_width) / 2, (stored_height - box_height) / 2, box_width, box_height)
    view = View(centred, size_wh, turn)
    if isinstance(recipe.resize, tuple) and recipe.fit == "pad":
        return view.padded_to(recipe.resize)
    return view


def _size_and_box(upright_wh: SizeWH, recipe: Recipe) -> tuple[SizeWH, tuple[float, float]]:
    """The size to resize to, before any padding, and the size of the part of the image that fills it."""
    width, height = upright_wh
    if isinstance(recipe.resize, tuple):
        target_width, target_height = recipe.resize
        scale_x, scale_y = target_width / width, target_height / height
        if recipe.fit == "stretch":
            return recipe.resize, upright_wh
        if recipe.fit == "crop":
            if scale_x > scale_y:
                return recipe.resize, (width, min(target_height / scale_x, height))
            return recipe.resize, (min(target_width / scale_y, width), height)
        scale = min(scale_x, scale_y)
    elif recipe.resize is None:
        return upright_wh, upright_wh
    else:
        scale = min(1, recipe.resize / min(upright_wh))
    return (max(1, round(width * scale)), max(1, round(height * scale))), upright_wh


def _kept(data: bytes, header: Header, recipe: Recipe) -> Prepared | None:
    """None where the image must be encoded anew."""
    if header.orientation != 1 or not _has_right_size(header.size_wh, recipe):
        return None
    if recipe.encoding == "png":
        cuts = png.personal_cuts(data) if recipe.strip_metadata else []
        can_keep = _can_keep_png(data, header)
    else:
        cuts = jpeg.personal_cuts(data) if recipe.strip_metadata else []
        # What makes a JPEG odd, such as an MPO's further images, may be among the cuts.
        bare = with_cuts(data, cuts)
        can_keep = _can_keep_jpeg(bare, jpeg.read_header(bare) if cuts else header)
    return Prepared(None, header.size_wh, header.size_wh, cuts=tuple(cuts)) if can_keep else None


def _can_keep_png(data: bytes, header: Header) -> bool:
    return header.portable and (png.is_plainly_sound(data, header) or convert.decode(data).orientation == 1)


def _can_keep_jpeg(data: bytes, header: Header) -> bool:
    if not header.portable or (header.may_trip_pillow and not jpeg.pillow_opens(data)):
        return False
    return jpeg.is_plainly_sound(data)


def _has_right_size(size_wh: SizeWH, recipe: Recipe) -> bool:
    if isinstance(recipe.resize, tuple):
        return size_wh == recipe.resize
    return recipe.resize is None or min(size_wh) <= recipe.resize


def _from_raw(data: bytes, height: int, width: int, channels: int, planar: bool) -> DecodedImage:
    check_size(width, height)
    if len(data) != height * width * channels:
        raise BadImage("truncated: the file ends before the image does")
    flat = np.frombuffer(data, np.uint8)
    if planar:
        pixels = flat.reshape(channels, height, width).transpose(1, 2, 0)
    else:
        pixels = flat.reshape(height, width, channels)
    return DecodedImage(convert.from_array(pixels), (width, height))


def _shrink_factor(header: Header, recipe: Recipe) -> int:
    """How much the JPEG decoder may scale down. It leaves twice the target, for Lanczos to finish."""
    if min(header.size_wh) < _SMALLEST_SIDE_TO_SHRINK:
        return 1
    upright_wh = Turn.from_exif(header.orientation).size_after(header.size_wh)
    (width, height), (box_width, box_height) = _size_and_box(upright_wh, recipe)
    reduction = min(box_width / width, box_height / height)
    return next((factor for factor in (8, 4, 2) if reduction >= 2 * factor), 1)
