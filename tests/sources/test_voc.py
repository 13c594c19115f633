"""Pascal VOC: its XML files, its split lists, and the masks that only some photos have."""

import contextlib
import random

import numpy as np
import pytest
from painted import png
from support import encoded, picture, put

from shardwright.errors import BadAnnotation, DataError
from shardwright.features.objects import Objects
from shardwright.features.segmentation import Segmentation
from shardwright.sources.files.text import NotText
from shardwright.sources.kinds.voc import VocFormat

JPEG = encoded(picture(0))
PALETTE = [(level, 255 - level, 0) for level in range(256)]


def xml(name="cat", box=(5, 7, 20, 30), more=""):
    corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box))
    return (
        "<annotation>\n<filename>wrong.jpg</filename>\n<size><width>48</width><height>40</height></size>\n"
        f"<object>\n<name>{name}</name>{more}<bndbox>{corners}</bndbox></object>\n</annotation>\n"
    )


def write(root, stems="abc", **lists):
    for stem in stems:
        put(root / f"JPEGImages/{stem}.jpg", JPEG)
        put(root / f"Annotations/{stem}.xml", xml())
    for name, text in lists.items():
        put(root / f"ImageSets/Main/{name}.txt", text)
    return root


def splits_of(found):
    return {sample.source.rpartition("/")[2][0]: sample.split for sample in found.samples}


def boxes_in(text):
    data = text if isinstance(text, bytes) else text.encode()
    return [list(box) for box in VocFormat().parse(data, "a.xml")[0].boxes]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ((5, 7, 20, 30), [4, 6, 20, 30]),
        ((0, 7, 20, 30), [0, 7, 20, 30]),
        ((5.5, 7, 20, 30), [5.5, 7, 20, 30]),
    ],
)
def test_pixels_count_from_one_unless_the_numbers_show_otherwise(written, read):
    assert boxes_in(xml(box=written)) == [read]


@pytest.mark.parametrize(
    "saved",
    [
        xml().replace("\n", "\r\n"),
        xml().encode("utf-16"),
        xml().encode("utf-8-sig"),
        '\n<?xml version="1.0"?>' + xml(),
        ('<?xml version="1.0" encoding="gb2312"?>' + xml(name="猫")).encode("gb2312"),
        xml().replace("<xmin>5</xmin><ymin>7</ymin>", "<ymin> 7 </ymin><xmin>5</xmin>"),
        xml(more="<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"),
    ],
)
def test_a_file_gives_the_same_box_however_it_was_saved(saved):
    assert boxes_in(saved) == [[4, 6, 20, 30]]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (xml(box=("x", 7, 20, 30)), r"a.xml, line 4: <xmin> is 'x'"),
        (xml(name=" "), "line 4: the object's <name> is empty"),
        (xml()[:-8], "not valid XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]>' + xml(name="&b;"), "never expanded"),
        ("<annotation>" + "<a>" * 100_000, "nested deeper"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named_with_its_line(text, reason):
    with pytest.raises(BadAnnotation, match=reason):
        boxes_in(text)


def test_damaged_files_give_objects_or_a_reason():
    rng = random.Random(0)
    num_read = 0
    for _ in range(1500):
        data = bytearray(xml().encode())
        for _ in range(rng.randrange(1, 3)):
            start = rng.randrange(len(data))
            data[start : start + rng.randrange(3)] = rng.choice(
                [b"", b"9", b"<", b"-", b"e", b"\xff", b"nan"]
            )
        with contextlib.suppress(BadAnnotation, NotText):
            assert np.isfinite(boxes_in(bytes(data))).all()
            num_read += 1
    assert 0 < num_read < 1500


@pytest.mark.parametrize(
    "lists",
    [
        {"train": "a\n", "val": "b\n", "trainval": "a\nb\n", "test": "c\n", "cat_train": "a 1\nb -1\n"},
        {"trainval": "a\r\nb\r\n", "val": "b\r\n", "test": "c\r\n"},
        {"cat_train": "a.jpg 1\n", "cat_val": "b.jpg 1\n", "cat_test": "c.jpg -1\n"},
    ],
)
def test_lists_give_the_splits_and_no_image_comes_twice(scan, tmp_path, lists):
    found = scan(write(tmp_path / "VOCdevkit/VOC2012", **lists).parent)
    assert len(found.samples) == 3 and splits_of(found) == {"a": "train", "b": "val", "c": "test"}
    assert not found.rejects and not any(sample.label for sample in found.samples)


def test_files_beside_their_images_are_read_as_objects(scan, tmp_path):
    for split in ("train", "valid"):
        put(tmp_path / split / "a.jpg", JPEG)
        put(tmp_path / split / "a.xml", xml(name=split))
    found = scan(tmp_path)
    classes = {sample.split: dict(sample.annotations)[Objects].classes for sample in found.samples}
    assert classes == {"train": ("train",), "valid": ("valid",)}


def test_a_missing_image_is_a_reject(scan, tmp_path):
    (write(tmp_path) / "JPEGImages/b.jpg").unlink()
    assert list(scan(tmp_path).rejects) == ["Annotations/b.xml"]


def test_some_photos_have_masks_whose_names_are_the_challenges(scan, tmp_path):
    write(tmp_path)
    values = np.zeros((40, 48), np.uint8)
    values[10:20, 10:20] = 8
    for folder in ("SegmentationClass", "SegmentationObject"):
        put(tmp_path / folder / "a.png", png(values, palette=PALETTE))
    found = scan(tmp_path)
    masks = {sample.source: dict(sample.annotations).get(Segmentation) for sample in found.samples}
    assert [name for name, mask in masks.items() if mask] == ["JPEGImages/a.jpg"] and len(masks) == 3
    assert masks["JPEGImages/a.jpg"].declared_in == "SegmentationClass/a.png"
    assert masks["JPEGImages/a.jpg"].reading.classes[8] == "cat"
    assert len(scan(tmp_path, masks="none").samples) == 3


def test_labels_in_split_lists_are_offered_and_never_dropped_unsaid(scan, scan_suggested, tmp_path):
    stems = ["Manx_1", "Manx_2", "pug_1", "pug_2"]
    for stem in stems:
        put(tmp_path / f"images/{stem}.jpg", JPEG)
        put(tmp_path / f"annotations/xmls/{stem}.xml", xml())
    put(tmp_path / "annotations/trainval.txt", "Manx_1 1 1 1\npug_1 2 2 1\n")
    put(tmp_path / "annotations/test.txt", "Manx_2 1 1 1\npug_2 2 2 1\n")
    try:
        scans = [scan(tmp_path)]
    except DataError as error:
        scans = scan_suggested(error)
    assert all(len(found.samples) == 4 for found in scans)
    assert len({sample.label for sample in scans[0].samples}) == 2
