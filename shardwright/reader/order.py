"""Which sample stands at each place of each epoch.

Every number that this module gives is a promise: saved states and published results depend on it.
So it rests on a hash of its own and on no NumPy generator, and its constants never change.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

_MASK = (1 << 64) - 1
_SORTED_UP_TO = 4096  # A Feistel network mixes a small range badly, so those are sorted by hash.
_ROUNDS = 6
_BLOCK = 4096  # Places worked out at a time. The order does not depend on it.

# What a hash is for, so that no two uses of a seed agree.
_SAMPLES, _SHARDS, _WINDOW, _DRAW = range(4)


def _mix(x: Any) -> Any:
    """SplitMix64's step, on an int or on an array of uint64."""
    x = (x + 0x9E3779B97F4A7C15) & _MASK
    x = ((x ^ x >> 30) * 0xBF58476D1CE4E5B9) & _MASK
    x = ((x ^ x >> 27) * 0x94D049BB133111EB) & _MASK
    return x ^ x >> 31


def hashed(key: int, *numbers: Any) -> Any:
    """64 bits that look unrelated for any other key or numbers. Arrays of uint64 give an array."""
    for number in numbers:
        key = _mix(_mix(key & _MASK) ^ number)
    return key


def permute(key: int, size: int, places: np.ndarray) -> np.ndarray:
    """The entries at `places` of a permutation of `range(size)`, which is never held whole if large."""
    if size <= _SORTED_UP_TO:
        return np.argsort(_mix(np.arange(size, dtype=np.uint64) ^ key), kind="stable")[places]
    side = math.isqrt(size - 1) + 1
    values = places.astype(np.uint64)
    # The network permutes a square that holds the range. A value outside the range goes round again.
    outside = np.arange(len(values))
    while len(outside):
        left, right = np.divmod(values[outside], side)
        for turn in range(_ROUNDS):
            left, right = right, (left + _mix(right ^ hashed(key, turn)) % side) % side
        values[outside] = left * side + right
        outside = outside[values[outside] >= size]
    return values.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Order:
    """The epochs of a split laid end to end: position `p` is place `p % size` of epoch `p // size`."""

    shard_sizes: tuple[int, ...]
    shuffled: bool = False
    window: int | None = None
    seed: int = 0

    @functools.cached_property
    def size(self) -> int:
        return sum(self.shard_sizes)

    def indices(self, positions: range) -> list[int]:
        """The index in the split of the sample at each position."""
        found: list[int] = []
        while len(found) < len(positions):
            epoch, place = divmod(positions[len(found)], self.size)
            block, start = divmod(place, _BLOCK)
            wanted = len(positions) - len(found)
            if self.shuffled:
                found += _block(self, epoch, block)[start : start + wanted].tolist()
            else:
                found += range(place, min(place + wanted, self.size))
        return found

    def keys(self, positions: list[int], indices: list[int]) -> list[int]:
        """For each sample, the source of all that is random about it in its epoch."""
        epochs = [position // self.size for position in positions]
        if len(indices) == 1:  # NumPy takes longer to start than this takes to finish.
            return [hashed(self.seed, _DRAW, epochs[0], indices[0])]
        return hashed(self.seed, _DRAW, np.array(epochs, np.uint64), np.array(indices, np.uint64)).tolist()


@functools.lru_cache(maxsize=16)
def _block(order: Order, epoch: int, block: int) -> np.ndarray:
    places = np.arange(block * _BLOCK, min((block + 1) * _BLOCK, order.size))
    if order.window is None:
        return permute(hashed(order.seed, _SAMPLES, epoch), order.size, places)

    for first in range(int(places[0]) // order.window * order.window, int(places[-1]) + 1, order.window):
        within = places[max(0, first - block * _BLOCK) : first + order.window - block * _BLOCK]
        key = hashed(order.seed, _WINDOW, epoch, first)
        within[:] = first + permute(key, min(order.window, order.size - first), within - first)

    sizes = np.array(order.shard_sizes)
    shards = permute(hashed(order.seed, _SHARDS, epoch), len(sizes), np.arange(len(sizes)))
    shuffled_ends = np.cumsum(sizes[shards])
    slots = np.searchsorted(shuffled_ends, places, side="right")
    return places - shuffled_ends[slots] + np.cumsum(sizes)[shards[slots]]
