"""ArrayRecord files, which `tfds.data_source` and Grain index.

The `array-record` package writes them, with each record uncompressed in a chunk of its own. The index
points at those chunks, so that our reader takes a record by its range of bytes, in a bucket too.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from shardwright.dataset.index import Place
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.schema import Schema
from shardwright.errors import StorageError
from shardwright.outputs.base import FetchedRecord, FileFault, Record, RecordLocation, ShardSink, ShardWriter
from shardwright.outputs.end_to_end import read_in_full, with_blank_images, with_image
from shardwright.outputs.tfds import TfdsOutput, builder_code, encode_example

_WRITER_OPTIONS = "group_size:1,uncompressed,max_parallelism:1"
_COPIED_AT_ONCE = 2 << 20

# A file is a run of chunks. At every multiple of _BLOCK a block header interrupts whatever lies there.
_BLOCK = 64 << 10
_BLOCK_HEADER = 24
_CHUNK_HEADER = 40
_FIRST_CHUNK = _BLOCK_HEADER + _CHUNK_HEADER  # A chunk with the file's signature comes before it.
_DATA_SIZE = slice(8, 16)  # In a chunk's header: how many bytes follow that header.


class ArrayRecordOutput(TfdsOutput):
    """In a place, `image_offset - offset` counts from the chunk's start and leaves block headers out."""

    name = "arrayrecord"
    tfds_format = "array_record"
    libraries = ("array-record",)

    def open_writer(self, sink: ShardSink, schema: Schema) -> ShardWriter:
        return _ArrayRecordWriter(sink, schema)

    def fetch(
        self, locations: Sequence[RecordLocation], images_only: bool = False
    ) -> list[FetchedRecord | FileFault]:
        chunks = read_in_full([(at.path, at.offset, at.length) for at in locations])
        return [
            data if isinstance(data, FileFault) else with_image(_without_block_headers(data, at.offset), at)
            for at, data in zip(locations, chunks)
        ]

    def fetch_around_images(self, locations: Sequence[RecordLocation]) -> Iterator[bytes | FileFault]:
        in_file = []
        for at in locations:
            start = _offset_after(at.offset, at.image_offset - at.offset)
            length = _offset_after(start, at.image_length) - start
            in_file.append(at._replace(image_offset=start, image_length=length))
        for at, data in zip(locations, with_blank_images(in_file)):
            yield data if isinstance(data, FileFault) else _without_block_headers(data, at.offset)

    def example_in(self, data: bytes) -> bytes:
        data_size = int.from_bytes(data[_DATA_SIZE], "little")
        if data_size < 2 or len(data) != _CHUNK_HEADER + data_size:
            raise ValueError("is not a sound chunk of an ArrayRecord file")
        bytes_of_length = data[_CHUNK_HEADER + 1]
        return data[_CHUNK_HEADER + 2 + bytes_of_length :]

    def is_covered(self, offsets: np.ndarray, lengths: np.ndarray, file_size: int) -> bool:
        ends = (offsets + lengths).tolist()
        return [_FIRST_CHUNK, *ends[:-1]] == offsets.tolist() and ends[-1] < file_size

    def loading_code(self, folder: str, dataset: Manifest, split: str) -> dict[str, list[str]]:
        call = f'as_data_source(split="{split}", file_format="{self.tfds_format}")'
        return {"Grain": builder_code(folder, dataset, call)}


class _ArrayRecordWriter(ShardWriter):
    """The package writes only to a path, so the shard goes through a temporary file."""

    def __init__(self, sink: ShardSink, schema: Schema) -> None:
        from array_record.python import array_record_module

        self._sink = sink
        self._schema = schema
        self._folder = tempfile.TemporaryDirectory(prefix="shardwright-")
        self._path = os.path.join(self._folder.name, "shard")
        self._writer = array_record_module.ArrayRecordWriter(self._path, _WRITER_OPTIONS)
        self._places: list[Place] = []
        self._end = _FIRST_CHUNK

    def add(self, record: Record) -> None:
        example = encode_example(record, self._schema)
        try:
            self._writer.write(example.data)
        except RuntimeError as error:
            raise self._cannot_write(error) from error
        start, before_example = self._end, _bytes_before_record(len(example.data))
        self._end = _offset_after(start, before_example + len(example.data))
        self._places.append(Place(start, self._end - start, start + before_example + example.image_offset))

    def finish(self) -> list[Place]:
        try:
            self._writer.close()
        except RuntimeError as error:
            raise self._cannot_write(error) from error
        with open(self._path, "rb") as file:
            while block := file.read(_COPIED_AT_ONCE):
                self._sink.append([block])
        return self._places

    def close(self) -> None:
        self._folder.cleanup()

    def _cannot_write(self, error: RuntimeError) -> StorageError:
        return StorageError(
            f"cannot write {self._path} ({error}). Each worker needs room there for one shard: "
            "free some, set TMPDIR to another folder, or lower --shard-size."
        )


def _bytes_before_record(record_length: int) -> int:
    """In a chunk: its header, a byte for the compression, and the record's length as a counted varint."""
    bytes_of_length = (record_length.bit_length() + 6) // 7
    return _CHUNK_HEADER + 2 + bytes_of_length


def _offset_after(start: int, length: int) -> int:
    """Where `length` bytes that are written from `start` end, with the block headers among them."""
    room_in_first_block = -start % _BLOCK
    further_blocks = -(-(length - room_in_first_block) // (_BLOCK - _BLOCK_HEADER))
    return start + length + _BLOCK_HEADER * further_blocks


def _without_block_headers(data: bytes, offset: int) -> bytes:
    first_header = -offset % _BLOCK
    pieces = [data[:first_header]]
    for header in range(first_header, len(data), _BLOCK):
        pieces.append(data[header + _BLOCK_HEADER : header + _BLOCK])
    return b"".join(pieces)
