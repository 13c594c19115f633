"""Rotated boxes from each tool lie on their shapes, whatever the build and the reader do to the image."""

import json

import numpy as np
import pytest
from annotated_sources import labelme_file, photo
from painted import as_stored, drawn, flat, png, turned
from support import cli, put

import shardwright as sw

SIZE = (200, 160)


def dota(root, name, shapes):
    rows = [f"{flat(turned(*shape))} ship 0" for shape in shapes]
    put(root / f"labelTxt/{name}.txt", "\r\n".join(["imagesource:GoogleEarth", "gsd:null", *rows]))


def yolo_obb(root, name, shapes):
    put(root / "data.yaml", "train: images\nnames: [ship]")
    put(root / f"labels/{name}.txt", "\n".join(f"0 {flat(turned(*shape) / SIZE)}" for shape in shapes))


def cvat(root, name, shapes):
    path = root / "annotations.json"
    content = json.loads(path.read_text()) if path.exists() else {"images": [], "annotations": []}
    content["images"].append({"id": name, "file_name": f"{name}.png"})
    for x, y, width, height, degrees in shapes:
        box = {"bbox": [x - width / 2, y - height / 2, width, height], "attributes": {"rotation": degrees}}
        content["annotations"].append({"image_id": name, "category_id": 1, **box})
    put(path, json.dumps(content | {"categories": [{"id": 1, "name": "ship"}]}))


def labelme(root, name, shapes):
    entries = [{"label": "ship", "shape_type": "rotation", "points": turned(*one).tolist()} for one in shapes]
    document = json.loads(labelme_file(f"{name}.png", *entries))
    put(root / f"images/{name}.json", json.dumps(document | {"imageWidth": SIZE[0], "imageHeight": SIZE[1]}))


def painted(root, write, seed):
    random = np.random.default_rng(seed)
    for number in range(8):
        shapes = [
            (
                x + random.uniform(-5, 5),
                random.uniform(45, 115),
                70,
                24,
                random.uniform(0, 360) * (number > 0),
            )
            for x in (50, 150)
        ]
        upright = np.dstack([drawn([turned(*shape) for shape in shapes], SIZE)] * 3)
        put(root / f"images/{number}.png", png(as_stored(upright, number + 1), number + 1))
        write(root, number, shapes)
    return root


def assert_on_their_shapes(sample):
    image, objects = sample["image"][..., 0], sample["objects"]
    height, width = image.shape
    assert objects["corners"].dtype == np.float32 and objects["corners"].shape == (
        len(objects["boxes"]),
        4,
        2,
    )
    assert (np.abs(drawn(objects["corners"], (width, height)).astype(int) - image) > 160).sum() <= 2
    for corners, box in zip(objects["corners"], objects["boxes"]):
        assert (box[:2] >= corners.min(axis=0) - 0.01).all() and (box[2:] <= corners.max(axis=0) + 0.01).all()


@pytest.mark.parametrize("write", [dota, yolo_obb, cvat, labelme])
def test_corners_follow_turns_resizes_crops_and_flips(tmp_path, write):
    source = painted(tmp_path / "raw", write, seed=len(write.__name__))
    sw.build(source, tmp_path / "out", resize=(120, 120), fit="crop", annotations_on="upright")
    loader = sw.open(tmp_path / "out/raw")
    assert [len(sample["objects"]["corners"]) for sample in loader] == [2] * 8
    for sample in [*loader, *loader.shuffle(seed=1).random_resized_crop(96).flip().repeat(5)]:
        assert_on_their_shapes(sample)
    assert next(iter(loader.batch(4)))["objects"]["corners"].shape == (4, 2, 4, 2)


def test_an_object_goes_when_a_crop_shows_only_its_boxs_empty_corner(tmp_path):
    put(tmp_path / "raw/images/0.png", png(np.zeros((160, 200, 3), np.uint8)))
    dota(tmp_path / "raw", 0, [(100, 80, 140, 10, 45)])

    def corners(item):
        return [item.crop((0, 0, 70, 50)), item.crop((130, 0, 200, 50))]

    sw.build(tmp_path / "raw", tmp_path / "out", steps=[corners])
    counts = {sample["id"][-1]: len(sample["objects"]["boxes"]) for sample in sw.open(tmp_path / "out/raw")}
    assert counts == {"0": 1, "1": 0}


