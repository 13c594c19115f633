"""What a sample may have besides its image and its id: one file for each kind. `base.py` is the interface."""

from shardwright.common.plugins import named_subclasses
from shardwright.features.base import Feature
from shardwright.features.column import Column, ColumnType, Values

__all__ = ["Column", "ColumnType", "Feature", "Values", "feature_types"]


def feature_types() -> dict[str, type[Feature]]:
    """Every feature that is defined, by its name."""
    return named_subclasses(Feature, __name__)
