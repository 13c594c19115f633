"""Boxes, keypoints and masks under a `View`. The build and the reader both move them by these functions."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shardwright.features.spatial.corners import shares_within
from shardwright.features.spatial.rle import MaskEdges
from shardwright.geometry import MIRROR, View

_LEAST_SIDE = 0.001  # In pixels. Less might be no side at all in 32 bits.
_LEAST_SIDE_AFTER_A_CUT = 1
_ROUNDING = 0.001


class MovedBoxes(NamedTuple):
    boxes: np.ndarray  # (N, 4), clipped. The rows that are not kept are still there.
    is_kept: np.ndarray  # (N,)


def move_boxes(boxes_xyxy: np.ndarray, view: View) -> MovedBoxes:
    """A box that a crop leaves less than a pixel wide or high is not kept."""
    corners = view.map_points(boxes_xyxy.reshape(-1, 2, 2))
    corners.sort(axis=1)  # A mirror exchanges the two corners.
    clipped = corners.clip(*picture_corners(view))
    sides = clipped[:, 1] - clipped[:, 0]
    is_cut = corners[:, 1] - corners[:, 0] > sides + _ROUNDING
    is_kept = (sides >= np.where(is_cut, _LEAST_SIDE_AFTER_A_CUT, _LEAST_SIDE)).all(axis=1)
    return MovedBoxes(clipped.reshape(-1, 4), is_kept)


def move_corners(corners: np.ndarray, view: View) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4, 2) under the view, and whether any of each is left. A crop may show its box and not it."""
    low, high = (
        (view.box.left, view.box.top),
        (view.box.left + view.box.width, view.box.top + view.box.height),
    )
    are_shown = ((corners.max(axis=1) > low) & (corners.min(axis=1) < high)).all(axis=1)
    are_shown[are_shown] = shares_within(corners[are_shown], view.box) > 0
    return view.map_points(corners), are_shown


