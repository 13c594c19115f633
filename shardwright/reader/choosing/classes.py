"""Matching the classes of several datasets by name."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardwright.errors import UsageError
from shardwright.features import Feature
from shardwright.features.column import NO_CLASS, ignore_value, mask_type

_KEYPOINT_SETTINGS = ("num_keypoints", "keypoint_names", "flip_indexes")


def joined_feature(features: Sequence[Any]) -> Feature:
    """One feature, from what each dataset has of it. The first's classes keep their indexes."""
    first = features[0]
    if all(feature == first for feature in features):
        return first
    if first.name not in _RENUMBER:
        other = next(feature for feature in features if feature != first)
        raise UsageError(
            f"cannot join datasets whose {first.name} differs: {first.to_json()} and {other.to_json()}. "
            "Build them with the same flags."
        )
    if first.name == "objects":
        _require_same_keypoints(features)
        first = dataclasses.replace(first, has_masks=any(feature.has_masks for feature in features))
    names = dict.fromkeys(name for feature in features for name in feature.classes)
    return dataclasses.replace(first, classes=tuple(names))


def _require_same_keypoints(features: Sequence[Any]) -> None:
    for setting in _KEYPOINT_SETTINGS:
        values = list(dict.fromkeys(getattr(feature, setting) for feature in features))
        if len(values) > 1:
            raise UsageError(
                f"cannot join datasets whose keypoints differ: {setting} is {values[0]} in one and "
                f"{values[1]} in another. Read each with a loader of its own."
            )


class ClassRenumbering:
    """Turns one dataset's class indexes, in one field, into those of the joined datasets."""

    def __init__(self, field: str, own_classes: Sequence[str], joined_classes: Sequence[str]) -> None:
        self.field = field
        self._class_count = len(joined_classes)
        joined_indexes = {name: index for index, name in enumerate(joined_classes)}
        self._new_indexes = np.array([joined_indexes[name] for name in own_classes], np.int64)
        self._index_table = np.append(self._new_indexes, NO_CLASS)  # -1 finds the last entry.
        table_size = ignore_value(len(own_classes)) + 1
        self._pixel_table = np.full(table_size, ignore_value(self._class_count), mask_type(self._class_count))
        if field == "segmentation":
            self._pixel_table[: len(own_classes)] = self._new_indexes

    def of_field(self, value: Any) -> Any:
        """The field as a sample has it."""
        return _RENUMBER[self.field](self, value)

    def of_labels(self, labels: np.ndarray) -> np.ndarray:
        """What `LoaderData.labels` gives."""
        return self._index_table[labels] if labels.ndim == 1 else self._of_multi_hot(labels)

    def _of_label(self, label: int) -> int:
        return int(self._index_table[label])

    def _of_multi_hot(self, rows: np.ndarray) -> np.ndarray:
        wider = np.zeros((*rows.shape[:-1], self._class_count), rows.dtype)
        wider[..., self._new_indexes] = rows
        return wider

    def _of_objects(self, objects: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {**objects, "labels": self._index_table[objects["labels"]]}

    def _of_mask(self, mask: np.ndarray) -> np.ndarray:
        return self._pixel_table[mask]


_RENUMBER: dict[str, Any] = {
    "label": ClassRenumbering._of_label,
    "labels": ClassRenumbering._of_multi_hot,
    "objects": ClassRenumbering._of_objects,
    "segmentation": ClassRenumbering._of_mask,
}
