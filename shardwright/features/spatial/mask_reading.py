"""What a source hands over for `segmentation`, and the rule that tells from a few masks how to read all."""

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shardwright.errors import DataError
from shardwright.features.class_changes import ClassChanges
from shardwright.features.spatial.frames import DrawnOn
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.mask_pixels import MaskPixels, decode_mask, distinct_values, is_blurred
from shardwright.images.recipe import BadImage
from shardwright.storage import Blob

BINARY = MaskReading.of_values({0: "background", 255: "foreground"})

ALL_GROUND = b""
"""As a mask's file: every pixel is 0, whatever size the image has."""

_WAY_OUT_OF_BLUR = (
    "For one object on a background, give --mask-classes a file with the lines `0-127 background` and "
    "`128-255 object`. Otherwise export the masks again as PNG, with no smoothing."
)


class MaskFile(NamedTuple):
    """A sample's value for `segmentation`, until the build has prepared it.

    Example:
        Annotation(Segmentation, MaskFile(blob, reading, "masks/0017.png"))
    """

    file: Blob | bytes  # A blob needs its `stamp`, as an image's does: the cache goes by it.
    reading: MaskReading
    declared_in: str  # The file's name relative to SOURCE. It goes into `rejected.jsonl`.
    drawn_on: DrawnOn | None = None  # As for `pack_objects`.
    class_changes: ClassChanges | None = None

    def as_file(self, declared_in: str = "") -> "MaskFile":
        """As `PreparedMask.as_file`: it is one already."""
        return self


def choose_reading(sampled: Mapping[str, bytes], listed: MaskReading | None = None) -> MaskReading:
    """How a source's masks are to be read: by value, by colour, or as 0 and 255.

    A mask that was not sampled, and does not fit the reading, becomes a reject later in the build.

    Args:
        sampled: The bytes of a dozen or so masks, by their names. Take them evenly from the sorted list.
        listed: The classes, if they are known: from `parse_mask_classes`, `MaskReading.of_values` or
            `MaskReading.of_colours`.

    Returns:
        The reading for each `MaskFile`. Raises `DataError` where there is no right one.

    Example:
        reading = choose_reading({name: storage.read(path) for name, path in some_masks.items()})
    """
    masks = {}
    for name, data in sampled.items():
        with contextlib.suppress(BadImage):  # The build sets it aside, with the reason.
            masks[name] = decode_mask(data)
    if listed and listed.has_ranges:
        return listed
    for name, mask in masks.items():
        if fault := blur_fault(mask, are_classes_listed=listed is not None):
            raise DataError(f"the mask {name} {fault}. {_WAY_OUT_OF_BLUR}")

    palette = _common_palette(masks.values())
    is_colour = palette is None or any(mask.is_colour for mask in masks.values())
    if listed:
        if is_colour and not listed.by_colour:
            raise DataError(
                f"only colours tell the classes apart in masks such as {min(masks)}, and the classes are "
                "listed by value. Give --mask-classes a file with lines of `#RRGGBB name`."
            )
        return listed
    if is_colour:
        return MaskReading(by_colour=True, ignored=())

    values = {value for mask in masks.values() for value in distinct_values(mask.values)}
    if 255 in values and values <= {0, 255}:
        return BINARY
    reading = MaskReading(palette=tuple(sorted((palette or {}).items())))
    if any(255 < value < 65535 for value in values):
        return dataclasses.replace(reading, ignored=(65535,))
    return reading


def blur_fault(mask: MaskPixels, are_classes_listed: bool) -> str | None:
    """Why a mask's values are not all classes. It completes "The mask ..."."""
    if mask.is_jpeg:
        return "is a JPEG, whose compression has changed its values"
    # With a list, a blended value is simply an unknown one.
    if not are_classes_listed and is_blurred(mask.values):
        count = len(distinct_values(mask.values))
        return f"has smoothed edges, so that its {count:,} different values cannot all be classes"
    return None


def palettes_agree(one: Mapping[int, int], other: Mapping[int, int]) -> bool:
    """Whether the two never give an index two colours, nor a colour two indexes."""
    if any(other.get(index, colour) != colour for index, colour in one.items()):
        return False
    # Where a palette repeats a colour, only the index can be the class.
    if any(len(set(palette.values())) < len(palette) for palette in (one, other)):
        return True
    indexes = {colour: index for index, colour in other.items()}
    return all(indexes.get(colour, index) == index for index, colour in one.items())


def _common_palette(masks: Iterable[MaskPixels]) -> dict[int, int] | None:
    """None if files order their palettes differently, so that an index means nothing."""
    common: dict[int, int] = {}
    for mask in masks:
        used = mask.used_palette()
        if not palettes_agree(used, common):
            return None
        common |= used
    return common
