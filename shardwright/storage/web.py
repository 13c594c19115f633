"""Requests to a web server. fsspec's own calls do not say whether the server honoured a range."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any
from urllib.parse import unquote

import aiohttp
import fsspec
from fsspec.asyn import sync
from yarl import URL

from shardwright.errors import StorageError
from shardwright.storage.paths import WHOLE, Range, query_for
from shardwright.storage.retries import AT_ONCE, HttpStatusError, Reply

_TIMEOUT_SECONDS = 60
_CONTENT_RANGE = re.compile(r"bytes (?P<first>\d+)-\d+/(?:(?P<total>\d+)|\*)")
# Object stores and web servers give these for a folder that they will not list.
_NO_LISTING = (400, 403, 405)


class Web:
    """A client that reads as a `buckets.Bucket` does. Its requests run on fsspec's event loop."""

    def __init__(self) -> None:
        options = {
            "timeout": aiohttp.ClientTimeout(sock_connect=_TIMEOUT_SECONDS, sock_read=_TIMEOUT_SECONDS),
            "trust_env": True,
            "requote_redirect_url": False,  # A signature covers the URL just as the server spelled it.
        }
        self._files = fsspec.filesystem("https", client_kwargs=options)
        self._session = sync(self._files.loop, self._files.set_session)

    def get_all(self, ranges: Sequence[Range]) -> list[Reply]:
        return sync(self._files.loop, _get_all, self._session, ranges)

    def info(self, url: str) -> dict[str, Any]:
        return sync(self._files.loop, _info, self._session, url)

    def page(self, url: str, token: str | None) -> tuple[list[tuple[str, dict[str, Any]]], None]:
        return sync(self._files.loop, _links, self._session, url), None


@contextlib.asynccontextmanager
async def _request(
    session: aiohttp.ClientSession, method: str, url: str, byte_range: str | None = None
) -> AsyncIterator[aiohttp.ClientResponse]:
    headers = {"Accept-Encoding": "identity"}
    if byte_range:
        headers["Range"] = f"bytes={byte_range}"
    target = URL(url)
    if query := query_for(url):
        target = URL(f"{target}?{query}", encoded=True)
    async with session.request(method, target, headers=headers, allow_redirects=True) as response:
        if response.status in (404, 410):
            raise FileNotFoundError
        if response.status >= 400 and response.status != 416:
            raise HttpStatusError(response.status, response.headers.get("Retry-After"))
        yield response


async def _get_all(session: aiohttp.ClientSession, ranges: Sequence[Range]) -> list[Any]:
    slots = asyncio.Semaphore(AT_ONCE)

    async def get(wanted: Range) -> bytes:
        async with slots:
            return await _get(session, *wanted)

    return await asyncio.gather(*map(get, ranges), return_exceptions=True)


async def _get(session: aiohttp.ClientSession, url: str, offset: int, length: int) -> bytes:
    if offset == WHOLE:
        async with _request(session, "GET", url) as response:
            return await response.read()

    # A server may send less of a range than was asked for.
    pieces = []
    end = offset + length
    while offset < end:
        async with _request(session, "GET", url, f"{offset}-{end - 1}") as response:
            if response.status == 416:
                break
            _check_range(response, url, offset, length)
            piece = await response.read()
            sent = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        pieces.append(piece)
        offset += len(piece)
        if not piece or not sent:
            break
        if sent["total"]:
            end = min(end, int(sent["total"]))
    return b"".join(pieces)


def _check_range(response: aiohttp.ClientResponse, url: str, offset: int, length: int) -> None:
    if response.status == 206:
        sent = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        is_as_asked = not sent or int(sent["first"]) == offset
    else:
        is_as_asked = (
            offset == 0 and response.content_length is not None and response.content_length <= length
        )
    if not is_as_asked:
        raise StorageError(
            f"cannot read part of {url}: the server ignores Range requests. "
            "Download the dataset, or give sw.open a cache_dir=, which fetches whole files."
        )


async def _info(session: aiohttp.ClientSession, url: str) -> dict[str, Any]:
    try:
        async with _request(session, "HEAD", url) as response:
            if response.content_length is not None:
                return _describe(response, response.content_length)
    except HttpStatusError as error:
        if error.status not in (400, 403, 405, 501):  # A URL that is signed for GET gives 403 to HEAD.
            raise
    async with _request(session, "GET", url, "0-0") as response:
        if response.status == 416:
            return _describe(response, 0)
        sent = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if sent and sent["total"]:
            return _describe(response, int(sent["total"]))
        if response.status == 200 and response.content_length is not None:
            return _describe(response, response.content_length)
    async with _request(session, "GET", url) as response:
        return _describe(response, sum([len(block) async for block in response.content.iter_any()]))


def _describe(response: aiohttp.ClientResponse, size: int) -> dict[str, Any]:
    kind = "directory" if response.url.path.endswith("/") else "file"
    tag = response.headers.get("ETag") or response.headers.get("Last-Modified")
    return {"type": kind, "size": size, "ETag": tag}


async def _links(session: aiohttp.ClientSession, url: str) -> list[tuple[str, dict[str, Any]]]:
    """The entries on a web server's page for a folder."""
    try:
        html = (await _get(session, f"{url}/", WHOLE, 0)).decode(errors="replace")
    except HttpStatusError as error:
        if error.status in _NO_LISTING:
            return []
        raise
    entries = []
    for link, slash in sorted(set(re.findall(r'href="(?:\./)?([^"/?#:]+)(/?)"', html))):
        if link != "..":
            entries.append((unquote(link), {"type": "directory" if slash else "file"}))
    return entries
