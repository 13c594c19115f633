"""Bringing elements together: chunks by key, and small values into one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardwright.dataset.sample import Sample
from shardwright.transforms.chunks import Chunk, pack, unpack

SAMPLES_PER_BUCKET = 25_000
ASIDE = -1
"""The bucket in which rejects and notes cross a shuffle."""

_BUFFERED_SAMPLES = SAMPLES_PER_BUCKET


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
        released = [(key, pack(chunk)) for key, chunk in sorted(self._held.items())]
        self.start_bundle()
        return released


def _joined(key: int, pieces: Iterable[bytes]) -> tuple[int, Chunk]:
    return key, unpack(*pieces)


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


class Summarise(beam.PTransform):
    """One value, `function` of all the elements. It takes one stage fewer than Beam's global combine."""

    def __init__(self, function: Callable[[Iterable[Any]], Any]) -> None:
        super().__init__()
        self._function = function

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        function = self._function
        whole = beam.Map(lambda _, each: function(each), beam.pvalue.AsIter(parts))
        return parts.pipeline | beam.Impulse() | "Whole" >> whole
