"""Objects meet their real image: they are checked against it, clipped to it, and moved with it."""

import dataclasses
import itertools
from collections import Counter

import numpy as np
import orjson

from shardwright import storage
from shardwright.errors import BadAnnotation, StorageError
from shardwright.features.spatial.corners import shares_within
from shardwright.features.spatial.details import unpack_details
from shardwright.features.spatial.frames import AnnotationFrame, ImageFacts, choose_frame, size_text
from shardwright.features.spatial.moving import (
    box_areas,
    draw_masks,
    fit_to_masks,
    move_boxes,
    move_corners,
    move_keypoints,
)
from shardwright.features.spatial.packed import PackedObjects, place_of
from shardwright.features.spatial.rle import mask_edges
from shardwright.geometry import Box, SizeWH, View

# How far past an edge a box or a polygon may go, as a share of the image's side. Beyond that it is
# more likely to be in another unit or format, or to belong to another image.
_BOX_SLACK = 0.25
_POLYGON_SLACK = 1
_ROUNDING = 0.01  # In pixels. Fractions with six decimals are off by less.
_SHARE_ROUNDING = 1e-9

_TOO_SMALL = "objects are smaller than --min-box, and were dropped"
_CLIPPED = "boxes passed the edge of their image, and were clipped"
NO_AREA = "boxes have no area in their image, and were dropped"
_CROPPED_AWAY = "objects lay outside the crop, and were dropped; --fit pad keeps them"
_KEYPOINTS_OUTSIDE = "keypoints lie outside their image, and were marked as absent"
_SHORT_POLYGONS = "polygons have fewer than three points, and were dropped; their boxes stay"

OF_EACH_ITEM = (_TOO_SMALL, _CROPPED_AWAY)
"""The other warnings are of the source's image, and would be the same for each of its tiles."""


def fit_objects(value: PackedObjects, image: ImageFacts, warnings: Counter[str]) -> PackedObjects:
    """The objects in the pixels of the dataset's image. Raises `BadAnnotation`."""
    frame = _frame_of(value, image, warnings)
    inside = _clipped(value, frame.size_wh, warnings)
    if image.min_visible:
        inside = inside.subset(_visible_shares(inside, frame.view.box) >= image.min_visible - _SHARE_ROUNDING)
    moved = follow_view(inside, frame.view, is_on_upright_original=frame.view == image.upright_view)
    if moved.has_masks and frame.view.box != (0, 0, *frame.size_wh):
        moved = _fitted_to_cut_masks(moved, frame.view)
    if not image.is_cut_by_a_step:
        warnings[_CROPPED_AWAY] += len(inside) - len(moved)
    warnings[_SHORT_POLYGONS] += value.num_short_polygons
    if image.min_box:
        boxes = moved.table["box"]
        is_large = (boxes[:, 2:] - boxes[:, :2] >= image.min_box - _ROUNDING).all(axis=1)
        warnings[_TOO_SMALL] += len(moved) - int(np.count_nonzero(is_large))
        moved = moved.subset(is_large)
    return moved


def _visible_shares(value: PackedObjects, shown: Box) -> np.ndarray:
    """How much of each object's box, or rotated box, lies in a part of its image."""
    boxes = value.table["box"]
    low, high = (shown.left, shown.top), (shown.left + shown.width, shown.top + shown.height)
    shares = box_areas(boxes.clip(low * 2, high * 2)) / box_areas(boxes)
    if value.has_corners:
        is_cut = (shares > 0) & (shares < 1)
        shares[is_cut] = shares_within(value.corners[is_cut], shown)
    return shares


def follow_view(value: PackedObjects, view: View, is_on_upright_original: bool = True) -> PackedObjects:
    """Objects in the pixels of a view's source, in those of its result."""
    if value.view is not None:
        raise ValueError("objects follow one view: join the steps first")
    table = value.table.copy()
    boxes, is_kept = move_boxes(table["box"], view)
    if value.has_corners:
        table["corners"], are_shown = move_corners(value.corners, view)
        is_kept &= are_shown
    # The area changes as the box's does. For a resize that is exact, and for a cut it is an estimate.
    table["area"] *= box_areas(boxes) / np.maximum(box_areas(table["box"]), np.finfo(np.float32).tiny)
    table["box"] = boxes
    return dataclasses.replace(
        value,
        classes=tuple(itertools.compress(value.classes, is_kept.tolist())),
        rows=table[is_kept].tobytes(),
        keypoints=move_keypoints(value.keypoint_array[is_kept], view).tobytes() if value.keypoints else b"",
        view=view,
        is_on_upright_original=is_on_upright_original,
    )


def count_without_mask(value: PackedObjects) -> int:
    return len(value) - int(np.count_nonzero(_has_mask(value.table)))


