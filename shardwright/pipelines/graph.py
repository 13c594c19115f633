"""The build's pipeline, the same on every runner."""

import apache_beam as beam

from shardwright.job import Job
from shardwright.transforms import (
    AssignLabels,
    AssignSplits,
    PlanShards,
    PrepareImages,
    ScanSource,
    WriteShards,
)
from shardwright.transforms.survey import Survey


def wire(pipeline: beam.Pipeline, job: Job) -> None:
    scanned = pipeline | ScanSource(job)  # Chunks of Samples that point into the source
    if job.options.dry_run:
        _ = scanned | AssignLabels(job) | AssignSplits(job) | Survey(job)
        return
    _ = (
        scanned
        | PrepareImages(job)  # Chunks of Samples that point into packs, or at kept originals
        | AssignLabels(job)
        | AssignSplits(job)
        | PlanShards(job)  # One Plan, and (shard, Chunk)
        | WriteShards(job)
    )
