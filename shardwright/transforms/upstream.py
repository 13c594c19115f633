"""What a pipeline has done before a step. A pipeline of one's own may lack steps, or have others between."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.pipeline import AppliedPTransform

from shardwright.errors import UsageError
from shardwright.job import Job
from shardwright.transforms.chunks import JobTransform
from shardwright.transforms.images import PrepareImages
from shardwright.transforms.labels import AssignLabels
from shardwright.transforms.scan import ScanSource
from shardwright.transforms.splits import AssignSplits


def refuse_missing_steps(chunks: beam.PCollection, job: Job) -> None:
    """The recipe would claim what no step has done."""
    steps = list(_steps_before(chunks))

    def has(step_type: type[JobTransform]) -> bool:
        return any(isinstance(step, step_type) for step in steps)

    if has(ScanSource) and not has(PrepareImages):
        raise UsageError(
            "the pipeline has no PrepareImages, which checks, resizes and encodes the images. "
            "Add PrepareImages(job) before PlanShards."
        )
    if job.options.splits and not has(AssignSplits):
        raise UsageError(
            "the job has splits=, of its own or from the version before, and the pipeline has no "
            "AssignSplits to divide train. Add AssignSplits(job) before PlanShards."
        )


def has_checked_labels(chunks: beam.PCollection) -> bool:
    """Whether they come from `AssignLabels`, through no step that could change a label."""
    step = _step_that_made(chunks)
    while isinstance(step.transform, AssignSplits):
        step = _step_that_made(step.inputs[0])
    return isinstance(step.transform, AssignLabels)


def _steps_before(chunks: beam.PCollection) -> Iterator[beam.PTransform]:
    waiting, seen = [chunks], set()
    while waiting:
        step = _step_that_made(waiting.pop())
        if step not in seen:
            seen.add(step)
            yield step.transform
            waiting += [each for each in step.inputs if isinstance(each, beam.PCollection)]


def _step_that_made(collection: beam.PCollection) -> AppliedPTransform:
    """One of our steps counts as a whole, with all that is inside it."""
    step = node = collection.producer
    while node is not None:
        if isinstance(node.transform, JobTransform):
            step = node
        node = node.parent
    return step
