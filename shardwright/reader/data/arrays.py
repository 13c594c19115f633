"""Arrays in memory, or mapped from disk, as a loader's data."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright.errors import UsageError
from shardwright.reader.data import structure, views
from shardwright.reader.data.base import LoaderData, Slots

_ROWS_HASHED = 16


class ArrayData(LoaderData[int]):
    """There is nothing to wait for, so `read` passes the indices on, and `decode` takes the rows."""

    def __init__(self, data: Any) -> None:
        self._arrays = structure.map_leaves(_as_array, data)
        arrays = structure.leaves(self._arrays)
        lengths = {len(array) for array in arrays}
        if len(lengths) != 1 or 0 in lengths:
            raise UsageError(
                "from_arrays needs one or more arrays of the same length, which is not 0, and got the "
                f"lengths {structure.map_leaves(len, self._arrays)}."
            )
        # Kinds O, S and U: objects, bytes and str. Stacking their rows gives another array than indexing.
        self._has_text_or_objects = any(array.dtype.kind in "OSU" for array in arrays)
        self.shard_sizes = (lengths.pop(),)
        self.identity = _fingerprint(arrays)
        self.name = f"arrays {self.identity}"

    def read(self, indices: Sequence[int]) -> list[int]:
        return list(indices)

    def decode(
        self, raws: Sequence[int], verbs: Sequence[views.ViewVerb], seeds: Sequence[int], outs: Slots
    ) -> list[Any]:
        samples = [structure.map_leaves(functools.partial(_row, index=raw), self._arrays) for raw in raws]
        if not verbs:
            return samples
        return [views.apply_to_image(verbs, sample, seed)[0] for sample, seed in zip(samples, seeds)]

    def describe(self, index: int) -> str:
        return f"row {index}"

    def ids(self) -> np.ndarray:
        """A dict's "id", or else the rows' numbers."""
        given = self._arrays.get("id") if isinstance(self._arrays, dict) else None
        return given if isinstance(given, np.ndarray) else np.arange(self.shard_sizes[0])

    def labels(self) -> np.ndarray:
        """A dict's "label" or a tuple's second array, if that has one whole number a row."""
        given = None
        if isinstance(self._arrays, dict):
            given = self._arrays.get("label")
        elif isinstance(self._arrays, tuple) and len(self._arrays) > 1:
            given = self._arrays[1]
        if isinstance(given, np.ndarray) and given.dtype.kind in "biu" and given.size == len(given):
            return given.ravel().astype(np.int64)
        return super().labels()

    def read_batch(self, indices: Sequence[int]) -> Any | None:
        if self._has_text_or_objects:
            return None
        rows = np.array(indices)
        return structure.map_leaves(lambda array: array[rows], self._arrays)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker maps the file again. Pickling would copy all of it into each worker.
        return {**vars(self), "_arrays": structure.map_leaves(_reference_if_mapped, self._arrays)}


def _as_array(value: Any) -> np.ndarray:
    # NumPy's own string types would drop trailing zero bytes.
    is_list_of_text = isinstance(value, list) and len(value) > 0 and isinstance(value[0], (str, bytes))
    try:
        array = np.asarray(value, object if is_list_of_text else None)
    except ValueError as error:
        raise UsageError(
            f"from_arrays needs rows of one shape, and several arrays as a tuple: {error}"
        ) from error
    if array.ndim == 0:
        raise UsageError(f"from_arrays needs an array, or a tuple or dict of arrays, and got {value!r:.80}.")
    return array


def _row(array: np.ndarray, index: int) -> Any:
    row = array[index]
    if isinstance(row, np.ndarray):
        return row.copy()  # A map may change its sample in place.
    return row.item() if isinstance(row, np.character) else row


def _fingerprint(arrays: list[np.ndarray]) -> str:
    """A hash of the arrays' shapes and of a few evenly spaced rows: reading all would take too long."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        last = len(array) - 1
        rows = array[[number * last // (_ROWS_HASHED - 1) for number in range(_ROWS_HASHED)]]
        if array.dtype.hasobject:
            texts = [value for value in rows.flat if isinstance(value, (str, bytes))]
            digest.update(ascii(texts).encode())
        else:
            digest.update(rows.tobytes())
    return digest.hexdigest()[:16]


class _MappedArrayReference(NamedTuple):
    """Where a memory-mapped array lies in its file. Unpickled, it is that array again."""

    filename: str
    offset: int
    array: np.ndarray

    def __reduce__(self) -> tuple[Any, ...]:
        array = self.array
        return _map_again, (self.filename, self.offset, array.shape, array.dtype, array.strides)


def _map_again(
    filename: str, offset: int, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]
) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(filename, mode="r"), offset, strides)


def _reference_if_mapped(array: np.ndarray) -> np.ndarray | _MappedArrayReference:
    whole = array  # The array may be a slice of the one that maps the file.
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    # In mode "c", copy on write, the array may hold changes that its file does not.
    if not isinstance(whole, np.memmap) or whole.filename is None or whole.mode == "c":
        return array
    start_in_whole = array.ctypes.data - whole.ctypes.data
    return _MappedArrayReference(str(whole.filename), whole.offset + start_in_whole, array)
