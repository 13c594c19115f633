"""Label: set aside the samples whose labels cannot stand."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import apache_beam as beam

from shardwright.dataset.layout import split_rank
from shardwright.dataset.sample import NoteKind, Reject, Sample
from shardwright.errors import DataError
from shardwright.features import Feature
from shardwright.features.label import Label
from shardwright.features.labels import Labels
from shardwright.features.objects import Objects
from shardwright.features.target import Target
from shardwright.job import Job
from shardwright.sources.request import NO_LABEL
from shardwright.transforms.label import doubts
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.class_lists import allowed_classes


class LabelRules(NamedTuple):
    required: dict[str, list[type[Feature]]]  # By split: the supervised features that some sample there has.
    classes: dict[type[Feature], frozenset[str]]  # Of the features that were given theirs.


def check_labels(census: Census, job: Job) -> Census:
    """Refuses flags that came to nothing, and labels that seem to be no classes."""
    options = job.options
    tallied = census.tallied()
    # With no samples, or with rejects that may have had the values, the rejects say more.
    if census.num_samples > census.num_rejects:
        if options.target_field and Target not in tallied:
            raise DataError(
                f"--target-field {','.join(options.target_field)}: no sample has a number there, in SOURCE "
                f"read as {job.source.kind}. Choose another field, or leave the flag out."
            )
        if options.objects_field not in (None, NO_LABEL) and Objects not in tallied:
            raise DataError(
                f"--objects-field {options.objects_field}: no sample has that field, in SOURCE read as "
                f"{job.source.kind}. Choose another field, or leave the flag out."
            )
        if options.multi_label and not tallied.get(Labels) and not job.classes:
            raise DataError(
                f"several labels an image were asked for, and no sample has any, in SOURCE read as "
                f"{job.source.kind}. Choose their field with --label-field, or leave the flag out."
            )
    fields = [note.text for note in census.notes if note.kind == NoteKind.FIELD and note.role == Label.name]
    # Folders' names and lists of classes were chosen to be classes.
    if fields and job.classes is None and not options.literal_labels:
        counts: Counter[str] = Counter()
        for (feature, _), of_split in census.tallies.items():
            if feature in (Label, Labels):
                counts.update(of_split)
        if Label in tallied:
            doubts.refuse_measurements(counts, min(fields), job.request)
        if options.label_separator is None:
            doubts.refuse_joined_tags(counts, min(fields), job.request)
    return census


def label_rules(census: Census, job: Job) -> LabelRules:
    required = defaultdict(list)
    for feature, split in census.tallies:
        if feature.supervised:
            required[split].append(feature)
    # In order, since the first that a sample lacks goes into `rejected.jsonl`.
    for features in required.values():
        features.sort(key=lambda feature: feature.name)
    given = allowed_classes(census.tallied(), job)
    return LabelRules(dict(required), {feature: frozenset(names) for feature, names in given.items()})


def assign_labels(chunk: Chunk, rules: LabelRules) -> Chunk:
    result = chunk.without_samples()
    for sample in chunk.samples:
        if fault := _fault_of(sample, rules):
            result.rejects.append(Reject(sample.source, fault))
        else:
            result.samples.append(sample)
    # An unchanged chunk need not be serialised again.
    return chunk if len(result.samples) == len(chunk.samples) else result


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


class AssignLabels(JobTransform):
    """Sets aside a sample with no label in a labelled split, or with one outside the given classes."""

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        rules = chunks | TakeCensus() | beam.Map(check_labels, self.job) | beam.Map(label_rules, self.job)
        return chunks | beam.Map(assign_labels, beam.pvalue.AsSingleton(rules))


def split_label_warnings(census: Census) -> Iterator[str]:
    """One for each split that lacks what another is labelled with, or that shares no class with it."""
    splits = sorted(census.split_sizes, key=split_rank)
    supervised = {feature for feature, _ in census.tallies if feature.supervised}
    for feature in sorted(supervised, key=lambda feature: feature.name):
        labelled = [split for split in splits if (feature, split) in census.tallies]
        for split in splits if labelled else ():
            first = labelled[0]
            if split not in labelled:
                yield (
                    f"no sample in {split} has its {feature.name}, though those in {first} do; "
                    "if a file holds them, give it with --labels"
                )
            elif feature is Label and census.tallies[feature, first].keys().isdisjoint(
                census.tallies[feature, split]
            ):
                example = min(census.tallies[feature, split])
                yield f"{split} shares no class with {first}: it has others, such as {example!r}"
