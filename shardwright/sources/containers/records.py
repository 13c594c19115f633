"""Files that are runs of records, each with one sample's bytes in it: TFRecords and the like."""

import contextlib
import itertools
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shardwright import storage
from shardwright.dataset.sample import Reject
from shardwright.errors import BadRow, DataError
from shardwright.outputs.wire import framing
from shardwright.outputs.wire.example import ExampleValues
from shardwright.sources.containers import examples
from shardwright.sources.containers.examples import DecodedRecord
from shardwright.sources.containers.source import Container, name_test
from shardwright.sources.fields.rows import make_sample
from shardwright.sources.files import names
from shardwright.sources.files.shards import ShardFile, ShardSet, open_plain
from shardwright.sources.plan import Found
from shardwright.storage import Blob
from shardwright.storage.temporary import naming_a_full_temporary_folder
from shardwright.text import printable

is_tfrecord_name = name_test(r".*(\.(tfrecords?|tfrec|records?)(-\d+(-of-\d+)?)?|[-_]\d+-of-\d+)(\.gz)?")

SAMPLED_FILES = 8
SAMPLED_RECORDS = 8
_AT_ONCE = 64


@dataclass(frozen=True)
class RecordFiles(Container):
    """A subclass says what a record means."""

    def decode(self, data: bytes, where: str) -> DecodedRecord:
        """Raises BadRow."""
        raise NotImplementedError

    def split_of(self, shard: ShardFile) -> str | None:
        raise NotImplementedError

    def default_id(self, shard: ShardFile, position: int) -> str:
        return f"{shard.name}:{position}"

    def stated_count(self, shard: ShardFile) -> int | None:
        """A file cut between two records looks whole, unless metadata says how many it had."""
        return None

    def records(self, shard: ShardFile, path: str) -> Iterator[tuple[int, bytes]]:
        """Each record's offset in the file at `path`, and its bytes."""
        with storage.open_read(path) as file:
            yield from framing.read_records(file, printable(shard.path))

    def scan(self, shard: ShardFile, path: str) -> Iterator[Found]:
        split = self.split_of(shard)
        stamp = shard.stamp
        count = 0
        for position, (start, data) in enumerate(self.records(shard, path)):
            count += 1
            source = f"{shard.name}:{position}"
            try:
                row, image, files, raw = self.decode(data, source)
            except BadRow as fault:
                yield Reject(source, f"the record {fault}")
                continue
            companions = {
                extension: Blob(path, start + _offset_in(data, content), len(content))
                for extension, content in files.items()
            }
            yield make_sample(
                row,
                source=source,
                image=Blob(path, start + _offset_in(data, image), len(image), stamp),
                lossless=raw is not None or names.sniff(image[:16]) in names.LOSSLESS,
                raw=raw,
                default_id=self.default_id(shard, position),
                default_split=split,
                companions=companions,
            )
        if (stated := self.stated_count(shard)) not in (None, count):
            raise DataError(
                f"{printable(shard.path)} is damaged: it holds {count} records, and its dataset's metadata "
                f"says {stated}. Restore the file."
            )


def first_examples(shards: ShardSet, *, are_array_records: bool = False) -> list[ExampleValues]:
    """The first Examples of a few files, cut down to what shows each feature's type."""
    found = []
    records = array_records(shards.first_path) if are_array_records else _first_tfrecords(shards)
    for data in itertools.islice(records, SAMPLED_FILES * SAMPLED_RECORDS):
        with contextlib.suppress(BadRow):
            found.append({name: _cut_down(values) for name, values in examples.parse(data).items()})
    return found


def _first_tfrecords(shards: ShardSet) -> Iterator[bytes]:
    for shard in shards.sample(SAMPLED_FILES):
        with open_plain(shard.path) as file:
            records = framing.read_records(file, printable(shard.path))
            yield from (data for _, data in itertools.islice(records, SAMPLED_RECORDS))


def _cut_down(values: list[Any]) -> list[Any]:
    if values and not isinstance(values[0], bytes):
        return values
    return [value[:16] if examples.is_image([value]) else value for value in values]


def _offset_in(data: bytes, value: bytes) -> int:
    """Where a value lies in its record. Any equal run of bytes will do."""
    likely = data.find(value[:64])
    offset = likely if data.startswith(value, likely) else data.find(value)
    if offset < 0:
        raise DataError("a record does not hold its files unchanged. Give another format of it as SOURCE.")
    return offset


def array_records(path: str) -> Iterator[bytes]:
    try:
        from array_record.python.array_record_module import ArrayRecordReader
    except ImportError as error:
        raise DataError(f"{printable(path)} needs a package to be read: pip install array-record.") from error
    with naming_a_full_temporary_folder(), contextlib.ExitStack() as stack:
        local = path
        if storage.is_url(path):
            copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="shardwright-"))
            shutil.copyfileobj(stack.enter_context(storage.open_read(path)), copy)
            copy.flush()
            local = copy.name
        try:
            reader = ArrayRecordReader(local)
            count = reader.num_records()
            for start in range(0, count, _AT_ONCE):
                yield from reader.read(start, min(start + _AT_ONCE, count))
            reader.close()
        except RuntimeError as error:
            raise DataError(f"{printable(path)} is damaged ({error}). Restore the file.") from error
