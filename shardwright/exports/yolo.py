"""Ultralytics' layout: `images/SPLIT/`, `labels/SPLIT/` with a row for each object, and `data.yaml`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from shardwright.dataset.manifest import Manifest
from shardwright.errors import UsageError
from shardwright.exports.layout import Layout, StoredSample, refuse
from shardwright.exports.objects import StoredObject, objects_in, objects_of
from shardwright.features.objects import Objects

_VALIDATION = ("val", "valid", "validation")
_AS_BOXES_OR_COCO = "Give --as coco, or --as yolo for the boxes alone."


class YoloBoxes(Layout):
    """Boxes, with their keypoints if the dataset has any."""

    feature: Objects

    def __init__(self, dataset: Manifest, skips_crowds: bool) -> None:
        super().__init__(dataset, skips_crowds)
        self.feature = objects_of(dataset)
        self._validation = next((name for name in _VALIDATION if name in dataset.splits), None)
        if self._validation is None:
            self.notes.append("Ultralytics needs a split `val`: build with --splits train=0.8,val=0.2")
        self._check_details()

    def _check_details(self) -> None:
        if self.feature.has_masks:
            self.notes.append("instance masks were left out; --as yolo-seg and --as coco have them")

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
        document: dict[str, Any] = {
            "val" if split == self._validation else split: f"images/{split}" for split in self.dataset.splits
        }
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
        parts = [_within_the_image(np.reshape(polygon, (-1, 2)) / sample.size_wh) for polygon in one.mask]
        shown = [part for part in parts if len(part) >= 3]
        if len(shown) != 1:
            refuse(sample, f"a mask in {len(shown)} parts, where YOLO's has one", _AS_BOXES_OR_COCO)
        return shown[0].ravel()


def _within_the_image(points: np.ndarray) -> np.ndarray:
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
