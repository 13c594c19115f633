"""A sample's image and annotations through a `Compose` of Albumentations."""

import copy
from typing import Any, NamedTuple

import numpy as np

from shardwright.errors import UsageError
from shardwright.reader.adapters.names import MASKS, OBJECTS, SEGMENTATION

_FORMATS = {"bboxes": "pascal_voc", "keypoints": "xy"}
_MIRRORS = ("HorizontalFlip", "VerticalFlip", "Transpose")
_MIRRORS_OF_A_SQUARE = ("h", "v", "t", "hvt")  # As D4 and SquareSymmetry name them.
_PIXEL_CENTRE = 0.5  # Albumentations puts the first pixel's centre at 0.


class Transformed(NamedTuple):
    image: Any
    moved: dict[str, Any]  # The segmentation, and the members of the objects that went through.
    rows: Any  # Which of the objects are left.
    is_mirrored: bool = False


def own_copy(transform: Any) -> Any:
    """One that takes boxes and keypoints as the reader has them. Labels follow by their object's row."""
    own = copy.deepcopy(transform)
    own.save_applied_params = True
    for name, processor in getattr(own, "processors", {}).items():
        processor.params.format = _FORMATS[name]
        processor.params.label_fields = None
    return own


def through_albumentations(transform: Any, pixels: np.ndarray, on_image: dict[str, Any]) -> Transformed:
    """`transform` is what `own_copy` gave."""
    processors = getattr(transform, "processors", {})
    found = on_image.get(OBJECTS, {})
    given = {"image": pixels}
    if SEGMENTATION in on_image:
        given["mask"] = on_image[SEGMENTATION]
    if found:
        if "bboxes" not in processors:
            raise UsageError(
                'for a dataset with objects, give the Compose bbox_params=A.BboxParams("pascal_voc").'
            )
        given["bboxes"] = _numbered(found["boxes"])
    if len(found.get(MASKS, ())):
        given[MASKS] = found[MASKS]
    if "keypoints" in found and "keypoints" in processors:
        points = found["keypoints"].reshape(-1, 3)
        given["keypoints"] = _numbered((points[:, :2] - _PIXEL_CENTRE).clip(0))[points[:, 2] > 0]
    result = transform(**given)

    image = result["image"]
    shape_hw = tuple(image.shape[-2:] if hasattr(image, "movedim") else image.shape[:2])
    boxes = np.asarray(result.get("bboxes", ())).reshape(-1, 5)
    rows = boxes[:, 4].astype(np.int64)
    moved = {"boxes": boxes[:, :4], SEGMENTATION: result.get("mask")}
    if MASKS in found:
        moved[MASKS] = np.asarray(result[MASKS])[rows] if MASKS in given else np.zeros((0, *shape_hw))
    if "keypoints" in given:
        moved["keypoints"] = _in_their_places(found["keypoints"], result["keypoints"], shape_hw)[rows]
    return Transformed(image, moved, rows, _is_mirrored(result.get("applied_transforms", ())))


def _numbered(rows: np.ndarray) -> np.ndarray:
    """A further column passes through, and tells which rows the transform has kept."""
    return np.column_stack([rows, np.arange(len(rows))])


def _in_their_places(before: np.ndarray, numbered: Any, shape_hw: tuple[int, ...]) -> np.ndarray:
    """The keypoints that are left, laid out as before. The others are (0, 0, 0)."""
    numbered = np.asarray(numbered).reshape(-1, 3)
    points = numbered[:, :2] + _PIXEL_CENTRE
    size_wh = np.array(shape_hw[::-1])
    is_shown = ((points >= 0) & (points <= size_wh + _PIXEL_CENTRE)).all(axis=1)
    places = numbered[is_shown, 2].astype(np.int64)
    if len(set(places.tolist())) < len(places):
        raise UsageError(
            "this transform fills its border with reflections, whose keypoints belong to no one object. "
            "Give it border_mode=cv2.BORDER_CONSTANT."
        )
    keypoints = np.zeros(before.shape, np.float32).reshape(-1, 3)
    keypoints[places, :2] = points[is_shown].clip(0, size_wh)
    keypoints[places, 2] = before.reshape(-1, 3)[places, 2]
    return keypoints.reshape(before.shape)


def _is_mirrored(applied: Any) -> bool:
    """Albumentations moves keypoints in a mirror, and exchanges none."""
    mirrors = [
        name in _MIRRORS or params.get("group_element") in _MIRRORS_OF_A_SQUARE for name, params in applied
    ]
    return sum(mirrors) % 2 == 1
