"""The pipeline's element, a chunk of many samples."""

import itertools
import pickle
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import apache_beam as beam
import zstandard

from shardwright.dataset.sample import Note, Reject, Sample
from shardwright.job import Job


@dataclass
class Chunk:
    """Samples, with the rejects and notes that have gathered on the way."""

    samples: list[Sample] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    notes: Counter[Note] = field(default_factory=Counter)
    # What it held when it was last packed or unpacked, and those bytes.
    _packed: tuple["Chunk", tuple[bytes, ...]] | None = field(default=None, repr=False, compare=False)

    def extend(self, other: "Chunk") -> None:
        self.samples += other.samples
        self.rejects += other.rejects
        self.notes.update(other.notes)

    def with_samples(self, samples: Iterable[Sample]) -> "Chunk":
        return Chunk(list(samples), list(self.rejects), self.notes.copy())

    def __reduce__(self) -> tuple[Callable[..., "Chunk"], tuple[bytes, ...]]:
        # Beam pickles an element after every step, just to measure it. Comparing costs far less than that.
        if self._packed is None or self._packed[0] != self:
            self._packed = self.with_samples(self.samples), (pack(self),)
        return unpack, self._packed[1]


def pack(chunk: Chunk) -> bytes:
    # The local runner holds every shuffle in memory. Columns compress well, and pickle faster.
    columns = list(zip(*chunk.samples))
    return zstandard.compress(pickle.dumps((columns, chunk.rejects, chunk.notes), 5), 1)


def unpack(*pieces: bytes) -> Chunk:
    whole = Chunk()
    for piece in pieces:
        columns, rejects, notes = pickle.loads(zstandard.decompress(piece))
        whole.extend(Chunk(list(map(tuple.__new__, itertools.repeat(Sample), zip(*columns))), rejects, notes))
    whole._packed = whole.with_samples(whole.samples), pieces
    return whole


class JobTransform(beam.PTransform):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
