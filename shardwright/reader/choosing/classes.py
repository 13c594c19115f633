"""Matching the classes of several datasets by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shardwright.errors import UsageError
from shardwright.features import Column, ColumnType, Feature
from shardwright.features.base import FeatureWithClasses
from shardwright.features.column import NO_CLASS, ignore_value, mask_type


def joined_feature(features: Sequence[Any]) -> Feature:
    """One feature, from what each dataset has of it. The first's classes keep their indexes."""
    first = features[0]
    other = next((feature for feature in features if feature != first), None)
    if other is None:
        return first
    if isinstance(first, FeatureWithClasses):
        return first.joined_with(features[1:])
    raise UsageError(
        f"cannot join datasets whose {first.name} differs: {first.to_json()} and {other.to_json()}. "
        "Build them with the same flags."
    )


class ClassRenumbering:
    """Turns one dataset's class indexes, in one feature's field, into those of the joined datasets."""

    def __init__(self, feature: Feature, joined_classes: Sequence[str]) -> None:
        own_classes = feature.class_names()
        self._columns = [column for column in feature.field_columns() if column.classes == own_classes]
        self._class_count = len(joined_classes)
        joined_indexes = {name: index for index, name in enumerate(joined_classes)}
        self._new_indexes = np.array([joined_indexes[name] for name in own_classes], np.int64)
        self._index_table = np.append(self._new_indexes, NO_CLASS)  # -1 finds the last entry.
        table_size = ignore_value(len(own_classes)) + 1
        self._pixel_table = np.full(table_size, ignore_value(self._class_count), mask_type(self._class_count))
        if any(column.type is ColumnType.MASK for column in self._columns):
            self._pixel_table[: len(own_classes)] = self._new_indexes

    def of_field(self, value: Any) -> Any:
        """The field as a sample has it."""
        for column in self._columns:
            if column.group:
                value = {**value, column.member: self._of_column(column, value[column.member])}
            else:
                value = self._of_column(column, value)
        return value

    def of_labels(self, labels: np.ndarray) -> np.ndarray:
        """What `LoaderData.labels` gives."""
        return self._index_table[labels] if labels.ndim == 1 else self._of_multi_hot(labels)

    def _of_column(self, column: Column, value: Any) -> Any:
        if column.type is ColumnType.CLASS:
            return int(self._index_table[value]) if column.is_single else self._index_table[value]
        if column.type is ColumnType.MASK:
            return self._pixel_table[value]
        return self._of_multi_hot(value) if column.shape == (len(self._new_indexes),) else value

    def _of_multi_hot(self, rows: np.ndarray) -> np.ndarray:
        wider = np.zeros((*rows.shape[:-1], self._class_count), rows.dtype)
        wider[..., self._new_indexes] = rows
        return wider
