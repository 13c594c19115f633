"""An archive's members, sorted by name, in a few flat buffers: 33 bytes each, and the name.

A member's key is its path in UTF-8 with NUL for `/`. So all that a folder holds is one stretch of keys, in
the order of a listing. The key of a folder that is itself a member ends in NUL.
"""

import bisect
import struct
from array import array
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from shardwright import limits
from shardwright.errors import DataError
from shardwright.text import plain, plural, printable, shorten

_ROW = struct.Struct("<BQQQI")
_COUNTS = struct.Struct("<QQQ")
_MOST_LINKS_FOLLOWED = 40  # As Linux has it.


class Packing(IntEnum):
    PLAIN = 0  # In a tar. The offset is that of the bytes.
    STORED = 1  # In a zip, as the next is. The offset is that of the member's own header.
    DEFLATED = 2
    LINK = 3  # The offset and the size are those of its target, among the index's targets.
    FOLDER = 4


class MemberPlace(NamedTuple):
    """Where and how a member lies in its archive."""

    packing: int
    offset: int = 0
    size: int = 0
    packed_size: int = 0
    crc: int = 0


class ArchiveMember(NamedTuple):
    archive: str
    name: str
    place: MemberPlace


FOLDER = MemberPlace(Packing.FOLDER)


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _decode(data: bytes | bytearray) -> str:
    return data.decode("utf-8", "surrogateescape")


def _key(path: str) -> bytes:
    return _encode(path).replace(b"/", b"\0")


def _path(key: bytes | bytearray) -> str:
    return _decode(key).replace("\0", "/")


class MemberIndex:
    """Paths are relative to the archive, which is itself "". Only `follow` follows links."""

    def __init__(self) -> None:
        self.keys = bytearray()
        self.key_bounds = array("I", [0])
        self.rows = bytearray()
        self.targets = bytearray()

    def __len__(self) -> int:
        return len(self.key_bounds) - 1

    def append(self, key: bytes, place: MemberPlace) -> None:
        self.keys += key
        self.key_bounds.append(len(self.keys))
        self.rows += _ROW.pack(*place)

    def key_at(self, row: int) -> bytearray:
        return self.keys[self.key_bounds[row] : self.key_bounds[row + 1]]

    def place_at(self, row: int) -> MemberPlace:
        return MemberPlace._make(_ROW.unpack_from(self.rows, row * _ROW.size))

    def _first_from(self, key: bytes | bytearray) -> int:
        return bisect.bisect_left(range(len(self)), key, key=self.key_at)

    def find(self, path: str) -> MemberPlace | None:
        if not path:
            return FOLDER
        key = _key(path)
        row = self._first_from(key)
        if row == len(self) or "\0" in path:
            return None
        found = self.key_at(row)
        if found == key:
            return self.place_at(row)
        return FOLDER if found.startswith(key + b"\0") else None

    def follow(self, path: str) -> tuple[str, MemberPlace] | None:
        """Where a path really leads. None if that is nowhere, or outside the archive."""
        place = self.find(path)
        if place and place.packing != Packing.LINK:
            return path.rstrip("/"), place
        ahead = path.split("/")[::-1]
        walked: list[str] = []
        links_followed = 0
        while ahead:
            step = ahead.pop()
            if step == "..":
                if not walked:
                    return None
                walked.pop()
            elif step not in ("", "."):
                place = self.find("/".join([*walked, step]))
                if place is None:
                    return None
                if place.packing != Packing.LINK:
                    walked.append(step)
                    continue
                target = _decode(self.targets[place.offset : place.offset + place.size])
                links_followed += 1
                if not target or target.startswith("/") or links_followed > _MOST_LINKS_FOLLOWED:
                    return None
                ahead += target.split("/")[::-1]
        real = "/".join(walked)
        return real, self.find(real) or FOLDER

    def children(self, folder: str) -> Iterator[tuple[str, MemberPlace]]:
        """What a folder holds, by name, in order."""
        prefix = _key(folder) + b"\0" if folder else b""
        row = self._first_from(prefix)
        while row < len(self) and (key := self.key_at(row)).startswith(prefix):
            name, is_folder, _ = key[len(prefix) :].partition(b"\0")
            if is_folder:
                yield _decode(name), FOLDER
                row = self._first_from(prefix + name + b"\1")
                continue
            if name:
                yield _decode(name), self.place_at(row)
            row += 1

    def file_paths(self) -> Iterator[str]:
        """Those of all files and links."""
        paths = (_path(self.key_at(row)) for row in range(len(self)))
        return (path for path in paths if not path.endswith("/"))

    def to_bytes(self) -> bytes:
        counts = _COUNTS.pack(len(self), len(self.keys), len(self.targets))
        return b"".join([counts, self.key_bounds.tobytes(), self.keys, self.rows, self.targets])

    @classmethod
    def from_bytes(cls, data: bytes) -> "MemberIndex":
        count, keys_size, targets_size = _COUNTS.unpack_from(data)
        index, view = cls(), memoryview(data)
        keys_start = _COUNTS.size + (count + 1) * index.key_bounds.itemsize
        rows_start = keys_start + keys_size
        targets_start = rows_start + count * _ROW.size
        index.key_bounds = array("I", data[_COUNTS.size : keys_start])
        index.keys += view[keys_start:rows_start]
        index.rows += view[rows_start:targets_start]
        index.targets += view[targets_start : targets_start + targets_size]
        return index


