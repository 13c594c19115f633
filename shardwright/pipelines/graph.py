"""The build's pipeline, the same on every runner."""

import apache_beam as beam

from shardwright.job import Job
from shardwright.recipe.steps import changing_samples, is_built_in
from shardwright.transforms.early_checks import CheckFlagsAndPrepareChunks
from shardwright.transforms.label.labels import LabelChunks
from shardwright.transforms.label.relabel import RelabelChunks
from shardwright.transforms.prepare.images import PrepareChunks
from shardwright.transforms.scan.source import ScanChunks
from shardwright.transforms.split.splits import SplitChunks
from shardwright.transforms.write.overview import SaveOverview
from shardwright.transforms.write.plan import PlanChunks
from shardwright.transforms.write.shards import WriteChunks


def add_build_steps(pipeline: beam.Pipeline, job: Job) -> None:
    scanned = pipeline | ScanChunks(job)  # Chunks of Samples that point into the source
    if job.options.dry_run and changing_samples(job.options.steps):  # They may make the labels or groups.
        _ = scanned | SaveOverview(job)
        return
    if job.options.dry_run:
        _ = scanned | LabelChunks(job) | SplitChunks(job) | RelabelChunks(job) | SaveOverview(job)
        return
    prepare = CheckFlagsAndPrepareChunks if all(map(is_built_in, job.options.steps)) else PrepareChunks
    _ = (
        scanned
        | prepare(job)  # Chunks of Samples that point into packs, or at kept originals
        | LabelChunks(job)
        | SplitChunks(job)
        | RelabelChunks(job)
        | PlanChunks(job)  # One ShardPlan, and a (key, Chunk) for each shard
        | WriteChunks(job)
    )
