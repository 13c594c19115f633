"""Parts of a file to leave out. A kept image is not copied: its cuts are made as its shard is written."""

from collections.abc import Sequence
from typing import NamedTuple


class Cut(NamedTuple):
    start: int
    end: int
    filler: bytes = b""  # What takes the place of those bytes.


def with_cuts(data: bytes, cuts: Sequence[Cut]) -> bytes:
    """`cuts` are in order, and do not overlap."""
    if not cuts:
        return data
    view = memoryview(data)
    pieces: list[bytes | memoryview] = []
    position = 0
    for cut in cuts:
        pieces += view[position : cut.start], cut.filler
        position = cut.end
    return b"".join((*pieces, view[position:]))


def bytes_saved(cuts: Sequence[Cut]) -> int:
    return sum(cut.end - cut.start - len(cut.filler) for cut in cuts)