def _past_limit(archive: str, fault: str) -> DataError:
    return DataError(
        f"{printable(archive)} is past a limit on archives: {fault}. "
        "If you trust it, unpack it and give the folder."
    )


def check_count(archive: str, count: int) -> None:
    if count > limits.MAX_ARCHIVE_MEMBERS:
        raise _past_limit(archive, f"it has more than {limits.MAX_ARCHIVE_MEMBERS:,} members")


def check_expansion(archive: str, packed: int, unpacked: int) -> None:
    if unpacked > limits.FREE_EXPANSION_BYTES and unpacked > packed * limits.MAX_EXPANSION:
        raise _past_limit(
            archive,
            f"{packed:,} bytes of it unpack to {unpacked:,} or more, "
            f"which is over {limits.MAX_EXPANSION} times as many",
        )


class IndexBuilder:
    """Takes members in the archive's order, and names them as unpacking would."""

    def __init__(self, archive: str) -> None:
        self._archive = archive
        self._unsorted = MemberIndex()
        self._hard_links: dict[int, bytes] = {}  # The key that each such row stands for.
        self._name_bytes = 0
        self._first_climbing: str | None = None
        self._first_repeated: str | None = None
        self._num_repeated = 0

    def add(self, name: str, place: MemberPlace) -> None:
        key = self._key_of(name)
        if place.packing == Packing.FOLDER:
            key += b"\0"
        check_count(self._archive, len(self._unsorted) + 1)
        self._unsorted.append(key, place)

    def add_link(self, name: str, target: str) -> None:
        data, targets = self._counted(target), self._unsorted.targets
        self.add(name, MemberPlace(Packing.LINK, len(targets), len(data)))
        targets += data

    def add_hard_link(self, name: str, target: str) -> None:
        self._hard_links[len(self._unsorted)] = self._key_of(target)
        self.add_link(name, "")  # It leads nowhere, unless `finish` finds its target.

    def _counted(self, name: str) -> bytes:
        data = _encode(name)
        self._name_bytes += len(data)
        if len(data) > limits.MAX_ARCHIVE_NAME_BYTES:
            fault = f"the name {plain(shorten(name))} has over {limits.MAX_ARCHIVE_NAME_BYTES:,} bytes"
            raise _past_limit(self._archive, fault)
        if self._name_bytes > limits.MAX_ARCHIVE_NAMES_BYTES:
            fault = f"its members' names take over {limits.MAX_ARCHIVE_NAMES_BYTES >> 20} MiB"
            raise _past_limit(self._archive, fault)
        return data

    def _key_of(self, name: str) -> bytes:
        steps = self._counted(name).partition(b"\0")[0].split(b"/")
        if b".." in steps:
            self._first_climbing = self._first_climbing or name
        return b"\0".join([step for step in steps if step not in (b"", b".", b"..")])

    def finish(self) -> MemberIndex:
        unsorted = self._unsorted
        latest: dict[bytes, int] = {}  # For each key, the row that has its place.
        for row in range(len(unsorted)):
            key = bytes(unsorted.key_at(row))
            if key in latest and not key.endswith(b"\0") and self._hard_links.get(row) != key:
                self._first_repeated = self._first_repeated or _path(key)
                self._num_repeated += 1
            latest[key] = latest.get(self._hard_links[row], row) if row in self._hard_links else row
        for nameless in (b"", b"\0"):
            latest.pop(nameless, None)

        index = MemberIndex()
        index.targets = unsorted.targets
        previous = b""
        for key in sorted(latest):
            if key.startswith(previous + b"\0"):
                raise DataError(
                    f"{printable(self._archive)} holds {plain(printable(_path(previous)))} both as a folder "
                    "and as a file or link, so it cannot be unpacked. Make the archive again."
                )
            index.append(key, unsorted.place_at(latest[key]))
            previous = key
        return index

    def warnings(self) -> Iterator[str]:
        archive = printable(self._archive.rpartition("/")[2])
        if self._first_climbing:
            yield (
                f"Some names in {archive} have '..' in them, such as {shorten(self._first_climbing)}. "
                "They were read without it."
            )
        if self._first_repeated:
            yield (
                f"{archive} has {plural(self._num_repeated, 'member')} with an earlier one's name, such as "
                f"{shorten(self._first_repeated)}. The last of each name was read, as unpacking would."
            )
