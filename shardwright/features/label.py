"""`label`: the one class that an image belongs to. A sample's value is the class's name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.errors import BadRow, DataError
from shardwright.features.base import FeatureWithClasses
from shardwright.features.class_changes import ClassChanges
from shardwright.features.classes import clean_label
from shardwright.features.column import NO_CLASS, Column, ColumnType, Values
from shardwright.features.scalars import scalar
from shardwright.text import shorten

_LIST_IN_A_CELL = re.compile(r"""\[\s*(['"\d])[^,]*,.*\]""")


@dataclass(frozen=True)
class Label(FeatureWithClasses):
    name = "label"
    rank = 10
    shows_absence = True

    @staticmethod
    def parse(raw: Any, where: str) -> str | None:
        if isinstance(raw, list):
            if len(raw) > 1:
                raise several_labels(where, raw)
            raw = raw[0] if raw else None
        label = clean_label(scalar(raw, "label") or "")
        if label.startswith("[") and _LIST_IN_A_CELL.fullmatch(label):
            raise several_labels(where, label)
        if not label.isprintable() and (len(label.splitlines()) > 1 or "\0" in label):
            raise BadRow(f"has a line break or a NUL in its label, {shorten(label)!r}")
        return label or None

    @staticmethod
    def with_classes_changed(value: str, changes: ClassChanges) -> str | None:
        return changes.new_name(value)

    @staticmethod
    def tally(value: str) -> Iterable[str]:
        return (value,)

    def columns(self) -> list[Column]:
        return [Column(self.name, ColumnType.CLASS, classes=self.classes)]

    def encode(self, value: str | None, contents: Sequence[bytes]) -> Values:
        return {self.name: NO_CLASS if value is None else self.class_indexes[value]}

    def decode(self, stored: Values) -> str | None:
        index = stored[self.name]
        return None if index == NO_CLASS else self.classes[index]


def several_labels(where: str, value: object) -> DataError:
    return DataError(
        f"{where} has several labels, {shorten(str(value))}. Keep them all with --multi-label, or give "
        "--target-field if they are numbers to predict. --label-field can choose another field."
    )
