"""A loader as a PyTorch `DataLoader` that moves on by itself, and that trainers cannot shard twice.

Its dataset makes one step for each `StepKey`. There are two ways to go through the keys:

- A loop, or Lightning, iterates over the `DataLoader`, which takes this rank's keys and counts them.
- Accelerate builds a `DataLoader` of its own from the dataset and the sampler, and deals the sampler's items
  to the ranks in turn. So the sampler gives every rank's key for each step.
"""

import functools
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from shardwright.errors import UsageError
from shardwright.reader import arguments, callers
from shardwright.reader.adapters.keyed_steps import KeyedSteps, StepKey
from shardwright.reader.adapters.shared_passes import SharedPosition
from shardwright.reader.adapters.tensors import TensorConverter, checked_names, torch
from shardwright.reader.order.passes import PassCursor, plan_from
from shardwright.reader.order.state import position_in, state_at
from shardwright.reader.settings import LoaderSettings

_OPTIONS = (
    "pin_memory",
    "persistent_workers",
    "prefetch_factor",
    "multiprocessing_context",
    "worker_init_fn",
    "timeout",
)
_NOTHING_LOADED = -1
_only_item = operator.itemgetter(0)  # To PyTorch, each step is a batch of one item.


def to_dataloader(
    settings: LoaderSettings, num_workers: int, as_supervised: bool | str, names: Any, options: dict[str, Any]
) -> "StepDataLoader":
    """See `Loader.to_dataloader`."""
    num_workers = arguments.integer("num_workers", num_workers, least=0)
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise UsageError(
            f"to_dataloader() takes no {unknown[0]}, only {', '.join(_OPTIONS)}. "
            "Batches and their order come from batch(), shuffle() and shard()."
        )
    settings.plan.check_not_empty()
    if not settings.sharded:  # Trainers would add a sampler for that, and this one takes its place.
        settings = replace(settings, follows_process_group=True)
    convert = TensorConverter(settings, as_supervised or checked_names(names) is not None)
    dataset = StepDataset(convert, checked_names(names))
    return StepDataLoader(dataset, num_workers=num_workers, **options)


class StepDataset(KeyedSteps):
    """It also knows where the passes stand, as it is the one part that every trainer keeps."""

    def __init__(self, convert: TensorConverter, names: Sequence[str] | None) -> None:
        super().__init__(convert, names)
        self.classes = list(convert.settings.data.classes)
        self.cursor = PassCursor(convert.settings.plan)
        self.is_just_restored = False
        self.is_counted = True  # The cursor knows which steps the trainer has had.
        self.has_trainer = False  # One that would share any `DataLoader` among its ranks.
        self._epochs_before_trainer = 0
        self._start_loaded_by_worker: SharedPosition | None = None

    @property
    def settings(self) -> LoaderSettings:
        return self.convert.settings.in_process_group()

    @property
    def total_length(self) -> int:
        """The sampler's items. Accelerate asks, to learn whether it had to pad the last step."""
        plan = self.settings.plan
        return plan.total_steps() * plan.world_size

    def __len__(self) -> int:
        """In samples, over all ranks, since loops divide their sums by it."""
        return self.convert.settings.order.size

    def __getitem__(self, key: StepKey) -> Any:
        value = super().__getitem__(key)
        if torch.utils.data.get_worker_info():
            self.cursor.move_to(key.start)  # This is the worker's own copy, for `state_dict`.
        return value

    def state_dict(self) -> dict[str, Any]:
        """For the `StatefulDataLoader` that Accelerate makes, which counts the steps from there itself."""
        cursor = self.cursor
        is_over = cursor.position == plan_from(self.settings.plan, cursor.start).last_position
        start = cursor.position if is_over else cursor.start
        return state_at(start, self.settings.data.identity, self.settings.order)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        start = position_in(state, self.settings.data.identity, self.settings.order)
        self.restore(start)
        worker = torch.utils.data.get_worker_info()
        is_first_worker = worker and worker.id == 0  # The others may have had no step of that pass yet.
        if is_first_worker and self._start_loaded_by_worker:
            self._start_loaded_by_worker.set(start)

    def set_epoch(self, epoch: int) -> None:
        """As a trainer counts. Fabric counts from 0 again after a state was loaded."""
        self.has_trainer = True
        if callers.accelerate_begins_pass():  # Workers that load a state are started next.
            self._start_loaded_by_worker = SharedPosition(self.settings.order, _NOTHING_LOADED)
            return
        if self.is_just_restored and epoch == 0:
            self._epochs_before_trainer = self.cursor.epoch
        self.cursor.set_epoch(self._epochs_before_trainer + epoch)

    def restore(self, position: int) -> None:
        self.cursor.move_to(position)
        self.is_just_restored = self.is_counted = True
        self._epochs_before_trainer = 0

    def begin_pass(self) -> Iterator[StepKey]:
        """This rank's keys."""
        settings = self.settings
        plan = settings.plan
        if plan.world_size > 1 and not (settings.sharded or settings.order.shuffled or self.has_trainer):
            raise UsageError(
                f"there are {plan.world_size} ranks, and this loader does not say whether they share its "
                "samples. Add shard() if they do, or shard(1, 0) for all of them on this rank."
            )
        loaded, self._start_loaded_by_worker = self._start_loaded_by_worker, None
        if loaded and loaded.get() != _NOTHING_LOADED:
            self.restore(loaded.get())
        self.is_just_restored = False
        start = self.cursor.begin()
        count = plan_from(plan, start).steps_left(start)
        numbers = itertools.count() if count is None else range(count)
        return (StepKey(start, number, plan.world_size, plan.rank) for number in numbers)

    def pass_over(self, key: StepKey, steps_of_a_look: int = 1) -> None:
        """A loop that cuts its epochs short moves on too. Only a look at the first batch does not count."""
        plan = plan_from(self.convert.settings.for_rank(key.world_size, key.rank).plan, key.start)
        position = plan.step(key.start, key.number).next_position
        self.cursor.deliver(position, counts=key.number >= steps_of_a_look)


