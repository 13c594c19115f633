"""Streams in gzip, bzip2 and xz.

They are read through the decompressors, since `gzip.open` and `lzma.open` do not tell a few bytes after a
whole stream from a stream that is damaged.
"""

import bz2
import contextlib
import errno
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, BinaryIO, cast

from shardwright.errors import DataError, StorageError
from shardwright.text import printable

MOST_STRAY_BYTES = 4096
"""After the end of a whole stream or tar, such as a line break or a signature that some server has added."""

_BLOCK = 64 << 10
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    rb"\x1f\x8b\x08": partial(zlib.decompressobj, 16 + zlib.MAX_WBITS),
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.BZ2Decompressor,  # The second is an empty stream.
    rb"\xfd7zXZ\0": lzma.LZMADecompressor,
}


def opener_for(head: bytes) -> Callable[[IO[bytes]], BinaryIO] | None:
    """What decompresses a file that starts with these 10 bytes or more. None if it is not compressed."""
    return _open if _decompressor_for(head) else None


def _open(file: IO[bytes]) -> BinaryIO:
    return cast(BinaryIO, io.BufferedReader(_Plain(file), _BLOCK))


def _decompressor_for(head: bytes) -> Callable[[], Any] | None:
    return next((make for magic, make in _DECOMPRESSORS.items() if re.match(magic, head)), None)


def _plain_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Of each stream in turn: tools that compress in parallel write many."""
    file.seek(0)
    packed = file.read(_BLOCK)
    while make := _decompressor_for(packed):
        stream = make()
        while not stream.eof:
            block = stream.decompress(packed, _BLOCK)
            packed = getattr(stream, "unconsumed_tail", b"")  # The others keep theirs.
            if block:
                yield block
            elif not stream.eof and not (packed := file.read(_BLOCK)):
                raise EOFError("it is cut short")
        packed = stream.unused_data.lstrip(b"\0")
        while len(packed) <= MOST_STRAY_BYTES and (more := file.read(_BLOCK)):
            packed = (packed + more).lstrip(b"\0")
    if len(packed) > MOST_STRAY_BYTES:
        raise OSError("other data follows what is compressed")


class _Plain(io.RawIOBase):
    """A seek backwards starts again from the first byte."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._packed = packed
        self._rewind()

    def _rewind(self) -> None:
        self._blocks = _plain_blocks(self._packed)
        self._unread = memoryview(b"")
        self._position = 0

    def _take(self, most: int) -> memoryview:
        block = self._unread or memoryview(next(self._blocks, b""))
        self._unread = block[most:]
        self._position += len(block[:most])
        return block[:most]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            self.seek(sys.maxsize)
        target = offset if whence == os.SEEK_SET else self._position + offset
        if target < self._position:
            self._rewind()
        while self._position < target and self._take(target - self._position):
            pass
        return self._position


@contextlib.contextmanager
def reporting_damage(path: str) -> Iterator[None]:
    """Turns a decompressor's complaints into DataError. EINVAL is a seek to a damaged offset."""
    try:
        yield
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, StorageError):
            raise
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise StorageError(f"cannot read {printable(path)}: {error.strerror}.") from error
        raise DataError(
            f"{printable(path)} is damaged: {str(error).rstrip('.')}. Restore the file."
        ) from error
