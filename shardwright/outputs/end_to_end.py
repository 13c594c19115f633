"""The base of the outputs whose file is its records, end to end, and then the `footer`."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shardwright import storage
from shardwright.dataset.index import Place
from shardwright.dataset.schema import Schema
from shardwright.outputs.base import (
    FetchedRecord,
    FileFault,
    Output,
    Record,
    RecordLocation,
    ShardSink,
    ShardWriter,
)


class EncodedRecord(NamedTuple):
    pieces: list[bytes]  # Written end to end.
    image_offset: int  # From the start of the first piece. The image lies there whole and unchanged.


class EndToEndOutput(Output):
    """A subclass gives `shard_path`, `encode`, and a `decode` that takes the bytes which `encode` gave."""

    @abstractmethod
    def encode(self, record: Record, schema: Schema) -> EncodedRecord:
        """A record's bytes. They depend on nothing but the arguments."""

    def open_writer(self, sink: ShardSink, schema: Schema) -> ShardWriter:
        return _EndToEndWriter(self, sink, schema)

    def fetch(
        self, locations: Sequence[RecordLocation], images_only: bool = False
    ) -> list[FetchedRecord | FileFault]:
        if images_only:
            return fetch_whole_images(locations)
        records = read_in_full([(at.path, at.offset, at.length) for at in locations])
        return [
            data if isinstance(data, FileFault) else with_image(data, at)
            for at, data in zip(locations, records)
        ]

    def fetch_around_images(self, locations: Sequence[RecordLocation]) -> Iterator[bytes | FileFault]:
        return with_blank_images(locations)

    def is_covered(self, offsets: np.ndarray, lengths: np.ndarray, file_size: int) -> bool:
        return [0, *(offsets + lengths).tolist()] == [*offsets.tolist(), file_size - len(self.footer)]


def read_in_full(ranges: Sequence[storage.Range]) -> list[bytes | FileFault]:
    """The bytes of each range, or why they are not all there."""
    sorted_ranges = sorted(set(ranges))  # So each file is opened once, and read forwards.
    contents: dict[storage.Range, bytes | FileFault] = {}
    for wanted, data in zip(sorted_ranges, storage.read_ranges(sorted_ranges)):
        _path, _offset, length = wanted
        if data is None:
            contents[wanted] = FileFault.MISSING
        else:
            contents[wanted] = data if len(data) == length else FileFault.CUT_SHORT
    return [contents[wanted] for wanted in ranges]


def with_blank_images(locations: Sequence[RecordLocation]) -> Iterator[bytes | FileFault]:
    """Each record's bytes, with zeros where its image lies, which is not read."""
    before = [(at.path, at.offset, at.image_offset - at.offset) for at in locations]
    image_ends = [at.image_offset + at.image_length for at in locations]
    after = [(at.path, end, at.offset + at.length - end) for at, end in zip(locations, image_ends)]
    pieces = read_in_full(before + after)
    for at, head, tail in zip(locations, pieces, pieces[len(locations) :]):
        if isinstance(head, FileFault):
            yield head
        elif isinstance(tail, FileFault):
            yield tail
        else:
            yield b"".join([head, bytes(at.image_length), tail])


def fetch_whole_images(locations: Sequence[RecordLocation]) -> list[FetchedRecord | FileFault]:
    """The images alone, from files in which each lies in one piece."""
    images = read_in_full([(at.path, at.image_offset, at.image_length) for at in locations])
    return [image if isinstance(image, FileFault) else FetchedRecord(image, None) for image in images]


def with_image(data: bytes, location: RecordLocation) -> FetchedRecord:
    """A record's bytes, and the image among them."""
    start = location.image_offset - location.offset
    return FetchedRecord(data[start : start + location.image_length], data)


class _EndToEndWriter(ShardWriter):
    def __init__(self, output: EndToEndOutput, sink: ShardSink, schema: Schema) -> None:
        self._output = output
        self._sink = sink
        self._schema = schema
        self._places: list[Place] = []

    def add(self, record: Record) -> None:
        pieces, image_offset = self._output.encode(record, self._schema)
        start = self._sink.size
        self._sink.append(pieces)
        self._places.append(Place(start, self._sink.size - start, start + image_offset))

    def finish(self) -> list[Place]:
        self._sink.append([self._output.footer])
        return self._places
