"""The values in images of more than 8 bits, and whether one range serves a whole dataset."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

_HALF_A_LEVEL = 0.5 / 255
DARK = (
    "images of more than 8 bits use under a quarter of their range, so they come out dark; "
    "if that is not as they were taken, give --pixel-range"
)


class ValueRange(NamedTuple):
    """The lowest and the highest finite value in one image."""

    low: float
    high: float
    white: float | None = None  # The value that became 255. None with `--pixel-range`, or if all is black.
    is_guess: bool = False  # The file's depth did not give `white`.

    @property
    def has_negatives(self) -> bool:
        """Beyond the noise that arithmetic leaves around zero, which no level would show."""
        return self.low < -self.high * _HALF_A_LEVEL

    @property
    def is_dark(self) -> bool:
        """As data of 14 bits or fewer is, in a file of 16."""
        return self.white is not None and self.high < self.white / 4


class FileRange(NamedTuple):
    source: str
    values: ValueRange

    def __str__(self) -> str:
        return f"{self.source} holds {number_text(self.values.low)} to {number_text(self.values.high)}"


@dataclass
class DatasetRanges:
    """What `conflict` needs to know of some images. Any order or grouping of them ends in the same."""

    files: list[FileRange] = field(default_factory=list)  # The few extremes among those of more than 8 bits.
    num_images: int = 0  # Of any depth.
    num_dark: int = 0

    def add_image(self, source: str, values: ValueRange | None) -> None:
        self.num_images += 1
        if values:
            self.files = _extremes([*self.files, FileRange(source, values)])
            self.num_dark += values.is_dark

    def add(self, other: "DatasetRanges") -> None:
        self.files = _extremes(self.files + other.files)
        self.num_images += other.num_images
        self.num_dark += other.num_dark

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        files = [FileRange(source, ValueRange(*values)) for source, values in document["files"]]
        return cls(files, document["num_images"], document["num_dark"])


def number_text(value: float) -> str:
    """As short as can be, and read back as the same number."""
    return repr(float(value)).removesuffix(".0")


def _extremes(files: Iterable[FileRange]) -> list[FileRange]:
    by_name = sorted(files, key=lambda file: file.source)  # The first name wins a tie.
    if not by_name:
        return []
    chosen = {_lowest(by_name), _highest(by_name)}
    chosen.update(_whites_furthest_apart(by_name, guessed=True))
    chosen.update(_whites_furthest_apart(by_name, guessed=False))
    if negative := [file for file in by_name if file.values.has_negatives]:
        chosen.add(_lowest(negative))
    if dark := [file for file in by_name if file.values.is_dark]:
        chosen.add(_highest(dark))
    return sorted(chosen, key=lambda file: file.source)


def conflict(ranges: DatasetRanges) -> str | None:
    """Why these images cannot be stored without `--pixel-range`, and the way out. None if they can."""
    files = ranges.files
    if not files:
        return None
    lowest, highest = _lowest(files), _highest(files)
    negative = [file for file in files if file.values.has_negatives]
    if negative:
        fault = "some images have negative values, which would all be black"
        examples = [_lowest(negative), highest]
    elif examples := _scaled_differently(files):
        fault = "some images do not say which value is white, and their ranges differ"
    elif 2 * ranges.num_dark > ranges.num_images:
        return _mostly_dark(ranges)
    else:
        return None
    low, high = lowest.values.low, highest.values.high
    if low == high:  # All is one negative value, and a range needs two.
        high = 0
    listed = "".join(f"  {file}\n" for file in dict.fromkeys(examples))
    return (
        f"{fault}, so nothing was published:\n{listed}"
        "Give the values of black and white. For the whole dataset's lowest and highest, add "
        f"--pixel-range {number_text(low)},{number_text(high)}"
    )


def _mostly_dark(ranges: DatasetRanges) -> str:
    brightest = _highest([file for file in ranges.files if file.values.is_dark])
    high, white = brightest.values.high, brightest.values.white
    assert white is not None
    if white > 1:
        high = 2 ** math.ceil(math.log2(high + 1)) - 1  # The most that as many bits hold.
    return (
        f"{ranges.num_dark:,} of {ranges.num_images:,} images use under a quarter of their range and would "
        f"come out dark, so nothing was published. Of the brightest of them:\n  {brightest}, "
        f"where white is {number_text(white)}\n"
        f"To scale them to the range that they use, add --pixel-range 0,{number_text(high)}\n"
        f"To keep them dark, add --pixel-range 0,{number_text(white)}"
    )


def _lowest(files: Sequence[FileRange]) -> FileRange:
    return min(files, key=lambda file: file.values.low)


def _highest(files: Sequence[FileRange]) -> FileRange:
    return max(files, key=lambda file: file.values.high)


def _whites_furthest_apart(files: Sequence[FileRange], *, guessed: bool) -> list[FileRange]:
    whites = {file: file.values.white for file in files if file.values.white is not None}
    alike = [file for file in whites if file.values.is_guess == guessed]
    if not alike:
        return []
    return [min(alike, key=whites.__getitem__), max(alike, key=whites.__getitem__)]


def _scaled_differently(files: Sequence[FileRange]) -> list[FileRange]:
    """Two files in which a guess has made one value into two levels, or none."""
    guesses = _whites_furthest_apart(files, guessed=True)
    if not guesses:
        return []
    first, last = guesses
    others = [last]
    if first.values.white != 1:  # 0 to 1 is a share of white, which means the same beside any depth.
        others += _whites_furthest_apart(files, guessed=False)
    for other in others:
        if other.values.white != first.values.white:
            return [first, other]
    return []
