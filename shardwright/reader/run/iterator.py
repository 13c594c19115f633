"""One pass through a loader."""

import os
import weakref
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from shardwright.errors import UsageError
from shardwright.reader import threads
from shardwright.reader.order.state import pass_in, position_in, state_at, with_pass
from shardwright.reader.run import pipeline
from shardwright.reader.settings import LoaderSettings


@dataclass
class NextPass:
    """Where a loader's next pass starts. Its iterators move that on."""

    first_position: int = 0


class LoaderIterator:
    """What `iter(loader)` gives: the loader's steps, and a position that can be saved.

    It starts its threads at the first `next`, and ends them at the end, on an error, or when dropped.
    After an error, a `close` or a fork, `next` goes on with the step that was not delivered.
    """

    def __init__(self, settings: LoaderSettings, next_pass: NextPass) -> None:
        settings.plan.check_not_empty()
        self._settings = settings
        self._next_pass = next_pass
        self._plan = replace(settings.plan, first_position=next_pass.first_position)
        self._position = next_pass.first_position
        self._pid = os.getpid()  # A forked child has none of its parent's threads, and starts its own.
        self._results: Generator[pipeline.StepResult, None, None] | None = None  # While threads run.
        self._close_when_dropped: weakref.finalize | None = None

    def __iter__(self) -> "LoaderIterator":
        return self

    def __next__(self) -> Any:
        if self._pid != os.getpid():
            self.close()
            self._pid = os.getpid()
        if self._results is None:
            self._results = pipeline.run(self._settings, self._plan.steps(self._position))
            self._close_when_dropped = threads.close_when_collected(self, self._results)
        try:
            result = next(self._results)
        except BaseException:
            self.close()
            raise
        self._move_to(result.next_position)
        return result.value

    def state_dict(self) -> dict[str, Any]:
        """Save the position after the last step delivered.

        Returns:
            A small, JSON-safe dict, which is the same on every rank.

        Example:
            checkpoint["data"] = batches.state_dict()
        """
        order = self._settings.order
        state = state_at(self._position, self._settings.data.identity, order)
        return with_pass(state, self._plan.first_position, order)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved position. Nothing before it is read, and the loader's later passes follow it.

        Args:
            state: What `state_dict` returned, for the same data and shuffle. The number of ranks and
                the batch size may differ.

        Example:
            batches = iter(loader)
            batches.load_state_dict(checkpoint["data"])
        """
        order = self._settings.order
        position = position_in(state, self._settings.data.identity, order)
        plan = replace(self._plan, first_position=pass_in(state, order))
        if plan.last_position is not None and position > plan.last_position:
            raise UsageError(
                f"the state is in epoch {state['epoch']}, counting from 0, and this loader ends after "
                f"{plan.last_position // plan.epoch_size}. Give repeat() a higher count."
            )
        plan.check_start(position)
        self.close()
        self._plan = plan
        self._next_pass.first_position = plan.first_position
        self._move_to(position)

    def close(self) -> None:
        """End the threads now. The position is kept.

        Example:
            with contextlib.closing(iter(loader)) as batches:
                first = next(batches)
        """
        if self._results is not None:
            self._results.close()
            self._results = None
        if self._close_when_dropped is not None:
            self._close_when_dropped.detach()
            self._close_when_dropped = None

    def _move_to(self, position: int) -> None:
        self._position = position
        # At the last step and not after it: a loop that counts its steps does not ask for the end.
        if position == self._plan.last_position:
            self._next_pass.first_position = max(self._next_pass.first_position, position)
