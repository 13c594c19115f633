"""One shard's index: each sample's id, label, size, hash and place in both formats."""

import hashlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shardwright.dataset import layout, storage
from shardwright.dataset.manifest import Shard
from shardwright.errors import damage

_MAGIC = b"SWINDEX1"
_HEAD = struct.Struct("<8sQ")

ROW = np.dtype(
    [
        ("sha256", "V32"),  # Of the stored image.
        ("label", "<i4"),  # -1 for none.
        ("width", "<u4"),
        ("height", "<u4"),
        ("original_width", "<u4"),
        ("original_height", "<u4"),
        ("image_length", "<u4"),
        # For each format: where the sample starts, its length, and where its image starts.
        # All are 0 for a format that the dataset does not have.
        ("tfrecord_offset", "<u8"),
        ("tfrecord_length", "<u8"),
        ("tfrecord_image", "<u8"),
        ("webdataset_offset", "<u8"),
        ("webdataset_length", "<u8"),
        ("webdataset_image", "<u8"),
        # The id, then the source file's name, lie in the text that follows the rows.
        ("text_offset", "<u8"),
        ("id_length", "<u4"),
        ("source_length", "<u4"),
    ]
)


@dataclass(frozen=True)
class Index:
    rows: np.ndarray  # Of ROW.
    text: bytes

    def __len__(self) -> int:
        return len(self.rows)

    def id(self, position: int) -> str:
        start, id_length, _ = self.rows[position].item()[-3:]
        return self.text[start : start + id_length].decode()

    def ids(self) -> list[str]:
        spans = zip(self.rows["text_offset"].tolist(), self.rows["id_length"].tolist())
        return [self.text[start : start + length].decode() for start, length in spans]

    def source(self, position: int) -> str:
        start, id_length, length = self.rows[position].item()[-3:]
        return self.text[start + id_length : start + id_length + length].decode()


def encode(rows: Sequence[tuple[bytes | int, ...]], texts: Sequence[tuple[str, str]]) -> bytes:
    """An index file, from each sample's fields of `ROW` before `text_offset`, and its (id, source)."""
    full, text = [], bytearray()
    for row, (sample_id, source) in zip(rows, texts, strict=True):
        first, second = sample_id.encode(), source.encode()
        full.append((*row, len(text), len(first), len(second)))
        text += first + second
    return _HEAD.pack(_MAGIC, len(rows)) + np.array(full, ROW).tobytes() + text


def decode(data: bytes, folder: str, shard: Shard) -> Index:
    """A shard's index from its file's bytes, which are checked against the manifest."""
    file = shard.files[layout.INDEX]
    end = _HEAD.size + shard.num_samples * ROW.itemsize
    sound = len(data) >= end and _HEAD.unpack_from(data) == (_MAGIC, shard.num_samples)
    if not sound or hashlib.sha256(data).hexdigest() != file.sha256:
        raise damage(storage.join(folder, file.path), "is damaged: it does not match the manifest")
    return Index(np.frombuffer(data, ROW, shard.num_samples, _HEAD.size), data[end:])


def load(folder: str, shard: Shard) -> Index:
    return decode(storage.read(storage.join(folder, shard.files[layout.INDEX].path)), folder, shard)
