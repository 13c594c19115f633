"""Which of a dataset's fields a loader gives besides the image, and their values."""

import copy
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from shardwright.dataset.index import Index, SampleLocation
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.schema import ID
from shardwright.errors import UsageError
from shardwright.features import Column, ColumnType, Feature, Values
from shardwright.features.label import Label
from shardwright.geometry import View
from shardwright.outputs import Output
from shardwright.reader.data import structure
from shardwright.reader.data.spatial import SpatialFields


class FieldChoice:
    """The fields of the supervised features, the id, and the further fields that were asked for by name."""

    def __init__(
        self,
        dataset: Manifest,
        output: Output,
        further_names: Iterable[str],
        folder: str,
        keypoint_pairs: Any,
    ) -> None:
        schema = self._schema = dataset.schema
        self._output = output
        asked = [further_names] if isinstance(further_names, str) else list(further_names)
        features_by_field = {
            column.name: feature
            for feature in schema.features
            if not feature.supervised
            for column in feature.field_columns()
        }
        offered = {column.name: [column] for column in _field_columns(features_by_field.values())}
        offered |= {
            name: columns
            for name, columns in SpatialFields.offered_by(dataset).items()
            if name not in offered
        }
        for name in asked:
            if name not in offered:
                raise UsageError(f"{folder} has no further field {name!r}. Choose from {list(offered)}.")

        self.spatial = SpatialFields(
            dataset, [name for name in asked if name not in features_by_field], keypoint_pairs
        )
        self.supervised_columns = _field_columns(schema.supervised)
        self.columns = [
            *self.supervised_columns,
            Column(ID, ColumnType.TEXT),
            *(column for name in asked for column in offered[name]),
        ]
        self._names = list(dict.fromkeys(column.group or column.name for column in self.columns))
        self._text_lists = text_list_names(self.columns)
        self._has_annotations = bool(schema.annotation_features)

        further_features = [features_by_field[name] for name in asked if name in features_by_field]
        self._plain_features = [
            feature
            for feature in schema.features
            if feature.name not in self.spatial.names and (feature.supervised or feature in further_features)
        ]
        in_index = {Label.name, *(column.name for column in schema.annotation_columns)}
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
        stored = {Label.name: location.label}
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
        if self.spatial.names:
            offered |= self.spatial.in_view(stored, location, view)
        fields = {name: offered[name] for name in self._names}
        return structure.with_text_lists(fields, self._text_lists) if self._text_lists else fields


def labels_in(index: Index, feature: Feature) -> np.ndarray:
    """One shard's part of `LoaderData.labels`."""
    if isinstance(feature, Label):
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
