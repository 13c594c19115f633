"""Requests to S3 and GCS, each tried once.

Only fsspec's single-file calls are used: the others expand `[`, `*` and `?` in names. Listings go to the
stores' own APIs, since `ls` holds all pages at once.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import fsspec

from shardwright.errors import UsageError
from shardwright.storage.paths import WHOLE, Range
from shardwright.storage.retries import AT_ONCE, Reply

T = TypeVar("T")
R = TypeVar("R")
Info = dict[str, Any]
Page = tuple[list[tuple[str, Info]], str | None]


def concurrently(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(function, items))


class Bucket:
    """A client of one kind of object store."""

    def __init__(self, path: str, extra: str, **options: Any) -> None:
        try:
            self.files = fsspec.filesystem(path.partition("://")[0], use_listings_cache=False, **options)
        except ImportError as error:
            raise UsageError(
                f"{path} needs the {extra} extra: pip install '.[{extra}]' in a clone."
            ) from error

    def get_all(self, ranges: Sequence[Range]) -> list[Reply]:
        """The bytes of each range, or its error."""
        return [b"" if _is_past_the_end(reply) else reply for reply in self._get_all(ranges)]

    def info(self, path: str) -> Info:
        return self.files.info(path)

    def page(self, path: str, token: str | None) -> Page:
        """One page of a folder's entries by name, and the token of the next."""
        bucket, _, key = path.partition("://")[2].partition("/")
        prefix = f"{key}/" if key else ""
        files, folders, next_token = self._list(bucket, prefix, token)
        entries = [(file.removeprefix(prefix), {**info, "type": "file"}) for file, info in files.items()]
        for folder in folders:
            entries.append((folder.removeprefix(prefix).removesuffix("/"), {"type": "directory"}))
        return entries, next_token

    def _get_all(self, ranges: Sequence[Range]) -> list[Reply]:
        raise NotImplementedError

    def _list(self, bucket: str, prefix: str, token: str | None) -> tuple[dict[str, Info], list[str], Any]:
        """The files by key, the folders' keys, and the next page's token."""
        raise NotImplementedError


def _is_past_the_end(reply: Reply) -> bool:
    if not isinstance(reply, Exception):
        return False
    return bool(re.search("InvalidRange|not satisfiable", f"{reply} {reply.__cause__}", re.IGNORECASE))


class S3(Bucket):
    def __init__(self, path: str) -> None:
        super().__init__(path, "aws", config_kwargs={"max_pool_connections": 2 * AT_ONCE})

    def _get_all(self, ranges: Sequence[Range]) -> list[Reply]:
        paths = [path for path, _, _ in ranges]
        starts = [None if offset == WHOLE else offset for _, offset, _ in ranges]
        ends = [None if offset == WHOLE else offset + length for _, offset, length in ranges]
        # With more concurrency for one object, s3fs first asks for its size, in a request of its own.
        return self.files.cat_ranges(
            paths, starts, ends, batch_size=AT_ONCE, on_error="return", max_concurrency=1
        )

    def _list(self, bucket: str, prefix: str, token: str | None) -> tuple[dict[str, Info], list[str], Any]:
        more = {"ContinuationToken": token} if token else {}
        reply = self.files.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, Delimiter="/", **more)
        files = {item["Key"]: {**item, "size": item["Size"]} for item in reply.get("Contents", [])}
        folders = [item["Prefix"] for item in reply.get("CommonPrefixes", [])]
        return files, folders, reply.get("NextContinuationToken")


class Gcs(Bucket):
    def __init__(self, path: str) -> None:
        super().__init__(path, "gcp", token="anon" if os.environ.get("STORAGE_EMULATOR_HOST") else None)

    def _get_all(self, ranges: Sequence[Range]) -> list[Reply]:
        """`cat_ranges` hides the headers, which alone say whether a range was honoured."""

        def attempt(wanted: Range) -> Reply:
            try:
                return self._get(*wanted)
            except Exception as error:
                return error

        return concurrently(attempt, ranges)

    def _get(self, path: str, offset: int, length: int) -> bytes:
        if offset == WHOLE:
            return self.files.cat_file(path)
        asked = {"Range": f"bytes={offset}-{offset + length - 1}", "Accept-Encoding": "identity"}
        headers, data = self.files.call("GET", self.files.url(path), headers=asked)
        if headers.get("x-goog-stored-content-encoding") != "gzip":
            return data
        # GCS unpacks such an object and ignores the range, unless the object is marked `no-transform`.
        if "Content-Range" in headers:
            data = self.files.cat_file(path)
        return data[offset : offset + length]

    def _list(self, bucket: str, prefix: str, token: str | None) -> tuple[dict[str, Info], list[str], Any]:
        query = {"prefix": prefix or None, "delimiter": "/", "pageToken": token}
        reply = self.files.call("GET", "b/{}/o", bucket, json_out=True, **query)
        files = dict(sorted((item["name"], item) for item in reply.get("items", [])))
        return files, reply.get("prefixes", []), reply.get("nextPageToken")
