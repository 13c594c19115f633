"""Where the passes over `to_torch()` stand, in memory that a `DataLoader`'s workers share with the trainer.

The trainer's process is told of no pass. So each worker marks the end of its own part, and the one that finds
all the marks moves the next pass on. No lock is needed, as workers that write one number write one value.
"""

from typing import NamedTuple

from shardwright.reader.adapters.tensors import torch
from shardwright.reader.order.epochs import Order
from shardwright.reader.order.hashing import hashed

_CHOICE, _CHOICE_OF_NEXT_START, _LONG_PASSES, _FIRST_MARK = range(4)
_EPOCH_BITS = 64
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


class SharedPosition:
    """It is kept as bytes, since under `bucket` a position has more than 64 bits."""

    def __init__(self, order: Order, position: int = 0) -> None:
        size = (order.span << _EPOCH_BITS).bit_length() // 8 + 1
        self._bytes = torch.zeros(size, dtype=torch.uint8, device="cpu").share_memory_()
        self.set(position)

    def get(self) -> int:
        return int.from_bytes(self._bytes.numpy().tobytes(), signed=True)

    def set(self, position: int) -> None:
        self._bytes.numpy()[:] = list(position.to_bytes(len(self._bytes), signed=True))


class SharedPasses:
    def __init__(self, order: Order) -> None:
        self._start = SharedPosition(order)
        self._next_start = SharedPosition(order)
        self._numbers = torch.zeros(_FIRST_MARK + _MARKS, dtype=torch.int64, device="cpu").share_memory_()

    @property
    def start(self) -> int:
        """Of the pass that was last chosen or begun."""
        return self._start.get()

    @property
    def next_start(self) -> int:
        numbers = self._numbers
        has_moved_on = numbers[_CHOICE_OF_NEXT_START] == numbers[_CHOICE]
        return (self._next_start if has_moved_on else self._start).get()

    def choose(self, start: int) -> None:
        self._numbers[_CHOICE] += 1
        self._start.set(start)
        self._numbers[_LONG_PASSES] = 0

    def begin(self, start: int) -> BegunPass:
        self._start.set(start)
        self._next_start.set(start)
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
            self._next_start.set(end)
            numbers[_CHOICE_OF_NEXT_START] = begun.choice
            numbers[_LONG_PASSES] = 0
