"""A loader as a PyTorch `IterableDataset`."""

from collections.abc import Generator, Mapping
from typing import Any

from shardwright.errors import UsageError
from shardwright.reader import arguments, callers
from shardwright.reader.adapters.shared_passes import BegunPass, SharedPasses, WorkerPart
from shardwright.reader.adapters.tensors import TensorConverter, torch
from shardwright.reader.order import ranks
from shardwright.reader.order.hashing import hashed
from shardwright.reader.order.passes import plan_from, start_of_epoch
from shardwright.reader.order.state import position_in, state_at
from shardwright.reader.run import pipeline
from shardwright.reader.settings import LoaderSettings

_STEPS_OF_A_LOOK = 4  # A worker makes no more for a trainer that looks at one batch, by PyTorch's defaults.
_MOST_PASSES_BROKEN_OFF = 2


class TorchDataset(torch.utils.data.IterableDataset):
    """What `Loader.to_torch` gives: the loader's own steps, in its order, with any number of workers.

    Worker k of n makes steps k, k + n, ..., and a `DataLoader` takes from its workers in turn.
    """

    def __init__(self, settings: LoaderSettings, as_supervised: bool | str = False) -> None:
        settings.plan.check_not_empty()  # A plan that cannot work fails here, and not in a worker.
        self._convert = TensorConverter(settings, as_supervised)
        self._given_settings = self._convert.settings
        self._is_split_by_accelerate = False
        self._had_other_ranks = False
        self._passes = SharedPasses(settings.order)
        self._passes_of_worker = 0

    @property
    def epoch(self) -> int:
        """That of the pass which was last chosen or begun."""
        return self._settings.plan.pass_at(self._passes.start)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. Without it, each pass takes the one after the last whole one.

        Args:
            epoch: Counted from 0. If it is the present one, a loaded position is kept.

        Example:
            for epoch in range(data.epoch, 10):
                data.set_epoch(epoch)
        """
        epoch = arguments.integer("epoch", epoch, least=0)
        # Accelerate tells a dataset nothing else of having wrapped it.
        if callers.called_from("accelerate"):
            self._accept_accelerate()
        if not callers.accelerate_begins_pass():
            self._passes.choose(start_of_epoch(self._settings.plan, epoch, self._passes.next_start))

    def state_after(self, steps: int) -> dict[str, Any]:
        """Save a position in this pass.

        Args:
            steps: How many the pass has delivered. Workers run ahead, so only the trainer can count them.

        Returns:
            A small, JSON-safe dict for `load_state_dict`, which is the same on every rank.

        Example:
            for steps, batch in enumerate(batches, 1):
                checkpoint["data"] = data.state_after(steps)
        """
        steps = arguments.integer("steps", steps, least=0)
        start = self._passes.start
        plan = plan_from(self._settings.plan, start)
        count = plan.steps_left(start)
        if count is not None and steps > count:
            raise UsageError(f"this pass has {count} steps, not {steps}. Count from the start of the pass.")
        position = plan.step(start, steps - 1).next_position if steps else start
        return state_at(position, self._settings.data.identity, self._settings.order)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Start the next pass at a saved position, and set `epoch` to match.

        Args:
            state: What `state_after`, or an iterator's `state_dict`, returned.

        Example:
            data.load_state_dict(checkpoint["data"])
        """
        position = position_in(state, self._settings.data.identity, self._settings.order)
        plan_from(self._settings.plan, position).check_start(position)
        self._passes.choose(position)

    def __len__(self) -> int:
        return self._settings.plan.total_steps()

    def __iter__(self) -> "TorchIterator":
        settings = self._settings
        is_split = settings.sharded or self._is_split_by_accelerate
        if settings.order.shuffled and not is_split and self._has_other_ranks:
            raise UsageError(
                "each rank would read all of this loader, in the same order. Add shard(), or shard(1, 0) if "
                "that is meant."
            )
        part = WorkerPart(settings.plan.rank, worker=0, worker_count=1, pass_id=0)
        if worker := torch.utils.data.get_worker_info():
            # New workers have a new seed in common, and persistent ones have made as many passes.
            self._passes_of_worker += 1
            pass_id = hashed(worker.seed - worker.id, self._passes_of_worker)
            part = WorkerPart(settings.plan.rank, worker.id, worker.num_workers, pass_id)
        return TorchIterator(settings, self._convert, self._passes, part)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return {**vars(self), "_given_settings": self._settings, "_had_other_ranks": self._has_other_ranks}

    @property
    def _settings(self) -> LoaderSettings:
        return self._given_settings.in_process_group()

    @property
    def _has_other_ranks(self) -> bool:
        group = ranks.of_process_group()
        return self._had_other_ranks if group is None else group.world_size > 1

    def _accept_accelerate(self) -> None:
        if self._settings.plan.world_size > 1 and self._has_other_ranks:
            raise UsageError(
                "this data would be sharded twice, by shard() and again by Accelerate or the Trainer, so "
                "most samples would be skipped. Give prepare() what to_dataloader() returns, or leave "
                "shard() out."
            )
        self._is_split_by_accelerate = True


