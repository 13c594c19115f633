"""What labels mean once all splits are seen: that a split has none, or that two spellings are one class."""

import dataclasses
from collections import Counter, defaultdict
from typing import Any

from shardwright.dataset.layout import split_rank
from shardwright.dataset.sample import Sample
from shardwright.features import Feature
from shardwright.features.base import FeatureWithClasses
from shardwright.features.class_changes import ClassChanges
from shardwright.job import Job
from shardwright.transforms.shared.census import Census
from shardwright.transforms.shared.class_lists import source_classes

_NO_LABEL = frozenset({"-1", "-1.0"})

_BySplit = dict[str, Counter[Any]]


@dataclasses.dataclass
class LabelReading:
    unlabelled: set[tuple[type[Feature], str]] = dataclasses.field(default_factory=set)  # With the split.
    spellings: dict[type[FeatureWithClasses], ClassChanges] = dataclasses.field(default_factory=dict)


def label_reading(census: Census, job: Job) -> LabelReading:
    by_feature: defaultdict[type[Feature], _BySplit] = defaultdict(dict)
    for feature, split in sorted(census.tallies, key=lambda pair: split_rank(pair[1])):
        by_feature[feature][split] = census.tallies[feature, split]
    lists = source_classes(by_feature, job)
    reading = LabelReading()
    for feature, by_split in by_feature.items():
        if feature.empty_may_be_missing and any(by_split.values()):
            reading.unlabelled |= {(feature, split) for split, counts in by_split.items() if not counts}
        if job.options.literal_labels or not issubclass(feature, FeatureWithClasses):
            continue
        listed = {*lists.get(feature, ()), *feature.listed_classes(census.traits_of(feature))}
        renamed = dict(job.fixes.classes.renames).keys()
        if not feature.is_spatial and _NO_LABEL.isdisjoint(listed | renamed):
            reading.unlabelled |= {(feature, split) for split in _marked_unlabelled(by_split)}
        if renames := _one_spelling(feature, by_split, listed, job):
            reading.spellings[feature] = ClassChanges(renames)
    return reading


def with_labels_read(sample: Sample, reading: LabelReading) -> Sample:
    if not reading.unlabelled and not reading.spellings:
        return sample
    values = sample.features()
    changed: dict[type[Feature], Any] = {
        feature: feature.with_classes_changed(values[feature], changes)
        for feature, changes in reading.spellings.items()
        if feature in values
        and any(changes.new_name(str(name)) != name for name in feature.tally(values[feature]))
    }
    changed |= {feature: None for feature in values if (feature, sample.split) in reading.unlabelled}
    return sample.with_values(changed) if changed else sample


def _marked_unlabelled(by_split: _BySplit) -> list[str]:
    """The splits that have only -1, unless that is a class among others, or all that the dataset has."""
    marked = [split for split, counts in by_split.items() if counts and counts.keys() <= _NO_LABEL]
    others = {name for split, counts in by_split.items() if split not in marked for name in counts}
    return marked if others and others.isdisjoint(_NO_LABEL) else []


def _one_spelling(
    feature: type[Feature], by_split: _BySplit, listed: set[str], job: Job
) -> tuple[tuple[str, str], ...]:
    """Renames for the classes that differ only in case, where no split and no list has both."""
    uses = defaultdict(list)
    for split, counts in by_split.items():
        for name in counts:
            uses[name.casefold()].append((split, name))
    changes = job.fixes.classes
    renamed = dict(changes.renames)
    earlier = set(job.earlier.classes.get(feature.name, ()) if job.earlier else ())
    renames = []
    for pairs in uses.values():
        names = list(dict.fromkeys(name for _, name in pairs))  # The first split's comes first.
        if len(names) == 1 or len(dict(pairs)) < len(pairs) or len(listed.intersection(names)) > 1:
            continue
        chosen = max(names, key=lambda name: (name in listed, name in changes.kept, name in earlier))
        renames += [(name, chosen) for name in names if name != chosen and name not in renamed]
    return tuple(sorted(renames))
