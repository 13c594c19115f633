"""Splits with no annotations, labels that only stand in for some, and classes with two spellings."""

import io
import json
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image
from support import cli, encoded, picture, put, run_python, run_suggested

import shardwright as sw

TRAIN = [("train", label) for label in (0, 1, 2, 1)]


def image(number):
    return encoded(picture(number))


def as_table(root, rows, field="label"):
    for number, _ in enumerate(rows):
        put(root / f"{number}.jpg", image(number))
    lines = [f"{number}.jpg,{split},{value}\n" for number, (split, value) in enumerate(rows)]
    put(root / "labels.csv", f"file_name,split,{field}\n" + "".join(lines))
    return root


def as_sidecars(root, rows, field="label"):
    for number, (split, value) in enumerate(rows):
        put(root / f"{split}/{number}.jpg", image(number))
        put(root / f"{split}/{number}.json", json.dumps({field: value}))
    return root


def as_tars(root, rows):
    root.mkdir()
    for name in dict(rows):
        with tarfile.open(root / f"{name}-0.tar", "w") as tar:
            for number, (split, label) in enumerate(rows):
                files = {"jpg": image(number), "cls": str(label).encode()} if split == name else {}
                for ending, data in files.items():
                    member = tarfile.TarInfo(f"{number}.{ending}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
    return root


def as_parquet(root, rows):
    root.mkdir()
    for name in dict(rows):
        own = [{"image": image(n), "label": label} for n, (split, label) in enumerate(rows) if split == name]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(own), root / f"{name}.parquet")
    return root


def as_arrays(root, rows):
    arrays = {}
    for name in dict(rows):
        own = [(np.asarray(picture(n)), label) for n, (split, label) in enumerate(rows) if split == name]
        arrays[f"x_{name}"], arrays[f"y_{name}"] = map(np.array, zip(*own))
    root.mkdir()
    np.savez(root / "data.npz", **arrays)
    return root


def as_folders(root, rows):
    for number, (split, label) in enumerate(rows):
        put(root / f"{split}/{label}/{number}.jpg", image(number))
    return root


def as_voc(root, rows, box=(8, 12, 40, 36)):
    corners = "".join(f"<{key}>{n}</{key}>" for key, n in zip(("xmin", "ymin", "xmax", "ymax"), box))
    for number, (split, name) in enumerate(rows):
        put(root / f"{split}/{number}.jpg", image(number))
        thing = f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>"
        put(root / f"{split}/{number}.xml", f"<annotation>{thing}</annotation>")
    return root


def as_coco(root, bbox=(8, 12, 32, 24)):
    """`val2017` has no file."""
    for number in range(4):
        put(root / f"{'train' if number < 2 else 'val'}2017/{number}.jpg", image(number))
    outline = {"segmentation": [[8, 12, 40, 12, 40, 36]]} if bbox[2] else {}
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 48, "height": 40} for n in range(2)],
        "annotations": [
            {"id": n + 1, "image_id": n, "category_id": 1, "bbox": bbox, **outline} for n in (0, 1)
        ],
        "categories": [{"id": 1, "name": "cat"}],
    }
    put(root / "annotations/instances_train2017.json", json.dumps(document))
    return root


def as_yolo(root, row="0 0.5 0.5 0.5 0.5"):
    """`val` has no labels."""
    for number in range(4):
        put(root / f"images/{'train' if number < 2 else 'val'}/{number}.jpg", image(number))
    for number in range(2):
        put(root / f"labels/train/{number}.txt", row)
    put(root / "data.yaml", "train: images/train\nval: images/val\nnames: [cat]\n")
    return root


def as_masks(root):
    for number in range(4):
        put(root / f"{'train' if number < 2 else 'val'}/images/{number}.jpg", image(number))
    for number in range(2):
        put(
            root / f"train/masks/{number}.png",
            encoded(Image.fromarray(np.tri(40, 48, dtype=np.uint8)), "PNG"),
        )
    return root


