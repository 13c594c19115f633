"""TFRecord framing: a length, the data, and a masked CRC-32C of each."""

import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import google_crc32c

from shardwright.errors import DataError

HEAD = 12
TAIL = 4
_LONGEST = 2 << 30  # Protobuf's own limit on a message.


def _masked(*pieces: bytes) -> bytes:
    crc = 0
    for piece in pieces:
        crc = google_crc32c.extend(crc, piece)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def frame(pieces: Sequence[bytes]) -> list[bytes]:
    """One record whose data is the pieces, joined. They are not copied."""
    length = struct.pack("<Q", sum(map(len, pieces)))
    return [length + _masked(length), *pieces, _masked(*pieces)]


def is_record_start(head: bytes) -> bool:
    return len(head) >= HEAD and _masked(head[:8]) == head[8:HEAD]


def records(file: BinaryIO, name: str) -> Iterator[tuple[int, bytes]]:
    """Each record's data, checked, with the offset of that data from where the file stood."""
    offset = 0
    while head := file.read(HEAD):
        length = int.from_bytes(head[:8], "little")
        if not is_record_start(head) or length > _LONGEST:
            raise _damaged(name, offset, "has a wrong header")
        data, checksum = file.read(length), file.read(TAIL)
        if len(data) < length or len(checksum) < TAIL:
            raise _damaged(name, offset, "is cut short")
        if _masked(data) != checksum:
            raise _damaged(name, offset, "fails its checksum")
        yield offset + HEAD, data
        offset += HEAD + length + TAIL


def _damaged(name: str, offset: int, fault: str) -> DataError:
    return DataError(f"{name} is damaged: the record at byte {offset} {fault}. Restore the file.")
