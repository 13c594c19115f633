"""Refuses flags that do not fit the source once it is scanned, and before any image is read."""

from collections.abc import Sequence

import apache_beam as beam

from shardwright.errors import DataError
from shardwright.job import Job
from shardwright.transforms.label.doubts import check_labels
from shardwright.transforms.prepare.images import PrepareChunks
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.class_lists import allowed_classes
from shardwright.transforms.split.splits import check_splits, ungrouped_samples


def check_flags(census: Census, job: Job, ungrouped: Sequence[tuple[str, int]] = ()) -> Census:
    check_splits(census, job)
    check_labels(census, job)
    _check_class_list(census, job)
    # A few that lack the field may yet be set aside for another reason.
    if sum(count for _, count in ungrouped) > job.options.error_budget(
        census.num_samples + census.num_rejects
    ):
        first_error, _ = min(ungrouped)
        raise DataError(first_error)
    return census


def _check_class_list(census: Census, job: Job) -> None:
    if not job.options.classes:
        return
    tallied = census.tallied()
    for feature, classes in allowed_classes(tallied, job).items():
        if classes and tallied[feature] and tallied[feature].isdisjoint(classes):
            raise DataError(
                f"--classes {job.options.classes} lists no label that a sample has. It starts with "
                f"{classes[0]!r}, and the label {min(tallied[feature])!r} is not among the classes. "
                "Spell them as SOURCE does, or leave the flag out."
            )


class CheckFlagsAndPrepareChunks(PrepareChunks):
    """For a pipeline with no steps of a user's own, which could add later what the flags ask for."""

    def _census(self, chunks: beam.PCollection) -> beam.PCollection:
        side_inputs = []
        if self.job.options.has_groups:
            side_inputs.append(beam.pvalue.AsList(chunks | beam.FlatMap(ungrouped_samples, self.job.options)))
        return chunks | TakeCensus() | beam.Map(check_flags, self.job, *side_inputs)
