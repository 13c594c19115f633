"""The bulky part of an image's objects: instance masks and further fields, as one run of bytes.

It is a line of JSON with an entry for each object, and then all the polygons' numbers as float64.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import orjson

from shardwright.features.spatial.moving import draw_masks, picture_corners
from shardwright.features.spatial.rle import Rle, mask_edges, to_rle
from shardwright.geometry import NO_PADDING, View

# Nearer to 0, JSON writers use exponents, and each in its own way. No mask shows so small a step.
_LEAST_COORDINATE = 0.001


class ObjectDetails(NamedTuple):
    mask: Rle | list[list[float]]  # An RLE, or any number of polygons.
    fields: str  # A JSON object's text, or "".


class DetailTexts(NamedTuple):
    """Each as JSON, for each object."""

    masks: list[str]
    fields: list[str]


def pack_details(objects: Iterable[ObjectDetails]) -> bytes:
    entries: list[list[object]] = []
    numbers = array("d")
    for mask, fields in objects:
        if isinstance(mask, dict):
            entries.append([mask, fields])
            continue
        entries.append([[len(polygon) for polygon in mask], fields])
        for polygon in mask:
            numbers.fromlist(polygon)
    return orjson.dumps(entries) + b"\n" + numbers.tobytes()


def unpack_details(
    data: bytes, positions: Sequence[int], scale_xy: tuple[int, int], view: View | None
) -> DetailTexts:
    """The details of the objects at these positions. Polygons are scaled, and masks follow the view."""
    head, _, packed_numbers = data.partition(b"\n")
    numbers = _moved_numbers(np.frombuffer(packed_numbers), scale_xy, view)
    objects = []
    start = 0
    for mask_or_lengths, fields in orjson.loads(head):
        mask = mask_or_lengths
        if isinstance(mask_or_lengths, list):
            mask = []
            for length in mask_or_lengths:
                mask.append(numbers[start : start + length])
                start += length
        objects.append(ObjectDetails(mask, fields))

    texts = DetailTexts([], [])
    for position in positions:
        mask, fields = objects[position]
        if isinstance(mask, dict) and view:
            mask = _moved_rle(mask, view)
        texts.masks.append(orjson.dumps(mask, option=orjson.OPT_SERIALIZE_NUMPY).decode())
        texts.fields.append(fields or "{}")
    return texts


def _moved_numbers(numbers: np.ndarray, scale_xy: tuple[int, int], view: View | None) -> np.ndarray:
    points = numbers.reshape(-1, 2)
    if scale_xy != (1, 1):
        points = points * scale_xy
    if view:
        points = view.map_points(points)
        if view.padding != NO_PADDING:
            points = points.clip(*picture_corners(view))  # A point past the edge would mark the padding.
        if not view.is_plain_crop:
            points = points.astype(np.float32)  # Half the digits, and still a thousandth of a pixel.
    numbers = points.flatten()
    numbers[np.abs(numbers) < _LEAST_COORDINATE] = 0
    return numbers


def _moved_rle(rle: Rle, view: View) -> Rle:
    height, width = rle["size"]
    if view == View.of((width, height)):
        return rle
    [moved] = draw_masks(mask_edges([rle], (width, height)), view)
    return to_rle(moved)
