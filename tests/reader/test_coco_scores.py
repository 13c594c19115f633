"""COCO files built and read back, with pycocotools as the judge."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import cli_json, encoded, picture, put, real_data, run_python

import shardwright as sw


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Wide and tall photos with polygons, of which some are small, in classes whose ids have gaps."""
    folder, chance = tmp_path_factory.mktemp("drawn"), np.random.default_rng(0)
    categories = [{"id": number, "name": f"class {number}"} for number in (3, 4, 90)]
    images, annotations = [], []
    for number in range(1, 13):
        size_wh = chance.integers(330, 640, 2).tolist()
        put(folder / f"{number}.jpg", encoded(picture(number, size_wh)))
        images.append({"id": number, "file_name": f"{number}.jpg", "width": size_wh[0], "height": size_wh[1]})
        for spread in (0.02, 0.1, 0.3, 0.3)[: number % 5]:
            points = (
                (chance.uniform(0.3, 0.7, 2) + chance.uniform(-spread, spread, (5, 2))) * size_wh
            ).round(2)
            box = [*points.min(axis=0), *np.ptp(points, axis=0)]
            ids = {"id": len(annotations), "image_id": number, "category_id": int(chance.choice([3, 4, 90]))}
            shape = {"bbox": box, "area": box[2] * box[3], "segmentation": [points.ravel().tolist()]}
            annotations.append({**ids, **shape, "iscrowd": 0})
    content = {"images": images, "annotations": annotations, "categories": categories}
    return put(folder / "instances.json", json.dumps(content))


def truth_in(file):
    truth = COCO(file)
    for number, annotation in enumerate(truth.dataset["annotations"], 1):
        annotation["id"] = number  # The scoring takes an id of 0 for no match.
    truth.createIndex()
    return truth


@pytest.mark.parametrize("name", ["drawn", "sharks"])
def test_boxes_resized_padded_and_flipped_score_in_full_once_mapped_back(name, drawn, tmp_path):
    file = drawn if name == "drawn" else real_data("annotated/coco/sharks") / "train/_annotations.coco.json"
    built = cli_json("build", file, tmp_path, "--name", name, "--resize", 320, "--workers", 1)
    category_ids = built["features"]["objects"]["source_ids"]

    results, mirrored = [], []
    for sample in sw.open(built["path"], fields=["to_source", "meta"]).resize((256, 256), fit="pad").flip():
        matrix, objects = sample["to_source"], sample["objects"]
        mirrored.append(matrix[0, 0] < 0)
        corners = np.sort(objects["boxes"].reshape(-1, 2, 2) @ matrix[:, :2].T + matrix[:, 2], axis=1)
        for (low, high), label in zip(corners, objects["labels"]):
            ids = {"image_id": sample["meta"]["image_id"], "category_id": category_ids[label]}
            results.append({**ids, "bbox": [*low, *(high - low)], "score": 1})
    assert any(mirrored) and not all(mirrored)

    truth = truth_in(file)
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] >= 0.99


def test_at_full_size_the_readers_masks_equal_pycocotools_own(drawn, tmp_path):
    built = cli_json("build", drawn, tmp_path, "--name", "drawn", "--workers", 1)
    truth = truth_in(drawn)
    compared = 0
    for sample in sw.open(built["path"], fields=["masks", "meta"]):
        annotations = truth.imgToAnns[sample["meta"]["image_id"]]
        for mask, annotation in zip(sample["objects"]["masks"], annotations, strict=True):
            assert np.array_equal(mask, truth.annToMask(annotation))
            compared += 1
    assert compared == len(truth.anns) > 20


def test_a_target_has_cocos_own_image_id_unless_a_join_repeats_it(drawn, tmp_path):
    built = cli_json("build", drawn, tmp_path, "--name", "drawn", "--resize", 32, "--workers", 1)
    code = """
import json, sys, shardwright as sw
data = sw.open(sys.argv[1])
def image_ids(loader):
    targets = [target for _, target in loader.to_torch(as_supervised=True)]
    moved = [{name: value.to("cpu") for name, value in target.items()} for target in targets]
    assert all({target["image_id"]: True}[target["image_id"].item()] for target in moved)
    return [target["image_id"] for target in moved]
some = data.select(ids=["7.jpg", "2.jpg"])
print(json.dumps([list(data.ids), image_ids(data), image_ids(some), image_ids(sw.concat([some, data]))]))
"""
    names, whole, chosen, joined = run_python(code, built["path"])
    assert [f"{number}.jpg" for number in whole] == names and chosen == [7, 2]
    assert joined[:2] == [7, 2] and len(set(joined)) == 14
