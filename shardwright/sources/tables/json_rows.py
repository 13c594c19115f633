"""Tables in JSON: an object a line, or a list of objects, read as a stream."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from shardwright import storage
from shardwright.errors import BadRow, DataError
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.files import meanings, names
from shardwright.sources.files.text import TextFile
from shardwright.sources.parse import strict_json
from shardwright.sources.parse.large_json import WHOLE_FILE, LargeJson
from shardwright.sources.tables.row_shape import is_image_heading
from shardwright.text import printable, trim

_LINE_EXTENSIONS = ("jsonl", "ndjson")
EXTENSIONS = ("json", *_LINE_EXTENSIONS)

_HEAD = 1 << 16
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')


class JsonForm(Enum):
    LINES = auto()  # A row a line.
    LIST = auto()
    OBJECT = auto()  # Such a file is read whole.


def find_form(file: TextFile) -> JsonForm | None:
    """How a file holds its JSON rows, if it is JSON."""
    head = file.head(_HEAD).lstrip()
    extension = names.extension(file.path)
    if extension not in EXTENSIONS and not re.match(r'(\[\s*)?\{\s*"', head):
        return None
    if re.match(r"\[\s*(\{|$)", head) or (extension == "json" and head.startswith("[")):
        return JsonForm.LIST
    lines = [line.strip() for line in head.split("\n") if line.strip()]
    if len(lines) < 2:
        has_long_first_line = extension in _LINE_EXTENSIONS and len(head) == _HEAD
        return JsonForm.LINES if has_long_first_line else JsonForm.OBJECT
    first_value_runs_on = lines[0] == "{" or (extension == "json" and lines[0].endswith(("[", "{", ",")))
    return JsonForm.OBJECT if first_value_runs_on else JsonForm.LINES


def rows(file: TextFile, form: JsonForm) -> Iterator[tuple[int, str | BadRow]]:
    """The text of each row, after its number: in a list that of the item, and else of its first line."""
    if form is JsonForm.LIST:
        items = LargeJson(file, file.path, [WHOLE_FILE]).items(WHOLE_FILE)
        yield from enumerate(map(json.dumps, items), 1)
    elif form is JsonForm.OBJECT:
        yield from ((1, json.dumps(row)) for row in _rows_inside(_only_value(file)))
    else:
        for number, line in file.lines():
            if line is None:
                yield number, BadRow(strict_json.TOO_LARGE)
            elif (content := line.strip()) and not content.startswith(("#", "//", "```")):
                yield number, content.removesuffix(",")


def _only_value(file: TextFile) -> Any:
    entry = storage.stat(file.path)
    if entry and entry.size > MAX_ROW_BYTES:
        raise DataError(
            f"{printable(file.path)} {strict_json.TOO_LARGE}. Save it as a JSON list, or a row a line."
        )
    content = file.read()
    try:
        return strict_json.loads(content) if content.strip() else {}
    except BadRow as fault:
        raise DataError(
            f"{printable(file.path)} {fault}. Mend it: a table is one object, a list, or a row a line."
        ) from None


def _rows_inside(value: Any) -> list[Any]:
    """The rows in `{"a.jpg": "cat"}`, `{"cat": ["a.jpg"]}` or `{"data": [...]}`. Any other value is one."""
    if not isinstance(value, dict):
        return [value]
    if all(names.is_image(key) for key in value):
        fields = {path: item if isinstance(item, dict) else {"label": item} for path, item in value.items()}
        return [{"image_path": path, **own} for path, own in fields.items()]
    if all(_lists_images(key, item) for key, item in value.items()):
        field = "split" if all(map(meanings.is_split, value)) else "label"
        return [{"image_path": path, field: key} for key, paths in value.items() for path in paths]
    if any(_is_image_path(item) for item in value.values()):
        return [value]
    lists = [item for item in value.values() if isinstance(item, list) and item]
    tables = [item for item in lists if all(isinstance(row, dict) for row in item)]
    return tables[0] if len(tables) == 1 else [value]


def _lists_images(key: str, value: Any) -> bool:
    """Whether a class or a split has a list of its images: paths, or ids that start with its folder."""
    if not isinstance(value, list) or not value or is_image_heading(key):
        return False
    return all(_is_image_path(item) or str(item).startswith(f"{key}/") for item in value)


def _is_image_path(value: Any) -> bool:
    return isinstance(value, str) and names.is_image(value)


def strings(content: str) -> Iterator[str]:
    """Every string in a row's text, even if the row does not parse."""
    for quoted in _STRING.findall(content):
        with contextlib.suppress(ValueError):
            yield json.loads(quoted, strict=False).strip()


def record(content: str) -> dict[str, Any]:
    """A row's fields. `"a.jpg"` and `["a.jpg", "cat"]` are rows too."""
    value = strict_json.loads(content)
    cells = [value] if isinstance(value, str) else value
    if isinstance(cells, list) and len(cells) in (1, 2) and _is_image_path(cells[0]):
        return dict(itertools.zip_longest(("image_path", "label"), cells))
    if not isinstance(value, dict):
        raise BadRow("is not a JSON object")
    return {trim(name): item for name, item in value.items()}
