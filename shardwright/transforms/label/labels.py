"""Label: set aside the samples whose labels cannot stand."""

from collections import defaultdict
from typing import NamedTuple

import apache_beam as beam

from shardwright.dataset.sample import Reject, Sample
from shardwright.features import Feature
from shardwright.job import Job
from shardwright.transforms.label.doubts import check_labels
from shardwright.transforms.label.readings import LabelReading, label_reading, with_labels_read
from shardwright.transforms.scan.fixes import has_fixes_to_check
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.class_lists import allowed_classes


class LabelRules(NamedTuple):
    required: dict[str, list[type[Feature]]]  # By split: the supervised features that some sample there has.
    classes: dict[type[Feature], frozenset[str]]  # Of the features that were given theirs.
    reading: LabelReading


def label_rules(census: Census, job: Job) -> LabelRules:
    # Fixes go by the labels as they are read, so where there are any, that has been done before them.
    reading = LabelReading() if has_fixes_to_check(job) else label_reading(census, job)
    required = defaultdict(list)
    for feature, split in census.tallies:
        if feature.supervised and (feature, split) not in reading.unlabelled:
            required[split].append(feature)
    # In order, since the first that a sample lacks goes into `rejected.jsonl`.
    for features in required.values():
        features.sort(key=lambda feature: feature.name)
    given = allowed_classes(census.tallied(), job)
    return LabelRules(
        dict(required), {feature: frozenset(names) for feature, names in given.items()}, reading
    )


def assign_labels(chunk: Chunk, rules: LabelRules) -> Chunk:
    result = chunk.without_samples()
    for sample in chunk.samples:
        sample = with_labels_read(sample, rules.reading)
        if fault := _fault_of(sample, rules):
            result.rejects.append(Reject(sample.source, fault))
        else:
            result.samples.append(sample)
    # An unchanged chunk need not be serialised again.
    return chunk if result.samples == chunk.samples else result


def _fault_of(sample: Sample, rules: LabelRules) -> str | None:
    values = sample.features()
    for feature in rules.required.get(sample.split, ()):
        if feature not in values:
            return f"no {feature.name}, though others in {sample.split} have one"
        if feature in rules.classes:
            for name in feature.tally(values[feature]):
                if name not in rules.classes[feature]:
                    return f"the label {name!r} is not among the classes"
    return None


class LabelChunks(JobTransform):
    """Sets aside a sample with no label in a labelled split, or with one outside the given classes.

    `findings` has the rejects and notes of earlier stages, where the chunks do not carry them.
    """

    def __init__(self, job: Job, findings: beam.PCollection | None = None) -> None:
        super().__init__(job)
        self._findings = findings

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        known = chunks if self._findings is None else (chunks, self._findings) | beam.Flatten()
        rules = known | TakeCensus() | beam.Map(check_labels, self.job) | beam.Map(label_rules, self.job)
        return chunks | beam.Map(assign_labels, beam.pvalue.AsSingleton(rules))
