"""How many shards a split needs, when shards are even in count and each must fit a size.

No worker sees a whole split. Each measures its own run of samples under several shard counts,
and the least count under which every shard fits is taken.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shardwright.dataset import tar
from shardwright.options import Options


class Extent(NamedTuple):
    """Of a run of samples, or of a whole split."""

    samples: int = 0
    size: int = 0
    largest: int = 0  # Of the samples that can fit in a shard at all.

    def __or__(self, other: "Extent") -> "Extent":
        return Extent(self.samples + other.samples, self.size + other.size, max(self.largest, other.largest))


Loads = dict[int, int]
"""Bytes by shard: of a run's first and last shards, which other runs may share, and of its fullest."""


def shard_of(position: int | np.ndarray, samples: int, shards: int) -> int | np.ndarray:
    return position * shards // samples


def _room(options: Options) -> int:
    return (options.shard_size or 1 << 62) - len(tar.END)


def _fitting(sizes: np.ndarray, options: Options) -> np.ndarray:
    # No count can help a sample that is too large alone, so it must not drive the count up.
    return np.where(sizes <= _room(options), sizes, 0)


def extent_of(sizes: np.ndarray, options: Options) -> Extent:
    return Extent(len(sizes), int(sizes.sum()), int(_fitting(sizes, options).max(initial=0)))


def candidates(split: Extent, options: Options) -> list[int]:
    """Rising shard counts. The last is sure to fit."""
    room = max(_room(options), 1)
    least = max(-(-split.size // room), -(-split.samples // (options.samples_per_shard or split.samples)))
    counts = [min(least, split.samples)]
    while -(-split.samples // counts[-1]) * split.largest > room:
        counts.append(min(counts[-1] + 1 + counts[-1] // 32, split.samples))
    return counts


def measure(sizes: np.ndarray, start: int, split: Extent, options: Options) -> list[Loads]:
    """For each candidate, the loads of the run that starts at position `start` of its split."""
    positions, sizes, measured = np.arange(start, start + len(sizes)), _fitting(sizes, options), []
    for count in candidates(split, options):
        first = int(shard_of(start, split.samples, count))
        loads = np.bincount(shard_of(positions, split.samples, count) - first, sizes)
        measured.append({first + i: int(loads[i]) for i in (0, len(loads) - 1, int(loads.argmax()))})
    return measured


def choose(runs: Iterable[list[Loads]], split: Extent, options: Options) -> int:
    counts = candidates(split, options)
    totals: list[Counter[int]] = [Counter() for _ in counts]
    for run in runs:
        for total, loads in zip(totals, run):
            total.update(loads)
    fitting = (count for count, total in zip(counts, totals) if max(total.values()) <= _room(options))
    return next(fitting, counts[-1])
