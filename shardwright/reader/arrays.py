"""Arrays in memory, or mapped from disk, as a source."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright.errors import UsageError
from shardwright.reader import structure
from shardwright.reader.geometry import Geometry, Shape, apply

_ROWS_HASHED = 16


class Arrays:
    encoded = rgb = False
    shape: Shape | None = None
    remote_bytes = 0

    def __init__(self, data: Any, workers: int | None) -> None:
        self._tree = structure.map_leaves(_as_array, data)
        arrays = structure.leaves(self._tree)
        lengths = {len(array) for array in arrays}
        if len(lengths) != 1 or 0 in lengths:
            raise UsageError(
                "from_arrays needs one or more arrays of the same length, which is not 0, and got the "
                f"lengths {structure.map_leaves(len, self._tree)}."
            )
        self.shard_sizes: tuple[int, ...] = (lengths.pop(),)
        self.classes: list[str] = []
        self.workers = workers
        self.identity = _fingerprint(arrays)
        self.name = f"arrays {self.identity}"

    def read(self, indices: Sequence[int]) -> list[Any]:
        return list(indices)

    def sample(self, record: int, geometry: Geometry, key: int, out: np.ndarray | None) -> Any:
        sample = structure.map_leaves(lambda array: _row(array, record), self._tree)
        if not geometry:
            return sample
        return structure.with_image(sample, apply(geometry, structure.image_of(sample), key))

    def batch(self, indices: Sequence[int]) -> Any:
        """Many samples at once, where nothing is to be done to each."""
        rows = np.array(indices)
        return structure.map_leaves(lambda array: array[rows], self._tree)

    @property
    def stacks(self) -> bool:
        """Whether `batch` gives what stacking the samples would. Rows that are objects may be arrays."""
        return all(array.dtype.kind not in "OSU" for array in structure.leaves(self._tree))

    def describe(self, index: int) -> str:
        return f"row {index}"

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker maps the file again. Pickling would copy all of it into each worker.
        return {**vars(self), "_tree": structure.map_leaves(_by_reference, self._tree)}


def _as_array(value: Any) -> np.ndarray:
    try:
        # NumPy's own string types would drop trailing zero bytes.
        is_text = isinstance(value, list) and value and isinstance(value[0], (str, bytes))
        array = np.asarray(value, object if is_text else None)
    except ValueError as error:
        raise UsageError(
            f"from_arrays needs rows of one shape, and several arrays as a tuple: {error}"
        ) from error
    if not array.ndim:
        raise UsageError(f"from_arrays needs an array, or a tuple or dict of arrays, and got {value!r:.80}.")
    return array


def _row(array: np.ndarray, index: int) -> Any:
    row = array[index]
    if isinstance(row, np.ndarray):
        return row.copy()  # A map may change its sample in place.
    return row.item() if isinstance(row, np.character) else row


def _fingerprint(arrays: list[np.ndarray]) -> str:
    """A hash of the arrays' shapes and of a few of their rows: reading all would take too long."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        rows = array[[n * (len(array) - 1) // (_ROWS_HASHED - 1) for n in range(_ROWS_HASHED)]]
        if array.dtype.hasobject:
            digest.update(ascii([row for row in rows.flat if isinstance(row, (str, bytes))]).encode())
        else:
            digest.update(rows.tobytes())
    return digest.hexdigest()[:16]


class _Mapping(NamedTuple):
    filename: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_again, tuple(self)


def _map_again(filename: str, offset: int, shape: Any, dtype: np.dtype, strides: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(filename, mode="r"), offset, strides)


def _by_reference(array: np.ndarray) -> np.ndarray | _Mapping:
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not isinstance(root, np.memmap) or root.filename is None or root.mode == "c":
        return array
    offset = root.offset + array.ctypes.data - root.ctypes.data
    return _Mapping(str(root.filename), offset, array.shape, array.dtype, array.strides)
