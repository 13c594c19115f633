"""Files by path or URL. A path is always plain text, never a pattern.

A failure is a `StorageError` that names the path; a file that is absent is a `MissingFileError`.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO

from shardwright.dataset.storage import local
from shardwright.dataset.storage.paths import WHOLE, Entry, Range, absolute, is_url, join, name, parent

if TYPE_CHECKING:
    from types import ModuleType

__all__ = [
    "WHOLE",
    "Entry",
    "Range",
    "absolute",
    "create",
    "is_url",
    "join",
    "list_dir",
    "move_all",
    "name",
    "open_read",
    "parent",
    "read",
    "read_ranges",
    "remove",
    "stat",
    "stat_all",
    "walk",
    "write",
]


def _store(path: str) -> "ModuleType":
    return import_module("shardwright.dataset.storage.remote") if is_url(path) else local


def read(path: str) -> bytes:
    return _store(path).read(path)


def read_ranges(ranges: Sequence[Range]) -> list[bytes | None]:
    """The bytes of each range, in order: short where the file ends early, None where it is missing.

    Remote ranges are fetched concurrently, and neighbours in one request.
    """
    far = [item for item in ranges if is_url(item[0])]
    if not far:
        return local.read_ranges(ranges)
    fetched = iter(_store(far[0][0]).read_ranges(far))
    near = iter(local.read_ranges([item for item in ranges if not is_url(item[0])]))
    return [next(fetched if is_url(item[0]) else near) for item in ranges]


def open_read(path: str) -> BinaryIO:
    """A buffered, seekable file."""
    return _store(path).open_read(path)


def create(path: str) -> AbstractContextManager[BinaryIO]:
    """A file to write, with its folders. It appears whole on a clean exit, or not at all."""
    return _store(path).create(path)


def write(path: str, data: bytes) -> None:
    with create(path) as file:
        file.write(data)


def stat(path: str) -> Entry | None:
    return _store(path).stat(path)


def stat_all(paths: Sequence[str]) -> list[Entry | None]:
    """`stat` of each path; concurrently if they are remote."""
    if not any(map(is_url, paths)):
        return [local.stat(path) for path in paths]
    return _store(next(filter(is_url, paths))).concurrently(stat, paths)


def list_dir(path: str) -> Iterator[Entry]:
    """A folder's entries as a stream, in bounded memory. A missing folder is empty.

    Files come sorted by name; folders may come anywhere among them. Links are followed, and a
    broken one is a file of size -1.
    """
    return _store(path).list_dir(path)


def walk(path: str) -> Iterator[tuple[str, Entry]]:
    """Each file under a folder, with its relative path. Links to folders are not entered."""
    for entry in list_dir(path):
        if not entry.is_dir:
            yield entry.name, entry
        elif not entry.is_link:
            for below, file in walk(join(path, entry.name)):
                yield f"{entry.name}/{below}", file


def move_all(moves: Sequence[tuple[str, str]]) -> None:
    """Put each file at its new path in the same store. An object store keeps the original too."""
    if moves:
        _store(moves[0][0]).move_all(moves)


def remove(path: str) -> None:
    """Delete a file, or a folder with all in it, if it is there."""
    _store(path).remove(path)
