"""A field's value as an id, a label or a split's name."""

import ast
import functools
import re
import unicodedata
from typing import Any

from shardwright.dataset import layout
from shardwright.errors import BadRow
from shardwright.text import shorten

NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")

_LONGEST_LIST_IN_A_CELL = 100_000
_MARK = re.compile(r"(?P<number>[+-]?[01])([.,]0*)?")
_MARK_WORDS = {"true": 1, "false": 0}


@functools.lru_cache(maxsize=256)
def split_name(text: str) -> str:
    name = re.sub(r"[\s.-]+", "_", unicodedata.normalize("NFKC", text).lower().rstrip(".- "))
    if not layout.SPLIT.fullmatch(name):
        raise BadRow(
            f"has the split {shorten(text)!r}: a split's name starts with a letter, "
            "holds only a-z, 0-9 and _, and is not 'all'"
        )
    return name


def mark(value: Any) -> int | None:
    """1 for a value that says yes, 0 or -1 for one that says no, and None for any other."""
    if isinstance(value, str):
        text = value.strip().lower()
        found = _MARK.fullmatch(text)
        return int(found["number"]) if found else _MARK_WORDS.get(text)
    return int(value) if isinstance(value, int | float) and value in (1, 0, -1) else None


def as_list(value: Any) -> list[Any]:
    """A list, also one that pandas or `json.dumps` wrote into a cell."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        try:
            # Python would join the texts of NumPy's `['a' 'b']` into one.
            value = ast.literal_eval(value[:_LONGEST_LIST_IN_A_CELL].replace("' '", "', '"))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = value[1:-1].split("," if "," in value else None)
    if isinstance(value, list):
        return value
    return [] if value is None else [value]
