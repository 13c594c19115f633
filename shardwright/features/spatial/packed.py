"""A sample's value for `objects`: small, and quick to pickle and compare. `rows.pack_objects` makes one."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from shardwright.features.spatial.corners import corners_of
from shardwright.features.spatial.frames import DrawnOn
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.geometry import SizeWH, View
from shardwright.storage import Blob

NO_ID = -1

ROW_TYPE = np.dtype(
    [
        ("box", "<f8", 4),  # xyxy.
        ("area", "<f8"),
        ("id", "<i8"),
        ("iscrowd", "?"),
        ("position", "<i4"),  # Among the image's objects in the source, and so in the details.
        ("line", "<i4"),  # In the source's file, or 0.
        ("polygon_box", "<f4", 4),  # Around its mask, or zeros where it has none.
        ("corners", "<f4", (4, 2)),  # Of a rotated box, or zeros.
    ]
)


@dataclass(frozen=True)
class PackedObjects:
    """The objects of one image. Two are equal if they say the same, wherever their details lie."""

    classes: tuple[str, ...] = ()  # One for each object.
    rows: bytes = b""  # Of ROW_TYPE.
    keypoints: bytes = b""  # float64 (N, K, 3).

    details: Blob | bytes = field(default=b"", compare=False)  # Masks and further fields: details.py.
    details_hash: bytes = b""
    has_masks: bool = False
    has_fields: bool = False
    has_corners: bool = False
    rle_wh: SizeWH | None = None  # The size that its RLE masks state, if it has any.

    # What the source says of the coordinates.
    stated_wh: SizeWH | None = None
    relative: bool = False  # They are fractions of the image's sides.
    drawn_on: DrawnOn | None = None
    declared_in: str = field(default="", compare=False)
    num_short_polygons: int = 0  # Those that were dropped for having under three points.

    # The details are moved only as they are written, by these.
    polygon_scale_xy: tuple[int, int] = (1, 1)
    view: View | None = field(default=None, compare=False)
    is_on_upright_original: bool = True

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def table(self) -> np.ndarray:
        return np.frombuffer(self.rows, ROW_TYPE)

    @property
    def boxes(self) -> list[list[float]]:
        return self.table["box"].tolist()

    @property
    def corners(self) -> np.ndarray:
        """(N, 4, 2). An object that is not rotated has its box's."""
        table = self.table
        return np.where(
            table["corners"].any(axis=(1, 2), keepdims=True), table["corners"], corners_of(table["box"])
        )

    @property
    def keypoint_array(self) -> np.ndarray:
        return np.frombuffer(self.keypoints).reshape(len(self), self.num_keypoints, 3)

    @property
    def num_keypoints(self) -> int:
        """Of each object."""
        return len(self.keypoints) // (len(self) * 3 * 8) if self.keypoints else 0

    def subset(self, is_kept: np.ndarray) -> "PackedObjects":
        return dataclasses.replace(
            self,
            classes=tuple(itertools.compress(self.classes, is_kept.tolist())),
            rows=self.table[is_kept].tobytes(),
            keypoints=self.keypoint_array[is_kept].tobytes(),
        )

    def spooled(self, spool: AnnotationSpool) -> "PackedObjects":
        """The same, with its details in the spool."""
        if isinstance(self.details, Blob) or not self.details:
            return self
        return dataclasses.replace(self, details=spool.add(self.details))


def join_boxes(values: Sequence[PackedObjects]) -> PackedObjects | None:
    """The objects of several rows about one image. None unless they are plain boxes in one frame."""
    stated_sizes = {value.stated_wh for value in values if value.stated_wh}
    if len(stated_sizes) > 1 or any(
        value.details or value.keypoints or value.has_corners for value in values
    ):
        return None
    table = np.concatenate([value.table for value in values])
    table["position"] = np.arange(len(table))
    return dataclasses.replace(
        next((value for value in values if value.classes), values[0]),
        classes=tuple(name for value in values for name in value.classes),
        rows=table.tobytes(),
        stated_wh=next(iter(stated_sizes), None),
    )


def place_of(declared_in: str, position: int, line: int, annotation_id: object) -> str:
    """Where an object was declared, for a message."""
    if line:
        return f"{declared_in}, line {line}"
    if annotation_id not in (None, NO_ID):
        return f"{declared_in}, annotation {annotation_id}"
    return f"{declared_in}, object {position + 1}"
