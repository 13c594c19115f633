"""Which positions of the order each rank takes at each step. It is arithmetic alone.

A *cycle* is the samples that are cut into batches together, so it has one last, short batch. It is one
epoch, or as many as `repeat` asks for before `batch`. `repeat` after `batch` gives several cycles.

A *pass* is one run through all the cycles, as a `for` loop over the loader makes.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shardwright.errors import UsageError
from shardwright.reader.order.epochs import Order


class LoaderStep(NamedTuple):
    positions: range  # This rank's. Empty only under "pad", where there are fewer samples than ranks.
    next_position: int  # Where every rank stands after this step.

    @property
    def positions_to_read(self) -> range:
        """A rank with no sample repeats the step's last, which its empty range follows."""
        return self.positions or range(self.positions.start - 1, self.positions.start)


@dataclass(frozen=True)
class StepPlan:
    """How one pass is cut into steps, and which part of each is this rank's."""

    epoch_size: int
    world_size: int = 1
    rank: int = 0
    batch_size: int | None = None  # None where a step is one sample, and no batch.
    remainder: str = "keep"
    epochs_per_cycle: int | None = 1  # None is for ever.
    cycles: int | None = 1  # None is for ever.
    first_position: int = 0

    @property
    def samples_per_step(self) -> int:
        """Over all ranks."""
        return self.world_size * (self.batch_size or 1)

    @property
    def positions_per_pass(self) -> int | None:
        """None if a pass never ends."""
        if self.epochs_per_cycle is None or self.cycles is None:
            return None
        return self.epoch_size * self.epochs_per_cycle * self.cycles

    @property
    def last_position(self) -> int | None:
        """Where every rank stands after the pass. None if it never ends."""
        count = self.positions_per_pass
        return None if count is None else self.first_position + count

    @property
    def steps_per_epoch(self) -> int:
        return self._steps_for(self.epoch_size)

    @property
    def may_have_short_batch(self) -> bool:
        return self.batch_size is not None and self.remainder == "keep" and self.epochs_per_cycle is not None

    def repeated(self, count: int | None) -> "StepPlan":
        """The plan after `repeat(count)`."""
        if count == 0 or self.cycles == 0:
            return replace(self, epochs_per_cycle=1, cycles=0)
        if self.batch_size is None:
            return replace(self, epochs_per_cycle=_times(self.epochs_per_cycle, count))
        return replace(self, cycles=_times(self.cycles, count))

    def in_order(self, order: Order) -> "StepPlan":
        """The plan after `shuffle`."""
        return self

    def for_pass(self, number: int) -> "StepPlan":
        """The plan that follows `number` passes of this one. An endless plan moves on by as many epochs."""
        return replace(self, first_position=number * (self.positions_per_pass or self.epoch_size))

    def pass_at(self, position: int) -> int:
        """The number of the pass that a position lies in."""
        return position // (self.positions_per_pass or self.epoch_size)

    def steps_left(self, start: int) -> int | None:
        """The number of steps from a position on, or None if they never end.

        Raises `UsageError` if the ranks cannot all take that many.
        """
        if self.epochs_per_cycle is None:
            return None
        cycle_size = self.epoch_size * self.epochs_per_cycle
        cycles_done, samples_done = divmod(start - self.first_position, cycle_size)
        if self.cycles is not None and cycles_done >= self.cycles:
            return 0
        steps = self._checked_steps_for(cycle_size - samples_done)
        if self.cycles is None:
            if self._checked_steps_for(cycle_size) == 0:
                raise UsageError(self._why_empty())
            return None
        later_cycles = self.cycles - cycles_done - 1
        if later_cycles:
            steps += later_cycles * self._checked_steps_for(cycle_size)
        return steps

    def check_start(self, start: int) -> None:
        """Raises `UsageError` if the samples from this position on cannot be shared among the ranks."""
        self.steps_left(start)

    def check_not_empty(self) -> None:
        """Raises `UsageError` if a pass cannot be made, or if its only batch is dropped."""
        if self.steps_left(self.first_position) == 0 and self.positions_per_pass:
            raise UsageError(self._why_empty())

    def total_steps(self) -> int:
        """For `len`, which expects a TypeError of what has no length."""
        count = self.steps_left(self.first_position)
        if count is None:
            raise TypeError("a loader that repeats for ever has no len(). Use its steps_per_epoch.")
        return count

    def steps(self, start: int, first: int = 0, stride: int = 1) -> Iterator[LoaderStep]:
        """Steps `first`, `first + stride`, ... of those that follow the position `start`."""
        count = self.steps_left(start)
        number = first
        while count is None or number < count:
            yield self.step(start, number)
            number += stride

    def step(self, start: int, number: int) -> LoaderStep:
        """The step that comes `number` steps after the position `start`."""
        if self.epochs_per_cycle is None:
            step_start = start + number * self.samples_per_step
            step_stop = step_start + self.samples_per_step
            return LoaderStep(self._own_part(step_start, step_stop), step_stop)

        # A resumed pass starts within a cycle, so its first cycle may be shorter than the others.
        cycle_size = self.epoch_size * self.epochs_per_cycle
        first_cycle_stop = start + cycle_size - (start - self.first_position) % cycle_size
        first_cycle_steps = self._steps_for(first_cycle_stop - start)
        if number < first_cycle_steps:
            return self._step_in_cycle(start, first_cycle_stop, number)
        cycles_between, number = divmod(number - first_cycle_steps, self._steps_for(cycle_size))
        cycle_start = first_cycle_stop + cycles_between * cycle_size
        return self._step_in_cycle(cycle_start, cycle_start + cycle_size, number)

    def typical_steps(self, count: int) -> list[LoaderStep]:
        """The first steps, and any others that it takes to show how the steps differ."""
        return list(itertools.islice(self.steps(0), count))

    def step_starts(self, start: int) -> np.ndarray:
        """The first position, over all ranks, of each step from `start` to the end of one cycle."""
        starts = start + self.samples_per_step * np.arange(self.steps_left(start) or 0)
        if len(starts) > 1:  # The last step may take samples from the one before it.
            starts[-1] = self.step(start, len(starts) - 2).next_position
        return starts

    def _why_empty(self) -> str:
        return (
            f'remainder="drop" leaves no batch: a step takes {self.samples_per_step} samples over all ranks, '
            f'and the data has {self.epoch_size}. Use a smaller batch, or remainder="keep" or "pad".'
        )

    def _step_in_cycle(self, cycle_start: int, cycle_stop: int, number: int) -> LoaderStep:
        samples = cycle_stop - cycle_start
        is_last = number == self._steps_for(samples) - 1
        per_step = self.samples_per_step
        start = cycle_start + number * per_step
        stop = min(start + per_step, cycle_stop)
        if self.remainder != "drop" and self._fills_every_rank(samples):
            # The last step needs a sample for each rank, and takes what it lacks from the step before it.
            reserved_start = cycle_stop - self.world_size
            start = min(start, reserved_start)
            if not is_last:
                stop = min(stop, reserved_start)
        # After the last step, any samples that are dropped count as passed.
        return LoaderStep(self._own_part(start, stop), cycle_stop if is_last else stop)

    def _own_part(self, start: int, stop: int) -> range:
        """This rank's slice of some positions. If they do not divide evenly, low ranks get one more."""
        count, left_over = divmod(stop - start, self.world_size)
        own_start = start + self.rank * count + min(self.rank, left_over)
        if self.rank < left_over:
            count += 1
        return range(own_start, own_start + count)

    def _steps_for(self, samples: int) -> int:
        full_steps, left_over = divmod(samples, self.samples_per_step)
        return full_steps + 1 if left_over and self.remainder != "drop" else full_steps

    def _fills_every_rank(self, samples: int) -> bool:
        """Whether each rank can have at least one of these samples at each step."""
        return samples >= self._steps_for(samples) * self.world_size

    def _checked_steps_for(self, samples: int) -> int:
        if self.remainder == "keep" and not self._fills_every_rank(samples):
            how = f"in batches of {self.batch_size}" if self.batch_size else "one at a time"
            raise UsageError(
                f"{samples} samples, {how}, cannot give {self.world_size} ranks the same number of steps: "
                "some rank would get nothing at the last step. Use fewer ranks, "
                'or batch(size, remainder="pad") or "drop".'
            )
        return self._steps_for(samples)


def _times(first: int | None, second: int | None) -> int | None:
    """The product of two counts, where None is for ever."""
    return None if first is None or second is None else first * second
