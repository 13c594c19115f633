"""Whatever is done to an image, in the build and then in the reader, each annotation stays on its shape."""

import io
from collections import Counter

import numpy as np
import pytest
from examples_of_features import prepare_mask
from hypothesis import given, settings
from hypothesis import strategies as st
from painted import as_stored, png
from PIL import Image
from pycocotools import mask as coco
from pycocotools.coco import COCO
from support import real_data

from shardwright.errors import BadAnnotation, DataError
from shardwright.features.objects import Objects
from shardwright.features.segmentation import Segmentation
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.keypoints import flip_indexes_from
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.mask_reading import MaskFile
from shardwright.features.spatial.moving import draw_masks, move_mask
from shardwright.features.spatial.rle import checked_rle, mask_edges, to_rle
from shardwright.features.spatial.rows import ObjectRow, pack_objects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.features.spatial.to_source import chained, matrix_back
from shardwright.geometry import MIRROR, Turn, View
from shardwright.images.prepare import SourceImage, view_for
from shardwright.images.recipe import Recipe
from shardwright.images.resize import render
from shardwright.storage import read_blobs

NAMES = ("red", "green", "blue")  # Each is a channel.
FEATURE = Objects(NAMES, num_keypoints=3, flip_indexes=(1, 0, 2), has_masks=True)
AS_IT_IS = Recipe()


def facts(upright_wh=(100, 80), orientation=1, recipe=AS_IT_IS, flag=None):
    views = view_for(upright_wh, orientation, recipe), view_for(upright_wh, 1, recipe)
    return ImageFacts(upright_wh, *views, flag)


def fitted(rows, image=None, **options):
    warnings = Counter()
    value = Objects.fit_to_image(pack_objects(rows, "a.txt", **options), image or facts(), warnings)
    return value, +warnings


def extent(region):
    rows, columns = np.nonzero(region)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], float)


def row_for(name, region, as_rle, unit):
    """The keypoints are a face that looks at the viewer: its left eye, its right eye and its mouth."""
    left, top, right, bottom = extent(region)
    eyes = [right - 6, top + 6, 2, left + 6, top + 6, 2]
    keypoints = np.reshape([*eyes, (left + right) / 2, bottom - 6, 1], (3, 3)) / (*unit, 1)
    polygon = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) / unit
    mask = coco.encode(np.asfortranarray(region, np.uint8)) if as_rle else [polygon.ravel().tolist()]
    return ObjectRow(name, (extent(region) / (unit * 2)).tolist(), False, keypoints.ravel().tolist(), mask)


def handedness(keypoints):
    (ax, ay), (bx, by) = keypoints[1:, :2] - keypoints[0, :2]
    return np.sign(ax * by - ay * bx)


