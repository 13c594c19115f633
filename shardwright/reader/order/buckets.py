"""Steps whose samples all have one shape. Each bucket is cut into steps as a whole epoch otherwise is.

A bucket keeps its samples in the epoch's order, and the next step is always that of the bucket whose next
sample comes first. So how many samples each bucket has given says all about where an epoch stands, for any
ranks and batch size. Those counts are the digits of one number, which serves as the offset in a position.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from shardwright.errors import UsageError
from shardwright.geometry import ShapeHW
from shardwright.reader.order.epochs import Order
from shardwright.reader.order.steps import LoaderStep, StepPlan


@dataclass(frozen=True, eq=False)
class BucketOrder(Order):
    """Its `indices` has each epoch's buckets end to end. No bucket is empty."""

    shapes_hw: tuple[ShapeHW, ...] = field(kw_only=True)
    bucket_by_index: np.ndarray = field(kw_only=True)

    @functools.cached_property
    def bucket_sizes(self) -> list[int]:
        return np.bincount(self.bucket_by_index).tolist()

    @functools.cached_property
    def bucket_starts(self) -> list[int]:
        return list(itertools.accumulate(self.bucket_sizes, initial=0))

    @functools.cached_property
    def span(self) -> int:
        return math.prod(size + 1 for size in self.bucket_sizes) - 1

    @property
    def buckets(self) -> str:
        return " ".join(f"{height}x{width}" for height, width in self.shapes_hw)

    def indices(self, positions: range) -> list[int]:
        epoch, offset = divmod(positions.start, self.size)
        return _by_bucket(self, epoch).indices[offset : offset + len(positions)].tolist()

    def progress_at(self, offset: int) -> list[int]:
        """How many samples each bucket has given."""
        counts = []
        for size in self.bucket_sizes:
            offset, count = divmod(offset, size + 1)
            counts.append(count)
        return counts

    def offset_at(self, progress: Any) -> int:
        offset = 0
        for size, count in reversed(list(zip(self.bucket_sizes, progress, strict=True))):
            if type(count) is not int or not 0 <= count <= size:
                raise ValueError
            offset = offset * (size + 1) + count
        return offset


