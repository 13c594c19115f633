"""What a table's first rows show without a header: their start, their delimiter and the image's cell."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from shardwright.sources.fields.roles import field_key
from shardwright.sources.fields.values import NUMBER
from shardwright.sources.files import names
from shardwright.sources.tables.delimited import IMAGE_PATH_END, SPACE, split_line, split_words

IsImage = Callable[[str], bool]
"""Whether a path or an id names an image of SOURCE."""

REAL_DELIMITERS = (",", ";", "\t", "|")
_IMAGE_WORD = re.compile(r"image|img|file|path|photo|picture")
_MOST_CELLS_TRIED = 20
_MOST_LINES_TRIED = 5


class RowShape(NamedTuple):
    first_line: int  # The number of the first row's line.
    delimiter: str
    rows: list[list[str]]  # The cells of the first rows, less empty ones at the end.
    image_positions: list[int]  # The columns that name images, the likeliest first.
    is_words: bool = False  # Each word is a cell. Otherwise a space parts only a path from its label.

    @property
    def width(self) -> int:
        [(commonest, _)] = Counter(map(len, self.rows)).most_common(1)
        return commonest


def is_image_heading(name: str) -> bool:
    """Whether a column's name, such as `image_id` or `ImageName`, says that it names images."""
    key = field_key(name)
    has_image_word = _IMAGE_WORD.search(key) is not None and key.isalpha()
    return has_image_word or key in ("id", "name")


def are_ids(values: Sequence[str]) -> bool:
    """Whether a column with no name may number the rows. Labels repeat, or are words."""
    return len(set(values)) == len(values) and all(any(map(str.isdigit, value)) for value in values)


def cells_of(line: str, delimiter: str) -> list[str]:
    cells = line.split() if delimiter == SPACE else split_line(line, delimiter)
    return _without_empty_end(cells)


def shape_by_extension(lines: dict[int, str], is_image: IsImage | None) -> RowShape | None:
    """The shape of the lines that have a path with an image's ending. `lines` go by their numbers."""
    rows = {number: line for number, line in lines.items() if _has_path(line)}
    if not rows:
        return None
    first_line = min(rows)
    delimiter = _delimiter_at_path(rows[first_line], is_image)
    if delimiter == SPACE:
        position = _words_before_path(rows.values(), is_image)
        return _shape_with_spaces(first_line, list(rows.values()), position)
    cells = [cells_of(line, delimiter) for line in rows.values()]
    positions = [position for position, cell in enumerate(cells[0]) if names.is_image(cell)]
    return RowShape(first_line, delimiter, cells, positions)


def shape_by_ids(lines: dict[int, str], is_image: IsImage) -> RowShape | None:
    """The shape of the lines that name an image with no ending."""
    delimiters = {}
    for number, line in lines.items():
        if not line.startswith("#") and (delimiter := _delimiter_at_id(line, is_image)):
            delimiters[number] = delimiter
    if not delimiters:
        return None
    [(delimiter, _)] = Counter(delimiters.values()).most_common(1)
    cells = {
        number: cells_of(lines[number], delimiter) for number in delimiters if delimiters[number] == delimiter
    }
    positions = _id_positions(list(cells.values()), is_image)
    if not positions:
        return None
    # A word of a title may be an id by chance, but hardly in that very column.
    position = positions[0]
    numbers = [number for number, row in cells.items() if position < len(row) and is_image(row[position])]
    if delimiter == SPACE:
        shape = _shape_with_spaces(numbers[0], [lines[number] for number in numbers], position, has_ids=True)
    else:
        shape = RowShape(numbers[0], delimiter, [cells[number] for number in numbers], positions)
    return shape._replace(first_line=_first_row_like(shape, lines))


def shape_by_width(lines: dict[int, str], width: int) -> RowShape | None:
    """The shape of the lines that have so many cells, where none is known to name an image."""
    for delimiter in (*REAL_DELIMITERS, SPACE):
        rows = {number: cells_of(line, delimiter) for number, line in lines.items() if line[0] != "#"}
        fitting = {number: cells for number, cells in rows.items() if len(cells) == width}
        if len(fitting) * 2 > len(rows):
            return RowShape(min(fitting), delimiter, list(fitting.values()), [], is_words=True)
    return None


