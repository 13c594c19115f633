"""The storage functions on S3, GCS and HTTP."""

import bisect
import contextlib
import io
import itertools
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO, cast

from fsspec.utils import merge_offset_ranges

from shardwright.errors import MissingFileError, StorageError, UsageError
from shardwright.storage.buckets import S3, Bucket, Gcs, concurrently
from shardwright.storage.paths import WHOLE, Entry, Range, is_http, join, name
from shardwright.storage.retries import missing, retrying, retrying_reads
from shardwright.storage.sorting import sorted_stream
from shardwright.storage.temporary import naming_a_full_temporary_folder
from shardwright.storage.web import Web
from shardwright.storage.window import open_window

_LONGEST_REQUEST = 8 << 20
# Between two images lie a tar's headers and labels. Fetching those is cheaper than another request.
_GAP = 4096
_LARGEST_GZIPPED = 256 << 20
_DIRECTORY_BUCKET = re.compile(r"s3://[^/]+--x-s3(/|$)")
_BUCKETS = {"s3": S3, "gs": Gcs}

_clients: dict[tuple[int, str], Bucket | Web] = {}


def _client(path: str) -> Bucket | Web:
    scheme = path.partition("://")[0]
    key = (os.getpid(), scheme)  # A forked process cannot use its parent's connections.
    if key not in _clients:
        if scheme not in _BUCKETS and not is_http(path):
            raise UsageError(
                f"{path}: {scheme}:// is not supported. Use a local path, s3://, gs:// or https://."
            )
        _clients[key] = Web() if is_http(path) else _BUCKETS[scheme](path)
    return _clients[key]


def _writable(path: str) -> Any:
    """The fsspec file system of a bucket."""
    client = _client(path)
    if isinstance(client, Web):
        raise StorageError(f"cannot write {path}: HTTP is for reading. Write to a folder, s3:// or gs://.")
    return client.files


def read(path: str) -> bytes:
    [data] = read_ranges([(path, WHOLE, 0)])
    if data is None:
        raise missing("read", path)
    return data


def read_ranges(ranges: Sequence[Range]) -> list[bytes | None]:
    by_client: dict[Bucket | Web, list[tuple[Range, list[int]]]] = defaultdict(list)
    for positions in _requests(ranges):
        path, start, _ = ranges[positions[0]]
        length = max(ranges[i][1] + ranges[i][2] for i in positions) - start
        if start == WHOLE or length:
            by_client[_client(path)].append(((path, start, length), positions))

    found: list[bytes | None] = [b""] * len(ranges)
    for client, requests in by_client.items():
        replies = retrying_reads([stretch for stretch, _ in requests], client.get_all)
        for ((_, start, _), positions), data in zip(requests, replies):
            for i in positions:
                _, offset, size = ranges[i]
                at = offset - start
                found[i] = data if data is None or offset == WHOLE else data[at : at + size]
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


def open_read(path: str) -> BinaryIO:
    info = _info(path)
    if info is None or info["type"] == "directory":
        raise MissingFileError(f"cannot read {path}: no such file.")
    if _is_stored_gzipped(info):
        return io.BytesIO(_read_gzipped(path, info))
    return open_window(read_ranges, path, 0, int(info["size"]))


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
    files = _writable(path)
    # An upload from a finished local file can be retried, and never commits half of one.
    with naming_a_full_temporary_folder(), tempfile.NamedTemporaryFile(prefix="shardwright-") as file:
        yield cast(BinaryIO, file)
        file.flush()
        retrying("write", path, partial(files.put_file, file.name, path))


def _info(path: str) -> dict[str, Any] | None:
    try:
        return retrying("look at", path, partial(_client(path).info, path))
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
            page, token = retrying("list", path, partial(_client(path).page, path, token))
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
    concurrently(lambda move: _copy(*move), moves)


def _copy(old: str, new: str) -> None:
    retrying("copy", old, partial(_writable(new).cp_file, old, new))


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
        retrying("delete", key, partial(_writable(key).rm_file, key))
