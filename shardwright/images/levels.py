"""Values of more than 8 bits as the 256 levels that are stored."""

from typing import NamedTuple

import numpy as np

from shardwright.images.ranges import ValueRange
from shardwright.images.recipe import PixelRange

_USUAL_WHITES = (1, 255, 65535)
CLIPPED = "images have values outside --pixel-range, which became black or white"


class Levels(NamedTuple):
    pixels: np.ndarray  # uint8
    value_range: ValueRange | None = None  # None for an image of 8 bits, or with no finite value.
    warnings: tuple[str, ...] = ()


def to_levels(values: np.ndarray, file_white: int | None, pixel_range: PixelRange | None) -> Levels:
    """Scaled from `pixel_range`, else from the white that the file's depth gives, else from a guess.

    A guess holds for one image only. `ranges.conflict` tells whether a dataset's guesses agree.
    """
    found = range_of(values)
    if pixel_range:
        warnings = (CLIPPED,) if found and is_clipped(found, pixel_range) else ()
        return Levels(scale(values, pixel_range), found, warnings)
    if found is None or found.high <= 0:  # It is black in any range from zero, so it takes no side.
        return Levels(scale(values, PixelRange(0, 1)), found)
    guess = next((usual for usual in _USUAL_WHITES if found.high <= usual), found.high)
    white = file_white or guess
    pixels = scale(values, PixelRange(0, white))
    return Levels(pixels, found._replace(white=white, is_guess=file_white is None))


def range_of(values: np.ndarray) -> ValueRange | None:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    if not finite.size:
        return None
    return ValueRange(_as_written(finite.min()), _as_written(finite.max()))


def _as_written(value: np.generic) -> float:
    """A float32's 1.02 stays 1.02 for people to read. From 2**16 on it may be a white, and stays exact."""
    exact = float(value.item())
    return float(str(value)) if value.dtype.kind == "f" and abs(exact) <= _USUAL_WHITES[-1] else exact


def is_clipped(found: ValueRange, pixel_range: PixelRange) -> bool:
    half_a_level = (pixel_range.high - pixel_range.low) / 510
    return found.low < pixel_range.low - half_a_level or found.high > pixel_range.high + half_a_level


def scale(values: np.ndarray, pixel_range: PixelRange) -> np.ndarray:
    """Levels from 0 to 255. A value past either end is clipped, and NaN is 0."""
    low, high = pixel_range
    scaled = np.subtract(values, low, dtype=np.float64)
    with np.errstate(over="ignore"):
        scaled *= 255 / (high - low)
    np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled)
    return np.rint(scaled, out=scaled).astype(np.uint8)
