"""GIF: a header, then frames and extensions, each a run of short blocks."""

from shardwright.images.recipe import BadImage

MAGICS = (b"GIF87a", b"GIF89a")
_HEADER_BYTES, _FRAME_HEADER_BYTES = 13, 10
_FRAME, _EXTENSION, _END = b",", b"!", b";"
# A frame's delay and transparency, two ways to say how often to loop, and a colour profile.
_OF_THE_PICTURE = (b"!\xf9", b"!\xff\x0bNETSCAPE2.0", b"!\xff\x0bANIMEXTS1.0", b"!\xff\x0bICCRGBG1012")


def stripped(data: bytes) -> bytes:
    position = _HEADER_BYTES + _palette_bytes(flags=data[10])
    pieces = [data[:position]]
    while (kind := data[position : position + 1]) not in (_END, b""):
        if kind == _FRAME:
            palette = position + _FRAME_HEADER_BYTES
            end = _end_of_blocks(data, palette + _palette_bytes(flags=data[palette - 1]) + 1)
        elif kind == _EXTENSION:
            end = _end_of_blocks(data, position + 2)
        else:
            raise BadImage(f"damaged GIF: byte {position} starts no block")
        if kind == _FRAME or data.startswith(_OF_THE_PICTURE, position):
            pieces.append(data[position:end])
        position = end
    if not any(piece.startswith(_FRAME) for piece in pieces):
        raise BadImage("truncated GIF: the file ends before the image does")
    return b"".join((*pieces, _END))


def _palette_bytes(flags: int) -> int:
    return 3 * 2 ** (flags % 8 + 1) if flags & 0x80 else 0


def _end_of_blocks(data: bytes, position: int) -> int:
    """Each block starts with its length, and an empty one is the last."""
    while data[position]:
        position += 1 + data[position]
    return position + 1
