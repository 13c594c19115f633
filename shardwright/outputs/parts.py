"""Joins the parts of one shard. Each was written as a shard of its own, so that several workers could help.

It serves the outputs whose files are their records end to end. The bytes are those of a shard written whole.
"""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import google_crc32c

from shardwright import storage
from shardwright.dataset import index, layout, manifest
from shardwright.dataset.manifest import File, Shard
from shardwright.errors import StorageError
from shardwright.outputs import Output, output_named
from shardwright.outputs.end_to_end import EndToEndOutput

_BLOCK_BYTES = 1 << 20


class ShardPart(NamedTuple):
    folder: str
    shard: Shard  # Its outputs' files have a `PartChecksum` in place of their SHA-256.


class PartChecksum:
    """CRC-32C, which shows a part's damage at a fraction of SHA-256's cost."""

    def __init__(self) -> None:
        self._value = 0

    def update(self, data: bytes) -> None:
        self._value = google_crc32c.extend(self._value, data)

    def hexdigest(self) -> str:
        return f"{self._value:08x}"


def can_join_parts(outputs: Iterable[Output]) -> bool:
    return all(isinstance(output, EndToEndOutput) for output in outputs)


def join_parts(parts: Sequence[ShardPart], format_version: int, folder: str) -> Shard:
    """Write the whole shard under `folder`, with the paths that each part has under its own."""
    first = parts[0].shard
    with ThreadPoolExecutor() as threads:
        files = {name: threads.submit(_join_files, parts, name, folder) for name in first.formats}
        record_bytes = [{name: _record_bytes(part.shard, name) for name in files} for part in parts]
        data = index.join([index.load(*part) for part in parts], record_bytes, format_version)
    index_file = manifest.describe(first.files[layout.INDEX].path, data)
    storage.write(storage.join(folder, index_file.path), data)
    num_samples = sum(part.shard.num_samples for part in parts)
    return Shard(num_samples, {layout.INDEX: index_file, **{name: files[name].result() for name in files}})


def _record_bytes(shard: Shard, output_name: str) -> int:
    return shard.files[output_name].bytes - len(output_named(output_name).footer)


def _join_files(parts: Sequence[ShardPart], output_name: str, folder: str) -> File:
    path, footer = parts[0].shard.files[output_name].path, output_named(output_name).footer
    whole_hash = hashlib.sha256()
    with storage.create(storage.join(folder, path)) as whole:
        for part_folder, shard in parts:
            part_path, checksum = storage.join(part_folder, path), PartChecksum()
            size = _record_bytes(shard, output_name)
            with storage.open_read(part_path) as file:
                for start in range(0, size, _BLOCK_BYTES):
                    block = file.read(min(_BLOCK_BYTES, size - start))
                    checksum.update(block)
                    whole_hash.update(block)
                    whole.write(block)
            checksum.update(footer)
            if checksum.hexdigest() != shard.files[output_name].sha256:
                raise StorageError(
                    f"{part_path} is not as a worker wrote it. Nothing was published. Build again."
                )
        whole_hash.update(footer)
        whole.write(footer)
    size = sum(_record_bytes(part.shard, output_name) for part in parts) + len(footer)
    return File(path, size, whole_hash.hexdigest())
