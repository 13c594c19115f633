"""The interface of an output."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from shardwright.dataset.index import IndexRow, Place
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.sample import Sample
from shardwright.dataset.schema import Schema
from shardwright.features import Column, Values

_ROOM_FOR_FRAMING = 64  # Of one value: its name, its length, a checksum.


class Record(NamedTuple):
    """One sample on its way into a shard."""

    sample: Sample  # For what is not in a column: its split and its sizes.
    values: Values  # One for each of the schema's columns.


class RecordLocation(NamedTuple):
    """Where a sample lies: its shard's file, its `Place` there, and the length of its image."""

    path: str
    offset: int
    length: int
    image_offset: int
    image_length: int

    @classmethod
    def of(cls, path: str, row: IndexRow, output_name: str) -> "RecordLocation":
        return cls(path, *row.places[output_name], row.image_length)


class FetchedRecord(NamedTuple):
    image: bytes  # As the index leads to it, and not yet checked against its hash.
    data: Any  # For `Output.decode`, unless only the image was asked for.


class FileFault(StrEnum):
    """Why a record could not be fetched. Each completes "The file ..."."""

    MISSING = "is missing"
    CUT_SHORT = "is damaged: it is cut short"
    DAMAGED = "is damaged"


class ShardSink(Protocol):
    """A shard's file while it is written."""

    size: int

    def append(self, pieces: Sequence[bytes]) -> None: ...


class ShardWriter(ABC):
    """Puts records into one shard's file."""

    @abstractmethod
    def add(self, record: Record) -> None: ...

    @abstractmethod
    def finish(self) -> list[Place]:
        """Write all that is left. Gives the place of each record."""

    def close(self) -> None:  # noqa: B027
        """Let go of whatever is held. It is called after an error too."""


class Output(ABC):
    """One file format. Where a file is just its records in a row, subclass `EndToEndOutput` instead.

    An output knows no feature. It goes by `Schema.columns`, and so stores whatever features there are.
    """

    name: ClassVar[str]
    """As `--formats` takes it. Setting it is what makes a subclass known."""

    footer: ClassVar[bytes] = b""
    """What ends every shard's file, if that is always the same. `--shard-size` leaves room for it."""

    libraries: ClassVar[tuple[str, ...]] = ()
    """The packages that write its files. Their versions decide the bytes, so the manifest has them."""

    visible_after: ClassVar[tuple[str, ...]] = ()
    """The metadata files by which stock readers find a version. A bucket gets them after all shards."""

    # Shards.

    @abstractmethod
    def shard_path(self, dataset_name: str, split: str, number: int, count: int) -> str:
        """Where shard `number`, of the split's `count`, lies in the version's folder."""

    @abstractmethod
    def open_writer(self, sink: ShardSink, schema: Schema) -> ShardWriter:
        """The bytes that it writes depend on nothing but the schema and the records."""

    @abstractmethod
    def fetch(
        self, locations: Sequence[RecordLocation], images_only: bool = False
    ) -> list[FetchedRecord | FileFault]:
        """Read some records, in the order given."""

    @abstractmethod
    def decode(self, data: Any, schema: Schema) -> Values:
        """The values in a fetched record. Damage is a `ValueError` that completes "The sample ..."."""

    def fetch_fields(
        self, locations: Sequence[RecordLocation], schema: Schema
    ) -> Iterator[Values | FileFault]:
        """The values of some records, whose images are not to be used: an output need not read them."""
        for data in self.fetch_around_images(locations):
            try:
                yield data if isinstance(data, FileFault) else self.decode_around_image(data, schema)
            except ValueError:
                yield FileFault.DAMAGED

    def fetch_around_images(self, locations: Sequence[RecordLocation]) -> Iterator[Any | FileFault]:
        """For `decode_around_image`. An output that can pass over the image overrides it."""
        for location in locations:
            [record] = self.fetch([location])
            yield record if isinstance(record, FileFault) else record.data

    def decode_around_image(self, data: Any, schema: Schema) -> Values:
        """As `decode`, but for any checksum that covers the image."""
        return self.decode(data, schema)

    def size_bound(self, sample: Sample) -> int:
        """The most bytes that a sample's record can take. Shards are planned before the schema is known."""
        texts = (sample.id, sample.meta)
        sizes = [sample.image.length, *(len(text.encode()) for text in texts)]
        sizes += [companion.blob.length for companion in sample.companions]
        return sum(sizes) + _ROOM_FOR_FRAMING * (len(sizes) + 1) + annotations_size_bound(sample)

    # Metadata.

    def load_libraries(self) -> None:  # noqa: B027
        """Import what `metadata_files` will need. The launcher calls it while the workers are busy."""

    def metadata_files(self, dataset: Manifest) -> dict[str, bytes]:
        """Further files that stock readers need, by path. `dataset` has no checksums or digest yet."""
        return {}

    def warnings(self, dataset: Manifest) -> list[str]:
        """What may trip up a stock reader of this dataset."""
        return []

    # Checks, for `shardwright verify`.

    def metadata_checks(self, dataset: Manifest) -> dict[str, Callable[[bytes], Iterator[str]]]:
        """For each of `metadata_files`, a function from its bytes to faults that complete "The file ..."."""
        return {}

    @abstractmethod
    def is_covered(self, offsets: np.ndarray, lengths: np.ndarray, file_size: int) -> bool:
        """Whether these places are all of a shard, so that stock readers meet just what the index lists."""

    def record_faults(self, data: Any, row: IndexRow, split: str, schema: Schema) -> Iterator[str]:
        """Where a record disagrees with the index, outside its columns. Each completes "The sample ..."."""
        return iter(())

    def is_shard_path(self, path: str) -> bool:
        """Whether a stock reader, given a `*` pattern, would take this file of a version for a shard."""
        return False

    # For `shardwright info`.

    def split_facts(self, folder: str, dataset: Manifest, split: str) -> dict[str, Any]:
        """Further keys for a split in `--json`. Every output is asked, whether the dataset has it or not."""
        return {}

    def loading_code(self, folder: str, dataset: Manifest, split: str) -> dict[str, list[str]]:
        """Lines of Python that load a split with none of our code, by the name of the library."""
        return {}


def annotations_size_bound(sample: Sample) -> int:
    """The most bytes that a sample's annotations take, as JSON or in binary."""
    size = 0
    for feature, value in sample.annotations:
        size += _ROOM_FOR_FRAMING + feature.size_bound(value)
    return size


def array_columns_of(sample: Sample) -> list[Column]:
    return [column for feature, value in sample.annotations for column in feature.array_columns(value)]


def python_literal(text: str) -> str:
    """A string as it is written in `loading_code`."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)
