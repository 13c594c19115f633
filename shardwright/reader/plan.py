"""Which positions of the order each rank takes at each step. It is arithmetic alone."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.errors import UsageError


class Step(NamedTuple):
    positions: range  # This rank's. Empty only under "pad", with too few samples to go round.
    after: int  # The position at which every rank stands after this step.


@dataclass(frozen=True)
class Plan:
    """Rounds of whole epochs. Batches run on within a round, and each round has its own last batch."""

    size: int
    world_size: int = 1
    rank: int = 0
    batch: int | None = None
    remainder: str = "keep"
    epochs_per_round: int | None = 1  # `repeat` before `batch`. None is for ever, here and below.
    rounds: int | None = 1  # `repeat` after `batch`.
    origin: int = 0  # The position of the first step.

    @property
    def global_batch(self) -> int:
        return self.world_size * (self.batch or 1)

    @property
    def length(self) -> int | None:
        """The number of positions from the origin to the end."""
        if self.epochs_per_round is None or self.rounds is None:
            return None
        return self.size * self.epochs_per_round * self.rounds

    @property
    def steps_per_epoch(self) -> int:
        return self._steps_in(self.size)

    def for_pass(self, number: int) -> "Plan":
        """The plan that follows `number` runs of this one. An endless plan moves on by as many epochs."""
        return dataclasses.replace(self, origin=number * (self.length or self.size))

    def pass_at(self, position: int) -> int:
        return position // (self.length or self.size)

    def count(self, start: int) -> int | None:
        """The number of steps from a position on, or None if they never end."""
        if self.epochs_per_round is None:
            return None
        whole = self.size * self.epochs_per_round
        done, within = divmod(start - self.origin, whole)
        if self.rounds is not None and done >= self.rounds:
            return 0
        first = self._checked_steps_in(whole - within)
        if self.rounds is not None:
            later = self.rounds - done - 1
            return first + (later and later * self._checked_steps_in(whole))
        if not self._checked_steps_in(whole):
            raise UsageError(self.why_empty())
        return None

    def total(self) -> int:
        """For `len`, which expects a TypeError of what has no length."""
        count = self.count(self.origin)
        if count is None:
            raise TypeError("a loader that repeats for ever has no len(). Use its steps_per_epoch.")
        return count

    def steps(self, start: int, first: int = 0, stride: int = 1) -> Iterator[Step]:
        """Steps `first`, `first + stride`, ... of those that follow the position `start`."""
        count = self.count(start)
        while count is None or first < count:
            yield self.step(start, first)
            first += stride

    def step(self, start: int, number: int) -> Step:
        if self.epochs_per_round is None:
            low = start + number * self.global_batch
            return self._share(low, low + self.global_batch, low + self.global_batch)

        whole = self.size * self.epochs_per_round
        end = start + whole - (start - self.origin) % whole
        if number >= self._steps_in(end - start):
            skipped, number = divmod(number - self._steps_in(end - start), self._steps_in(whole))
            start, end = end + skipped * whole, end + (skipped + 1) * whole

        count = self._steps_in(end - start)
        low, high = (min(start + n * self.global_batch, end) for n in (number, number + 1))
        if self.remainder != "drop" and self._goes_round(end - start):
            # A tail of fewer samples than ranks takes what it lacks from the step before it.
            low = min(low, end - self.world_size)
            high = end if number == count - 1 else min(high, end - self.world_size)
        return self._share(low, high, end if number == count - 1 else high)

    def why_empty(self) -> str:
        return (
            f'remainder="drop" leaves no batch: a step takes {self.global_batch} samples over all ranks, '
            f'and the data has {self.size}. Use a smaller batch, or remainder="keep" or "pad".'
        )

    def _share(self, low: int, high: int, after: int) -> Step:
        each, spare = divmod(high - low, self.world_size)
        first = low + self.rank * each + min(self.rank, spare)
        return Step(range(first, first + each + (self.rank < spare)), after)

    def _steps_in(self, samples: int) -> int:
        return samples // self.global_batch if self.remainder == "drop" else -(-samples // self.global_batch)

    def _goes_round(self, samples: int) -> bool:
        return samples >= self._steps_in(samples) * self.world_size

    def _checked_steps_in(self, samples: int) -> int:
        if self.remainder == "keep" and not self._goes_round(samples):
            each = f"in batches of {self.batch}" if self.batch else "one at a time"
            raise UsageError(
                f"{samples} samples, {each}, cannot give {self.world_size} ranks the same number of steps: "
                "some rank would get nothing at the last step. Use fewer ranks, "
                'or batch(size, remainder="pad") or "drop".'
            )
        return self._steps_in(samples)
