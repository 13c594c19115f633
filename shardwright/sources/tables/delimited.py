"""The rows of a table of text: CSV, TSV or `path label` lines, read as a stream."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from shardwright.errors import BadRow, DataError
from shardwright.features.label import several_labels
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.fields.roles import field_key
from shardwright.sources.files import names
from shardwright.sources.files.text import TextFile
from shardwright.sources.parse import strict_json
from shardwright.text import printable, trim

SPACE = " "
IMAGE_PATH_END = re.compile(
    rf"""\.(?:{"|".join(sorted(names.IMAGES))})(?=["']?\s*?(?P<next>[\s,;|]|$))["']?""", re.IGNORECASE
)
SEVERAL_NUMBERS = re.compile(r"-?[\d.]+(\s+-?[\d.]+)+")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


class TableColumns(NamedTuple):
    delimiter: str
    names: tuple[str, ...]  # "" for a column that has none.
    header_line: int  # Rows come after it.
    has_header: bool = True
    image: str | None = None  # The image's column, if its values showed it and its name did not.
    words_before_image: int | None = None  # Set if each word is a cell.


def rows(file: TextFile, columns: TableColumns) -> Iterator[tuple[int, list[str] | BadRow]]:
    """The cells of each row that is not blank, after the number of its first line."""
    width = len(columns.names)
    header_keys = [field_key(name) for name in columns.names]
    first_named = next(position for position, name in enumerate(columns.names) if name)

    def is_header_again(cells: list[str]) -> bool:
        if cells[first_named] != columns.names[first_named] or not columns.has_header:
            return False
        return [field_key(cell) for cell in cells[:width]] == header_keys

    with contextlib.closing(file.lines()) as lines:
        for number, line in itertools.islice(lines, columns.header_line, None):
            if line is None or "\0" in line:
                yield number, BadRow(strict_json.TOO_LARGE if line is None else "holds a NUL byte")
                continue
            if '"' in line and columns.delimiter != SPACE:
                cells = _quoted_cells(line, lines, f"{printable(file.path)}, line {number}", columns)
            else:
                cells = _plain_cells(line, columns)
            is_remark = line.startswith(("#", "```")) and not any(cells[1:]) and not names.is_image(cells[0])
            if is_remark or not any(cells):
                continue
            cells += [""] * (width - len(cells))
            if is_header_again(cells):
                continue
            if columns.delimiter == SPACE and width == 2 and SEVERAL_NUMBERS.fullmatch(cells[-1]):
                raise several_labels(f"{printable(file.path)}, line {number},", cells[-1])
            if columns.words_before_image is not None and width > 2 and not _has_every_word(cells):
                yield number, BadRow(f"does not have {width} cells, as the other rows do")
                continue
            yield number, cells


def _has_every_word(cells: list[str]) -> bool:
    """Where spaces part the cells, one word more or less moves the rest into the wrong columns."""
    last = cells[-1]
    return bool(last) and (SPACE not in last or names.is_image(last))


def split_line(line: str, delimiter: str) -> list[str]:
    """One line's cells, with stray quotes taken as text."""
    if delimiter == SPACE:
        path_end = IMAGE_PATH_END.search(line)
        cells = [line[: path_end.end()], line[path_end.end() :]] if path_end else line.rsplit(None, 1)
        return [_unquoted(trim(cell)) for cell in cells]
    if '"' in line and delimiter != "\t":
        with contextlib.suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            return [trim(cell) for cell in cells]
    return [_unquoted(trim(cell)) for cell in line.split(delimiter)]


def split_words(line: str, words_before_image: int, width: int = 0) -> list[str]:
    """A cell for each word, though a path may hold spaces. The last of `width` cells takes the rest."""
    path_end = IMAGE_PATH_END.search(line)
    if path_end is None:
        cells = line.split(None, width - 1)
    else:
        cells = line[: path_end.end()].split(None, words_before_image)
        most_cuts = max(0, width - len(cells) - 1) if width else -1
        cells += line[path_end.end() :].split(None, most_cuts)
    return [_unquoted(trim(cell)) for cell in cells]


def _unquoted(cell: str) -> str:
    is_quoted = cell.startswith('"') and cell.endswith('"') and cell.count('"') == 2
    return cell[1:-1] if is_quoted else cell


def _plain_cells(line: str, columns: TableColumns) -> list[str]:
    if columns.words_before_image is not None:
        return split_words(line, columns.words_before_image, len(columns.names))
    if columns.delimiter == SPACE:
        return split_line(line, SPACE)
    strip = str.strip if line.isascii() else trim
    return list(map(strip, line.split(columns.delimiter)))


def _quoted_cells(
    first: str, rest: Iterator[tuple[int, str | None]], where: str, columns: TableColumns
) -> list[str]:
    """The cells of a row that has quotes, and so may run over several lines."""
    further: list[str] = []

    def unclosed() -> DataError:
        return DataError(
            f'{where}: a quote (") opens a cell and does not close it '
            f"within the row or the limit of {MAX_ROW_BYTES >> 20} MiB. Close it, or remove it."
        )

    def row_lines() -> Iterator[str]:
        yield first
        size = len(first)
        for _, line in rest:
            if line is None:
                break
            size += len(line)
            # Without this, two stray quotes would swallow the rows between them.
            has_all_cells = line.count(columns.delimiter) >= len(columns.names) - 1
            if size > MAX_ROW_BYTES or (has_all_cells and IMAGE_PATH_END.search(line)):
                break
            further.append(line)
            yield line
        raise unclosed()

    try:
        cells = next(csv.reader(row_lines(), delimiter=columns.delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        if further:
            raise unclosed() from None
        return split_line(first, columns.delimiter)
    return [trim(cell) for cell in cells]
