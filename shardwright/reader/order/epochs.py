"""Which sample comes when, in each epoch. Saved states depend on it, so the order never changes.

Three numbers are kept apart throughout the reader:

- an *index* is a sample's number in the split, as it is stored;
- an *offset* counts the samples that come before one in its epoch;
- a *position* counts them from the start of the first epoch: it is `epoch * size + offset`.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.reader.order.hashing import hashed, permute

_BLOCK_SIZE = 4096  # Offsets are shuffled this many at a time. The order does not depend on it.

# One of these is hashed with the user's seed, so that its uses are unrelated.
_FOR_WHOLE_SPLIT = 0
_FOR_SHARDS = 1
_FOR_WINDOW = 2
_FOR_SAMPLE_SEEDS = 3
_FOR_RUNS = 4
_FOR_RUN_BOUNDARIES = 5


@dataclass(frozen=True, eq=False)
class Order:
    """The order of a split's samples in every epoch."""

    shard_sizes: tuple[int, ...]
    shuffled: bool = False
    window: int | None = None  # If given, the shards are shuffled, and then each run of this many samples.
    seed: int = 0
    run: int | None = None  # If given, runs of this many neighbours are shuffled, and each stays whole.

    @functools.cached_property
    def size(self) -> int:
        """The number of samples in an epoch."""
        return sum(self.shard_sizes)

    @property
    def span(self) -> int:
        """By how much an epoch moves a loader's position on."""
        return self.size

    @property
    def buckets(self) -> str | None:
        """The shapes that `bucket` sorts the samples by, as a state names them."""
        return None

    def progress_at(self, offset: int) -> Any:
        """How far an epoch has come, as a state says it."""
        return offset

    def offset_at(self, progress: Any) -> int:
        """The reverse of `progress_at`. Raises `ValueError` or `TypeError` for what that cannot give."""
        if type(progress) is not int or not 0 <= progress < self.size:
            raise ValueError
        return progress

    def whole_epoch(self, epoch: int) -> np.ndarray:
        """The index at each offset."""
        return _shuffled(self, epoch, 0, self.size) if self.shuffled else np.arange(self.size)

    def indices(self, positions: range) -> list[int]:
        """The index of the sample at each position."""
        indices: list[int] = []
        while len(indices) < len(positions):
            epoch, offset = divmod(positions[len(indices)], self.size)
            missing = len(positions) - len(indices)
            if self.shuffled:
                block, start = divmod(offset, _BLOCK_SIZE)
                indices += _shuffled_block(self, epoch, block)[start : start + missing].tolist()
            else:
                indices += range(offset, min(offset + missing, self.size))
        return indices

    def sample_seeds(self, positions: list[int], indices: list[int], epochs_later: int = 0) -> list[int]:
        """For each sample, the seed of all that is random about it in its epoch, such as its crop."""
        epochs = [position // self.size + epochs_later for position in positions]
        if len(indices) == 1:  # For one sample, plain integers are faster than arrays.
            return [hashed(self.seed, _FOR_SAMPLE_SEEDS, epochs[0], indices[0])]
        seeds = hashed(
            self.seed, _FOR_SAMPLE_SEEDS, np.array(epochs, np.uint64), np.array(indices, np.uint64)
        )
        return seeds.tolist()


@functools.lru_cache(maxsize=16)
def _shuffled_block(order: Order, epoch: int, block: int) -> np.ndarray:
    start = block * _BLOCK_SIZE
    return _shuffled(order, epoch, start, min(start + _BLOCK_SIZE, order.size))


def _shuffled(order: Order, epoch: int, start: int, stop: int) -> np.ndarray:
    """The indices of the samples at these offsets of an epoch."""
    if order.run:
        return _indices_in_shuffled_runs(order, order.run, epoch, np.arange(start, stop))
    if order.window is None:
        return permute(hashed(order.seed, _FOR_WHOLE_SPLIT, epoch), order.size, np.arange(start, stop))
    offsets = _shuffled_within_windows(order, order.window, epoch, start, stop)
    return _indices_in_shuffled_shards(order, epoch, offsets)


def _indices_in_shuffled_runs(order: Order, run: int, epoch: int, offsets: np.ndarray) -> np.ndarray:
    """The split is cut into runs from a new sample in each epoch. A short run comes last."""
    whole_runs = order.size // run
    run_numbers, places = np.divmod(offsets, run)
    is_whole = run_numbers < whole_runs
    run_numbers[is_whole] = permute(hashed(order.seed, _FOR_RUNS, epoch), whole_runs, run_numbers[is_whole])
    first_index = hashed(order.seed, _FOR_RUN_BOUNDARIES, epoch) % order.size
    return (first_index + run_numbers * run + places) % order.size


def _shuffled_within_windows(order: Order, window: int, epoch: int, start: int, stop: int) -> np.ndarray:
    """The offsets from `start` to `stop`, each exchanged for another of its own window."""
    parts = []
    for window_start in range(start - start % window, stop, window):
        window_stop = min(window_start + window, order.size)
        wanted = np.arange(max(start, window_start), min(stop, window_stop))
        seed = hashed(order.seed, _FOR_WINDOW, epoch, window_start)
        parts.append(window_start + permute(seed, window_stop - window_start, wanted - window_start))
    return np.concatenate(parts)


def _indices_in_shuffled_shards(order: Order, epoch: int, offsets: np.ndarray) -> np.ndarray:
    """The samples at these offsets, once whole shards are laid end to end in this epoch's order."""
    sizes = np.array(order.shard_sizes)
    shard_order = permute(hashed(order.seed, _FOR_SHARDS, epoch), len(sizes), np.arange(len(sizes)))
    stored_ends = np.cumsum(sizes)
    shuffled_ends = np.cumsum(sizes[shard_order])

    slots = np.searchsorted(shuffled_ends, offsets, side="right")  # Which of `shard_order` holds each.
    distances_from_shard_end = shuffled_ends[slots] - offsets
    return stored_ends[shard_order[slots]] - distances_from_shard_end
