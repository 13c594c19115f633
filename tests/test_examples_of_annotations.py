"""The detector and the segmenter of the examples learn, on drawn shapes."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from painted import build_annotated, mask_file, png
from scenes import extent
from support import ROOT, put

import shardwright as sw
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.rows import ObjectRow, pack_objects

COLOURS = ("red", "green", "blue")


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Noise with none, one or two rectangles of a colour. The images are wide, so a square pads them."""
    root, chance = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    reading = MaskReading.of_values(dict(enumerate(["ground", *COLOURS])))
    objects, masks = {}, {}
    for number in range(120):
        name = f"x/{number}.png"
        pixels, classes, rows = (
            chance.integers(0, 90, (48, 64, 3), np.uint8),
            np.zeros((48, 64), np.uint8),
            [],
        )
        for half, channel in enumerate(chance.permutation(3)[: min(number % 5, 2)]):
            (width, height), left, top = chance.integers(16, 25, 2), chance.integers(8), chance.integers(24)
            classes[top:, 32 * half + left :][:height, :width] = channel + 1
            pixels[classes == channel + 1, channel] = 255
            rows.append(ObjectRow(COLOURS[channel], extent(classes == channel + 1).tolist()))
        put(root / "raw" / ("train" if number < 96 else "val") / name, png(pixels))
        objects[name] = pack_objects(rows, "shapes.json")
        masks[name] = mask_file(put(root / "masks" / name, png(classes)), reading)
    return build_annotated(root / "raw", root / "out", objects, masks)[0]


def trained(example, *arguments):
    command = [sys.executable, ROOT / "examples" / example, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_the_detector_learns(shapes):
    result = trained("train_detector.py", shapes, "--epochs", 10, "--size", 48)
    assert result["objects"] > 30 and result["recall"] > 0.85 and result["precision"] > 0.85


def test_the_segmenter_learns(shapes):
    overlaps = trained("train_segmenter.py", shapes, "--epochs", 5, "--size", 24)["iou"]
    assert list(overlaps) == ["ground", *COLOURS] and min(overlaps.values()) > 0.75


def test_detr_takes_a_step_and_pycocotools_scores_it(shapes):
    result = trained("train_detr.py", shapes, "--size", 48, "--batch", 8)
    val = list(sw.open(shapes, "val"))
    assert result["images"] == len(val)
    assert result["objects"] == sum(len(sample["objects"]["boxes"]) for sample in val)
    assert 0 < result["loss"] < 100 and 0 <= result["map"] <= 1
