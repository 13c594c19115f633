"""Parquet files in a folder that can go to the Hugging Face Hub as it is.

Nothing is compressed, so each image lies whole in its file, and our reader takes it by its range of bytes.
"""

import bisect
import functools
import io
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from shardwright import storage
from shardwright.dataset.index import Place
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.sample import Sample
from shardwright.dataset.schema import IMAGE, Schema
from shardwright.features import Column, Values
from shardwright.outputs.base import (
    FetchedRecord,
    FileFault,
    Output,
    Record,
    RecordLocation,
    ShardSink,
    ShardWriter,
    array_columns_of,
    python_literal,
)
from shardwright.outputs.end_to_end import fetch_whole_images
from shardwright.outputs.wire import croissant, dataset_card, parquet_rows

# The Hub's viewer loads a whole row group to show a row, and advises 100 images in each.
_GROUP_ROWS = 100
_GROUP_BYTES = 32 << 20
_LENGTH_BYTES = 4  # Before each value in a page.
_LEAST_INTEGER_BYTES = 4


class ParquetOutput(Output):
    """In a place, `offset` is the row's number and `length` is 1. `image_offset` counts bytes."""

    name = "parquet"
    libraries = ("pyarrow",)

    def shard_path(self, dataset_name: str, split: str, number: int, count: int) -> str:
        return f"{self.name}/data/{split}-{number:05d}-of-{count:05d}.parquet"

    def is_shard_path(self, path: str) -> bool:
        return path.endswith(".parquet")

    def open_writer(self, sink: ShardSink, schema: Schema) -> ShardWriter:
        return _ParquetWriter(sink, schema)

    def fetch(
        self, locations: Sequence[RecordLocation], images_only: bool = False
    ) -> list[FetchedRecord | FileFault]:
        fetched = fetch_whole_images(locations)
        if images_only:
            return fetched
        wanted_by_path = defaultdict(set)
        for at, record in zip(locations, fetched):
            if not isinstance(record, FileFault):
                wanted_by_path[at.path].add(at.offset)
        rows_by_path = {path: _rows_but_images(path, numbers) for path, numbers in wanted_by_path.items()}
        for i, (at, record) in enumerate(zip(locations, fetched)):
            if isinstance(record, FileFault):
                continue
            if row := rows_by_path[at.path].get(at.offset):
                fetched[i] = FetchedRecord(record.image, row | {IMAGE: {"bytes": record.image}})
            else:
                fetched[i] = FileFault.DAMAGED
        return fetched

    def fetch_around_images(self, locations: Sequence[RecordLocation]) -> Iterator[Any | FileFault]:
        for path, group in itertools.groupby(locations, lambda at: at.path):
            numbers = [at.offset for at in group]
            rows = _rows_but_images(path, set(numbers))
            for number in numbers:
                yield rows[number] | {IMAGE: {"bytes": b""}} if number in rows else FileFault.DAMAGED

    def decode(self, data: dict[str, Any], schema: Schema) -> Values:
        try:
            return parquet_rows.values_of(data, schema)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ValueError("does not parse") from error

    def size_bound(self, sample: Sample) -> int:
        return super().size_bound(sample) + sum(map(_growth_of, array_columns_of(sample)))

    def is_covered(self, offsets: np.ndarray, lengths: np.ndarray, file_size: int) -> bool:
        return offsets.tolist() == list(range(len(offsets)))

    def metadata_files(self, dataset: Manifest) -> dict[str, bytes]:
        return {
            f"{self.name}/README.md": dataset_card.text(dataset).encode(),
            f"{self.name}/croissant.json": croissant.text(dataset).encode(),
        }

    def metadata_checks(self, dataset: Manifest) -> dict[str, Callable[[bytes], Iterator[str]]]:
        return {
            f"{self.name}/README.md": functools.partial(dataset_card.faults, dataset),
            f"{self.name}/croissant.json": functools.partial(croissant.faults, dataset),
        }

    def loading_code(self, folder: str, dataset: Manifest, split: str) -> dict[str, list[str]]:
        hub_folder = storage.join(folder, self.name)
        arguments = python_literal(hub_folder)
        if storage.is_url(folder):  # A folder in a bucket would be taken for the name of a repository.
            files = python_literal(storage.join(hub_folder, f"data/{split}-*"))
            arguments = f'"{self.name}", data_files={{"{split}": {files}}}'
        return {
            "Hugging Face": ["import datasets", f'ds = datasets.load_dataset({arguments}, split="{split}")']
        }


class _ParquetWriter(ShardWriter):
    def __init__(self, sink: ShardSink, schema: Schema) -> None:
        import pyarrow.parquet

        self._sink = sink
        self._schema = schema
        self._arrow_schema = parquet_rows.arrow_schema(schema)
        self._written = _WrittenBytes()
        self._writer = pyarrow.parquet.ParquetWriter(
            self._written,
            self._arrow_schema,
            compression="none",
            use_dictionary=False,
            write_statistics=False,
            write_page_index=True,
        )
        self._group: list[Values] = []
        self._group_bytes = 0
        self._places: list[Place] = []

    def add(self, record: Record) -> None:
        self._group.append(record.values)
        self._group_bytes += sum(len(value) for value in record.values.values() if isinstance(value, bytes))
        if len(self._group) == _GROUP_ROWS or self._group_bytes >= _GROUP_BYTES:
            self._write_group()

    def finish(self) -> list[Place]:
        if self._group:
            self._write_group()
        self._writer.close()
        self._sink.append([self._written.take()])
        return self._places

    def close(self) -> None:
        self._writer.close()

    def _write_group(self) -> None:
        self._writer.write_table(parquet_rows.table_of(self._group, self._schema, self._arrow_schema))
        data = self._written.take()
        end = 0
        for values in self._group:
            image = values[IMAGE]
            start = end + _LENGTH_BYTES
            if not data.startswith(image, start):  # A page's header lies between.
                start = data.index(image, end)
            self._places.append(Place(len(self._places), 1, self._sink.size + start))
            end = start + len(image)
        self._sink.append([data])
        self._group, self._group_bytes = [], 0


class _WrittenBytes(io.RawIOBase):
    """A file that keeps what pyarrow writes to it, until that is taken."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _growth_of(array: Column) -> int:
    """The most bytes that Parquet adds to an array. It widens small integers, and marks where lists begin."""
    dtype = array.stored_dtype
    widening = max(_LEAST_INTEGER_BYTES - dtype.itemsize, 0) if dtype.kind in "iu" else 0
    marks = len(array.shape) > 1
    page_headers = array.num_elements // 1024
    return array.num_elements * (widening + marks) + page_headers


def _rows_but_images(path: str, numbers: set[int]) -> dict[int, dict[str, Any]]:
    """Some rows of a file, by their numbers. Those that damage hides are left out."""
    import pyarrow
    import pyarrow.parquet

    rows = {}
    with storage.open_read(path) as opened:
        try:
            file = pyarrow.parquet.ParquetFile(opened)
            names = [name for name in file.schema_arrow.names if name != IMAGE]
            sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
            starts = list(itertools.accumulate(sizes, initial=0))
            by_group = itertools.groupby(sorted(numbers), lambda n: bisect.bisect_right(starts, n) - 1)
            for group, in_group in by_group:
                table = file.read_row_group(group, names, use_threads=False)
                for number in in_group:
                    [rows[number]] = parquet_rows.rows_of(table.slice(number - starts[group], 1))
        except (pyarrow.ArrowException, OSError, ValueError):
            pass
    return rows