def _has_path(line: str) -> bool:
    return not line.startswith("#") and IMAGE_PATH_END.search(line) is not None


def _without_empty_end(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _delimiter_at_path(line: str, is_image: IsImage | None) -> str:
    path_end = IMAGE_PATH_END.search(line)
    assert path_end is not None
    up_to_end = line[: path_end.end()]
    after = line[path_end.end() :].lstrip(" ")[:1]
    if after in REAL_DELIMITERS:
        return after
    for delimiter in REAL_DELIMITERS:
        if delimiter in up_to_end:
            # A file's name may hold a comma.
            _, _, last_cell = up_to_end.rpartition(delimiter)
            if delimiter in ";\t" or (is_image and _is_cell_alone(last_cell, up_to_end, is_image)):
                return delimiter
    return SPACE


def _words_before_path(lines: Iterable[str], is_image: IsImage | None) -> int:
    """`7 gulls/a.jpg` may be an id and a path, or one path with a space. The first image found decides."""
    for line in itertools.islice(lines, _MOST_LINES_TRIED):
        text, *_ = split_line(line, SPACE)
        num_words = len(text.split())
        if num_words < 2 or is_image is None:
            break
        for count in range(min(num_words, _MOST_CELLS_TRIED)):
            if is_image(text.split(None, count)[-1].strip('"')):
                return count
    return 0


def _is_cell_alone(cell: str, with_text_before: str, is_image: IsImage) -> bool:
    return not is_image(with_text_before.strip()) and is_image(cell.strip().strip('"'))


def _shape_with_spaces(
    first_line: int, lines: Sequence[str], image_position: int, *, has_ids: bool = False
) -> RowShape:
    words = [_without_empty_end(split_words(line, image_position)) for line in lines]
    # Two numbers at the end are columns. "golden retriever" and "Boeing 737" are labels.
    with_numbers = [row for row in words if len(row) > 2 and all(map(NUMBER.fullmatch, row[-2:]))]
    if image_position or len(with_numbers) * 2 > len(words):
        return RowShape(first_line, SPACE, words, [image_position], is_words=True)
    pairs = [_without_empty_end(split_words(line, 0, width=2)) for line in lines]
    return RowShape(first_line, SPACE, pairs, [0], is_words=has_ids)


def _delimiter_at_id(line: str, is_image: IsImage) -> str | None:
    if is_image(line.strip().strip('"')):
        return ","  # A list of one column.
    for delimiter in REAL_DELIMITERS:
        if delimiter in line and any(map(is_image, split_line(line, delimiter)[:_MOST_CELLS_TRIED])):
            return delimiter
    return SPACE if any(map(is_image, line.split()[:_MOST_CELLS_TRIED])) else None


def _id_positions(rows: Sequence[list[str]], is_image: IsImage) -> list[int]:
    """Labels and row numbers may be ids by chance, so the column that names most images comes first."""
    counts = {}
    for position in range(min(max(map(len, rows)), _MOST_CELLS_TRIED)):
        found = [row[position] for row in rows if position < len(row) and is_image(row[position])]
        if len(found) * 2 > len(rows):
            counts[position] = len(set(found))
    return sorted(counts, key=lambda position: -counts[position])


def _first_row_like(shape: RowShape, lines: dict[int, str]) -> int:
    """A first row whose image is missing is still a row, and must not pass for a title."""

    def look(text: str) -> tuple[bool, ...]:
        return any(map(str.isdigit, text)), "/" in text, " " in text

    position = shape.image_positions[0]
    looks = {look(row[position]) for row in shape.rows if position < len(row)}
    first_line = shape.first_line
    for number in sorted((number for number in lines if number < first_line), reverse=True):
        cells = cells_of(lines[number], shape.delimiter)
        if lines[number].startswith("#") or len(cells) != shape.width or position >= len(cells):
            break
        if look(cells[position]) not in looks or is_image_heading(cells[position]):
            break
        first_line = number
    return first_line
