"""Work spread over threads. Reading, hashing and decoding all release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.common.machine import every_core
from shardwright.reader.threads import ordered

T = TypeVar("T")
R = TypeVar("R")

OnProgress = Callable[[str, int, int], None]
"""Called with (stage, done, total)."""

_MOST_THREADS = 16  # Each holds a batch of images, and beyond this the GIL is the limit.
_REMOTE_THREADS = 8


def quiet(stage: str, done: int, total: int) -> None:
    """The `OnProgress` of a caller that shows none."""


def in_order(function: Callable[[T], R], items: Iterable[T], folder: str) -> Iterator[R]:
    """`map` over a dataset's parts. It runs only a little ahead, so memory stays flat and Ctrl-C is quick."""
    threads = min(_MOST_THREADS, max(every_core(), _REMOTE_THREADS if storage.is_url(folder) else 1))
    return ordered(function, items, threads, ahead=4 * threads)


def batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Runs of items that are worth a thread's while, and small enough to hold in memory."""
    return batches_by_size(items, size_of, full_size=8 << 20, most_items=128)
