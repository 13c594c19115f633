"""A field's value as an id, a label or a split's name."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from shardwright.dataset import layout
from shardwright.errors import DataError
from shardwright.sources.strict_json import BadRow
from shardwright.sources.text import printable, shorten

_EDGES = re.compile(r"^[\s\ufeff\u200b]+|(?<![\s\ufeff\u200b])[\s\ufeff\u200b]+$")
_LIST_IN_A_CELL = re.compile(r"""\[\s*(['"\d])[^,]*,.*\]""")


def trim(text: str) -> str:
    return text.strip() if text.isascii() else _EDGES.sub("", text)


def clean_label(text: str) -> str:
    """Trimmed, in NFC, and fit to be written as UTF-8. A no-break space would make a look-alike class."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", printable(trim(text))).replace("\xa0", " ")


def scalar(value: Any, role: str) -> str | None:
    """A field's value as text, or None where it is empty."""
    if isinstance(value, str):
        return trim(value) or None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
    if isinstance(value, dict | list):
        raise BadRow(f"has a list or an object as its {role}, where text or a number should be")
    return None if value is None else str(value)


def several_labels(where: str, value: object) -> DataError:
    return DataError(
        f"{where} has several labels, {shorten(str(value))}. Several labels on one sample are not "
        "supported yet. --label-field can choose another field."
    )


def label_of(value: Any, where: str) -> str | None:
    if isinstance(value, list):
        if len(value) > 1:
            raise several_labels(where, value)
        value = value[0] if value else None
    label = clean_label(scalar(value, "label") or "")
    if label[:1] == "[" and _LIST_IN_A_CELL.fullmatch(label):
        raise several_labels(where, label)
    if not label.isprintable() and (len(label.splitlines()) > 1 or "\0" in label):
        raise BadRow(f"has a line break or a NUL in its label, {shorten(label)!r}")
    return label or None


@functools.lru_cache(maxsize=256)
def split_name(text: str) -> str:
    name = re.sub(r"[\s.-]+", "_", unicodedata.normalize("NFKC", text).lower().rstrip(".- "))
    if not layout.SPLIT.fullmatch(name):
        raise BadRow(
            f"has the split {shorten(text)!r}: a split's name starts with a letter, "
            "holds only a-z, 0-9 and _, and is not 'all'"
        )
    return name


class OnePastTheList(BadRow):
    """The one sign of labels that start at 1, which puts every other sample in the wrong class."""


def class_name(index: int, classes: Sequence[str] | None) -> str | None:
    """The label that a container's index stands for. As in TFDS, -1 is none."""
    if index == -1:
        return None
    if classes and not 0 <= index < len(classes):
        fault = OnePastTheList if index == len(classes) else BadRow
        raise fault(f"has the label {index}, and the classes are numbered 0 to {len(classes) - 1}")
    return classes[index] if classes else str(index)