@dataclass(frozen=True)
class BucketPlan(StepPlan):
    """Its `epoch_size` is the order's `span`. No batch runs across epochs."""

    order: BucketOrder = field(kw_only=True)

    @property
    def steps_per_epoch(self) -> int:
        return sum(plan.steps_per_epoch for plan in self._bucket_plans)

    @property
    def may_have_short_batch(self) -> bool:
        return self.batch_size is not None and self.remainder == "keep"

    def in_order(self, order: Any) -> StepPlan:
        return replace(self, order=order)

    def typical_steps(self, count: int) -> list[LoaderStep]:
        turns = _turns(self, 0)
        firsts = [int(numbers[0]) for numbers in turns.numbers_by_bucket if len(numbers)]
        return [*super().typical_steps(count), *(self.step(0, number) for number in firsts)]

    def steps_left(self, start: int) -> int | None:
        epoch, offset = divmod(start, self.epoch_size)
        if self.last_position is None:
            self._checked_steps_from(offset)
            if self._checked_steps_from(0) == 0:
                raise UsageError(self._why_empty())
            return None
        later_epochs = self.last_position // self.epoch_size - epoch - 1
        if later_epochs < 0:
            return 0
        later_steps = later_epochs * self._checked_steps_from(0) if later_epochs else 0
        return self._checked_steps_from(offset) + later_steps

    def step(self, start: int, number: int) -> LoaderStep:
        turns = _turns(self, start)
        if number >= len(turns.buckets):
            epochs_between, number = divmod(number - len(turns.buckets), self.steps_per_epoch)
            start = (start // self.epoch_size + 1 + epochs_between) * self.epoch_size
            turns = _turns(self, start)

        epoch, offset = divmod(start, self.epoch_size)
        counts = self.order.progress_at(offset)
        latest_steps = {}
        for bucket, (plan, numbers) in enumerate(zip(self._bucket_plans, turns.numbers_by_bucket)):
            if steps_done := int(numbers.searchsorted(number, side="right")):
                latest_steps[bucket] = plan.step(counts[bucket], steps_done - 1)
                counts[bucket] = latest_steps[bucket].next_position
        # After the last step, any samples that are dropped count as passed.
        offset = self.epoch_size if number == len(turns.buckets) - 1 else self.order.offset_at(counts)

        bucket = int(turns.buckets[number])
        first = epoch * self.order.size + self.order.bucket_starts[bucket]
        own = latest_steps[bucket].positions
        return LoaderStep(range(first + own.start, first + own.stop), epoch * self.epoch_size + offset)

    @functools.cached_property
    def _bucket_plans(self) -> list[StepPlan]:
        shared = (self.world_size, self.rank, self.batch_size, self.remainder)
        return [StepPlan(size, *shared) for size in self.order.bucket_sizes]

    def _checked_steps_from(self, offset: int) -> int:
        """To the end of the epoch."""
        steps = 0
        counts = self.order.progress_at(offset)
        for plan, count, shape_hw in zip(self._bucket_plans, counts, self.order.shapes_hw):
            try:
                steps += plan.steps_left(count) or 0
            except UsageError as error:
                raise UsageError(f"in the bucket {shape_hw}, {error}") from None
        return steps

    def _why_empty(self) -> str:
        return (
            f'remainder="drop" leaves no batch: a step takes {self.samples_per_step} samples over all ranks, '
            f"and the largest bucket has {max(self.order.bucket_sizes)}. Use a smaller batch, fewer shapes, "
            'or remainder="keep" or "pad".'
        )


def bucketed(
    order: Order, plan: StepPlan, shapes_hw: Sequence[ShapeHW], shape_numbers: np.ndarray
) -> tuple[BucketOrder, BucketPlan]:
    """`shape_numbers` says for each sample which of the shapes it has."""
    used, bucket_by_index = np.unique(shape_numbers, return_inverse=True)
    in_buckets = BucketOrder(
        **_fields_of(order),
        shapes_hw=tuple(shapes_hw[number] for number in used),
        bucket_by_index=bucket_by_index.astype(np.min_scalar_type(len(used))),
    )
    return in_buckets, BucketPlan(**_fields_of(replace(plan, epoch_size=in_buckets.span)), order=in_buckets)


def _fields_of(value: Any) -> dict[str, Any]:
    return {one.name: getattr(value, one.name) for one in fields(value)}


class _EpochByBucket(NamedTuple):
    indices: np.ndarray
    offsets: np.ndarray  # Where each would come with no buckets.


class _Turns(NamedTuple):
    """The steps that are left of an epoch."""

    buckets: np.ndarray  # By the step's number.
    numbers_by_bucket: list[np.ndarray]


@functools.lru_cache(maxsize=4)
def _by_bucket(order: BucketOrder, epoch: int) -> _EpochByBucket:
    indices = order.whole_epoch(epoch)
    offsets = np.argsort(order.bucket_by_index[indices], kind="stable")
    return _EpochByBucket(indices[offsets], offsets)


@functools.lru_cache(maxsize=8)
def _turns(plan: BucketPlan, start: int) -> _Turns:
    order = plan.order
    epoch, offset = divmod(start, order.span)
    firsts_by_bucket = []
    for own, first, count in zip(plan._bucket_plans, order.bucket_starts, order.progress_at(offset)):
        firsts_by_bucket.append(_by_bucket(order, epoch).offsets[first + own.step_starts(count)])
    buckets = np.repeat(np.arange(len(firsts_by_bucket)), list(map(len, firsts_by_bucket)))
    buckets = buckets[np.argsort(np.concatenate(firsts_by_bucket))]
    return _Turns(buckets, [np.flatnonzero(buckets == bucket) for bucket in range(len(firsts_by_bucket))])
