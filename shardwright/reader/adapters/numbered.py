"""The `image_id` of a detector's targets."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from shardwright.dataset.index import IMAGE_ID
from shardwright.reader.data.base import LoaderData, Slots
from shardwright.reader.data.views import ViewVerb


class ImageId(int):
    """torchvision's references use the id as a dict's key, and most loops treat it as a tensor."""

    def to(self, *arguments: Any, **options: Any) -> Self:
        return self

    def item(self) -> int:
        return int(self)


class NumberedData(LoaderData[tuple[int, Any]]):
    """Other data, with an `image_id` in each sample."""

    def __init__(self, source: LoaderData) -> None:
        self._source = source
        self._image_ids = source.image_ids()
        self.describe_samples_as(source)
        self.name, self.identity, self.shard_sizes = source.name, source.identity, source.shard_sizes

    def read(self, indices: Sequence[int]) -> list[tuple[int, Any]]:
        return list(zip(self._image_ids[list(indices)].tolist(), self._source.read(indices)))

    def decode(
        self, raws: Sequence[tuple[int, Any]], verbs: Sequence[ViewVerb], seeds: Sequence[int], outs: Slots
    ) -> list[Any]:
        samples = self._source.decode([own for _, own in raws], verbs, seeds, outs)
        return [{**sample, IMAGE_ID: image_id} for sample, (image_id, _) in zip(samples, raws)]

    def describe(self, index: int) -> str:
        return self._source.describe(index)

    def ids(self) -> np.ndarray:
        return self._source.ids()
