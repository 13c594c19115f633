"""`--stratify`: cut each stratum, in the order of its groups' hashes, at exact shares."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shardwright.transforms import shares
from shardwright.transforms.shares import Shares


class SampleGroup(NamedTuple):
    """Samples that must stay in one split. For most, that is one sample."""

    stratum: str  # Each stratum is divided by itself. For one label an image, it is the class.
    size: int
    split: str | None  # Where it has to go. None if it is free.


class BucketCounts(NamedTuple):
    """The samples of one bucket, by stratum."""

    bucket: int
    free: Counter[str]
    placed: dict[str, Counter[str]]  # Those that have their split already, by that split.


class StrataPlan(NamedTuple):
    quotas: dict[str, Counter[str]]  # For each stratum, how many of its free samples go to each split.
    first_positions: dict[int, dict[str, int]]  # By bucket and stratum: the free samples in earlier buckets.


def count_strata(bucket: int, groups: Iterable[SampleGroup]) -> BucketCounts:
    counts = BucketCounts(bucket, Counter(), defaultdict(Counter))
    for group in groups:
        if group.split:
            counts.placed[group.stratum][group.split] += group.size
        else:
            counts.free[group.stratum] += group.size
    return counts


def plan_strata(buckets: Sequence[BucketCounts], split_shares: Shares) -> StrataPlan:
    free: Counter[str] = Counter()
    placed: dict[str, Counter[str]] = defaultdict(Counter)
    first_positions = {}
    for counts in sorted(buckets, key=lambda counts: counts.bucket):
        first_positions[counts.bucket] = {stratum: free[stratum] for stratum in counts.free}
        free.update(counts.free)
        for stratum, by_split in counts.placed.items():
            placed[stratum].update(by_split)
    return StrataPlan(shares.quotas(split_shares, free, placed), first_positions)


def cut_strata(
    bucket: int, groups: Iterable[SampleGroup], plan: StrataPlan, split_shares: Shares
) -> Iterator[str]:
    """The split of each of a bucket's groups, which come in the order of their hashes."""
    positions = dict(plan.first_positions[bucket])  # In each stratum, of the next group.
    for stratum, size, split in groups:
        if split is None:
            split = shares.split_at(positions[stratum] + size // 2, plan.quotas[stratum], split_shares)
            positions[stratum] += size
        yield split
