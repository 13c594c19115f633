"""A class mask on its way into a dataset: checked, moved with its image, and held as a PNG of one channel.

The dataset's class indexes are known only at the end. Until then a mask's pixels are *codes*, which are
chosen to be those indexes wherever that can be foreseen, so that the PNG is seldom made twice.
"""

import dataclasses
import functools
import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shardwright.errors import BadAnnotation
from shardwright.features.column import ignore_value, mask_type
from shardwright.features.spatial.frames import DrawnOn, ImageFacts, choose_frame, frame_proven_by, size_text
from shardwright.features.spatial.mask_classes import IGNORE, MaskReading
from shardwright.features.spatial.mask_pixels import (
    MaskPixels,
    decode_mask,
    distinct_values,
    encode_png,
    runs_of,
)
from shardwright.features.spatial.mask_reading import MaskFile, blur_fault, palettes_agree
from shardwright.features.spatial.moving import move_mask
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.geometry import SizeWH, Turn, View
from shardwright.images.recipe import BadImage
from shardwright.storage import Blob

MOST_FOUND_COLOURS = 255
_IGNORED_UNASKED = 'masks have the value {}, which was stored as "ignore"; --mask-classes can make it a class'


@dataclass(frozen=True)
class PreparedMask:
    """A sample's value for `segmentation`. Two are equal if they give each pixel the same class."""

    size_wh: SizeWH
    classes: tuple[str, ...]  # Those that some pixel has, sorted as text.
    pixel_counts: tuple[int, ...]  # Of each.
    content_hash: str  # It goes by the classes' names, whatever their indexes.

    codes: tuple[int, ...] = field(default=(), compare=False)  # Of each class, in the PNG.
    png: Blob | bytes | None = field(default=None, compare=False)  # None where every pixel is ignored.
    png_sha256: str = field(default="", compare=False)
    listed: tuple[str, ...] = field(
        default=(), compare=False
    )  # All of the source's classes, if it has a list.
    found: tuple[str, ...] = field(default=(), compare=False)  # If not, those that it had before a resize.
    proven_frame: DrawnOn | None = field(default=None, compare=False)  # By the size of its file.

    def spooled(self, spool: AnnotationSpool) -> "PreparedMask":
        """The same, with its PNG in the spool."""
        return dataclasses.replace(self, png=spool.add(self.png)) if isinstance(self.png, bytes) else self

    def as_file(self, declared_in: str = "of a built dataset") -> MaskFile:
        """For a mask from a built dataset, which is now the source of another."""
        file = self.png or blank_png(self.size_wh, len(self.listed))
        if isinstance(file, Blob):
            file = file._replace(stamp=self.png_sha256)
        return MaskFile(file, _reading_of(self.listed), declared_in, "upright")


class CodedMask(NamedTuple):
    """A source's mask, whole and not yet moved."""

    values: np.ndarray
    names: dict[int, str]  # By code.
    ignore: int
    found: tuple[str, ...]
    drawn_on: DrawnOn | None


def read_mask(data: bytes, mask: MaskFile, warnings: Counter[str]) -> CodedMask:
    """Raises `BadAnnotation`."""
    reading = mask.reading
    try:
        pixels = decode_mask(data)
        values = _values_of(pixels, reading)
        names = _names_of(distinct_values(values), reading, warnings)
    except BadImage as error:
        raise BadAnnotation(f"the mask {mask.declared_in}: {error}") from error

    drawn_on = mask.drawn_on
    if pixels.orientation != 1:
        values = move_mask(values, View.of(pixels.size_wh).turned(Turn.from_exif(pixels.orientation)), fill=0)
        drawn_on = "upright"

    codes = _codes_of(names, reading)
    num_codes = len(reading.classes) or max(codes.values(), default=0) + 1
    ignore = ignore_value(num_codes)
    found = () if reading.classes else tuple(codes)
    if changes := mask.class_changes:
        new_names = {name: changes.new_name(name) or IGNORE for name in codes}
        names = {value: new_names.get(name, IGNORE) for value, name in names.items()}
        codes = {new_names[name]: code for name, code in codes.items()}
        codes.pop(IGNORE, None)
    code_of_each = np.array([codes.get(name, ignore) for name in names.values()], mask_type(num_codes))
    runs = runs_of(values)
    coded = np.repeat(code_of_each[np.searchsorted(list(names), runs.values)], runs.lengths)
    names = {code: name for name, code in codes.items()}
    return CodedMask(coded.reshape(values.shape), names, ignore, found, drawn_on)


