"""Ultralytics trains on each form that `export` writes. Only `make test-ultralytics` runs this file."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import annotated_sources
import numpy as np
import pytest
from support import ROOT, class_folders, cli, encoded, picture, put, real_data

import shardwright as sw

PYTHON = ROOT / ".bench/ultralytics/bin/python"
WITH_NO_NETWORK = ("unshare", "--map-root-user", "--net")
HALVES = {"splits": "train=0.5,val=0.5", "resplit": True}


def aerial(root):
    """DOTA's rows, of which tiles cut many."""
    chance = np.random.default_rng(0)
    for number in range(4):
        put(root / f"images/{number}.jpg", encoded(picture(number, (300, 300))))
        rows = []
        for name in ("ship", "plane") * 4:
            angle = chance.uniform(0, np.pi)
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            corners = (
                chance.uniform(20, 280, 2) + np.array([[-40, -20], [40, -20], [40, 20], [-40, 20]]) @ turn
            )
            rows.append(f"{' '.join(f'{value:.1f}' for value in corners.ravel())} {name} 0\n")
        put(root / f"labelTxt/{number}.txt", "".join(rows))


def cut_poses(root):
    """A square crop leaves the first keypoint outside the image."""
    put(root / "data.yaml", "train: images\nnames: [face]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\n")
    for number in range(6):
        put(root / f"images/{number}.jpg", encoded(picture(number, (200, 100))))
        put(root / f"labels/{number}.txt", "0 0.4 0.5 0.7 0.6 0.1 0.4 2 0.6 0.4 1")


def animals(root):
    """Two photos are too few to divide, so both splits have both."""
    for split in ("train", "val"):
        folder = shutil.copytree(real_data("annotated/coco/ap10k"), root / split)
        (folder / "test_ap10k.json").rename(folder / "_annotations.coco.json")


CASES = {
    "COCO's boxes": ("coco/sharks", {}, "yolo", ""),
    "YOLO's boxes, padded": ("yolo/sharks", {"resize": (320, 320)}, "yolo", ""),
    "VOC's boxes, tiled": ("voc/bccd", {"max_errors": "100%", "tile": 480, **HALVES}, "yolo", ""),
    "a background": (annotated_sources.yolo, {}, "yolo", ""),
    "labelme's polygons": ("labelme/nuts", {"resize": 320, **HALVES}, "yolo-seg", "-seg"),
    "cut polygons": (annotated_sources.coco, {"resize": (32, 48), "fit": "crop"}, "yolo-seg", "-seg"),
    "COCO's keypoints": (animals, {}, "yolo", "-pose"),
    "cut keypoints": (cut_poses, {"resize": (96, 96), "fit": "crop", **HALVES}, "yolo", "-pose"),
    "rotated boxes, tiled": (aerial, {"tile": 200, **HALVES}, "yolo-obb", "-obb"),
    "class folders": (class_folders, HALVES, "folders", "-cls"),
}


def trained(model, data, folder):
    folder.mkdir()
    command = [*WITH_NO_NETWORK, PYTHON, Path(__file__).with_name("train.py"), model, data]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    log = done.stdout + done.stderr
    assert done.returncode == 0, log[-5000:]
    assert set(re.findall(r"(\d+) corrupt", log)) == {"0"}, log[-5000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("case", CASES)
def test_ultralytics_takes_a_step_and_has_every_label(tmp_path, case):
    source, options, layout, task = CASES[case]
    if callable(source):
        source(tmp_path / "raw")
    source = tmp_path / "raw" if callable(source) else real_data(f"annotated/{source}")
    splits = sw.build(source, tmp_path / "out", name="it", **options)["splits"]
    exported = tmp_path / "exported"
    cli("export", tmp_path / "out/it", exported, "--as", layout)
    data = exported if layout == "folders" else exported / "data.yaml"
    result = trained(f"yolo11n{task}.yaml", data, tmp_path / "run")

    assert result["steps"] >= 1 and np.isfinite(list(result["losses"].values())).all()
    assert sum(result["losses"].values()) > 0
    for key in ("train", "val"):
        [split] = [name for name in splits if name.startswith(key)]
        loader = sw.open(tmp_path / "out/it", split, decode=False)
        sizes = sw.open(tmp_path / "out/it", split)
        assert result["names"] == loader.classes and len(result[key]) == len(loader)
        folder = exported / split if layout == "folders" else exported / "images" / split
        names = {path.read_bytes(): path.name for path in folder.rglob("*.*")}
        for sample, decoded in zip(loader, sizes):
            theirs = result[key][names[sample["image"]]]
            if layout == "folders":
                assert theirs == sample["label"]
            else:
                assert_same_objects(theirs, decoded, has_boxes=layout == "yolo")


def assert_same_objects(theirs, sample, has_boxes):
    """Ultralytics makes its own boxes of polygons and corners."""
    assert theirs["labels"] == sample["objects"]["labels"].tolist()
    if has_boxes:
        height, width, _ = sample["image"].shape
        centres, sides = np.hsplit(np.reshape(theirs["xywh"], (-1, 4)) * [width, height, width, height], 2)
        boxes = np.hstack([centres - sides / 2, centres + sides / 2])
        np.testing.assert_allclose(boxes, sample["objects"]["boxes"], atol=0.1)
