"""CVAT writes a turned box as it was before the turn, with the angle among its attributes."""

import json

import pytest
from support import encoded, picture, put

import shardwright as sw


def coco(degrees):
    box = {"image_id": 1, "category_id": 1, "bbox": [12, 20, 40, 8], "attributes": {"rotation": degrees}}
    images = [{"id": 1, "file_name": "0.jpg"}]
    content = {"images": images, "annotations": [box], "categories": [{"id": 1, "name": "ship"}]}
    return "annotations.json", json.dumps(content)


def voc(degrees):
    box = "<bndbox><xmin>12.0</xmin><ymin>20.0</ymin><xmax>52.0</xmax><ymax>28.0</ymax></bndbox>"
    turn = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    return "0.xml", f"<annotation><object><name>ship</name>{box}{turn}</object></annotation>"


@pytest.mark.parametrize("export", [coco, voc])
@pytest.mark.parametrize(
    ("degrees", "box"),
    [(0.0, [12, 20, 52, 28]), (90, [28, 4, 36, 44]), (330.0, [12.679, 10.536, 51.321, 37.464])],
)
def test_the_box_encloses_the_turned_one(tmp_path, export, degrees, box):
    put(tmp_path / "raw/0.jpg", encoded(picture(0, (64, 48))))
    name, text = export(degrees)
    put(tmp_path / "raw" / name, text)
    sw.build(tmp_path / "raw", tmp_path / "out")
    assert sw.open(tmp_path / "out/raw")[0]["objects"]["boxes"][0].tolist() == pytest.approx(box, abs=0.01)
