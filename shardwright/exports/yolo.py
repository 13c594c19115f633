"""Ultralytics' layout: `images/SPLIT/`, `labels/SPLIT/` with a row for each object, and `data.yaml`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from shardwright.dataset.layout import usual_split
from shardwright.dataset.manifest import Manifest
from shardwright.errors import UsageError
from shardwright.exports.layout import Layout, StoredSample, refuse
from shardwright.exports.objects import StoredObject, objects_in, objects_of
from shardwright.features.objects import Objects
from shardwright.features.spatial.corners import corners_of, within_unit_square

_AS_BOXES_OR_COCO = "Give --as coco, or --as yolo for the boxes alone."


class YoloBoxes(Layout):
    """Boxes, with their keypoints if the dataset has any."""

    feature: Objects

    def __init__(self, dataset: Manifest, skips_crowds: bool) -> None:
        super().__init__(dataset, skips_crowds)
        self.feature = objects_of(dataset)
        # By data.yaml's keys. Of `val` and `valid`, the first has the key.
        self._splits: dict[str, str] = {}
        for split in sorted(dataset.splits, key=lambda split: split != usual_split(split)):
            self._splits[split if usual_split(split) in self._splits else usual_split(split)] = split
        if "val" not in self._splits:
            self.notes.append("Ultralytics needs a split `val`: build with --splits train=0.8,val=0.2")
        self._check_details()

    def _check_details(self) -> None:
        if self.feature.has_masks:
            self.notes.append("instance masks were left out; --as yolo-seg and --as coco have them")
        if self.feature.has_corners:
            self.notes.append("rotated boxes became the upright ones around them; --as yolo-obb keeps them")

    def write_split(self, split: str, samples: Iterable[StoredSample], root: Path) -> None:
        labels = root / "labels" / split
        if self.is_annotated(split):
            labels.mkdir(parents=True)
        for sample in samples:
            image = self.write_image(sample, root / "images" / split)
            if self.is_annotated(split):
                rows = [self._row(one, sample) for one in objects_in(sample, self.skips_crowds)]
                (labels / f"{image.stem}.txt").write_text("".join(rows))

    def finish(self, root: Path) -> None:
        document: dict[str, Any] = {key: f"images/{split}" for key, split in self._splits.items()}
        if taken := document.keys() - {"train", "val", "test"}:
            self.notes.append(
                f"data.yaml can name only train, val and test, so not {', '.join(sorted(taken))}"
            )
            document = {key: folder for key, folder in document.items() if key not in taken}
        document |= {"names": dict(enumerate(self.feature.classes)), **self._keypoint_settings()}
        (root / "data.yaml").write_text(
            yaml.safe_dump(document, sort_keys=False, allow_unicode=True), "utf-8"
        )

    def _keypoint_settings(self) -> dict[str, Any]:
        if not self.feature.num_keypoints:
            return {}
        flips = {"flip_idx": list(self.feature.flip_indexes)} if self.feature.flip_indexes else {}
        return {"kpt_shape": [self.feature.num_keypoints, 3], **flips}

    def _row(self, one: StoredObject, sample: StoredSample) -> str:
        if one.iscrowd:
            refuse(
                sample, "a crowd, which YOLO would take for one object", "Give --skip-crowds, or --as coco."
            )
        numbers = (np.format_float_positional(value, 8, trim="-") for value in self._numbers(one, sample))
        return f"{one.label} {' '.join(numbers)}\n"

    def _numbers(self, one: StoredObject, sample: StoredSample) -> Iterable[float]:
        start, end = np.reshape(one.box_xyxy, (2, 2)) / sample.size_wh
        keypoints = np.reshape(one.keypoints, (-1, 3)) / (*sample.size_wh, 1)
        return [*(start + end) / 2, *(end - start), *keypoints.ravel()]


class YoloPolygons(YoloBoxes):
    def _check_details(self) -> None:
        if not self.feature.has_masks:
            raise UsageError(f"{self.dataset.name} has no instance masks. Give --as yolo for its boxes.")
        if self.feature.num_keypoints:
            self.notes.append("keypoints were left out; --as yolo and --as coco have them")

    def _keypoint_settings(self) -> dict[str, Any]:
        return {}

    def _numbers(self, one: StoredObject, sample: StoredSample) -> Iterable[float]:
        if not one.mask:
            refuse(sample, "an object with no mask, where YOLO needs one for each", _AS_BOXES_OR_COCO)
        if isinstance(one.mask, dict):
            refuse(sample, "a mask of run lengths, where YOLO has only polygons", _AS_BOXES_OR_COCO)
        parts = [within_unit_square(np.reshape(polygon, (-1, 2)) / sample.size_wh) for polygon in one.mask]
        shown = [part for part in parts if len(part) >= 3]
        if len(shown) != 1:
            refuse(sample, f"a mask in {len(shown)} parts, where YOLO's has one", _AS_BOXES_OR_COCO)
        return shown[0].ravel()


class YoloCorners(YoloPolygons):
    def _check_details(self) -> None:
        if not self.feature.has_corners:
            raise UsageError(
                f"{self.dataset.name} has no rotated boxes. Give --as yolo for its upright ones."
            )

    def _numbers(self, one: StoredObject, sample: StoredSample) -> Iterable[float]:
        corners = np.divide(one.corners, sample.size_wh)
        if corners.min() >= 0 and corners.max() <= 1:
            return corners.ravel()
        # Ultralytics takes a file for corrupt if a corner lies outside its image.
        return _rectangle_around(within_unit_square(corners), corners).clip(0, 1).ravel()


def _rectangle_around(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The least part of a rotated box that holds the points, with its sides still in their directions."""
    sides = np.array([corners[1] - corners[0], corners[3] - corners[0]])
    along = (points - corners[0]) @ np.linalg.pinv(sides)
    [part] = corners_of(np.array([[*along.min(axis=0), *along.max(axis=0)]]))
    return corners[0] + part @ sides
