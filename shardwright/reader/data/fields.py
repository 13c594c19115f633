"""Which of a dataset's fields a loader gives besides the image, and their values."""

import copy
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from shardwright.dataset.index import LABEL_COLUMN, Index, SampleLocation, stored_to_source
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.schema import ID
from shardwright.errors import UsageError
from shardwright.features import Column, ColumnType, Feature, Values
from shardwright.features.spatial.to_source import TO_SOURCE, chained, matrix_back, unpacked
from shardwright.geometry import View
from shardwright.outputs import Output
from shardwright.reader.data import structure
from shardwright.reader.data.spatial import SpatialFields, with_keypoint_pairs


class FieldChoice:
    """The fields of the supervised features, the id, and the further fields that were asked for by name."""

    def __init__(
        self,
        dataset: Manifest,
        split: str,
        output: Output,
        further_names: Iterable[str],
        folder: str,
        keypoint_pairs: Any,
    ) -> None:
        schema = self._schema = dataset.schema
        self._output = output
        self._recipe = dataset.recipe
        features = with_keypoint_pairs(schema.features, keypoint_pairs, dataset.name)
        self.supervised_features = [feature for feature in features if feature.supervised]
        lacks = dataset.splits[split].lacks
        lacking = [feature for feature in features if feature.name in lacks and not feature.shows_absence]
        self.lacking = {
            name: f"the split {split!r} of {dataset.name} has no {feature.name}"
            for feature in lacking
            for name in (feature.name, *SpatialFields.offered_by([feature]).keys() - {TO_SOURCE})
        }
        features = [feature for feature in features if feature not in lacking]

        asked = [further_names] if isinstance(further_names, str) else list(further_names)
        features_by_field = {
            column.name: feature
            for feature in features
            if not feature.supervised
            for column in feature.field_columns()
        }
        offered = {column.name: [column] for column in _field_columns(features_by_field.values())}
        offered |= {
            name: columns
            for name, columns in SpatialFields.offered_by(features).items()
            if name not in offered
        }
        unasked = {column.name for column in _field_columns(features) if column.is_further_image}
        asked = [name for name in asked if name not in unasked]
        for name in asked:
            if name in self.lacking:
                raise UsageError(f"{self.lacking[name]}. Leave {name!r} out of fields=.")
            if name not in offered:
                raise UsageError(f"{folder} has no further field {name!r}. Choose from {list(offered)}.")

        further_features = [features_by_field[name] for name in asked if name in features_by_field]
        given = [feature for feature in features if feature.supervised or feature in further_features]
        self.spatial = SpatialFields.of(given, [name for name in asked if name not in features_by_field])
        self.columns = [
            *_field_columns(feature for feature in given if feature.supervised),
            Column(ID, ColumnType.TEXT),
            *(column for name in asked for column in offered[name]),
        ]
        self._names = list(dict.fromkeys(column.group or column.name for column in self.columns))
        self._text_lists = text_list_names(self.columns)
        self._has_annotations = bool(schema.annotation_features)

        self._plain_features = [feature for feature in given if not feature.is_spatial]
        in_index = {LABEL_COLUMN, *(column.name for column in schema.annotation_columns)}
        needed = {column.name for feature in self._plain_features for column in feature.columns()}
        self._is_all_in_index = needed <= in_index

    @property
    def needs_record(self) -> bool:
        """Whether `stored_values` needs a sample's whole record. If not, only its image is read."""
        return self.spatial.needs_record or not self._is_all_in_index

    def for_a_crop(self, gives_masks: bool) -> "FieldChoice":
        changed = copy.copy(self)
        changed.spatial = self.spatial.for_a_crop(gives_masks)
        return changed

    def stored_values(self, location: SampleLocation, record: Any) -> Values:
        """What the index holds of a sample and, if it is needed, the record. Damage is a `ValueError`."""
        stored = {LABEL_COLUMN: location.label}
        if self._has_annotations:
            stored |= json.loads(location.annotations_json or b"{}")
        if self.needs_record:
            stored |= self._output.decode(record, self._schema)
        return stored

    def in_view(self, stored: Values, location: SampleLocation, view: View) -> dict[str, Any]:
        """A sample's fields, in the order of `columns`. Damage is a `ValueError`."""
        offered: dict[str, Any] = {ID: location.id}
        for feature in self._plain_features:
            offered |= feature.to_fields(stored)
        if self.spatial.features:
            offered |= self.spatial.in_view(stored, (location.width, location.height), view)
        if self.spatial.gives_to_source:
            from_stored = unpacked(stored_to_source(location, stored, self._recipe))
            offered[TO_SOURCE] = chained(from_stored, matrix_back(view))
        fields = {name: offered[name] for name in self._names}
        return structure.with_text_lists(fields, self._text_lists) if self._text_lists else fields


def labels_in(index: Index, feature: Feature) -> np.ndarray:
    """One shard's part of `LoaderData.labels`."""
    if feature.name == LABEL_COLUMN:
        return index.rows["label"].astype(np.int64)
    class_indexes = {name: number for number, name in enumerate(feature.class_names())}
    has_class = np.zeros((len(index), len(class_indexes)), bool)
    for position, row in enumerate(has_class):
        value = feature.from_index(index[position].values())
        if value is not None:
            row[[class_indexes[str(name)] for name in feature.tally(value)]] = True
    return has_class


def text_list_names(columns: Sequence[Column]) -> list[str]:
    """The fields that are a list of any number of texts."""
    return [column.name for column in columns if column.type is ColumnType.TEXT and column.ragged]


def _field_columns(features: Iterable[Feature]) -> list[Column]:
    return [column for feature in features for column in feature.field_columns()]
