"""The shuffle: brings together the samples that have the same key."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardwright.dataset.sample import Sample
from shardwright.transforms.shared.chunks import Chunk, deserialise, serialise

SAMPLES_PER_BUCKET = 25_000

NO_SAMPLES = -1
"""The key under which all that is not a sample crosses a shuffle: rejects and notes."""

Route = Callable[[Any, Any], Iterable[tuple[int, Chunk]]]
"""Cuts an element into chunks, each with its key. Its second argument is `Regroup`'s context."""


def bucket_count(num_samples: int, workers: int) -> int:
    """Enough buckets for each to fit in memory, and the same number for each worker."""
    per_worker = math.ceil(max(num_samples, 1) / (SAMPLES_PER_BUCKET * workers))
    return per_worker * workers


def bucket_of(digest: bytes, buckets: int) -> int:
    """Buckets are consecutive ranges of hashes, so sorting each one sorts them all."""
    return int.from_bytes(digest[:8]) * buckets >> 64


def by_bucket(chunk: Chunk, bucket: Callable[[Sample], int]) -> Iterator[tuple[int, Chunk]]:
    """A chunk's samples under their buckets, and the rest of it under `NO_SAMPLES`."""
    groups = defaultdict(list)
    for sample in chunk.samples:
        groups[bucket(sample)].append(sample)
    for key, samples in groups.items():
        yield key, Chunk(samples)
    yield NO_SAMPLES, chunk.without_samples()


class _RouteAndBuffer(beam.DoFn):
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
        if self._count >= SAMPLES_PER_BUCKET:
            yield from self._release()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._release())

    def _release(self) -> list[tuple[int, bytes]]:
        released = [(key, serialise(self._held[key])) for key in sorted(self._held)]
        self.start_bundle()
        return released


def _join_pieces(key: int, pieces: Iterable[bytes]) -> tuple[int, Chunk]:
    return key, deserialise(*pieces)


class Regroup(beam.PTransform):
    """Shuffles into one (key, Chunk) for each key that `route` gives. `context` is a PCollection of one."""

    def __init__(self, route: Route, context: beam.PCollection) -> None:
        super().__init__()
        self._route = route
        self._context = context

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        route = beam.ParDo(_RouteAndBuffer(self._route), beam.pvalue.AsSingleton(self._context))
        return elements | route | beam.GroupByKey() | beam.MapTuple(_join_pieces)
