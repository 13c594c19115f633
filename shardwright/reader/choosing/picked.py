"""Some samples of other data, in any order, and each any number of times."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardwright.reader.choosing import picks
from shardwright.reader.data.base import LoaderData, Slots
from shardwright.reader.data.metas import MetaColumns
from shardwright.reader.data.views import ViewVerb


class PickedData(LoaderData[Any]):
    """A repeat has an index of its own here, and so its own seed and crop."""

    def __init__(self, source: LoaderData, indices: np.ndarray) -> None:
        self._source = source
        self._indices = indices.astype("<i8")
        self.describe_samples_as(source)
        self.identity = f"{source.identity}[{hashlib.sha256(self._indices.tobytes()).hexdigest()[:16]}]"
        self.name = f"a choice from {self.identity}"
        self.shard_sizes = picks.runs_like(source.shard_sizes, len(indices))
        self.has_repeats = source.has_repeats or bool(np.bincount(self._indices).max() > 1)

    def read(self, indices: Sequence[int]) -> list[Any]:
        return self._source.read(self._in_source(indices))

    def decode(
        self, raws: Sequence[Any], verbs: Sequence[ViewVerb], seeds: Sequence[int], outs: Slots
    ) -> list[Any]:
        return self._source.decode(raws, verbs, seeds, outs)

    def describe(self, index: int) -> str:
        return self._source.describe(int(self._indices[index]))

    def read_batch(self, indices: Sequence[int]) -> Any | None:
        return self._source.read_batch(self._in_source(indices))

    def with_pixel_cache(self, budget: int) -> LoaderData:
        return PickedData(self._source.with_pixel_cache(budget), self._indices)

    def for_a_crop(self, gives_masks: bool) -> LoaderData:
        return PickedData(self._source.for_a_crop(gives_masks), self._indices)

    def sizes(self) -> np.ndarray:
        return self._source.sizes()[self._indices]

    def image_ids(self) -> np.ndarray:
        return self._source.image_ids()[self._indices]

    def metas(self) -> MetaColumns:
        return {field: values[self._indices] for field, values in self._source.metas().items()}

    def ids(self) -> np.ndarray:
        return self._source.ids()[self._indices]

    def labels(self) -> np.ndarray:
        return self._source.labels()[self._indices]

    def _in_source(self, indices: Sequence[int]) -> list[int]:
        return self._indices[list(indices)].tolist()
