"""Class masks beside images: where they are found, and what their values are taken for."""

import numpy as np
import pytest
from painted import png, rejects_of
from PIL import Image
from support import cli, cli_json, encoded, picture, put

import shardwright as sw
from shardwright.errors import DataError, UsageError
from shardwright.features.segmentation import Segmentation

JPEG = encoded(picture(0))


def two_regions(inner, outer=0):
    mask = np.empty((40, 48, *np.shape(inner)), np.uint8)
    mask[:] = outer
    mask[10:30, 12:36] = inner
    return mask


MASK = png(two_regions(1))


def write(root, pairs, mask=MASK):
    for image, mask_name in pairs.items():
        put(root / image, JPEG)
        put(root / mask_name, mask)
    return root


def masks_of(found):
    return {sample.source: dict(sample.annotations).get(Segmentation) for sample in found.samples}


def pairs_in(found):
    return {source: mask and mask.declared_in for source, mask in masks_of(found).items()}


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("train/images/{}.jpg", "train/masks/{}.png"),
        ("images/val/{}.jpg", "annotations/val/{}.png"),
        ("img_dir/val/{}.jpg", "ann_dir/val/{}.png"),
        ("train_images/{}.jpg", "train_masks/{}_mask.png"),
        ("Images/{}.jpg", "Labels/{}_L.png"),
        ("leftImg8bit/val/ulm/{}_leftImg8bit.png", "gtFine/val/ulm/{}_gtFine_labelIds.png"),
        ("{}.jpg", "{}_mask.png"),
    ],
)
def test_usual_layouts_are_found_with_no_flag(scan, tmp_path, image, mask):
    pairs = {image.format(stem): mask.format(stem) for stem in ("a1", "b2")}
    found = scan(write(tmp_path, pairs))
    assert pairs_in(found) == pairs and not found.rejects
    assert {sample.split for sample in found.samples} == {"val" if "val" in image else "train"}


def test_folders_of_classes_named_mask_stay_classes(scan, tmp_path):
    for name in ("mask", "no_mask"):
        put(tmp_path / name / "1.jpg", JPEG)
    assert sorted(sample.label for sample in scan(tmp_path).samples) == ["mask", "no_mask"]


def test_two_folders_of_masks_are_refused_with_a_command_for_each(scan, scan_suggested, tmp_path):
    write(tmp_path, {"images/a.jpg": "masks/a.png"})
    put(tmp_path / "labels/a.png", MASK)
    with pytest.raises(DataError, match="several masks") as error:
        scan(tmp_path)
    assert [pairs_in(found) for found in scan_suggested(error.value)] == [
        {"images/a.jpg": "labels/a.png"},
        {"images/a.jpg": "masks/a.png"},
    ]


def test_the_flag_names_a_folder_inside_or_outside(scan, tmp_path):
    write(tmp_path, {"set/photos/a.jpg": "set/drawn/a.png"})
    for source, flag in [
        ("set", "drawn"),
        ("set", tmp_path / "set/drawn"),
        ("set/photos", tmp_path / "set/drawn"),
    ]:
        assert list(pairs_in(scan(tmp_path / source, masks=str(flag))).values()) == ["drawn/a.png"]
    with pytest.raises(UsageError, match="no folder of that name"):
        scan(tmp_path / "set", masks="painted")
    with pytest.raises(UsageError, match="reads no masks"):
        scan(tmp_path / "set", masks="drawn", kind="folders")


def test_a_missing_half_of_a_pair_is_a_reject_but_a_split_may_have_no_masks(scan, tmp_path):
    write(tmp_path, {f"train/images/{stem}.jpg": f"train/masks/{stem}.png" for stem in "abc"})
    put(tmp_path / "test/images/d.jpg", JPEG)
    (tmp_path / "train/images/a.jpg").unlink()
    (tmp_path / "train/masks/b.png").unlink()
    found = scan(tmp_path)
    assert sorted(found.rejects) == ["train/images/b.jpg", "train/masks/a.png"]
    assert pairs_in(found) == {"train/images/c.jpg": "train/masks/c.png", "test/images/d.jpg": None}


def test_folders_above_the_pairs_are_offered_as_labels(scan, scan_suggested, tmp_path):
    write(tmp_path, {f"{name}/images/a.jpg": f"{name}/masks/a.png" for name in ("benign", "malignant")})
    [found] = scan_suggested(scan(tmp_path).said())
    assert sorted(sample.label for sample in found.samples) == ["benign", "malignant"]
    assert all(masks_of(found).values())


@pytest.mark.parametrize(
    ("name", "text", "mask"),
    [
        ("classes.txt", "background\nroad\n", MASK),
        ("id2label.json", '{"0": "background", "1": "road", "255": "void"}', MASK),
        ("_classes.csv", "Pixel Value, Class\r\n0, background\r\n1, road\r\n", MASK),
        ("classes.txt", "background\nroad\n", png(two_regions(255))),
        ("labelmap.txt", "# label:color\nbackground:0,0,0::\nroad:9,8,7::\n", png(two_regions((9, 8, 7)))),
        ("class_dict.csv", "name,r,g,b\nbackground,0,0,0\nroad, 9, 8, 7\n", png(two_regions((9, 8, 7)))),
    ],
    ids=range(6),
)
def test_a_list_beside_the_masks_names_their_classes(scan, tmp_path, name, text, mask):
    write(tmp_path, {"images/a.jpg": "masks/a.png"}, mask)
    put(tmp_path / name, text.encode("utf-8-sig"))
    [found] = masks_of(scan(tmp_path)).values()
    assert found.reading.classes == ("background", "road")


def test_jpeg_masks_are_refused_and_the_way_out_works(tmp_path):
    mask = encoded(Image.fromarray(two_regions(255)), quality=60)
    source = write(tmp_path / "raw", {"images/a.jpg": "masks/a.jpg"}, mask)
    assert "`0-127 background`" in cli("build", source, tmp_path / "out", status=1).stderr
    ranges = put(tmp_path / "ranges.txt", "0-127 background\n128-255 object\n")
    cli("build", source, tmp_path / "out", "--mask-classes", ranges)
    assert np.array_equal(sw.open(tmp_path / "out/raw")[0]["segmentation"], two_regions(1))


def test_colours_become_indexes_and_bad_masks_come_under_the_budget(tmp_path):
    pairs = {f"images/{stem}.jpg": f"masks/{stem}.png" for stem in "abcdef"}
    source = write(tmp_path / "raw", pairs, png(two_regions((255, 0, 0), (0, 0, 255))))
    put(source / "masks/b.png", png(two_regions((255, 0, 0), (0, 0, 255))[:30]))
    put(source / "masks/c.png", png(two_regions((255, 0, 0), (1, 2, 3))))
    classes = put(tmp_path / "classes.txt", "#FF0000 roof\n#0000ff water\n")
    built = cli_json("build", source, tmp_path / "out", "--mask-classes", classes, "--max-errors", 2)
    assert built["features"]["segmentation"]["classes"] == built["classes"] == ["roof", "water"]
    samples = list(sw.open(tmp_path / "out/raw"))
    assert len(samples) == 4
    assert all(np.array_equal(sample["segmentation"], two_regions(0, 1)) for sample in samples)
    reasons = " ".join(rejects_of(tmp_path / "out/raw/1.0.0").values())
    assert "masks/b.png" in reasons and "masks/c.png" in reasons and "#010203" in reasons
