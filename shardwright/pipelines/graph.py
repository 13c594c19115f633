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
from shardwright.transforms.early_checks import CheckFlagsAndPrepareImages
from shardwright.transforms.write.overview import SaveOverview


def add_build_steps(pipeline: beam.Pipeline, job: Job) -> None:
    scanned = pipeline | ScanSource(job)  # Chunks of Samples that point into the source
    if job.options.dry_run and job.options.steps:  # They may make the labels or the groups.
        _ = scanned | SaveOverview(job)
        return
    if job.options.dry_run:
        _ = scanned | AssignLabels(job) | AssignSplits(job) | SaveOverview(job)
        return
    prepare = PrepareImages if job.options.steps else CheckFlagsAndPrepareImages
    _ = (
        scanned
        | prepare(job)  # Chunks of Samples that point into packs, or at kept originals
        | AssignLabels(job)
        | AssignSplits(job)
        | PlanShards(job)  # One ShardPlan, and a (key, Chunk) for each shard
        | WriteShards(job)
    )
