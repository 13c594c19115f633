"""Every kind of source with its flags, and the samples of a dataset in a form that can be compared."""

import hashlib
import json

import annotated_sources
import numpy as np
import plain_sources

import shardwright as sw

FLAGS = {
    "folders": {"max_errors": 1},
    "sidecars": {"max_errors": 1, "companion": "mask.png"},
    "table": {"max_errors": 1},
    **{name: {} for name in ("json_lines", "images_alone", "tars", "cifar", "arrays", "tfrecords", "tfds")},
    **{name: {} for name in ("array_records", "own_dataset", "own_tars")},
    **{name: {} for name in ("coco", "yolo", "yolo_poses", "voc", "labelme", "masks")},
    "table_of_boxes": {
        "labels": "boxes.csv",
        "objects_field": "x,y,w,h",
        "box_format": "xywh",
        "label_field": "species",
    },
    "table_of_tags": {"label_field": "tags", "label_separator": " "},
    "parquet": {"objects_field": "objects", "box_format": "xywh"},
}


def make_all(root):
    """Each source, in a folder of its name."""
    for make in annotated_sources.MAKERS:
        make(root / make.__name__)
    return plain_sources.make_all(root)


def samples_of(dataset, manifest):
    """A line for each sample: its split, id, classes and boxes, and hashes of its pixels and masks."""
    lines = []
    for split in manifest["splits"]:
        loader = sw.open(dataset, split)
        if '"has_masks": true' in json.dumps(manifest["schema"]):
            loader = sw.open(dataset, split, fields=["masks"])
        lines += [" | ".join([split, *_described(sample, loader)]) for sample in loader]
    return sorted(lines)


def _described(sample, loader):
    yield sample["id"]
    yield f"image {_hash(sample['image'])}"
    if sample.get("label", -1) >= 0:
        yield f"label {sample['label']} {loader.classes[sample['label']]}"
    if "labels" in sample:
        yield f"labels {[name for name, mark in zip(loader.classes, sample['labels']) if mark]}"
    if "segmentation" in sample:
        yield f"segmentation {_hash(sample['segmentation'])} of {loader.classes_of('segmentation')}"
    objects = sample.get("objects", {})
    for position, label in enumerate(objects.get("labels", ())):
        yield f"{label} {loader.classes_of('objects')[label]} {_rounded(objects['boxes'][position])}"
        if "keypoints" in objects:
            yield f"keypoints {_rounded(objects['keypoints'][position])}"
        if "masks" in objects:
            yield f"mask {_hash(objects['masks'][position])}"


def _rounded(numbers):
    return np.round(numbers.astype(float), 2).tolist()


def _hash(pixels):
    return f"{'x'.join(map(str, pixels.shape))} {hashlib.sha256(pixels.tobytes()).hexdigest()[:8]}"