class TorchIterator:
    """One worker's part of a pass. torchdata's `StatefulDataLoader` saves and restores it."""

    def __init__(
        self, settings: LoaderSettings, convert: TensorConverter, passes: SharedPasses, part: WorkerPart
    ) -> None:
        self._settings = settings
        self._convert = convert
        self._passes = passes
        self._part = part
        self._next_step = part.worker
        # Not before the first step: until then, other workers may be busy with a pass that was broken off.
        self._begun: BegunPass | None = None
        self._results: Generator[pipeline.StepResult, None, None] | None = None

    def __iter__(self) -> "TorchIterator":
        return self

    def __next__(self) -> Any:
        settings = self._settings
        worker_count = self._part.worker_count
        begun = self._begun or self._begin(self._passes.next_start)
        if self._results is None:
            plan = plan_from(settings.plan, begun.start)
            steps = plan.steps(begun.start, self._next_step, stride=worker_count)
            self._results = pipeline.run(settings, steps, settings.threads_each(worker_count))
        result = next(self._results)
        if self._next_step == _STEPS_OF_A_LOOK * worker_count:
            self._refuse_to_keep_starting_over()
        self._next_step += worker_count
        self._finish_if_done(begun)
        return self._convert(result.value)

    def state_dict(self) -> dict[str, Any]:
        settings = self._settings
        start = self._begun.start if self._begun else self._passes.next_start
        return {
            "start": state_at(start, settings.data.identity, settings.order),
            "next_step": self._next_step,
            "samples_per_step": settings.plan.samples_per_step,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        settings = self._settings
        start = position_in(state["start"], settings.data.identity, settings.order)
        if state["samples_per_step"] != settings.plan.samples_per_step:
            raise UsageError(
                f"the state counts steps of {state['samples_per_step']} samples over all ranks, and this "
                f"loader's have {settings.plan.samples_per_step}. Resume with the same ranks and batch "
                "size. The states of to_dataloader() fit any."
            )
        self.close()
        self._results = None
        self._next_step = state["next_step"]
        self._begin(start)

    def close(self) -> None:
        if self._results is not None:
            self._results.close()

    def _begin(self, start: int) -> BegunPass:
        self._begun = self._passes.begin(start)
        self._finish_if_done(self._begun)
        return self._begun

    def _finish_if_done(self, begun: BegunPass) -> None:
        """At this worker's last step, since a trainer that counts its steps does not ask for the end."""
        plan = plan_from(self._settings.plan, begun.start)
        count = plan.steps_left(begun.start)
        if plan.last_position is not None and count is not None and self._next_step >= count:
            self._passes.finish(begun, self._part, plan.last_position)

    def _refuse_to_keep_starting_over(self) -> None:
        is_watched = self._settings.order.shuffled and self._part.rank == 0
        if is_watched and self._passes.count_long_pass() > _MOST_PASSES_BROKEN_OFF:
            raise UsageError(
                "every pass over this to_torch() is broken off, so each gives the same first batches. Call "
                "set_epoch() before each pass, or use to_dataloader()."
            )
