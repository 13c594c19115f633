"""The public transforms that end a pipeline, and the refusal of one that lacks a stage."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.errors import UsageError
from shardwright.job import Job
from shardwright.transforms.label.labels import LabelChunks
from shardwright.transforms.label.relabel import RelabelChunks
from shardwright.transforms.library.lineage import Lineage, Work
from shardwright.transforms.library.stages import ONE_DIVISION, AssignLabels, AssignSplits
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.write.plan import PlanChunks
from shardwright.transforms.write.shards import WriteChunks

_WRITTEN_JOBS = "_shardwright_written_jobs"
_ADD_PREPARING = (
    "PrepareImages, which checks, resizes and encodes the images. "
    "Add PrepareImages(job) before WriteDataset or PlanShards."
)


class WriteDataset(JobTransform):
    """The end of a pipeline: `AssignLabels`, `AssignSplits`, `PlanShards` and `WriteShards` in one.

    Example:
        pipeline | ScanSource(job) | PrepareImages(job) | WriteDataset(job)
    """

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        job, lineage = self.job, Lineage.of(samples, self.job)
        _refuse_unprepared(lineage)
        if not lineage.some_passed(Work.DIVIDE):
            samples = samples | AssignLabels(job) | AssignSplits(job)
        return samples | PlanShards(job) | WriteShards(job)


class PlanShards(JobTransform):
    """Orders the samples, refuses duplicate ids and too many rejects, and groups samples by shard.

    What it gives is for `WriteShards` alone.
    """

    def expand(self, samples: beam.PCollection) -> Any:
        job, lineage = self.job, Lineage.of(samples, self.job)
        _refuse_unprepared(lineage)
        _refuse_undivided(lineage, job)
        _refuse_repeated_stages(lineage, job)
        chunks = lineage.chunks(samples) | beam.Map(_checked_as_prepared)
        findings = lineage.findings(job)
        if lineage.has_own_transforms():
            findings |= beam.Map(_reporting_own_transforms, job)
        whole = (chunks, findings) | beam.Flatten()
        if _has_checked_labels(lineage):
            return whole | RelabelChunks(job) | PlanChunks(job)
        labelled = whole | LabelChunks(job)
        if _divides_by_labels(job) and not lineage.some_passed(Work.LABEL):
            before, after = whole | "Before" >> TakeCensus(), labelled | "After" >> TakeCensus()
            labelled |= beam.Map(_checked_as_unchanged, AsSingleton(before), AsSingleton(after))
        return labelled | RelabelChunks(job) | PlanChunks(job)


class WriteShards(JobTransform):
    """Writes what `PlanShards` gives into the job's own folder, ready for `publish_job`."""

    def expand(self, planned: Any) -> beam.PCollection:
        if not isinstance(planned, dict):
            raise UsageError(
                "WriteShards takes what PlanShards gives. Add PlanShards(job) before it, "
                "or use WriteDataset(job)."
            )
        written = vars(planned["plan"].pipeline).setdefault(_WRITTEN_JOBS, set())
        if self.job.work in written:
            raise UsageError(
                "the pipeline writes one job twice, and only one part would be published. "
                "Flatten the branches first, or open a job for each."
            )
        written.add(self.job.work)
        return planned | WriteChunks(self.job)


def _refuse_unprepared(lineage: Lineage) -> None:
    if not lineage.some_passed(Work.PREPARE):
        raise UsageError(f"the pipeline has no {_ADD_PREPARING}")


def _checked_as_prepared(chunk: Chunk) -> Chunk:
    """Where branches join, the graph cannot tell from which a sample comes."""
    for sample in chunk.samples:
        if not sample.sha256:
            raise UsageError(f"{sample.source} came by a branch that has no {_ADD_PREPARING}")
    return chunk


def _refuse_undivided(lineage: Lineage, job: Job) -> None:
    divisions = [passage for passage in lineage.passed() if passage.work is Work.DIVIDE]
    if job.options.splits and not divisions:
        raise UsageError(
            "the job has splits=, of its own or from the version before, and the pipeline has no "
            "AssignSplits to divide train. Add AssignSplits(job) before PlanShards."
        )
    if divisions and (len(divisions) > 1 or not lineage.all_passed(Work.DIVIDE)):
        raise UsageError(ONE_DIVISION)


def _refuse_repeated_stages(lineage: Lineage, job: Job) -> None:
    jobs = [one.job for one in lineage.contributors(job) if one.job and one.work is Work.PREPARE]
    if len({repr(own.options.steps) for own in jobs if own.options.steps}) > 1:
        raise UsageError(
            "the pipeline has MapImages with different steps on two branches, and a recipe has one list of "
            "steps. Use one MapImages, with a step that tells the samples apart."
        )


def _has_checked_labels(lineage: Lineage) -> bool:
    """Whether they come from `AssignLabels`, through no transform that could change a label."""
    last = lineage.nearest[0]
    if lineage.is_direct and last.work is Work.DIVIDE:
        return _has_checked_labels(last.lineage)
    return lineage.is_direct and last.work is Work.LABEL


def _divides_by_labels(job: Job) -> bool:
    return bool(job.options.splits) and (job.options.stratify or job.options.group_by == "label")


def _checked_as_unchanged(chunk: Chunk, before: Census, after: Census) -> Chunk:
    if (before.tallies, before.split_sizes) != (after.tallies, after.split_sizes):
        raise UsageError(
            "the pipeline has no AssignLabels, so AssignSplits went by labels that cannot stand. "
            "Add AssignLabels(job) before AssignSplits."
        )
    return chunk


def _reporting_own_transforms(findings: Chunk, job: Job) -> Chunk:
    job.report_own_transforms()
    return findings
