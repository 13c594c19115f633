"""What a source hands over for `objects`: an `ObjectRow` for each, packed image by image."""

import functools
import hashlib
import itertools
import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright.common.private import publishable_json
from shardwright.errors import BadAnnotation, BadRow, DataError
from shardwright.features.label import Label
from shardwright.features.meta import Meta
from shardwright.features.spatial.details import ObjectDetails, pack_details
from shardwright.features.spatial.frames import DrawnOn, size_text
from shardwright.features.spatial.packed import NO_ID, PackedObjects, place_of
from shardwright.features.spatial.rle import Rle, checked_rle, rle_box
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.geometry import SizeWH
from shardwright.text import shorten

_ROW = struct.Struct("<4ddq?ii4f8f")  # As packed.ROW_TYPE.
_NO_BOX = (0.0, 0.0, 0.0, 0.0)
_NO_CORNERS = (0.0,) * 8
_LARGEST = 1e12  # Past any image, and its square still fits 32 bits.
_LEAST_POLYGON = 6  # Numbers.
_MOST_KEYPOINTS = 1000


class ObjectRow(NamedTuple):
    """One object. Coordinates count from the image's top left corner: the first pixel spans 0 to 1."""

    name: Any  # Its class, as text or a number.
    box_xyxy: Sequence[float] | None = None  # None takes the box around the mask, or else the keypoints.
    iscrowd: bool = False
    keypoints: Sequence[float] | None = None  # Flat: x, y and visibility of each. Visibility 0 is absent.
    mask: Any = None  # As COCO's "segmentation": flat polygons [[x, y, x, y, …], …], one alone, or an RLE.
    id: Any = None  # The source's. One that is no whole number from 0 up is kept among the fields.
    area: float | None = None  # In the square of the coordinates' unit. None takes the box's.
    fields: Mapping[str, Any] | None = None  # Whatever else the source says of it, as JSON's types.
    line: int = 0  # In its file. Messages name it, or else the id.
    corners: Sequence[float] | None = None  # Of a rotated box, flat. They take the place of `box_xyxy`.


class _CheckedRow(NamedTuple):
    name: str
    packed: bytes
    keypoints: list[float]
    details: ObjectDetails
    num_short_polygons: int
    has_corners: bool


def pack_objects(
    rows: Iterable[ObjectRow],
    declared_in: str,
    *,
    stated_wh: SizeWH | None = None,
    relative: bool = False,
    drawn_on: DrawnOn | None = None,
    spool: AnnotationSpool | None = None,
) -> PackedObjects:
    """One image's value for `objects`. Boxes are checked against the image, and clipped, later in the build.

    Args:
        rows: Its objects. With none, it is an image that shows none.
        declared_in: The annotation file, relative to SOURCE: it goes into `rejected.jsonl`.
        stated_wh: The image's size as that file states it. One with a side of 0 counts as not stated.
        relative: Whether coordinates are fractions of the image's sides, as YOLO's are.
        drawn_on: "upright" or "stored", if the tool is known to show a photo with an EXIF turn that way.
        spool: Takes the masks and the fields. Without one they travel in the value, which suits only a few.

    Returns:
        The value. Raises `BadAnnotation`, whose text is the whole reason for a `Reject`.

    Example:
        value = pack_objects([ObjectRow("cat", (10, 20, 50, 80))], "a.xml", stated_wh=(640, 480))
        sample = sample._replace(annotations=(Annotation(Objects, value),))
    """
    if stated_wh is not None and min(stated_wh) <= 0:
        stated_wh = None
    checked = []
    rle_wh = None
    for position, row in enumerate(rows):
        try:
            checked.append(_check(row, position))
            rle_wh = _rle_size(checked[-1].details.mask, rle_wh or stated_wh, relative) or rle_wh
        except ValueError as error:
            place = place_of(declared_in, position, row.line, row.id)
            raise BadAnnotation(f"{shorten(place, 300)}: {error}") from error

    has_masks = any(row.details.mask for row in checked)
    has_fields = any(row.details.fields for row in checked)
    details = pack_details(row.details for row in checked) if has_masks or has_fields else b""
    return PackedObjects(
        classes=tuple(row.name for row in checked),
        rows=b"".join(row.packed for row in checked),
        keypoints=_pack_keypoints([row.keypoints for row in checked]),
        details=spool.add(details) if spool and details else details,
        details_hash=hashlib.sha256(details).digest()[:16] if details else b"",
        has_masks=has_masks,
        has_fields=has_fields,
        has_corners=any(row.has_corners for row in checked),
        rle_wh=rle_wh,
        stated_wh=stated_wh,
        relative=relative,
        drawn_on=drawn_on,
        declared_in=declared_in,
        num_short_polygons=sum(row.num_short_polygons for row in checked),
    )


