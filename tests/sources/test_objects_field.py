"""Boxes in a field, from every kind of source that has fields."""

import csv
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from painted import as_stored, png
from parquet_writing import class_label, write_parquet
from support import cli, cli_json, encoded, picture, put, real_data, run_python

import shardwright as sw
from shardwright.errors import BadRow, DataError, UsageError
from shardwright.features.objects import Objects
from shardwright.sources import Request
from shardwright.sources.fields.boxes import FORMATS
from shardwright.sources.fields.objects import read_objects
from shardwright.sources.fields.roles import Roles
from shardwright.transforms.scan.gather import gather_rows
from shardwright.transforms.shared.chunks import Chunk

WIDTH, HEIGHT = 64, 32
PNG = encoded(picture(0, (WIDTH, HEIGHT)), "PNG")
TRUTH = [[("dog", [40, 4, 56, 12]), ("cat", [8, 16, 12, 24])], [("cat", [32, 20, 48, 28])], []]


def written(box, box_format):
    left, top, right, bottom = box
    if box_format.startswith("rel_"):
        left, top, right, bottom = left / WIDTH, top / HEIGHT, right / WIDTH, bottom / HEIGHT
    return {
        "xyxy": [left, top, right, bottom],
        "yxyx": [top, left, bottom, right],
        "xywh": [left, top, right - left, bottom - top],
        "cxcywh": [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top],
    }[box_format.removeprefix("rel_")]


def objects_of(found):
    """Each image's classes and boxes in pixels, once its rows are gathered."""
    assert not found.rejects
    result = []
    for sample in sorted(gather_rows(Chunk(found.samples), None).samples, key=lambda sample: sample.id):
        value = sample.features()[Objects]
        boxes = value.table["box"] * ([WIDTH, HEIGHT] * 2 if value.relative else 1)
        result.append(list(zip(value.classes, boxes.tolist())))
    return result


def sidecars(root, records):
    for number, record in enumerate(records):
        put(put(root / f"{number}.png", PNG).with_suffix(".json"), json.dumps(record))


def with_images(root, records):
    return [{"file_name": put(root / f"{n}.png", PNG).name, **record} for n, record in enumerate(records)]


def json_lines(root, records):
    put(root / "metadata.jsonl", "".join(json.dumps(row) + "\n" for row in with_images(root, records)))