def fit_to_masks(boxes_xyxy: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each box drawn in to its mask's pixels, and whether it has any. A box that is cut may hold none."""
    in_columns = masks.max(axis=1) > 0
    in_rows = masks.max(axis=2) > 0
    right = in_columns.shape[1] - in_columns[:, ::-1].argmax(axis=1)
    bottom = in_rows.shape[1] - in_rows[:, ::-1].argmax(axis=1)
    extents = np.column_stack([in_columns.argmax(axis=1), in_rows.argmax(axis=1), right, bottom])
    fitted = extents.clip(boxes_xyxy[:, [0, 1, 0, 1]], boxes_xyxy[:, [2, 3, 2, 3]])
    has_area = (fitted[:, 2:] - fitted[:, :2] >= _LEAST_SIDE).all(axis=1)
    return fitted, in_rows.any(axis=1) & has_area


def _has_masks(objects: dict[str, np.ndarray]) -> np.ndarray:
    """Which of the reader's objects have an instance mask. A map may have left `has_mask` out."""
    if "has_mask" in objects:
        return objects["has_mask"]
    if "masks" in objects:
        return objects["masks"].max(axis=(1, 2)) > 0
    return np.zeros(len(objects["boxes"]), bool)


def move_keypoints(keypoints: np.ndarray, view: View) -> np.ndarray:
    """(N, K, 3) rows of x, y and visibility. One that has left the picture becomes (0, 0, 0), as in COCO."""
    low, high = picture_corners(view)
    points = view.map_points(keypoints[..., :2])
    clipped = points.clip(low, high)
    is_shown = (np.abs(points - clipped) <= _ROUNDING).all(axis=-1) & (keypoints[..., 2] > 0)
    moved = np.concatenate([clipped, keypoints[..., 2:]], axis=-1)
    moved[~is_shown] = 0
    return moved


def swap_sides(keypoints: np.ndarray, view: View, flip_indexes: Sequence[int]) -> np.ndarray:
    """In a mirror a left hand looks like a right one, so the two exchange their places in the list."""
    is_mirrored = sum(view.turn) % 2 == 1  # Each of a turn's steps is a reflection.
    return keypoints[:, list(flip_indexes)] if is_mirrored and flip_indexes else keypoints


def move_mask(mask: np.ndarray, view: View, fill: int) -> np.ndarray:
    """A mask under a view. Each pixel takes the value under its centre, so no new value arises.

    Args:
        mask: (H, W), or (N, H, W).
        view: Of an image of the mask's size.
        fill: The value of the padding.

    Returns:
        A new array.

    Example:
        move_mask(mask, View.of((640, 480)).resized((320, 240)).padded_to((320, 320)), fill=255)
    """
    width, height = view.unturned_size_wh
    rows = _nearest(view.box.top, view.box.height, height, limit=mask.shape[-2])
    columns = _nearest(view.box.left, view.box.width, width, limit=mask.shape[-1])
    padded_width, padded_height = view.padded_size_wh
    moved = np.full((*mask.shape[:-2], padded_height, padded_width), fill, mask.dtype)
    _unturned(moved, view)[:] = mask.take(rows, axis=-2).take(columns, axis=-1)
    return moved


def draw_masks(edges: MaskEdges, view: View) -> np.ndarray:
    """What `move_mask` makes of instance masks, as uint8 (N, H, W). They are never drawn at their own size.

    Example:
        draw_masks(mask_edges(segmentations, (640, 480)), View.of((640, 480)).resized((320, 240)))
    """
    positions, num_masks, (source_width, source_height) = edges
    width, height = view.unturned_size_wh
    rows = _nearest(view.box.top, view.box.height, height, limit=source_height)
    columns = _nearest(view.box.left, view.box.width, width, limit=source_width)
    if view.turn.mirrors_x and not view.turn.swaps_axes:  # Far quicker than to mirror the pixels.
        columns = columns[::-1]
        view = view._replace(turn=view.turn.then(MIRROR))

    # The edges in the source's column that each of the result's columns shows, for all masks at once.
    tops = (np.add.outer(np.arange(num_masks) * source_width, columns) * source_height).ravel()
    first_edges = positions.searchsorted(tops)
    counts = positions.searchsorted(tops + source_height) - first_edges
    owners = np.repeat(np.arange(len(tops)), counts)
    shown = positions[np.arange(len(owners)) + (first_edges - counts.cumsum() + counts)[owners]]
    edge_rows = rows.searchsorted(np.arange(source_height))[shown - tops[owners]]

    # A pixel is 1 if an odd number of edges lie at or above it. XOR counts them, in eight columns at a time.
    drawn = np.zeros((num_masks, height + 1, width + -width % 8), np.uint8)
    drawn[:, 0, :width] = first_edges.reshape(num_masks, width) % 2
    mask_numbers, edge_columns = np.divmod(owners, width)
    np.bitwise_xor.at(
        drawn.ravel(), np.ravel_multi_index((mask_numbers, edge_rows, edge_columns), drawn.shape), np.uint8(1)
    )
    np.bitwise_xor.accumulate(drawn.view(np.uint64), axis=1, out=drawn.view(np.uint64))

    padded_width, padded_height = view.padded_size_wh
    masks = np.zeros((num_masks, padded_height, padded_width), np.uint8)
    _unturned(masks, view)[:] = drawn[:, :height, :width]
    return masks


def _unturned(canvas: np.ndarray, view: View) -> np.ndarray:
    """The same memory, without the view's padding and with its turn undone."""
    (left, top), (right, bottom) = picture_corners(view)
    picture = canvas[..., top:bottom, left:right]
    if view.turn.mirrors_x:
        picture = picture[..., ::-1]
    if view.turn.mirrors_y:
        picture = picture[..., ::-1, :]
    return picture.swapaxes(-1, -2) if view.turn.swaps_axes else picture


def move_objects(
    objects: dict[str, np.ndarray],
    view: View,
    flip_indexes: Sequence[int] = (),
    draw: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """The reader's `objects` under a view: a crop drops whole rows, and clips the others.

    An object that is cut, and has a mask, is judged by what is left of that mask.

    Args:
        objects: `boxes`, and any other arrays with a row for each, such as `keypoints` and `masks`.
        view: Of the image in whose pixels they are.
        flip_indexes: The feature's.
        draw: In place of `masks`, which need not all be drawn: gives those of some rows, under the view.

    Returns:
        A new dict with the same keys and types.

    Example:
        move_objects(sample["objects"], View.of((640, 480)).turned(MIRROR), feature.flip_indexes)
    """
    boxes, is_kept = move_boxes(objects["boxes"], view)
    moved = dict(objects)
    if "masks" in objects:
        moved["masks"] = move_mask(objects["masks"], view, fill=0)
    if "corners" in objects:
        corners, are_shown = move_corners(objects["corners"], view)
        moved["corners"] = corners.astype(np.float32, order="C")
        is_kept &= are_shown
    if "keypoints" in objects:
        keypoints = swap_sides(move_keypoints(objects["keypoints"], view), view, flip_indexes)
        moved["keypoints"] = keypoints.astype(np.float32, order="C")
    cut = np.flatnonzero(is_kept & _is_cut(objects["boxes"], boxes, view) & _has_masks(objects))
    if len(cut) and (draw or "masks" in moved):
        boxes[cut], is_kept[cut] = fit_to_masks(boxes[cut], draw(cut) if draw else moved["masks"][cut])
    moved["boxes"] = boxes.astype(np.float32)
    return {name: rows[is_kept] for name, rows in moved.items()}


def _is_cut(boxes_xyxy: np.ndarray, moved_xyxy: np.ndarray, view: View) -> np.ndarray:
    whole_sides = np.ptp(view.map_points(boxes_xyxy.reshape(-1, 2, 2)), axis=1)
    return (whole_sides > moved_xyxy[:, 2:] - moved_xyxy[:, :2] + _ROUNDING).any(axis=1)


def picture_corners(view: View) -> tuple[tuple[int, int], tuple[int, int]]:
    """The top left and the bottom right of a view's result, without its padding."""
    width, height = view.size_wh
    left, top = view.padding.left, view.padding.top
    return (left, top), (left + width, top + height)


def box_areas(boxes_xyxy: np.ndarray) -> np.ndarray:
    left, top, right, bottom = boxes_xyxy.T
    return (right - left) * (bottom - top)


@functools.lru_cache(maxsize=64)  # The masks of one image all ask for the same.
def _nearest(start: float, length: float, count: int, limit: int) -> np.ndarray:
    centres = start + (np.arange(count) + 0.5) * (length / count)
    return np.minimum(centres.astype(np.intp), limit - 1)
