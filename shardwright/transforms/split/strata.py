"""The arithmetic of `--splits`. `--stratify` cuts each stratum, in its hashes' order, at exact shares."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

Shares = Mapping[str, Fraction]
"""Of each split, in order. They add up to 1."""


def rounded_counts(shares: Shares, total: int) -> Counter[str]:
    """Each split ends at the whole number that is nearest to the shares so far."""
    ends = [int(share * total + Fraction(1, 2)) for share in itertools.accumulate(shares.values())]
    return Counter({split: end - start for split, start, end in zip(shares, [0, *ends], ends)})


def split_at(position: int, counts: Counter[str], shares: Shares) -> str:
    """The splits take the positions from 0 on, in their order, each as many as `counts` says."""
    for split in shares:
        position -= counts[split]
        if position < 0:
            break
    return split


def quotas(
    shares: Shares, free: Mapping[str, int], placed: Mapping[str, Counter[str]]
) -> dict[str, Counter[str]]:
    """For each stratum, how many of its `free` samples go to each split.

    `placed` counts the samples that keep the split which they had. Each stratum is rounded by itself. Then
    as few samples move as bring each split's total within one sample, or one percentage point, of its share.
    """
    strata = [
        _Stratum(name, shares, free.get(name, 0), placed.get(name, Counter())) for name in {*free, *placed}
    ]
    # By hash, so that it is not the first classes in the alphabet that give way.
    strata.sort(key=lambda stratum: hashlib.sha256(stratum.name.encode()).digest())
    surplus = {split: sum((stratum.surplus(split) for stratum in strata), Fraction()) for split in shares}
    tolerance = max(Fraction(1), Fraction(sum(stratum.size for stratum in strata), 100))

    movers = {pair: _able_to_move(strata, *pair) for pair in itertools.permutations(shares, 2)}
    while any(abs(amount) > tolerance for amount in surplus.values()):
        for giver, taker in sorted(movers, key=lambda pair: surplus[pair[1]] - surplus[pair[0]]):
            if surplus[giver] - surplus[taker] > 1 and (stratum := next(movers[giver, taker], None)):
                break
        else:
            break
        stratum.quota[giver] -= 1
        stratum.quota[taker] += 1
        surplus[giver] -= 1
        surplus[taker] += 1
    return {stratum.name: stratum.quota for stratum in strata}


class _Stratum:
    def __init__(self, name: str, shares: Shares, num_free: int, placed: Counter[str]) -> None:
        self.name = name
        self.size = num_free + placed.total()
        self._shares = shares
        self._placed = placed
        self.quota = rounded_counts(shares, self.size) - placed
        # Where a split has more than its share already, the others cannot all have theirs.
        for _ in range(self.quota.total() - num_free):
            self.quota[max((split for split in shares if self.quota[split]), key=self.surplus)] -= 1

    def surplus(self, split: str) -> Fraction:
        """How many samples it has in a split beyond its exact share."""
        return self._placed[split] + self.quota[split] - self._shares[split] * self.size


def _able_to_move(strata: list[_Stratum], giver: str, taker: str) -> Iterator[_Stratum]:
    """The strata that stay within a sample of their shares if one moves, those that lose least first."""
    for stratum in sorted(strata, key=lambda stratum: stratum.surplus(taker) - stratum.surplus(giver)):
        if stratum.quota[giver] and stratum.surplus(giver) > 0 > stratum.surplus(taker):
            yield stratum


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
    return StrataPlan(quotas(split_shares, free, placed), first_positions)


def cut_strata(
    bucket: int, groups: Iterable[SampleGroup], plan: StrataPlan, split_shares: Shares
) -> Iterator[str]:
    """The split of each of a bucket's groups, which come in the order of their hashes."""
    positions = dict(plan.first_positions[bucket])  # In each stratum, of the next group.
    for stratum, size, split in groups:
        if split is None:
            split = split_at(positions[stratum] + size // 2, plan.quotas[stratum], split_shares)
            positions[stratum] += size
        yield split
