"""YOLO's label files: a row for each object, with its class and a box, a polygon, or a box and keypoints."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from shardwright.features.spatial.rows import ObjectRow
from shardwright.sources.files import text
from shardwright.text import shorten

_BOX = 4  # Numbers: the centre, the width and the height.
_CORNERS = 8
_VISIBLE = 2
_SLACK = 0.01
_LARGEST_FRACTION = 2
_MOST_UNNAMED_CLASSES = 10_000


class KeypointShape(NamedTuple):
    """`kpt_shape`."""

    num_keypoints: int
    numbers_each: int  # x and y, and with 3 a visibility.


class YoloClasses(NamedTuple):
    names: Mapping[int, str]
    named_in: str  # The file, for messages.


def yolo_row(
    line: str, classes: YoloClasses | None, keypoints: KeypointShape | None, has_corners: bool
) -> ObjectRow:
    """In fractions of the image's sides. With no `classes`, it is named by its number."""
    class_id, *numbers = _numbers(line)
    corners = numbers if has_corners and len(numbers) == _CORNERS else None
    return _shape_of(numbers, keypoints)._replace(name=_class_name(class_id, classes), corners=corners)


def are_rotated_boxes(rows: Sequence[list[float]]) -> bool:
    """YOLO-OBB's rows are polygons of four corners, and nothing else tells them."""
    return {len(row) for row in rows} == {1 + _CORNERS}


def looks_like_yolo(data: bytes) -> bool:
    """Whether some row is a class and fractions. A caption, a score or a list of 0 and 1 is not."""
    for class_id, *numbers in numeric_rows(data):
        are_fractions = all(-1 < number <= _LARGEST_FRACTION for number in numbers)
        is_class = class_id.is_integer() and class_id >= 0
        if is_class and len(numbers) >= _BOX and are_fractions and not all(map(float.is_integer, numbers)):
            return True
    return False


def guess_keypoints(rows: Sequence[list[float]]) -> KeypointShape | None:
    """Where no `kpt_shape` says so: rows of one length, in which each third number is 0, 1 or 2."""
    tails = [row[1 + _BOX :] for row in rows if len(row) > 1 + _BOX]
    poses = [tail for tail in tails if len(tail) % 3 == 0 and set(tail[2::3]) <= {0, 1, _VISIBLE}]
    if 2 * len(poses) <= len(tails) or len({len(tail) for tail in poses}) != 1:
        return None
    # A polygon may run along the image's edges, but it has an even count of numbers, and no 2.
    is_sure = len(poses[0]) % 2 or len(poses[0]) > 6 or any(_VISIBLE in tail[2::3] for tail in poses)
    return KeypointShape(len(poses[0]) // 3, 3) if is_sure else None


def may_be_points_in_boxes(rows: Sequence[list[float]]) -> bool:
    """Whether every row reads as a box and points inside it, as well as a polygon."""
    rows = [row[1:] for row in rows]
    lengths = set(map(len, rows))
    if len(lengths) != 1 or min(lengths) <= _BOX or min(lengths) % 2:
        return False
    return all(
        (x, y) == (0, 0)
        or (abs(x - row[0]) <= row[2] / 2 + _SLACK and abs(y - row[1]) <= row[3] / 2 + _SLACK)
        for row in rows
        for x, y in zip(row[_BOX::2], row[_BOX + 1 :: 2])
    )


def numeric_rows(data: bytes) -> Iterator[list[float]]:
    """The first rows, up to one that is not all numbers."""
    try:
        for line_number, line in text.numbered_lines(data):
            yield _numbers(line)
            if line_number > 100:
                return
    except ValueError:
        return


def _numbers(line: str) -> list[float]:
    try:
        if "_" not in line:  # Python would read 1_0 as 10.
            return list(map(float, line.split()))
    except ValueError:
        pass
    raise ValueError(f"{shorten(line)!r} is not a row of numbers with spaces between them")


def _class_name(class_id: float, classes: YoloClasses | None) -> str:
    if not class_id.is_integer() or class_id < 0:
        raise ValueError(f"the class is {class_id:g}, where a whole number from 0 up should be")
    if classes is None:
        if class_id >= _MOST_UNNAMED_CLASSES:
            raise ValueError(f"class {class_id:g} is too high for a class that no data.yaml names")
        return str(int(class_id))
    if int(class_id) not in classes.names:
        known = f"{len(classes.names):,} classes ({min(classes.names)} to {max(classes.names)})"
        raise ValueError(f"class {class_id:g}, but {classes.named_in} names {known}")
    return classes.names[int(class_id)]


def _shape_of(numbers: list[float], shape: KeypointShape | None) -> ObjectRow:
    num_with_keypoints = _BOX + shape.num_keypoints * shape.numbers_each if shape else None
    if len(numbers) == _BOX:
        return ObjectRow(None, _box(numbers))
    if len(numbers) == _BOX + 1 and 0 <= numbers[_BOX] <= 1:
        return ObjectRow(None, _box(numbers[:_BOX]), fields={"confidence": numbers[_BOX]})
    if shape and len(numbers) == num_with_keypoints:
        return ObjectRow(None, _box(numbers[:_BOX]), keypoints=_keypoints(numbers[_BOX:], shape))
    if len(numbers) > _BOX and len(numbers) % 2 == 0:
        return ObjectRow(None, mask=[_fractions(numbers)])
    keypoints = f"kpt_shape makes {num_with_keypoints}" if shape else "keypoints need kpt_shape in data.yaml"
    raise ValueError(
        f"{len(numbers)} numbers follow the class, where a box has 4, a polygon has pairs, and {keypoints}"
    )


def _fractions(numbers: list[float]) -> list[float]:
    if (largest := max(numbers)) >= _LARGEST_FRACTION:
        raise ValueError(f"{largest:g} is no fraction of the image's side, as YOLO's coordinates are")
    return numbers


def _box(numbers: list[float]) -> tuple[float, float, float, float]:
    x, y, width, height = _fractions(numbers)
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _keypoints(numbers: list[float], shape: KeypointShape) -> list[float]:
    triples: list[float] = []
    for start in range(0, len(numbers), shape.numbers_each):
        x, y, *given = numbers[start : start + shape.numbers_each]
        # With no visibility, tools mark an absent point by a negative number or by (0, 0).
        [visibility] = given or [0 if x < 0 or y < 0 or x == y == 0 else _VISIBLE]
        if not 0 <= visibility <= _VISIBLE:
            raise ValueError(f"a keypoint's visibility is {visibility:g}, where 0, 1 or 2 should be")
        triples += (*_fractions([x, y]), visibility) if visibility else (0, 0, 0)
    return triples
