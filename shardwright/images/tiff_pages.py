"""A TIFF's directories as they lie in the file, whether or not Pillow can read their pixels."""

import struct
from typing import NamedTuple

from PIL import TiffImagePlugin as tags

from shardwright.geometry import SizeWH
from shardwright.images.header import ORIENTATION_TAG, valid_orientation
from shardwright.images.recipe import BadImage

MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUBFILE_TYPE = 254
_REDUCED, _MASK = 1, 4  # Bits of that tag.
_INTEGER_FORMATS = {1: "B", 3: "H", 4: "I", 13: "I", 16: "Q", 18: "Q"}
_TYPES_OF_SIZE = {1: (1, 2, 6, 7), 2: (3, 8), 4: (4, 9, 11, 13), 8: (5, 10, 12, 16, 17, 18)}
_TYPE_SIZES = {kind: size for size, kinds in _TYPES_OF_SIZE.items() for kind in kinds}


class TiffEntry(NamedTuple):
    place: slice  # Of the entry itself.
    value_place: slice
    kind: int
    length: int  # In values.

    @property
    def holds_its_value(self) -> bool:
        return bool(self.place.start <= self.value_place.start < self.place.stop)


class TiffPage(NamedTuple):
    start: int
    entries: dict[int, TiffEntry]  # By tag.


class TiffFile:
    """Raises `BadImage` where a directory lies outside the file."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        order = "<" if data.startswith(b"II") else ">"
        is_big = b"+" in data[2:4]
        self._order = order
        self.pointer = struct.Struct(order + ("Q" if is_big else "I"))
        self.entry_count = struct.Struct(order + ("Q" if is_big else "H"))
        self._entry = struct.Struct(order + ("HHQQ" if is_big else "HHII"))
        self.first_pointer_offset = 8 if is_big else 4
        try:
            self.pages = self._read_pages()
        except (struct.error, OverflowError) as error:
            raise BadImage("damaged TIFF: a directory lies outside the file") from error

    def integers(self, page: TiffPage, tag: int) -> tuple[int, ...]:
        """Empty where the page lacks the tag, or its values are no integers in the file."""
        entry = page.entries.get(tag)
        if entry is None or entry.kind not in _INTEGER_FORMATS or entry.value_place.stop > len(self.data):
            return ()
        layout = f"{self._order}{entry.length}{_INTEGER_FORMATS[entry.kind]}"
        return struct.unpack(layout, self.data[entry.value_place])

    def size_of(self, page: TiffPage) -> SizeWH:
        return sum(self.integers(page, tags.IMAGEWIDTH)), sum(self.integers(page, tags.IMAGELENGTH))

    def orientation(self) -> int:
        return valid_orientation(sum(self.integers(self.pages[0], ORIENTATION_TAG)))

    def is_thumbnail(self, page: TiffPage) -> bool:
        has_pixels = tags.STRIPOFFSETS in page.entries or tags.TILEOFFSETS in page.entries
        return not has_pixels or bool(sum(self.integers(page, _SUBFILE_TYPE)) & _REDUCED)

    def stack_depth(self) -> int:
        """The number of pages that are pictures of the first one's size."""
        first, *others = self.pages
        return 1 + sum(
            self.size_of(page) == self.size_of(first)
            and not sum(self.integers(page, _SUBFILE_TYPE)) & (_REDUCED | _MASK)
            for page in others
        )

    def _read_pages(self) -> list[TiffPage]:
        pages: dict[int, TiffPage] = {}
        [start] = self.pointer.unpack_from(self.data, self.first_pointer_offset)
        # Some writers leave junk in the last page's pointer.
        while not pages or (0 < start < len(self.data) and start not in pages):
            [count] = self.entry_count.unpack_from(self.data, start)
            first = start + self.entry_count.size
            end = first + count * self._entry.size
            pages[start] = TiffPage(start, dict(map(self._read_entry, range(first, end, self._entry.size))))
            [start] = self.pointer.unpack_from(self.data, end)
        return list(pages.values())

    def _read_entry(self, start: int) -> tuple[int, TiffEntry]:
        tag, kind, length, value_start = self._entry.unpack_from(self.data, start)
        end = start + self._entry.size
        size = length * _TYPE_SIZES.get(kind, 0)
        if size <= self.pointer.size:
            value_start = end - self.pointer.size
        return tag, TiffEntry(slice(start, end), slice(value_start, value_start + size), kind, length)


def refuse_stack(data: bytes) -> None:
    """Raises `BadImage` for a TIFF of which one page would stand for several."""
    if not data.startswith(MAGICS):
        return
    try:
        depth = TiffFile(data).stack_depth()
    except BadImage:  # The decoder judges the first page, and says what is wrong with it.
        return
    if depth > 1:
        raise BadImage(
            f"a TIFF stack of {depth:,} pages: save each as an image, "
            "or build with --first-frame to take the first"
        )
