"""The pipeline's element, a chunk of many samples, and the shuffle that moves chunks."""

import json
import pickle
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardwright.dataset import layout
from shardwright.dataset.sample import Note, Reject, Sample
from shardwright.errors import UsageError
from shardwright.job import Job

SAMPLES_PER_BUCKET = 25_000
ASIDE = -1
"""The bucket in which rejects and notes cross a shuffle."""

_BUFFERED_SAMPLES = SAMPLES_PER_BUCKET


@dataclass
class Chunk:
    """Samples, with the rejects and notes that have gathered on the way."""

    samples: list[Sample] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    notes: Counter[Note] = field(default_factory=Counter)

    def extend(self, other: "Chunk") -> None:
        self.samples += other.samples
        self.rejects += other.rejects
        self.notes.update(other.notes)

    def with_samples(self, samples: Iterable[Sample]) -> "Chunk":
        return Chunk(list(samples), list(self.rejects), self.notes.copy())

    def __reduce__(self) -> tuple[Callable[[bytes], "Chunk"], tuple[bytes]]:
        # The local runner holds every shuffle in memory. Columns compress well, and pickle faster.
        columns = list(zip(*self.samples))
        return _unpack, (zlib.compress(pickle.dumps((columns, self.rejects, self.notes), 5), 1),)


def _unpack(packed: bytes) -> Chunk:
    columns, rejects, notes = pickle.loads(zlib.decompress(packed))
    return Chunk(list(map(Sample._make, zip(*columns))), rejects, notes)


class JobTransform(beam.PTransform):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job


def bucket_count(samples: int, workers: int) -> int:
    """Enough buckets for each to fit in memory, and the same number for each worker."""
    return -(-max(samples, 1) // (SAMPLES_PER_BUCKET * workers)) * workers


def bucket_of(digest: bytes, buckets: int) -> int:
    """Buckets are consecutive ranges of hashes, so sorting each one sorts them all."""
    return int.from_bytes(digest[:8]) * buckets >> 64


Route = Callable[[Any, Any], Iterable[tuple[int, Chunk]]]


def by_bucket(chunk: Chunk, bucket: Callable[[Sample], int]) -> Iterator[tuple[int, Chunk]]:
    groups = defaultdict(list)
    for sample in chunk.samples:
        groups[bucket(sample)].append(sample)
    yield from ((key, Chunk(samples)) for key, samples in groups.items())
    if chunk.rejects or chunk.notes:
        yield ASIDE, chunk.with_samples(())


class _Gather(beam.DoFn):
    """Routes elements, and holds the pieces until they are large: Beam's cost is per element."""

    def __init__(self, route: Route) -> None:
        self._route = route

    def start_bundle(self) -> None:
        self._held: defaultdict[int, Chunk] = defaultdict(Chunk)
        self._count = 0

    def process(self, element: Any, context: Any) -> Iterator[tuple[int, bytes]]:
        for key, chunk in self._route(element, context):
            self._held[key].extend(chunk)
            self._count += len(chunk.samples) + len(chunk.rejects)
        if self._count >= _BUFFERED_SAMPLES:
            yield from self._release()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._release())

    def _release(self) -> list[tuple[int, bytes]]:
        released = [(key, pickle.dumps(chunk)) for key, chunk in sorted(self._held.items())]
        self.start_bundle()
        return released


def _joined(key: int, pieces: Iterable[bytes]) -> tuple[int, Chunk]:
    whole = Chunk()
    for piece in pieces:
        whole.extend(pickle.loads(piece))
    return key, whole


class Regroup(beam.PTransform):
    """Shuffles into one (key, Chunk) a key. `route(element, context)` cuts an element into such pairs.

    `context` is a PCollection of one value.
    """

    def __init__(self, route: Route, context: beam.PCollection) -> None:
        super().__init__()
        self._route, self._context = route, context

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        gather = beam.ParDo(_Gather(self._route), beam.pvalue.AsSingleton(self._context))
        return elements | gather | beam.GroupByKey() | beam.MapTuple(_joined)


def _is_object(text: str) -> bool:
    try:
        return isinstance(text, str) and isinstance(json.loads(text), dict)
    except ValueError:
        return False


def map_samples(chunk: Chunk, function: Callable[[Sample], Sample | None]) -> Chunk:
    samples = [sample for sample in map(function, chunk.samples) if sample is not None]
    for sample in samples:
        if not isinstance(sample, Sample):
            raise UsageError(f"MapSamples' function gave {sample!r}. Return a Sample, or None to drop it.")
        if not (isinstance(sample.id, str) and sample.id):
            raise UsageError(f"{sample.source} cannot have the id {sample.id!r}. Use text that is not empty.")
        if sample.meta != "" and not _is_object(sample.meta):
            raise UsageError(
                f"{sample.source} cannot have the meta {sample.meta!r}. Use json.dumps of a dict."
            )
        if not layout.SPLIT.fullmatch(sample.split):
            raise UsageError(f"TFDS cannot name a split {sample.split!r}. Use a-z, 0-9 and _, and not 'all'.")
        if sample.label is not None and [sample.label] != str(sample.label).strip().splitlines():
            raise UsageError(f"TFDS cannot name a class {sample.label!r}. Use one line of text, trimmed.")
    return chunk.with_samples(samples)


class MapSamples(beam.PTransform):
    """A step of your own. `function` takes a `Sample` and returns one, or None to leave it out."""

    def __init__(self, function: Callable[[Sample], Sample | None]) -> None:
        super().__init__()
        self._function = function

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        return chunks | beam.Map(map_samples, self._function)
