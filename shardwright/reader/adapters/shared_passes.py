"""Where the passes over `to_torch()` stand, in memory that a `DataLoader`'s workers share with the trainer.

The trainer's process is told of no pass. So each worker marks the end of its own part, and the one that finds
all the marks moves the next pass on. No lock is needed, as workers that write one number write one value.
"""

from typing import NamedTuple

from shardwright.reader.adapters.tensors import torch
from shardwright.reader.order.hashing import hashed

_CHOICE, _START, _NEXT_START, _CHOICE_OF_NEXT_START, _LONG_PASSES, _FIRST_MARK = range(6)
_MARKS = 1024  # One for each worker of each rank, since ranks that one process starts share this memory.


class WorkerPart(NamedTuple):
    """One worker's part in one pass."""

    rank: int
    worker: int
    worker_count: int
    pass_id: int  # The same for all workers of a pass.


class BegunPass(NamedTuple):
    start: int
    choice: int  # How often the trainer had chosen a start. Its later choice outranks this pass's end.


class SharedPasses:
    def __init__(self) -> None:
        self._numbers = torch.zeros(_FIRST_MARK + _MARKS, dtype=torch.int64, device="cpu").share_memory_()

    @property
    def start(self) -> int:
        """Of the pass that was last chosen or begun."""
        return int(self._numbers[_START])

    @property
    def next_start(self) -> int:
        numbers = self._numbers
        has_moved_on = numbers[_CHOICE_OF_NEXT_START] == numbers[_CHOICE]
        return int(numbers[_NEXT_START if has_moved_on else _START])

    def choose(self, start: int) -> None:
        self._numbers[_CHOICE] += 1
        self._numbers[_START] = start
        self._numbers[_LONG_PASSES] = 0

    def begin(self, start: int) -> BegunPass:
        self._numbers[_START] = start
        self._numbers[_NEXT_START] = start
        return BegunPass(start, int(self._numbers[_CHOICE]))

    def count_long_pass(self) -> int:
        """The passes that went beyond a look, this one too, since one was whole or a start was chosen."""
        self._numbers[_LONG_PASSES] += 1
        return int(self._numbers[_LONG_PASSES])

    def finish(self, begun: BegunPass, part: WorkerPart, end: int) -> None:
        numbers = self._numbers
        mark = hashed(part.pass_id, *begun) >> 1
        first = part.rank * part.worker_count
        places = [_FIRST_MARK + (first + worker) % _MARKS for worker in range(part.worker_count)]
        numbers[places[part.worker]] = mark
        if all(numbers[place] == mark for place in places):
            numbers[_NEXT_START] = end
            numbers[_CHOICE_OF_NEXT_START] = begun.choice
            numbers[_LONG_PASSES] = 0
