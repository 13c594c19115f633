"""`arrays`: numbers of one type and shape for every sample, such as an embedding or a score.

A sample's value is a tuple of `Array`s, sorted by name. Each name in the dataset gets a column.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import google_crc32c
import numpy as np

from shardwright import storage
from shardwright.errors import BadRow, DataError
from shardwright.features.base import Feature
from shardwright.features.column import Column, ColumnType, Values
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.storage import Blob

EMBEDDING = "embedding"
"""The array that `--embed` stores, and that a report searches."""

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)

# It fits a tar header beside any key. WebDataset lowers capitals, and decodes no name that starts with "_".
_NAME = re.compile(r"[a-z][a-z0-9_]{0,30}")
_TAKEN_NAMES = (
    *("image", "id", "label", "labels", "target", "captions", "objects", "segmentation", "meta"),
    *("boxes", "mask", "masks", "to_source"),  # The reader's.
    *("cls", "json", "jpg", "png", "tfds_id"),  # WebDataset's and TFDS's.
)
_TAKEN_ENDING = "_not_utf8"  # Of the column beside a text file's in Parquet.

_MOST_AXES = 16  # Each is a level of lists in Parquet.
_MOST_BYTES = 256 << 20  # Parquet may take four times as many, and its pages and TFDS's records end at 2 GiB.
_MOST_BYTES_SHUFFLED = 128
_ROOM_FOR_A_FILE = 1280  # A tar's header and padding, and the header of a .npy file.


def is_free_name(name: str) -> bool:
    """Whether a column that a user names may be called so."""
    return bool(_NAME.fullmatch(name)) and name not in _TAKEN_NAMES and not name.endswith(_TAKEN_ENDING)


class ArrayType(NamedTuple):
    """What all the arrays of one name share."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class Array(NamedTuple):
    """One sample's array of one name."""

    name: str
    dtype: str  # One of `DTYPES`.
    shape: tuple[int, ...]
    data: Blob | bytes  # The bare elements: little-endian, in C order.
    crc32c: int

    @property
    def type(self) -> ArrayType:
        return ArrayType(self.name, self.dtype, self.shape)

    @property
    def length(self) -> int:
        """In bytes."""
        return self.data.length if isinstance(self.data, Blob) else len(self.data)

    def values(self, data: bytes | None = None) -> np.ndarray:
        """The array, read-only. `data` is the contents of its blob, which is read if they are not given."""
        if isinstance(self.data, bytes):
            data = self.data
        elif data is None:
            [data] = storage.read_blobs([self.data])
        if data is None or google_crc32c.value(data) != self.crc32c:
            raise DataError(f"the array {self.name!r} is no longer as it was stored. Build again.")
        return _column_for(self.type).as_array(data)


def packed_array(name: str, values: Any) -> Array:
    """An `Array` with exactly the type and the bits of `values`.

    Args:
        name: Up to 31 lower-case letters, digits and `_`, with a letter first.
        values: A NumPy array, a number, nested lists of numbers, or a detached tensor on the CPU.

    Returns:
        An array that holds its own bytes. Raises `ValueError` for one that cannot be stored.

    Example:
        packed_array("score", np.float32(0.5))
    """
    _check_name(name)
    array = _as_numbers(name, values)
    if array.dtype == bool:  # Pillow's True is the byte 255.
        array = np.asarray(array.view(np.uint8) != 0)
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return Array(name, array.dtype.name, array.shape, data, google_crc32c.value(data))


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(
            f"an array cannot be named {name!r}. Use up to 31 lower-case letters, digits and _, "
            "with a letter first."
        )
    if name in _TAKEN_NAMES or name.endswith(_TAKEN_ENDING):
        raise ValueError(f"an array cannot be named {name!r}, as another field is. Try '{name}_array'.")


def _as_numbers(name: str, values: Any) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError(f"the array {name!r} has masked elements. Give them a value, with .filled(value).")
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"NumPy cannot make the array {name!r}: {str(error).rstrip('.')}. Give lists of one length, "
            "or a tensor as tensor.detach().cpu(), with .float() if it is bfloat16."
        ) from error
    if array.dtype.name not in DTYPES:
        raise ValueError(
            f"the array {name!r} has the type {array.dtype.name}. Convert it to one of "
            f"{', '.join(DTYPES)}, or put it in meta."
        )
    if not array.size:
        raise ValueError(
            f"the array {name!r} is empty, with the shape {array.shape}. Pad it to one shape for all "
            "samples, or put it in meta."
        )
    if array.ndim > _MOST_AXES or array.nbytes > _MOST_BYTES:
        raise ValueError(
            f"the array {name!r} has the shape {array.shape} and {array.nbytes:,} bytes. The limits are "
            f"{_MOST_AXES} axes and {_MOST_BYTES >> 20} MiB. Reshape it, or store a part."
        )
    return array


