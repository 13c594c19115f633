"""Coordinates in `meta` or in a target, where nothing moves them with their image."""

import ast
import functools
import itertools
import json
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from shardwright.dataset.sample import Sample
from shardwright.errors import DataError
from shardwright.features.meta import Meta
from shardwright.features.objects import Objects
from shardwright.features.spatial.frames import ImageFacts
from shardwright.text import printable, shorten

SHAPES = "shapes"

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_BOX = re.compile(r"(b|bnd|bounding)?box(es)?|[xy](min|max)|rect(angle)?s?|rois?|xywh|xyxy")
_SHAPE = re.compile(
    r"keypoints?|kpts?|kps?|landmarks?|joints|poly(gon|line)?s?|points?|pts|contours?|vertices|corners|quads?"
    r"|segmentations?|rle|encodedpixels|centroids?"
)
# These mean coordinates only where they hold a list of numbers that lie in the image.
_MAYBE_A_SHAPE = re.compile(
    r"coord(inate)?s?|cent(er|re)s?|positions?|xy|regions?|lines?|shapes|circles?|ellipses?|outlines?"
    r"|faces?|objects|annotations|detections|nose|eyes?|mouth"
)
_NOT_OF_THE_PICTURE = re.compile(
    r"exif|gps|geo\w*|lat|latitude|lon|lng|longitude|world|resolution|res|dpi|dimension|dim|size|scale|spacing"
    r"|num|count|ids?|scores?|conf|confidences?|labels|classes"
)
_AXIS = re.compile(r"(?P<before>c?)(?P<axis>[xyz])(?P<after>min|max|c|s|cent(er|re)|pos|coord)?")
_SIDES = {"left": "x", "top": "y"}
_EXTENT = re.compile(r"[0-9]+|w|h|width|height|left|top|right|bottom")
_NUMBER = re.compile(r"-?[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?")
_ONLY_NUMBERS = re.compile(r"((MULTI)?(POLYGON|POINT|LINESTRING))?[-+0-9.eE\s,;|:()\[\]]*")
_VISIBLE = 2  # A keypoint's third number, which is no coordinate.

_LEFT_IN_META = (
    "images were resized or turned, and their further field {} is still in the source's coordinates; "
    "the reader's `to_source` leads there"
)


class FieldName(NamedTuple):
    """What a field's name says of its value."""

    is_box: bool = False
    is_shape: bool = False
    may_be_shape: bool = False
    is_extent: bool = False  # It ends as a part of a box or a list does: `bbox_w`, `points_3`.
    is_other: bool = False  # It speaks of something else, as `geo_bbox` and `x_resolution` do.
    axis: str = ""
    point: str = ""  # The name without its axis, which `nose_x` and `nose_y` share.


def with_coordinates_checked(
    sample: Sample, image: ImageFacts, kept: Collection[str], has_objects_field: bool, warnings: Counter[str]
) -> Sample:
    """With those moved that can be. Raises `DataError` for others."""
    objects_were_read = Objects in dict(sample.annotations) and not has_objects_field
    if objects_were_read and SHAPES not in kept and (moved := _with_shapes_moved(sample, image)):
        sample, kept = moved, (*kept, SHAPES)
    check_coordinates(sample, image, kept, objects_were_read, warnings)
    return sample


def check_coordinates(
    sample: Sample, image: ImageFacts, kept: Collection[str], objects_were_read: bool, warnings: Counter[str]
) -> None:
    """Raises `DataError` where the image's change leaves coordinates behind in a field that is not `kept`.

    `objects_were_read` is for a format with objects of its own, which has no flag to read any more of them.
    """
    if image.is_unchanged:
        return
    for feature, value in sample.annotations:
        if names := _left_behind(feature.unmoved_fields(value), image, kept, needs_both_axes=False):
            raise DataError(
                f"{_fault(sample, f'the {feature.name}', names)}\n"
                f"To store the numbers as they are, add --keep-field {_listed(names)}"
            )
    names = _left_behind(json.loads(sample.meta), image, kept, needs_both_axes=True) if sample.meta else []
    if names and objects_were_read:
        warnings.update(_LEFT_IN_META.format(printable(shorten(name))) for name in names)
    elif names:
        raise DataError(
            f"{_fault(sample, 'the field', names)}\n{_how_to_move(json.loads(sample.meta), names)}\n"
            f"To store them as they are, add --keep-field {_listed(names)}"
        )


def _with_shapes_moved(sample: Sample, image: ImageFacts) -> Sample | None:
    """labelme's lines and loose points are `shapes` in `meta`. None if there are none to move."""
    if image.is_unchanged or SHAPES not in sample.meta:
        return None
    fields = json.loads(sample.meta)
    try:
        for shape in fields[SHAPES]:
            points = image.upright_view.map_points(np.array(shape["points"], float))
            shape["points"] = points.round(3).tolist()
    except (LookupError, TypeError, ValueError):
        return None  # Another tool's field of that name is checked as any other is.
    return sample._replace(meta=Meta.parse(fields))


def _fault(sample: Sample, holder: str, names: list[str]) -> str:
    return (
        f"{sample.source} is resized or turned, and the coordinates in {holder} "
        f"{printable(shorten(', '.join(names), 200))} would no longer fit it. Nothing was published."
    )


def _listed(names: list[str]) -> str:
    return printable(shlex.quote(",".join(names)))


