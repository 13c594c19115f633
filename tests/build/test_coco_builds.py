"""Whole builds of COCO and labelme sets, checked against pycocotools and read by stock readers."""

import base64
import json

import numpy as np
import pytest
from painted import as_stored, png, rejects_of, stored_samples
from pycocotools.coco import COCO
from support import cli_json, picture, put, real_data, run_python

from shardwright.features.objects import BOXES
from shardwright.geometry import View

# Each prints, for each sample's id, its objects' class names, xyxy boxes and masks as compressed runs.
DRAW_WITH_PYCOCOTOOLS = """
import json, sys
from pycocotools import mask
def runs(shape, height, width):
    if isinstance(shape, list):
        return mask.merge(mask.frPyObjects(shape, height, width))["counts"].decode()
    return shape["counts"]
found = {}
"""
STOCK_READERS = {
    "tfds": """
import tensorflow_datasets as tfds
ds, info = tfds.load("pixelwise", data_dir=sys.argv[1], split="train", with_info=True)
for x in ds.as_numpy_iterator():
    (height, width, _), objects = x["image"].shape, x["objects"]
    found[x["id"].decode()] = [
        [info.features["objects"]["label"].int2str(label) for label in objects["label"]],
        (objects["bbox"][:, [1, 0, 3, 2]] * [width, height, width, height]).tolist(),
        [runs(json.loads(text), height, width) for text in objects["segmentation"]],
    ]
""",
    "webdataset": """
sys.modules["torch"] = None
import glob, webdataset as wds
names = open(sys.argv[1] + "/pixelwise/1.0.0/objects-label.labels.txt").read().splitlines()
tars = glob.glob(sys.argv[1] + "/pixelwise/1.0.0/webdataset/*.tar")
for image, fields in wds.WebDataset(tars, shardshuffle=False).decode("rgb8").to_tuple("jpg", "json"):
    objects = fields["objects"]
    found[fields["id"]] = [
        [names[label] for label in objects["labels"]],
        objects["boxes"],
        [runs(shape, *image.shape[:2]) for shape in objects["segmentation"]],
    ]
""",
}


@pytest.fixture(scope="module")
def pixelwise(tmp_path_factory):
    out = tmp_path_factory.mktemp("pixelwise")
    cli_json("build", real_data("annotated/coco/pixelwise"), out)
    return out


@pytest.fixture(scope="module")
def truth():
    return COCO(real_data("annotated/coco/pixelwise/instances.json"))


def test_at_full_size_masks_equal_pycocotools_own(pixelwise, truth):
    dataset, samples = stored_samples(pixelwise / "pixelwise/1.0.0")
    [objects] = [feature for feature in dataset.schema.features if feature.name == "objects"]
    assert len(samples) == len(truth.imgs) == 6
    for number, image in truth.imgs.items():
        size_wh = image["width"], image["height"]
        stored = samples[f"images/{image['file_name']}"].values
        masks = objects.in_view(stored, size_wh, View.of(size_wh), with_further=True)["masks"]
        assert np.array_equal(masks, [truth.annToMask(annotation) for annotation in truth.imgToAnns[number]])


@pytest.mark.parametrize("reader", STOCK_READERS)
def test_stock_readers_give_the_boxes_class_names_and_masks(pixelwise, truth, reader):
    found = run_python(DRAW_WITH_PYCOCOTOOLS + STOCK_READERS[reader] + "print(json.dumps(found))", pixelwise)
    for number, image in truth.imgs.items():
        names, boxes, masks = found[f"images/{image['file_name']}"]
        annotations = truth.imgToAnns[number]
        assert names == [truth.cats[annotation["category_id"]]["name"] for annotation in annotations]
        expected = [[x, y, x + w, y + h] for x, y, w, h in (annotation["bbox"] for annotation in annotations)]
        np.testing.assert_allclose(boxes, expected, atol=0.01)
        counts = [truth.annToRLE(annotation)["counts"] for annotation in annotations]
        assert masks == [text if isinstance(text, str) else text.decode() for text in counts]


UPRIGHT_BOX = [10, 5, 30, 15]  # In a photo of 80x40.


def turned_photo(seed, orientation):
    return png(as_stored(np.asarray(picture(seed, (80, 40))), orientation), orientation)


def write_coco(folder, entries, **more):
    """Each entry has an image's name, its EXIF orientation, the size to state, and an xywh box."""
    content = {"images": [], "annotations": [], "categories": [{"id": 5, "name": "cat"}], **more}
    for number, (name, orientation, (width, height), box) in enumerate(entries):
        if not (folder / name).exists():
            put(folder / name, turned_photo(number, orientation))
        content["images"].append({"id": number, "file_name": name, "width": width, "height": height})
        content["annotations"].append({"id": number, "image_id": number, "category_id": 5, "bbox": box})
    put(folder / "boxes.json", json.dumps(content))


def boxes_in(folder):
    _, samples = stored_samples(folder)
    return {name: sample.values[BOXES] for name, sample in samples.items()}


def test_boxes_follow_exif_whichever_picture_they_were_drawn_on_and_a_fix_decodes_nothing(tmp_path):
    entries = [
        ("upright.png", 6, (80, 40), [10, 5, 20, 10]),
        ("stored.png", 6, (40, 80), [5, 50, 10, 20]),
        ("far.png", 1, (80, 40), [10, 5, 900, 10]),
    ]
    write_coco(tmp_path / "in/a", entries)
    write_coco(tmp_path / "in/c", [("cannot_tell.png", 3, (80, 40), [10, 5, 20, 10])])
    write_coco(
        tmp_path / "in/b",
        [("studio.png", 6, (40, 80), [10, 5, 20, 10])],
        info={"contributor": "Label Studio"},
    )
    summary = cli_json("build", tmp_path / "in", tmp_path, "--name", "pets", "--max-errors", 1)
    names = ["a/upright.png", "a/stored.png", "c/cannot_tell.png", "b/studio.png"]
    assert boxes_in(tmp_path / "pets/1.0.0") == {name: [UPRIGHT_BOX] for name in names}
    assert sum("--annotations-on" in text for text in summary["warnings"]) == 2
    assert rejects_of(tmp_path / "pets/1.0.0")["a/far.png"].startswith("a/boxes.json, annotation 2: the box")

    entries[-1] = ("far.png", 1, (80, 40), [10, 5, 20, 10])
    write_coco(tmp_path / "in/a", entries)
    flags = ("--name", "pets", "--version", "1.0.1", "--annotations-on", "stored")
    summary = cli_json("build", tmp_path / "in", tmp_path, *flags)
    boxes = boxes_in(tmp_path / "pets/1.0.1")
    assert (boxes["a/far.png"], boxes["c/cannot_tell.png"]) == ([UPRIGHT_BOX], [[50, 25, 70, 35]])
    assert summary["images_processed"] == 0


def test_labelme_is_drawn_on_the_upright_photo_which_may_be_only_inside_the_file(tmp_path):
    shape = {"label": "cat", "shape_type": "rectangle", "points": [[30, 5], [10, 15]]}
    data = base64.b64encode(turned_photo(0, 3)).decode()
    put(tmp_path / "in/a.json", json.dumps({"shapes": [shape], "imagePath": "a.png", "imageData": data}))
    summary = cli_json("build", tmp_path / "in", tmp_path, "--name", "pets")
    assert boxes_in(tmp_path / "pets/1.0.0") == {"a.png": [UPRIGHT_BOX]} and not summary["warnings"]
