"""The build's steps, for use in a Beam pipeline of your own. docs/architecture.md shows how they join."""

from shardwright.dataset.sample import Sample
from shardwright.transforms.custom import MapSamples
from shardwright.transforms.images import PrepareImages
from shardwright.transforms.labels import AssignLabels
from shardwright.transforms.plan import PlanShards
from shardwright.transforms.scan import ScanSource
from shardwright.transforms.shards import WriteShards
from shardwright.transforms.splits import AssignSplits

__all__ = [
    "AssignLabels",
    "AssignSplits",
    "MapSamples",
    "PlanShards",
    "PrepareImages",
    "Sample",
    "ScanSource",
    "WriteShards",
]
