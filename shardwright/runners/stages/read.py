"""Beam's `Read` of a bounded source, as in `ReadFromText`, in two steps with a shuffle between them."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.iobase import BoundedSource, Read, SourceBundle


class SplitSource(beam.DoFn):
    def __init__(self, source: BoundedSource) -> None:
        self.source = source

    def process(self, impulse: bytes) -> Iterator[SourceBundle]:
        try:
            size = self.source.estimate_size()
        except NotImplementedError:
            size = None
        yield from self.source.split(Read.get_desired_chunk_size(size))


class ReadSourcePart(beam.DoFn):
    def process(self, part: SourceBundle) -> Iterator[Any]:
        yield from part.source.read(part.source.get_range_tracker(part.start_position, part.stop_position))
