"""How a source's class masks are read."""

from collections import Counter

import numpy as np
import pytest
from examples_of_features import prepare_mask
from painted import png
from PIL import Image
from support import encoded, real_data

from shardwright.errors import BadAnnotation, DataError
from shardwright.features.segmentation import Segmentation
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.mask_classes import parse_mask_classes
from shardwright.features.spatial.mask_pixels import decode_mask
from shardwright.features.spatial.mask_reading import MaskFile, choose_reading
from shardwright.geometry import View

RED, GREEN, BLACK = (255, 0, 0), (0, 255, 0), (0, 0, 0)


def bands(*values, dtype=np.uint8):
    return np.repeat(np.array([values], dtype), 4, axis=0).repeat(4, axis=1)


def prepared(data, reading, size_wh=None):
    size_wh = size_wh or decode_mask(data).size_wh
    image = ImageFacts(size_wh, View.of(size_wh), View.of(size_wh))
    return prepare_mask(data, MaskFile(data, reading, "m.png"), image, Counter())


def read(files, classes=None):
    """The classes of a dataset of these masks, and each as the reader gets it."""
    listed = parse_mask_classes(classes, "classes.txt") if classes else None
    reading = choose_reading({f"{i}.png": data for i, data in enumerate(files)}, listed)
    values = [prepared(data, reading) for data in files]
    feature = Segmentation.for_dataset((), None, {t for one in values for t in Segmentation.traits(one)}, {})
    return feature.classes, [feature.to_fields(feature.encode(one, []))["segmentation"] for one in values]


def disc():
    rows, columns = np.mgrid[:256, :256]
    sharp = (np.hypot(rows - 128, columns - 128) < 90).astype(np.uint8) * 255
    return Image.fromarray(sharp).resize((64, 64), Image.Resampling.BILINEAR)


@pytest.mark.parametrize(
    ("files", "listed", "classes", "expected"),
    [
        ([png(bands(0, 2, 255))], None, "0 1 2", [(0, 2, 255)]),
        ([png(bands(0, 255)), png(bands(0, 0))], None, "background foreground", [(0, 1), (0, 0)]),
        ([png(bands(0, 1) > 0)], None, "background foreground", [(0, 1)]),
        ([png(np.dstack([bands(0, 1)] * 3))], None, "0 1", [(0, 1)]),
        ([png(bands(2, 0), palette=[BLACK, GREEN, RED])], None, "0 1 2", [(2, 0)]),
        ([png(bands(RED, BLACK)), png(bands(GREEN))], None, "#000000 #00FF00 #FF0000", [(2, 0), (1,)]),
        (
            [png(bands(0, 1), palette=order) for order in ([RED, GREEN], [GREEN, RED])],
            None,
            "#00FF00 #FF0000",
            [(1, 0), (0, 1)],
        ),
        (
            [png(bands(7, 26, 3, 255, 8))],
            "26 car\r\n7 road\n\n8 road\n3 ignore",
            "car road",
            [(1, 0, 255, 255, 1)],
        ),
        ([png(bands(0, 255))], "255 polyp\n0 colon", "polyp colon", [(1, 0)]),
        ([png(bands(RED, BLACK, GREEN))], "#ff0000 a\n#000000 b\n#00FF00 ignore", "a b", [(0, 1, 255)]),
    ],
)
def test_each_form_of_mask_is_told_from_the_others(files, listed, classes, expected):
    found, masks = read(files, listed)
    assert found == tuple(classes.split())
    assert [mask.tolist() for mask in masks] == [bands(*values).tolist() for values in expected]


def test_past_255_classes_masks_have_16_bits():
    classes, masks = read([png(bands(255, 300, 65535, dtype=np.uint16)), png(bands(1, 2))])
    assert len(classes) == 301
    assert [(mask.dtype, mask[0, ::4].tolist()) for mask in masks] == [
        (np.uint16, [255, 300, 65535]),
        (np.uint16, [1, 2]),
    ]


@pytest.mark.parametrize(("form", "cause"), [("PNG", "smoothed edges"), ("JPEG", "is a JPEG")])
def test_blurred_masks_are_refused_and_the_way_out_reads_them(form, cause):
    data = encoded(disc(), form)
    with pytest.raises(DataError, match=f"0.png .*{cause}.*`0-127 background` and `128-255 object`"):
        read([data])
    with pytest.raises(BadAnnotation, match=cause):  # One that was not among those sampled.
        prepared(data, choose_reading({"a.png": png(bands(0, 1))}))
    classes, [mask] = read([data], "0-127 background\n128-255 object")
    assert classes == ("background", "object") and (mask != (np.asarray(disc()) > 127)).mean() < 0.01


def test_masks_that_would_lose_their_object_to_ignore_are_refused():
    value = prepared(png(bands(0, 255)), choose_reading({"empty.png": png(bands(0))}))
    with pytest.raises(DataError, match="255 object"):
        Segmentation.for_dataset((), None, set(Segmentation.traits(value)), {})


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (png(bands(0, 9)), "m.png: it has the value 9, which is not among the classes"),
        (png(bands(0, 1, 1)), "m.png is 12x4, and its image is 8x4"),
        (png(bands(0, 1).repeat(2, 0).repeat(2, 1)), "m.png is 16x8, and its image is 8x4"),
        (png(bands(0, 1))[:-20], "m.png: truncated"),
        (b"<html>", "m.png: not an image"),
        (png(bands(RED, BLACK)), "in colour"),
        (png(bands((0, 0, 0, 0), (0, 0, 0, 255))), "only transparency"),
    ],
)
def test_a_bad_mask_is_named(data, reason):
    with pytest.raises(BadAnnotation, match=reason):
        prepared(data, parse_mask_classes("0 a\n1 b", ""), (8, 4))


def test_a_palette_in_another_order_than_those_sampled_is_not_read_by_index():
    reading = choose_reading({"a.png": png(bands(0, 1), palette=[RED, GREEN])})
    with pytest.raises(BadAnnotation, match="another order"):
        prepared(png(bands(0, 1), palette=[GREEN, RED]), reading)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("road", "line 1 is 'road'"),
        ("0 a\n#000000 b", "line 2 mixes"),
        ("0-5 a\n5 b", "line 2 repeats"),
        ("", "no class"),
    ],
)
def test_a_bad_list_of_classes_is_named(text, fault):
    with pytest.raises(DataError, match=rf"classes\.txt.* {fault}"):
        parse_mask_classes(text, "classes.txt")


def test_real_masks():
    paths = sorted(real_data("annotated/masks/dubai").rglob("*.png"))
    classes, masks = read([path.read_bytes() for path in paths])
    assert {"#3C1098", "#8429F6", "#6EC1E4", "#FEDD3A", "#E2A929", "#9B9B9B"} == set(classes)
    colours = np.array([list(bytes.fromhex(name[1:])) for name in classes])
    for path, mask in zip(paths, masks, strict=True):
        assert np.array_equal(colours[mask], Image.open(path).convert("RGB"))

    paths = sorted(real_data("annotated/voc/segmentation").rglob("*.png"))
    _, masks = read([path.read_bytes() for path in paths])
    assert len(paths) == 2 and all(np.array_equal(mask, Image.open(path)) for path, mask in zip(paths, masks))
