import numpy as np
import pytest
from PIL import Image
from support import encoded


def rows(out):
    return [line.split() for line in out.splitlines()[1:]]


def test_samples_are_shared_among_the_splits(pets, run):
    assert [row[0] for row in rows(run("show", pets, "-n", 6)[0])] == ["train"] * 3 + ["val"] * 3
    assert len({tuple(row[:2]) for row in rows(run("show", pets, "-n", 10**30)[0])}) == 16


def test_filters(pets, run):
    out, _ = run("show", pets, "--split", "train", "--label", "dog")
    assert sorted(row[1] for row in rows(out)) == ["001", "003", "005", "007", "009", "011"]
    assert rows(run("show", pets, "--id", "002")[0]) == [
        ["train", "002", "cat", "48x40", "train/00002.jpg"],
        ["val", "002", "cat", "48x40", "val/00014.jpg"],
    ]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--split", "test"), "It has 'train', 'val'"),
        (("--label", "Cat"), "It has 'cat', 'dog'"),
        (("--id", "002", "--id", "2"), "has the id '2'"),
        (("--id", "011", "--split", "val"), "the id '011' and the split 'val'"),
        (("-n", "0"), "1 or more"),
        (("-o", "sheet.txt"), ".png or .jpg"),
        (("-o", "png"), ".png or .jpg"),
    ],
)
def test_a_wrong_call_says_the_way_out(pets, run, flags, words):
    assert words in run("show", pets, *flags, status=2)[1]


def test_the_sheet_has_the_listed_images_in_order_over_their_captions(build, run, serve, tmp_path):
    colours = {"red": (255, 0, 0), "lime": (0, 255, 0), "blue": (0, 0, 255)}
    images = {name: encoded(Image.new("RGB", (400, 300), colour), "PNG") for name, colour in colours.items()}
    folder = build([("train", name, name, image) for name, image in images.items()])
    out, _ = run("show", serve(folder), "-o", tmp_path / "sheet.png")
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    places = {name: np.argwhere((sheet == colour).all(2)) for name, colour in colours.items()}
    assert sorted(places, key=lambda name: places[name][0, 1]) == [row[1] for row in rows(out)]
    for place in places.values():
        (top, left), (bottom, right) = place[0], place[-1] + 1
        assert (right - left) / (bottom - top) == pytest.approx(4 / 3, abs=0.02)
        assert sheet[bottom:, left:right].max(2).min() < 100  # Ink.


def test_a_missing_index_is_named_with_the_way_out(copy, run):
    (copy / "index/val-000000.idx").unlink()
    for command in (["show"], ["report", "--json"], ["diff", copy]):
        assert "val-000000.idx is missing. Run `shardwright verify`" in run(*command, copy, status=1)[1]


def test_a_damaged_shard_is_named_not_drawn(copy, run, tmp_path):
    shard = next(copy.glob("pets-val.tfrecord*"))
    shard.write_bytes(shard.read_bytes()[:500])
    _, err = run("show", copy, "-o", tmp_path / "sheet.png", status=1)
    assert shard.name in err and "shardwright verify" in err and not (tmp_path / "sheet.png").exists()