def test_they_are_shown_built_again_and_exported(tmp_path):
    sw.build(painted(tmp_path / "raw", dota, seed=0), tmp_path / "out", annotations_on="upright")
    cli("show", tmp_path / "out/raw", "-n", "1", "-o", tmp_path / "sheet.png")
    cli("export", tmp_path / "out/raw", tmp_path / "obb", "--as", "yolo-obb")
    for source in ("obb", "out/raw"):
        sw.build(tmp_path / source, tmp_path / "again", name="it", resize=80, overwrite=True)
        samples = list(sw.open(tmp_path / "again/it"))
        assert sum(len(sample["objects"]["corners"]) for sample in samples) == 16
        for sample in samples:
            assert_on_their_shapes(sample)


def test_an_exported_box_that_the_image_cuts_stays_inside_it(tmp_path):
    put(tmp_path / "raw/images/0.png", png(np.zeros((160, 200, 3), np.uint8)))
    dota(tmp_path / "raw", 0, [(190, 80, 80, 20, 0)])
    sw.build(tmp_path / "raw", tmp_path / "out")
    cli("export", tmp_path / "out/raw", tmp_path / "obb", "--as", "yolo-obb")
    [path] = (tmp_path / "obb/labels").rglob("*.txt")
    assert (np.loadtxt(path)[1:].reshape(4, 2) * SIZE).round(2).tolist() == [
        [150, 70],
        [200, 70],
        [200, 90],
        [150, 90],
    ]


def test_a_dota_row_may_leave_out_its_difficulty(tmp_path):
    put(tmp_path / "raw/images/0.jpg", photo(0))
    put(tmp_path / "raw/labelTxt/0.txt", "8 12 40 12 40 36 8 36 ship\n")
    assert sw.build(tmp_path / "raw", tmp_path / "out")["classes"] == ["ship"]
    assert sw.open(tmp_path / "out/raw")[0]["objects"]["boxes"].tolist() == [[8, 12, 40, 36]]


def test_kitti_has_its_boxes_and_neither_its_right_view_nor_its_ignored_regions(tmp_path):
    rows = "Car 0.00 0 -1.2 8.00 12.00 40.00 36.00 1.5 1.6 3.9 2.0 1.5 20.0 -1.1\n"
    rows += "DontCare -1 -1 -10 1.00 2.00 9.00 9.00 -1 -1 -1 -1000 -1000 -1000 -10\n"
    for number in range(3):
        for side in (2, 3):
            put(tmp_path / f"raw/training/image_{side}/{number}.jpg", photo([side, number]))
        put(tmp_path / f"raw/training/label_2/{number}.txt", rows)
        put(tmp_path / f"raw/training/calib/{number}.txt", "P0: 7.07e+02 0 6.04e+02 0")
    put(tmp_path / "raw/testing/image_2/0.jpg", photo(9))
    manifest = sw.build(tmp_path / "raw", tmp_path / "out", resize=24)
    assert manifest["classes"] == ["Car"] and manifest["num_rejected"] == 0
    samples = list(sw.open(tmp_path / "out/raw", "training"))
    assert sorted(sample["id"] for sample in samples) == [f"image_2/{number}.jpg" for number in range(3)]
    assert all(sample["objects"]["boxes"].tolist() == [[4, 6, 20, 18]] for sample in samples)
    assert "objects" not in sw.open(tmp_path / "out/raw", "testing")[0]


def test_visdrone_has_its_splits_its_names_and_no_ignored_regions(tmp_path):
    rows = "8,12,32,24,1,4,0,0\n1,1,9,9,0,0,0,0\n2,2,9,9,0,11,0,1\n3,4,5,6,1,10,1,2,\n"
    for number, split in enumerate(["train", "val", "test-dev"]):
        put(tmp_path / f"raw/VisDrone2019-DET-{split}/images/0.jpg", photo(number))
        put(tmp_path / f"raw/VisDrone2019-DET-{split}/annotations/0.txt", rows)
    done = cli("build", tmp_path / "raw", tmp_path / "out")
    assert "6 rows mark regions to ignore" in done.stderr
    for split in ("train", "val", "test"):
        loader = sw.open(tmp_path / "out/raw", split)
        [objects] = [sample["objects"] for sample in loader]
        assert objects["boxes"].tolist() == [[8, 12, 40, 36], [3, 4, 8, 10]]
        assert [loader.classes[label] for label in objects["labels"]] == ["car", "motor"]
        assert objects["labels"].tolist() == [3, 9]