def as_captions(root):
    for number in range(3):
        put(root / f"{number}.jpg", image(number))
    rows = ["0.jpg,train,A dog.", "0.jpg,train,It runs.", "1.jpg,train,A cat.", "2.jpg,val,"]
    put(root / "captions.csv", "\n".join(["file_name,split,caption", *rows]))
    return root


def build(source, out, **options):
    return sw.build(source, out, name="set", workers=1, **options)


def lacks_of(manifest):
    return {name: split["lacks"] for name, split in manifest["splits"].items()}


TAGS = [("train", "a|b"), ("train", ""), ("train", "b"), ("val", ""), ("val", "")]
LISTS = [(split, text.split("|") if text else []) for split, text in TAGS]
AGES = [("train", 1.5), ("train", 2.5), ("val", ""), ("val", "")]
WITH_FIELDS = [as_table, as_sidecars, as_tars, as_parquet, as_arrays]


@pytest.mark.parametrize(
    ("field", "write", "options"),
    [
        ("objects", as_coco, {}),
        ("objects", as_yolo, {}),
        ("segmentation", as_masks, {}),
        ("labels", lambda root: as_table(root, TAGS), {"label_separator": "|"}),
        ("labels", lambda root: as_sidecars(root, LISTS), {"multi_label": True, "rename": {"a": "c"}}),
        ("target", lambda root: as_table(root, AGES, "age"), {"target_field": "age"}),
        ("captions", as_captions, {}),
    ],
)
def test_a_split_with_no_annotations_lacks_the_field_even_when_built_again(tmp_path, field, write, options):
    first = build(write(tmp_path / "raw"), tmp_path / "first", **options)
    again = build(tmp_path / "first/set/1.0.0", tmp_path / "again")
    for manifest, folder in ((first, tmp_path / "first/set"), (again, tmp_path / "again/set")):
        assert lacks_of(manifest) == {"train": [], "val": [field]}
        assert all(field in sample for sample in sw.open(folder, "train"))
        [batch] = sw.open(folder, "val").resize((16, 16)).flip().batch(9)
        assert list(batch) == ["image", "id"]
    cli("verify", tmp_path / "first/set", "--deep")


def test_asking_for_what_a_split_lacks_is_an_error(tmp_path):
    build(as_coco(tmp_path / "raw"), tmp_path)
    with pytest.raises(sw.UsageError, match=r"the split 'val' of set has no objects. Leave 'masks' out"):
        sw.open(tmp_path / "set", "val", fields=["masks"])
    with pytest.raises(sw.UsageError, match=r"cannot join .* no objects"):
        sw.concat([sw.open(tmp_path / "set", split) for split in ("train", "val")])
    code = """
import json, sys, shardwright as sw
try:
    next(iter(sw.open(sys.argv[1], "val").batch(2).to_torch(as_supervised=True)))
except sw.UsageError as error:
    print(json.dumps(str(error)))
"""
    assert "'val' of set has no objects, so there is no target" in run_python(code, tmp_path / "set")


def test_a_split_that_a_fix_empties_is_still_labelled(tmp_path):
    source = as_table(tmp_path / "raw", [("train", "a|b"), ("val", "b")])
    assert lacks_of(build(source, tmp_path, label_separator="|", only_classes=["a"]))["val"] == []
    assert sw.open(tmp_path / "set", "val")[0]["labels"].tolist() == [0]


@pytest.mark.parametrize("write", [*WITH_FIELDS, as_folders])
def test_a_split_of_minus_ones_has_no_labels(tmp_path, write):
    manifest = build(write(tmp_path / "raw", [*TRAIN, ("test", -1), ("test", -1)]), tmp_path)
    assert manifest["classes"] == ["0", "1", "2"] and lacks_of(manifest) == {"train": [], "test": ["label"]}
    assert [sample["label"] for sample in sw.open(tmp_path / "set", "test")] == [-1, -1]