@settings(max_examples=250)
@given(
    seed=st.integers(0, 2**32),
    orientation=st.integers(1, 8),
    drawn_on=st.sampled_from(["upright", "stored"]),
    form=st.sampled_from(["polygons", "rle", "relative", "doubled"]),
    resize=st.sampled_from([None, 70, (96, 96), (150, 90), (80, 140)]),
    fit=st.sampled_from(["crop", "pad", "stretch"]),
    flip=st.booleans(),
    pad=st.booleans(),
)
def test_annotations_stay_on_their_shapes(seed, orientation, drawn_on, form, resize, fit, flip, pad):
    random = np.random.default_rng(seed)
    width, height = upright_wh = int(random.integers(125, 160)), int(random.integers(70, 120))
    classes = np.zeros((height, width), np.uint8)
    for number in range(3):
        left, top = 41 * number + random.integers(0, 8), random.integers(0, height - 45)
        classes[top : top + random.integers(24, 45), left : left + random.integers(24, 33)] = number + 1
    upright = np.stack([classes == number for number in (1, 2, 3)], -1).astype(np.uint8) * 255

    # The source's annotations, and the build.
    seen = classes if drawn_on == "upright" else as_stored(classes, orientation)
    drawn = seen.repeat(2, 0).repeat(2, 1) if form == "doubled" else seen
    unit = drawn.shape[::-1] if form == "relative" else (1, 1)
    rows = [row_for(name, drawn == i + 1, form == "rle", unit) for i, name in enumerate(NAMES)]
    stated_wh = None if form == "relative" else drawn.shape[::-1]
    recipe = Recipe(resize, fit, "png")
    stated_size_tells = orientation > 4 and stated_wh
    image = facts(upright_wh, orientation, recipe, None if stated_size_tells else drawn_on)
    value, _ = fitted(rows, image, stated_wh=stated_wh, relative=form == "relative")
    stored = FEATURE.encode(value, [])
    reading = MaskReading.of_values(dict(enumerate(["ground", *NAMES])))
    mask = prepare_mask(
        png(seen), MaskFile(b"", reading, "mask.png"), image._replace(annotations_on=drawn_on), Counter()
    )
    segmentation = Segmentation(reading.classes)
    source = png(as_stored(upright, orientation), orientation)
    pixels = np.asarray(Image.open(io.BytesIO(SourceImage(source, recipe).prepared().data or source)))

    # The reader.
    size_wh = pixels.shape[1::-1]
    crop_wh = tuple(int(random.integers(side // 2, side + 1)) for side in size_wh)
    corner = [int(random.integers(0, side - part + 1)) for side, part in zip(size_wh, crop_wh)]
    view = View.of(size_wh).cropped(*corner, crop_wh)
    view = view.turned(MIRROR) if flip else view
    view = view.resized((crop_wh[0] + 9, crop_wh[1] - 3)).padded_to((170, 150)) if pad else view
    shown = render(pixels, view)[..., :3]
    objects = FEATURE.in_view(stored, size_wh, view, with_further=True)
    class_mask = segmentation.in_view(segmentation.encode(mask, []), size_wh, view)

    assert (
        objects["masks"].shape == (len(objects["boxes"]), *shown.shape[:2])
        and class_mask.shape == shown.shape[:2]
    )
    assert set(np.unique(class_mask)) <= {0, 1, 2, 3, 255}
    assert not pad or class_mask[-1, -1] == 255
    back = chained(matrix_back(Objects.own_view(value) or image.upright_view), matrix_back(view))
    for label in range(3):
        shape = shown[..., label] > 127
        if not shape.any() or min(extent(shape)[2:] - extent(shape)[:2]) < 4:
            continue  # Of a sliver, rounding decides what is left.
        [row] = np.flatnonzero(objects["labels"] == label)
        assert np.abs(objects["boxes"][row] - extent(shape)).max() <= 1
        for region in (objects["masks"][row] == 1, class_mask == label + 1):
            assert np.abs(extent(region) - extent(shape)).max() <= 2
            assert region.sum() == np.prod(extent(region)[2:] - extent(region)[:2])
        keypoints = objects["keypoints"][row]
        given_points = np.reshape(rows[label].keypoints, (3, 3)) * (*unit, 1)
        for x, y, visibility in keypoints:
            if visibility == 0:
                assert x == y == 0
                continue
            assert (objects["boxes"][row][:2] <= (x, y)).all() and ((x, y) <= objects["boxes"][row][2:]).all()
            assert np.abs(given_points[:, :2] - back @ (x, y, 1)).max(axis=1).min() < 0.01
        if keypoints[:, 2].all():  # A face never comes out with its left eye on its right.
            assert handedness(keypoints) == handedness(given_points)
    for label in objects["labels"]:
        assert shown[..., label].any()


def test_masks_equal_those_of_pycocotools(capsys):
    [path] = real_data("annotated/coco/pixelwise").glob("*.json")
    reference = COCO(path)
    feature = Objects(tuple(map(str, reference.cats)), has_masks=True)
    count = 0
    for image in reference.imgs.values():
        size_wh, annotations = (image["width"], image["height"]), reference.imgToAnns[image["id"]]
        rows = [ObjectRow(one["category_id"], mask=one["segmentation"]) for one in annotations]
        value, _ = fitted(rows, facts(size_wh), stated_wh=size_wh)
        masks = feature.in_view(feature.encode(value, []), size_wh, View.of(size_wh), with_further=True)[
            "masks"
        ]
        assert np.array_equal(masks, [reference.annToMask(one) for one in annotations])
        count += len(masks)
    assert count == 12


@given(st.integers(0, 2**32))
def test_any_rle_of_pycocotools_is_accepted_and_a_cut_one_is_not(seed):
    random = np.random.default_rng(seed)
    rle = coco.encode(np.asfortranarray(random.random((37, 90)) < random.random() ** 3, np.uint8))
    assert checked_rle(rle)["counts"] == rle["counts"].decode()
    with pytest.raises(ValueError, match="do not add up"):
        checked_rle({**rle, "counts": rle["counts"][:-1]})


def test_what_is_mended_is_counted():
    rows = [
        ObjectRow("a", (-2, 5, 103, 20), keypoints=[101, 6, 2, 50, 6, 2]),
        ObjectRow("b", (7, 5, 7, 20)),
        ObjectRow("c", (0, 0, 100.001, 80), mask=[[1, 1, 5, 5], [1, 1, 9, 1, 9, 9]]),
    ]
    value, warnings = fitted(rows)
    assert (value.classes, value.boxes) == (("a", "c"), [[0, 5, 100, 20], [0, 0, 100, 80]])
    assert value.keypoint_array[0].tolist() == [[0, 0, 0], [50, 6, 2]]
    assert {" ".join(text.split()[:3]): count for text, count in warnings.items()} == {
        "boxes passed the": 1,
        "boxes have no": 1,
        "keypoints lie outside": 1,
        "polygons have fewer": 1,
    }


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (
            ObjectRow("a", (0, 0, 300, 9), line=3),
            r"a.txt, line 3: the box .* \(300, 9\) reaches far outside .* 100x80",
        ),
        (ObjectRow("a", (0, 0, float("nan"), 9), id=17), "a.txt, annotation 17: the box holds .*nan"),
        (ObjectRow("a", (0, 0, 10**400, 9)), "a.txt, object 1: the box holds"),
        (ObjectRow("a", (0, 0, "9", 9)), "the box holds"),
        (ObjectRow("a", (0, 0, 9)), "3 numbers"),
        (ObjectRow("a", (9, 0, 3, 9)), "negative size"),
        (ObjectRow("a"), "no box, mask or keypoint"),
        (ObjectRow("", (0, 0, 9, 9)), "the class is ''"),
        (ObjectRow("a", (0, 0, 9, 9), mask=[[0, 0, 9, 9, 1e9, 3]]), "the polygon .* far outside"),
        (ObjectRow("a", (0, 0, 9, 9), mask=[[0, 0, 9, 9, 3]]), "not pairs"),
        (ObjectRow("a", (0, 0, 9, 9), mask={"size": [80, 100], "counts": [5]}), "do not add up"),
        (ObjectRow("a", (0, 0, 9, 9), mask={"size": [8, 30], "counts": [240]}), "as 30x8, and it is 100x80"),
        (ObjectRow("a", (0, 0, 9, 9), keypoints=[1, 2]), "not triples"),
        (ObjectRow("a", (0, 0, 9, 9), fields={"score": float("inf")}), "cannot be stored as JSON"),
    ],
)
def test_a_bad_object_is_named(row, reason):
    with pytest.raises(BadAnnotation, match=reason):
        fitted([row])


def test_the_frame_is_the_flags_or_the_stated_sizes_or_else_is_said_to_be_assumed():
    rows = [ObjectRow("a", (0, 0, 10, 20))]
    upright, stored = [[0, 0, 10, 20]], [[80, 0, 100, 10]]

    def outcome(flag=None, **options):
        value, warnings = fitted(rows, facts(orientation=6, flag=flag), **options)
        return value.boxes, ["--annotations-on" in text for text in warnings]

    assert outcome(stated_wh=(100, 80)) == (upright, [])
    assert outcome(stated_wh=(80, 100)) == (stored, [])
    assert outcome(stated_wh=(80, 100), flag="upright") == (upright, [True])
    assert outcome() == (upright, [True])
    assert outcome(flag="stored") == (stored, [])
    assert outcome(drawn_on="upright") == (upright, [])
    assert outcome(stated_wh=(50, 40)) == ([[0, 0, 20, 40]], [False])
    with pytest.raises(BadAnnotation, match=r"a\.txt gives the image's size as 90x90, and it is 100x80"):
        outcome(stated_wh=(90, 90))


def test_equal_objects_are_equal_whichever_spool_has_their_polygons(tmp_path):
    rows = [ObjectRow("red", mask=[1, 1, 9.123456789, 1, 9, 9])]
    with AnnotationSpool(str(tmp_path / "a")) as one, AnnotationSpool(str(tmp_path / "b")) as other:
        other.add(b"before")
        values = [pack_objects(rows, "a.json", spool=spool) for spool in (one, other)]
    first, second = (FEATURE.encode(value, read_blobs(Objects.blobs(value))) for value in values)
    assert (
        values[0]
        == values[1]
        != pack_objects([rows[0]._replace(mask=[1, 1, 9.123456789, 2, 9, 9])], "a.json")
    )
    assert first == second and first["objects/segmentation"] == ["[[1.0,1.0,9.123456789,1.0,9.0,9.0]]"]


def test_sides_are_paired_by_name():
    names = ["nose", "left_eye", "right_eye", "LWrist", "RWrist", "hip.R", "hip.L", "lip", "earL", "earR"]
    assert flip_indexes_from(names) == (0, 2, 1, 4, 3, 6, 5, 7, 9, 8)
    assert flip_indexes_from(["head", "tail"]) == ()
    with pytest.raises(DataError, match="List each of 0 to 2 once"):
        Objects.for_dataset(
            {"a"},
            None,
            Objects.traits(pack_objects([ObjectRow("a", keypoints=[1, 1, 2] * 3)], "")),
            {"flip_indexes": [1, 1, 2]},
        )


@pytest.mark.parametrize("seed", range(4))
def test_masks_drawn_from_their_runs_equal_the_whole_masks_moved(seed):
    chance = np.random.default_rng(seed)
    for _ in range(100):
        width, height, new_width, new_height = chance.integers(2, 70, 4).tolist()
        masks = np.zeros((chance.integers(5), height, width), np.uint8)
        for mask in masks:
            mask[:] = chance.random((height, width)) < chance.choice([0, 0.01, 0.5, 0.99, 1])
            mask[:, : chance.integers(width)] = chance.integers(2)
        left, top = int(chance.integers(width)), int(chance.integers(height))
        view = View.of((width, height)).cropped(left, top, (width - left, height - top))
        view = view.turned(Turn.from_exif(chance.integers(1, 9))).resized((new_width, new_height))
        view = view.padded_to((73, 71))
        shapes = [to_rle(mask) if mask.any() or chance.integers(2) else [] for mask in masks]
        drawn = draw_masks(mask_edges(shapes, (width, height)), view)
        assert np.array_equal(drawn, move_mask(masks, view, fill=0))


@pytest.mark.parametrize("counts", ["", "1", "444", "4P", "~"])
@pytest.mark.parametrize("place", range(3))
def test_one_damaged_mask_among_sound_ones_is_refused(counts, place):
    shapes = [to_rle(np.eye(2, dtype=np.uint8))] * 3
    shapes[place] = {"size": [2, 2], "counts": counts}
    with pytest.raises(ValueError, match="do not add up"):
        mask_edges(shapes, (2, 2))
