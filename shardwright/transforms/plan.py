"""Plan: put each split in order, check the whole, and cut it into even shards."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.dataset.shards import stored_size
from shardwright.job import SHARDS, Job
from shardwright.options import Options
from shardwright.transforms import sizing
from shardwright.transforms.census import Census, TakeCensus
from shardwright.transforms.chunks import Chunk, JobTransform
from shardwright.transforms.grouping import ASIDE, Regroup, Summarise, bucket_count, bucket_of, by_bucket
from shardwright.transforms.leaks import CountLeaks, Leaks
from shardwright.transforms.order import order_key, put_in_order
from shardwright.transforms.overview import Overview, check_whole, overview_of
from shardwright.transforms.sizing import Extent

Run = tuple[str, int]
"""(split, bucket): a stretch of a split's order."""


class Places(NamedTuple):
    starts: dict[Run, int]
    splits: dict[str, Extent]


class Plan(NamedTuple):
    overview: Overview
    places: Places
    shards: dict[str, int]  # How many each split has.

    def first_keys(self) -> dict[str, int]:
        """In the shuffle, shards are numbered straight through. This is each split's first number."""
        return dict(zip(self.shards, itertools.accumulate(self.shards.values(), initial=0)))

    def shard_at(self, key: int) -> tuple[str, int]:
        """The split of a shard, and its number there."""
        return [(split, key - first) for split, first in self.first_keys().items() if first <= key][-1]


def _runs(chunk: Chunk) -> Iterator[tuple[str, list]]:
    return (
        (split, list(run)) for split, run in itertools.groupby(chunk.samples, lambda sample: sample.split)
    )


def _sizes(bucket: int, chunk: Chunk) -> Iterator[tuple[Run, np.ndarray]]:
    for split, run in _runs(chunk):
        yield (split, bucket), np.fromiter(map(stored_size, run), np.int64)


def place_runs(extents: Iterable[tuple[Run, Extent]]) -> Places:
    places = Places({}, {})
    for run, extent in sorted(extents):
        so_far = places.splits.get(run[0], Extent())
        places.starts[run], places.splits[run[0]] = so_far.samples, so_far | extent
    return places


def _measure(
    sized: tuple[Run, np.ndarray], places: Places, options: Options
) -> tuple[str, list[sizing.Loads]]:
    run, sizes = sized
    return run[0], sizing.measure(sizes, places.starts[run], places.splits[run[0]], options)


def plan_shards(
    census: Census, places: Places, loads: list[tuple[str, list[sizing.Loads]]], leaks: list[Leaks], job: Job
) -> Plan:
    check_whole(census, job)
    overview = overview_of(census, sum(map(Counter, leaks), Counter()), job)
    by_split = defaultdict(list)
    for split, measured in loads:
        by_split[split].append(measured)
    shards = {
        name: sizing.choose(by_split[name], places.splits[name], job.options) for name in overview.splits
    }
    job.mark(SHARDS, "total", census.samples)
    return Plan(overview, places, shards)


def _by_shard(keyed: tuple[int, Chunk], plan: Plan) -> Iterator[tuple[int, Chunk]]:
    bucket, chunk = keyed
    firsts = plan.first_keys()
    for split, run in _runs(chunk):
        samples, count = plan.places.splits[split].samples, plan.shards[split]
        placed = enumerate(run, plan.places.starts[split, bucket])
        for shard, group in itertools.groupby(placed, lambda pair: sizing.shard_of(pair[0], samples, count)):  # noqa: B023
            yield firsts[split] + int(shard), Chunk([sample for _, sample in group])
    if chunk.rejects:
        yield ASIDE, Chunk(rejects=chunk.rejects)


class OrderSamples(JobTransform):
    """Chunks in, (bucket, Chunk) out: each bucket is a sorted stretch of every split's order."""

    def __init__(self, job: Job, splits: beam.PCollection) -> None:
        super().__init__(job)
        self._splits = splits

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        seed, workers = self.job.options.seed, self.job.workers

        def route(chunk: Chunk, splits: dict[str, int]) -> Iterator[tuple[int, Chunk]]:
            buckets = bucket_count(sum(splits.values()), workers)
            return by_bucket(chunk, lambda sample: bucket_of(order_key(sample, seed), buckets))

        grouped = chunks | Regroup(route, self._splits)
        return grouped | "Sort" >> beam.MapTuple(lambda bucket, chunk: (bucket, put_in_order(chunk, seed)))


class PlanShards(JobTransform):
    """Orders the samples, refuses duplicate ids and too many rejects, and groups samples by shard.

    What it gives is for `WriteShards` alone.
    """

    def expand(self, chunks: beam.PCollection) -> Any:
        job, options = self.job, self.job.options
        splits = chunks | "Count" >> TakeCensus() | beam.Map(Census.splits)
        ordered = chunks | OrderSamples(job, splits)  # (bucket, Chunk)
        sizes = ordered | beam.FlatMapTuple(_sizes)  # (Run, bytes of each sample)
        places = (
            sizes
            | "Extents" >> beam.MapTuple(lambda run, each: (run, sizing.extent_of(each, options)))
            | Summarise(place_runs)
        )
        loads = sizes | beam.Map(_measure, AsSingleton(places), options)
        leaks = ordered | CountLeaks(splits)
        census = ordered | beam.Values() | TakeCensus()
        plan = census | beam.Map(plan_shards, AsSingleton(places), AsList(loads), AsList(leaks), job)
        return {"plan": plan, "shards": ordered | Regroup(_by_shard, plan)}