def test_minus_one_is_a_class_where_train_has_it(tmp_path):
    source = as_table(tmp_path / "raw", [("train", -1), ("train", 1), ("val", -1), ("val", -1)])
    assert build(source, tmp_path)["splits"]["val"]["class_counts"] == {"-1": 2, "1": 0}


@pytest.mark.parametrize(
    ("write", "label", "count"),
    [*((write, 0, 3) for write in WITH_FIELDS), (as_table, "unknown", 2), (as_table, 2, 8)],
)
def test_a_sample_submission_stops_unless_its_labels_are_literal(tmp_path, write, label, count):
    source = write(tmp_path / "raw", [*TRAIN, *[("test", label)] * count])
    message = cli("build", source, tmp_path / "out", status=1).stderr
    assert f"all {count} samples of test have the label '{label}'" in message
    [built] = run_suggested(message)
    assert built["splits"]["test"]["class_counts"][str(label)] == count


def test_so_does_one_of_targets(tmp_path):
    source = as_table(tmp_path / "raw", [*AGES[:2], ("test", 0), ("test", 0)], "age")
    message = cli("build", source, tmp_path / "out", "--target-field", "age", status=1).stderr
    assert "the target 0 in the field 'age'" in message
    run_suggested(message)
    assert [sample["target"].tolist() for sample in sw.open(tmp_path / "out/raw", "test")] == [[0], [0]]


CASES = [("train", "cat"), ("train", "dog"), ("val", "Cat"), ("val", "dog")]


@pytest.mark.parametrize("write", [as_folders, as_table, as_sidecars, as_parquet, as_voc])
def test_two_spellings_in_different_splits_are_one_class(tmp_path, write):
    manifest = build(write(tmp_path / "raw", CASES), tmp_path)
    assert manifest["splits"]["val"]["class_counts"] == {"cat": 1, "dog": 1}


@pytest.mark.parametrize(
    ("rows", "options", "val"),
    [
        ([*CASES, ("train", "Cat")], {}, {"Cat": 1, "cat": 0, "dog": 1}),
        (CASES, {"literal_labels": True}, {"Cat": 1, "cat": 0, "dog": 1}),
        (CASES, {"only_classes": ["cat"]}, {"cat": 1}),
        (CASES, {"rename": {"cat": "feline"}}, {"dog": 1, "feline": 1}),
        (CASES, {"rename": {"Cat": "cat"}}, {"cat": 1, "dog": 1}),
    ],
)
def test_spellings_stay_apart_only_where_that_is_meant(tmp_path, rows, options, val):
    manifest = build(as_folders(tmp_path / "raw", rows), tmp_path, **options)
    assert manifest["splits"]["val"]["class_counts"] == val


@pytest.mark.parametrize(
    "write",
    [
        lambda root: as_coco(root, bbox=(8, 12, 0, 0)),
        lambda root: as_yolo(root, "0 0.5 0.5 0 0"),
        lambda root: as_voc(root, CASES[:2], box=(8, 12, 8, 12)),
    ],
)
def test_a_build_stops_where_no_box_has_an_area(tmp_path, write):
    with pytest.raises(sw.DataError, match=r"every box in .*raw has no area in its image \(2 boxes\)"):
        build(write(tmp_path / "raw"), tmp_path)


def test_flat_boxes_in_a_field_may_have_another_format(tmp_path):
    source = as_sidecars(tmp_path / "raw", [("train", [{"bbox": [8, 12, 8, 12], "label": "cat"}])], "things")
    flags = ("build", source, tmp_path / "out", "--objects-field", "things", "--box-format")
    assert "say what with --box-format" in cli(*flags, "xyxy", status=1).stderr
    cli(*flags, "xywh")
    assert sw.open(tmp_path / "out/raw")[0]["objects"]["boxes"].tolist() == [[8, 12, 16, 24]]
