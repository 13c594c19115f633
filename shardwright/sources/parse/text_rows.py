"""Text files with a row for each object. Their formats differ only in how one line is read."""

import re
from collections.abc import Callable, Iterator

from shardwright.errors import BadAnnotation
from shardwright.features.spatial.rows import ObjectRow
from shardwright.text import shorten

_LINE_END = re.compile(r"\r\n|\r|\n")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_DOTA_HEADER = ("imagesource:", "gsd:", "acquisition dates:")
_KITTI_NUMBERS = 14
_KITTI_IGNORED = "DontCare"

VISDRONE_CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
"""From category 1 on. The benchmark scores neither 0, an ignored region, nor 11, which is "others"."""

RowReader = Callable[[str], ObjectRow | None]
"""Gives None for a line that is no object, and a row with no name for a region to ignore.

A `ValueError` says what is wrong with the line.
"""


def read_rows(content: str, name: str, read_row: RowReader) -> list[ObjectRow]:
    """Raises `BadAnnotation`."""
    rows = []
    for line_number, line in filled_lines(content):
        try:
            if row := read_row(line):
                rows.append(row._replace(line=line_number))
        except ValueError as error:
            raise BadAnnotation(f"{name}, line {line_number}: {error}") from error
    return rows


def filled_lines(content: str) -> Iterator[tuple[int, str]]:
    for line_number, line in enumerate(_LINE_END.split(content), 1):
        if line := line.strip("\ufeff").strip():
            yield line_number, line


def dota_row(line: str) -> ObjectRow | None:
    """Four corners, the class, and whether the object is difficult, which the devkit lets a row leave out."""
    if line.startswith(_DOTA_HEADER):
        return None
    words = line.split()
    if len(words) == 9:
        words.append("0")
    if len(words) != 10 or not words[9].isdecimal():
        raise ValueError(f"{shorten(line)!r} is not eight numbers, a class and a difficulty")
    return ObjectRow(_as_name(words[8]), corners=_as_numbers(words[:8]), fields={"difficult": int(words[9])})


def kitti_row(line: str) -> ObjectRow:
    """The class, three numbers, the box, seven numbers of a box in space, and perhaps a score."""
    name, *words = line.split()
    if len(words) not in (_KITTI_NUMBERS, _KITTI_NUMBERS + 1):
        raise ValueError(f"{shorten(line)!r} is not a class and {_KITTI_NUMBERS} numbers")
    truncated, occluded, alpha, *numbers = _as_numbers(words)
    fields = {
        "truncated": truncated,
        "occluded": occluded,
        "alpha": alpha,
        "dimensions": numbers[4:7],  # These two are metres in the world, which no resize changes.
        "location": numbers[7:10],
        "rotation_y": numbers[10],
        **({"score": numbers[11]} if numbers[11:] else {}),
    }
    return ObjectRow(None if name == _KITTI_IGNORED else _as_name(name), numbers[:4], fields=fields)


def visdrone_row(line: str) -> ObjectRow:
    """Left, top, width, height, whether it is scored, the category, truncation and occlusion."""
    numbers = _as_numbers(line.rstrip(",").split(","))
    if len(numbers) != 8 or not all(map(float.is_integer, numbers)):
        raise ValueError(f"{shorten(line)!r} is not eight whole numbers with commas between them")
    left, top, width, height, score, category, truncation, occlusion = map(int, numbers)
    names = (None, *VISDRONE_CLASSES, None)
    if score not in (0, 1) or not 0 <= category < len(names) or max(truncation, occlusion) > 2:
        raise ValueError(
            f"{shorten(line)!r} does not end in a score of 0 or 1, a category up to 11, and two grades"
        )
    fields = {"truncation": truncation, "occlusion": occlusion}
    return ObjectRow(
        names[category] if score else None, (left, top, left + width, top + height), fields=fields
    )


def _as_numbers(words: list[str]) -> list[float]:
    for word in words:
        if not _NUMBER.fullmatch(word.strip()):
            raise ValueError(f"{shorten(word)!r} stands where a number should")
    return list(map(float, words))


def _as_name(word: str) -> str:
    if _NUMBER.fullmatch(word):
        raise ValueError(f"the number {shorten(word)} stands where a class's name should")
    return word
