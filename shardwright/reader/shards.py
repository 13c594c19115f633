"""One split of a built dataset as a source."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright.dataset import layout, manifest, storage
from shardwright.errors import DataError, UsageError
from shardwright.reader import fields as further
from shardwright.reader.cache import DamagedFileError, Files
from shardwright.reader.decode import decode
from shardwright.reader.geometry import Geometry, Shape, view
from shardwright.reader.locate import Entry, Locator, fault


class Record(NamedTuple):
    entry: Entry
    image: bytes
    fields: dict[str, Any]


class Shards:
    def __init__(
        self,
        dataset: str,
        split: str | None,
        *,
        decode: bool,
        fields: Iterable[str],
        cache_dir: str | None,
        workers: int | None,
    ) -> None:
        folder, found = manifest.find(dataset)
        if split is None:
            split = next(iter(found.splits)) if len(found.splits) == 1 else "train"
        if split not in found.splits:
            raise UsageError(f"{folder} has no split {split!r}. Choose split= from {list(found.splits)}.")
        shards = found.shards[split]

        # TFRecords have less between one image and the next, and a checksum over the other fields.
        self._kind = layout.TFRECORD if layout.TFRECORD in found.formats else layout.WEBDATASET
        self._files = Files(folder, cache_dir)
        self._shard_files = [shard.files[self._kind] for shard in shards]
        self._locator = Locator(self._files, shards, self._kind)
        self._encoding = found.schema.encoding
        self._fields = further.choose(found.schema, fields, folder)

        self.identity = f"{found.digest[:16]}/{split}"
        self.name = f"{found.name} {found.version} {self.identity}"
        self.shard_sizes = tuple(shard.num_samples for shard in shards)
        self.classes = found.classes
        self.encoded, self.rgb = not decode, decode
        shape = found.schema.shape
        self.shape: Shape | None = (shape[0], shape[1]) if shape else None
        self.workers = workers
        mean = sum(file.bytes for file in self._shard_files) // sum(self.shard_sizes)
        self.remote_bytes = mean if storage.is_url(folder) else 0

    def read(self, indices: Sequence[int]) -> list[Record]:
        entries = self._locator.entries(indices)
        try:
            return self._read(entries)
        except DataError:
            if not self._files.mend({self._shard_files[entry.shard] for entry in entries}):
                raise
        return self._read(entries)

    def sample(self, record: Record, geometry: Geometry, key: int, out: np.ndarray | None) -> dict[str, Any]:
        entry = record.entry
        image: Any = record.image
        if self.rgb:
            stored = (entry.height, entry.width)
            try:
                image = decode(image, self._encoding, stored, view(geometry, stored, key), out)
            except UsageError as error:
                raise UsageError(f"sample {entry.id!r}: {error}") from None
            except (ValueError, OSError, SyntaxError) as error:
                raise self._fault(entry, f"holds an image that does not decode ({error})") from error
        label = {"label": entry.label} if self.classes else {}
        return {"image": image, **label, "id": entry.id, **record.fields}

    def describe(self, index: int) -> str:
        return f"sample {self._locator.entries([index])[0].id!r}"

    def _read(self, entries: list[Entry]) -> list[Record]:
        shards = sorted({entry.shard for entry in entries})
        try:
            paths = dict(zip(shards, self._files.paths(self._shard_files[shard] for shard in shards)))
        except DamagedFileError as error:
            entry = next(entry for entry in entries if self._shard_files[entry.shard] == error.args[0])
            raise self._fault(entry, "is damaged: it does not match the manifest") from None
        if self._fields:
            wanted = [(paths[entry.shard], entry.offset, entry.length) for entry in entries]
        else:
            wanted = [(paths[entry.shard], entry.image_offset, entry.image_length) for entry in entries]
        ranges = sorted(set(wanted))  # So each file is opened once, and read forwards.
        found = dict(zip(ranges, storage.read_ranges(ranges)))
        return [self._record(entry, span, found[span]) for entry, span in zip(entries, wanted)]

    def _record(self, entry: Entry, span: storage.Range, data: bytes | None) -> Record:
        _, offset, length = span
        if data is None:
            raise self._fault(entry, "is missing")
        if len(data) < length:
            raise self._fault(entry, "is damaged: it is cut short")
        image = data[entry.image_offset - offset :][: entry.image_length]
        if hashlib.sha256(image).digest() != entry.sha256:
            raise self._fault(entry, "is damaged: the image does not match its hash")
        try:
            return Record(
                entry, image, further.extract(data, self._kind, self._fields) if self._fields else {}
            )
        except ValueError as error:
            raise self._fault(entry, "is damaged: the sample's further fields cannot be read") from error

    def _fault(self, entry: Entry, state: str) -> DataError:
        return fault(repr(entry.id), self._files.origin(self._shard_files[entry.shard]), state)
