"""From a sample's index in its split to where it lies, by the shards' index files and in bounded memory."""

import bisect
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright import storage
from shardwright.dataset import layout
from shardwright.dataset.index import HEAD, Index, LocationParser, SampleLocation, row_type_in
from shardwright.dataset.index import decode as decode_index
from shardwright.dataset.manifest import File, Shard
from shardwright.errors import DataError, MissingFileError
from shardwright.reader import threads
from shardwright.reader.data.cache import DamagedFileError, DatasetFiles, sha256_of

# Index files are kept in memory up to this many bytes. The rest are checked once, and read by the row.
_BUDGET = 192 << 20
_REMOTE_LOADS_AT_ONCE = 16
_LOCAL_LOADS_AT_ONCE = 2


class _IndexToLoad(NamedTuple):
    shard: int
    needed_by: int  # The index of a sample, for messages.
    fits_in_memory: bool


class _RowOnDisk(NamedTuple):
    shard: int
    sample_index: int


class SampleLocator:
    """Finds samples in one output's files. An index file is loaded and checked when it is first needed."""

    # The first index file to be loaded tells these.
    _row_type: np.dtype
    _parser: LocationParser

    def __init__(self, files: DatasetFiles, shards: list[Shard], output_name: str) -> None:
        self._files = files
        self._shards = shards
        self._output_name = output_name
        self._shard_starts = list(itertools.accumulate((shard.num_samples for shard in shards), initial=0))
        self._loaded: dict[int, Index | None] = {}  # By shard. None is checked, but left on disk.
        self._bytes_in_memory = 0
        self._locks_by_process: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker starts with nothing loaded.
        return SampleLocator, (self._files, self._shards, self._output_name)

    def locate(self, indices: Sequence[int]) -> list[SampleLocation]:
        shards = [bisect.bisect_right(self._shard_starts, index) - 1 for index in indices]
        if unloaded := {shard: index for shard, index in zip(shards, indices) if shard not in self._loaded}:
            self._load_index_files(unloaded)

        found: dict[int, SampleLocation] = {}
        on_disk = []
        for shard, index in zip(shards, indices):
            in_memory = self._loaded[shard]
            if in_memory is None:
                on_disk.append(_RowOnDisk(shard, index))
            else:
                numbers = in_memory.rows.item(index - self._shard_starts[shard])
                found[index] = self._parser.locate(shard, numbers, in_memory.text)
        if on_disk:
            found |= self._locate_on_disk(sorted(on_disk))  # So each file is opened once.
        return [found[index] for index in indices]

    def each_index(self) -> Iterator[Index]:
        """Every shard's whole index, in order. None is kept."""
        wanted = [_IndexToLoad(shard, start, True) for shard, start in enumerate(self._shard_starts[:-1])]
        workers = _REMOTE_LOADS_AT_ONCE if storage.is_url(self._files.folder) else _LOCAL_LOADS_AT_ONCE
        return filter(None, threads.ordered(self._load, wanted, workers))

    def _index_file(self, shard: int) -> File:
        return self._shards[shard].files[layout.INDEX]

    def _load_index_files(self, sample_by_shard: dict[int, int]) -> None:
        # A forked worker may inherit a lock that is held, so each process has its own.
        with self._locks_by_process.setdefault(os.getpid(), threading.Lock()):
            wanted = []
            for shard in sorted(sample_by_shard.keys() - self._loaded.keys()):
                size = self._index_file(shard).bytes
                fits_in_memory = self._bytes_in_memory + size <= _BUDGET
                if fits_in_memory:
                    self._bytes_in_memory += size
                wanted.append(_IndexToLoad(shard, sample_by_shard[shard], fits_in_memory))
            workers = _REMOTE_LOADS_AT_ONCE if storage.is_url(self._files.folder) else _LOCAL_LOADS_AT_ONCE
            for loaded, index_file in zip(threads.ordered(self._load, wanted, workers), wanted):
                if not self._loaded:
                    self._row_type = (
                        self._row_type_on_disk(index_file.shard) if loaded is None else loaded.rows.dtype
                    )
                    self._parser = LocationParser(self._row_type, self._output_name)
                self._loaded[index_file.shard] = loaded

    def _row_type_on_disk(self, shard: int) -> np.dtype:
        [path] = self._files.readable_paths([self._index_file(shard)])
        [head] = self._read([_RowOnDisk(shard, self._shard_starts[shard])], [(path, 0, HEAD.size)])
        return row_type_in(head, self._shards[shard])

    def _load(self, wanted: _IndexToLoad, may_retry: bool = True) -> Index | None:
        file = self._index_file(wanted.shard)
        try:
            [path] = self._files.readable_paths([file])
            if wanted.fits_in_memory:
                return decode_index(storage.read(path), self._files.folder, self._shards[wanted.shard])
            if sha256_of(path) != file.sha256:
                raise DamagedFileError(file)
            return None
        except (DataError, MissingFileError) as error:
            if may_retry and self._files.has_cache:
                self._files.delete_damaged_copies([file])
                return self._load(wanted, may_retry=False)
            fault = "is missing" if isinstance(error, MissingFileError) else "is damaged"
            path = self._files.original_path(file)
            raise unreadable_sample(f"number {wanted.needed_by}", path, fault) from None

    def _locate_on_disk(self, rows: list[_RowOnDisk]) -> dict[int, SampleLocation]:
        """It takes two reads: the rows' numbers, and then the text that those point at."""
        shards = sorted({row.shard for row in rows})
        paths = dict(zip(shards, self._files.readable_paths(map(self._index_file, shards))))
        row_size = self._row_type.itemsize

        number_ranges = []
        for shard, index in rows:
            row_start = HEAD.size + (index - self._shard_starts[shard]) * row_size
            number_ranges.append((paths[shard], row_start, row_size))
        all_numbers = np.frombuffer(b"".join(self._read(rows, number_ranges)), self._row_type).tolist()

        text_ranges = []
        for row, numbers in zip(rows, all_numbers):
            text_start = HEAD.size + self._shards[row.shard].num_samples * row_size
            offset, length = self._parser.text_span(numbers)
            text_ranges.append((paths[row.shard], text_start + offset, length))

        found = {}
        for row, numbers, text in zip(rows, all_numbers, self._read(rows, text_ranges)):
            found[row.sample_index] = self._parser.locate(row.shard, numbers, text, is_own_text=True)
        return found

    def _read(self, rows: list[_RowOnDisk], ranges: list[storage.Range]) -> list[bytes]:
        pieces = [piece or b"" for piece in storage.read_ranges(ranges)]
        for row, piece, (_path, _offset, length) in zip(rows, pieces, ranges):
            if len(piece) != length:
                path = self._files.original_path(self._index_file(row.shard))
                raise unreadable_sample(f"number {row.sample_index}", path, "has changed")
        return pieces


def unreadable_sample(sample: str, path: str, fault: str) -> DataError:
    """`fault` completes "The file ..."."""
    return DataError(
        f"cannot read sample {sample}: {path} {fault}. "
        "Run `shardwright verify` on the dataset, and restore the files that it names."
    )
