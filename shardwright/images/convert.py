"""Any image that Pillow reads, and bare arrays, as 8-bit RGB with transparency laid on a ground."""

import contextlib
import functools
import io
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from shardwright.geometry import SizeWH
from shardwright.images import deep, png, tiff
from shardwright.images.header import ORIENTATION_TAG, check_size, valid_orientation
from shardwright.images.levels import Levels
from shardwright.images.ranges import ValueRange
from shardwright.images.recipe import HEIF, BadImage, PixelRange

_COMMON_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")
# Of Pillow's others, some run outside programs, and some decode an inner image whose size we cannot check.
_RARE_FORMATS = (
    *("PPM", "JPEG2000", "QOI", "SGI", "SUN", "PCX", "DCX", "PSD", "DDS", "XBM", "XPM", "MSP", "PIXAR"),
    *("DIB", "ICO", "CUR", "TGA"),  # These have a weak signature or none, so they come last.
)
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"hevx", b"heim", b"heis", b"mif1", b"msf1")
_WEBP_SIDE = 2**14 - 1
_NEARLY_WHITE = 240
_ANIMATED_FORMATS = ("PNG", "GIF", "WEBP", "AVIF")
_ANIMATED = "images are animations, of which the first frame was taken"
_ICO_MAGIC = b"\0\0\1\0"
_INNER_PNG_SIZE = re.compile(re.escape(png.MAGIC) + rb".{4}IHDR(.{8})", re.DOTALL)
_NOT_AN_IMAGE = "not an image: no JPEG, PNG, WebP, BMP, TIFF, GIF, AVIF or HEIC header"

# `check_size` holds our limit. Pillow's own is lower, and would refuse images that are within ours.
Image.MAX_IMAGE_PIXELS = None
tiff.register_white_is_zero()


class DecodedImage(NamedTuple):
    pixels: np.ndarray  # RGB, or RGB and a channel of filler. It is not yet turned.
    stored_wh: SizeWH  # The file's own size, before any shrinking.
    orientation: int = 1  # EXIF's: the turn that is still to be made.
    shrink: int = 1  # The decoder made the image this many times smaller.
    optional_codec: str | None = None  # The one that decoded it.
    warnings: tuple[str, ...] = ()  # Each follows a count of such images.
    value_range: ValueRange | None = None  # Of an image of more than 8 bits.


@functools.cache
def _heif_installed() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener()
    return True


def decode(data: bytes, pixel_range: PixelRange | None = None) -> DecodedImage:
    with opened(data) as image:
        check_size(*image.size)
        white = deep.white_of(image, data)
        load(image)
        pixels, value_range, warnings = _to_rgb(image, data, white, pixel_range)
        height, width, _ = pixels.shape
        codec = HEIF if image.format == "HEIF" else None
        orientation = orientation_of(image)
        if is_animation(image):
            warnings += (_ANIMATED,)
        return DecodedImage(pixels, (width, height), orientation, 1, codec, warnings, value_range)


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    """The image, not yet decoded. Whatever Pillow raises inside the block becomes `BadImage`."""
    try:
        with _open(data) as image:
            yield image
    except (BadImage, MemoryError):
        raise
    except Exception as error:  # Each of Pillow's decoders has its own.
        if "out of memory" in str(error).lower():
            raise MemoryError(str(error)) from error
        raise BadImage(f"damaged or truncated image: {error}") from error


def size_of(data: bytes) -> SizeWH:
    """The size that a file's header states, or (0, 0). Only `decode` says what is wrong with a file."""
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return _webp_size(data)
    try:
        with _open(data) as image:
            return image.size
    except Exception:
        return 0, 0


def _webp_size(data: bytes) -> SizeWH:
    """Pillow takes the memory for a WebP's pixels as it opens the file."""

    def number(start: int, length: int) -> int:
        return int.from_bytes(data[start : start + length], "little")

    match data[12:16]:
        case b"VP8X":
            return number(24, 3) + 1, number(27, 3) + 1
        case b"VP8L":
            return (number(21, 4) & _WEBP_SIDE) + 1, (number(21, 4) >> 14 & _WEBP_SIDE) + 1
        case b"VP8 ":
            return number(26, 2) & _WEBP_SIDE, number(28, 2) & _WEBP_SIDE
    return 0, 0


