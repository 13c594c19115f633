"""Finding the delimiter and the header of a table of text."""

import contextlib
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from shardwright.errors import DataError, UsageError
from shardwright.sources.fields.roles import (
    Role,
    check_flags,
    field_key,
    listed,
    named_by_flag,
    possible_fields,
)
from shardwright.sources.fields.values import NUMBER
from shardwright.sources.files.text import TextFile
from shardwright.sources.request import Request, build_command, choices
from shardwright.sources.tables.delimited import SPACE, TableColumns, split_line, split_words
from shardwright.sources.tables.row_shape import (
    REAL_DELIMITERS,
    IsImage,
    RowShape,
    are_ids,
    cells_of,
    is_image_heading,
    shape_by_extension,
    shape_by_ids,
    shape_by_width,
)
from shardwright.text import printable

IMAGE_PATH = "image_path"
"""The name of the image's column, where the file gives it none."""

_MOST_LINES = 100
_LONGEST_HEADER = 100_000


class NotATable(DataError):
    """The file names no images, so it may be something else: a list of classes, or a description."""


class _HeaderScore(NamedTuple):
    """How likely a line is the header. Earlier fields count first."""

    known_roles: int
    has_real_delimiter: bool
    delimiter_is_in_first_row: bool
    named_columns: int
    earliness: int


def find_columns(file: TextFile, request: Request, is_image: IsImage | None = None) -> TableColumns:
    """The header, which titles may precede, or else names for the columns of a file that has none.

    With `is_image`, rows are also known by ids that have no extension.
    """
    path, lines = file.path, first_lines(file)
    shape = shape_by_extension(lines, is_image)
    if shape is None and is_image and not _has_usual_header(lines, request):
        shape = shape_by_ids(lines, is_image)
    if request.columns and (shape := shape or shape_by_width(lines, len(request.columns))):
        return _with_given_names(path, shape, request)
    above = {number: line for number, line in lines.items() if not shape or number < shape.first_line}
    first_row = lines[shape.first_line] if shape else ""
    by_shape = _header_by_shape(above, lines, shape, request) if shape else None
    if by_shape and by_shape.delimiter == SPACE:
        return by_shape

    def score(header: TableColumns) -> _HeaderScore:
        return _HeaderScore(
            known_roles=_count_known_roles(header, request),
            has_real_delimiter=header.delimiter != SPACE,
            delimiter_is_in_first_row=header.delimiter in first_row,
            named_columns=sum(bool(name) for name in header.names),
            earliness=-header.header_line,
        )

    headers = _possible_headers(above, request, spaces_may_delimit=not shape or shape.delimiter in " \t")
    with_image = [header for header in headers if possible_fields(Role.IMAGE, header.names, request)]
    if with_image:
        best = max(with_image, key=score)
        is_word_above_wider_rows = len(best.names) == 1 and by_shape is not None
        if not is_word_above_wider_rows:
            return best
    if by_shape:
        return by_shape
    likeliest = max(headers, key=score, default=None)
    if shape and shape.image_positions and not (likeliest and _may_be_header(likeliest, shape, request)):
        return _without_header(shape, request)
    if likeliest is None:
        raise NotATable(f"{printable(path)} is empty. A label table has a row for each image.")
    check_flags(likeliest.names, request, printable(path), [Role.IMAGE])
    raise no_image_field(path, likeliest.names, names_images=shape is not None)


def no_image_field(path: str, fields: Iterable[str], *, names_images: bool) -> DataError:
    error_type = DataError if names_images else NotATable
    return error_type(
        f"{printable(path)}: no field has a usual name for the image's path, such as image_path or "
        f"file_name. The fields are {listed(filter(None, fields))}. Choose one with --image-field."
    )


def first_lines(file: TextFile) -> dict[int, str]:
    """Those that are not blank, by their numbers."""
    if "\0" in file.head(_LONGEST_HEADER).lstrip().partition("\n")[0]:
        raise NotATable(f"{printable(file.path)} is not text. Save it as CSV, in UTF-8.")
    with contextlib.closing(file.lines()) as lines:
        first = list(itertools.islice(lines, _MOST_LINES))
    return {
        number: line[:_LONGEST_HEADER]
        for number, line in first
        if line and line.strip() and line[:3] != "```"
    }


def _count_known_roles(header: TableColumns, request: Request) -> int:
    return sum(bool(possible_fields(role, header.names, request)) for role in Role)


def _possible_headers(
    lines: dict[int, str], request: Request, *, spaces_may_delimit: bool
) -> list[TableColumns]:
    headers = []
    for (number, line), delimiter in itertools.product(lines.items(), (*REAL_DELIMITERS, SPACE)):
        header = TableColumns(delimiter, tuple(split_line(line, delimiter)), number)
        if len(header.names) < 2 and delimiter != ",":
            continue
        # A line of two words is a header only if both are known: "Image labels" above a CSV is a title.
        if delimiter != SPACE or (spaces_may_delimit and _count_known_roles(header, request) == 2):
            headers.append(header)
    return headers


def _has_usual_header(lines: dict[int, str], request: Request) -> bool:
    """If so, the tree need not be listed to learn what the rows are."""
    headers = _possible_headers(lines, request, spaces_may_delimit=False)
    with_image = [header for header in headers if possible_fields(Role.IMAGE, header.names, request)]
    return not request.columns and any(len(header.names) > 1 for header in with_image)


