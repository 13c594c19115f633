"""labelme's shapes, as objects. Those with one label and one `group_id` are parts of one object."""

import base64
import io
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from shardwright.errors import BadAnnotation
from shardwright.features.spatial.moving import draw_masks
from shardwright.features.spatial.rle import Rle, mask_edges, to_rle
from shardwright.features.spatial.rows import ObjectRow
from shardwright.geometry import SizeWH, View
from shardwright.limits import MAX_PIXELS
from shardwright.text import shorten

POINTS_ALONE = "object"
"""The class of an object that has only points."""

_NO_CLASS = "__ignore__"
_ROTATED = ("rotation", "oriented_rectangle")
_AREAS = (*_ROTATED, "polygon", "rectangle", "circle", "mask")
_POINT_COUNTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,), "point": (1,)}
_KEPT_FIELDS = ("group_id", "description", "flags", "score", "difficult", "attributes")
_CIRCLE_CORNERS = 64
_FARTHEST = 1e7
_VISIBLE = 2


class Shape(NamedTuple):
    type: str
    label: str
    group: str | None
    points: list[tuple[float, float]]
    raw: dict[str, Any]


class ReadShapes(NamedTuple):
    rows: list[ObjectRow]
    others: list[dict[str, Any]]  # The shapes that are part of no object, as the file has them.


def read_shapes(
    raw_shapes: Sequence[Any], size_wh: SizeWH | None, keypoint_names: Sequence[str], declared_in: str
) -> ReadShapes:
    """One file's shapes. `keypoint_names` are the labels of the dataset's points. Raises BadAnnotation."""
    parts: dict[Any, list[Shape]] = defaultdict(list)
    points: dict[str | None, list[Shape]] = defaultdict(list)
    others = []
    for number, raw in enumerate(raw_shapes, 1):
        try:
            shape = _checked(raw)
        except ValueError as error:
            raise BadAnnotation(f"{declared_in}, shape {number}: {error}") from None
        if shape.label == _NO_CLASS:
            others.append(raw)
        elif shape.type in _AREAS:
            parts[number if shape.group is None else (shape.label, shape.group)].append(shape)
        elif shape.type == "point" and shape.label in keypoint_names:
            points[shape.group].append(shape)
        else:
            others.append(raw)

    rows = []
    objects_in_group = Counter(shapes[0].group for shapes in parts.values())
    for shapes in parts.values():
        first = shapes[0]
        try:
            row = _object_of(shapes, size_wh)
        except ValueError as error:
            raise BadAnnotation(f"{declared_in}, a {shorten(first.label)!r} shape: {error}") from None
        if objects_in_group[first.group] == 1 and _are_one_set(points.get(first.group, [])):
            row = row._replace(keypoints=_keypoints(points.pop(first.group), keypoint_names))
        rows.append(row)
    for group, shapes in points.items():
        if len(shapes) > 1 and _are_one_set(shapes) and not objects_in_group[group]:
            rows.append(ObjectRow(POINTS_ALONE, keypoints=_keypoints(shapes, keypoint_names)))
        else:
            others += [shape.raw for shape in shapes]
    return ReadShapes(rows, others)


def point_labels(raw_shapes: Sequence[Any]) -> list[str]:
    shapes = (raw for raw in raw_shapes if isinstance(raw, dict) and raw.get("shape_type") == "point")
    return [str(raw.get("label")) for raw in shapes]


def _checked(raw: Any) -> Shape:
    if not isinstance(raw, dict) or not isinstance(raw.get("label"), str | int) or raw["label"] == "":
        raise ValueError("it has no label")
    try:
        points = [(float(x), float(y)) for x, y in raw["points"]]
    except (KeyError, TypeError, ValueError, OverflowError):
        points = []
    if not points or not all(math.hypot(x, y) < _FARTHEST for x, y in points):
        raise ValueError(
            f"its points are {shorten(repr(raw.get('points')))}, where pairs of x and y should be"
        )
    shape_type = str(raw.get("shape_type") or "polygon")  # The first versions had no other.
    if len(points) not in _POINT_COUNTS.get(shape_type, (len(points),)):
        raise ValueError(f"a {shape_type} cannot have {len(points)} points")
    group = raw.get("group_id")
    return Shape(shape_type, str(raw["label"]), None if group is None else str(group), points, raw)


