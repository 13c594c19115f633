"""Rotated boxes, each as four corners. They are never clipped, so a rectangle stays one under a crop."""

import numpy as np

from shardwright.geometry import Box


def corners_of(boxes_xyxy: np.ndarray) -> np.ndarray:
    """(N, 4, 2): those of upright boxes, clockwise from the top left."""
    return boxes_xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def shares_within(corners: np.ndarray, box: Box) -> np.ndarray:
    """How much of each shape lies in the box, from 0 to 1. A shape with no area has 1."""
    in_box = (corners - (box.left, box.top)) / (box.width, box.height)
    shares = np.ones(len(corners))
    for row in np.flatnonzero(((in_box < 0) | (in_box > 1)).any(axis=(1, 2))):
        if whole := _area(in_box[row]):
            shares[row] = _area(within_unit_square(in_box[row])) / whole
    return shares


def _area(points: np.ndarray) -> float:
    x, y = points.T
    return abs(float(np.sum(x * np.roll(y, 1) - y * np.roll(x, 1)))) / 2


def within_unit_square(points: np.ndarray) -> np.ndarray:
    """A polygon, cut along each edge of the square from 0 to 1. Moving its corners would change its shape."""
    for axis in (0, 1):
        for edge, inwards in ((0, 1), (1, -1)):
            depths = (points[:, axis] - edge) * inwards
            if (depths >= 0).all():
                continue
            kept = []
            for i, (point, depth) in enumerate(zip(points, depths)):
                if depths[i - 1] * depth < 0:
                    kept.append(point + (points[i - 1] - point) * depth / (depth - depths[i - 1]))
                if depth >= 0:
                    kept.append(point)
            points = np.reshape(kept, (-1, 2))
    return points.clip(0, 1)
