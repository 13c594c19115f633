"""The public transforms that give samples."""

from collections.abc import Callable

import apache_beam as beam

from shardwright.dataset.sample import Sample
from shardwright.errors import UsageError
from shardwright.job import Job
from shardwright.recipe.steps import as_json, is_built_in
from shardwright.steps.packing import pack
from shardwright.transforms.label.labels import LabelChunks
from shardwright.transforms.library.handover import map_samples
from shardwright.transforms.library.lineage import Lineage, Passage, Work
from shardwright.transforms.prepare.images import PrepareChunks
from shardwright.transforms.scan.fixes import ApplyFixes
from shardwright.transforms.scan.source import ScanChunks, applies_fixes
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.split.splits import SplitChunks


class ScanSource(JobTransform):
    """The start of a pipeline: gives the source's samples, with no image decoded."""

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        return Passage(Work.SCAN, self.job, start | ScanChunks(self.job), Lineage()).samples()


class MapSamples(beam.PTransform):
    """`beam.Map` and `beam.Filter` in one, at less cost for each sample.

    Args:
        function: Takes a `Sample`, and returns one, or None to leave it out.

    Example:
        samples | MapSamples(lambda sample: sample._replace(label=sample.label.lower()))
    """

    def __init__(self, function: Callable[[Sample], Sample | None]) -> None:
        super().__init__()
        self._function = function

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        lineage = Lineage.of(samples, None)
        mapped = lineage.chunks(samples) | beam.Map(map_samples, self._function)
        return Passage(Work.MAP, None, mapped, lineage).samples()


class MapImages(JobTransform):
    """Runs steps on the pixels, with one decode and one cache. What it gives is prepared.

    Args:
        job: What `open_job` gives.
        *steps: As for `shardwright.build(steps=)`.

    Example:
        samples | MapImages(job, sharp, each_object)
    """

    def __init__(self, job: Job, *steps: object) -> None:
        packed = tuple(map(pack, steps))
        if not packed:
            raise UsageError("MapImages was given no step. Give MapImages(job, step, ...).")
        if as_json(job.options.steps) and as_json(job.options.steps) != as_json(packed):
            raise UsageError(
                f"the job has the steps {', '.join(step.name for step in job.options.steps)}, and MapImages "
                "has others. Give them all to MapImages, or all to open_job."
            )
        super().__init__(job.with_steps((*packed, *filter(is_built_in, job.options.steps))))
        self._has_read_labels = applies_fixes(job)

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        lineage = Lineage.of(samples, self.job)
        if lineage.some_passed(Work.PREPARE):
            raise UsageError(
                "MapImages comes after PrepareImages or another MapImages, where the images are already "
                "resized and encoded. Give all steps to one MapImages(job, first, second), "
                "before PrepareImages."
            )
        chunks = lineage.chunks(samples)
        if not self._has_read_labels:
            chunks |= ApplyFixes(self.job)
        return Passage(Work.PREPARE, self.job, chunks | PrepareChunks(self.job), lineage).samples()


class PrepareImages(JobTransform):
    """Decodes each image that the cache lacks, runs the job's steps on it, and resizes and encodes it.

    Samples gain hashes and sizes. Those that have them, as from `MapImages`, pass through.
    """

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        lineage = Lineage.of(samples, self.job)
        if lineage.all_passed(Work.PREPARE):
            return samples
        chunks = lineage.chunks(samples)
        passing = chunks | "Prepared" >> beam.Map(_those, are_prepared=True)
        made = chunks | "Unprepared" >> beam.Map(_those, are_prepared=False) | PrepareChunks(self.job)
        return Passage(Work.PREPARE, self.job, (passing, made) | beam.Flatten(), lineage).samples()


def _those(chunk: Chunk, are_prepared: bool) -> Chunk:
    return Chunk([sample for sample in chunk.samples if bool(sample.sha256) == are_prepared])


class AssignLabels(JobTransform):
    """Sets aside a sample with no label in a labelled split, or with one outside the given classes."""

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        lineage = Lineage.of(samples, self.job)
        labelled = lineage.chunks(samples) | LabelChunks(self.job, lineage.findings(self.job))
        return Passage(Work.LABEL, self.job, labelled, lineage).samples()


class AssignSplits(JobTransform):
    """Divides `train` as `splits=` says, with all that comes of one image in one split.

    With no `splits=` it changes nothing.
    """

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        job, lineage = self.job, Lineage.of(samples, self.job)
        if not job.options.splits:
            return samples
        if lineage.some_passed(Work.DIVIDE):
            raise UsageError(ONE_DIVISION)
        chunks = lineage.chunks(samples)
        had_steps = any(passage.job and passage.job.options.steps for passage in lineage.passed())
        if not had_steps and not job.source.is_built:
            chunks |= beam.Map(_by_own_ids)
        return Passage(Work.DIVIDE, job, chunks | SplitChunks(job), lineage).samples()


ONE_DIVISION = (
    "AssignSplits must see all samples at once, to keep copies in one split. "
    "Flatten the branches first, and have one AssignSplits, or WriteDataset alone."
)


def _by_own_ids(chunk: Chunk) -> Chunk:
    """With no steps, equal images tie copies together. So a sample that was renamed goes by its new id."""
    return Chunk([sample._replace(parent=None) for sample in chunk.samples])
