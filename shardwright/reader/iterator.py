"""One run through a loader."""

import warnings
import weakref
from collections.abc import Generator, Mapping
from typing import Any

from shardwright.errors import UsageError
from shardwright.reader import pipeline, threads
from shardwright.reader import state as states
from shardwright.reader.chain import Chain


class LoaderIterator:
    """Starts its threads at the first `next`, and ends them at the end, on an error, or when dropped.

    After an error or `close`, `next` goes on with the step that was not delivered.
    """

    def __init__(self, chain: Chain) -> None:
        self._chain, self._position = chain, chain.plan.origin
        self._running: tuple[Generator[tuple[Any, int], None, None], weakref.finalize] | None = None
        if chain.plan.count(self._position) == 0 and chain.plan.length:
            warnings.warn(chain.plan.why_empty(), stacklevel=3)

    def __iter__(self) -> "LoaderIterator":
        return self

    def __next__(self) -> Any:
        if self._running is None:
            values = pipeline.run(self._chain, self._chain.plan.steps(self._position))
            self._running = values, threads.close_with(self, values)
        try:
            value, self._position = next(self._running[0])
        except BaseException:
            self.close()
            raise
        return value

    def state_dict(self) -> dict[str, Any]:
        """The position after the last step delivered: small, JSON-safe, and the same on every rank."""
        return states.save(self._chain, self._position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a state. Nothing before it is read."""
        position, plan = states.load(self._chain, state), self._chain.plan
        if plan.length is not None and position > plan.length:
            raise UsageError(
                f"the state is in epoch {state['epoch']}, counting from 0, and this loader ends after "
                f"{plan.length // plan.size}. Give repeat() a higher count."
            )
        plan.count(position)  # What is left may not go round the ranks, and now is the time to say so.
        self.close()
        self._position = position

    def close(self) -> None:
        """End the threads now."""
        if self._running is not None:
            values, finalizer = self._running
            values.close()
            finalizer.detach()
            self._running = None
