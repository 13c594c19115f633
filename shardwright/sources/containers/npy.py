"""The arrays in `.npy` and `.npz` files, and their values as 8-bit pixels. Nothing is unpickled."""

import contextlib
import math
import struct
import sys
import tokenize
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from shardwright import storage
from shardwright.dataset.sample import RawLayout
from shardwright.errors import DataError
from shardwright.images import levels
from shardwright.images.recipe import PixelRange
from shardwright.limits import MAX_IMAGE_BYTES
from shardwright.sources.files.listing import TASK_SIZE
from shardwright.sources.files.shards import ShardFile
from shardwright.storage.compression import reporting_damage
from shardwright.text import printable

_ZIP_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and of the extra field.
_BYTES_AT_ONCE = 8 << 20


class StoredArray(NamedTuple):
    file: ShardFile
    member: str | None  # Its name in an `.npz`.
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool
    header_bytes: int
    offset: int | None  # Of its values in the file. None if they are compressed.

    @property
    def key(self) -> str:
        return printable((self.member or storage.name(self.file.path))[: -len(".npy")])

    @property
    def name(self) -> str:
        return f"{self.file.name}/{self.key}" if self.member else self.file.name

    @property
    def num_rows(self) -> int:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def error(self, fault: str) -> DataError:
        inside = f", array {self.key!r}," if self.member else ""
        return DataError(f"{printable(self.file.path)}{inside} {fault}")

    def check_readable(self) -> None:
        if self.dtype.hasobject:
            raise self.error("holds Python objects, which are never unpickled. Save it as numbers or as str.")
        if self.fortran and sum(size > 1 for size in self.shape) > 1:
            raise self.error("is in Fortran order. Save np.ascontiguousarray(array) instead.")

    def rows(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        """Rows `start` to `stop`, `step` at a time."""
        with self._open() as file:
            file.seek((self.header_bytes if self.offset is None else self.offset) + start * self.row_bytes)
            for first in range(start, stop, step):
                count = min(step, stop - first)
                data = file.read(count * self.row_bytes)
                if len(data) < count * self.row_bytes:
                    raise self.error("is cut short. Restore the file.")
                if self.dtype.kind == "U" and not _is_unicode(data, self.dtype):
                    raise self.error("holds text that is damaged. Restore the file.")
                yield np.frombuffer(data, self.dtype).reshape(count, *self.shape[1:])

    def values(self, start: int, stop: int) -> Iterator[object]:
        """Rows `start` to `stop`, as values that JSON can hold."""
        for block in self.rows(start, stop, TASK_SIZE):
            if block.dtype.kind == "S":
                block = np.char.decode(block, "utf-8", "backslashreplace")
            elif block.dtype.kind == "f":
                block = np.where(np.isfinite(block), block.astype(float).astype(object), np.array(None))
            yield from block.tolist()

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with storage.open_read(self.file.path) as file:
            if self.offset is not None:
                yield file
            else:
                with (
                    reporting_damage(self.file.path),
                    zipfile.ZipFile(file).open(self.member or "") as member,
                ):
                    yield member


def arrays_in(shard: ShardFile) -> list[StoredArray]:
    with storage.open_read(shard.path) as file, reporting_damage(shard.path):
        try:
            if file.read(2) == b"PK":
                return list(_arrays_in_zip(shard, file))
            file.seek(0)
            return [_describe(shard, file, member=None, size=shard.entry.size, start=0)]
        except (ValueError, TypeError, SyntaxError, RuntimeError, struct.error, tokenize.TokenError) as error:
            raise DataError(
                f"{printable(shard.path)} is damaged, or is not a NumPy file ({error}). Save it again."
            ) from error


def _arrays_in_zip(shard: ShardFile, file: IO[bytes]) -> Iterator[StoredArray]:
    archive = zipfile.ZipFile(file)
    for info in sorted(archive.infolist(), key=lambda info: info.filename):
        if not info.filename.endswith(".npy"):
            continue
        file.seek(max(0, info.header_offset))
        name_length, extra_length = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
        start = None
        if info.compress_type == zipfile.ZIP_STORED:
            start = info.header_offset + _ZIP_HEADER.size + name_length + extra_length
        with archive.open(info) as member:
            yield _describe(shard, member, member=info.filename, size=info.file_size, start=start)


def _describe(
    shard: ShardFile, file: IO[bytes], *, member: str | None, size: int, start: int | None
) -> StoredArray:
    """One `.npy` of `size` bytes. It lies at `start` in the shard, unless it is compressed."""
    if np.lib.format.read_magic(file) == (1, 0):
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, fortran, dtype = np.lib.format.read_array_header_2_0(file)
    header_bytes = file.tell()
    offset = None if start is None else start + header_bytes
    array = StoredArray(shard, member, shape, dtype, fortran, header_bytes, offset)
    is_cut = not dtype.hasobject and header_bytes + math.prod(shape) * dtype.itemsize > size
    if is_cut or min(shape, default=0) < 0:
        raise array.error("is cut short. Restore the file.")
    return array


def _is_unicode(data: bytes, dtype: np.dtype) -> bool:
    """NumPy raises SystemError for a character that Unicode does not have."""
    code_points = np.frombuffer(data, np.dtype("u4").newbyteorder(dtype.byteorder))
    return not np.any(code_points > sys.maxunicode)


def raw_layout(images: StoredArray) -> RawLayout:
    images.check_readable()
    shape = images.shape[1:]
    if images.dtype.kind not in "biuf":
        raise images.error(f"holds {images.dtype}, and not pixels. Choose another array with --image-field.")
    if images.row_bytes > MAX_IMAGE_BYTES:
        raise images.error(
            f"has images of shape {shape}, past the limit of {MAX_IMAGE_BYTES >> 20} MiB each."
        )
    match shape:
        case (height, width) if min(shape) > 0:
            return RawLayout(height, width, channels=1)
        case (height, width, channels) if min(shape) > 0 and channels <= 4:
            return RawLayout(height, width, channels)
        case (channels, height, width) if min(shape) > 0 and channels <= 4:
            return RawLayout(height, width, channels, planar=True)
    raise images.error(
        f"has the shape {images.shape}. Reshape it to (count, height, width) or "
        "(count, height, width, channels), with 1 to 4 channels."
    )


def holds_integers(images: StoredArray) -> bool:
    return images.dtype.kind in "iu"


def scale_of(images: StoredArray, given: PixelRange | None) -> PixelRange | int:
    """The range that was given, or what takes a value to 0 to 255 if multiplied by it.

    That is judged by the first images.
    """
    if given and images.dtype != np.uint8:
        return given
    if holds_integers(images) or not images.num_rows:
        return 1
    count = max(1, min(images.num_rows, _BYTES_AT_ONCE // images.row_bytes))
    # Resampling takes values a little past 1. Read as 0 to 255, they would all be black.
    return 255 if next(images.rows(0, count, count)).max() < 2 else 1


def as_bytes(images: StoredArray, start: int, stop: int, scale: PixelRange | int) -> Iterator[bytes]:
    """Images `start` to `stop`, some at a time."""
    step = max(1, min(TASK_SIZE, _BYTES_AT_ONCE // images.row_bytes))
    for block in images.rows(start, stop, step):
        yield _block_as_bytes(block, images, scale)


def _block_as_bytes(block: np.ndarray, images: StoredArray, scale: PixelRange | int) -> bytes:
    if isinstance(scale, PixelRange):
        return levels.scale(block, scale).tobytes()
    if block.dtype == np.uint8:
        return block.tobytes()
    low = float(block.min())
    high = float(block.max())
    if not -0.5 < low * scale <= high * scale < 255.5:
        raise images.error(
            f"holds values from {low:g} to {high:g}, where 0 to {255 // scale} were expected. "
            "Give the values of black and white with --pixel-range LOW,HIGH, or save it as uint8."
        )
    return np.rint(block.astype(np.float32) * scale).astype(np.uint8).tobytes()
