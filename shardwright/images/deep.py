"""Images of more than 8 bits a channel: the values that the file holds, where Pillow gives others."""

import io
import sys

import numpy as np
from PIL import Image, ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from shardwright.images import png, tiff
from shardwright.images.levels import Levels, to_levels
from shardwright.images.ranges import ValueRange
from shardwright.images.recipe import BadImage, PixelRange

_JPEG2000_SIZE_MARKER = b"\xff\x4f\xff\x51"
_JPEG2000_DEPTH_OFFSET = 42  # From that marker. The byte is the depth less one, and its top bit is a sign.
_SGI_BYTES_OFFSET = 3
_LOW_BYTE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}


def white_of(image: ImageFile.ImageFile, data: bytes) -> int | None:
    """The highest value that the file's depth allows, or None where that says nothing. Ask before `load`."""
    if image.mode == "F":
        return None
    if isinstance(image, TiffImageFile):
        bits = tiff.samples_of(image.tag_v2).bits
        return 2**bits - 1 if bits <= 16 else None
    if image.format == "PNG":
        return 2 ** data[png.BIT_DEPTH_OFFSET] - 1
    if image.format == "SGI":
        return 256 ** data[_SGI_BYTES_OFFSET] - 1
    if image.format == "JPEG2000":
        return 2 ** (_jpeg2000_depth_byte(data) % 128 + 1) - 1
    if image.format == "PPM" and isinstance(decoder_arguments := image.tile[0].args, tuple):
        return int(decoder_arguments[-1])
    return 65535 if image.mode.startswith("I") else 255


def is_deep(image: Image.Image, white: int | None) -> bool:
    is_signed = isinstance(image, TiffImageFile) and tiff.samples_of(image.tag_v2).kind == tiff.SIGNED
    return white is None or white > 255 or is_signed


def read(image: Image.Image, data: bytes, white: int | None, pixel_range: PixelRange | None) -> Levels | None:
    """A loaded deep image as 1 to 4 channels of 8 bits. None where Pillow's own 8 bits are right."""
    if image.mode.startswith(("I", "F")) or (image.mode == "L" and image.format == "TIFF"):
        return _grey(image, data, white, pixel_range)
    if pixel_range is None:
        return None
    values = colour_values(image, data)
    if values is None:
        raise BadImage(
            f"--pixel-range cannot be applied to this {image.format}, of which only 8 bits can be read: "
            "save it as a 16-bit grey, RGB or RGBA PNG"
        )
    levels = to_levels(values[..., :3], white, pixel_range)
    if isinstance(transparent := image.info.get("transparency"), tuple):
        return levels._replace(pixels=with_alpha(levels.pixels, (values == transparent).all(axis=-1)))
    alpha = (values[..., 3:] >> 8).astype(np.uint8)
    return levels._replace(pixels=np.dstack((levels.pixels, alpha)))


def with_alpha(pixels: np.ndarray, is_transparent: np.ndarray) -> np.ndarray:
    return np.dstack((pixels, np.where(is_transparent, np.uint8(0), np.uint8(255))))


def colour_range(image: Image.Image, white: int | None) -> ValueRange | None:
    """For a deep image that Pillow has brought to 8 bits: the values that those levels stand for."""
    if white is None:
        return None
    pixels = np.asarray(image.convert("RGB"))
    step = (white + 1) / 256
    return ValueRange(int(pixels.min()) * step, (int(pixels.max()) + 1) * step - 1, white)


def _jpeg2000_depth_byte(data: bytes) -> int:
    return data[data.index(_JPEG2000_SIZE_MARKER) + _JPEG2000_DEPTH_OFFSET]


def _grey(image: Image.Image, data: bytes, white: int | None, pixel_range: PixelRange | None) -> Levels:
    values, white_is_zero = np.asarray(image), False
    if isinstance(image, TiffImageFile):
        samples = tiff.samples_of(image.tag_v2)
        white_is_zero = samples.white_is_zero
        if samples.kind == tiff.SIGNED and samples.bits == 8:
            values = values.view(np.int8)
        elif samples.kind == tiff.UNSIGNED and samples.bits == 32:
            values = values.view(np.uint32)
    elif image.format == "PPM" and white:  # Pillow stretches it to 16 bits.
        values = np.rint(values * (white / 65535))
    elif image.format == "JPEG2000" and white:  # Pillow shifts it to 16 bits, and adds half to a signed one.
        values = np.rint(values * ((white + 1) / 65536))
        if _jpeg2000_depth_byte(data) >= 128:
            values -= (white + 1) // 2
    levels = to_levels(values, white, pixel_range)
    grey = 255 - levels.pixels if white_is_zero else levels.pixels
    if isinstance(transparent := image.info.get("transparency"), int):
        return levels._replace(pixels=with_alpha(grey, values == transparent))
    return levels._replace(pixels=grey[..., None])


def colour_values(image: Image.Image, data: bytes) -> np.ndarray | None:
    """All 16 bits of a loaded RGB or RGBA image, or None where they cannot be had.

    Pillow keeps each value's high byte, or the low if told the other order.
    """
    if image.format not in ("PNG", "TIFF") or image.mode not in ("RGB", "RGBA"):
        return None
    with Image.open(io.BytesIO(data), formats=[image.format]) as again:
        if isinstance(again, TiffImageFile):
            again.info.pop("xmp", None)
            if again.use_load_libtiff and tiff.samples_of(again.tag_v2).planar:  # It heeds no raw mode.
                return None
            tiff.correct_raw_modes(again)
        for index, tile in enumerate(again.tile):
            raw_mode, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
            channels, order = raw_mode[:-4], raw_mode[-4:]
            if channels in ("LA", "RGBa", "a"):
                return None
            again.tile[index] = tile._replace(args=(channels + _LOW_BYTE_ORDER[order], *rest))
        return np.asarray(image).astype(np.uint16) << 8 | np.asarray(again)
