"""Writes one shard: the same records into each output's file at once, and then their index."""

import contextlib
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

import google_crc32c

from shardwright import storage
from shardwright.dataset import index, layout, manifest
from shardwright.dataset.index import IndexRow
from shardwright.dataset.manifest import File, Shard
from shardwright.dataset.sample import Sample
from shardwright.dataset.schema import ID, IMAGE, Schema
from shardwright.errors import BadRow, DataError
from shardwright.features import Feature, Values
from shardwright.features.column import NO_CLASS
from shardwright.outputs.base import Output, Record
from shardwright.text import printable

_BLOCK_BYTES = 2 << 20


def make_record(
    sample: Sample, schema: Schema, image: bytes, contents: Mapping[type[Feature], Sequence[bytes]]
) -> Record:
    """A sample as values for the schema's columns. `contents` has the bytes of each feature's blobs."""
    values = {IMAGE: image, ID: sample.id}
    own = sample.features()
    try:
        for feature in schema.features:
            values |= feature.encode(own.get(type(feature)), contents.get(type(feature), ()))
    except BadRow as error:
        raise DataError(f"the sample {sample.id!r} ({printable(sample.source)}) {error}") from error
    return Record(sample, values)


def write_shard(
    records: Iterable[Record],
    schema: Schema,
    folder: str,
    paths: Mapping[Output, str],
    index_path: str,
) -> Shard:
    """Write each output's file, and the index, under `folder`. After an error none is there."""
    rows = []
    with contextlib.ExitStack() as stack:
        sinks, writers = {}, {}
        for output, path in paths.items():
            file = stack.enter_context(storage.create(storage.join(folder, path)))
            sinks[output] = _HashingSink(file, stack.enter_context(ThreadPoolExecutor(1)))
            writers[output] = output.open_writer(sinks[output], schema)
            stack.callback(writers[output].close)

        for record in records:
            for writer in writers.values():
                writer.add(record)
            rows.append(_index_row(record, schema))

        files = {}
        for output, writer in writers.items():
            for row, place in zip(rows, writer.finish(), strict=True):
                row.places[output.name] = place
            files[output.name] = File(paths[output], sinks[output].size, sinks[output].finish())

    data = index.encode(rows, list(files))
    storage.write(storage.join(folder, index_path), data)
    return Shard(len(rows), {layout.INDEX: manifest.describe(index_path, data), **files})


def _index_row(record: Record, schema: Schema) -> IndexRow:
    """Its places are filled in once the files are written."""
    sample, values = record
    annotations: Values = {}
    for feature in schema.annotation_features:
        annotations |= feature.to_index(dict(sample.annotations).get(type(feature)), values)
    return IndexRow(
        id=sample.id,
        source=sample.source,
        sha256=sample.sha256,
        label=values.get(index.LABEL_COLUMN, NO_CLASS),
        width=sample.width,
        height=sample.height,
        original_width=sample.original_width,
        original_height=sample.original_height,
        image_length=len(values[IMAGE]),
        places={},
        annotations=annotations,
        to_source=sample.to_source,
        image_id=index.image_id_in(sample.meta),
        crc32c=google_crc32c.value(values[IMAGE]),
    )


class _HashingSink:
    """Hashes and writes on a thread of its own, so that one shard can use several cores."""

    def __init__(self, file: BinaryIO, thread: ThreadPoolExecutor) -> None:
        self.size = 0
        self._file = file
        self._thread = thread
        self._hash = hashlib.sha256()
        self._waiting: list[bytes] = []
        self._size_handed_over = 0
        self._writing: Future[None] | None = None

    def append(self, pieces: Sequence[bytes]) -> None:
        self._waiting += pieces
        self.size += sum(map(len, pieces))
        if self.size - self._size_handed_over >= _BLOCK_BYTES:
            self._hand_over()

    def finish(self) -> str:
        """Write what is left. Gives the file's hash."""
        self._hand_over().result()
        return self._hash.hexdigest()

    def _hand_over(self) -> Future[None]:
        block = b"".join(self._waiting)
        self._waiting = []
        self._size_handed_over = self.size
        if self._writing:
            self._writing.result()
        self._writing = self._thread.submit(self._write, block)
        return self._writing

    def _write(self, block: bytes) -> None:
        self._hash.update(block)
        self._file.write(block)
