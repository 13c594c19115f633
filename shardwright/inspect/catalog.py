"""A dataset's samples as its indexes list them, and the way from a sample to its image."""

import bisect
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from shardwright import storage
from shardwright.dataset import index, layout, manifest
from shardwright.dataset.manifest import Manifest, Shard
from shardwright.errors import MissingFileError, damage
from shardwright.features import Feature
from shardwright.features.label import Label
from shardwright.inspect import parallel
from shardwright.outputs import Output, output_named
from shardwright.outputs.base import FetchedRecord, FileFault, RecordLocation

R = TypeVar("R")


class CatalogItem(NamedTuple):
    """One sample, without its image's bytes."""

    split: str
    id: str
    values: dict[str, Any]  # Of the features that the index holds, by name. None where it has no value.
    caption: str | None  # The same for people.
    source: str
    width: int
    height: int
    original_width: int
    original_height: int
    sha256: bytes
    output: Output
    location: RecordLocation  # In that output's files.

    def reference(self) -> dict[str, str]:
        return {"split": self.split, "id": self.id}

    def facts(self) -> dict[str, Any]:
        """Its `reference`, with what a person needs to choose among copies."""
        sizes = ("width", "height", "original_width", "original_height")
        return {
            **self.reference(),
            "label": self.caption,
            "source": self.source,
            **{name: getattr(self, name) for name in sizes},
            "bytes": self.location.image_length,
        }


class IndexedShard(NamedTuple):
    split: str
    shard: Shard
    rows: index.Index


class ClassMembers(NamedTuple):
    """Which samples are in which classes, as two arrays of one length. A sample may come several times."""

    samples: np.ndarray
    classes: np.ndarray


class Catalog:
    """The samples of some shards, numbered from 0 in the order in which they are stored."""

    def __init__(self, folder: str, dataset: Manifest, parts: Sequence[IndexedShard]) -> None:
        self.folder = folder
        self.manifest = dataset
        self.parts = parts
        self._output = output_named(dataset.formats[0])
        self._starts = [0, *itertools.accumulate(len(rows) for _, _, rows in parts)]

    @classmethod
    def open(cls, dataset: str) -> "Catalog":
        folder, found = manifest.find(dataset)

        def load(split_and_shard: tuple[str, Shard]) -> IndexedShard:
            split, shard = split_and_shard
            return IndexedShard(split, shard, load_index(folder, shard))

        shards = [(split, shard) for split in found.shards for shard in found.shards[split]]
        return cls(folder, found, list(parallel.in_order(load, shards, folder)))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, number: int) -> CatalogItem:
        part_number = bisect.bisect_right(self._starts, number) - 1
        split, shard, rows = self.parts[part_number]
        row = rows[number - self._starts[part_number]]
        output = self._output
        location = RecordLocation.of(
            storage.join(self.folder, shard.files[output.name].path), row, output.name
        )
        values, captions = {}, []
        for feature in self.manifest.schema.indexed_features:
            values[feature.name] = value = feature.from_index(row.values())
            if value is not None:
                captions.append(feature.caption(value))
        caption = "; ".join(filter(None, captions)) or None
        return CatalogItem(
            split,
            row.id,
            values,
            caption,
            row.source,
            row.width,
            row.height,
            row.original_width,
            row.original_height,
            row.sha256,
            output,
            location,
        )

    def values(self, feature: Feature) -> Iterator[Any]:
        """The value of one of the schema's `indexed_features`, for every sample."""
        if isinstance(feature, Label):  # It has a field in each row, which is far quicker to read.
            return (feature.decode({feature.name: label}) for label in self.column("label").tolist())
        return (feature.from_index(rows[i].values()) for _, _, rows in self.parts for i in range(len(rows)))

    @functools.cached_property
    def class_members(self) -> ClassMembers:
        """Each sample is a member of each of its classes once."""
        schema = self.manifest.schema
        samples, classes = [], []
        if schema.class_feature and schema.class_feature in schema.indexed_features:
            indexes: dict[Any, int] = {name: i for i, name in enumerate(schema.classes)}
            for number, value in enumerate(self.values(schema.class_feature)):
                for name in dict.fromkeys(() if value is None else schema.class_feature.tally(value)):
                    samples.append(number)
                    classes.append(indexes[name])
        return ClassMembers(np.array(samples, int), np.array(classes, int))

    def column(self, field: str) -> np.ndarray:
        """One field of the index's rows, for every sample."""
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


def map_images(
    function: Callable[[CatalogItem, bytes], R], items: Iterable[CatalogItem], folder: str
) -> Iterator[R]:
    """`function` of each item and its stored image, in parallel and in order."""
    return map_records(lambda item, record: function(item, record.image), items, folder, images_only=True)


def map_records(
    function: Callable[[CatalogItem, FetchedRecord], R],
    items: Iterable[CatalogItem],
    folder: str,
    images_only: bool = False,
) -> Iterator[R]:
    """`function` of each item and its record, in parallel and in order. The items are of one dataset."""

    def work(batch: list[CatalogItem]) -> list[R]:
        records = batch[0].output.fetch([item.location for item in batch], images_only)
        return [function(item, _checked(item, record)) for item, record in zip(batch, records)]

    batches = parallel.batches(items, lambda item: item.location.image_length)
    for results in parallel.in_order(work, batches, folder):
        yield from results


def _checked(item: CatalogItem, record: FetchedRecord | FileFault) -> FetchedRecord:
    if isinstance(record, FileFault):
        raise damage(item.location.path, record)
    if hashlib.sha256(record.image).digest() != item.sha256:
        raise damage(item.location.path, f"is damaged: the image of {item.id!r} fails its checksum")
    return record
