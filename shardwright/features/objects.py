"""`objects`: the things in an image, each with a class and a box, and perhaps a mask and keypoints.

A sample's value is a `PackedObjects`, which `spatial.rows.pack_objects` makes.
"""

import dataclasses
import hashlib
import json
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from shardwright.errors import UsageError
from shardwright.features.base import FeatureWithClasses
from shardwright.features.class_changes import ClassChanges
from shardwright.features.column import Column, ColumnType, Values
from shardwright.features.spatial import fitting
from shardwright.features.spatial.base import Canvas, SpatialFeature
from shardwright.features.spatial.details import DetailTexts, unpack_details
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.keypoints import flip_indexes_of_pairs, keypoint_settings
from shardwright.features.spatial.moving import draw_masks, move_objects, swap_sides
from shardwright.features.spatial.packed import PackedObjects, join_boxes
from shardwright.features.spatial.rle import mask_edges
from shardwright.features.spatial.rows import ObjectRow, pack_objects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.geometry import SizeWH, View
from shardwright.storage import Blob

BOXES = "objects/boxes"
LABELS = "objects/labels"
ISCROWD = "objects/iscrowd"
AREA = "objects/area"
IDS = "objects/id"
KEYPOINTS = "objects/keypoints"
CORNERS = "objects/corners"
MASKS = "objects/segmentation"
FIELDS = "objects/fields"
_MASKS_HASH = "objects/segmentation_hash"
_NO_MASK = "[]"
_KEYPOINT_SETTINGS = ("num_keypoints", "keypoint_names", "flip_indexes")

_NO_INSTANCE_MASK = 'objects in {} have a box and no mask; the reader\'s objects["has_mask"] tells which'
UNPAIRED_KEYPOINTS = (
    "a flip must exchange left and right keypoints, and this dataset does not say which they are. "
    "Give their names or indexes to sw.open, as in keypoint_pairs=[(1, 2), (3, 4)], or "
    "keypoint_pairs=[] if they need no exchange. Or do not flip: crops take flip=False."
)

# The most bytes that these take in a record.
_ROOM_FOR_NAMES = 400
_ROOM_FOR_AN_OBJECT = 160
_ROOM_FOR_A_KEYPOINT = 50
_ROOM_FOR_CORNERS = 140


class _Traits(NamedTuple):
    num_keypoints: int
    has_masks: bool
    has_fields: bool
    has_corners: bool


@dataclass(frozen=True)
class IndexedObjects:
    """What the index knows of an image's objects. Each list has an item for each object."""

    classes: list[str]
    boxes: list[list[float]]
    iscrowd: list[bool]
    keypoints: list[list[list[float]]] | None
    masks_hash: str | None
    corners: list[list[list[float]]] | None


