"""COCO's layout: `images/SPLIT/`, and `annotations/instances_SPLIT.json`."""

import itertools
import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from shardwright.dataset.manifest import Manifest
from shardwright.exports.layout import Layout, StoredSample
from shardwright.exports.objects import StoredObject, objects_in, objects_of
from shardwright.features.objects import Objects


class CocoFiles(Layout):
    feature: Objects

    def __init__(self, dataset: Manifest, skips_crowds: bool) -> None:
        super().__init__(dataset, skips_crowds)
        self.feature = objects_of(dataset)
        if self.feature.has_corners:
            self.notes.append("COCO has no rotated boxes, so each is a polygon in the upright box around it")
        self._category_ids = _category_ids(self.feature)
        # pycocotools misses an annotation whose id is 0.
        self._image_ids, self._annotation_ids = itertools.count(1), itertools.count(1)

    def write_split(self, split: str, samples: Iterable[StoredSample], root: Path) -> None:
        if not self.is_annotated(split):  # A file with no annotations would say that its images are empty.
            for sample in samples:
                self.write_image(sample, root / "images" / split)
            return
        (root / "annotations").mkdir(exist_ok=True)
        with (
            open(root / "annotations" / f"instances_{split}.json", "w") as file,
            tempfile.TemporaryFile("w+", dir=root) as waiting,
        ):
            info = {"description": self.dataset.name, "version": self.dataset.version}
            file.write(f'{{"info": {json.dumps(info)},\n"categories": {json.dumps(self._categories())},')
            file.write('\n"images": [')
            images, annotations = _JsonList(file), _JsonList(waiting)
            for sample in samples:
                name = self.write_image(sample, root / "images" / split).name
                image_id, (width, height) = next(self._image_ids), sample.size_wh
                images.add({"id": image_id, "file_name": name, "width": width, "height": height})
                for one in objects_in(sample, self.skips_crowds):
                    annotations.add(self._annotation(one, image_id))
            file.write('],\n"annotations": [')
            waiting.seek(0)
            shutil.copyfileobj(waiting, file)
            file.write("]}\n")

    def _categories(self) -> list[dict[str, Any]]:
        feature, shared = self.feature, {}
        if feature.num_keypoints:
            shared = {
                "keypoints": feature.keypoint_names or list(map(str, range(feature.num_keypoints))),
                "skeleton": [[one + 1, other + 1] for one, other in feature.skeleton],
            }
        return [
            {"id": number, "name": name, **shared}
            for number, name in zip(self._category_ids, feature.classes)
        ]

    def _annotation(self, one: StoredObject, image_id: int) -> dict[str, Any]:
        left, top, right, bottom = one.box_xyxy
        annotation = {
            **_without_rotation(one.fields),
            "id": next(self._annotation_ids),
            "image_id": image_id,
            "category_id": self._category_ids[one.label],
            "bbox": [round(value, 4) for value in (left, top, right - left, bottom - top)],
            "area": one.area,
            "iscrowd": int(one.iscrowd),
            "segmentation": one.mask or ([list(itertools.chain(*one.corners))] if one.corners else []),
        }
        if one.keypoints:
            annotation["keypoints"] = [value for x, y, seen in one.keypoints for value in (x, y, round(seen))]
            annotation["num_keypoints"] = sum(seen > 0 for _, _, seen in one.keypoints)
        return annotation


class _JsonList:
    """The items of a list, a line each."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._separator = "\n"

    def add(self, item: object) -> None:
        self._file.write(self._separator + json.dumps(item))
        self._separator = ",\n"


def _category_ids(feature: Objects) -> list[int]:
    """The source's own, where they give the classes their order."""
    ids = list(feature.source_ids)
    if len(ids) == len(feature.classes) and all(type(one) is int for one in ids) and ids == sorted(set(ids)):
        return ids
    return list(range(1, len(feature.classes) + 1))


def _without_rotation(fields: dict[str, Any]) -> dict[str, Any]:
    """CVAT's would turn the box a second time."""
    attributes = fields.get("attributes")
    if not isinstance(attributes, dict):
        return fields
    return {**fields, "attributes": {name: value for name, value in attributes.items() if name != "rotation"}}
