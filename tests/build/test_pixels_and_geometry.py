"""With no flag, a build loses no page and misplaces no coordinate, or it stops."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from painted import as_stored, png, rejects_of
from PIL import Image
from pycocotools import mask as coco_mask
from support import cli, cli_json, encoded, picture, put, real_data

import shardwright as sw
from shardwright.dataset.sample import Annotation, Sample
from shardwright.features.objects import BOXES, MASKS, Objects
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.rle import to_rle
from shardwright.features.spatial.rows import ObjectRow, pack_objects
from shardwright.features.target import Target
from shardwright.images.prepare import SourceImage, view_for
from shardwright.images.recipe import Recipe
from shardwright.storage import Blob
from shardwright.transforms.prepare.loose_coordinates import check_coordinates

SCALED, CROPPED = Recipe(16), Recipe((16, 16))


def facts(recipe, orientation=1):
    return ImageFacts((64, 48), view_for((64, 48), orientation, recipe), view_for((64, 48), 1, recipe))


def fields_to_keep(meta, recipe=SCALED, orientation=1, target=None, kept=()):
    """What the error's `--keep-field` names, or None where the sample builds."""
    annotations = (Annotation(Target, target),) if target else ()
    sample = Sample(
        "0", "train", None, "0.jpg", Blob("", 0, 0), meta=json.dumps(meta), annotations=annotations
    )
    try:
        check_coordinates(sample, facts(recipe, orientation), kept, False, Counter())
    except sw.DataError as error:
        return str(error).rpartition("--keep-field ")[2]
    return None


@pytest.mark.parametrize(
    "meta",
    [
        {"bbox": [8, 12, 32, 24]},
        {"faceBoundingBox": {"left": 8, "top": 12, "width": 32, "height": 24}},
        {"keypoints": [[10, 20, 2], [30, 40, 2]]},
        {"landmarks": {"nose": [10, 20]}},
        {"polygon": [{"x": 1, "y": 2}, {"x": 30, "y": 2}]},
        {"segmentation": {"size": [48, 64], "counts": "0PP3"}},
        {"objects": [{"name": "cat", "box": [8, 12, 32, 24]}]},
        {"objects/bbox": [8, 12, 32, 24]},
        {"regions": [{"shape_attributes": {"all_points_x": [1, 9, 9], "all_points_y": [1, 1, 9]}}]},
        {"boxes": "[{'x': 8, 'y': 12, 'width': 32, 'height': 24}]"},
        {"points": "8,12 32,24"},
        {"EncodedPixels": "1 3 10 5"},
        {"faces": [[8, 12, 32, 24]]},
        {"center": [32, 24]},
        {"xmin": "8", "ymin": "12", "xmax": "40", "ymax": "36"},
        {"x1": 8, "y1": 12, "x2": 40, "y2": 36},
        {"bbox_x": 8, "bbox_y": 12, "bbox_w": 40, "bbox_h": 36},
        {"noseX": 90, "noseY": 50},
        {"cx": 31.5, "cy": 23.5},
    ],
    ids=",".join,
)
def test_coordinates_in_a_field_stop_any_change_of_the_image(meta):
    for recipe, orientation in ((SCALED, 1), (Recipe((80, 80), "pad"), 1), (Recipe(), 3)):
        assert fields_to_keep(meta | {"age": 31}, recipe, orientation) == ",".join(meta)
    assert fields_to_keep(meta, kept=list(meta)) is None
    assert fields_to_keep(meta, Recipe()) is None and fields_to_keep(meta, Recipe(256)) is None


@pytest.mark.parametrize(
    "meta",
    [
        {"caption": "a box at [8, 12, 32, 24]", "width": 64, "height": 48, "size": [64, 48]},
        {"bbox": [], "keypoints": [0, 0, 0], "polygon": None},
        {"box_office": 1200, "points": 87, "num_keypoints": 17, "box_ids": [4, 5]},
        {"segmentation": "masks/001_2.png", "box": "cardboard"},
        {"x_resolution": 72, "y_resolution": 72, "exif": '{"XPosition": "3", "YPosition": "4"}'},
        {"x": 3.5, "y": 2, "z": 9, "coordinates": [-122.4, 37.7], "geo_bbox": [1, 2, 3, 4]},
        {"embedding": [3.5, 9.1, 4.2, 8.8], "y": 3},
    ],
    ids=",".join,
)
def test_other_fields_need_no_flag(meta):
    assert fields_to_keep(meta, CROPPED) is None


def test_fractions_hold_under_a_resize_and_not_under_a_crop_or_a_turn():
    meta = {"bbox": [0.1, 0.2, 0.5, 1], "keypoints": [0.5, 0.5, 2]}
    assert fields_to_keep(meta) is None and fields_to_keep(meta, Recipe((16, 16), "stretch")) is None
    assert fields_to_keep(meta, CROPPED) == fields_to_keep(meta, orientation=3) == "bbox,keypoints"