def mask_in_view(coded: CodedMask, mask: MaskFile, image: ImageFacts, warnings: Counter[str]) -> PreparedMask:
    """The dataset's mask. Raises `BadAnnotation`."""
    height, width = coded.values.shape
    frame = choose_frame(image, (width, height), coded.drawn_on, warnings)
    if frame is None or frame.size_wh != (width, height) or width * height != np.prod(image.upright_wh):
        raise BadAnnotation(
            f"the mask {mask.declared_in} is {width}x{height}, and its image is {size_text(image.upright_wh)}"
        )
    moved = move_mask(coded.values, frame.view, fill=coded.ignore)
    described = describe_mask(moved, coded.names)
    if coded.drawn_on is None:
        described = dataclasses.replace(described, proven_frame=frame_proven_by((width, height), image))
    return with_png(described, encode_png(moved), mask.reading.classes, coded.found)


def describe_mask(coded: np.ndarray, names: Mapping[int, str]) -> PreparedMask:
    """All of a prepared mask but its file. A code that `names` lacks is ignored."""
    runs = runs_of(coded)
    present, run_numbers = np.unique(runs.values, return_inverse=True)
    counts = dict(zip(present.tolist(), np.bincount(run_numbers, runs.lengths).tolist()))
    codes = sorted(counts.keys() & names.keys(), key=names.__getitem__)
    classes = tuple(names[code] for code in codes)

    ranks = {code: rank for rank, code in enumerate(codes)}
    rank_of_each = np.array([ranks.get(code, -1) for code in counts], "<i4")
    digest = hashlib.sha256(json.dumps([coded.shape, classes]).encode())
    digest.update(rank_of_each[run_numbers].tobytes() + runs.lengths.astype("<i4").tobytes())
    height, width = coded.shape
    pixel_counts = tuple(int(counts[code]) for code in codes)
    return PreparedMask((width, height), classes, pixel_counts, digest.hexdigest()[:32], tuple(codes))


def with_png(mask: PreparedMask, png: bytes, listed: tuple[str, ...], found: tuple[str, ...]) -> PreparedMask:
    sha256 = hashlib.sha256(png).hexdigest()
    return dataclasses.replace(mask, png=png, png_sha256=sha256, listed=listed, found=found)


@functools.lru_cache(maxsize=256)
def blank_mask(size_wh: SizeWH) -> PreparedMask:
    """For an image that has no mask: every pixel is ignored."""
    width, height = size_wh
    return describe_mask(np.zeros((height, width), np.uint8), {})


@functools.lru_cache(maxsize=256)
def blank_png(size_wh: SizeWH, num_classes: int) -> bytes:
    width, height = size_wh
    return encode_png(np.full((height, width), ignore_value(num_classes), mask_type(num_classes)))


@functools.lru_cache(maxsize=8)
def _reading_of(classes: tuple[str, ...]) -> MaskReading:
    return MaskReading(names=tuple(enumerate(classes)))


def _values_of(pixels: MaskPixels, reading: MaskReading) -> np.ndarray:
    if not reading.has_ranges and (fault := blur_fault(pixels, are_classes_listed=bool(reading.names))):
        raise BadImage(f"it {fault}")
    if reading.by_colour:
        return pixels.colours()
    if pixels.is_colour:
        raise BadImage("it is in colour, and the masks are read by value")
    if reading.palette and not palettes_agree(pixels.used_palette(), dict(reading.palette)):
        raise BadImage("its palette is in another order than the others'; list the colours in --mask-classes")
    return pixels.values


def _names_of(values: list[int], reading: MaskReading, warnings: Counter[str]) -> dict[int, str]:
    """The class of each value, or IGNORE."""
    if reading.by_colour and not reading.names and len(values) > MOST_FOUND_COLOURS:
        raise BadImage(f"it has {len(values):,} colours, which cannot all be classes")
    listed = dict(reading.names)
    names = {}
    for value in values:
        if value in listed:
            names[value] = listed[value]
        elif value in reading.ignored:
            names[value] = IGNORE
            if not listed:
                warnings[_IGNORED_UNASKED.format(value)] += 1
        elif listed:
            kind = "colour" if reading.by_colour else "value"
            raise BadImage(f"it has the {kind} {reading.value_text(value)}, which is not among the classes")
        else:
            names[value] = reading.value_text(value)
    return names


def _codes_of(names: dict[int, str], reading: MaskReading) -> dict[str, int]:
    present = {name: value for value, name in names.items() if name != IGNORE}
    if reading.classes:
        return {name: reading.classes.index(name) for name in present}
    if reading.by_colour:
        return {name: code for code, name in enumerate(present)}
    return present
