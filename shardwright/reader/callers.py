"""Who is calling. Trainers read ahead and count epochs in ways of their own, and tell a dataset nothing."""

import sys
from types import FrameType


def called_from(package: str) -> bool:
    """Whether the function that asks was called directly by that package's code."""
    return sys._getframe(2).f_globals.get("__name__", "").startswith(f"{package}.")


def accelerate_begins_pass() -> bool:
    """It then names as the epoch the passes that it has made itself, which after a resume are too few."""
    return _is_within("DataLoaderShard.__iter__", "DataLoaderDispatcher.__iter__")


def lightning_fetches() -> bool:
    return _is_within("_DataFetcher.__next__")


def lightning_reads_ahead() -> bool:
    """Of a loader with no `len` it takes one step at once, and stays that far ahead of the training."""
    return _is_within("_PrefetchDataFetcher.__iter__")


def _is_within(*functions: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_qualname not in functions:
        frame = frame.f_back
    return frame is not None
