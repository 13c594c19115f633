"""How many shards a split needs, when shards are even in count and each must fit a size.

No worker sees a whole split. Each measures its own run of samples under several shard counts,
and the least count under which every shard fits is taken.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from shardwright.dataset import layout
from shardwright.dataset.sample import Sample
from shardwright.images.cuts import bytes_saved
from shardwright.outputs import Output, all_outputs
from shardwright.recipe.options import Options

_UNBOUNDED = 1 << 62
_GROWTH = 32  # Each count that is tried is about one part in so many above the last.

Position = TypeVar("Position", int, np.ndarray)

Loads = dict[int, int]
"""Bytes by shard: of a run's first and last shards, which other runs may share, and of its fullest."""


class ShardLimits(NamedTuple):
    room: int  # The bytes that a shard's records may take.
    most_samples: int | None
    outputs: tuple[Output, ...]  # A shard must fit in each of these.

    def size_of(self, sample: Sample) -> int:
        if sample.cuts:
            stored = sample.image._replace(length=sample.image.length - bytes_saved(sample.cuts))
            sample = sample._replace(image=stored)
        return max(output.size_bound(sample) for output in self.outputs)


class Extent(NamedTuple):
    """Of a run of samples, or of a whole split."""

    samples: int = 0
    size: int = 0
    largest: int = 0  # Of the samples that can fit in a shard at all.

    def __or__(self, other: "Extent") -> "Extent":
        return Extent(self.samples + other.samples, self.size + other.size, max(self.largest, other.largest))


def limits_for(options: Options) -> ShardLimits:
    # The default outputs always count, so that leaving one out does not cut the shards elsewhere.
    names = {*layout.DEFAULT_FORMATS, *options.formats}
    outputs = tuple(output for name, output in all_outputs().items() if name in names)
    room = (options.shard_size or _UNBOUNDED) - max(len(output.footer) for output in outputs)
    return ShardLimits(room, options.samples_per_shard, outputs)


def shard_of(position: Position, num_samples: int, num_shards: int) -> Position:
    return position * num_shards // num_samples


def extent_of(sizes: np.ndarray, limits: ShardLimits) -> Extent:
    return Extent(len(sizes), int(sizes.sum()), int(_without_oversized(sizes, limits).max(initial=0)))


def candidates(split: Extent, limits: ShardLimits) -> list[int]:
    """Rising shard counts. The last is sure to fit."""
    room = max(limits.room, 1)
    least_by_size = _divide_rounding_up(split.size, room)
    least_by_samples = _divide_rounding_up(split.samples, limits.most_samples or split.samples)
    count = min(max(least_by_size, least_by_samples), split.samples)
    counts = [count]
    while _divide_rounding_up(split.samples, count) * split.largest > room:
        count = min(count + 1 + count // _GROWTH, split.samples)
        counts.append(count)
    return counts


def measure(sizes: np.ndarray, start: int, split: Extent, limits: ShardLimits) -> list[Loads]:
    """For each candidate, the loads of the run that starts at position `start` of its split."""
    positions = np.arange(start, start + len(sizes))
    sizes = _without_oversized(sizes, limits)
    measured = []
    for count in candidates(split, limits):
        first_shard = shard_of(start, split.samples, count)
        loads = np.bincount(shard_of(positions, split.samples, count) - first_shard, sizes)
        first_last_and_fullest = (0, len(loads) - 1, int(loads.argmax()))
        measured.append({first_shard + i: int(loads[i]) for i in first_last_and_fullest})
    return measured


def choose(runs: Iterable[list[Loads]], split: Extent, limits: ShardLimits) -> int:
    """The least of the candidates under which every shard fits."""
    counts = candidates(split, limits)
    totals: list[Counter[int]] = [Counter() for _ in counts]
    for run in runs:
        for total, loads in zip(totals, run):
            total.update(loads)
    fitting = (count for count, total in zip(counts, totals) if max(total.values()) <= limits.room)
    return next(fitting, counts[-1])


def _without_oversized(sizes: np.ndarray, limits: ShardLimits) -> np.ndarray:
    # No count can help a sample that is too large alone, so it must not drive the count up.
    return np.where(sizes <= limits.room, sizes, 0)


def _divide_rounding_up(number: int, divisor: int) -> int:
    return (number + divisor - 1) // divisor
