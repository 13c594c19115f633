"""One shard, streamed into its TFRecord, its tar and its index at once."""

import contextlib
import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from json.encoder import encode_basestring
from typing import BinaryIO, NamedTuple

from shardwright.dataset import example, index, layout, storage, tar, tfrecord
from shardwright.dataset.manifest import File, Schema, Shard, describe
from shardwright.dataset.sample import Sample

_BUFFER = 2 << 20
_ABSENT = (0, 0, 0)


class Record(NamedTuple):
    sample: Sample
    label: int | None  # The class's index; -1 for none among classes; None in data without labels.
    image: bytes
    companions: dict[str, bytes]


class _Sink:
    """Hashes and writes on a thread of its own, so that one shard can use several cores."""

    def __init__(self, file: BinaryIO, thread: ThreadPoolExecutor) -> None:
        self.size = 0
        self._file, self._thread, self._hash = file, thread, hashlib.sha256()
        self._pieces: list[bytes] = []
        self._flushed = 0
        self._busy: Future[None] | None = None

    def add(self, pieces: Sequence[bytes], image_at: int = 0) -> tuple[int, int, int]:
        """Append one sample. Gives its offset, its length and its image's offset."""
        start = self.size
        self._pieces += pieces
        self.size += sum(map(len, pieces))
        if self.size - self._flushed >= _BUFFER:
            self._flush()
        return start, self.size - start, start + image_at

    def _flush(self) -> None:
        block, self._pieces, self._flushed = b"".join(self._pieces), [], self.size
        if self._busy:
            self._busy.result()
        self._busy = self._thread.submit(self._write, block)

    def _write(self, block: bytes) -> None:
        self._hash.update(block)
        self._file.write(block)

    def finish(self, path: str) -> File:
        self._flush()
        assert self._busy
        self._busy.result()
        return File(path, self.size, self._hash.hexdigest())


def write_shard(records: Iterable[Record], schema: Schema, folder: str, paths: dict[str, str]) -> Shard:
    """Write the index and each format that `paths` names, under `folder`. After an error none is there."""
    rows, texts = [], []
    with contextlib.ExitStack() as stack:
        sinks = {}
        for kind in layout.FORMATS:
            if kind in paths:
                file = stack.enter_context(storage.create(storage.join(folder, paths[kind])))
                sinks[kind] = _Sink(file, stack.enter_context(ThreadPoolExecutor(1)))
        records_sink, tar_sink = sinks.get(layout.TFRECORD), sinks.get(layout.WEBDATASET)
        for record in records:
            sample = record.sample
            rows.append(
                (
                    sample.sha256,
                    -1 if record.label is None else record.label,
                    sample.width,
                    sample.height,
                    sample.original_width,
                    sample.original_height,
                    len(record.image),
                    *(records_sink.add(*_example(record, schema)) if records_sink else _ABSENT),
                    *(tar_sink.add(_members(record, schema), tar.BLOCK) if tar_sink else _ABSENT),
                )
            )
            texts.append((sample.id, sample.source))
        if tar_sink:
            tar_sink.add([tar.END])
        files = {kind: sink.finish(paths[kind]) for kind, sink in sinks.items()}
    data = index.encode(rows, texts)
    storage.write(storage.join(folder, paths[layout.INDEX]), data)
    return Shard(len(rows), {layout.INDEX: describe(paths[layout.INDEX], data), **files})


def _example(record: Record, schema: Schema) -> tuple[list[bytes], int]:
    features: dict[str, bytes | int] = {"id": record.sample.id.encode(), "image": record.image}
    if record.label is not None:
        features["label"] = record.label
    if schema.meta:
        features["meta"] = record.sample.meta.encode() or b"{}"
    for extension in schema.companions:
        features[layout.companion_feature(extension)] = record.companions.get(extension, b"")
    pieces, image_at = example.encode(features, "image")
    return tfrecord.frame(pieces), tfrecord.HEAD + image_at


def _members(record: Record, schema: Schema) -> list[bytes]:
    key = layout.tar_key(record.sample.id)
    pieces = [*tar.member(f"{key}.{layout.EXTENSIONS[schema.encoding]}", record.image)]
    if record.label is not None:
        pieces += tar.member(f"{key}.cls", b"%d" % record.label)
    pieces += tar.member(f"{key}.json", _fields(record.sample, schema.meta))
    for extension in sorted(record.companions):
        pieces += tar.member(f"{key}.{extension}", record.companions[extension])
    return pieces


def _fields(sample: Sample, with_meta: bool) -> bytes:
    label = "null" if sample.label is None else encode_basestring(sample.label)
    meta = f', "meta": {sample.meta or "{}"}' if with_meta else ""
    return (
        f'{{"id": {encode_basestring(sample.id)}, "label_name": {label}, "split": "{sample.split}", '
        f'"width": {sample.width}, "height": {sample.height}, "original_width": {sample.original_width}, '
        f'"original_height": {sample.original_height}{meta}}}'
    ).encode()


def stored_size(sample: Sample) -> int:
    """The most that a sample takes in a tar. Unless it lacks dozens of companions, a TFRecord takes less."""
    size = tar.member_size(sample.length) + tar.member_size(1) + tar.member_size(len(_fields(sample, True)))
    return size + sum(tar.member_size(companion[3]) for companion in sample.companions)
