"""Totals over all chunks: the little that a step may know about the whole dataset."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardwright.dataset.sample import Note, Reject
from shardwright.errors import DataError
from shardwright.limits import MAX_CLASSES
from shardwright.transforms.chunks import Chunk
from shardwright.transforms.grouping import Summarise

_FIRST_REJECTS = 5


@dataclass
class Census:
    counts: Counter[tuple[str, str | None]] = field(default_factory=Counter)  # By split and label.
    image_bytes: int = 0
    lossless: bool = True
    meta: bool = False
    companions: set[str] = field(default_factory=set)
    rejects: int = 0
    first_rejects: list[Reject] = field(default_factory=list)
    notes: Counter[Note] = field(default_factory=Counter)

    @property
    def samples(self) -> int:
        return self.counts.total()

    def splits(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for (split, _), count in self.counts.items():
            totals[split] += count
        return dict(totals)

    def labels(self) -> set[str]:
        return {label for _, label in self.counts if label is not None}

    def add(self, other: "Census") -> "Census":
        before = len(self.counts)
        self.counts.update(other.counts)
        if len(self.counts) > max(before, MAX_CLASSES) and len(self.labels()) > MAX_CLASSES:
            raise DataError(
                f"the source has more than {MAX_CLASSES:,} classes, which is the limit. "
                "If that field is not the label, name the right one with --label-field."
            )
        self.image_bytes += other.image_bytes
        self.lossless &= other.lossless
        self.meta |= other.meta
        self.companions |= other.companions
        self.rejects += other.rejects
        self.first_rejects = sorted(self.first_rejects + other.first_rejects)[:_FIRST_REJECTS]
        self.notes.update(other.notes)
        return self


def take_census(chunk: Chunk) -> Census:
    samples = chunk.samples
    return Census(
        counts=Counter((sample.split, sample.label) for sample in samples),
        image_bytes=sum(sample.length for sample in samples),
        lossless=all(sample.lossless for sample in samples),
        meta=any(sample.meta for sample in samples),
        companions={companion[0] for sample in samples for companion in sample.companions},
        rejects=len(chunk.rejects),
        first_rejects=sorted(chunk.rejects)[:_FIRST_REJECTS],
        notes=chunk.notes,
    )


def _total(parts: Iterable[Census]) -> Census:
    return functools.reduce(Census.add, parts, Census())


class _Count(beam.DoFn):
    def start_bundle(self) -> None:
        self._census = Census()

    def process(self, chunk: Chunk) -> None:
        self._census.add(take_census(chunk))

    def finish_bundle(self) -> Iterator[Any]:
        yield GlobalWindows.windowed_value(self._census)


class TakeCensus(beam.PTransform):
    """Chunks in, one `Census` out."""

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        return chunks | beam.ParDo(_Count()) | Summarise(_total)
