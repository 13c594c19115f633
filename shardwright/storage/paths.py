"""Paths and URLs as text, places in files, and what a store says about a file.

The query of a web address, such as a SAS token, is kept apart from its path. So names can be joined to the
path, and no message or report can show the token. It is put back at the end of each request for that address
or one below it.
"""

import os
import re
import string
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

Range = tuple[str, int, int]
"""(path, offset, length)."""

WHOLE = -1
"""As a range's offset: the whole file, whatever its length is by then."""

_SCHEME = re.compile(r"[a-z][a-z0-9]+://")
_query_by_url: dict[str, str] = {}


class Entry(NamedTuple):
    """One file or folder in a listing."""

    name: str
    is_dir: bool
    size: int = 0
    modified: str = ""  # Changes when the file does: a time, or the store's own tag.
    is_link: bool = False


class Blob(NamedTuple):
    """Where some bytes lie: a whole file, or a part of one."""

    path: str
    offset: int  # Or WHOLE.
    length: int
    stamp: str = ""  # Changes when the file does. The cache of prepared images goes by it.

    @property
    def range(self) -> Range:
        return self.path, self.offset, self.length


def is_url(path: str) -> bool:
    return path[:1] != "/" and _SCHEME.match(path) is not None


def is_http(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def absolute(path: str | os.PathLike[str]) -> str:
    """The form that means the same on every worker, with no slash at its end, and no query."""
    text = os.fspath(path).removeprefix("file://")
    if is_http(text):
        return _set_query_aside(text)
    return text.rstrip("/") if is_url(text) else os.path.abspath(os.path.expanduser(text))


def join(folder: str, *parts: str) -> str:
    return "/".join((folder.rstrip("/"), *filter(None, parts))) or "/"


def name(path: str) -> str:
    return path.rpartition("/")[2] if is_url(path) else os.path.basename(path)


def parent(path: str) -> str:
    """The folder above. That of a root or of a bucket is itself."""
    if not is_url(path):
        return os.path.dirname(path)
    return path.rpartition("/")[0] if path.count("/") > 2 else path


class _UrlWithQuery(str):
    """A URL without its query. Its pickle brings the query to another process, such as a loader's worker."""

    def __reduce__(self) -> tuple[Callable[[str], str], tuple[str]]:
        return _set_query_aside, (f"{self}?{query_for(self)}",)


def _set_query_aside(url: str) -> str:
    """The URL without its query or a slash at its end. The query is remembered."""
    base, _, query = url.partition("?")
    base = base.rstrip("/")
    if query:
        _query_by_url[base] = quote(query, safe=string.punctuation)
    return _UrlWithQuery(base) if query_for(base) else base


def query_for(url: str) -> str | None:
    """The query of this URL, or of the nearest one above it that came with one."""
    while url and url not in _query_by_url:
        url, _, _ = url.rpartition("/")
    return _query_by_url.get(url)
