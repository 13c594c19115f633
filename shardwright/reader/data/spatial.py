"""The fields that lie on the image, and so move with it: those of spatial features, and `to_source`."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from shardwright.errors import UsageError
from shardwright.features import Column, ColumnType, Feature, Values
from shardwright.features.spatial.base import SpatialFeature
from shardwright.features.spatial.to_source import TO_SOURCE, chained, matrix_back
from shardwright.geometry import SizeWH, View

TO_SOURCE_COLUMN = Column(TO_SOURCE, ColumnType.FLOAT, (2, 3))


@dataclasses.dataclass(frozen=True)
class SpatialFields:
    """Those that one loader gives."""

    features: tuple[SpatialFeature, ...] = ()
    gives_to_source: bool = False
    asked: frozenset[str] = frozenset()  # The features whose further fields were asked for, by name.
    is_cropped: bool = False  # Further fields are read even if unasked, since a crop judges by them.
    lends_further: bool = False  # They are also given, for a crop that comes after the decode.

    @classmethod
    def of(cls, features: Sequence[Feature], further_names: Collection[str]) -> Self:
        spatial = _spatial_among(features)
        asked = [feature.name for feature in spatial if feature.further_fields().keys() & set(further_names)]
        return cls(spatial, TO_SOURCE in further_names, frozenset(asked))

    @staticmethod
    def offered_by(features: Sequence[Feature]) -> dict[str, list[Column]]:
        """What `fields=` can ask for."""
        offered = {TO_SOURCE: [TO_SOURCE_COLUMN]}
        for feature in _spatial_among(features):
            offered |= feature.further_fields()
        return offered

    @cached_property
    def names(self) -> list[str]:
        own = [name for feature in self.features for name in feature.field_names()]
        return own + [TO_SOURCE] * self.gives_to_source

    @cached_property
    def has_unasked_fields(self) -> bool:
        return any(feature.further_fields() for feature in self.features if feature.name not in self.asked)

    @cached_property
    def needs_record(self) -> bool:
        if self.asked or (self.is_cropped and self.has_unasked_fields):
            return True
        in_index = {column.name for feature in self.features for column in feature.index_columns}
        return any(column.name not in in_index for one in self.features for column in one.field_columns())

    @cached_property
    def unmirrorable(self) -> dict[str, str]:
        return {name: why for feature in self.features for name, why in feature.unmirrorable().items()}

    def with_features(self, features: Sequence[Feature]) -> Self:
        """With other instances of the same features."""
        names = {feature.name for feature in self.features}
        own = [feature for feature in features if feature.name in names]
        return dataclasses.replace(self, features=_spatial_among(own))

    def for_a_crop(self, lends_further: bool) -> Self:
        return dataclasses.replace(self, is_cropped=True, lends_further=self.lends_further or lends_further)

    def in_view(self, stored: Values, size_wh: SizeWH, view: View) -> dict[str, Any]:
        """The features' fields in a view of the stored image. Damage is a `ValueError`."""
        fields: dict[str, Any] = {}
        for feature in self.features:
            with_further = self.lends_further or feature.name in self.asked
            fields |= feature.fields_in_view(stored, size_wh, view, with_further)
        return fields

    def move(self, sample: Any, view: View) -> Any:
        """A decoded sample, with those of these fields that it still has under a further view."""
        if isinstance(sample, tuple) and any(map(self._may_lie_on_the_image, sample[1:])):
            raise UsageError(
                f"a map has made tuples of the samples, so {' and '.join(self.names)} cannot be found to "
                "move with the image. Resize, crop and flip before that map."
            )
        if not isinstance(sample, Mapping):
            return sample
        moved = dict(sample)
        for feature in self.features:
            moved |= feature.moved_fields(sample, view)
        if self.gives_to_source and TO_SOURCE in sample:
            moved[TO_SOURCE] = chained(np.asarray(sample[TO_SOURCE]), matrix_back(view))
        return moved

    def without_lent(self, sample: dict[str, Any]) -> dict[str, Any]:
        """Without the further fields that were given only for a crop."""
        result = dict(sample)
        for feature in self.features:
            lent = {column.member for columns in feature.further_fields().values() for column in columns}
            if lent and feature.name not in self.asked:
                result[feature.name] = {
                    name: rows for name, rows in sample[feature.name].items() if name not in lent
                }
        return result

    def _may_lie_on_the_image(self, value: Any) -> bool:
        if isinstance(value, Mapping) or getattr(value, "ndim", 0) >= 2:
            return True
        columns = (column for feature in self.features for column in feature.field_columns())
        return any(getattr(value, "shape", None) == column.shape for column in columns if not column.group)


def with_keypoint_pairs(features: Sequence[Feature], pairs: Any, dataset_name: str) -> list[Feature]:
    if pairs is None:
        return list(features)
    paired = {feature.name: feature.with_keypoint_pairs(pairs) for feature in _spatial_among(features)}
    if not any(paired.values()):
        raise UsageError(f"{dataset_name} has no keypoints. Leave keypoint_pairs out.")
    return [paired.get(feature.name) or feature for feature in features]


def _spatial_among(features: Sequence[Feature]) -> tuple[SpatialFeature, ...]:
    return tuple(feature for feature in features if isinstance(feature, SpatialFeature))