def _open(data: bytes) -> ImageFile.ImageFile:
    maybe_heif = data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS
    formats = (*_COMMON_FORMATS, "HEIF") if maybe_heif and _heif_installed() else _COMMON_FORMATS
    try:
        return Image.open(io.BytesIO(data), formats=formats)
    except UnidentifiedImageError:
        if maybe_heif and not _heif_installed():
            raise BadImage("a HEIC image: install shardwright's heif extra to read it") from None
    if data.startswith(_ICO_MAGIC):  # Pillow decodes an icon as it opens it.
        for size in _INNER_PNG_SIZE.findall(data):
            check_size(*struct.unpack(">II", size))
    try:
        return Image.open(io.BytesIO(data), formats=_RARE_FORMATS)
    except MemoryError:
        raise
    except Exception:  # Text or junk may start as one of these does, and is still no image.
        raise BadImage(tiff.unreadable_layout(data) or _NOT_AN_IMAGE) from None


def load(image: ImageFile.ImageFile) -> None:
    """Decode the first frame. TIFF and HEIF turn themselves here, and drop the tag."""
    # Pillow alone falls back on XMP's orientation. Browsers, TensorFlow and WebDataset do not, nor do we.
    image.info.pop("xmp", None)
    if isinstance(image, TiffImageFile):
        tiff.correct_raw_modes(image)
    image.load()
    for key in ("xmp", "XML:com.adobe.xmp"):  # A PNG's may follow its pixels.
        image.info.pop(key, None)


def is_animation(image: Image.Image) -> bool:
    try:
        return image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False)
    except Exception:  # Damage after a GIF's first frame does not spoil that.
        return False


def orientation_of(image: Image.Image) -> int:
    try:
        return valid_orientation(image.getexif().get(ORIENTATION_TAG))
    except Exception:  # Broken EXIF does not spoil the picture.
        return 1


def _to_rgb(image: Image.Image, data: bytes, white: int | None, pixel_range: PixelRange | None) -> Levels:
    if not deep.is_deep(image, white):
        return Levels(_pillows_rgb(image, data))
    if levels := deep.read(image, data, white, pixel_range):
        return levels._replace(pixels=from_array(levels.pixels))
    return Levels(_pillows_rgb(image, data), deep.colour_range(image, white))


def _pillows_rgb(image: Image.Image, data: bytes) -> np.ndarray:
    transparent = image.info.get("transparency")
    if image.format == "PNG" and image.mode in ("L", "RGB") and transparent is not None:
        # Pillow brings the pixels to 8 bits, and leaves the transparent colour at the file's depth.
        depth, pixels = data[png.BIT_DEPTH_OFFSET], np.asarray(image.convert("RGB"))
        colour = np.array(transparent) >> 8 if depth == 16 else np.array(transparent) * 255 // (2**depth - 1)
        return from_array(deep.with_alpha(pixels, (pixels == colour).all(axis=-1)))
    return from_array(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))


def from_array(pixels: np.ndarray) -> np.ndarray:
    """RGB from 8-bit pixels of 1 to 4 channels. With 2 or 4, the last is alpha."""
    if pixels.shape[2] % 2 == 0:
        pixels = _on_a_ground(pixels[..., :-1], pixels[..., -1:].astype(np.uint16))
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def _on_a_ground(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """On white. A white shape would vanish there, and is laid on black."""
    on_white = (255 - ((255 - colours) * alpha + 127) // 255).astype(np.uint8)
    if on_white.min() < _NEARLY_WHITE:
        return on_white
    on_black = ((colours * alpha + 127) // 255).astype(np.uint8)
    return on_black if np.ptp(on_black) > np.ptp(on_white) else on_white
