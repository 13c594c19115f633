"""The `image_id` of a detector's targets: a sample's place in its loader's `ids`.

A source's own numbers would not do, since joined datasets and the tiles of one image repeat them.
"""

from collections.abc import Sequence
from typing import Any

from shardwright.reader.data.base import LoaderData

IMAGE_ID = "image_id"


class NumberedData:
    """It stands for a `LoaderData`, and is the same but for one more field."""

    def __init__(self, data: LoaderData) -> None:
        self._data = data

    def __reduce__(self) -> tuple[Any, ...]:
        return NumberedData, (self._data,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._data, name)

    def read(self, indices: Sequence[int]) -> list[tuple[int, Any]]:
        return list(zip(map(int, indices), self._data.read(indices)))

    def decode(self, raw: tuple[int, Any], *arguments: Any) -> dict[str, Any]:
        number, own = raw
        return {**self._data.decode(own, *arguments), IMAGE_ID: number}
