"""A dataset's samples as its indexes list them, and the way from a sample to its image."""

import bisect
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from shardwright.dataset import index, layout, manifest, storage
from shardwright.dataset.manifest import Manifest, Shard
from shardwright.errors import MissingFileError, damage
from shardwright.inspect import parallel

R = TypeVar("R")


class Item(NamedTuple):
    """One sample, without its image."""

    split: str
    id: str
    label: str | None
    source: str
    width: int
    height: int
    sha256: bytes
    place: storage.Range

    def reference(self) -> dict[str, str]:
        return {"split": self.split, "id": self.id}


class Catalog:
    """The samples of some shards, numbered from 0 in the order in which they are stored."""

    def __init__(self, folder: str, dataset: Manifest, parts: Sequence[tuple[str, Shard, index.Index]]):
        self.folder, self.manifest, self.parts = folder, dataset, parts
        self._starts = [0, *itertools.accumulate(len(part) for _, _, part in parts)]
        self._format = layout.TFRECORD if layout.TFRECORD in dataset.formats else layout.WEBDATASET
        self._fields = ["label", "width", "height", "sha256", f"{self._format}_image", "image_length"]
        self._views = [part.rows[self._fields] for _, _, part in parts]

    @classmethod
    def open(cls, dataset: str) -> "Catalog":
        folder, found = manifest.find(dataset)
        shards = [(split, shard) for split, run in found.shards.items() for shard in run]
        loaded = parallel.in_order(lambda pair: (*pair, load_index(folder, pair[1])), shards, folder)
        return cls(folder, found, list(loaded))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, number: int) -> Item:
        which = bisect.bisect_right(self._starts, number) - 1
        split, shard, part = self.parts[which]
        row = number - self._starts[which]
        label, width, height, sha256, offset, length = self._views[which][row].item()
        name = self.manifest.classes[label] if label >= 0 else None
        place = (storage.join(self.folder, shard.files[self._format].path), offset, length)
        return Item(split, part.id(row), name, part.source(row), width, height, sha256, place)

    def column(self, field: str) -> np.ndarray:
        """One field of `index.ROW`, for every sample."""
        return np.concatenate([part.rows[field] for _, _, part in self.parts])

    @functools.cached_property
    def ids(self) -> list[str]:
        return [sample_id for _, _, part in self.parts for sample_id in part.ids()]

    def spans(self) -> dict[str, range]:
        """The numbers of each split's samples."""
        spans: dict[str, range] = {}
        for (split, _, _), start, stop in zip(self.parts, self._starts, self._starts[1:]):
            spans[split] = range(spans[split].start if split in spans else start, stop)
        return spans

    def split_numbers(self) -> np.ndarray:
        """For every sample, the position of its split in `spans`."""
        sizes = [len(span) for span in self.spans().values()]
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def load_index(folder: str, shard: Shard) -> index.Index:
    try:
        return index.load(folder, shard)
    except MissingFileError as error:
        raise damage(storage.join(folder, shard.files[layout.INDEX].path), "is missing") from error


def map_images(function: Callable[[Item, bytes], R], items: Iterable[Item], folder: str) -> Iterator[R]:
    """`function` of each item and its stored image, in parallel and in order."""

    def work(batch: list[Item]) -> list[R]:
        images = storage.read_ranges([item.place for item in batch])
        return [function(item, _checked(item, data)) for item, data in zip(batch, images)]

    for results in parallel.in_order(work, parallel.batches(items, lambda item: item.place[2]), folder):
        yield from results


def _checked(item: Item, data: bytes | None) -> bytes:
    if data is None or hashlib.sha256(data).digest() != item.sha256:
        fault = "is missing" if data is None else f"is damaged: the image of {item.id!r} fails its checksum"
        raise damage(item.place[0], fault)
    return data