@dataclass(frozen=True)
class Objects(SpatialFeature, FeatureWithClasses):
    """A source gives these as `feature_settings["objects"]`. Each is optional.

    classes: The names, in order.
    source_ids: The source's own number for each of those.
    is_numbered: In place of those two: each class is named by the source's number, which stays its index.
    keypoint_names: In the order of each object's keypoints.
    skeleton: Pairs of keypoints to join with a line, counted from 0.
    flip_indexes: For each keypoint, the one that takes its place in a mirror. The default goes by the names.
    """

    name = "objects"
    rank = 35
    has_one_right_value = False  # Two people never draw quite the same box.

    source_ids: tuple[Any, ...] = ()
    num_keypoints: int = 0
    keypoint_names: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()
    flip_indexes: tuple[int, ...] = ()
    has_masks: bool = False
    has_fields: bool = False
    has_corners: bool = False

    @staticmethod
    def parse(raw: Iterable[ObjectRow], where: str) -> PackedObjects:
        return pack_objects(raw, where)

    @staticmethod
    def merge(values: Sequence[PackedObjects]) -> PackedObjects | None:
        return join_boxes(values)

    @staticmethod
    def follow(value: PackedObjects, view: View) -> PackedObjects:
        return fitting.follow_view(value, view)

    @classmethod
    def fit_to_image(cls, value: PackedObjects, image: ImageFacts, warnings: Counter[str]) -> PackedObjects:
        return fitting.fit_objects(value, image, warnings)

    @staticmethod
    def own_view(fitted: PackedObjects) -> View | None:
        return None if fitted.is_on_upright_original else fitted.view

    @staticmethod
    def gaps(fitted: PackedObjects, traits: Collection[Any], split: str) -> Mapping[str, int]:
        if not any(trait.has_masks for trait in traits):
            return {}
        return {_NO_INSTANCE_MASK.format(split): fitting.count_without_mask(fitted)}

    @staticmethod
    def spooled(value: PackedObjects, spool: AnnotationSpool) -> PackedObjects:
        return value.spooled(spool)

    @staticmethod
    def with_classes_changed(value: PackedObjects, changes: ClassChanges) -> PackedObjects:
        names = [changes.new_name(name) for name in value.classes]
        is_kept = np.array([name is not None for name in names], bool)
        return dataclasses.replace(value.subset(is_kept), classes=tuple(filter(None, names)))

    @staticmethod
    def tally(value: PackedObjects | IndexedObjects) -> Iterable[str]:
        return value.classes

    @staticmethod
    def traits(value: PackedObjects) -> Iterable[Hashable]:
        return [_Traits(value.num_keypoints, value.has_masks, value.has_fields, value.has_corners)]

    @staticmethod
    def blobs(value: PackedObjects) -> Sequence[Blob]:
        return [value.details] if isinstance(value.details, Blob) else []

    @classmethod
    def size_bound(cls, value: PackedObjects) -> int:
        details = value.details.length if isinstance(value.details, Blob) else len(value.details)
        # A polygon's number of 8 bytes is written in 20 letters, or in 14 once it has been resized.
        size = math.ceil(details * (1.75 if value.view and not value.view.is_plain_crop else 3))
        if value.rle_wh and value.view:  # An estimate: nothing short of moving a mask tells its runs.
            size += len(value) * 8 * sum(value.view.size_wh)
        return (
            _ROOM_FOR_NAMES
            + size
            + len(value) * (_ROOM_FOR_AN_OBJECT + _ROOM_FOR_A_KEYPOINT * value.num_keypoints)
            + len(value) * _ROOM_FOR_CORNERS * value.has_corners
        )

    @staticmethod
    def caption(value: PackedObjects | IndexedObjects) -> str:
        counts = Counter(value.classes).most_common()
        return ", ".join(name if count == 1 else f"{name} ×{count}" for name, count in counts) or "no objects"

    @staticmethod
    def measures(value: PackedObjects | IndexedObjects) -> Iterable[tuple[str, float]]:
        return [("Objects an image", len(value.classes))]

    @classmethod
    def for_dataset(
        cls,
        tallied: Collection[str],
        given_classes: Sequence[str] | None,
        traits: Collection[Any],
        settings: Mapping[str, Any],
    ) -> Self:
        classes = super().for_dataset(tallied, given_classes, traits, settings).classes
        source_ids = dict(zip(settings.get("classes", ()), settings.get("source_ids", ())))
        if settings.get("is_numbered") and given_classes is None and all(map(str.isdecimal, classes)):
            source_ids = {str(number): number for number in range(max(map(int, classes), default=-1) + 1)}
            classes = tuple(source_ids)
        num_keypoints = max((trait.num_keypoints for trait in traits), default=0)
        return cls(
            classes,
            source_ids=tuple(source_ids.get(name) for name in classes),
            has_masks=any(trait.has_masks for trait in traits),
            has_fields=any(trait.has_fields for trait in traits),
            has_corners=any(trait.has_corners for trait in traits),
            **(keypoint_settings(num_keypoints, settings) if num_keypoints else {}),
        )

    @property
    def knows_sides(self) -> bool:
        """Whether it is known which keypoints a mirror exchanges."""
        return self.num_keypoints < 2 or bool(self.flip_indexes)

    def joined_with(self, others: Sequence[Self]) -> Self:
        for setting in _KEYPOINT_SETTINGS:
            values = list(dict.fromkeys(getattr(feature, setting) for feature in (self, *others)))
            if len(values) > 1:
                raise UsageError(
                    f"cannot join datasets whose keypoints differ: {setting} is {values[0]} in one and "
                    f"{values[1]} in another. Read each with a loader of its own."
                )
        if any(feature.has_corners != self.has_corners for feature in others):
            raise UsageError(
                "cannot join datasets of which only some have rotated boxes. Build them into one, or read "
                "each with a loader of its own."
            )
        has_masks = any(feature.has_masks for feature in (self, *others))
        return dataclasses.replace(super().joined_with(others), has_masks=has_masks)

    def unmirrorable(self) -> dict[str, str]:
        return {} if self.knows_sides else {KEYPOINTS: UNPAIRED_KEYPOINTS}

    def with_keypoint_pairs(self, pairs: Any) -> Self | None:
        if not self.num_keypoints:
            return None
        flip_indexes = flip_indexes_of_pairs(pairs, self.keypoint_names, self.num_keypoints)
        return dataclasses.replace(self, flip_indexes=flip_indexes)

    def warnings(self) -> list[str]:
        if self.knows_sides:
            return []
        return ["the source pairs no left and right keypoints, so to flip them, give sw.open keypoint_pairs="]

    def columns(self) -> list[Column]:
        return self._columns

    @cached_property
    def _columns(self) -> list[Column]:
        columns = [
            Column(BOXES, ColumnType.BOX, (4,), ragged=True),
            Column(LABELS, ColumnType.CLASS, ragged=True, classes=self.classes, tfds_name="objects/label"),
            Column(ISCROWD, ColumnType.BOOLEAN, ragged=True, tfds_name="objects/is_crowd"),
            Column(AREA, ColumnType.FLOAT, ragged=True, in_index=False),
            Column(IDS, ColumnType.INTEGER, ragged=True, in_index=False),
        ]
        if self.num_keypoints:
            columns.append(Column(KEYPOINTS, ColumnType.FLOAT, (self.num_keypoints, 3), ragged=True))
        if self.has_corners:
            columns.append(Column(CORNERS, ColumnType.FLOAT, (4, 2), ragged=True))
        if self.has_masks:
            columns.append(Column(MASKS, ColumnType.JSON, ragged=True, in_index=False))
        if self.has_fields:
            columns.append(Column(FIELDS, ColumnType.JSON, ragged=True, in_index=False))
        return columns

    def encode(self, value: PackedObjects | None, contents: Sequence[bytes]) -> Values:
        value = PackedObjects() if value is None else value
        if value.relative:
            raise UsageError(
                f"the objects of {value.declared_in} came after PrepareImages. Add them before it."
            )
        table = value.table
        stored = {
            BOXES: _as_float32(table["box"]),
            LABELS: [self.class_indexes[name] for name in value.classes],
            ISCROWD: table["iscrowd"].tolist(),
            AREA: _as_float32(table["area"]),
            IDS: table["id"].tolist(),
        }
        if self.num_keypoints:
            keypoints = np.zeros((len(value), self.num_keypoints, 3))
            keypoints[:, : value.num_keypoints] = value.keypoint_array
            if value.view:
                keypoints = swap_sides(keypoints, value.view, self.flip_indexes)
            stored[KEYPOINTS] = _as_float32(keypoints)
        if self.has_corners:
            stored[CORNERS] = _as_float32(value.corners)

        texts = DetailTexts([_NO_MASK] * len(value), ["{}"] * len(value))
        if details := value.details if isinstance(value.details, bytes) else contents[0]:
            texts = unpack_details(details, table["position"].tolist(), value.polygon_scale_xy, value.view)
        if self.has_masks:
            stored[MASKS] = texts.masks
        if self.has_fields:
            stored[FIELDS] = texts.fields
        return stored

    def decode(self, stored: Values) -> PackedObjects:
        """A value that another build can store again, with `to_json()` as its settings."""
        rows = []
        for i, label in enumerate(stored[LABELS]):
            row = ObjectRow(
                name=self.classes[label],
                box_xyxy=stored[BOXES][i],
                iscrowd=stored[ISCROWD][i],
                keypoints=np.ravel(stored[KEYPOINTS][i]).tolist() if self.num_keypoints else None,
                mask=orjson.loads(stored[MASKS][i]) if self.has_masks else None,
                id=stored[IDS][i] if stored[IDS][i] >= 0 else None,
                area=stored[AREA][i],
                fields=json.loads(stored[FIELDS][i]) if self.has_fields else None,
                corners=np.ravel(stored[CORNERS][i]).tolist() if self.has_corners else None,
            )
            rows.append(row)
        return pack_objects(rows, "the stored sample")

    def to_index(self, value: PackedObjects | None, stored: Values) -> Values:
        indexed = super().to_index(value, stored)
        if any(text != _NO_MASK for text in stored.get(MASKS, ())):
            indexed[_MASKS_HASH] = hashlib.sha256("\n".join(stored[MASKS]).encode()).hexdigest()[:32]
        return indexed

    def from_index(self, indexed: Values) -> IndexedObjects:
        classes = [self.classes[label] for label in indexed[LABELS]]
        keypoints = indexed.get(KEYPOINTS) or None
        return IndexedObjects(
            classes,
            indexed[BOXES],
            indexed[ISCROWD],
            keypoints,
            indexed.get(_MASKS_HASH),
            indexed.get(CORNERS) or None,
        )

    def to_fields(self, stored: Values) -> dict[str, Any]:
        return {self.name: self._arrays(stored)}

    def field_columns(self) -> list[Column]:
        return self.index_columns

    def further_fields(self) -> dict[str, list[Column]]:
        masks = Column(f"{self.name}/masks", ColumnType.MASK, (None, None), ragged=True)
        has_mask = Column(f"{self.name}/has_mask", ColumnType.BOOLEAN, ragged=True)
        return {"masks": [masks, has_mask]} if self.has_masks else {}

    def move(self, field: Mapping[str, Any], view: View) -> dict[str, np.ndarray]:
        objects = {name: np.asarray(rows) for name, rows in field.items()}
        return move_objects(objects, view, self.flip_indexes)

    def in_view(
        self, stored: Values, size_wh: SizeWH, view: View, with_further: bool = False
    ) -> dict[str, np.ndarray]:
        """The reader's `objects` for one sample.

        Args:
            stored: Its values. The index's will do. With the record's, an object that is cut is judged by
                its mask, and `masks` can be asked for.
            size_wh: Of the stored image.
            view: What the reader makes of that image.
            with_further: Whether to draw the instance masks. That of an object with none is all 0.

        Returns:
            `boxes` float32 (N, 4) as xyxy, `labels` int64, `iscrowd` bool, `keypoints` float32 (N, K, 3) if
            the dataset has any, `corners` float32 (N, 4, 2) likewise,
            and if asked for, `masks` uint8 (N, H, W) and `has_mask` bool. A crop drops
            whole rows.

        Example:
            feature.in_view(row.annotations, (640, 480), View.of((640, 480)).turned(MIRROR))["boxes"]
        """
        objects = self._arrays(stored)
        count = len(objects["labels"])
        texts = stored.get(MASKS, [_NO_MASK] * count)

        def draw(rows: np.ndarray) -> np.ndarray:
            return draw_masks(mask_edges([orjson.loads(texts[row]) for row in rows], size_wh), view)

        objects["has_mask"] = np.array([text != _NO_MASK for text in texts], bool)
        objects["rows"] = np.arange(count)
        if view != View.of(size_wh):
            objects = move_objects(objects, view, self.flip_indexes, draw)
        rows, has_mask = objects.pop("rows"), objects.pop("has_mask")
        return {**objects, "masks": draw(rows), "has_mask": has_mask} if with_further else objects

    def draw(self, stored: Values, canvas: Canvas) -> None:
        objects = self.in_view(stored, canvas.source_wh, canvas.view, with_further=self.has_masks)
        labels = objects["labels"].tolist()
        for mask, label in zip(objects.get("masks", ()), labels):
            canvas.tint(mask > 0, label)
        shapes = objects["corners"] if self.has_corners else ()
        for corners, label in zip(shapes, labels):
            canvas.outline(corners.tolist(), label, self.classes[label])
        for box, label in zip(() if self.has_corners else objects["boxes"].tolist(), labels):
            canvas.box(box, label, self.classes[label])
        for keypoints, label in zip(objects.get("keypoints", ()), labels):
            shown = {i: (x, y) for i, (x, y, visibility) in enumerate(keypoints.tolist()) if visibility > 0}
            for one, other in self.skeleton:
                if one in shown and other in shown:
                    canvas.line(shown[one], shown[other], label)
            for point in shown.values():
                canvas.dot(point, label)

    def _arrays(self, stored: Values) -> dict[str, np.ndarray]:
        objects: dict[str, np.ndarray] = {
            "boxes": np.array(stored[BOXES], np.float32).reshape(-1, 4),
            "labels": np.array(stored[LABELS], np.int64),
            "iscrowd": np.array(stored[ISCROWD], bool),
        }
        if self.num_keypoints:
            objects["keypoints"] = np.array(stored[KEYPOINTS], np.float32).reshape(-1, self.num_keypoints, 3)
        if self.has_corners:
            objects["corners"] = np.array(stored[CORNERS], np.float32).reshape(-1, 4, 2)
        return objects


def _as_float32(numbers: np.ndarray) -> list[Any]:
    """Nested lists of the shortest decimals that have the same 32 bits, so that all outputs agree."""
    return orjson.loads(
        orjson.dumps(numbers.astype(np.float32, order="C"), option=orjson.OPT_SERIALIZE_NUMPY)
    )
