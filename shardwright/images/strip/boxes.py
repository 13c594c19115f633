"""HEIC, AVIF and JPEG 2000, which are trees of boxes."""

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

from shardwright.images.recipe import BadImage

_CODESTREAM = b"\xff\x4f\xff\x51"
JPEG_2000_MAGICS = (b"\0\0\0\x0cjP  \r\n\x87\n", _CODESTREAM)
_OF_A_JPEG_2000 = {b"jP  ", b"ftyp", b"rreq", b"jp2h", b"jpch", b"jplh"}
_COMMENT, _FIRST_TILE = 0xFF64, 0xFF90

_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"hevx", b"heim", b"heis", b"mif1", b"msf1", b"avif", b"avis")
_OF_A_HEIF = {b"ftyp", b"meta", b"mdat"}
_OF_ITS_META = {b"hdlr", b"dinf", b"pitm", b"iloc", b"iinf", b"iref", b"iprp", b"idat", b"grpl"}
_PERSONAL_PROPERTIES = {b"udes", b"altt", b"crtt", b"mdft", b"uuid"}  # Descriptions, times, makers' own.
_PICTURE_ITEMS = {
    b"av01",
    b"hvc1",
    b"avc1",
    b"vvc1",
    b"jpeg",
    b"j2k1",
    b"unci",
    b"grid",
    b"iden",
    b"iovl",
    b"tmap",
}
_NOTHING = b"free"  # Readers pass over a box, or an item, of this kind.
_VERSION_BYTES = 4  # With its flags. Some boxes start with it.


class FileBox(NamedTuple):
    kind: bytes
    start: int
    body: int  # Where its content starts.
    end: int


def _boxes(data: bytes, start: int, end: int) -> Iterator[FileBox]:
    """Up to the first bytes that are no whole box."""
    while start + 8 <= end:
        size, kind = struct.unpack_from(">I4s", data, start)
        body = start + 8
        if size == 1:
            [size] = struct.unpack_from(">Q", data, body)
            body += 8
        stop = start + size if size else end
        if not body <= stop <= end:
            return
        yield FileBox(kind, start, body, stop)
        start = stop


def stripped_jpeg_2000(data: bytes) -> bytes:
    if data.startswith(_CODESTREAM):
        return _without_comments(data)
    pieces: list[bytes] = []
    for box in _boxes(data, 0, len(data)):
        if box.kind == b"jp2c":
            stream = _without_comments(data[box.body : box.end])
            return b"".join((*pieces, struct.pack(">I4s", len(stream) + 8, box.kind), stream))
        if box.kind in _OF_A_JPEG_2000:
            pieces.append(data[box.start : box.end])
    raise BadImage("truncated JPEG 2000: the file ends before the image does")


def _without_comments(stream: bytes) -> bytes:
    pieces = [stream[:2]]
    position = 2
    while True:
        marker, length = struct.unpack_from(">HH", stream, position)
        if marker == _FIRST_TILE:
            tiles, end_marker, _ = stream[position:].rpartition(b"\xff\xd9")
            if not end_marker:
                raise BadImage("truncated JPEG 2000: the file ends before the image does")
            return b"".join((*pieces, tiles, end_marker))
        if marker != _COMMENT:
            pieces.append(stream[position : position + 2 + length])
        position += 2 + length


def is_heif(data: bytes) -> bool:
    return data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS


def stripped_heif(data: bytes) -> bytes:
    """What makes the picture stays where it lies, so that its offsets hold. All else becomes zeros."""
    top = list(_boxes(data, 0, len(data)))
    if any(box.kind == b"moov" for box in top):
        raise BadImage("an animation, whose tracks are not taken apart")
    meta = _one(top, b"meta")
    inner = list(_boxes(data, meta.body + _VERSION_BYTES, meta.end))
    properties = _one(list(_children(data, _one(inner, b"iprp"))), b"ipco")

    bare = bytearray(data[: max(box.end for box in top if box.kind in _OF_A_HEIF)])
    unwanted = [box for box in top if box.kind not in _OF_A_HEIF and box.end <= len(bare)]
    unwanted += [box for box in inner if box.kind not in _OF_ITS_META]
    unwanted += [box for box in _children(data, properties) if box.kind in _PERSONAL_PROPERTIES]
    for box in unwanted:
        bare[box.start + 4 : box.start + 8] = _NOTHING
    for box in (*unwanted, *(box for box in (*top, *inner) if box.kind in (b"mdat", b"idat"))):
        bare[box.body : box.end] = bytes(box.end - box.body)

    thumbnails = _thumbnails(data, inner)
    places = _item_places(data, inner)
    for item, kind_offset in _items(data, _one(inner, b"iinf")):
        if item in thumbnails or data[kind_offset : kind_offset + 4] not in _PICTURE_ITEMS:
            bare[kind_offset : kind_offset + 4] = _NOTHING
            continue
        for place in places.get(item, ()):
            if place.stop > len(bare):
                raise BadImage("truncated image: the file ends before the image does")
            bare[place] = data[place]
    return bytes(bare)


def _children(data: bytes, box: FileBox) -> Iterator[FileBox]:
    return _boxes(data, box.body, box.end)


def _one(boxes: list[FileBox], kind: bytes) -> FileBox:
    for box in boxes:
        if box.kind == kind:
            return box
    raise BadImage(f"damaged or truncated image: it has no {kind.decode()} box")


def _items(data: bytes, info: FileBox) -> Iterator[tuple[int, int]]:
    """Each item's id, and the offset of its kind."""
    count_bytes = 4 if data[info.body] else 2
    for entry in _boxes(data, info.body + _VERSION_BYTES + count_bytes, info.end):
        start = entry.body + _VERSION_BYTES
        end = start + (4 if data[entry.body] > 2 else 2)
        yield int.from_bytes(data[start:end]), end + 2


def _thumbnails(data: bytes, inner: list[FileBox]) -> set[int]:
    return {
        int.from_bytes(data[reference.body : reference.body + (4 if data[box.body] else 2)])
        for box in inner
        if box.kind == b"iref"
        for reference in _boxes(data, box.body + _VERSION_BYTES, box.end)
        if reference.kind == b"thmb"
    }


def _item_places(data: bytes, inner: list[FileBox]) -> dict[int, list[slice]]:
    box = _one(inner, b"iloc")
    fields = io.BytesIO(data[box.body : box.end])

    def number(size: int) -> int:
        if len(field := fields.read(size)) < size:
            raise BadImage("damaged image: its list of items is cut short")
        return int.from_bytes(field)

    version = number(_VERSION_BYTES) >> 24
    offset_bytes, length_bytes = divmod(number(1), 16)
    base_bytes, index_bytes = divmod(number(1), 16)
    id_bytes = 4 if version == 2 else 2
    places: dict[int, list[slice]] = {}
    for _ in range(number(id_bytes)):
        item = number(id_bytes)
        is_in_meta = version > 0 and number(2) == 1
        number(2)  # Which file has it.
        base = number(base_bytes) + (_one(inner, b"idat").body if is_in_meta else 0)
        places[item] = []
        for _ in range(number(2)):
            number(index_bytes if version else 0)
            start = base + number(offset_bytes)
            length = number(length_bytes) or len(data) - start
            places[item].append(slice(start, start + length))
    return places
