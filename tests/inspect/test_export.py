"""`export`: what goes out builds again to the same samples, or does not go out."""

import json
import os

import annotated_sources
import numpy as np
import pytest
import yaml
from annotated_sources import coco_file, photo
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import class_folders, cli, files_of, put, real_data

import shardwright as sw
from shardwright.dataset import index, manifest


def by_image(dataset):
    """Each sample by its split and its stored bytes, with the classes."""
    folder, found = manifest.find(str(dataset))
    has_masks = any(getattr(feature, "has_masks", False) for feature in found.schema.features)
    samples = {}
    for split, shards in found.shards.items():
        hashes = {}
        for shard in shards:
            rows = index.load(folder, shard)
            hashes |= {rows[i].id: rows[i].sha256 for i in range(len(rows))}
        fields = ["masks"] if has_masks and not found.splits[split].lacks else []
        for sample in sw.open(dataset, split, fields=fields):
            samples[split[:3], hashes[sample["id"]]] = sample
    return found.schema.classes, samples


def there_and_back(tmp_path, source, layout, again=(), **options):
    sw.build(source, tmp_path / "out", name="first", **options)
    cli("export", tmp_path / "out/first", tmp_path / "exported", "--as", layout)
    sw.build(tmp_path / "exported", tmp_path / "out", name="second", **dict(again))
    (classes, before), (classes_after, after) = (
        by_image(tmp_path / "out" / name) for name in ("first", "second")
    )
    assert classes == classes_after and before and before.keys() == after.keys()
    return [(sample, after[key]) for key, sample in before.items()]


def assert_same_objects(pairs, layout):
    members = {"yolo": ["boxes", "keypoints"], "yolo-seg": ["boxes", "masks"]}.get(layout)
    assert any(len(before.get("objects", {}).get("labels", ())) for before, _ in pairs)
    for before, after in pairs:
        assert ("objects" in before) == ("objects" in after)
        for name, values in before.get("objects", {}).items():
            if members is None or name in ("labels", *members):
                np.testing.assert_allclose(after["objects"][name], values, atol=0.1, err_msg=name)


def assert_pycocotools_reads_the_same(exported, pairs):
    """The ids of the second build are the paths of the exported images."""
    by_file = {after["id"].rpartition("images/")[2]: before["objects"] for before, after in pairs}
    for path in exported.glob("annotations/*.json"):
        coco = COCO(path)
        split = path.stem.removeprefix("instances_")
        for image_id, image in coco.imgs.items():
            objects = by_file.pop(f"{split}/{image['file_name']}")
            for row, (one, box) in enumerate(zip(coco.imgToAnns[image_id], objects["boxes"], strict=True)):
                np.testing.assert_allclose(one["bbox"], [*box[:2], *box[2:] - box[:2]], atol=0.1)
                if one.get("segmentation"):
                    assert np.array_equal(coco.annToMask(one), objects["masks"][row])
    assert not by_file


PARQUET = {"objects_field": "objects", "box_format": "xywh"}
SQUIRRELS = "yolo/squirrels/squirrelsandnuts_train_10images.zip"


@pytest.mark.parametrize(
    ("source", "layout", "options"),
    [
        ("coco/pixelwise", "coco", {}),
        ("coco/sharks", "coco", {"resize": (200, 100)}),
        ("coco/sharks", "yolo", {}),
        ("coco/ap10k", "coco", {}),
        ("coco/ap10k", "yolo", {}),
        ("yolo/sharks", "yolo", {}),
        ("voc/bccd", "yolo", {"max_errors": "100%"}),
        ("labelme/nuts", "yolo-seg", {}),
        ("labelme/nuts", "coco", {}),
        ("parquet/sharks", "coco", PARQUET),
        (SQUIRRELS, "yolo", {"max_errors": "100%"}),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("coco/pixelwise", "yolo", {}),
                ("yolo/sharks", "coco", {}),
                (SQUIRRELS, "coco", {"max_errors": "100%"}),
                ("voc/bccd", "coco", {"max_errors": "100%"}),
                ("labelme/nuts", "yolo", {}),
                ("parquet/sharks", "yolo", PARQUET),
            ]
        ),
    ],
)
def test_real_sets_come_back_with_the_same_objects(tmp_path, source, layout, options):
    pairs = there_and_back(tmp_path, real_data(f"annotated/{source}"), layout, **options)
    assert_same_objects(pairs, layout)
    if layout == "coco":
        assert_pycocotools_reads_the_same(tmp_path / "exported", pairs)


