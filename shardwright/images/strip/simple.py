"""Formats with no place for tags but a comment, a name in the header, or the end of the file."""

import io
import re
import struct

from PIL import Image

from shardwright.images import convert
from shardwright.images.header import check_size
from shardwright.images.recipe import BadImage

_BMP_V5_BYTES = 124
_BMP_UNCOMPRESSED, _BMP_RUN_LENGTHS = (0, 3, 6), (1, 2)
_BMP_COLOUR_SPACE = slice(70, 74)
_BMP_PROFILE = slice(126, 134)  # Its offset from byte 14, and its length.
_PNM_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d+)"
_PNM_HEADER = re.compile(rb"(P[14])%s%s\s|(P[2356])%s%s%s\s" % ((_PNM_NUMBER,) * 5))
_PNM_COMMENT = re.compile(rb"#[^\r\n]*[\r\n]?")
_WRITTEN_AGAIN = ("TGA", "PCX", "QOI", "DIB")  # Pillow writes all that they can hold, with no loss.


def stripped(data: bytes) -> bytes:
    if data.startswith(b"BM"):
        return _bmp(data)
    if header := _PNM_HEADER.match(data):
        return _pnm(data, header)
    return _written_again(data) if convert.size_of(data) != (0, 0) else data


def _bmp(data: bytes) -> bytes:
    start, header_bytes = struct.unpack_from("<II", data, 10)
    if header_bytes == 12:
        width, height, _, bits = struct.unpack_from("<HHHH", data, 18)
        compression = length = 0
    else:
        width, height, _, bits, compression, length = struct.unpack_from("<iiHHII", data, 18)
    if compression in _BMP_UNCOMPRESSED:
        length = (width * bits + 31) // 32 * 4 * abs(height)
    elif compression not in _BMP_RUN_LENGTHS or not length:
        raise BadImage("a BMP that holds another format, or does not say where its pixels end")
    if start < 14 + header_bytes or length <= 0:
        raise BadImage("damaged BMP: it has no pixels")

    bare = bytearray(data[: start + length])
    if header_bytes == _BMP_V5_BYTES:
        offset, profile_bytes = struct.unpack("<II", data[_BMP_PROFILE])
        profile = slice(14 + offset, 14 + offset + profile_bytes)
        if data[_BMP_COLOUR_SPACE] == b"DEBM" and profile.start >= len(bare):  # An embedded profile.
            bare[_BMP_PROFILE] = struct.pack("<II", len(bare) - 14, profile_bytes)
            bare += data[profile]
        elif data[_BMP_COLOUR_SPACE] == b"KNIL":  # The path of a profile on its maker's disk.
            bare[_BMP_COLOUR_SPACE] = b"BGRs"
            bare[_BMP_PROFILE] = bytes(8)
            if profile.stop <= start:
                bare[profile] = bytes(profile_bytes)
    if len(bare) != len(data):
        struct.pack_into("<I", bare, 2, len(bare))
    return bytes(bare)


def _pnm(data: bytes, header: re.Match[bytes]) -> bytes:
    magic, *numbers = filter(None, header.groups())
    width, height, *white = map(int, numbers)
    pixels = data[header.end() :]
    if magic == b"P4":
        pixels = pixels[: (width + 7) // 8 * height]
    elif magic in (b"P5", b"P6"):
        pixels = pixels[: width * height * (3 if magic == b"P6" else 1) * (2 if white[0] > 255 else 1)]
    else:  # The pixels are text.
        pixels = _PNM_COMMENT.sub(b"\n", pixels)
    return _PNM_COMMENT.sub(b"\n", header.group()) + pixels


def _written_again(data: bytes) -> bytes:
    buffer = io.BytesIO()
    with convert.opened(data) as image:
        if image.format not in _WRITTEN_AGAIN:
            raise BadImage("a format that is not taken apart")
        check_size(*image.size)
        bare: Image.Image = image.copy()
        bare.info.clear()
        bare.save(buffer, image.format)
    return buffer.getvalue()
