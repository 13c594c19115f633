"""A smaller JPEG that holds just a part of another's pixels, so that a crop decodes no more than it needs.

In a JPEG with a restart marker after each block, no block depends on the one before it. So the blocks of a
part can be joined behind a header with the part's size. Of any other JPEG, only the end can be left out.
"""

import functools
import itertools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright.geometry import SizeWH

_BLOCK = 16  # The side of a unit that is coded together, where colour has half the resolution.
_FRAME_START = b"\xff\xc0\x00\x11\x08"  # Of a baseline colour JPEG. Its height and width follow.
_SIZE = struct.Struct(">HH")
_HALVED_COLOUR = bytes.fromhex("03 012200 021101 031101")  # What follows them.
# A restart after each block, and then one scan of all three components.
_MARKED_SCAN = bytes.fromhex("ffdd 0004 0001 ffda 000c 03 0100 0211 0311 003f00")
_LONGEST_TABLES = 1024
_RESTARTS = np.arange(0xD0, 0xD8, dtype=np.uint8)  # They must come in turn.
_START = b"\xff\xd8\xff"
_END = b"\xff\xd9"


class Wanted(NamedTuple):
    """Some pixels of a JPEG. Their edges may lie outside it."""

    data: bytes
    size_wh: SizeWH
    left: int
    top: int
    right: int
    bottom: int


class Part(NamedTuple):
    data: Any  # Bytes, or a bytearray. Decode it leniently: bytes may be left over.
    left: int
    top: int
    size_wh: SizeWH


class _Header(NamedTuple):
    size_at: int = 0  # Where it states the height and width. 0 in a JPEG that is not baseline colour.
    length: int = 0  # 0 in one that has no marker after each block.


def parts_holding(wanted: Sequence[Wanted]) -> list[Part]:
    """For each, a JPEG with at least those pixels. At a cut, the outermost lacks the colour of the next.

    Each of NumPy's passes hands the GIL to another thread, so one pass finds the markers of all.
    """
    headers = list(map(_header_of, wanted))
    marked = [memoryview(one.data)[at.length :] if at.length else b"" for one, at in zip(wanted, headers)]
    scans = np.frombuffer(bytearray().join([_END, *marked]), np.uint8)
    [afters] = (scans[:-1] == 0xFF).nonzero()
    afters += 1
    markers = afters[scans[afters] != 0]  # The last byte of each. One stands before every block, and after.
    bounds = markers.searchsorted(list(itertools.accumulate(map(len, marked), initial=1))).tolist()
    return [
        _part_of(one, header, scans, markers[first : last + 1])
        for one, header, (first, last) in zip(wanted, headers, itertools.pairwise(bounds))
    ]


def _header_of(wanted: Wanted) -> _Header:
    data, (width, height) = wanted.data, wanted.size_wh
    frame = data.find(_FRAME_START + _SIZE.pack(height, width))
    if frame < 0 or data.find(_START, 1, frame) > 0:  # It may be the frame of a preview within the file.
        return _Header()
    size_at = frame + len(_FRAME_START)
    scan = data.find(_MARKED_SCAN, size_at, size_at + _LONGEST_TABLES)
    is_marked = scan > 0 and data.startswith(_HALVED_COLOUR, size_at + _SIZE.size) and data.endswith(_END)
    return _Header(size_at, scan + len(_MARKED_SCAN) if is_marked else 0)


def _part_of(wanted: Wanted, header: _Header, scans: np.ndarray, markers: np.ndarray) -> Part:
    """It numbers the part's markers anew, in `scans`."""
    data, size_wh, left, top, right, bottom = wanted
    width, height = size_wh
    # The decoder blends colour in another way in a very narrow image, so a part has one whole block.
    first_column, end_column, columns = _blocks_over(min(left, width - _BLOCK), right, width)
    first_row, end_row, rows = _blocks_over(top, bottom, height)
    left, top = first_column * _BLOCK, first_row * _BLOCK
    right, bottom = min(end_column * _BLOCK, width), min(end_row * _BLOCK, height)
    part_wh = (right - left, bottom - top)
    if part_wh == size_wh or not header.size_at:
        return Part(data, 0, 0, size_wh)

    if len(markers) == rows * columns + 1:
        befores = markers[first_row * columns + first_column : end_row * columns : columns]
        afters = markers[1:].reshape(rows, columns)[first_row:end_row, first_column:end_column]
        scans[afters] = _markers_for(afters.shape)
        blocks = scans.data[1:]  # So that a marker's place is that of the byte after it.
        runs = [blocks[start:stop] for start, stop in zip(befores.tolist(), afters[:, -1].tolist())]
        part = Part(bytearray().join([data[: header.length], *runs]), left, top, part_wh)
    else:
        part = Part(bytearray(data), 0, 0, (width, bottom))
    _SIZE.pack_into(part.data, header.size_at, *part.size_wh[::-1])
    return part


def _blocks_over(start: int, stop: int, length: int) -> tuple[int, int, int]:
    """The first block that some pixels lie in, the one after the last, and how many the image has."""
    count = -(-length // _BLOCK)
    return max(0, start // _BLOCK), min(count, -(-stop // _BLOCK)), count


@functools.lru_cache(maxsize=1024)
def _markers_for(shape: tuple[int, ...]) -> np.ndarray:
    markers = np.resize(_RESTARTS, shape)
    markers[-1, -1] = _END[-1]
    return markers
