"""Whole builds with boxes and masks, as stock readers and the inspecting commands see them."""

import json
import re
import shutil

import numpy as np
import pytest
from painted import as_stored, build_annotated, mask_file, png, rejects_of, stored_samples
from PIL import Image
from support import cli, cli_json, picture, put, run_python

from shardwright.dataset import index, manifest
from shardwright.errors import DataError
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.rows import ObjectRow, pack_objects
from shardwright.inspect import verify_samples
from shardwright.inspect.overlay import class_colour

READING = MaskReading.of_values({0: "background", 1: "lawn"})
SETTINGS = {
    "objects": {
        "classes": ["dog", "cat", "unseen"],
        "source_ids": [18, 17, 90],
        "keypoint_names": ["left_eye", "right_eye"],
        "skeleton": [[0, 1]],
    }
}
SQUARE = [[20, 10, 60, 10, 60, 30, 20, 30]]
CAT = ObjectRow(
    "cat", (20, 10, 60, 30), keypoints=[50, 20, 2, 30, 20, 1], mask=SQUARE, id=0, fields={"pose": "é"}
)
DOG = ObjectRow("dog", (0, 0, 81, 40), iscrowd=True, mask={"size": [40, 80], "counts": [0, 400, 2800]}, id=5)
LAWN = np.repeat(np.uint8([[0] * 60 + [1] * 20]), 40, axis=0)
OPTIONS = {"resize": "40x40", "max_errors": 3, "settings": SETTINGS}


def objects_with(cat=CAT):
    rows = {"a": [cat, DOG], "turned": [CAT], "empty": [], "twice": [CAT, CAT], "no_mask": [CAT]}
    rows |= {"far": [ObjectRow("cat", (0, 0, 900, 9), line=2)], "owl": [ObjectRow("owl", (0, 0, 9, 9))]}
    return {f"x/{name}.png": pack_objects(of, f"{name}.txt", stated_wh=(80, 40)) for name, of in rows.items()}


def masks_in(root):
    return {f"x/{path.name}": mask_file(path, READING) for path in (root / "masks").iterdir()}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("annotated")
    for seed, name in enumerate(objects_with()):
        orientation = 6 if "turned" in name else 1
        put(
            root / "raw" / name, png(as_stored(np.asarray(picture(seed, (80, 40))), orientation), orientation)
        )
        if "no_mask" not in name:
            put(root / "masks" / name.removeprefix("x/"), png(LAWN))
    return root


@pytest.fixture(scope="module")
def built(root):
    return build_annotated(root / "raw", root / "out", objects_with(), masks_in(root), **OPTIONS)


@pytest.fixture(scope="module")
def folder(built):
    return built[0]


def test_the_manifest_and_the_summary(built):
    folder, overview = built
    info = cli_json("info", folder)
    assert (info["format_version"], info["recipe"]["fit"]) == (3, "pad")
    assert info["classes"] == info["features"]["objects"]["classes"] == ["dog", "cat", "unseen"]
    assert info["features"]["objects"]["source_ids"] == [18, 17, 90]
    assert info["features"]["objects"]["flip_indexes"] == [1, 0]
    assert info["features"]["segmentation"] == {"classes": ["background", "lawn"]}
    assert info["splits"]["train"]["class_counts"] == {"dog": 1, "cat": 5, "unseen": 0}
    assert [text[:26] for text in overview.warnings] == [
        "There is one class, x: tha",
        "1 boxes passed the edge of",
        "1 images have no class mas",
        "1 objects in train have a ",
    ]
    assert rejects_of(folder) == {
        "x/far.png": "far.txt, line 2: the box from (0, 0) to (900, 9) "
        "reaches far outside the image of 80x40",
        "x/owl.png": "the label 'owl' is not among the classes",
    }
    assert "6 in 3 classes, with instance masks, with 2 keypoints each" in cli("info", folder).stdout


def expected_lawn():
    return np.pad(LAWN[::2, ::2], ((10, 10), (0, 0)), constant_values=255).tolist()


