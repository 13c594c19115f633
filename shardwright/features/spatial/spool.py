"""A scratch file for polygons, masks and arrays. A sample holds only their place, so shuffles stay small."""

import contextlib
import os
from typing import Any, BinaryIO, Self

from shardwright import storage
from shardwright.storage import Blob


class AnnotationSpool:
    """Use one for a whole task. Its file appears when the `with` block ends, if anything was added.

    Args:
        scratch: The folder that `Source.read` was given.

    Example:
        with AnnotationSpool(scratch) as spool:
            value = pack_objects(rows, "labels/0017.txt", spool=spool)
    """

    def __init__(self, scratch: str) -> None:
        self._path = storage.join(scratch, f"{os.urandom(8).hex()}.annotations")
        self._stack = contextlib.ExitStack()
        self._file: BinaryIO | None = None
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def add(self, data: bytes) -> Blob:
        """Append the bytes, and give their place. They can be read once the `with` block has ended."""
        if self._file is None:
            self._file = self._stack.enter_context(storage.create(self._path))
        blob = Blob(self._path, self._size, len(data))
        self._file.write(data)
        self._size += len(data)
        return blob
