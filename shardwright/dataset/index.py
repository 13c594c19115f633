"""One shard's index: each sample's id, label, size and hash, and its place in each output's file.

The file is a head, one fixed-size row a sample, and then the text that the rows point into.
"""

import functools
import hashlib
import json
import operator
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from shardwright import storage
from shardwright.dataset import layout, upgrade
from shardwright.dataset.manifest import Shard
from shardwright.errors import damage
from shardwright.features import Values
from shardwright.features.label import Label
from shardwright.features.spatial.to_source import PACKED_BYTES, TO_SOURCE

HEAD = struct.Struct("<7scQ")
"""The magic bytes, the format's version as one digit, and the number of samples."""

LABEL_COLUMN = Label.name
"""The one column that a row holds as a number, and not among its annotations."""

SIZES = ("width", "height", "original_width", "original_height")

IMAGE_ID = "image_id"
"""The field of `meta` in which a source such as COCO numbers its images. A row repeats the number."""
NO_IMAGE_ID = -1

_MAGIC = b"SWINDEX"
_VERSION = 3
_IMAGE_FIELDS = [
    ("sha256", "V32"),  # Of the stored image.
    ("label", "<i4"),
    ("width", "<u4"),
    ("height", "<u4"),
    ("original_width", "<u4"),
    ("original_height", "<u4"),
    ("image_length", "<u4"),
]
# From format 3 on, these end a row. `to_source` leads from the stored image's pixels.
_LATER_FIELDS = [(TO_SOURCE, f"V{PACKED_BYTES}"), (IMAGE_ID, "<i8"), ("crc32c", "<u4")]
_IN_PLACE_OF_LATER_FIELDS = (b"", NO_IMAGE_ID, None)


class Place(NamedTuple):
    """Where a sample lies in one output's file. Format 1 has zeros for an output that was not written."""

    offset: int = 0
    length: int = 0
    image_offset: int = 0


class IndexRow(NamedTuple):
    """All that an index says of one sample."""

    id: str
    source: str
    sha256: bytes
    label: int  # A class's index, or NO_CLASS.
    width: int
    height: int
    original_width: int
    original_height: int
    image_length: int
    places: dict[str, Place]  # By the output's name.
    annotations: Values  # What `to_index` gave, for each of `Schema.annotation_features`.
    to_source: bytes = b""  # Read it through `stored_to_source`.
    image_id: int = NO_IMAGE_ID
    crc32c: int | None = None  # Of the stored image. Formats 1 and 2 have none.

    def values(self) -> Values:
        """What the row holds of the sample's columns."""
        return {LABEL_COLUMN: self.label, **self.annotations}


def image_id_in(meta: str) -> int:
    """From a sample's `meta`, as JSON."""
    number = json.loads(meta).get(IMAGE_ID) if IMAGE_ID in meta else None
    return number if type(number) is int and 0 <= number < 2**62 else NO_IMAGE_ID


def place_fields(output_name: str) -> tuple[str, str, str]:
    """The names under which `Index.rows` has a `Place`'s three numbers."""
    return f"{output_name}_offset", f"{output_name}_length", f"{output_name}_image"


def _placed_formats(format_version: int, formats: Sequence[str]) -> Sequence[str]:
    """The outputs for which a row has a place."""
    return layout.DEFAULT_FORMATS if format_version == 1 else formats


@functools.cache
def row_type(format_version: int, formats: tuple[str, ...]) -> np.dtype:
    fields = list(_IMAGE_FIELDS)
    for name in _placed_formats(format_version, formats):
        fields += [(field, "<u8") for field in place_fields(name)]
    # A sample's text is its id, its source file's name and, from format 2 on, its annotations as JSON.
    fields += [("text_offset", "<u8"), ("id_length", "<u4"), ("source_length", "<u4")]
    if format_version > 1:
        fields.append(("annotations_length", "<u4"))
    if format_version > 2:
        fields += _LATER_FIELDS
    return np.dtype(fields)


def row_type_in(head: bytes, shard: Shard) -> np.dtype:
    """That of the index file which starts with these bytes."""
    _, version_digit, _ = HEAD.unpack_from(head)
    return row_type(int(version_digit), tuple(shard.formats))


def stored_to_source(
    row: "IndexRow | SampleLocation", annotations: Values, recipe: Mapping[str, Any]
) -> bytes:
    """A sample's packed `to_source`, whichever format its index has."""
    return row.to_source or upgrade.to_source((row.original_width, row.original_height), annotations, recipe)


class RowParser:
    """Makes `IndexRow`s from rows as plain tuples, such as `rows.item(0)` gives."""

    def __init__(self, dtype: np.dtype) -> None:
        names = dtype.names or ()
        self._text_start = names.index("text_offset")
        self._has_later_fields = TO_SOURCE in names
        first_fields = range(len(_IMAGE_FIELDS), self._text_start, len(Place._fields))
        self._place_starts = {names[start].removesuffix("_offset"): start for start in first_fields}

    def text_span(self, numbers: tuple) -> tuple[int, int]:
        """The offset and the length of a row's part of the text."""
        offset, *lengths = numbers[self._text_start : self._text_start + 4]
        return offset, sum(lengths)

    def parse(self, numbers: tuple, own_text: bytes) -> IndexRow:
        id_end = numbers[self._text_start + 1]
        source_end = id_end + numbers[self._text_start + 2]
        places = {name: Place(*numbers[start : start + 3]) for name, start in self._place_starts.items()}
        annotations = json.loads(own_text[source_end:]) if len(own_text) > source_end else {}
        sample_id, source = own_text[:id_end].decode(), own_text[id_end:source_end].decode()
        later = numbers[-len(_LATER_FIELDS) :] if self._has_later_fields else _IN_PLACE_OF_LATER_FIELDS
        return IndexRow._make(
            (sample_id, source, *numbers[: len(_IMAGE_FIELDS)], places, annotations, *later)
        )


