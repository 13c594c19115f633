"""`--tile`: the built-in step that cuts large images into overlapping squares."""

import itertools
from collections.abc import Iterator, Sequence

from shardwright.steps.base import Step
from shardwright.steps.item import Item


class Tiles(Step):
    version = 1  # Raise it when any tile would lie elsewhere.

    def __init__(self, side: int, overlap: float) -> None:
        self.side = side
        self.stride = side - round(side * overlap)

    def process(self, items: Sequence[Item]) -> list[Iterator[Item]]:
        return [self._tiles_of(item) for item in items]

    def _tiles_of(self, item: Item) -> Iterator[Item]:
        """Row by row."""
        for top, left in itertools.product(self._starts(item.height), self._starts(item.width)):
            yield item.crop((left, top, left + self.side, top + self.side))

    def _starts(self, length: int) -> list[int]:
        """The last tile ends at the edge, so none is padded, and none is small unless the image is."""
        last = max(length - self.side, 0)
        return [*range(0, last, self.stride), last]
