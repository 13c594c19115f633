"""TIFF: what makes the picture stays where it lies, so that its offsets hold. All else becomes zeros."""

from PIL import TiffImagePlugin as tags

from shardwright.images.recipe import BadImage
from shardwright.images.tiff_pages import TiffFile, TiffPage

_OF_THE_PICTURE = frozenset(
    {
        *(254, 255, 256, 257, 274, 282, 283, 296, 297),  # The page's kind, size, orientation and resolution.
        *(258, 277, 280, 281, 284, 338, 339, 340, 341, 32995, 32996, 32997, 32998, 42113),  # Its samples.
        *(259, 266, 292, 293, 317, 347, 50674),  # Their compression.
        *(273, 278, 279, 322, 323, 324, 325),  # Strips and tiles.
        *(262, 290, 291, 301, 318, 319, 320, 332, 334, 336, 342, 529, 530, 531, 532, 34675),  # Colours.
    }
)
_OLD_JPEG = 6  # A compression that keeps its tables outside the strips.
_DNG_VERSION = 50706
_PIXEL_TAGS = ((tags.STRIPOFFSETS, tags.STRIPBYTECOUNTS), (tags.TILEOFFSETS, tags.TILEBYTECOUNTS))


def stripped(data: bytes) -> bytes:
    file = TiffFile(data)
    first, *others = file.pages
    if _DNG_VERSION in first.entries or (tags.SUBIFD in first.entries and file.is_thumbnail(first)):
        raise BadImage("a camera's raw file")
    pages = [first, *(page for page in others if not file.is_thumbnail(page))]

    header = data[: file.first_pointer_offset] + file.pointer.pack(first.start)
    parts = [(0, header)]
    for page, next_start in zip(pages, [*(page.start for page in pages[1:]), 0]):
        entries = [entry for tag, entry in page.entries.items() if tag in _OF_THE_PICTURE]
        places = [*_pixel_places(file, page), *(e.value_place for e in entries if not e.holds_its_value)]
        if any(place.stop > len(data) for place in places):
            raise BadImage("truncated TIFF: the file ends before the image does")
        parts += [(place.start, data[place]) for place in places]
        listed = b"".join(data[entry.place] for entry in entries)
        parts.append(
            (page.start, file.entry_count.pack(len(entries)) + listed + file.pointer.pack(next_start))
        )

    bare = bytearray(max(start + len(part) for start, part in parts))
    for start, part in parts:
        bare[start : start + len(part)] = part
    # Zeros at the end are a writer's padding.
    return data if data.startswith(bare) and not any(data[len(bare) :]) else bytes(bare)


def _pixel_places(file: TiffFile, page: TiffPage) -> list[slice]:
    if file.integers(page, tags.COMPRESSION) == (_OLD_JPEG,):
        raise BadImage("a TIFF with the old JPEG compression")
    for offsets_tag, lengths_tag in _PIXEL_TAGS:
        offsets, lengths = file.integers(page, offsets_tag), file.integers(page, lengths_tag)
        if any(lengths) and len(offsets) == len(lengths):
            return [slice(offset, offset + length) for offset, length in zip(offsets, lengths)]
    raise BadImage("a TIFF that does not say where its pixels lie")
