"""What a loader needs of its data."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from shardwright.reader.geometry import Geometry, Shape


class Source(Protocol):
    name: str  # For people, and the same in every process.
    identity: str  # Differs for other data, wherever it lies. Saved states hold it.
    shard_sizes: tuple[int, ...]
    classes: list[str]
    encoded: bool  # Images are given as stored bytes.
    rgb: bool  # Images are decoded here, and can be decoded into a batch.
    shape: Shape | None  # That of every image, where it is known.
    workers: int | None
    remote_bytes: int  # The mean size of a sample if reads are slow enough to make ahead, else 0.

    def read(self, indices: Sequence[int]) -> list[Any]:
        """A record for each index: all of the waiting, and none of the decoding."""

    def sample(self, record: Any, geometry: Geometry, key: int, out: np.ndarray | None) -> Any:
        """The sample in a record. `out` is given only to an `rgb` source, to hold the image."""

    def describe(self, index: int) -> str:
        """A sample's name, for messages."""