@dataclass(frozen=True)
class Arrays(Feature):
    name = "arrays"
    rank = 80
    supervised = False

    types: tuple[ArrayType, ...]  # Sorted by name.

    @staticmethod
    def parse(raw: Mapping[str, Any], where: str = "") -> tuple[Array, ...] | None:
        """`raw` has each array's values by its name."""
        return tuple(packed_array(name, raw[name]) for name in sorted(raw)) or None

    @staticmethod
    def traits(value: Sequence[Array]) -> Iterable[ArrayType]:
        return (array.type for array in value)

    @staticmethod
    def blobs(value: Sequence[Array]) -> list[Blob]:
        return [array.data for array in value if isinstance(array.data, Blob)]

    @staticmethod
    def is_intact(value: Sequence[Array], contents: Sequence[bytes]) -> bool:
        expected = [array.crc32c for array in value if isinstance(array.data, Blob)]
        return expected == list(map(google_crc32c.value, contents))

    @staticmethod
    def spooled(value: Sequence[Array], spool: AnnotationSpool) -> tuple[Array, ...]:
        return tuple(
            array._replace(data=spool.add(array.data))
            if isinstance(array.data, bytes) and array.length > _MOST_BYTES_SHUFFLED
            else array
            for array in value
        )

    @classmethod
    def size_bound(cls, value: Sequence[Array]) -> int:
        return sum(_ROOM_FOR_A_FILE + array.length for array in value)

    @staticmethod
    def array_columns(value: Sequence[Array]) -> list[Column]:
        return [_column_for(array.type) for array in value]

    @staticmethod
    def caption(value: Sequence[Array]) -> str:
        return ", ".join(array.name for array in value)

    @classmethod
    def for_dataset(
        cls,
        tallied: Collection[Any],
        given_classes: Sequence[str] | None,
        traits: Collection[ArrayType],
        settings: Mapping[str, Any],
    ) -> Self:
        types = tuple(sorted(traits))
        for one, other in itertools.pairwise(map(_column_for, types)):
            if one.name == other.name:
                raise DataError(
                    f"the array {one.name!r} is {one.array_type} in some samples, and {other.array_type} "
                    "in others. Convert or pad it to one type and shape, or put it in meta."
                )
        return cls(types)

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> Self:
        stated = sorted(settings.items())
        return cls(tuple(ArrayType(name, array["dtype"], tuple(array["shape"])) for name, array in stated))

    def to_json(self) -> dict[str, Any]:
        return {name: {"dtype": dtype, "shape": list(shape)} for name, dtype, shape in self.types}

    def columns(self) -> list[Column]:
        return self._columns

    def encode(self, value: Sequence[Array] | None, contents: Sequence[bytes]) -> Values:
        of_blobs = iter(contents)
        own = {
            array.name: next(of_blobs) if isinstance(array.data, Blob) else array.data
            for array in value or ()
        }
        for column in self._columns:
            if column.name not in own:
                raise BadRow(
                    f"has no array {column.name!r}, though others have one. In a step, give it one with "
                    "a value that means none, such as NaN, or return None to leave the sample out."
                )
        return {column.name: own[column.name] for column in self._columns}

    def decode(self, stored: Values) -> tuple[Array, ...]:
        return tuple(
            Array(name, dtype, shape, stored[name], google_crc32c.value(stored[name]))
            for name, dtype, shape in self.types
        )

    def to_fields(self, stored: Values) -> dict[str, Any]:
        # A copy, as a map may change its sample in place.
        return {column.name: column.as_array(stored[column.name]).copy() for column in self._columns}

    @cached_property
    def _columns(self) -> list[Column]:
        return [_column_for(array_type) for array_type in self.types]


@lru_cache(maxsize=1024)
def _column_for(array_type: ArrayType) -> Column:
    name, dtype, shape = array_type
    return Column(name, ColumnType.ARRAY, shape, extension=f"{name}.npy", dtype=dtype)