class SampleLocation(NamedTuple):
    """What the reader needs of a row, for one output. It is much quicker to make than an `IndexRow`."""

    shard: int  # Its number in the split.
    id: str
    annotations_json: bytes  # Empty where there are none.
    to_source: bytes  # Read it through `stored_to_source`.
    image_id: int
    crc32c: int | None
    sha256: bytes
    label: int
    width: int
    height: int
    original_width: int
    original_height: int
    image_length: int
    record_offset: int
    record_length: int
    image_offset: int

    def is_of(self, image: bytes) -> bool:
        """Whether these are the bytes that were stored. A CRC finds damage at a tenth of the hash's cost."""
        if self.crc32c is None:
            return hashlib.sha256(image).digest() == self.sha256
        return google_crc32c.value(image) == self.crc32c


class LocationParser(RowParser):
    """Makes `SampleLocation`s from rows as plain tuples."""

    def __init__(self, dtype: np.dtype, output_name: str) -> None:
        super().__init__(dtype)
        names = dtype.names or ()
        copied = ("sha256", "label", *SIZES, "image_length", *place_fields(output_name))
        self._copied_numbers = operator.itemgetter(*map(names.index, copied))
        self._has_annotations = "annotations_length" in names

    def locate(self, shard: int, numbers: tuple, text: bytes, is_own_text: bool = False) -> SampleLocation:
        """`text` is the whole index's, or with `is_own_text` only this row's part of it."""
        start = 0 if is_own_text else numbers[self._text_start]
        id_end = start + numbers[self._text_start + 1]
        annotations = b""
        if self._has_annotations:
            source_length, annotations_length = numbers[self._text_start + 2 : self._text_start + 4]
            annotations_start = id_end + source_length
            annotations = text[annotations_start : annotations_start + annotations_length]
        later = numbers[-len(_LATER_FIELDS) :] if self._has_later_fields else _IN_PLACE_OF_LATER_FIELDS
        return SampleLocation(
            shard, text[start:id_end].decode(), annotations, *later, *self._copied_numbers(numbers)
        )


@dataclass(frozen=True)
class Index:
    rows: np.ndarray  # Of a `row_type`.
    text: bytes

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> IndexRow:
        numbers = self.rows.item(position)
        offset, length = self._parser.text_span(numbers)
        return self._parser.parse(numbers, self.text[offset : offset + length])

    def ids(self) -> list[str]:
        spans = zip(self.rows["text_offset"].tolist(), self.rows["id_length"].tolist())
        return [self.text[start : start + length].decode() for start, length in spans]

    def image_ids(self) -> np.ndarray:
        has_them = IMAGE_ID in (self.rows.dtype.names or ())
        return self.rows[IMAGE_ID].copy() if has_them else np.full(len(self), NO_IMAGE_ID)

    def sources(self) -> list[str]:
        starts = self.rows["text_offset"] + self.rows["id_length"]
        spans = zip(starts.tolist(), self.rows["source_length"].tolist())
        return [self.text[start : start + length].decode() for start, length in spans]

    @functools.cached_property
    def _parser(self) -> RowParser:
        return RowParser(self.rows.dtype)


def encode(rows: Iterable[IndexRow], formats: Sequence[str]) -> bytes:
    """An index file."""
    table = []
    text = bytearray()
    for row in rows:
        numbers = [row.sha256, row.label, row.width, row.height]
        numbers += row.original_width, row.original_height, row.image_length
        for name in formats:
            numbers += row.places.get(name, Place())
        annotations = json.dumps(row.annotations, separators=(",", ":")) if row.annotations else ""
        texts = [row.id.encode(), row.source.encode(), annotations.encode()]
        table.append((*numbers, len(text), *map(len, texts), row.to_source, row.image_id, row.crc32c))
        text += b"".join(texts)
    head = HEAD.pack(_MAGIC, b"%d" % _VERSION, len(table))
    return head + np.array(table, row_type(_VERSION, tuple(formats))).tobytes() + text


def decode(data: bytes, folder: str, shard: Shard) -> Index:
    """A shard's index from its file's bytes, which are checked against the manifest."""
    file = shard.files[layout.INDEX]
    if len(data) >= HEAD.size and hashlib.sha256(data).hexdigest() == file.sha256:
        magic, version_digit, count = HEAD.unpack_from(data)
        if magic == _MAGIC and version_digit.isdigit() and count == shard.num_samples:
            dtype = row_type_in(data, shard)
            text_start = HEAD.size + count * dtype.itemsize
            if text_start <= len(data):
                return Index(np.frombuffer(data, dtype, count, HEAD.size), data[text_start:])
    raise damage(storage.join(folder, file.path), "is damaged: it does not match the manifest")


def load(folder: str, shard: Shard) -> Index:
    return decode(storage.read(storage.join(folder, shard.files[layout.INDEX].path)), folder, shard)
