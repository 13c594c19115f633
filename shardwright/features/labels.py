"""`labels`: any number of classes an image. A sample's value is their names, sorted, and may be empty."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.features.base import FeatureWithClasses
from shardwright.features.class_changes import ClassChanges
from shardwright.features.column import Column, ColumnType, Values
from shardwright.features.label import Label


@dataclass(frozen=True)
class Labels(FeatureWithClasses):
    name = "labels"
    rank = 20
    empty_may_be_missing = True

    @staticmethod
    def parse(raw: Iterable[Any], where: str) -> tuple[str, ...]:
        """`raw` has one item for each label. Empty items and repeats are left out."""
        names = (Label.parse(item, where) for item in raw)
        return tuple(sorted({name for name in names if name is not None}))

    @staticmethod
    def split(item: Any, separator: str | None) -> list[Any]:
        """The labels in one text, for `parse`."""
        return item.split(separator) if separator and isinstance(item, str) else [item]

    @staticmethod
    def merge(values: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
        return tuple(sorted({name for value in values for name in value}))

    @staticmethod
    def with_classes_changed(value: tuple[str, ...], changes: ClassChanges) -> tuple[str, ...]:
        return tuple(sorted({name for name in map(changes.new_name, value) if name is not None}))

    @staticmethod
    def tally(value: tuple[str, ...]) -> Iterable[str]:
        return value

    @staticmethod
    def caption(value: tuple[str, ...]) -> str:
        return ", ".join(value)

    @staticmethod
    def measures(value: tuple[str, ...]) -> Iterable[tuple[str, float]]:
        return [("Labels an image", len(value))]

    def columns(self) -> list[Column]:
        return [Column(self.name, ColumnType.CLASS, ragged=True, classes=self.classes)]

    def encode(self, value: tuple[str, ...] | None, contents: Sequence[bytes]) -> Values:
        return {self.name: sorted(self.class_indexes[name] for name in value or ())}

    def decode(self, stored: Values) -> tuple[str, ...]:
        return tuple(sorted(self.classes[index] for index in stored[self.name]))

    def to_fields(self, stored: Values) -> dict[str, Any]:
        multi_hot = np.zeros(len(self.classes), np.float32)
        multi_hot[stored[self.name]] = 1
        return {self.name: multi_hot}

    def field_columns(self) -> list[Column]:
        return [Column(self.name, ColumnType.FLOAT, shape=(len(self.classes),), classes=self.classes)]
