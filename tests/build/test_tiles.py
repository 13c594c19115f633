"""`--tile` and `--min-box`."""

import json

import numpy as np
import pytest
from annotated_sources import masks
from painted import as_stored, png
from stepping import samples_of
from support import cli, put, run_python

import shardwright as sw


def source_with(root, boxes, size=(200, 120), orientation=1, name="0"):
    """Each box is painted in a grey of its own, which is 100 more than its class's index."""
    width, height = size
    upright = np.zeros((height, width, 3), np.uint8)
    rows = []
    for number, (left, top, right, bottom) in enumerate(boxes):
        upright[top:bottom, left:right] = 100 + number
        rows.append(f"{left} {top} {right} {top} {right} {bottom} {left} {bottom} c{number:02} 0")
    put(root / f"images/{name}.png", png(as_stored(upright, orientation), orientation))
    put(root / f"labelTxt/{name}.txt", "\n".join(rows))
    return upright


def test_tiles_show_their_part_and_each_small_object_is_whole_in_one(tmp_path):
    random, originals = np.random.default_rng(0), {}
    for orientation in range(1, 9):
        size = random.integers(150, 260, 2).tolist()
        starts = [
            (35 * column + random.integers(15), 35 * row + random.integers(15))
            for row in range(4)
            for column in range(4)
        ]
        boxes = [
            (left, top, left + random.integers(4, 17), top + random.integers(4, 17)) for left, top in starts
        ]
        originals[f"images/{orientation}.png"] = (
            source_with(tmp_path / "raw", boxes, size, orientation, orientation),
            boxes,
        )
    sw.build(
        tmp_path / "raw", tmp_path / "out", tile=64, overlap=0.25, min_visible=0, annotations_on="upright"
    )
    whole, covered = (
        set(),
        {name: np.zeros(upright.shape[:2], bool) for name, (upright, _) in originals.items()},
    )
    for tile_id, tile in samples_of(tmp_path / "out/raw", fields=["to_source"]).items():
        name = tile_id.partition("#")[0]
        (upright, boxes), (left, top) = originals[name], tile["to_source"][:, 2].astype(int)
        assert np.array_equal(tile["image"], upright[top : top + 64, left : left + 64])
        covered[name][top : top + 64, left : left + 64] = True
        objects = tile["objects"]
        assert sorted(objects["labels"] + 100) == [grey for grey in np.unique(tile["image"]) if grey]
        for label, box, corners in zip(objects["labels"], objects["boxes"], objects["corners"]):
            rows, columns = np.nonzero(tile["image"][..., 0] == 100 + label)
            assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert np.add(corners[[0, 2]], (left, top)).ravel().tolist() == list(boxes[label])
            if np.add(box, (left, top, left, top)).tolist() == list(boxes[label]):
                whole.add((name, label))
    assert len(whole) == 8 * 16 and all(mask.all() for mask in covered.values())


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({}, [2, 1]),
        ({"min_visible": 0.1}, [2, 2]),
        ({"min_visible": "100%"}, [0, 0]),
        ({"min_box": 11}, [1, 0]),
    ],
)
def test_a_tile_keeps_the_objects_of_which_enough_shows(tmp_path, options, counts):
    source_with(tmp_path / "raw", [(90, 10, 110, 30), (60, 50, 110, 90)], size=(200, 100))
    sw.build(tmp_path / "raw", tmp_path / "out", tile=100, overlap=0, **options)
    tiles = samples_of(tmp_path / "out/raw")
    assert [len(tiles[f"images/0.png#{number}"]["objects"]["boxes"]) for number in range(2)] == counts


def test_min_box_goes_by_the_stored_image(tmp_path):
    source_with(tmp_path / "raw", [(0, 0, 8, 40), (20, 0, 27, 40)])
    done = cli("build", tmp_path / "raw", tmp_path / "out", "--resize", 60, "--min-box", 4)
    assert "1 objects are smaller than --min-box" in done.stderr
    assert sw.open(tmp_path / "out/raw")[0]["objects"]["boxes"].tolist() == [[0, 0, 4, 20]]


def test_class_masks_follow_and_the_recipe_needs_no_code(tmp_path):
    masks(tmp_path / "raw")
    sw.build(tmp_path / "raw", tmp_path / "plain")
    first = sw.build(tmp_path / "raw", tmp_path / "out", tile=32)
    plain, tiles = samples_of(tmp_path / "plain/raw"), samples_of(tmp_path / "out/raw", fields=["to_source"])
    assert len(tiles) == 6 * len(plain)
    for tile_id, tile in tiles.items():
        left, top = tile["to_source"][:, 2].astype(int)
        expected = plain[tile_id.partition("#")[0]]["segmentation"][top : top + 32, left : left + 32]
        assert np.array_equal(tile["segmentation"], expected)
    assert first["recipe"]["steps"] == [] and json.dumps(first["recipe"]["overlap"]) == "0.2"
    assert (
        sw.build(tmp_path / "raw", tmp_path / "again", like=tmp_path / "out/raw")["digest"] == first["digest"]
    )
    sw.build(tmp_path / "out/raw", tmp_path / "copy", like=tmp_path / "out/raw")
    assert samples_of(tmp_path / "copy/raw").keys() == tiles.keys()


@pytest.mark.parametrize(
    "options", [{"overlap": 0.2}, {"tile": 64, "overlap": 1}, {"tile": 64, "overlap": 200}]
)
def test_flags_that_make_no_tiles_are_refused(tmp_path, options):
    with pytest.raises(sw.UsageError, match="--overlap"):
        sw.build(tmp_path, tmp_path / "out", **options)


def test_a_mended_box_counts_once(tmp_path):
    source_with(tmp_path / "raw", [(190, 10, 210, 30)])
    done = cli("build", tmp_path / "raw", tmp_path / "out", "--tile", "64")
    assert len(sw.open(tmp_path / "out/raw")) > 1
    assert " 1 boxes passed the edge" in done.stdout + done.stderr


def test_targets_have_areas_and_distinct_ids_among_tiles_and_in_a_join(tmp_path):
    for name in ("one", "two"):
        source_with(tmp_path / name, [(10, 10, 30, 40)])
        sw.build(tmp_path / name, tmp_path / "out", tile=128)
    code = """
import json, sys, shardwright as sw
parts = [sw.open(f"{sys.argv[1]}/{name}") for name in ("one", "two")]
both = sw.concat(parts)
ids = lambda batches: sorted(target["image_id"] for _, targets in batches for target in targets)
stacked = both.shuffle().batch(2).map(dict).to_torch(as_supervised=True)
workers = both.shuffle().flip().batch(3).to_dataloader(as_supervised=True, num_workers=1)
mixed = sw.mix(parts, [1, 1]).batch(2).to_torch(as_supervised=True)
areas = {name[-1]: one["area"].tolist() for name, (_, one) in zip(both.ids, both.to_dataset())}
print(json.dumps([ids(stacked), ids(workers), ids(mixed), areas]))
"""
    assert run_python(code, tmp_path / "out") == [*[[1, 2, 3, 4]] * 3, {"0": [600], "1": []}]
