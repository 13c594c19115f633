"""The ways of writing a box as four numbers, which `--box-format` names."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.errors import BadRow
from shardwright.sources.fields.roles import field_key
from shardwright.text import shorten

FORMATS = {
    "xyxy": "left, top, right and bottom, in pixels",
    "xywh": "left, top, width and height, in pixels",
    "cxcywh": "the centre, width and height, in pixels",
    "rel_xyxy": "left, top, right and bottom, as fractions of the image",
    "rel_xywh": "left, top, width and height, as fractions of the image",
    "rel_cxcywh": "the centre, width and height, as fractions of the image",
    "rel_yxyx": "top, left, bottom and right, as fractions of the image",
}

_CORNERS = [
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("left", "top", "right", "bottom"),
]
_SIZES = [("w", "h"), ("width", "height")]
_ORIGINS = [("x", "y"), ("xmin", "ymin"), ("left", "top")]
_CENTRES = [("x", "y"), ("cx", "cy"), ("xcenter", "ycenter"), ("centerx", "centery")]
_KEYS = {
    "xyxy": _CORNERS,
    "yxyx": [(top, left, bottom, right) for left, top, right, bottom in _CORNERS],
    "xywh": [(*origin, *size) for origin in _ORIGINS for size in _SIZES],
    "cxcywh": [(*centre, *size) for centre in _CENTRES for size in _SIZES],
}
_LARGEST_FRACTION = 1.5  # A box may pass the edge a little.


def is_relative(box_format: str) -> bool:
    return box_format.startswith("rel_")


def coordinate_fields(fields: Mapping[str, Any], box_format: str) -> list[str]:
    """The four fields that are named as this format's numbers, in its order. Empty if there are none."""
    spellings = {field_key(field): field for field in fields}
    for keys in _KEYS[box_format.removeprefix("rel_")]:
        if all(key in spellings for key in keys):
            return [spellings[key] for key in keys]
    return []


def four_numbers(box: Any, box_format: str) -> list[float]:
    """A box that is a list, or an object with a field for each number. Raises BadRow."""
    values = [box[field] for field in coordinate_fields(box, box_format)] if isinstance(box, dict) else box
    try:
        if isinstance(values, list) and len(values) == 4:
            return [float(value.replace(",", ".") if isinstance(value, str) else value) for value in values]
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadRow(f"has the box {shorten(repr(box))}, where the four numbers of {box_format} should be")


def to_xyxy(numbers: Sequence[float], box_format: str) -> list[float]:
    order = box_format.removeprefix("rel_")
    if order == "xyxy":
        return list(numbers)
    if order == "yxyx":
        top, left, bottom, right = numbers
        return [left, top, right, bottom]
    x, y, width, height = numbers
    if order == "cxcywh":
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return [x, y, x + width, y + height]


def turned_corners(box_xyxy: Sequence[float], degrees: Any) -> list[float] | None:
    """Those of a box that CVAT turned clockwise about its centre, or None for no turn. Raises ValueError."""
    try:
        angle = math.radians(float(degrees))
        cosine, sine = math.cos(angle), math.sin(angle)
    except (TypeError, ValueError):
        raise ValueError(f"the rotation is {shorten(repr(degrees))}, where degrees should be") from None
    left, top, right, bottom = box_xyxy
    x, y = (left + right) / 2, (top + bottom) / 2
    offsets = [(left - x, top - y), (right - x, top - y), (right - x, bottom - y), (left - x, bottom - y)]
    points = [(x + dx * cosine - dy * sine, y + dx * sine + dy * cosine) for dx, dy in offsets]
    # Sines differ between machines in their last digits, which must not reach the digest.
    return [round(number, 3) for point in points for number in point] if angle else None


def possible_formats(boxes: Sequence[Any]) -> list[str]:
    """The formats in which nearly all of these boxes make sense."""
    return [box_format for box_format in FORMATS if _make_sense(boxes, box_format)]


def _make_sense(boxes: Sequence[Any], box_format: str) -> bool:
    num_sound = num_fractions = 0
    for box in boxes:
        try:
            numbers = four_numbers(box, box_format)
        except BadRow:
            continue
        left, top, right, bottom = to_xyxy(numbers, box_format)
        num_sound += left <= right and top <= bottom
        num_fractions += max(numbers) <= _LARGEST_FRACTION
    are_fractions = num_fractions >= 0.9 * len(boxes)
    return num_sound >= 0.9 * len(boxes) and are_fractions == is_relative(box_format)