def _may_be_header(line: TableColumns, shape: RowShape, request: Request) -> bool:
    """A title has one cell, or is parted otherwise than the rows."""
    has_several_cells = sum(bool(name) for name in line.names) > 1 and line.delimiter == shape.delimiter
    is_wide_enough = len(line.names) >= shape.width > 1
    return (has_several_cells and is_wide_enough) or bool(
        _count_known_roles(line, request) and shape.width > 1
    )


def _header_by_shape(
    above: dict[int, str], lines: dict[int, str], shape: RowShape, request: Request
) -> TableColumns | None:
    """The line just above the rows, if it has a name for each of their columns."""
    filled = [number for number, line in above.items() if cells_of(line, shape.delimiter)]
    if not filled or not shape.image_positions:
        return None
    number = filled[-1]
    headings = cells_of(above[number], shape.delimiter)
    first_image, *_ = shape.image_positions
    if shape.delimiter == SPACE:
        words = split_words(lines[shape.first_line], first_image)
        has_all = len(headings) == len(words) and _is_header_with_spaces(
            headings, words, first_image, request
        )
    else:
        has_all = len(headings) >= shape.width > 1 and sum(map(bool, headings)) > 1
    if not has_all:
        has_count_above = len(filled) > 1 and above[filled[-2]].strip(" ,;|\t\n").isdigit()
        if not _names_all_but_the_image(headings, shape, request, has_count_above=has_count_above):
            return None
        headings.insert(0, "")
    if len(headings) < 2:
        return None

    position = _image_position(headings, shape, request)
    if position is None:
        return None
    headings[position] = headings[position] or IMAGE_PATH
    words_before_image = position if shape.delimiter == SPACE else None
    return TableColumns(
        shape.delimiter, tuple(headings), number, True, headings[position], words_before_image
    )


def _is_header_with_spaces(
    headings: list[str], first_row: list[str], image_position: int, request: Request
) -> bool:
    """A header has a name such as `image_id`, two that are known, or one above columns of numbers."""
    image = headings[image_position]
    known_roles = _count_known_roles(TableColumns(SPACE, tuple(headings), 0), request)
    if known_roles > 1 or (known_roles and any("_" in heading for heading in headings)):
        return True
    if known_roles and len(headings) > 2 and all(NUMBER.fullmatch(cell) for cell in first_row[1:]):
        return True
    is_in_code_style = "_" in image or image.islower()
    return is_image_heading(image) and is_in_code_style and not image.startswith("#")


def _names_all_but_the_image(
    headings: list[str], shape: RowShape, request: Request, *, has_count_above: bool
) -> bool:
    """A title may have as many words by chance, so something more must show that these are names."""
    if shape.image_positions != [0] or len(headings) != shape.width - 1:
        return False
    values = {cell for row in shape.rows for cell in row[1:]}
    if not all(map(NUMBER.fullmatch, values)):
        return False
    flagged = [*(request.label_field or "").split(","), *request.target_field]
    if any(named_by_flag(headings, name) for name in flagged if name):
        return True
    are_marks = {float(value) for value in values} <= {-1, 0, 1}
    return len(headings) > 1 and (has_count_above or are_marks)


def _image_position(headings: list[str], shape: RowShape, request: Request) -> int | None:
    positions = [position for position in shape.image_positions if position < len(headings)]
    if request.image_field is not None:
        flagged = named_by_flag(headings, request.image_field)
        return headings.index(flagged[0]) if len(flagged) == 1 else None
    if len(positions) > 1:
        positions = [position for position in positions if is_image_heading(headings[position])]
    if len(positions) > 1:
        positions = [position for position in positions if field_key(headings[position]) != "id"]
    return positions[0] if len(positions) == 1 else None


def _without_header(shape: RowShape, request: Request) -> TableColumns:
    position, *_ = shape.image_positions
    is_path_and_label = position == 0 and shape.width <= 2
    if is_path_and_label or (shape.delimiter == SPACE and request.label_separator == SPACE):
        headings = [IMAGE_PATH, "label"]
    elif position == 1 and shape.width == 2 and not are_ids([row[0] for row in shape.rows if row]):
        headings = ["label", IMAGE_PATH]
    else:
        headings = [f"column_{number}" for number in range(1, max(shape.width, position + 1) + 1)]
        headings[position] = IMAGE_PATH
    words_before_image = position if shape.is_words else None
    return TableColumns(
        shape.delimiter, tuple(headings), shape.first_line - 1, False, None, words_before_image
    )


def _with_given_names(path: str, shape: RowShape, request: Request) -> TableColumns:
    headings = ["" if name == "_" else name for name in request.columns]
    flag = f"--columns {','.join(request.columns)}"
    if len(headings) < shape.width:
        all_names = [*request.columns, *["_"] * (shape.width - len(headings))]
        command = build_command(request, columns=tuple(all_names))
        raise UsageError(
            f"{flag} names {len(headings)} of the {shape.width} columns of {printable(path)}."
            + choices({"skip the rest": command})
        )
    found = possible_fields(Role.IMAGE, headings, request)
    found = found or [headings[position] for position in shape.image_positions if position < len(headings)]
    if not found or not found[0]:
        raise UsageError(f"{flag} names no column for the images of {printable(path)}. Call theirs image.")
    image = found[0]
    is_words = shape.delimiter == SPACE and (shape.is_words or len(headings) > 2)
    words_before_image = headings.index(image) if is_words else None
    return TableColumns(
        shape.delimiter, tuple(headings), shape.first_line - 1, False, image, words_before_image
    )
