"""The memory in which the workers of one machine read and decode images.

The budget is cut into equal shares, and each share is a file's lock. So threads, processes and separate
builds all take turns, and a worker that is killed gives its shares back.
"""

import contextlib
import fcntl
import itertools
import math
import os
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.common.machine import memory_limit
from shardwright.errors import BadAnnotation, OutOfMemoryError, StorageError
from shardwright.images.recipe import BadImage
from shardwright.job import Job
from shardwright.storage import Blob

_SHARES = 128
_VERY_LARGE_BYTES = 500 * 10**6
_SECONDS_BETWEEN_TRIES = 0.02


class ImageMemory(NamedTuple):
    budget: int | None  # In bytes. None is half of what the machine allows.
    notes_folder: str

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(job.options.image_memory, job.large_images_folder)

    @contextlib.contextmanager
    def reserve(self, name: str, size: int) -> Iterator[None]:
        """Wait until `size` bytes are free for the image `name`. One past the whole budget runs alone."""
        share = (self.budget or memory_limit().size // 2) / _SHARES
        try:
            try:
                if size < min(share, _VERY_LARGE_BYTES):
                    yield
                else:
                    with _holding(min(math.ceil(size / share), _SHARES)), self._noted(name, size):
                        yield
            except (BadImage, BadAnnotation):
                # A decoder that is refused memory may report damage. This asks for as much, and uses none.
                np.empty(size, np.uint8)
                raise
        except MemoryError:
            raise out_of_memory(name) from None

    @contextlib.contextmanager
    def _noted(self, name: str, size: int) -> Iterator[None]:
        """If the system kills this worker meanwhile, the launcher finds the name."""
        if size < _VERY_LARGE_BYTES:
            yield
            return
        note = storage.join(self.notes_folder, os.urandom(8).hex())
        storage.write(note, name.encode(errors="replace"))
        try:
            yield
        finally:
            storage.remove(note)


def out_of_memory(name: str) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"ran out of memory on {name}, which may well be sound. Nothing was published. "
        "Give the build more memory, or take that file out of SOURCE. Finished work is reused."
    )


@contextlib.contextmanager
def _holding(count: int) -> Iterator[None]:
    folder = _locks_folder()
    with contextlib.ExitStack() as held:
        # One worker at a time gathers shares, or two might each hold half and wait for the rest.
        with open(folder / "turn", "ab") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            _gather(count, folder, held)
        yield


def _gather(count: int, folder: Path, held: contextlib.ExitStack) -> None:
    while True:
        for number in range(_SHARES):
            with contextlib.suppress(BlockingIOError), contextlib.ExitStack() as attempt:
                share = attempt.enter_context(open(folder / str(number), "ab"))
                fcntl.flock(share, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held.push(attempt.pop_all())
                count -= 1
            if count == 0:
                return
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _locks_folder() -> Path:
    cgroup = zlib.crc32(memory_limit().cgroup.encode())
    folder = Path(tempfile.gettempdir(), f"shardwright-memory-{os.getuid()}-{cgroup:08x}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise StorageError(f"{folder} belongs to another user. Set TMPDIR to a folder of your own.")
    return folder


# Local reads stay in the processor's cache. Remote ones need many requests in flight.
_LOCAL_BYTES = 1 << 20
_REMOTE_BYTES = 32 << 20


def read_each(groups: Sequence[Sequence[Blob]]) -> Iterator[list[bytes | None]]:
    """For each sample's group of blobs, their bytes. None is a missing file."""
    is_remote = any(storage.is_url(blob.path) for group in groups for blob in group)
    for batch in batches_by_size(groups, _total_length, _REMOTE_BYTES if is_remote else _LOCAL_BYTES):
        blobs = [blob for group in batch for blob in group]
        try:
            contents = iter(storage.read_blobs(blobs))
        except MemoryError:
            raise out_of_memory(max(blobs, key=lambda blob: blob.length).path) from None
        for group in batch:
            yield list(itertools.islice(contents, len(group)))


def _total_length(blobs: Sequence[Blob]) -> int:
    return sum(blob.length for blob in blobs)
