"""PNG's structure. Pillow skips the checksums of the pixel data, and TensorFlow does not."""

import io
import struct
import zlib
from collections.abc import Iterator

import numpy as np
from PIL import Image

from shardwright.images.cuts import Cut
from shardwright.images.header import Header, check_size, exif_orientation, orientation_exif
from shardwright.images.recipe import BadImage

MAGIC = b"\x89PNG\r\n\x1a\n"
BIT_DEPTH_OFFSET = 24  # In the file. These fields are in its first chunk, IHDR.
_COLOUR_TYPE_OFFSET = 25
_METHODS = slice(26, 29)  # Of compression, filtering and interlacing. Zeros are the plain ones.
_LAST_FILTER = 4  # Each row starts with its filter's number.
_CHANNELS = {0: 1, 2: 3}  # By colour type: grey, and RGB.
_BARE = {b"IHDR", b"IDAT", b"IEND"}
_OF_COLOURS = {b"PLTE", b"tRNS", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"sBIT", b"CgBI"}
_OF_ANIMATION = {b"acTL", b"fcTL", b"fdAT"}
_OF_THE_PICTURE = _BARE | _OF_COLOURS | _OF_ANIMATION
_DEEP_COLOUR_TYPES = {3: 2, 4: 6}  # By the number of channels.
_SMALL = 1 << 20


def _chunks(data: bytes, *, check: bool) -> Iterator[tuple[bytes, memoryview]]:
    view, position, kind = memoryview(data), len(MAGIC), b""
    while kind != b"IEND":
        end = position + 8 + int.from_bytes(view[position : position + 4])
        if end + 4 > len(data):
            raise BadImage("truncated PNG: the file ends before the image does")
        kind = data[position + 4 : position + 8]
        if check and zlib.crc32(view[position + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise BadImage(f"damaged PNG: the chunk at byte {position} fails its checksum")
        yield kind, view[position + 8 : end]
        position = end + 4


def read_header(data: bytes) -> Header:
    if len(data) >= 24 and data[12:16] == b"IHDR":
        check_size(*struct.unpack_from(">II", data, 16))
    chunks = dict(_chunks(data, check=True))
    if data[12:16] != b"IHDR" or len(chunks[b"IHDR"]) != 13:
        raise BadImage("damaged PNG: it has no header")
    width, height, depth, colour = struct.unpack_from(">IIBB", data, 16)
    orientation = exif_orientation(bytes(chunks[b"eXIf"])) if b"eXIf" in chunks else 1
    portable = depth == 8 and colour in _CHANNELS and b"tRNS" not in chunks and b"acTL" not in chunks
    return Header(width, height, orientation, portable)


def personal_cuts(data: bytes, orientation: int = 1) -> list[Cut]:
    """What leaves the pixel data, what says how its colours are coded, and the given orientation."""
    cuts = []
    position = len(MAGIC)
    for kind, body in _chunks(data, check=False):
        end = position + len(body) + 12  # With its length, its kind and its checksum.
        if kind == b"eXIf" and orientation != 1:
            cuts.append(Cut(position, end, _chunk(kind, orientation_exif(orientation))))
        elif kind not in _OF_THE_PICTURE:
            cuts.append(Cut(position, end))
        position = end
    if position < len(data):
        cuts.append(Cut(position, len(data)))
    return cuts


def _chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def is_plainly_sound(data: bytes, header: Header) -> bool:
    """Whether a small, bare, portable PNG inflates to just its rows. That costs far less than a decode.

    False is no verdict: the image must then be decoded.
    """
    row = 1 + header.width * _CHANNELS[data[_COLOUR_TYPE_OFFSET]]
    if row * header.height > _SMALL or data[_METHODS] != b"\0\0\0":
        return False
    chunks = list(_chunks(data, check=False))  # `read_header` has checked them.
    if any(kind not in _BARE for kind, _ in chunks):
        return False
    inflater = zlib.decompressobj()
    try:
        rows = inflater.decompress(b"".join(body for kind, body in chunks if kind == b"IDAT"), _SMALL + 1)
    except zlib.error:
        return False
    return inflater.eof and len(rows) == row * header.height and max(rows[::row]) <= _LAST_FILTER


def encode(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    # A level below the default gives up some size for speed.
    Image.fromarray(pixels[..., :3]).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def encode_deep_colour(values: np.ndarray) -> bytes:
    """RGB or RGBA of 16 bits a channel, which Pillow cannot write."""
    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, _DEEP_COLOUR_TYPES[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.tobytes() for row in values.astype(">u2"))
    return MAGIC + _chunk(b"IHDR", header) + _chunk(b"IDAT", zlib.compress(rows, 3)) + _chunk(b"IEND", b"")
