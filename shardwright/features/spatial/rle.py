"""Instance masks as COCO has them. pycocotools turns polygons into runs, and compresses runs.

That library trusts its input, and reads past its buffers on a bad one. So runs are checked here first.
"""

import itertools
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from shardwright.geometry import SizeWH
from shardwright.limits import MAX_PIXELS

Rle = dict[str, Any]
"""{"size": [height, width], "counts": text}."""

# pycocotools' arrays predate a keyword of NumPy 2, which says so for each mask.
warnings.filterwarnings("ignore", "__array__ implementation", DeprecationWarning, r"pycocotools\.")

# In compressed counts each letter holds five bits of a number, and one that says whether more follow.
_FIRST_LETTER = ord("0")
_MORE = 0x20
_SIGN = 0x10
_MOST_LETTERS = 7


class MaskEdges(NamedTuple):
    """Masks of one size, as the pixels that differ from the one before. Before the first there is a 0."""

    positions: np.ndarray  # Rising. They count down each column, column by column, and mask after mask.
    num_masks: int
    size_wh: SizeWH


def _coco() -> Any:
    return import_module("pycocotools.mask")  # A dataset with no instance masks never loads it.


def checked_rle(raw: dict[str, Any]) -> Rle:
    """Either kind of RLE, compressed. A `ValueError` says what is wrong with it."""
    size: Any = raw.get("size")
    counts: Any = raw.get("counts")
    if not (_are_whole_numbers(size) and len(size) == 2 and 0 < size[0] * size[1] <= MAX_PIXELS):
        raise ValueError("the RLE mask has no size of [height, width]")
    height, width = size
    if isinstance(counts, bytes):
        counts = counts.decode(errors="replace")
    runs: Any = counts
    if isinstance(counts, str):
        decoded, _ = _runs_in([counts.encode(errors="surrogatepass")])
        runs = decoded.tolist()
    if not _are_whole_numbers(runs) or sum(runs) != height * width:
        raise ValueError(f"the runs of the RLE mask do not add up to its {width}x{height} pixels")
    if not isinstance(counts, str):
        counts = _coco().frPyObjects({"size": size, "counts": runs}, height, width)["counts"].decode()
    return {"size": [height, width], "counts": counts}


def rle_box(rle: Rle) -> tuple[float, float, float, float]:
    left, top, width, height = _coco().toBbox(rle).tolist()
    return left, top, left + width, top + height


def to_rle(mask: np.ndarray) -> Rle:
    # Runs go down the columns.
    return {"size": list(mask.shape), "counts": _coco().encode(np.asfortranarray(mask))["counts"].decode()}


def mask_edges(shapes: Sequence[Rle | list[list[float]]], size_wh: SizeWH) -> MaskEdges:
    """Of one image's masks, each as polygons or an RLE. They are decoded together, in few NumPy calls."""
    width, height = size_wh
    if not shapes:
        return MaskEdges(np.zeros(0, np.int64), 0, size_wh)
    runs, stops = _runs_in([_counts_of(shape, size_wh) for shape in shapes])
    ends = runs.cumsum()
    if (
        not len(runs)
        or runs.min() < 0
        or (ends[stops - 1] != np.arange(1, len(shapes) + 1) * width * height).any()
    ):
        raise ValueError("has an instance mask whose runs do not add up to its pixels")
    # A mask with an odd number of runs ends in 0, as the next one starts.
    is_edge = np.ones(len(ends), bool)
    is_edge[stops - 1] = (stops - [0, *stops[:-1]]) % 2 == 0
    return MaskEdges(ends[is_edge], len(shapes), size_wh)


def _counts_of(shape: Rle | list[list[float]], size_wh: SizeWH) -> bytes:
    width, height = size_wh
    if isinstance(shape, dict):
        if shape["size"] != [height, width]:
            raise ValueError("has an instance mask of another size than its image")
        return shape["counts"].encode()
    if not shape:
        empty = {"size": [height, width], "counts": [width * height]}
        return _coco().frPyObjects(empty, height, width)["counts"]
    of_polygons = _coco().frPyObjects(shape, height, width)
    return (of_polygons[0] if len(shape) == 1 else _coco().merge(of_polygons))["counts"]


def _are_whole_numbers(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(type(value) is int and value >= 0 for value in values)


def _runs_in(counts: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The runs in several compressed counts, end to end, and where those of each stop.

    There are none if some letters cannot be counts.
    """
    no_runs = np.zeros(0, np.int64), np.zeros(0, np.int64)
    if not all(text and text[-1] - _FIRST_LETTER < _MORE for text in counts):
        return no_runs
    codes = np.frombuffer(b"".join(counts), np.uint8) - np.uint8(_FIRST_LETTER)  # An earlier one wraps round.
    if codes.max() >= 2 * _MORE:
        return no_runs
    last_letters = np.flatnonzero(codes < _MORE)
    first_letters = np.concatenate([[0], last_letters[:-1] + 1])
    num_letters = last_letters - first_letters + 1
    if num_letters.max() > _MOST_LETTERS:
        return no_runs
    digits = (codes % _MORE).astype(np.int64)
    digits[last_letters] -= 2 * (digits[last_letters] & _SIGN)
    places = np.arange(len(codes)) - np.repeat(first_letters, num_letters)
    runs = np.add.reduceat(digits << 5 * places, first_letters)
    stops = last_letters.searchsorted(list(itertools.accumulate(map(len, counts))))
    for start, stop in itertools.pairwise([0, *stops.tolist()]):
        # From the fourth on, a run is given as its difference from the last but one.
        runs[start + 1 : stop : 2] = runs[start + 1 : stop : 2].cumsum()
        runs[start + 2 : stop : 2] = runs[start + 2 : stop : 2].cumsum()
    return runs, stops
