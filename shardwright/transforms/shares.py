"""The arithmetic of `--splits`: how many samples of each stratum go to each split."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction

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
