"""The forms that a label table comes in, and the rows of each before they are parsed."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from shardwright.errors import BadRow, DataError, UsageError
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.files import meanings, names
from shardwright.sources.files.listing import Folder, Tree
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.text import TextFile
from shardwright.sources.parse import parquet_file, strict_json
from shardwright.sources.parse.parquet_file import ClassNames, ParquetReader
from shardwright.sources.request import Request
from shardwright.sources.tables import delimited, file_names, json_rows
from shardwright.sources.tables.delimited import TableColumns
from shardwright.sources.tables.header import IMAGE_PATH, find_columns, first_lines
from shardwright.sources.tables.json_rows import JsonForm
from shardwright.sources.tables.row_shape import REAL_DELIMITERS, IsImage
from shardwright.text import printable, trim

RawRow = list[str] | str | BadRow
"""A row's cells, its JSON text, or what is wrong with it."""

NumberedRow = tuple[int, RawRow]
"""The number of a row's first line, and the row."""
_SPREADSHEETS = ("xlsx", "xls", "ods", "numbers")
_OTHER_BINARY = ("mat", "npy", "npz", "pkl", "pickle", "h5")


def images_in(raw: RawRow) -> list[str]:
    """Every value that looks like an image's path, in any field of a row that may not even parse."""
    if isinstance(raw, BadRow):
        return []
    values = json_rows.strings(raw) if isinstance(raw, str) else raw
    return [value for value in values if names.is_image(value)]


def size_of(raw: RawRow) -> int:
    if isinstance(raw, BadRow):
        return 0
    return len(raw) if isinstance(raw, str) else sum(map(len, raw))


class ParquetForm(NamedTuple):
    """Its rows come as JSON."""

    class_names: ClassNames


class LabelsInOrder(NamedTuple):
    """A file of labels alone, with a line for each image of one folder. Its rows come as JSON."""

    tree: Tree
    folder: Folder


TableForm = TableColumns | JsonForm | ParquetForm | LabelsInOrder


def find_form(file: TextFile, request: Request, is_image: IsImage | None) -> TableForm:
    """Raises NotATable, or another error, if it has none."""
    path = file.path
    if names.extension(path) in (*_SPREADSHEETS, *_OTHER_BINARY):
        raise DataError(f"{printable(path)} is not a text table. Save it as CSV, and give that file.")
    form = (
        ParquetForm(ParquetReader(path).columns.class_names)
        if is_parquet(path)
        else json_rows.find_form(file)
    )
    if form and request.columns:
        raise UsageError(f"{printable(path)} names its own fields. Leave --columns out.")
    return form or find_columns(file, request, is_image)


def rows(file: TextFile, form: TableForm) -> Iterator[NumberedRow]:
    if isinstance(form, TableColumns):
        yield from delimited.rows(file, form)
    elif isinstance(form, ParquetForm):
        yield from _parquet_rows(file.path)
    elif isinstance(form, LabelsInOrder):
        for (number, label), image in zip(_labels(file), _images_in(form.tree, form.folder)):
            yield number, json.dumps({IMAGE_PATH: image, "label": label})
    else:
        yield from json_rows.rows(file, form)


def has_one_value_a_line(file: TextFile) -> bool:
    """Whether it is text in which no line has a space or a separator."""
    lines = [trim(line) for line in first_lines(file).values()]
    has_separator = any(mark in line for line in lines for mark in (*REAL_DELIMITERS, " ", "{", "["))
    return bool(lines) and not has_separator


def labels_in_order(path: str, survey: Survey) -> LabelsInOrder:
    """The form of a file whose lines name no image. Raises DataError unless one folder fits it."""
    count = sum(1 for _ in _labels(survey.text(path)))
    split = meanings.usual(file_names.split_of_file(path))
    is_one_folder = len(survey.image_folders()) == 1
    fitting = []
    for seen in survey.seen:
        is_class = survey.layout.meaning_of(f"{seen.folder.path}/").class_folder and not is_one_folder
        of_folder = file_names.usual_split_of(seen.folder.path)
        if not seen.bundles or is_class or (split and of_folder and split != of_folder):
            continue
        images = _images_in(survey.tree, seen.folder)
        # `10.jpg` comes before `2.jpg` as text, and after it as a number.
        if len(images) == count and images == sorted(images, key=_with_padded_numbers):
            fitting.append(LabelsInOrder(survey.tree, seen.folder))
    if len(fitting) != 1:
        raise DataError(
            f"{printable(path)} has one value a line, and none names an image in "
            f"{printable(survey.request.path)}. If they are labels, nothing says whose: that takes one "
            f"folder of exactly {count:,} images, whose names sort alike as text and as numbers. Write each "
            "image's path before its label. If they are the classes, give the file with --classes."
        )
    return fitting[0]


def _labels(file: TextFile) -> Iterator[tuple[int, str]]:
    for number, line in file.lines():
        if label := trim(line or ""):
            yield number, label


def _images_in(tree: Tree, folder: Folder) -> list[str]:
    files = (entry.name for entry in tree.entries(folder) if not entry.is_dir)
    return sorted(folder.path_of(name) for name in files if names.is_image(name))


def _with_padded_numbers(path: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(40), path)


def is_parquet(path: str) -> bool:
    return names.extension(path) in parquet_file.EXTENSIONS


def _parquet_rows(path: str) -> Iterator[tuple[int, str | BadRow]]:
    """The JSON text of each row that is not empty, after its number from 1."""
    reader = ParquetReader(path)
    columns = reader.columns
    for number, row in enumerate(reader.rows(), 1):
        if all(value is None for value in row.values()):
            continue
        try:
            record = parquet_file.as_record(row, columns.class_names)
        except BadRow as fault:
            yield number, fault
            continue
        for column in columns.files:  # `datasets` names a file by a pair that has no bytes.
            if isinstance(record.get(column), dict) and not record[column].get("bytes"):
                record[column] = record[column].get("path")
        text = json.dumps(record)
        yield number, text if len(text) <= MAX_ROW_BYTES else BadRow(strict_json.TOO_LARGE)