def test_rotated_boxes_come_back_with_the_same_corners(tmp_path):
    put(tmp_path / "raw/images/0.jpg", photo(0))
    put(tmp_path / "raw/labelTxt/0.txt", "20.3 4.1 50.3 14.1 44.3 32.1 14.3 22.1 ship 0")
    [(before, after)] = there_and_back(tmp_path, tmp_path / "raw", "yolo-obb")
    np.testing.assert_allclose(after["objects"]["corners"], before["objects"]["corners"], atol=0.1)


@pytest.mark.parametrize("layout", ["yolo", "coco"])
def test_a_split_with_no_annotations_gains_none(tmp_path, layout):
    annotated_sources.coco(tmp_path / "raw")
    put(tmp_path / "raw/test2017/9.jpg", photo(9))
    pairs = there_and_back(tmp_path, tmp_path / "raw", layout)
    assert sum("objects" not in before for before, _ in pairs) == 1
    assert_same_objects(pairs, layout)


def one_coco_file(root, **annotation):
    put(root / "train/_annotations.coco.json", coco_file(["0.jpg", "1.jpg"], **annotation))
    for number in range(2):
        put(root / f"train/{number}.jpg", photo(number))
    return root


def test_data_yaml_has_ultralytics_keys_however_the_splits_are_spelt(tmp_path):
    for number, split in enumerate(["training", "validation", "testing"]):
        put(tmp_path / f"raw/{split}/_annotations.coco.json", coco_file(["0.jpg"]))
        put(tmp_path / f"raw/{split}/0.jpg", photo(number))
    sw.build(tmp_path / "raw", tmp_path / "out")
    cli("export", tmp_path / "out/raw", tmp_path / "yolo", "--as", "yolo")
    keys = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())
    folders = [keys["train"], keys["val"], keys["test"]]
    assert folders == ["images/training", "images/validation", "images/testing"]


def test_a_polygon_that_a_crop_cuts_keeps_its_shape(tmp_path):
    source = one_coco_file(tmp_path / "raw", bbox=[0, 4, 60, 40], segmentation=[[0, 4, 60, 24, 0, 44]])
    for before, after in there_and_back(tmp_path, source, "yolo-seg", resize=(48, 24), fit="crop"):
        assert before["objects"]["masks"].sum() > 300
        assert (before["objects"]["masks"] != after["objects"]["masks"]).sum() < 30
    rows = [np.loadtxt(path) for path in (tmp_path / "exported/labels").rglob("*.txt")]
    assert all(row[1:].min() == 0 and row[1:].max() == 1 for row in rows)


def test_pycocotools_finds_every_annotation(tmp_path):
    sw.build(one_coco_file(tmp_path / "raw"), tmp_path / "out")
    cli("export", tmp_path / "out/raw", tmp_path / "coco", "--as", "coco")
    truth = COCO(tmp_path / "coco/annotations/instances_train.json")
    found = truth.loadRes([{**one, "segmentation": [], "score": 1} for one in truth.anns.values()])
    evaluation = COCOeval(truth, found, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1) and sorted(truth.cats) == [3, 4]


def test_class_folders_come_back_with_their_labels_and_order(tmp_path):
    class_folders(tmp_path / "raw", 5, classes=["cat", "Ünï code", "dog"])
    options = {"classes": ["dog", "Ünï code", "cat"], "splits": "train=0.6,val=0.4", "stratify": True}
    pairs = there_and_back(
        tmp_path, tmp_path / "raw", "folders", {"classes": tmp_path / "exported/classes.txt"}, **options
    )
    assert len(pairs) == 15 and all(before["label"] == after["label"] for before, after in pairs)


