"""The build's steps, for use in a Beam pipeline of your own. docs/architecture.md shows how they join."""

from shardwright.dataset.sample import Sample
from shardwright.transforms.custom import MapSamples
from shardwright.transforms.label.labels import AssignLabels
from shardwright.transforms.prepare.images import PrepareImages
from shardwright.transforms.scan.source import ScanSource
from shardwright.transforms.split.splits import AssignSplits
from shardwright.transforms.write.plan import PlanShards
from shardwright.transforms.write.shards import WriteShards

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
