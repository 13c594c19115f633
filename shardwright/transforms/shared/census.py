"""Totals over all chunks: the little that a step may know about the whole dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam

from shardwright.dataset.sample import Note, Reject
from shardwright.errors import DataError
from shardwright.features import Feature
from shardwright.features.spatial.base import PictureFeature
from shardwright.limits import MAX_CLASSES
from shardwright.result import Preparation
from shardwright.transforms.shared.chunks import Chunk

_FIRST_REJECTS = 5

Tallies = dict[tuple[type[Feature], str], Counter[Any]]
"""For each feature and each split in which some sample has it, the counts of what `Feature.tally` gave."""


@dataclass
class Census:
    split_sizes: Counter[str] = field(default_factory=Counter)
    tallies: Tallies = field(default_factory=dict)
    traits: set[tuple[type[Feature], Any]] = field(default_factory=set)
    image_bytes: int = 0
    num_lossless: int = 0
    num_rejects: int = 0
    first_rejects: list[Reject] = field(default_factory=list)
    notes: Counter[Note] = field(default_factory=Counter)
    preparation: Preparation = field(default_factory=Preparation)

    @property
    def num_samples(self) -> int:
        return self.split_sizes.total()

    def tallied(self) -> dict[type[Feature], set[Any]]:
        """Each feature that some sample has, with all that its `tally` gave in any split."""
        found: defaultdict[type[Feature], set[Any]] = defaultdict(set)
        for (feature, _), counts in self.tallies.items():
            found[feature].update(counts)
        return dict(found)

    def traits_of(self, feature: type[Feature]) -> set[Any]:
        return {trait for owner, trait in self.traits if owner is feature}

    def lacking_in(self, split: str) -> tuple[str, ...]:
        """The names of the supervised features that only other splits have."""
        supervised = {feature for feature, _ in self.tallies if feature.supervised}
        return tuple(sorted(feature.name for feature in supervised if (feature, split) not in self.tallies))

    def add(self, other: "Census") -> "Census":
        self.split_sizes.update(other.split_sizes)
        for key, counts in other.tallies.items():
            self.tallies.setdefault(key, Counter()).update(counts)
            if len(self.tallies[key]) > MAX_CLASSES:  # Now, before they fill the memory.
                raise too_many_classes()
        self.traits |= other.traits
        self.image_bytes += other.image_bytes
        self.num_lossless += other.num_lossless
        self.num_rejects += other.num_rejects
        self.first_rejects = sorted(self.first_rejects + other.first_rejects)[:_FIRST_REJECTS]
        self.notes.update(other.notes)
        self.preparation.add(other.preparation)
        return self


def too_many_classes() -> DataError:
    return DataError(
        f"the source has more than {MAX_CLASSES:,} classes, which is the limit. "
        "If that field is not the label, name the right one with --label-field."
    )


def take_census(chunk: Chunk) -> Census:
    samples = chunk.samples
    tallied: defaultdict[tuple[type[Feature], str], list[Any]] = defaultdict(list)
    traits = set()
    for sample in samples:
        values = sample.features()
        for feature, value in sample.annotations:
            for trait in feature.traits(value):
                traits.add((feature, trait))
            if issubclass(feature, PictureFeature) and feature.is_stand_in(value):
                del values[feature]
        for feature, value in values.items():
            tallied[feature, sample.split] += feature.tally(value)
    return Census(
        split_sizes=Counter(sample.split for sample in samples),
        tallies={key: Counter(items) for key, items in tallied.items()},
        traits=traits,
        image_bytes=sum(sample.image.length for sample in samples),
        num_lossless=sum(sample.lossless for sample in samples),
        num_rejects=len(chunk.rejects),
        first_rejects=sorted(chunk.rejects)[:_FIRST_REJECTS],
        notes=chunk.notes,
        preparation=chunk.preparation,
    )


class _CensusFn(beam.CombineFn):
    def create_accumulator(self) -> Census:
        return Census()

    def add_input(self, census: Census, chunk: Chunk) -> Census:
        return census.add(take_census(chunk))

    def merge_accumulators(self, parts: Iterable[Census]) -> Census:
        whole = Census()
        for part in parts:
            whole.add(part)
        return whole

    def extract_output(self, census: Census) -> Census:
        return census


class TakeCensus(beam.PTransform):
    """Chunks in, one `Census` out. There is always a chunk, so it needs no default, which costs a stage."""

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        return chunks | beam.CombineGlobally(_CensusFn()).without_defaults()


class CountSplits(beam.PTransform):
    """Chunks in, one dict out: the number of samples in each split."""

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        return chunks | TakeCensus() | beam.Map(lambda census: dict(census.split_sizes))