def table_of(root, ids, labels):
    rows = [
        {"id": one, "image": f"{i}.jpg", "label": label} for i, (one, label) in enumerate(zip(ids, labels))
    ]
    put(root / "labels.jsonl", "\n".join(map(json.dumps, rows)))
    for number in range(len(rows)):
        put(root / f"{number}.jpg", photo(number))
    return root


def test_every_id_gets_a_file_of_its_own_inside_the_folder(tmp_path):
    ids = ["../../up", "..", ".hidden", "a/b.jpg", "a_b.png", "a_b", "-rf", "é" * 300, "é" * 301, "x\ty"]
    sw.build(table_of(tmp_path / "raw", ids, ["a"] * len(ids)), tmp_path / "out")
    cli("export", tmp_path / "out/raw", tmp_path / "in/here", "--as", "folders")
    files = files_of(tmp_path / "in")
    assert files.pop("here/classes.txt") == b"a\n"
    assert sorted(files.values()) == sorted(map(photo, range(len(ids))))
    assert all(os.path.dirname(name) == "here/train/a" and "/." not in name for name in files)


@pytest.mark.parametrize("labels", [["../up", "b"], ["a/b", "c"], [".", "b"], ["Cat", "cat"]])
def test_a_class_that_cannot_be_a_folder_is_refused(tmp_path, labels):
    sw.build(table_of(tmp_path / "raw", ["0", "1"], labels), tmp_path / "out")
    assert (
        "--rename"
        in cli("export", tmp_path / "out/raw", tmp_path / "in/here", "--as", "folders", status=1).stderr
    )
    assert not (tmp_path / "in").exists()


TRIANGLE = [8, 12, 20, 12, 20, 30]


@pytest.mark.parametrize(
    ("annotation", "layout", "status", "words"),
    [
        ({"iscrowd": 1}, "yolo", 1, "has a crowd"),
        ({"segmentation": [TRIANGLE, [30, 12, 40, 12, 40, 30]]}, "yolo-seg", 1, "a mask in 2 parts"),
        ({"segmentation": {"size": [48, 64], "counts": [500, 20, 2552]}}, "yolo-seg", 1, "run lengths"),
        ({}, "yolo-seg", 2, "has no instance masks"),
        ({}, "folders", 2, "a folder can say only one label"),
    ],
)
def test_what_a_layout_cannot_carry_stops_it_and_leaves_nothing(tmp_path, annotation, layout, status, words):
    sw.build(one_coco_file(tmp_path / "raw", **annotation), tmp_path / "out")
    error = cli("export", tmp_path / "out/raw", tmp_path / "new", "--as", layout, status=status).stderr
    assert words in error and "--as " in error and sorted(os.listdir(tmp_path)) == ["out", "raw"]
    if annotation.get("iscrowd"):
        cli("export", tmp_path / "out/raw", tmp_path / "new", "--as", layout, "--skip-crowds")
        assert files_of(tmp_path / "new/labels") == {"train/0.txt": b"", "train/1.txt": b""}


def test_nothing_is_written_over_and_damage_is_found(tmp_path):
    sw.build(class_folders(tmp_path / "raw", 2), tmp_path / "out")
    before = files_of(tmp_path / "raw")
    error = cli("export", tmp_path / "out/raw", tmp_path / "raw", "--as", "folders", status=2).stderr
    assert "writes over nothing" in error and files_of(tmp_path / "raw") == before
    [shard] = (tmp_path / "out/raw").rglob("*.tfrecord*")
    put(shard, shard.read_bytes()[:-200])
    assert (
        shard.name
        in cli("export", tmp_path / "out/raw", tmp_path / "new", "--as", "folders", status=1).stderr
    )
    assert sorted(os.listdir(tmp_path)) == ["out", "raw"]
