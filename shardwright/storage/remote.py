"""The storage functions on S3, GCS and HTTP, through fsspec.

Only fsspec's single-file calls are used: the others expand `[`, `*` and `?` in names.
"""

import asyncio
import bisect
import contextlib
import io
import itertools
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar, cast

from fsspec.utils import merge_offset_ranges

from shardwright.errors import MissingFileError, StorageError
from shardwright.storage import clients
from shardwright.storage.clients import call, filesystem, wait
from shardwright.storage.paths import WHOLE, Entry, Range, is_http, join, name
from shardwright.storage.retries import retrying
from shardwright.storage.sorting import sorted_stream
from shardwright.storage.temporary import naming_a_full_temporary_folder

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 32
_LONGEST_REQUEST = 8 << 20
# Between two images lie a tar's headers and labels. Fetching those is cheaper than another request.
_GAP = 4096
_LARGEST_GZIPPED = 256 << 20
_DIRECTORY_BUCKET = re.compile(r"s3://[^/]+--x-s3(/|$)")


def concurrently(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(function, items))


def read(path: str) -> bytes:
    return bytes(wait(path, retrying("read", path, lambda: clients.get(path, WHOLE, 0))))


def read_ranges(ranges: Sequence[Range]) -> list[bytes | None]:
    found: list[bytes | None] = [None] * len(ranges)

    async def fetch(slots: asyncio.Semaphore, members: list[int]) -> None:
        path, start, _ = ranges[members[0]]
        length = max(ranges[i][1] + ranges[i][2] for i in members) - start
        async with slots:
            try:
                data = await retrying("read", path, lambda: clients.get(path, start, length))
            except MissingFileError:
                return
        for i in members:
            _, offset, size = ranges[i]
            found[i] = data if offset == WHOLE else data[offset - start : offset - start + size]

    async def fetch_all() -> None:
        slots = asyncio.Semaphore(_AT_ONCE)
        tasks = [asyncio.ensure_future(fetch(slots, members)) for members in _requests(ranges)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    for scheme in {path.partition("://")[0]: path for path, _, _ in ranges}.values():
        filesystem(scheme)  # A client cannot be made from inside the event loop.
    if ranges:
        wait(ranges[0][0], fetch_all())
    return found


def _requests(ranges: Sequence[Range]) -> list[list[int]]:
    """Positions in `ranges`, grouped so that each group is one stretch of one file."""
    whole_files = []
    parts = []
    for position, (path, offset, length) in enumerate(ranges):
        if offset == WHOLE:
            whole_files.append([position])
        else:
            parts.append((path, offset, offset + length, position))
    if not parts:
        return whole_files

    paths, starts, ends, positions = map(list, zip(*sorted(parts)))
    merged_paths, merged_starts, _ = merge_offset_ranges(paths, starts, ends, _GAP, _LONGEST_REQUEST)
    # fsspec does not say which ranges it merged. Each belongs to the last stretch to start at or before it.
    stretches = list(zip(merged_paths, merged_starts))
    groups = defaultdict(list)
    for path, start, position in zip(paths, starts, positions):
        groups[bisect.bisect_right(stretches, (path, start))].append(position)
    return [*whole_files, *groups.values()]


class _RangeFile(io.RawIOBase):
    """A seekable file whose every read is a retried request."""

    def __init__(self, path: str, size: int) -> None:
        self._path, self._size, self._position = path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        if length <= 0:
            return 0
        [data] = read_ranges([(self._path, self._position, length)])
        if data is None:
            raise MissingFileError(f"cannot read {self._path}: it is no longer there.")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_read(path: str) -> BinaryIO:
    info = _info(path)
    if info is None or info["type"] == "directory":
        raise MissingFileError(f"cannot read {path}: no such file.")
    if _is_stored_gzipped(info):
        return io.BytesIO(_read_gzipped(path, info))
    return cast(BinaryIO, io.BufferedReader(_RangeFile(path, int(info["size"])), 4 << 20))


def _is_stored_gzipped(info: dict[str, Any]) -> bool:
    """GCS gives the packed size of such an object, and sends it only whole and unpacked."""
    return info.get("contentEncoding") == "gzip"


def _read_gzipped(path: str, info: dict[str, Any]) -> bytes:
    if int(info["size"]) > _LARGEST_GZIPPED:
        raise StorageError(
            f"{path} is stored with Content-Encoding: gzip, so it can only be read whole, and it is too "
            "large for that. Upload it again without gzip."
        )
    return read(path)


@contextlib.contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    # An upload from a finished local file can be retried, and never commits half of one.
    if is_http(path):
        raise StorageError(f"cannot write {path}: HTTP is for reading. Write to a folder, s3:// or gs://.")
    with naming_a_full_temporary_folder(), tempfile.NamedTemporaryFile(prefix="shardwright-") as file:
        yield cast(BinaryIO, file)
        file.flush()
        call("write", path, lambda fs: fs._put_file(file.name, path))


def _info(path: str) -> dict[str, Any] | None:
    try:
        return call("look at", path, lambda fs: clients.info(path))
    except MissingFileError:
        return None


def stat(path: str) -> Entry | None:
    info = _info(path)
    return None if info is None else _entry(path, info)


def _entry(path: str, info: dict[str, Any]) -> Entry:
    if info["type"] == "directory":
        return Entry(name(path), True)
    size = len(_read_gzipped(path, info)) if _is_stored_gzipped(info) else int(info.get("size") or 0)
    tag = info.get("ETag") or f"{info.get('generation', '')}:{info.get('md5Hash', '')}"
    return Entry(name(path), False, size, str(tag))


def list_dir(path: str) -> Iterator[Entry]:
    """Readers rely on the order of files. Most stores list by name, but S3's directory buckets do not."""
    path = path.rstrip("/")
    pages = _pages(path)
    first_page = next(pages, [])
    entries = itertools.chain(first_page, itertools.chain.from_iterable(pages))
    first_names = [entry.name for entry in first_page if not entry.is_dir]
    if _DIRECTORY_BUCKET.match(path) or first_names != sorted(first_names):
        yield from sorted_stream(entries)
        return
    last_name = ""
    for entry in entries:
        if not entry.is_dir:
            if entry.name < last_name:
                raise StorageError(
                    f"cannot list {path}: the store gives {entry.name!r} after {last_name!r}, out of order. "
                    "Copy the files to a folder or to another bucket."
                )
            last_name = entry.name
        yield entry


def _pages(path: str) -> Iterator[list[Entry]]:
    token = None
    while True:
        try:
            page, token = call("list", path, lambda fs, token=token: clients.page(path, token))
        except MissingFileError:
            return
        if any(not entry_name and info["type"] == "directory" for entry_name, info in page):
            _refuse_doubled_slash(path)
        # Consoles make an empty object for each folder. It has the folder's own name.
        named = [(f"{path}/{entry_name}", info) for entry_name, info in page if entry_name]
        if any(_is_stored_gzipped(info) for _, info in named):
            yield concurrently(lambda item: _entry(*item), named)
        else:
            yield list(itertools.starmap(_entry, named))
        if not token:
            return


def _refuse_doubled_slash(path: str) -> None:
    """Keys with `//` lie in a folder with no name, which no path here can spell."""
    example = next(itertools.chain.from_iterable(_pages(f"{path}/")), None)
    if example:
        raise StorageError(
            f"{path}//{example.name} has a doubled slash in its key, so it cannot be read. "
            f"Move all that is under {path}// to {path}/."
        )


def move_all(moves: Sequence[tuple[str, str]]) -> None:
    concurrently(lambda move: call("copy", move[0], lambda fs: fs._cp_file(*move)), moves)


def remove(path: str) -> None:
    files: list[str] = []
    folders_by_depth: dict[int, list[str]] = defaultdict(list)

    def collect(folder: str, depth: int) -> None:
        for entry in list_dir(folder):
            child = join(folder, entry.name)
            if entry.is_dir:
                folders_by_depth[depth].append(child)
                collect(child, depth + 1)
            else:
                files.append(child)

    collect(path, 0)
    if not files and not folders_by_depth:
        _delete(path)
        return
    concurrently(_delete, files)
    for depth in sorted(folders_by_depth, reverse=True):
        concurrently(_delete_emptied_folder, folders_by_depth[depth])
    _delete_emptied_folder(path)


def _delete_emptied_folder(folder: str) -> None:
    """Some stores, such as SeaweedFS, go on listing it, and TFDS would take it for a version."""
    with contextlib.suppress(StorageError):  # Most stores have no such key, so a refusal is no fault.
        _delete(f"{folder.rstrip('/')}/")


def _delete(key: str) -> None:
    with contextlib.suppress(MissingFileError):
        call("delete", key, lambda fs: fs._rm_file(key))
