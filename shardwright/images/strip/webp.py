"""WebP: a list of chunks."""

import struct
from collections.abc import Iterator

from shardwright.images.header import exif_orientation, orientation_exif
from shardwright.images.recipe import BadImage

_OF_THE_PICTURE = {b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF", b"ICCP"}
_HAS_EXIF, _HAS_XMP = 0x08, 0x04  # Bits of the first byte of VP8X.
_FRAME_HEADER_BYTES = 16
_CHUNK_HEADER = struct.Struct("<4sI")


def is_webp(data: bytes) -> bool:
    return data.startswith(b"RIFF") and data[8:12] == b"WEBP"


def stripped(data: bytes) -> bytes:
    _, size = _CHUNK_HEADER.unpack_from(data)
    content = data[12 : 8 + size]
    orientation = exif_orientation(dict(_chunks(content)).get(b"EXIF", b""))
    bare = bytearray(_picture_chunks(content))
    if bare.startswith(b"VP8X"):
        bare[_CHUNK_HEADER.size] &= ~(_HAS_EXIF | _HAS_XMP)
        if orientation != 1:
            bare[_CHUNK_HEADER.size] |= _HAS_EXIF
            bare += _chunk(b"EXIF", orientation_exif(orientation))
    return _chunk(b"RIFF", b"WEBP" + bare)


def _picture_chunks(content: bytes) -> bytes:
    pieces = []
    for kind, body in _chunks(content):
        if kind == b"ANMF":  # A frame has chunks of its own.
            pieces.append(
                _chunk(kind, body[:_FRAME_HEADER_BYTES] + _picture_chunks(body[_FRAME_HEADER_BYTES:]))
            )
        elif kind in _OF_THE_PICTURE:
            pieces.append(_chunk(kind, body))
    return b"".join(pieces)


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position < len(content):
        kind, size = _CHUNK_HEADER.unpack_from(content, position)
        start = position + _CHUNK_HEADER.size
        if start + size > len(content):
            raise BadImage("truncated WebP: the file ends before the image does")
        yield kind, content[start : start + size]
        position = start + size + size % 2


def _chunk(kind: bytes, body: bytes) -> bytes:
    return _CHUNK_HEADER.pack(kind, len(body)) + body + bytes(len(body) % 2)