def test_stock_tfds_reads_it(folder):
    code = """
import json, sys
import tensorflow_datasets as tfds
ds, info = tfds.load("drawn", data_dir=sys.argv[1], split="train", with_info=True)
assert isinstance(info.features["objects"]["bbox"], tfds.features.BBoxFeature)
_, supervised = next(iter(tfds.load("drawn", data_dir=sys.argv[1], split="train", as_supervised=True)))
assert "bbox" in supervised and "shardwright" not in sys.modules
rows = {x["id"].decode(): x for x in ds.as_numpy_iterator()}
plain = lambda value: value.decode() if isinstance(value, bytes) else value.tolist()
print(json.dumps([info.features["objects"]["label"].names, rows], default=plain))
"""
    names, rows = run_python(code, folder.parent.parent)
    objects = rows["x/a.png"]["objects"]
    assert [names[label] for label in objects["label"]] == ["cat", "dog"]
    assert objects["bbox"] == [[0.375, 0.25, 0.625, 0.75], [0.25, 0, 0.75, 1]]
    assert (objects["is_crowd"], objects["id"], objects["area"]) == ([False, True], [0, 5], [200, 810])
    assert objects["keypoints"] == [[[25, 20, 2], [15, 20, 1]], [[0, 0, 0]] * 2]
    assert json.loads(objects["segmentation"][0]) == [[10, 15, 30, 15, 30, 25, 10, 25]]
    assert rows["x/turned.png"]["objects"]["bbox"] == objects["bbox"][:1]
    assert rows["x/empty.png"]["objects"]["bbox"] == []
    assert np.squeeze(rows["x/a.png"]["segmentation"]).tolist() == expected_lawn()
    assert np.unique(rows["x/no_mask.png"]["segmentation"]).tolist() == [255]
    assert (folder / "segmentation.labels.txt").read_text() == "background\nlawn\n"


def test_stock_webdataset_reads_it_by_the_lines_that_info_prints(folder):
    lines = cli("info", folder).stdout.split("# Load it with WebDataset\n")[1].split("\n\n")[0]
    code = f"""
import json, sys
sys.modules["torch"] = None
{lines.replace('"json")', '"json", "segmentation.png")')}
from pycocotools import mask
[(fields, classes)] = [(fields, classes) for _, fields, classes in ds if fields["id"] == "x/a.png"]
crowd = mask.toBbox(fields["objects"]["segmentation"].pop())
print(json.dumps([fields["objects"], classes.tolist(), crowd.tolist()]))
"""
    objects, classes, crowd = run_python(code)
    assert objects == {
        "boxes": [[10, 15, 30, 25], [0, 10, 40, 30]],
        "labels": [1, 0],
        "iscrowd": [False, True],
        "area": [200, 810],
        "id": [0, 5],
        "keypoints": [[[25, 20, 2], [15, 20, 1]], [[0, 0, 0]] * 2],
        "segmentation": [[[10, 15, 30, 15, 30, 25, 10, 25]]],
        "fields": [{"pose": "é"}, {}],
    }
    assert classes == expected_lawn() and crowd == [0, 10, 5, 20]


def test_a_fix_decodes_no_image_and_diff_sees_it(root, folder, monkeypatch):
    from shardwright.features.spatial import masks

    decoded = []
    prepare = masks.read_mask
    monkeypatch.setattr(
        masks, "read_mask", lambda *given: decoded.append(given[1].declared_in) or prepare(*given)
    )
    objects = objects_with(CAT._replace(box_xyxy=(20, 10, 62, 30)))
    objects["x/turned.png"] = pack_objects([CAT._replace(mask=[SQUARE[0][2:]])], "", stated_wh=(80, 40))
    redrawn = mask_file(put(root / "redrawn.png", png(LAWN[:, ::-1])), READING)
    fixed, overview = build_annotated(
        root / "raw",
        root / "out",
        objects,
        masks_in(root) | {"x/empty.png": redrawn},
        version="2.0.0",
        **OPTIONS,
    )
    assert (overview.preparation.processed, decoded) == (0, ["redrawn.png"])
    diff = cli_json("diff", folder, fixed)
    assert sorted(one["id"] for one in diff["relabelled"]) == ["x/a.png", "x/empty.png", "x/turned.png"]
    assert diff["changed"] == []
    assert cli("diff", folder, fixed).stdout.count("moved or redrawn") == 3


def test_what_is_decoded_builds_the_same_records_again(root, folder, tmp_path):
    dataset, samples = stored_samples(folder, "webdataset")
    decoded = [
        {name: feature.decode(one.values) for name, one in samples.items()}
        for feature in dataset.schema.features
    ]
    for name, one in samples.items():
        put(tmp_path / "raw" / name, one.values["image"])
    settings = {feature.name: feature.to_json() for feature in dataset.schema.features}
    again, _ = build_annotated(tmp_path / "raw", tmp_path / "out", *decoded, settings)
    rebuilt, resampled = stored_samples(again, "webdataset")
    assert rebuilt.schema.features == dataset.schema.features
    assert {name: one.values for name, one in resampled.items()} == {
        n: one.values for n, one in samples.items()
    }