def test_only_targets_that_are_coordinates_stop():
    for target in ({"age": 31}, {"y": 31}, {"steering": 4, "speed": 50}, {"pose_0": 9, "pose_1": 20}):
        assert fields_to_keep({}, CROPPED, target=target) is None
    assert fields_to_keep({}, target={"nose_x": 31, "age": 4}) == "nose_x"
    corners = {f"bbox_{number}": 8 + number for number in range(4)}
    assert fields_to_keep({}, target=corners) == ",".join(corners)
    assert fields_to_keep({}, target=corners, kept=["bbox"]) is None


def offered(flag, message):
    return flag, re.search(rf"add {flag} (\S+)", message)[1]


@pytest.mark.parametrize(
    "fields", [{"bbox": [8, 12, 40, 36]}, {"xmin": 8, "ymin": 12, "xmax": 40, "ymax": 36}]
)
def test_a_sidecars_box_stops_a_resize_and_both_flags_work(fields, tmp_path):
    put(tmp_path / "in/0.jpg", encoded(picture(0, (64, 48))))
    put(tmp_path / "in/0.json", json.dumps({"label": "cat", **fields}))
    command = ("build", tmp_path / "in", tmp_path / "out", "--resize", 24, "--overwrite")
    message = cli(*command, status=1).stderr
    assert "0.jpg is resized" in message and not (tmp_path / "out/in").exists()

    kept = cli_json(*command, *offered("--keep-field", message))
    assert sw.open(kept["path"], fields=["meta"])[0]["meta"] == fields and kept["warnings"] == []
    moved = cli_json(*command, *offered("--objects-field", message), "--box-format", "xyxy")
    assert sw.open(moved["path"])[0]["objects"]["boxes"].tolist() == [[4, 6, 20, 18]]


def test_targets_in_pixels_stop_a_resize_and_the_flag_keeps_them(tmp_path):
    put(tmp_path / "in/0.jpg", encoded(picture(0, (128, 96))))
    put(tmp_path / "in/labels.csv", "image,nose_x,nose_y\n0.jpg,90,50\n")
    command = (
        "build",
        tmp_path / "in",
        tmp_path / "out",
        "--target-field",
        "nose_x,nose_y",
        "--resize",
        "16x16",
    )
    built = cli_json(*command, *offered("--keep-field", cli(*command, status=1).stderr))
    assert sw.open(built["path"])[0]["target"].tolist() == [90, 50]


UPRIGHT = np.zeros((48, 64), np.uint8)
UPRIGHT[4:20, 8:32] = 1


