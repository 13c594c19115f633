"""labelme files: their shapes, and where their images are."""

import base64
import json
import shutil

import annotated_sources
import numpy as np
import pytest
from damage import damaged
from painted import png
from support import encoded, picture, put, real_data

import shardwright
from shardwright.errors import ShardwrightError
from shardwright.features.objects import Objects

PHOTO = encoded(picture(0, (80, 40)), "JPEG")
EMBEDDED = base64.b64encode(PHOTO).decode()
PATCH = base64.b64encode(png(np.uint8([[0, 1, 1], [0, 1, 1]]))).decode()


def shape(shape_type, *points, label="cat", group_id=None, **fields):
    return {
        "label": label,
        "points": [list(p) for p in points],
        "shape_type": shape_type,
        "group_id": group_id,
        **fields,
    }


BOX = shape("rectangle", (60, 10), (20, 30))


def labelme(*shapes, **fields):
    usual = {"imagePath": "a.jpg", "imageData": None, "imageWidth": 80, "imageHeight": 40}
    return {"version": "5.4.1", "flags": {}, "shapes": list(shapes), **usual, **fields}


def tree(root, files):
    for path, content in files.items():
        put(root / path, json.dumps(content).encode() if isinstance(content, dict) else content)
    return root


@pytest.fixture
def read(tmp_path, scan):
    return lambda *shapes: scan(tree(tmp_path, {"a.json": labelme(*shapes), "a.jpg": PHOTO}))


@pytest.mark.parametrize(
    ("drawn", "box"),
    [
        (BOX, [20, 10, 60, 30]),
        (shape("circle", (40, 20), (43, 24)), [35, 15, 45, 25]),
        (shape(None, (1, 2), (9, 3), (4, 8)), [1, 2, 9, 8]),
        (shape("mask", (10, 5), (12, 6), mask=PATCH), [11, 5, 13, 7]),
    ],
)
def test_each_shape_has_its_box(read, drawn, box):
    objects = read(drawn).samples[0].features()[Objects]
    assert objects.boxes == [box] and objects.has_masks == (drawn is not BOX)


def test_shapes_with_one_label_and_group_are_one_object(read):
    left, right = [(1, 1), (9, 1), (9, 9)], [(50, 1), (70, 1), (70, 30)]
    parts = [shape("polygon", *left, group_id=0), shape("polygon", *right, group_id=0)]
    found = read(*parts, shape("polygon", *left, group_id=0, label="dog"), BOX, BOX)
    objects = found.samples[0].features()[Objects]
    assert objects.classes == ("cat", "dog", "cat", "cat") and objects.boxes[0] == [1, 1, 70, 30]


def test_points_are_the_keypoints_of_their_group_and_lines_are_kept_in_meta(read):
    line = shape("line", (0, 0), (5, 5))
    nose, ear = (
        shape("point", (30, 20), label="nose", group_id=2),
        shape("point", (7, 8), label="ear", group_id=1),
    )
    found = read({**BOX, "group_id": 1}, {**BOX, "group_id": 2}, nose, ear, line)
    [sample] = found.samples
    assert found.source.feature_settings["objects"]["keypoint_names"] == ["ear", "nose"]
    assert sample.features()[Objects].keypoint_array.tolist() == [
        [[7, 8, 2], [0, 0, 0]],
        [[0, 0, 0], [30, 20, 2]],
    ]
    assert json.loads(sample.meta) == {"shapes": [line]} and "kept in meta" in found.said("counted warning")


@pytest.mark.parametrize(
    ("files", "row"),
    [
        ({"a.json": labelme(BOX, imageData=EMBEDDED)}, ("train", "a.jpg")),
        ({"b.json": labelme(BOX), "b.jpg": PHOTO}, ("train", "b.jpg")),
        (
            {"json/a.json": labelme(BOX, imagePath="..\\shots\\a.jpg"), "shots/a.jpg": PHOTO},
            ("train", "shots/a.jpg"),
        ),
        (
            {"labels/val/a.json": labelme(imagePath="../../images/val/a.jpg"), "images/val/a.jpg": PHOTO},
            ("val", "images/val/a.jpg"),
        ),
        ({"val/a.json": labelme(BOX, imagePath="D:\\old\\a.jpg"), "val/a.jpg": PHOTO}, ("val", "a.jpg")),
    ],
)
def test_the_image_is_found_beside_the_file_by_its_path_or_inside_it(tmp_path, scan, files, row):
    folder = tree(tmp_path / "set", files)
    for source in (folder, shutil.make_archive(str(folder), "zip", folder)):
        found = scan(source)
        assert found.rows == [(*row, None)] and found.images == [PHOTO] and not found.notes


def test_folders_that_differ_only_in_a_splits_name_are_splits(tmp_path, scan):
    for folder in ("seg_train", "seg_test"):
        tree(tmp_path / folder, {"a.json": labelme(BOX), "a.jpg": PHOTO})
    assert scan(tmp_path).rows == [("test", "seg_test/a.jpg", None), ("train", "seg_train/a.jpg", None)]


def test_faults_are_named_and_images_with_no_file_are_counted(tmp_path, scan):
    files = {
        "a.json": labelme(BOX),
        "b.json": labelme(BOX, shape("circle", (1, 1)), imagePath="b.jpg"),
        "c.json": labelme(BOX),
        "d.json": b"[" * 100_000,
        "gone.json": labelme(imagePath="gone.jpg"),
    }
    found = scan(tree(tmp_path, files | {f"{name}.jpg": PHOTO for name in "abcde"}))
    assert found.rejects == {
        "b.jpg": "b.json, shape 2: a circle cannot have 1 points",
        "c.jpg": "c.json lies beside c.jpg, but its imagePath is a.jpg",
        "d.jpg": "d.json is nested deeper than the limit of 100 levels",
        "gone.json": "the image is missing: gone.json names it, and there is no such file",
    }
    assert list(found.notes.values()) == [1] and "no labelme file" in found.said("counted warning")


def test_no_damage_to_a_file_crashes_the_scan(tmp_path, scan):
    shapes = [
        BOX,
        shape("mask", (1, 1), (3, 2), mask=PATCH, group_id=1),
        shape("circle", (9, 9), (9, 5), group_id=1),
    ]
    outcomes = set()
    for content in damaged(labelme(*shapes, shape("point", (3, 3)), imageData=EMBEDDED), rounds=300):
        try:
            outcomes.add(len(scan(tree(tmp_path, {"a.json": content}), kind="labelme").samples))
        except ShardwrightError:
            outcomes.add("refused")
    assert outcomes == {0, 1, "refused"}


def test_a_real_set_has_its_published_counts(scan):
    found = scan(real_data("annotated/labelme/nuts"))
    classes = [name for sample in found.samples for name in sample.features()[Objects].classes]
    assert (len(found.samples), len(classes), len(set(classes))) == (3, 27, 3) and not found.notes


def test_lines_follow_a_resize(tmp_path):
    line = {"label": "edge", "shape_type": "line", "points": [[8, 12], [40, 36]]}
    put(tmp_path / "raw/0.jpg", annotated_sources.photo(0))
    put(tmp_path / "raw/0.json", annotated_sources.labelme_file("0.jpg", line))
    shardwright.build(tmp_path / "raw", tmp_path / "out", resize="32x32")
    [shape] = shardwright.open(tmp_path / "out/raw", fields=["meta"])[0]["meta"]["shapes"]
    assert shape["points"] == [[4, 10], [20, 22]]  # Halved, and 4 rows of padding above.
