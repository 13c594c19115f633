"""Listing a tar. A compressed one is copied to a plain one in the same pass."""

import contextlib
from collections.abc import Iterator
from typing import IO, BinaryIO, cast

from shardwright import storage
from shardwright.storage import compression, tar_index
from shardwright.storage.archives.index import (
    FOLDER,
    IndexBuilder,
    MemberPlace,
    Packing,
    check_count,
    check_expansion,
)
from shardwright.storage.tar_index import TarHeader
from shardwright.storage.window import open_window
from shardwright.text import printable

_BLOCK = 1 << 20


class _Unpacker:
    """A compressed file's plain bytes, for a reader that only goes forward. They also go to `copy`."""

    def __init__(self, path: str, packed: BinaryIO, plain: BinaryIO, copy: BinaryIO | None) -> None:
        self._path = path
        self._packed = packed
        self._plain = plain
        self._copy = copy
        self._position = 0

    def seekable(self) -> bool:
        return False

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(_BLOCK, position - self._position)):
            pass

    def read(self, length: int) -> bytes:
        with compression.reporting_damage(self._path):
            data = self._plain.read(length)
        self._position += len(data)
        # By what has been read so far, so that a large bomb is refused as soon as a small one.
        check_expansion(self._path, self._packed.tell(), self._position)
        if self._copy:
            self._copy.write(data)
        return data


@contextlib.contextmanager
def open_plain(path: str, copy_path: str | None = None) -> Iterator[IO[bytes]]:
    """A tar's plain bytes. If it is compressed, those that are read are also written to `copy_path`."""
    with storage.open_read(path) as file, contextlib.ExitStack() as stack:
        opener = compression.opener_for(file.read(16))
        file.seek(0)
        if opener is None:
            yield file
            return
        copy = stack.enter_context(storage.create(copy_path)) if copy_path else None
        yield cast(IO[bytes], _Unpacker(path, file, stack.enter_context(opener(file)), copy))


def list_members(path: str, builder: IndexBuilder, scratch: str, open_inner_tars: bool) -> str:
    """Gives the path of the plain tar, which the members' offsets are in."""
    copy_path = storage.join(scratch, "plain.tar")
    inner_tars = []
    with open_plain(path, copy_path) as file:
        plain_path = path if file.seekable() else copy_path
        for header in tar_index.headers(file, printable(path)):
            if open_inner_tars and header.size and _is_inner_tar(header.name):
                inner_tars.append(header)
                check_count(path, len(inner_tars))
            else:
                _add(builder, header, "", 0)
    for inner in inner_tars:
        folder = inner.name[: -len(".tar")] + "/"
        with open_window(storage.read_ranges, plain_path, inner.offset, inner.size) as file:
            for header in tar_index.headers(file, printable(f"{path}/{inner.name}")):
                _add(builder, header, folder, inner.offset)
    return plain_path


def _is_inner_tar(name: str) -> bool:
    """macOS adds a `._NAME` for each file, which is no tar."""
    return name.lower().endswith(".tar") and not name.rpartition("/")[2].startswith(".")


def _add(builder: IndexBuilder, header: TarHeader, folder: str, tar_offset: int) -> None:
    name = folder + header.name
    if header.member_type == tar_index.SYMBOLIC_LINK:
        builder.add_link(name, header.target)
    elif header.member_type == tar_index.HARD_LINK:
        builder.add_hard_link(name, folder + header.target)
    elif header.member_type == tar_index.FOLDER:
        builder.add(name, FOLDER)
    else:
        builder.add(name, MemberPlace(Packing.PLAIN, tar_offset + header.offset, header.size))