def _check(row: ObjectRow, position: int) -> _CheckedRow:
    """A `ValueError` says what is wrong."""
    mask: Rle | list[list[float]]
    mask_box: Sequence[float] = _NO_BOX
    corners = _NO_CORNERS if row.corners is None else _numbers(row.corners, "the rotated box")
    box = row.box_xyxy if row.corners is None else _box_around(list(corners))
    num_short_polygons = 0
    if isinstance(row.mask, dict):
        mask = checked_rle(row.mask)
        mask_box = rle_box(mask)
        if box is None:
            box = mask_box
    else:
        polygons = _polygons(row.mask)
        mask = [polygon for polygon in polygons if len(polygon) >= _LEAST_POLYGON]
        num_short_polygons = len(polygons) - len(mask)
        if polygons:
            around = _box_around(list(itertools.chain(*polygons)))
            mask_box = around if mask else _NO_BOX
            if box is None:
                box = around

    keypoints = _keypoints(row.keypoints)
    if box is None:
        box = _box_around_keypoints(keypoints)
    left, top, right, bottom = _box(box)
    area = (right - left) * (bottom - top)
    if row.area is not None:
        [area] = _numbers([row.area], "the area", _LARGEST**2)

    fields = dict(row.fields or {})
    has_plain_id = type(row.id) is int and 0 <= row.id < 2**63
    if row.id is not None and not has_plain_id:
        fields["id"] = row.id
    number = row.id if has_plain_id else NO_ID
    packed = _ROW.pack(
        left, top, right, bottom, area, number, row.iscrowd, position, row.line, *mask_box, *corners
    )
    details = ObjectDetails(mask, _fields_text(fields) if fields else "")
    return _CheckedRow(
        _class_name(row.name), packed, keypoints, details, num_short_polygons, row.corners is not None
    )


def _class_name(raw: Any) -> str:
    name = _cleaned_name(raw) if isinstance(raw, str | int | float) else None
    if name is None:
        raise ValueError(f"the class is {shorten(repr(raw))}, where a name on one line should be")
    return name


@functools.lru_cache(maxsize=4096, typed=True)  # Also, equal names are then one object to pickle.
def _cleaned_name(raw: str | float) -> str | None:
    try:
        return Label.parse(raw, "")
    except (BadRow, DataError):
        return None


def _numbers(raw: Any, what: str, largest: float = _LARGEST) -> list[float]:
    try:
        numbers = raw if isinstance(raw, list) else list(raw)
        # One call finds a NaN, an infinity, a huge number and what is no number.
        is_sound = math.hypot(*numbers) < largest
    except (TypeError, OverflowError):
        is_sound = False
    if not is_sound:
        raise ValueError(f"{what} holds what is no finite number of a likely size: {shorten(repr(raw))}")
    return numbers


def _box(raw: Any) -> list[float]:
    box = _numbers(raw, "the box")
    if len(box) != 4:
        raise ValueError(f"the box has {len(box)} numbers, not 4")
    left, top, right, bottom = box
    if right < left or bottom < top:
        raise ValueError(f"the box from ({left:g}, {top:g}) to ({right:g}, {bottom:g}) has a negative size")
    return box


def _polygons(raw: Any) -> list[list[float]]:
    if raw is None:
        return []
    if not isinstance(raw, list | tuple):
        raise ValueError(f"the mask is {shorten(repr(raw))}, where polygons or an RLE should be")
    if raw and not isinstance(raw[0], list | tuple):
        raw = [raw]
    polygons = [_numbers(polygon, "a polygon") for polygon in raw]
    for polygon in polygons:
        if len(polygon) % 2:
            raise ValueError(f"a polygon has {len(polygon)} numbers, which are not pairs of x and y")
    return [polygon for polygon in polygons if polygon]


def _keypoints(raw: Any) -> list[float]:
    if raw is None:
        return []
    numbers = _numbers(raw, "the list of keypoints")
    if len(numbers) % 3:
        raise ValueError(f"the keypoints are {len(numbers)} numbers, not triples of x, y and visibility")
    if len(numbers) > 3 * _MOST_KEYPOINTS:
        raise ValueError(f"the object has more than {_MOST_KEYPOINTS:,} keypoints, which is the limit")
    return numbers


def _box_around(flat_points: list[float]) -> tuple[float, float, float, float]:
    xs, ys = flat_points[0::2], flat_points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def _box_around_keypoints(keypoints: list[float]) -> tuple[float, float, float, float]:
    shown: list[float] = []
    for x, y, visibility in zip(keypoints[0::3], keypoints[1::3], keypoints[2::3]):
        if visibility > 0:
            shown += x, y
    if not shown:
        raise ValueError("the object has no box, mask or keypoint")
    return _box_around(shown)


def _fields_text(fields: dict[str, Any]) -> str:
    try:
        text = Meta.parse(fields)
        return Meta.parse(changed) if (changed := publishable_json(text)) else text
    except (TypeError, ValueError) as error:
        raise ValueError(f"a field cannot be stored as JSON ({error})") from error


def _rle_size(mask: Rle | list[list[float]], expected_wh: SizeWH | None, relative: bool) -> SizeWH | None:
    if not isinstance(mask, dict):
        return None
    height, width = mask["size"]
    if relative:
        raise ValueError("an RLE mask is in pixels, and the boxes are fractions of the image")
    if expected_wh and (width, height) != expected_wh:
        raise ValueError(
            f"the RLE mask is {width}x{height}, and its image is given as {size_text(expected_wh)}"
        )
    return width, height


def _pack_keypoints(of_each: list[list[float]]) -> bytes:
    """An object that has fewer than the others is filled up with absent ones."""
    if not any(of_each):
        return b""
    padded = np.zeros((len(of_each), max(map(len, of_each))))
    for row, numbers in zip(padded, of_each):
        row[: len(numbers)] = numbers
    return padded.tobytes()