def write_csv(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def csv_from_pandas(root, records):
    write_csv(root / "labels.csv", with_images(root, records))


def parquet_images(root, records):
    write_parquet(root / "a.parquet", [{"image": PNG, **record} for record in records])


def list_of_objects(names, boxes):
    return {"objects": [{"category": name, "bbox": box} for name, box in zip(names, boxes)]}


def parallel_lists(names, boxes):
    return {"objects": {"bbox": boxes, "categories": names}}


def classes_beside(names, boxes):
    return {"objects": boxes, "labels": names}


def records_of(layout, box_format):
    return [
        layout([name for name, _ in objects], [written(box, box_format) for _, box in objects])
        for objects in TRUTH
    ]


@pytest.mark.parametrize("layout", [list_of_objects, parallel_lists, classes_beside])
@pytest.mark.parametrize("write", [sidecars, json_lines, csv_from_pandas, parquet_images])
def test_each_layout_and_format_gives_the_same_boxes(scan, tmp_path, write, layout):
    for box_format in FORMATS:
        write(tmp_path, records_of(layout, box_format))
        found = scan(tmp_path, objects_field="objects", box_format=box_format)
        assert objects_of(found) == TRUTH and not found.said()
        assert [sample.features().keys() for sample in found.samples] == [{Objects}] * 3


@pytest.mark.parametrize("write", [sidecars, json_lines, parquet_images])
def test_boxes_stay_in_meta_only_where_a_flag_says_so(scan, tmp_path, write):
    records = records_of(parallel_lists, "xywh")
    write(tmp_path, records)
    with pytest.raises(DataError, match=r"(?s)--objects-field objects.*--keep-field objects"):
        scan(tmp_path)
    samples = sorted(scan(tmp_path, keep_field=("objects",)).samples, key=lambda sample: sample.id)
    assert [json.loads(s.meta) for s in samples] == records and not any(s.annotations for s in samples)


def row_a_box(root, columns):
    rows = []
    for number, objects in enumerate(TRUTH):
        image = {"filename": put(root / f"{number}.png", PNG).name, "width": WIDTH, "height": HEIGHT}
        rows += [{**image, "class": name, **columns(*box)} for name, box in objects] or [image]
    return rows


@pytest.mark.parametrize(
    ("columns", "flag", "box_format"),
    [
        (lambda a, b, c, d: {"XMin": a, "XMax": c, "YMin": b, "YMax": d}, "XMin,XMax,YMin,YMax", "xyxy"),
        (lambda a, b, c, d: {"p": a, "q": b, "r": c - a, "s": d - b}, "p,q,r,s", "xywh"),
        (lambda a, b, c, d: {"id": a, "bbox": [a, b, c - a, d - b]}, "bbox", "xywh"),
        (lambda a, b, c, d: {"bbox": f"{a} {b} {c} {d}"}, "bbox", "xyxy"),
    ],
)
def test_a_row_for_each_box_is_gathered(scan, tmp_path, columns, flag, box_format):
    first, second, *rest = row_a_box(tmp_path, columns)
    write_csv(tmp_path / "labels.csv", [first, *rest, second])
    assert objects_of(scan(tmp_path, objects_field=flag, box_format=box_format)) == TRUTH


def test_parquet_rows_that_repeat_an_image_for_each_box_are_gathered(scan, tmp_path):
    rows = [
        {"image": PNG + bytes(number), "bbox": box, "label": ["dog", "cat"].index(name)}
        for number, objects in enumerate(TRUTH)
        for name, box in objects
    ]
    write_parquet(tmp_path / "a.parquet", rows, {"label": class_label("dog", "cat")})
    found = scan(tmp_path, objects_field="bbox", box_format="xyxy")
    assert sorted(objects_of(found)) == sorted(TRUTH[:2]) and found.source.classes == ("dog", "cat")


def test_a_missing_or_impossible_format_offers_those_that_fit(scan, scan_suggested, tmp_path):
    sidecars(tmp_path, records_of(list_of_objects, "xywh"))
    with pytest.raises(UsageError, match="nothing says what the four numbers") as error:
        scan(tmp_path, objects_field="objects")
    assert objects_of(scan_suggested(error.value)[0]) == TRUTH
    for wrong in ("xyxy", "rel_xywh"):
        with pytest.raises(DataError, match=f"cannot be {wrong}") as error:
            scan(tmp_path, objects_field="objects", box_format=wrong)
        assert objects_of(scan_suggested(error.value)[0]) == TRUTH
    with pytest.raises(UsageError, match="--objects-field boxes: no such field"):
        scan(tmp_path, objects_field="boxes", box_format="xywh")


def test_a_class_under_an_unusual_name_is_offered(scan, scan_suggested, tmp_path):
    sidecars(
        tmp_path, [{"animals": [{"species": name, "box": box} for name, box in objects]} for objects in TRUTH]
    )
    with pytest.raises(DataError, match="no field has a usual name for an object's class") as error:
        scan(tmp_path, objects_field="animals", box_format="xyxy")
    named, unnamed = map(objects_of, scan_suggested(error.value))
    assert named == TRUTH and unnamed == [[("object", box) for _, box in objects] for objects in TRUTH]


@pytest.mark.parametrize("has_own_classes", [True, False])
def test_class_folders_keep_their_labels_beside_the_boxes(scan, tmp_path, has_own_classes):
    box = {"bbox": [1, 2, 3, 4], **({"label": "beak"} if has_own_classes else {})}
    for name in ("gull", "tern"):
        sidecars(tmp_path / name, [{"parts": [box]}])
    found = scan(tmp_path, objects_field="parts", box_format="xyxy")
    assert [label for _, _, label in found.rows] == ["gull", "tern"]
    assert objects_of(found) == [[("beak" if has_own_classes else "object", [1, 2, 3, 4])]] * 2


def test_a_bad_box_names_its_line(scan, tmp_path):
    records = records_of(list_of_objects, "xyxy") * 8
    json_lines(
        tmp_path, [*records, list_of_objects(["cat"], [[1, 2, 3]]), list_of_objects(["cat"], [[9, 2, 3, 4]])]
    )
    found = scan(tmp_path, objects_field="objects", box_format="xyxy")
    assert len(found.samples) == 24 and "line 26" in found.rejects["metadata.jsonl"]


PREPARE = """
import json, sys, numpy as np, tensorflow_datasets as tfds
f = tfds.features
names = ["eel", "dog", "cat"]
class ShardwrightBoxes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    def _info(self):
        return tfds.core.DatasetInfo(builder=self, disable_shuffling=True, features=f.FeaturesDict({
            "image": f.Image(), "head": f.BBoxFeature(), "labels": f.Sequence(f.ClassLabel(names=names)),
            "objects": f.Sequence({"bbox": f.BBoxFeature(), "label": f.ClassLabel(names=names),
                                   "is_crowd": np.bool_, "id": np.int64, "note": f.Text()}),
        }))
    def _split_generators(self, manager):
        return {"train": self._generate_examples()}
    def _generate_examples(self):
        for i, objects in enumerate(json.loads(sys.argv[2])):
            yield i, {"image": np.full((32, 64, 3), i, "u1"), "head": f.BBox(0.0, 0.25, 0.5, 1.0),
                      "labels": [name for name, _ in objects][:1],
                      "objects": [{"bbox": f.BBox(*box), "label": name, "is_crowd": name == "dog", "id": 7,
                                   "note": "seen"} for name, box in objects]}
for form in ("tfrecord", "array_record"):
    ShardwrightBoxes(data_dir=f"{sys.argv[1]}/{form}", file_format=form).download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False))
print(0)
"""


def test_what_stock_tfds_prepared(scan, tmp_path):
    boxes = [[(name, written(box, "rel_yxyx")) for name, box in objects] for objects in TRUTH]
    run_python(PREPARE, tmp_path, json.dumps(boxes))
    for folder in (tmp_path / "tfrecord", tmp_path / "array_record"):
        with pytest.raises(DataError, match="--objects-field objects"):
            scan(folder)
        assert "objects/bbox" in scan(folder, label_field="none").samples[0].meta
        for flags in (
            {},
            {"box_format": "rel_yxyx"},
            {"label_field": "objects/label"},
            {"multi_label": True},
        ):
            found = scan(folder, objects_field="objects", **flags)
            assert objects_of(found) == TRUTH and not found.said() and "objects" not in found.samples[0].meta
            assert found.source.feature_settings["objects"]["classes"] == ("eel", "dog", "cat")
        assert found.samples[0].features()[Objects].table["iscrowd"].tolist() == [True, False]
        with pytest.raises(UsageError, match="rel_yxyx"):
            scan(folder, objects_field="objects", box_format="rel_xyxy")
        head = scan(folder, objects_field="head", label_field="none")
        assert objects_of(head) == [[("object", [16, 0, 64, 16])]] * 3


def test_boxes_in_rows_follow_a_turn_and_a_resize_onto_their_shapes(tmp_path):
    chance = random.Random(0)
    rows = []
    for orientation in range(1, 9):
        upright = np.zeros((40, 80, 3), np.uint8)
        for channel, name in enumerate(["a", "b"]):
            left, top = 40 * channel + 2 * chance.randrange(10), 2 * chance.randrange(10)
            upright[top : top + 12, left : left + 16, channel] = 255
            size = {"width": 80, "height": 40}
            rows.append(
                {"filename": f"{orientation}.png", **size, "class": name, "bbox": [left, top, 16, 12]}
            )
        put(tmp_path / f"in/{orientation}.png", png(as_stored(upright, orientation), orientation))
    chance.shuffle(rows)
    write_csv(tmp_path / "in/labels.csv", rows)
    flags = (
        "--objects-field",
        "bbox",
        "--box-format",
        "xywh",
        "--resize",
        "40x40",
        "--annotations-on",
        "upright",
    )
    built = cli_json("build", tmp_path / "in", tmp_path / "out", *flags, "--workers", 1)
    assert built["features"] == {"objects": built["features"]["objects"]} and built["classes"] == ["a", "b"]
    samples = list(sw.open(built["path"], "train"))
    assert len(samples) == 8
    for sample in samples:
        assert sorted(sample["objects"]["labels"]) == [0, 1]
        for box, label in zip(sample["objects"]["boxes"], sample["objects"]["labels"]):
            ys, xs = np.nonzero(sample["image"][..., label] > 127)
            assert box.tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def test_a_resize_that_leaves_boxes_behind_names_the_flag(tmp_path):
    sidecars(tmp_path / "in", records_of(list_of_objects, "xyxy"))
    command = ("build", tmp_path / "in", tmp_path / "out", "--resize", 16, "--workers", 1)
    assert "--objects-field objects" in cli(*command, status=1).stderr
    built = cli_json(*command, "--keep-field", "objects")
    flags = ("--objects-field", "objects", "--box-format", "xyxy")
    for part in ("", "/webdataset"):
        assert (
            "were resized" in cli("build", built["path"] + part, tmp_path / "again", *flags, status=1).stderr
        )


def test_the_sharks_in_parquet_have_the_boxes_of_their_coco_files(scan):
    found = scan(real_data("annotated/parquet/sharks"), objects_field="objects", box_format="xywh")
    ours = {sample.id: sample.features()[Objects] for sample in found.samples}
    theirs = {}
    for path in real_data("annotated/coco/sharks").glob("*/_annotations.coco.json"):
        coco = json.loads(path.read_text())
        for item in coco["annotations"]:
            left, top, width, height = item["bbox"]
            name = coco["categories"][item["category_id"]]["name"]
            file = coco["images"][item["image_id"]]["file_name"]
            theirs.setdefault(file, []).append((name, pytest.approx([left, top, left + width, top + height])))
    assert {file: list(zip(v.classes, v.table["box"].tolist())) for file, v in ours.items()} == theirs
    assert sum(map(len, ours.values())) == 60


KEYS = st.sampled_from(["bbox", "label", "x", "y", "w", "h", "id", "area", "keypoints", "segmentation"])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("[]{}',:.-e 019", max_size=12)
    | st.just([1, 2, 3, 4]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=10,
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(VALUES, st.sampled_from(list(FORMATS)))
def test_any_value_gives_boxes_or_a_bad_row(value, box_format):
    request = Request("in", objects_field="f", box_format=box_format, label_names_objects=True)
    try:
        objects = read_objects({"f": value}, Roles(objects=("f",)), request, "a.json")
    except BadRow:
        return
    assert np.isfinite(objects.table["box"]).all()
