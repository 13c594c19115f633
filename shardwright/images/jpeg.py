"""JPEG by simplejpeg, whose strict mode finds damage that Pillow passes."""

import re
from collections.abc import Iterator

import numpy as np
import simplejpeg

from shardwright.images.header import Header, check_size, exif_orientation
from shardwright.images.recipe import BadImage

MAGIC = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]..", re.DOTALL)  # With its segment's length.
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN = 0xDA
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
_DAMAGE = re.compile("premature end|bad huffman|bad arithmetic|instead of rst", re.IGNORECASE)
_STRAY = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")
_FEW_STRAY_BYTES = 64
_TRUNCATED = "truncated JPEG: the file ends before the image does"


class Unusual(Exception):
    """A JPEG that shows no damage, but that only Pillow's leniency can read."""


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment's content, up to the first scan's. Stray bytes are passed."""
    marker, end = 0, 2
    while marker != _SCAN:
        match = _MARKER.search(data, end)
        if match is None:
            raise BadImage(_TRUNCATED)
        start = match.end()
        marker, end = data[start - 3], start - 2 + (data[start - 2] << 8 | data[start - 1])
        yield marker, start, end


def read_header(data: bytes) -> Header:
    frame, orientation, single = b"", 0, True
    for marker, start, position in _segments(data):
        if marker in _FRAMES and not frame:
            frame = bytes([marker]) + data[start : start + 6]
        elif marker == 0xE1 and not orientation and data.startswith(b"Exif\0", start):
            orientation = exif_orientation(data[start:position])
        elif marker == 0xE2 and data.startswith(b"MPF\0", start):
            single = False
    if len(frame) < 7:
        raise BadImage("damaged JPEG: it has no frame header")
    height, width = int.from_bytes(frame[2:4]), int.from_bytes(frame[4:6])
    check_size(width, height)
    if data.rfind(_END, position) < 0:
        raise BadImage(_TRUNCATED)
    common = frame[0] in _HUFFMAN_FRAMES and frame[1] == 8 and frame[6] in (1, 3)
    return Header(width, height, orientation or 1, common and single and data.endswith(_END))


def is_plainly_sound(data: bytes) -> bool:
    """Whether it decodes to the end with no complaint, as cheaply as can be: grey, at an eighth of the size.

    False is no verdict: `decode` gives that.
    """
    try:
        simplejpeg.decode_jpeg(data, "gray", min_width=1, min_height=1, strict=True)
    except ValueError:
        return False
    return True


def decode(data: bytes, header: Header, shrink: int) -> np.ndarray:
    """RGBX pixels at 1/`shrink` of the size, rounded up. `shrink` is 1, 2, 4 or 8."""
    try:
        colours = simplejpeg.decode_jpeg_header(data)[2]
    except (ValueError, KeyError):  # KeyError: a subsampling that it has no name for, such as 4:4:1.
        colours = ""
    if colours in ("CMYK", "YCCK"):
        _strictly(data, "cmyk", min_width=1, min_height=1)
        raise Unusual
    if shrink == 1:
        return _strictly(data, "rgbx")
    width, height = -(-header.width // shrink), -(-header.height // shrink)
    return _strictly(data, "rgbx", min_width=width, min_height=height)


def _strictly(data: bytes, colours: str, **scale: int) -> np.ndarray:
    try:
        return simplejpeg.decode_jpeg(data, colours, strict=True, **scale)
    except ValueError:
        pass
    # Strict mode stops at the first complaint. A harmless one about the header must not hide damage.
    segments = list(_segments(data))
    tables = [data[start - 4 : end] for marker, start, end in segments if marker < 0xE0]
    bare = b"".join((data[:2], *tables, data[segments[-1][2] :]))
    try:
        simplejpeg.decode_jpeg(bare, colours, strict=True, min_width=1, min_height=1)
    except ValueError as error:
        if _DAMAGE.search(str(error)) or _data_left_over(bare, str(error)):
            raise BadImage(f"damaged or truncated JPEG: {error}") from None
    raise Unusual


def _data_left_over(data: bytes, complaint: str) -> bool:
    """Whether the decoder lost its place and finished early. Cameras' padding is short, or all one byte."""
    stray = _STRAY.search(complaint)
    if stray is None or stray[2] != "d9" or int(stray[1]) <= _FEW_STRAY_BYTES:
        return False
    end = data.rfind(_END)
    return len(set(data[end - int(stray[1]) : end])) > 1


def encode(pixels: np.ndarray, quality: int) -> bytes:
    if max(pixels.shape) > 65_500:
        raise BadImage("too long for JPEG, which holds 65,500 pixels a side: use --resize or --format png")
    colours = "rgbx"[: pixels.shape[2]]
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colours, "420", fastdct=False)
