"""An ARRAY column's value as a `.npy` file. The header is made here, so that no NumPy changes its bytes."""

import functools

from shardwright.features import Column

_MAGIC_AND_VERSION = b"\x93NUMPY\x01\x00"
_LENGTH_BYTES = 2
_ALIGNMENT = 64


def file_of(column: Column, value: bytes) -> bytes:
    return _header(column) + value


def value_in(column: Column, file: bytes) -> bytes:
    """The reverse of `file_of`. Raises ValueError for a file of another type, shape or length."""
    header = _header(column)
    if not file.startswith(header):
        raise ValueError(f"{column.extension} is not {column.array_type}")
    return column.checked(file[len(header) :])


@functools.cache
def _header(column: Column) -> bytes:
    text = f"{{'descr': '{column.stored_dtype.str}', 'fortran_order': False, 'shape': {column.shape}, }}"
    padding = -(len(_MAGIC_AND_VERSION) + _LENGTH_BYTES + len(text) + 1) % _ALIGNMENT
    line = f"{text}{' ' * padding}\n".encode()
    return _MAGIC_AND_VERSION + len(line).to_bytes(_LENGTH_BYTES, "little") + line
