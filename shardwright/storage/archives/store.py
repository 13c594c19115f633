"""The storage functions inside an open archive."""

import io
import threading
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from shardwright import storage
from shardwright.errors import DataError, MissingFileError
from shardwright.storage import mounts
from shardwright.storage.archives import zips
from shardwright.storage.archives.index import ArchiveMember, MemberIndex, MemberPlace, Packing
from shardwright.storage.paths import WHOLE, Entry, Range, join, name
from shardwright.storage.window import open_window
from shardwright.text import printable

# A zip's member of up to this size is unpacked whole for any part of it.
_SMALL_MEMBER_BYTES = 256 << 10
# Telling a file's type by this many of its first bytes does not unpack the rest.
_HEAD_BYTES = 4096


def version_of(file: Entry) -> str:
    return f"{file.size}:{file.modified}"


class Archive:
    """An open zip or tar. Its methods take whole paths, which start with its own."""

    def __init__(
        self, path: str, version: str, data_path: str, scratch: str, warnings: tuple[str, ...]
    ) -> None:
        self.path = path
        self.prefix = f"{path}/"
        self.scratch = scratch
        self.warnings = warnings
        self._version = version  # Each member's `modified`, so stamps never depend on a copy.
        self._data_path = data_path  # The archive itself, or a compressed tar's plain copy.
        self._index: MemberIndex | None = None
        self._plain_places: dict[MemberPlace, tuple[str, int]] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self._version, self._data_path, self.scratch, self.warnings)

    def save_index(self, index: MemberIndex) -> None:
        storage.write(join(self.scratch, "index"), index.to_bytes())
        self._index = index

    @property
    def index(self) -> MemberIndex:
        with self._lock:
            if self._index is None:
                self._index = MemberIndex.from_bytes(storage.read(join(self.scratch, "index")))
            return self._index

    def _inner(self, path: str) -> str:
        return path[len(self.prefix) :]

    def real_path(self, path: str) -> str:
        found = self.index.follow(self._inner(path))
        real, _ = found or (self._inner(path), None)
        return join(storage.real_path(self.path), real)

    def stat(self, path: str) -> Entry | None:
        inner = self._inner(path)
        found = self.index.follow(inner)
        if found is None:
            return None
        real, place = found
        return self._entry(name(path), place, is_link=real != inner and self._is_link(inner))

    def _is_link(self, inner: str) -> bool:
        folder, _, last = inner.rpartition("/")
        real_folder, _ = self.index.follow(folder) or (folder, None)
        place = self.index.find(f"{real_folder}/{last}".lstrip("/"))
        return place is not None and place.packing == Packing.LINK

    def _entry(self, entry_name: str, place: MemberPlace, *, is_link: bool = False) -> Entry:
        return Entry(entry_name, place.packing == Packing.FOLDER, place.size, self._version, is_link)

    def list_dir(self, path: str) -> Iterator[Entry]:
        found = self.index.follow(self._inner(path))
        if found is None:
            return
        folder, _ = found
        for child, place in self.index.children(folder):
            if place.packing == Packing.LINK:
                yield self.stat(join(self.path, folder, child)) or Entry(child, False, -1, "", True)
            else:
                yield self._entry(child, place)

    def _member(self, path: str) -> ArchiveMember | None:
        found = self.index.follow(self._inner(path))
        if found is None:
            return None
        real, place = found
        return None if place.packing == Packing.FOLDER else ArchiveMember(self.path, real, place)

    def _missing(self, path: str) -> MissingFileError:
        return MissingFileError(f"cannot read {printable(path)}: the archive has no such file.")

    def read(self, path: str) -> bytes:
        [data] = self.read_ranges([(path, WHOLE, 0)])
        if data is None:
            raise self._missing(path)
        return data

    def open_read(self, path: str) -> BinaryIO:
        member = self._member(path)
        if member is None:
            raise self._missing(path)
        if member.place.size <= _SMALL_MEMBER_BYTES:
            return io.BufferedReader(io.BytesIO(self.read(path)))
        self._check_unchanged()
        plain_path, start = self._plain_place(member)
        return open_window(storage.read_ranges, plain_path, start, member.place.size)

    def read_ranges(self, ranges: Sequence[Range]) -> list[bytes | None]:
        self._check_unchanged()
        members = {path: self._member(path) for path in {path for path, _, _ in ranges}}
        found: list[bytes | None] = [None] * len(ranges)
        in_place: dict[int, Range] = {}
        from_whole: dict[ArchiveMember, list[tuple[int, slice]]] = {}
        for position, (path, offset, length) in enumerate(ranges):
            if (member := members[path]) is None:
                continue
            size = member.place.size
            start, stop = (0, size) if offset == WHOLE else (min(offset, size), min(offset + length, size))
            is_zipped = member.place.packing != Packing.PLAIN
            if is_zipped and (stop - start == size or size <= _SMALL_MEMBER_BYTES):
                from_whole.setdefault(member, []).append((position, slice(start, stop)))
            elif is_zipped and start == 0 and stop <= _HEAD_BYTES:
                found[position] = _head(member, stop)
            else:
                plain_path, member_start = self._plain_place(member)
                in_place[position] = (plain_path, member_start + start, stop - start)

        for parts, whole in zip(from_whole.values(), zips.read_whole(list(from_whole))):
            for position, part in parts:
                found[position] = whole[part]
        contents = storage.read_ranges(list(in_place.values()))
        for (position, (plain_path, _, length)), data in zip(in_place.items(), contents):
            if data is None or len(data) < length:
                raise self._changed(plain_path)
            found[position] = data
        return found

    def _plain_place(self, member: ArchiveMember) -> tuple[str, int]:
        """A file that has a member's bytes as they are, and where they start in it."""
        if member.place.packing == Packing.PLAIN:
            return self._data_path, member.place.offset
        with self._lock:
            if member.place not in self._plain_places:
                self._plain_places[member.place] = self._check_or_unpack(member)
            return self._plain_places[member.place]

    def _check_or_unpack(self, member: ArchiveMember) -> tuple[str, int]:
        """Go once through a zip's large member, for all workers. Parts of it can then be read in any order.

        A deflated one leaves its bytes in scratch. A stored one leaves an empty file: its CRC was right.
        """
        copy = join(self.scratch, f"member-{member.place.offset}")
        is_deflated = member.place.packing == Packing.DEFLATED
        if storage.stat(copy) is None:
            with storage.create(copy) as file:
                for piece in zips.stream(member):
                    if is_deflated:
                        file.write(piece)
        return (copy, 0) if is_deflated else (self.path, zips.data_offset(member))

    def _check_unchanged(self) -> None:
        """A tar has no checksum of its files, so an old index would give wrong bytes in silence."""
        if self._data_path == self.path:
            entry = storage.stat_unmounted(self.path)
            if entry is None or version_of(entry) != self._version:
                raise self._changed(self.path)

    def _changed(self, path: str) -> DataError:
        return DataError(f"{printable(path)} changed while it was being read. Run the same command again.")


def _head(member: ArchiveMember, length: int) -> bytes:
    head = b""
    for piece in zips.stream(member, _HEAD_BYTES):
        head += piece[:length]
        if len(head) >= length:
            break
    return head[:length]


def _reopen(path: str, version: str, data_path: str, scratch: str, warnings: tuple[str, ...]) -> Archive:
    """Every step of a pipeline unpickles the job. They share one `Archive`, and so one index."""
    archive = mounts.holding(f"{path}/")
    if not isinstance(archive, Archive) or archive.scratch != scratch:
        archive = Archive(path, version, data_path, scratch, warnings)
        mounts.add(archive)
    return archive