def _how_to_move(fields: Mapping[str, Any], names: list[str]) -> str:
    boxes = [name for name in names if any(_read_name(key).is_box for key in _keys({name: fields[name]}))]
    corners = [name for name in boxes if _read_name(name).axis]
    if len(corners) == 4:
        corners.sort(key=lambda name: ("max" in name.lower() or "2" in name, name.lower()))
        return f"To move them with the image, add --objects-field {_listed(corners)}"
    if boxes and not corners:
        return f"To move them with the image, add --objects-field {_listed([boxes[0].partition('/')[0]])}"
    return "To move them with the image, make them a list of objects, and name that with --objects-field."


def _keys(value: Any) -> Iterator[str]:
    value = _parsed(value)
    if isinstance(value, dict):
        yield from map(str, value)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _keys(item)


def _left_behind(
    fields: Mapping[str, Any], image: ImageFacts, kept: Collection[str], needs_both_axes: bool
) -> list[str]:
    """The names of the fields whose coordinates no longer hold."""
    found = _coordinates(fields, max(image.upright_wh), needs_both_axes)
    numbers = [number for name in found if not _is_kept(name, kept) for number in found[name]]
    if not any(numbers):  # Zeros stand for an absent point.
        return []
    if image.is_only_scaled and all(abs(number) <= 1 or number == _VISIBLE for number in numbers):
        return []
    return [name for name in fields if found.get(name) and not _is_kept(name, kept)]


def _is_kept(name: str, kept: Collection[str]) -> bool:
    """`objects` also means `objects/bbox`, and `pose` means the `pose_0` that a list becomes."""
    return any(re.fullmatch(rf"{re.escape(field)}(/.*|_[0-9]+)?", name, re.IGNORECASE) for field in kept)


def _coordinates(
    fields: Mapping[Any, Any], side: int, needs_both_axes: bool = True
) -> dict[str, list[float]]:
    """The coordinates in each field that has any. `side` is the image's longer one."""
    names = {key: _read_name(str(key)) for key in fields}
    axes = defaultdict(set)
    for name in names.values():
        if name.axis:
            axes[name.point].add(name.axis)

    found = {}
    for key, name in names.items():
        if name.is_other:
            continue
        value = _parsed(fields[key])
        numbers = _numbers_in(value) if name.axis or name.is_shape or name.may_be_shape else []
        # With a z, it is a place in the world. A lone `y` is any number to predict.
        is_lone_axis = not needs_both_axes and len(axes[name.point]) == 1 and len(name.point) > 2
        is_axis = bool(name.axis) and (axes[name.point] == {"x", "y"} or is_lone_axis)
        is_shape = name.is_shape and (len(numbers) > 1 or name.is_extent or bool(name.axis))
        lies_inside = len(numbers) > 1 and all(0 <= number <= side for number in numbers)
        if not numbers or not (is_axis or is_shape or (name.may_be_shape and lies_inside)):
            numbers = _nested_coordinates(value, side)
        if numbers:
            found[key] = numbers
    return found


def _nested_coordinates(value: Any, side: int) -> list[float]:
    if isinstance(value, dict):
        return [number for numbers in _coordinates(value, side).values() for number in numbers]
    if isinstance(value, list) and value and not isinstance(value[0], int | float):
        return [number for item in value for number in _nested_coordinates(_parsed(item), side)]
    return []


def _numbers_in(value: Any) -> list[float]:
    """Those of a value that may be a shape. Of a dict, numbers such as its class are passed over."""
    if isinstance(value, str):
        return list(map(float, _NUMBER.findall(value))) if _ONLY_NUMBERS.fullmatch(value) else []
    if isinstance(value, dict):
        if "counts" in value:  # An RLE, which goes by its image's size.
            return _numbers_in(value.get("size"))
        names = {key: _read_name(str(key)) for key in value}
        value = [
            item
            for key, item in value.items()
            if not names[key].is_other
            and (isinstance(item, dict | list | tuple) or names[key].axis or names[key].is_extent)
        ]
    if isinstance(value, list | tuple):
        return [number for item in value for number in _numbers_in(item)]
    return [value] if type(value) in (int, float) else []


def _parsed(value: Any) -> Any:
    """A table's cell may hold JSON, or what Python printed."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


@functools.lru_cache(maxsize=4096)
def _read_name(name: str) -> FieldName:
    words = [word.lower() for word in _WORD.findall(name)]
    # `x_min` and `EncodedPixels` are each one term.
    terms = [*words, *(first + second for first, second in itertools.pairwise(words))]
    axis, rest = "", []
    for word in words:
        if not axis and (match := _AXIS.fullmatch(word)):
            axis = match["axis"]
            rest.append(match["before"] + (match["after"] or ""))
        elif not axis and word in _SIDES and word == words[-1]:
            axis = _SIDES[word]
        else:
            rest.append(word)
    is_box = any(map(_BOX.fullmatch, terms))
    return FieldName(
        is_box=is_box,
        is_shape=is_box or any(map(_SHAPE.fullmatch, terms)),
        may_be_shape=bool(words and _MAYBE_A_SHAPE.fullmatch(words[-1])),
        is_extent=bool(words and _EXTENT.fullmatch(words[-1])),
        is_other=any(map(_NOT_OF_THE_PICTURE.fullmatch, words)),
        axis=axis,
        point="".join(rest) if axis else "",
    )
