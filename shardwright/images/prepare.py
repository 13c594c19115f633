"""One image from the source's bytes to the dataset's: decode, resize, encode, or keep."""

import contextlib
from typing import NamedTuple

import numpy as np

from shardwright.images import convert, jpeg, png
from shardwright.images.header import Header, check_size
from shardwright.images.recipe import BadImage, Recipe
from shardwright.images.resize import Box, Size, resize


class Prepared(NamedTuple):
    data: bytes | None  # None where the source's own bytes are kept.
    size: Size
    original_size: Size  # Upright.
    turned: bool = False
    notes: tuple[tuple[str, str], ...] = ()


class Decoded(NamedTuple):
    pixels: np.ndarray  # RGB or RGBX, not yet turned.
    stored_size: Size  # The file's own, before any shrinking.
    orientation: int = 1
    shrink: int = 1
    notes: tuple[tuple[str, str], ...] = ()


def prepare_image(data: bytes, recipe: Recipe, raw: tuple[int, int, int, bool] | None = None) -> Prepared:
    """Raises `BadImage` with the reason, if the bytes are no whole image."""
    if not data:
        raise BadImage("empty file")
    if raw:
        decoded = _from_raw(data, *raw)
    else:
        encoding, header = _identify(data)
        if header and encoding == recipe.encoding and _can_keep(data, header, recipe):
            return Prepared(None, header[:2], header[:2])
        decoded = decode_image(data, header if encoding == "jpeg" else None, recipe)
    pixels = resize_image(decoded, recipe)
    return Prepared(
        jpeg.encode(pixels, recipe.quality) if recipe.encoding == "jpeg" else png.encode(pixels),
        (pixels.shape[1], pixels.shape[0]),
        _turned(decoded.stored_size, decoded.orientation),
        decoded.orientation != 1,
        decoded.notes,
    )


def _identify(data: bytes) -> tuple[str, Header | None]:
    if data.startswith(jpeg.MAGIC):
        return "jpeg", jpeg.read_header(data)
    if data.startswith(png.MAGIC):
        return "png", png.read_header(data)
    return "other", None


def _can_keep(data: bytes, header: Header, recipe: Recipe) -> bool:
    if not header.portable or header.orientation != 1 or not _fits(header[:2], recipe):
        return False
    if recipe.encoding == "png":
        return png.is_plainly_sound(data, header) or convert.decode(data).orientation == 1
    return jpeg.is_plainly_sound(data)


def _fits(size: Size, recipe: Recipe) -> bool:
    if isinstance(recipe.resize, tuple):
        return size == recipe.resize
    return recipe.resize is None or min(size) <= recipe.resize


def _from_raw(data: bytes, height: int, width: int, channels: int, planar: bool) -> Decoded:
    check_size(width, height)
    if len(data) != height * width * channels:
        raise BadImage("truncated: the file ends before the image does")
    flat = np.frombuffer(data, np.uint8)
    shape = (channels, height, width) if planar else (height, width, channels)
    pixels = flat.reshape(shape).transpose(1, 2, 0) if planar else flat.reshape(shape)
    return Decoded(convert.from_array(pixels), (width, height))


def decode_image(data: bytes, jpeg_header: Header | None, recipe: Recipe) -> Decoded:
    if jpeg_header:
        with contextlib.suppress(jpeg.Unusual):
            shrink = _shrink(_turned(jpeg_header[:2], jpeg_header.orientation), recipe)
            pixels = jpeg.decode(data, jpeg_header, shrink)
            return Decoded(pixels, jpeg_header[:2], jpeg_header.orientation, shrink)
    pixels, orientation, notes = convert.decode(data)
    return Decoded(pixels, (pixels.shape[1], pixels.shape[0]), orientation, 1, notes)


def _shrink(upright: Size, recipe: Recipe) -> int:
    """How much the JPEG decoder may scale down. It leaves twice the target, so Lanczos has the last word."""
    (width, height), (box_width, box_height) = _geometry(upright, recipe)
    # Below 64 pixels a side, several scales round to one size, and the decoder may pick another.
    spare = min(box_width / width, box_height / height) if min(upright) >= 64 else 1
    return next((shrink for shrink in (8, 4, 2) if spare >= 2 * shrink), 1)


def _geometry(upright: Size, recipe: Recipe) -> tuple[Size, tuple[float, float]]:
    """The size to resize to, before any padding, and the size of the centred box that fills it."""
    width, height = upright
    if isinstance(recipe.resize, tuple):
        target_width, target_height = recipe.resize
        across, down = target_width / width, target_height / height
        if recipe.fit == "stretch":
            return recipe.resize, upright
        if recipe.fit == "crop":
            box = (width, target_height / across) if across > down else (target_width / down, height)
            return recipe.resize, (min(box[0], width), min(box[1], height))
        scale = min(across, down)
    else:
        scale = min(1, (recipe.resize or min(upright)) / min(upright))
    return (max(1, round(width * scale)), max(1, round(height * scale))), upright


def resize_image(decoded: Decoded, recipe: Recipe) -> np.ndarray:
    """Upright pixels of the recipe's size. Every box is centred, so the turn can come last."""
    pixels, (width, height), orientation, shrink, _ = decoded
    size, extent = _geometry(_turned((width, height), orientation), recipe)
    size, (box_width, box_height) = _turned(size, orientation), extent[:: -1 if orientation > 4 else 1]
    if size != (width, height):
        left, top = (width - box_width) / 2, (height - box_height) / 2
        box: Box = (left / shrink, top / shrink, box_width / shrink, box_height / shrink)
        pixels = resize(pixels, size, box)
    pixels = _turn(pixels, orientation)
    if isinstance(recipe.resize, tuple) and recipe.fit == "pad":
        across, down = recipe.resize[0] - pixels.shape[1], recipe.resize[1] - pixels.shape[0]
        pixels = np.pad(pixels, ((down // 2, down - down // 2), (across // 2, across - across // 2), (0, 0)))
    return pixels


def _turned(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation > 4 else size


def _turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
