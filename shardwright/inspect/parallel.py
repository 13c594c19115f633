"""Work spread over threads. Reading, hashing and decoding all release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from shardwright.dataset import storage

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
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(_MOST_THREADS, max(cores, _REMOTE_THREADS if storage.is_url(folder) else 1))
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Runs of items that are worth a thread's while, and small enough to hold in memory."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == 128 or size >= 8 << 20:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
