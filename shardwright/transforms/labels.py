"""Label: set aside samples whose label cannot stand, and put the classes in order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import apache_beam as beam

from shardwright.dataset.sample import Reject
from shardwright.transforms.census import Census, TakeCensus
from shardwright.transforms.chunks import Chunk, JobTransform

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,100}")


def assign_labels(chunk: Chunk, labelled_splits: set[str], classes: frozenset[str] | None) -> Chunk:
    result = chunk.with_samples(())
    for sample in chunk.samples:
        if sample.label is None and sample.split in labelled_splits:
            result.rejects.append(
                Reject(sample.source, f"no label, though others in {sample.split} have one")
            )
        elif sample.label is not None and classes is not None and sample.label not in classes:
            result.rejects.append(
                Reject(sample.source, f"the label {sample.label!r} is not among the classes")
            )
        else:
            result.samples.append(sample)
    return chunk if len(result.samples) == len(chunk.samples) else result  # `chunk` is packed already.


def _labelled_splits(census: Census) -> set[str]:
    return {split for split, label in census.counts if label is not None}


def sort_classes(labels: Iterable[str]) -> list[str]:
    names = sorted(labels)
    return sorted(names, key=int) if all(map(_WHOLE_NUMBER.fullmatch, names)) else names


def class_warnings(classes: Sequence[str]) -> list[str]:
    found = []
    spellings = defaultdict(list)
    for name in classes:
        spellings[name.casefold()].append(name)
    if alike := [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]:
        found.append(f"classes that differ only in case stay apart: {'; '.join(alike[:5])}")
    if hidden := [repr(name) for name in classes if not name.isprintable()]:
        found.append(f"class names hold characters that do not print: {', '.join(hidden[:5])}")
    if all(map(_WHOLE_NUMBER.fullmatch, classes)):
        for position, name in enumerate(classes):
            if int(name) != position:
                found.append(f"class names are numbers, but not their indexes: {name!r} has index {position}")
                break
    return found


class AssignLabels(JobTransform):
    """Sets aside a sample with no label in a labelled split, or with one outside the given classes."""

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        labelled = chunks | TakeCensus() | beam.Map(_labelled_splits)
        classes = None if self.job.classes is None else frozenset(self.job.classes)
        return chunks | beam.Map(assign_labels, beam.pvalue.AsSingleton(labelled), classes)
