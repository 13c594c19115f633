"""The layout of a record. Whatever writes, reads or checks one takes it from `Schema.columns`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shardwright.features import Column, ColumnType, Feature, feature_types
from shardwright.features.arrays import Arrays
from shardwright.features.companions import Companions
from shardwright.features.label import Label
from shardwright.features.meta import Meta
from shardwright.features.spatial.base import SpatialFeature

IMAGE = "image"
ID = "id"
IMAGE_EXTENSIONS = {"jpeg": "jpg", "png": "png"}

_NOT_ANNOTATIONS = (Label, Meta, Companions, Arrays)


class UnknownFeatureError(LookupError):
    """A manifest names a feature that no class defines."""


@dataclass(frozen=True)
class Schema:
    """What every sample of a dataset has."""

    encoding: str  # Of the images: "jpeg" or "png".
    shape_hw: tuple[int, int] | None = None  # Where the recipe gives all images the same.
    features: tuple[Feature, ...] = ()  # In order: see `in_order`.

    @cached_property
    def columns(self) -> list[Column]:
        """The image, the id, and then each feature's columns."""
        height, width = self.shape_hw or (None, None)
        image = Column(IMAGE, ColumnType.IMAGE, (height, width, 3), extension=IMAGE_EXTENSIONS[self.encoding])
        return [image, Column(ID, ColumnType.TEXT), *self.feature_columns]

    @cached_property
    def feature_columns(self) -> list[Column]:
        return [column for feature in self.features for column in feature.columns()]

    @cached_property
    def box_columns(self) -> list[Column]:
        return [column for column in self.columns if column.type is ColumnType.BOX]

    @cached_property
    def array_columns(self) -> list[Column]:
        return [column for column in self.columns if column.type is ColumnType.ARRAY]

    @cached_property
    def annotation_columns(self) -> list[Column]:
        """The columns of which the index has a copy among a sample's annotations."""
        return [column for feature in self.annotation_features for column in feature.index_columns]

    @cached_property
    def annotation_features(self) -> list[Feature]:
        """A sample's annotations in the index are what their `to_index` gives."""
        return [feature for feature in self.features if not isinstance(feature, _NOT_ANNOTATIONS)]

    @cached_property
    def indexed_features(self) -> list[Feature]:
        """The features whose `from_index` gives a value, or a summary of it."""
        in_index = {Label.name, *(column.name for column in self.annotation_columns)}
        return [
            feature
            for feature in self.features
            if feature.is_spatial or all(column.name in in_index for column in feature.columns())
        ]

    @property
    def supervised(self) -> list[Feature]:
        """The features that models learn to predict."""
        return [feature for feature in self.features if feature.supervised]

    @property
    def spatial(self) -> list[SpatialFeature]:
        """The features that lie on the image."""
        return [feature for feature in self.features if isinstance(feature, SpatialFeature)]

    @property
    def class_feature(self) -> Feature | None:
        """The feature whose classes are the dataset's."""
        return next((feature for feature in self.features if feature.has_classes), None)

    @property
    def classes(self) -> list[str]:
        return list(self.class_feature.class_names()) if self.class_feature else []

    @property
    def companion_extensions(self) -> list[str]:
        return [
            extension
            for feature in self.features
            if isinstance(feature, Companions)
            for extension in feature.extensions
        ]

    def has(self, feature_type: type[Feature]) -> bool:
        return any(isinstance(feature, feature_type) for feature in self.features)

    def to_json(self) -> dict[str, Any]:
        """The manifest's `schema`."""
        return {
            "encoding": self.encoding,
            "shape": list(self.shape_hw) if self.shape_hw else None,
            "meta": self.has(Meta),
            "companions": self.companion_extensions,
            "features": {feature.name: feature.to_json() for feature in self.features},
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Schema":
        features: list[Feature] = []
        known = feature_types()
        for name, settings in document["features"].items():
            if name not in known:
                raise UnknownFeatureError(name)
            features.append(known[name].from_json(settings))
        shape_hw = None
        if document["shape"]:
            height, width = document["shape"]
            shape_hw = height, width
        return cls(document["encoding"], shape_hw, tuple(features))


def in_order(features: Sequence[Feature]) -> tuple[Feature, ...]:
    """Features in the order in which a schema holds them."""
    return tuple(sorted(features, key=lambda feature: (feature.rank, feature.name)))
