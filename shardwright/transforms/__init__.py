"""The build's stages, for use in a Beam pipeline of your own. docs/beam.md shows how they join."""

from shardwright.dataset.sample import Sample
from shardwright.transforms.library.contents import arrays_of, pixels_of, with_arrays
from shardwright.transforms.library.stages import (
    AssignLabels,
    AssignSplits,
    MapImages,
    MapSamples,
    PrepareImages,
    ScanSource,
)
from shardwright.transforms.library.writing import PlanShards, WriteDataset, WriteShards

__all__ = [
    "AssignLabels",
    "AssignSplits",
    "MapImages",
    "MapSamples",
    "PlanShards",
    "PrepareImages",
    "Sample",
    "ScanSource",
    "WriteDataset",
    "WriteShards",
    "arrays_of",
    "pixels_of",
    "with_arrays",
]
