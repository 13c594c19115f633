"""The way back from an image's pixels to the first source's coordinates, as a matrix of 2 by 3.

Those are the annotation file's. Where that has fractions, or there is none, they are the upright original's.
"""

import numpy as np

from shardwright.geometry import View

TO_SOURCE = "to_source"
_STORED_TYPE = np.dtype("<f4")
PACKED_BYTES = 6 * _STORED_TYPE.itemsize


def packed(matrix: np.ndarray) -> bytes:
    """As a sample and the index hold it."""
    return (matrix + 0.0).astype(_STORED_TYPE).tobytes()  # Adding 0 leaves no -0.


def unpacked(data: bytes) -> np.ndarray:
    return np.frombuffer(data, _STORED_TYPE).reshape(2, 3)


def chained(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The way back through two changes of an image, as float32."""
    return (earlier @ np.vstack([later, (0, 0, 1)])).astype(np.float32)


def matrix_back(view: View) -> np.ndarray:
    """(2, 3): from a view's result to its source. It undoes `View.map_points`."""
    width, height = view.size_wh
    along_x = np.array([1.0, 0, -view.padding.left])
    along_y = np.array([0, 1.0, -view.padding.top])
    if view.turn.mirrors_x:
        along_x = (0, 0, width) - along_x
    if view.turn.mirrors_y:
        along_y = (0, 0, height) - along_y
    if view.turn.swaps_axes:
        along_x, along_y = along_y, along_x
    unturned_width, unturned_height = view.unturned_size_wh
    matrix = np.array(
        [along_x * view.box.width / unturned_width, along_y * view.box.height / unturned_height]
    )
    matrix[:, 2] += (view.box.left, view.box.top)
    return matrix