def test_each_feature_has_its_own_classes_and_the_flag_orders_the_first(root, tmp_path):
    classes = put(tmp_path / "classes.txt", "y\nx\n")
    objects = {name: pack_objects([CAT, DOG._replace(mask=None)], "a.json") for name in objects_with()}
    folder, overview = build_annotated(
        root / "raw", tmp_path / "out", objects, keep_labels=True, classes=classes, resize="20x40", fit="crop"
    )
    info = cli_json("info", folder)
    assert (info["classes"], info["features"]["objects"]["classes"]) == (["y", "x"], ["cat", "dog"])
    assert info["recipe"]["fit"] == "crop"
    assert stored_samples(folder)[1]["x/a.png"].values["objects/boxes"] == [[0, 10, 20, 30], [0, 0, 20, 40]]
    assert any("pairs no left and right" in text for text in overview.warnings)
    cli("verify", folder, "--deep")


def test_among_masks_alone_a_missing_one_is_a_reject_and_a_damaged_cache_is_noticed(root, tmp_path):
    def build():
        return build_annotated(root / "raw", tmp_path / "out", masks=masks_in(root), max_errors=1)[0]

    folder = build()
    assert rejects_of(folder) == {"x/no_mask.png": "no segmentation, though others in train have one"}
    digest = manifest.load(str(folder)).digest
    for pack in (tmp_path / "out").rglob("masks/*.pack"):
        pack.write_bytes(pack.read_bytes()[::-1])
    with pytest.raises(DataError, match="changed during the build, in the source or in the cache"):
        build()
    assert manifest.load(str(build())).digest == digest


def test_deep_verify_compares_masks_with_the_index(folder, monkeypatch):
    cli("verify", folder, "--deep")
    dataset = manifest.load(str(folder))
    listed = index.load(str(folder), dataset.shards["train"][0])
    for key, feature in (("segmentation/hash", "segmentation"), ("objects/segmentation_hash", "objects")):
        text = re.sub(f'(?<="{key}":").'.encode(), b"z", listed.text)
        monkeypatch.setattr(index, "load", lambda *_, text=text: index.Index(listed.rows, text))
        shards = [("train", dataset.shards["train"][0])]
        faults = list(verify_samples.faults(str(folder), dataset, shards, set(), lambda *_: None))
        assert len(faults) == 2 and all(f"other masks in its {feature}" in fault for _, fault in faults)


def test_the_report_counts_objects_and_pixels(folder, tmp_path):
    report = cli_json("report", folder, "-o", tmp_path / "page.html")
    assert report["objects_by_class"] == {"train": {"dog": 1, "cat": 5, "unseen": 0}}
    assert {name: count for name, count in report["box_sizes"].items() if count} == {"8–16": 5, "16–32": 1}
    assert report["empty_images"] == [{"split": "train", "id": "x/empty.png"}]
    assert report["repeated_boxes"] == [{"split": "train", "id": "x/twice.png", "count": 1}]
    assert report["empty_masks"] == [{"split": "train", "id": "x/no_mask.png"}]
    assert report["pixel_shares"] == {"background": 0.75, "lawn": 0.25}
    assert report["ignored_share"] == pytest.approx(0.6)
    page = (tmp_path / "page.html").read_text()
    for kind in ("repeated_boxes", "empty_images", "empty_masks"):
        assert kind in [finding["kind"] for finding in report["findings"]] and f'id="{kind}"' in page
    assert "Objects a class" in page and "Share of pixels" in page


def test_show_draws_the_box_where_it_is_and_tints_the_mask(folder, tmp_path):
    sheets = {}
    for name in ("no_mask", "empty"):
        cli("show", folder, "--id", f"x/{name}.png", "-o", tmp_path / "sheet.png")
        sheets[name] = np.asarray(Image.open(tmp_path / "sheet.png"))[64:424, 28:388]  # The image, 9 times.
    rows, columns = np.nonzero((sheets["no_mask"] == class_colour(1)).all(axis=-1))
    assert (columns.min(), columns.max() + 1, rows.max() + 1) == (10 * 9, 30 * 9, 25 * 9)
    image = stored_samples(folder)[1]["x/empty.png"].values["image"]
    plain = np.asarray(Image.open(put(tmp_path / "plain.png", image))).repeat(9, 0).repeat(9, 1)
    is_tinted = (sheets["empty"] != plain).any(axis=-1)
    assert is_tinted[90:270, 270:].all() and not is_tinted[:, :270].any()


def test_a_damaged_record_is_named_by_show(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    [shard] = copy.glob("*.tfrecord*")
    shard.write_bytes(shard.read_bytes().replace(b"pose", b"rose"))
    assert "is damaged" in cli("show", copy, "-o", tmp_path / "sheet.png", status=1).stderr