def _object_of(shapes: list[Shape], size_wh: SizeWH | None) -> ObjectRow:
    first = shapes[0]
    fields = {name: first.raw[name] for name in _KEPT_FIELDS if first.raw.get(name) not in (None, "", {})}
    if len(shapes) == 1 and first.type == "rectangle":
        return ObjectRow(first.label, _box_around(first.points), fields=fields)
    if len(shapes) == 1 and first.type in _ROTATED and len(first.points) == 4:
        return ObjectRow(first.label, mask=[_outline(first)], corners=_outline(first), fields=fields)
    polygons = [_outline(shape) for shape in shapes if shape.type != "mask"]
    painted = [shape for shape in shapes if shape.type == "mask"]
    return ObjectRow(
        first.label, mask=_merged(painted, polygons, size_wh) if painted else polygons, fields=fields
    )


def _box_around(points: list[tuple[float, float]]) -> tuple[float, float, float, float]:
    """Corners come in the order in which they were dragged."""
    xs, ys = zip(*points)
    return min(xs), min(ys), max(xs), max(ys)


def _outline(shape: Shape) -> list[float]:
    points = shape.points
    if shape.type == "rectangle":
        left, top, right, bottom = _box_around(points)
        points = [(left, top), (right, top), (right, bottom), (left, bottom)]
    elif shape.type == "circle":
        (x, y), on_rim = points
        radius = math.dist((x, y), on_rim)
        angles = (math.tau * step / _CIRCLE_CORNERS for step in range(_CIRCLE_CORNERS))
        # Sines differ between machines in their last digits, which must not reach the digest.
        points = [(round(x + radius * math.cos(a), 3), round(y + radius * math.sin(a), 3)) for a in angles]
    return [number for point in points for number in point]


def _merged(painted: list[Shape], polygons: list[list[float]], size_wh: SizeWH | None) -> Rle:
    """Each painted shape is a PNG that covers its box."""
    if size_wh is None or not 0 < math.prod(size_wh) <= MAX_PIXELS or min(size_wh) < 0:
        raise ValueError("a mask needs the file's imageWidth and imageHeight")
    if any(abs(number) > 2 * max(size_wh) for polygon in polygons for number in polygon):
        raise ValueError("a polygon reaches far outside the image")
    edges = mask_edges([[polygon for polygon in polygons if len(polygon) >= 6]], size_wh)
    [drawn] = draw_masks(edges, View.of(size_wh))
    whole = Image.fromarray(drawn)
    for shape in painted:
        left, top, _, _ = _box_around(shape.points)
        whole.paste(1, (int(left), int(top)), _patch(shape.raw, size_wh))
    return to_rle(np.asarray(whole))


def _patch(raw: Mapping[str, Any], size_wh: SizeWH) -> Image.Image:
    try:
        with Image.open(io.BytesIO(base64.b64decode(raw["mask"])), formats=["PNG"]) as image:
            if max(image.size) <= max(size_wh) + 1:
                return Image.fromarray(np.asarray(image.convert("L")) > 0)
    except (KeyError, TypeError, ValueError, OSError, SyntaxError, Image.DecompressionBombError):
        pass
    raise ValueError("its mask is not a PNG in base64 that fits in the image")


def _are_one_set(points: list[Shape]) -> bool:
    """Whether they can be one object's keypoints: there are some, and no name comes twice."""
    return 0 < len(points) == len({point.label for point in points})


def _keypoints(points: list[Shape], names: Sequence[str]) -> list[float]:
    found = {point.label: (*point.points[0], _VISIBLE) for point in points}
    return [number for name in names for number in found.get(name, (0, 0, 0))]