def write_coco(path, photos, **further):
    """`photos` has the name, the orientation and the frame that was drawn on, of each."""
    images, annotations = [], []
    for number, (name, orientation, frame) in enumerate(photos):
        put(path.parent / name, png(as_stored(UPRIGHT * 255, orientation), orientation))
        seen = UPRIGHT if frame == "upright" else as_stored(UPRIGHT, orientation)
        height, width = seen.shape
        box = coco_mask.toBbox(to_rle(seen)).tolist()
        images.append({"id": number, "file_name": name, "width": width, "height": height, **further})
        annotations.append({"id": number, "image_id": number, "category_id": 1, "bbox": box})
    categories = [{"id": 1, "name": "cat"}]
    put(path, json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def test_what_some_photos_prove_holds_for_their_file_alone(tmp_path):
    for split, frame in {"train": "stored", "val": "upright"}.items():
        photos = [(f"{split}{orientation}.png", orientation, frame) for orientation in (6, 8, 3, 2)]
        write_coco(tmp_path / f"in/{split}.json", photos)
    cold, warm = (
        cli_json("build", tmp_path / "in", tmp_path / "out", "--overwrite", "--workers", workers)
        for workers in (2, 1)
    )
    boxes = [sample["objects"]["boxes"].tolist() for sample in sw.open(cold["path"], ["train", "val"])]
    assert boxes == [[[8, 4, 32, 20]]] * 8 and cold["digest"] == warm["digest"]
    assert not any("EXIF" in warning for warning in cold["warnings"])


def test_a_file_that_proves_both_frames_sets_aside_the_photos_that_cannot_tell(tmp_path):
    write_coco(
        tmp_path / "in/annotations.json",
        [("a.png", 6, "stored"), ("b.png", 6, "upright"), ("c.png", 3, "stored")],
    )
    cli("build", tmp_path / "in", tmp_path, "--name", "pets", "--max-errors", 1)
    [(source, reason)] = rejects_of(tmp_path / "pets/1.0.0").items()
    assert source == "c.png" and "the objects in annotations.json" in reason


def test_what_some_masks_prove_holds_for_their_folder_warm_or_cold(tmp_path):
    for orientation in (6, 3):
        put(
            tmp_path / f"in/images/{orientation}.png", png(as_stored(UPRIGHT * 255, orientation), orientation)
        )
        put(tmp_path / f"in/masks/{orientation}.png", png(as_stored(UPRIGHT, orientation)))
    for _ in ("cold", "warm"):
        built = cli_json("build", tmp_path / "in", tmp_path / "out", "--overwrite")
        assert [sample["segmentation"].tolist() for sample in sw.open(built["path"])] == [
            UPRIGHT.tolist()
        ] * 2


def test_cocos_own_further_fields_do_not_stop_a_resize(tmp_path):
    write_coco(tmp_path / "in/annotations.json", [("a.png", 1, "upright")], crop_box=[100, 200, 64, 48])
    built = cli_json("build", tmp_path / "in", tmp_path / "out", "--resize", 24)
    assert sw.open(built["path"])[0]["objects"]["boxes"].tolist() == [[4, 2, 16, 10]]
    assert any("crop_box is still in the source's coordinates" in warning for warning in built["warnings"])


def stack(*pages):
    return encoded(pages[0], "TIFF", save_all=True, append_images=pages[1:])


def test_a_tiff_stack_is_a_bad_sample_but_for_first_frame(tmp_path):
    put(tmp_path / "in/0.tif", stack(picture(0), picture(1), picture(2)))
    message = cli("build", tmp_path / "in", tmp_path / "out", status=1).stderr
    assert "0.tif: a TIFF stack of 3 pages" in message and "--first-frame" in message
    built = cli_json("build", tmp_path / "in", tmp_path / "out", "--first-frame")
    assert np.array_equal(sw.open(built["path"])[0]["image"], picture(0))


def test_a_stack_of_masks_is_a_bad_sample_but_for_first_frame(tmp_path):
    put(tmp_path / "in/images/0.png", png(UPRIGHT))
    put(tmp_path / "in/masks/0.tif", stack(Image.fromarray(UPRIGHT), Image.fromarray(1 - UPRIGHT)))
    assert "--first-frame" in cli("build", tmp_path / "in", tmp_path / "out", status=1).stderr
    built = cli_json("build", tmp_path / "in", tmp_path / "out", "--first-frame")
    assert np.array_equal(sw.open(built["path"])[0]["segmentation"], UPRIGHT)


def test_a_tiffs_thumbnail_makes_no_stack_and_an_animation_is_counted():
    assert SourceImage(stack(picture(0), picture(0, (12, 10))), Recipe()).prepared().warnings == ()
    [warning] = (
        SourceImage(encoded(picture(0), "GIF", save_all=True, append_images=[picture(1)]), Recipe())
        .prepared()
        .warnings
    )
    assert "first frame" in warning


@pytest.mark.parametrize(("num_png", "encoding"), [(9, "png"), (5, "jpeg")])
def test_the_encoding_is_png_where_most_images_are_lossless(num_png, encoding, tmp_path):
    for number in range(10):
        ending, format = ("png", "PNG") if number < num_png else ("jpg", "JPEG")
        put(tmp_path / f"in/{number}.{ending}", encoded(picture(number), format))
    built = cli_json("build", tmp_path / "in", tmp_path / "out")
    assert (built["recipe"]["format"], built["images_kept"]) == (encoding, num_png)


def test_the_summary_counts_the_sharks_that_have_no_mask(tmp_path):
    built = cli_json("build", real_data("annotated/coco/sharks"), tmp_path)
    counted = [warning.partition(" have a box")[0] for warning in built["warnings"] if "no mask" in warning]
    assert counted == ["36 objects in train", "7 objects in valid"]


@given(st.integers(0, 30), st.integers(0, 47), st.sampled_from(["polygon", "rle"]))
def test_a_crop_keeps_no_object_whose_mask_is_empty_and_boxes_fit_what_is_left(x, y, form):
    # A hook: its box may reach into the crop where its mask does not.
    polygon = [0, 0, x + 2, 0, x + 2, y + 1, x, y + 1, x, 2, 0, 2] if x % 2 else [0, 0, 5, 0, 5, 48, 0, 48]
    whole = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects([polygon], 48, 64)))
    mask = to_rle(whole) if form == "rle" else [polygon]
    rows = [ObjectRow("a", (0, 0, 40, 48), mask=mask), ObjectRow("a", (0, 0, 40, 48))]
    fitted = Objects.fit_to_image(pack_objects(rows, "a.json"), facts(Recipe((48, 48))), Counter())
    stored = Objects(("a",), has_masks=True).encode(fitted, ())

    ys, xs = np.nonzero(whole[:, 8:56])
    masked = [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]] if len(xs) else []
    assert stored[BOXES] == [*masked, [0, 0, 32, 48]] and stored[MASKS][-1] == "[]"


def test_a_build_that_crops_counts_the_objects_whose_masks_it_cuts_away(tmp_path):
    write_coco(path := tmp_path / "in/annotations.json", [("a.png", 1, "upright")])
    document = json.loads(path.read_text())
    document["annotations"][0] |= {
        "bbox": [0, 0, 64, 48],
        "segmentation": [[0, 0, 5, 0, 5, 9], [60, 40, 64, 40, 64, 48]],
    }
    put(path, json.dumps(document))
    built = cli_json("build", tmp_path / "in", tmp_path / "out", "--resize", "24x24", "--fit", "crop")
    assert len(sw.open(built["path"])[0]["objects"]["boxes"]) == 0
    assert any(warning.startswith("1 objects lay outside the crop") for warning in built["warnings"])
