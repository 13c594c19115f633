"""Real exports of VOC and of masks. The other kinds' own tests have theirs."""

import numpy as np
from PIL import Image
from support import cli_json, put, real_data

import shardwright as sw


def samples_of(built, out):
    return list(sw.open(out / built["name"], split=list(built["splits"])))


def test_blood_cells_have_every_box_that_has_an_area(tmp_path):
    """Its lists name 349 images more than this part of it has."""
    built = cli_json("build", real_data("annotated/voc/bccd"), tmp_path, "--max-errors", 349)
    samples = samples_of(built, tmp_path)
    assert built["classes"] == ["Platelets", "RBC", "WBC"] and built["num_rejected"] == 349
    assert len({sample["id"] for sample in samples}) == len(samples) == 15
    boxes = np.concatenate([sample["objects"]["boxes"] for sample in samples])
    assert len(boxes) == 263 - 2 and boxes.min() == 0


def test_vocs_masks_keep_their_indexes_and_255_is_ignored(tmp_path):
    source = real_data("annotated/voc/segmentation")
    built = cli_json("build", source, tmp_path)
    samples = samples_of(built, tmp_path)
    assert len(samples) == 2 and len(built["classes"]) == 21 and built["classes"][15] == "person"
    for sample in samples:
        original = source / sample["id"].replace("JPEGImages", "SegmentationClass").replace(".jpg", ".png")
        assert np.array_equal(sample["segmentation"], Image.open(original))


def test_masks_whose_palettes_differ_go_by_their_colours(tmp_path):
    source = real_data("annotated/masks/dubai")
    colours = {"building": "3C1098", "land": "8429F6", "road": "6EC1E4", "vegetation": "FEDD3A"}
    colours |= {"water": "E2A929", "unlabeled": "9B9B9B"}
    listed = put(tmp_path / "classes.txt", "".join(f"#{colour} {name}\n" for name, colour in colours.items()))
    built = cli_json("build", source, tmp_path, "--mask-classes", listed)
    samples = samples_of(built, tmp_path)
    palette = np.array([list(bytes.fromhex(colour)) for colour in colours.values()])
    assert len(samples) == 8 and built["classes"] == list(colours)
    for sample in samples:
        original = Image.open(source / sample["id"].replace("images", "masks").replace(".jpg", ".png"))
        assert np.array_equal(palette[sample["segmentation"]], original.convert("RGB"))
