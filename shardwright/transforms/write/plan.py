"""Plan: put each split in order, check the whole, and cut it into even shards."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.dataset.sample import Sample
from shardwright.job import BuildStage, Job
from shardwright.result import Overview
from shardwright.transforms.shared.census import Census, CountSplits, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.grouping import NO_SAMPLES, Regroup
from shardwright.transforms.write import sizing
from shardwright.transforms.write.leaks import CountLeaks, Leaks
from shardwright.transforms.write.order import OrderSamples
from shardwright.transforms.write.overview import make_overview
from shardwright.transforms.write.sizing import Extent, ShardLimits


class Run(NamedTuple):
    """The consecutive samples of one split that lie in one bucket."""

    split: str
    bucket: int


class Positions(NamedTuple):
    run_starts: dict[Run, int]  # The position of each run's first sample in its split.
    split_extents: dict[str, Extent]


class ShardPlace(NamedTuple):
    split: str
    number: int  # In its split.


class ShardPlan(NamedTuple):
    """A shard's key is its number, straight through all splits."""

    overview: Overview
    run_starts: dict[Run, int]
    shard_counts: dict[str, int]  # By split.

    def first_keys(self) -> dict[str, int]:
        """The key of each split's first shard."""
        return dict(zip(self.shard_counts, itertools.accumulate(self.shard_counts.values(), initial=0)))

    def shard_at(self, key: int) -> ShardPlace:
        for split, first_key in self.first_keys().items():
            if key < first_key + self.shard_counts[split]:
                return ShardPlace(split, key - first_key)
        raise IndexError(key)


def _runs(bucket: int, chunk: Chunk) -> Iterator[tuple[Run, list[Sample]]]:
    for split, samples in itertools.groupby(chunk.samples, lambda sample: sample.split):
        yield Run(split, bucket), list(samples)


def _sample_sizes(keyed: tuple[int, Chunk], limits: ShardLimits) -> Iterator[tuple[Run, np.ndarray]]:
    for run, samples in _runs(*keyed):
        yield run, np.fromiter(map(limits.size_of, samples), np.int64)


def _extent(sized: tuple[Run, np.ndarray], limits: ShardLimits) -> tuple[Run, Extent]:
    run, sizes = sized
    return run, sizing.extent_of(sizes, limits)


def place_runs(extents: Iterable[tuple[Run, Extent]]) -> Positions:
    positions = Positions({}, {})
    for run, extent in sorted(extents):
        before = positions.split_extents.get(run.split, Extent())
        positions.run_starts[run] = before.samples
        positions.split_extents[run.split] = before | extent
    return positions


def _measure(
    sized: tuple[Run, np.ndarray], positions: Positions, limits: ShardLimits
) -> tuple[str, list[sizing.Loads]]:
    run, sizes = sized
    return run.split, sizing.measure(
        sizes, positions.run_starts[run], positions.split_extents[run.split], limits
    )


def plan_shards(
    census: Census,
    positions: Positions,
    loads: list[tuple[str, list[sizing.Loads]]],
    leaks: list[Leaks],
    limits: ShardLimits,
    job: Job,
) -> ShardPlan:
    overview = make_overview(census, sum(map(Counter, leaks), Counter()), job)
    loads_by_split = defaultdict(list)
    for split, measured in loads:
        loads_by_split[split].append(measured)
    shard_counts = {
        split: sizing.choose(loads_by_split[split], positions.split_extents[split], limits)
        for split in overview.splits
    }
    job.report_total(BuildStage.WRITING, census.num_samples)
    return ShardPlan(overview, positions.run_starts, shard_counts)


def _by_shard(keyed: tuple[int, Chunk], plan: ShardPlan) -> Iterator[tuple[int, Chunk]]:
    bucket, chunk = keyed
    first_keys = plan.first_keys()
    for run, samples in _runs(bucket, chunk):
        split_size, shard_count = plan.overview.splits[run.split].num_samples, plan.shard_counts[run.split]
        by_number = defaultdict(list)
        for position, sample in enumerate(samples, plan.run_starts[run]):
            by_number[sizing.shard_of(position, split_size, shard_count)].append(sample)
        for number, in_shard in by_number.items():
            yield first_keys[run.split] + number, Chunk(in_shard)
    if chunk.rejects:
        yield NO_SAMPLES, Chunk(rejects=chunk.rejects)


class PlanChunks(JobTransform):
    """Orders the samples, refuses duplicate ids and too many rejects, and groups samples by shard.

    What it gives is for `WriteChunks` alone.
    """

    def expand(self, chunks: beam.PCollection) -> Any:
        job, limits = self.job, sizing.limits_for(self.job.options)
        split_sizes = chunks | CountSplits()
        ordered = chunks | OrderSamples(job, split_sizes)  # (bucket, Chunk)

        sizes = ordered | beam.FlatMap(_sample_sizes, limits)  # (Run, the bytes of each sample)
        extents = sizes | beam.Map(_extent, limits)
        census = ordered | beam.Values() | TakeCensus()
        positions = census | "PlaceRuns" >> beam.Map(lambda _, each: place_runs(each), AsList(extents))
        loads = sizes | beam.Map(_measure, AsSingleton(positions), limits)
        leaks = ordered | CountLeaks(split_sizes)

        plan = census | beam.Map(
            plan_shards, AsSingleton(positions), AsList(loads), AsList(leaks), limits, job
        )
        return {"plan": plan, "shards": ordered | Regroup(_by_shard, plan)}
