"""Columns: the terms in which features say what they store, and in which outputs are told what to write."""

import itertools
import json
import math
import struct
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property
from typing import Any, cast

import numpy as np

Values = dict[str, Any]
"""One sample's values, by the name of their column."""

NO_CLASS = -1
"""The class index of a sample that has no label, as in TFDS."""


class ColumnType(Enum):
    """What one element of a column is, and the Python type that holds it."""

    IMAGE = auto()  # bytes: an encoded image: the sample's own, in RGB, or with a dtype a further one
    BYTES = auto()  # bytes
    TEXT = auto()  # str
    JSON = auto()  # str: the text of a JSON object
    CLASS = auto()  # int: an index into the column's classes, or NO_CLASS
    INTEGER = auto()  # int
    FLOAT = auto()  # float, of which 32 bits are kept
    BOOLEAN = auto()  # bool
    BOX = auto()  # float, in a shape of (4,): left, top, right and bottom, in the stored image's pixels
    MASK = auto()  # bytes: a PNG of the image's size, with an index into the column's classes for each pixel
    ARRAY = auto()  # bytes: all the elements of the column's dtype and shape, little-endian and in C order


def mask_type(num_classes: int) -> np.dtype:
    """The type of a MASK's pixels."""
    return np.dtype(np.uint8 if num_classes <= 255 else np.uint16)


def ignore_value(num_classes: int) -> int:
    """A MASK's value for a pixel that has no class."""
    return int(np.iinfo(mask_type(num_classes)).max)


@dataclass(frozen=True)
class Column:
    """One named value in every record.

    The value is a single element, or nested lists of them where the column has a shape or is ragged.
    A column with an `extension` holds a file: bytes whatever its type, or None for a sample that has none.
    Columns named GROUP/MEMBER, such as `objects/boxes`, are ragged: item i of each describes one thing.
    """

    name: str
    type: ColumnType
    shape: tuple[int | None, ...] = ()  # None stands only in an image's, for a side that varies.
    ragged: bool = False  # The value is a list, of any length, of items of that shape.
    classes: tuple[str, ...] = ()
    extension: str = ""  # How the file's name ends, as in "jpg" or "mask.png".
    tfds_name: str = ""  # Where TFDS's own datasets have another name for it.
    in_index: bool = True  # Whether the index has a copy. It never has one of a file.
    dtype: str = ""  # An ARRAY's or a further IMAGE's, as NumPy names it.
    scale: Fraction = Fraction(1)  # Of a further IMAGE's sides to those of the sample's own.

    @cached_property
    def is_further_image(self) -> bool:
        return self.type is ColumnType.IMAGE and bool(self.dtype)

    @cached_property
    def group(self) -> str:
        """Empty for a column that is in none."""
        return self.name.rpartition("/")[0]

    @cached_property
    def member(self) -> str:
        """Its name within its group."""
        return self.name.rpartition("/")[2]

    @cached_property
    def is_file(self) -> bool:
        return bool(self.extension)

    @cached_property
    def holds_str(self) -> bool:
        return self.type in (ColumnType.TEXT, ColumnType.JSON) and not self.is_file

    @cached_property
    def is_single(self) -> bool:
        """Whether the value is one element, and no list."""
        return self.is_file or not (self.ragged or self.shape)

    @cached_property
    def stored_dtype(self) -> np.dtype:
        """That of an ARRAY's elements, with their order of bytes."""
        return np.dtype(self.dtype).newbyteorder("<")

    @property
    def num_elements(self) -> int:
        """An ARRAY's."""
        return math.prod(cast(Any, self.shape))

    @property
    def array_type(self) -> str:
        """An ARRAY's type and shape, for people."""
        return f"{self.dtype} of shape {self.shape}"

    def as_array(self, value: bytes) -> np.ndarray:
        """An ARRAY's value, read-only. Raises ValueError if the bytes do not fill the shape."""
        return np.frombuffer(value, self.stored_dtype).reshape(cast(Any, self.shape))

    def checked(self, value: Any) -> Any:
        """A value that was read from a shard. Raises ValueError for an ARRAY's that is not whole."""
        if self.type is ColumnType.ARRAY:
            if not isinstance(value, bytes):
                raise ValueError(f"the array {self.name} is missing")
            self.as_array(value)
        return value

    def flatten(self, value: Any) -> list[Any]:
        """A value's elements, row by row."""
        if self.is_single:
            return [value]
        elements = list(value)
        for _ in range(self.ragged + len(self.shape) - 1):
            elements = list(itertools.chain.from_iterable(elements))
        return elements

    def unflatten(self, elements: list[Any]) -> Any:
        """The reverse of `flatten`. Raises ValueError if the elements do not fill the shape."""
        for size in () if self.is_file else reversed(self.shape):
            if not size or len(elements) % size:
                raise ValueError(f"{len(elements)} values do not fill the shape of {self.name}")
            elements = [elements[start : start + size] for start in range(0, len(elements), size)]
        if self.ragged:
            return elements
        [value] = elements
        return value

    def comparable(self, value: Any) -> Any:
        """A form of the value that is equal whichever output it was read from."""
        if self.is_file:
            return value or b""
        if self.type is ColumnType.JSON:
            # As a number, NaN would differ from itself.
            return [json.loads(text, parse_constant=str) for text in self.flatten(value)]
        if self.type in (ColumnType.FLOAT, ColumnType.BOX):
            return [struct.pack("f", number) for number in self.flatten(value)]
        return value