class AllRanksSampler(torch.utils.data.DistributedSampler):
    """Lightning adds no sampler where it finds one of this class, and tells this one the epoch."""

    def __init__(self, dataset: StepDataset) -> None:
        self.dataset = dataset
        self.steps_ahead = 0  # How many the workers are given beforehand.

    def set_epoch(self, epoch: int) -> None:
        self.dataset.set_epoch(epoch)

    def __len__(self) -> int:
        return self.dataset.total_length

    def __iter__(self) -> Iterator[StepKey]:
        dataset = self.dataset
        dataset.has_trainer = True
        keys = dataset.begin_pass()
        dataset.is_counted = False
        for key in keys:
            if key.start != dataset.cursor.start:
                raise UsageError(
                    "set_epoch() came after the workers had begun this pass, as they do in prepare() under "
                    "use_stateful_dataloader. Call it on what to_dataloader() returns, before prepare()."
                )
            dataset.pass_over(key, steps_of_a_look=self.steps_ahead + 2)  # Accelerate holds a second one.
            for rank in range(key.world_size):
                yield key._replace(is_for_another_rank=rank != key.rank)


class _OwnRankSampler:
    """The keys of the pass that `StepDataLoader` has begun. Persistent workers keep one sampler for all."""

    keys: Iterator[StepKey]

    def __iter__(self) -> Iterator[StepKey]:
        return self.keys


class StepDataLoader(torch.utils.data.DataLoader):
    """What `Loader.to_dataloader` gives."""

    def __init__(self, dataset: StepDataset, **options: Any) -> None:
        # To predict, Lightning makes a copy with samplers of its own, which are not needed.
        kept = {name: value for name, value in options.items() if name in ("num_workers", *_OPTIONS)}
        super().__init__(dataset, sampler=AllRanksSampler(dataset), collate_fn=_only_item, **kept)
        self.sampler.steps_ahead = self.num_workers * (self.prefetch_factor or 0)
        # `DataLoader` refuses a plain assignment.
        object.__setattr__(self, "batch_size", dataset.settings.plan.batch_size)

    @property
    def epoch(self) -> int:
        """The epoch of the next step, counted from 0."""
        return self.dataset.cursor.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. Without it, each pass takes the one after the last.

        Args:
            epoch: Counted from 0. If it is that of a state just loaded, the position is kept.

        Example:
            batches.set_epoch(3)
        """
        self.dataset.cursor.set_epoch(arguments.integer("epoch", epoch, least=0))

    def state_dict(self) -> dict[str, Any]:
        """Save the position after the last step delivered.

        Returns:
            A small, JSON-safe dict, which is the same on every rank.

        Example:
            checkpoint["data"] = batches.state_dict()
        """
        if not self.dataset.is_counted:
            raise UsageError(
                "Accelerate reads ahead in a loader that it has prepared, so the position is not known here. "
                "Give it use_stateful_dataloader=True and use save_state(), or save the epoch and the step, "
                "and resume with set_epoch() and skip_first_batches()."
            )
        settings = self.dataset.settings
        return state_at(self.dataset.cursor.position, settings.data.identity, settings.order)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Start the next pass at a saved position. Nothing before it is read.

        Args:
            state: What `state_dict` returned, for the same data and shuffle. The number of ranks, the
                batch size and the workers may differ.

        Example:
            batches.load_state_dict(checkpoint["data"])
        """
        settings = self.dataset.settings
        position = position_in(state, settings.data.identity, settings.order)
        plan_from(settings.plan, position).check_start(position)
        self.dataset.restore(position)

    def __len__(self) -> int:
        return self.dataset.settings.plan.total_steps()

    def __iter__(self) -> Iterator[Any]:
        # Lightning asks for the iterator before it names the epoch, so the pass begins at the first step.
        self.dataset.is_just_restored = False
        return self._one_pass()

    def _one_pass(self) -> Iterator[Any]:
        dataset = self.dataset
        is_read_ahead = callers.lightning_reads_ahead()
        dataset.has_trainer |= callers.lightning_fetches()
        dataset.is_counted = True
        keys, self._own_loader.sampler.keys = itertools.tee(dataset.begin_pass())
        try:
            for value, key in zip(self._own_loader, keys):
                if not is_read_ahead:
                    dataset.pass_over(key)
                yield value
                if is_read_ahead:  # The trainer gets this step as the next one is fetched.
                    dataset.pass_over(key)
        finally:
            dataset.end_threads()

    @functools.cached_property
    def _own_loader(self) -> Any:
        options = {name: getattr(self, name) for name in ("num_workers", *_OPTIONS)}
        return torch.utils.data.DataLoader(
            self.dataset, sampler=_OwnRankSampler(), collate_fn=_only_item, **options
        )