def _has_mask(table: np.ndarray) -> np.ndarray:
    return np.count_nonzero(table["polygon_box"], axis=1) > 0


def _fitted_to_cut_masks(value: PackedObjects, view: View) -> PackedObjects:
    """Where a crop cuts an object's mask, its box fits what is left. With nothing left, it is dropped."""
    table = value.table.copy()
    left, top, width, height = view.box
    shown = table["polygon_box"].clip((left, top) * 2, (left + width, top + height) * 2)
    is_cut = _has_mask(table) & (np.abs(shown - table["polygon_box"]) > _ROUNDING).any(axis=1)
    if not is_cut.any():
        return value

    texts = unpack_details(
        details_of(value), table["position"][is_cut].tolist(), value.polygon_scale_xy, view
    )
    is_kept = np.ones(len(table), bool)
    size_wh = view.padded_size_wh
    masks = draw_masks(mask_edges(list(map(orjson.loads, texts.masks)), size_wh), View.of(size_wh))
    table["box"][is_cut], is_kept[is_cut] = fit_to_masks(table["box"][is_cut], masks)
    table["area"][is_cut] = np.count_nonzero(masks, axis=(1, 2))
    return dataclasses.replace(value, rows=table.tobytes()).subset(is_kept)


def details_of(value: PackedObjects) -> bytes:
    if isinstance(value.details, bytes):
        return value.details
    [details] = storage.read_blobs([value.details])
    if details is None:
        raise StorageError(
            f"{value.details.path} has gone, with the masks of {value.declared_in}. Build again."
        )
    return details


def _frame_of(value: PackedObjects, image: ImageFacts, warnings: Counter[str]) -> AnnotationFrame:
    stated_wh = value.stated_wh or value.rle_wh
    # With no objects, nothing can be misplaced.
    frame = choose_frame(image, stated_wh, value.drawn_on, warnings if value.classes else Counter())
    if frame is None and not value.classes:
        return AnnotationFrame(image.upright_wh, image.upright_view)
    if frame is None or value.rle_wh not in (None, frame.size_wh):
        raise BadAnnotation(
            f"{value.declared_in} gives the image's size as {size_text(stated_wh or (0, 0))}, "
            f"and it is {size_text(image.upright_wh)}"
        )
    return frame


def _clipped(value: PackedObjects, size_wh: SizeWH, warnings: Counter[str]) -> PackedObjects:
    """In pixels, and inside the image."""
    width, height = size_wh
    limits = np.array([width, height, width, height], float)
    table = value.table.copy()
    if value.relative:
        table["box"] *= limits
        table["polygon_box"] *= limits
        table["corners"] *= size_wh
        table["area"] *= width * height

    boxes = table["box"].clip(0, limits)
    overshoot = np.abs(table["box"] - boxes)
    _refuse_far(value, table, "box", overshoot > _BOX_SLACK * limits, size_wh)
    if value.has_masks:
        from_centre = np.abs(table["polygon_box"] / limits - 0.5)
        _refuse_far(value, table, "polygon_box", from_centre > 0.5 + _POLYGON_SLACK, size_wh)
    has_area = (boxes[:, 2:] - boxes[:, :2] > _ROUNDING).all(axis=1)
    warnings[NO_AREA] += len(table) - int(np.count_nonzero(has_area))
    warnings[_CLIPPED] += int(np.count_nonzero((overshoot > _ROUNDING).any(axis=1) & has_area))
    table["box"] = boxes

    keypoints = b""
    if value.keypoints:
        given = value.keypoint_array[has_area] * ((width, height, 1) if value.relative else 1)
        inside = move_keypoints(given, View.of(size_wh))
        warnings[_KEYPOINTS_OUTSIDE] += int(np.count_nonzero((given[..., 2] > 0) & (inside[..., 2] == 0)))
        keypoints = inside.tobytes()
    return dataclasses.replace(
        value,
        classes=tuple(itertools.compress(value.classes, has_area.tolist())),
        rows=table[has_area].tobytes(),
        keypoints=keypoints,
        stated_wh=None,
        relative=False,
        polygon_scale_xy=size_wh if value.relative else (1, 1),
    )


def _refuse_far(
    value: PackedObjects, table: np.ndarray, field: str, is_far: np.ndarray, size_wh: SizeWH
) -> None:
    if not is_far.any():
        return
    row = table[is_far.any(axis=1)][0]
    place = place_of(value.declared_in, int(row["position"]), int(row["line"]), int(row["id"]))
    left, top, right, bottom = row[field].tolist()
    raise BadAnnotation(
        f"{place}: the {field.removesuffix('_box')} from ({left:g}, {top:g}) to ({right:g}, {bottom:g}) "
        f"reaches far outside the image of {size_text(size_wh)}"
    )
