"""The pipeline's element: a chunk of many samples, since Beam's cost is per element."""

import copy
import itertools
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import apache_beam as beam
import zstandard

from shardwright.dataset.sample import Note, Reject, Sample
from shardwright.job import Job
from shardwright.result import Preparation
from shardwright.storage import Blob

Row = TypeVar("Row", bound=tuple[Any, ...])

CHUNK_SIZE = 5000
_IMAGE_FIELD = Sample._fields.index("image")


@dataclass
class Chunk:
    """Samples, with what else has been found on the way."""

    samples: list[Sample] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    notes: Counter[Note] = field(default_factory=Counter)
    preparation: Preparation = field(default_factory=Preparation)
    # A copy of what it held when it was last serialised, and those bytes.
    _serialised: tuple["Chunk", tuple[bytes, ...]] | None = field(default=None, repr=False, compare=False)

    def extend(self, other: "Chunk") -> None:
        self.samples += other.samples
        self.rejects += other.rejects
        self.notes.update(other.notes)
        self.preparation.add(other.preparation)

    def with_samples(self, samples: Iterable[Sample]) -> "Chunk":
        """A copy that has these samples instead."""
        return Chunk(list(samples), list(self.rejects), self.notes.copy(), copy.deepcopy(self.preparation))

    def without_samples(self) -> "Chunk":
        return self.with_samples(())

    def __reduce__(self) -> tuple[Callable[..., "Chunk"], tuple[bytes, ...]]:
        # Beam pickles an element after every step, just to measure it. Comparing costs far less than that.
        if self._serialised is None or self._serialised[0] != self:
            self._serialised = self.with_samples(self.samples), (serialise(self),)
        _, pieces = self._serialised
        return deserialise, pieces


def serialise(chunk: Chunk) -> bytes:
    # A local build holds its shuffles in memory. Plain columns compress well, and pickle fast.
    columns = list(zip(*chunk.samples))
    if columns:
        columns[_IMAGE_FIELD] = tuple(zip(*columns[_IMAGE_FIELD]))
    contents = (columns, chunk.rejects, chunk.notes, chunk.preparation)
    return zstandard.compress(pickle.dumps(contents, protocol=5), level=1)


def deserialise(*pieces: bytes) -> Chunk:
    """One chunk of all that the pieces hold."""
    whole = Chunk()
    for piece in pieces:
        columns, *rest = pickle.loads(zstandard.decompress(piece))
        if columns:
            columns[_IMAGE_FIELD] = _rows(Blob, columns[_IMAGE_FIELD])
        whole.extend(Chunk(list(_rows(Sample, columns)), *rest))
    whole._serialised = whole.with_samples(whole.samples), pieces
    return whole


def _rows(row_type: type[Row], columns: Iterable[Iterable[Any]]) -> Iterator[Row]:
    """Named tuples from their columns, in half of the time that `_make` takes."""
    return map(tuple.__new__, itertools.repeat(row_type), zip(*columns))


class JobTransform(beam.PTransform):
    """A step of the build. Its one argument, `job`, is what `shardwright.pipelines.open_job` gives."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
