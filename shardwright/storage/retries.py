"""Which failures of a remote store pass, how long to wait for them, and what to say of the others."""

import contextlib
import itertools
import random
import re
from collections.abc import Callable, Sequence
from email.utils import parsedate_to_datetime
from time import sleep, time
from typing import TypeVar, cast

from shardwright.errors import MissingFileError, ShardwrightError, StorageError
from shardwright.storage.paths import Range

T = TypeVar("T")
Reply = bytes | Exception

AT_ONCE = 32
"""How many requests one caller has under way."""

_ATTEMPTS = 6
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 30.0
_THROTTLED = (429, 503)
_THROTTLED_SECONDS = 600.0
_QUERY = re.compile(r"\?[^\s'\"]+")


class HttpStatusError(Exception):
    """A web server's refusal. Unlike aiohttp's error, it does not repeat the URL, which may hold a token."""

    def __init__(self, status: int, retry_after: str | None) -> None:
        super().__init__(f"the server answered {status}")
        self.status = status
        self.retry_after = retry_after


def retrying(action: str, path: str, request: Callable[[], T]) -> T:
    """The result of a request that is repeated while its failure may pass. `action` is a verb, as "read"."""
    failures = _Failures(action, path)
    while True:
        try:
            return request()
        except FileNotFoundError as error:
            raise missing(action, path) from error
        except Exception as error:  # Each client has its own family of errors.
            sleep(failures.pause_after(error))


def retrying_reads(
    ranges: Sequence[Range], get_all: Callable[[Sequence[Range]], list[Reply]]
) -> list[bytes | None]:
    """The bytes of each range, or None where its file is missing. `get_all` tries each range once.

    _Failures are tried again a few at a time, so that a store that is down is soon given up on.
    """
    replies = get_all(ranges)
    waiting = {i: _Failures("read", ranges[i][0]) for i, reply in enumerate(replies) if _has_failed(reply)}
    while positions := list(itertools.islice(waiting, AT_ONCE)):
        sleep(max(waiting[i].pause_after(cast(Exception, replies[i])) for i in positions))
        for position, reply in zip(positions, get_all([ranges[i] for i in positions])):
            replies[position] = reply
            if not _has_failed(reply):
                del waiting[position]
    return [None if isinstance(reply, Exception) else reply for reply in replies]


def missing(action: str, path: str) -> MissingFileError:
    return MissingFileError(f"cannot {action} {path}: no such file or bucket.")


def _has_failed(reply: Reply) -> bool:
    return isinstance(reply, Exception) and not isinstance(reply, FileNotFoundError)


class _Failures:
    """Those of one request so far."""

    def __init__(self, action: str, path: str) -> None:
        self._action = action
        self._path = path
        self._count = 0
        self._throttled_for = 0.0
        self._backoff = _FIRST_PAUSE

    def pause_after(self, error: Exception) -> float:
        """The seconds to wait before the next try. Raises StorageError if there is to be none."""
        if isinstance(error, ShardwrightError):
            raise error
        if advice := _advice_if_lasting(error):
            raise self._giving_up(error, advice) from error
        pause = max(self._backoff * random.uniform(0.5, 1), _seconds_asked_for(error))
        self._backoff = min(2 * self._backoff, _LONGEST_PAUSE)
        if _status(error) in _THROTTLED:
            self._throttled_for += pause
            if self._throttled_for > _THROTTLED_SECONDS:
                advice = (
                    f"The store is busy for longer than {_THROTTLED_SECONDS / 60:.0f} minutes: "
                    "try again later, or with fewer workers."
                )
        else:
            self._count += 1
            if self._count == _ATTEMPTS or pause > _THROTTLED_SECONDS:
                advice = f"Tried {self._count} times: check the store, and try again."
        if advice:
            raise self._giving_up(error, advice) from error
        return pause

    def _giving_up(self, error: Exception, advice: str) -> StorageError:
        reason = _QUERY.sub("", str(error)).rstrip(".") or type(error).__name__
        return StorageError(f"cannot {self._action} {self._path}: {reason}. {advice}")


def _status(error: Exception) -> int | None:
    """The HTTP status behind an error of any of the clients."""
    if str(error).startswith("Forbidden: "):  # gcsfs keeps no more than this of a 403.
        return 403
    reply = getattr(error.__cause__, "response", None)  # s3fs wraps botocore's error.
    if isinstance(reply, dict):
        return reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(error, "status" if hasattr(error, "status") else "code", None)


def _advice_if_lasting(error: Exception) -> str | None:
    """What to do about a failure that another try would only repeat."""
    status = _status(error)
    if isinstance(error, HttpStatusError) and status == 403:
        return (
            "Some servers say that of a file that is missing, so check the URL, which ends in NAME/VERSION. "
            "If the file is there, check your token or credentials."
        )
    if isinstance(error, PermissionError) or status in (401, 403) or "Credentials" in repr(type(error)):
        return "Check your credentials and their rights."
    if isinstance(error, HttpStatusError) and error.status < 500 and error.status not in (408, 429):
        return "Check the URL."
    return None


def _seconds_asked_for(error: Exception) -> float:
    """By `Retry-After`, which is a number of seconds or a date."""
    if isinstance(error, HttpStatusError) and error.retry_after:
        if error.retry_after.isdecimal():
            return float(error.retry_after)
        with contextlib.suppress(ValueError):
            return parsedate_to_datetime(error.retry_after).timestamp() - time()
    return 0.0
