"""Which samples share a split: those with one key, and those that a chain of ties joins.

A sample's *key* is the hash of its id or its group. A *tie* is the hash of anything else that it may have
in common with others, such as its image. Only those hashes are shuffled. Every worker gets the outcome,
which has 16 bytes for each key that is tied to another, and 9 for each that an earlier version placed.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

HASH_BYTES = 8
FREE = -1
"""In place of a split's number, which is its position in `--splits`."""

# Little-endian, so the least of several keys is no likelier to fall into one split, which goes by the
# first bytes.
_HASH = np.dtype("<u8")
_TIE = np.dtype([("tie", _HASH), ("key", _HASH), ("is_divided", bool)])
_ROBOFLOW_PHOTO = re.compile(r"([^/\\:]+)\.rf\.[0-9A-Za-z]+(?:\.\w+)?$")


def hash_of(name: str) -> bytes:
    return hashlib.blake2b(name.encode(), digest_size=16, person=b"split").digest()[:HASH_BYTES]


def as_array(hashes: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashes), _HASH)


def ties_of(sample_id: str, source: str, sha256: bytes) -> list[bytes]:
    """The closest first: the stored image, then the photo of which it is one of Roboflow's variants."""
    ties = [sha256[:HASH_BYTES]] if sha256 else []  # A dry run has no hashes.
    for name in (sample_id, source):
        if ".rf." in name and (photo := _ROBOFLOW_PHOTO.search(name)):
            return [*ties, hash_of(photo[1])]
    return ties


def in_buckets(rows: Sequence[tuple[bytes, bytes, bool]], buckets: int) -> Iterator[tuple[int, bytes]]:
    """For the shuffle. Each row is a tie, its sample's key, and whether `--splits` divides that sample."""
    table = np.frombuffer(b"".join(tie + key + bytes([is_divided]) for tie, key, is_divided in rows), _TIE)
    numbers = table["tie"] % buckets
    for number in np.unique(numbers).tolist():
        yield number, table[numbers == number].tobytes()


class Links(NamedTuple):
    """What the ties of one bucket come to."""

    pairs: np.ndarray  # (N, 2): keys that have a tie in common.
    tied_outside: np.ndarray  # Keys that have one in common with a sample that is not divided.


def links_in(pieces: Iterable[bytes]) -> Links:
    table = np.frombuffer(b"".join(pieces), _TIE)
    divided, outside = table[table["is_divided"]], table[~table["is_divided"]]
    divided = divided[np.lexsort((divided["key"], divided["tie"]))]
    ties, keys = divided["tie"], divided["key"]
    is_link = (ties[:-1] == ties[1:]) & (keys[:-1] != keys[1:])
    pairs = np.stack([keys[:-1][is_link], keys[1:][is_link]], axis=1)
    return Links(pairs, np.unique(keys[np.isin(ties, outside["tie"])]))


class HashTable(NamedTuple):
    """A number for each of many hashes, in two arrays."""

    hashes: np.ndarray  # Sorted.
    values: np.ndarray

    @classmethod
    def of(cls, hashes: np.ndarray, values: np.ndarray) -> "HashTable":
        """A hash that is given several times has the least of its values first."""
        order = np.lexsort((values, hashes))
        return cls(hashes[order], values[order])

    def get(self, wanted: np.ndarray, default: np.ndarray | int) -> np.ndarray:
        """The least value of each wanted hash."""
        if not len(self.hashes):
            return np.full(len(wanted), default, self.values.dtype)
        positions = self.hashes.searchsorted(wanted).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[positions] == wanted, self.values[positions], default)


def join_tables(tables: Iterable[HashTable]) -> HashTable:
    """Of tables whose values are the numbers of splits."""
    parts = [HashTable(as_array([]), np.empty(0, np.int8)), *tables]
    return HashTable.of(*map(np.concatenate, zip(*parts)))


class Placement(NamedTuple):
    """What the ties say of one sample."""

    leader: bytes  # The key that stands for all that share its split.
    earlier_split: int  # The number of the split that they have from the earlier version, or FREE.
    is_tied_outside: bool  # Whether one of them has a copy in a split of the source's own.


@dataclass(frozen=True)
class Ties:
    leaders: HashTable  # By key. A key that is tied to no other leads itself, and is left out.
    earlier_splits: HashTable  # By leader.
    tied_outside: np.ndarray  # Leaders.
    num_moved: int  # Keys that cannot keep their earlier split.

    @classmethod
    def resolve(cls, links: Sequence[Links], earlier_splits: Iterable[HashTable]) -> "Ties":
        """Where tied keys were in several splits, all go to the first, so that no later one leaks."""
        nothing = as_array([])
        leaders = _leaders(np.concatenate([nothing.reshape(0, 2), *(part.pairs for part in links)]))
        outside = np.concatenate([nothing, *(part.tied_outside for part in links)])
        keys, numbers = join_tables(earlier_splits)
        their_leaders = leaders.get(keys, keys)
        by_leader = HashTable.of(their_leaders, numbers)
        moved = keys[by_leader.get(their_leaders, FREE) != numbers]
        return cls(leaders, by_leader, np.unique(leaders.get(outside, outside)), len(np.unique(moved)))

    def place(self, keys: np.ndarray) -> list[Placement]:
        leaders = self.leaders.get(keys, keys)
        return list(
            map(
                Placement,
                [leader.to_bytes(HASH_BYTES, "little") for leader in leaders.tolist()],
                self.earlier_splits.get(leaders, FREE).tolist(),
                np.isin(leaders, self.tied_outside).tolist(),
            )
        )


def _leaders(pairs: np.ndarray) -> HashTable:
    """For each key in the pairs, the least that a chain of them leads to."""
    keys, positions = np.unique(pairs.ravel(), return_inverse=True)
    ends = positions.reshape(-1, 2)
    roots = np.arange(len(keys))
    while (ends[:, 0] != ends[:, 1]).any():
        np.minimum.at(roots, ends.max(axis=1), ends.min(axis=1))
        while (roots[roots] != roots).any():
            roots = roots[roots]
        ends = roots[ends]
    return HashTable(keys, keys[roots])
