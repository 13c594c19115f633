"""A stretch of a file in any store, as a file of its own."""

import errno
import io
import os
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, cast

from shardwright.errors import MissingFileError
from shardwright.storage.paths import Range, is_url

ReadRanges = Callable[[Sequence[Range]], list[bytes | None]]

_LOCAL_BUFFER = 32 << 10
_REMOTE_BUFFER = 4 << 20


def open_window(read_ranges: ReadRanges, path: str, start: int, size: int) -> BinaryIO:
    """A buffered, seekable file of the `size` bytes at `start`. Each of its reads calls `read_ranges`."""
    buffer_size = _REMOTE_BUFFER if is_url(path) else _LOCAL_BUFFER
    return cast(BinaryIO, io.BufferedReader(_Window(read_ranges, path, start, size), buffer_size))


class _Window(io.RawIOBase):
    def __init__(self, read_ranges: ReadRanges, path: str, start: int, size: int) -> None:
        self._read_ranges = read_ranges
        self._path = path
        self._start = start
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        if origins[whence] + offset < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = origins[whence] + offset
        return self._position

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        if length <= 0:
            return 0
        [data] = self._read_ranges([(self._path, self._start + self._position, length)])
        if data is None:
            raise MissingFileError(f"cannot read {self._path}: it is no longer there.")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
