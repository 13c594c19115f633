"""A loader in a notebook."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from support import class_folders, psnr

import shardwright as sw


class Shown(HTMLParser):
    def __init__(self, loader):
        super().__init__()
        self.tags, self.texts, self.pictures = set(), [], []
        self.feed(loader._repr_html_().encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            jpeg = base64.b64decode(dict(attributes)["src"].removeprefix("data:image/jpeg;base64,"))
            self.pictures.append(Image.open(io.BytesIO(jpeg)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("decode", [True, False])
def test_it_shows_counts_and_pictures(photos, decode):
    shown = Shown(sw.open(photos, decode=decode))
    assert "50 samples, 3 classes ant 17 bee 17 cat 16" in " ".join(shown.texts).replace(" Class Samples", "")
    assert len(shown.pictures) == 8
    first = Image.fromarray(sw.open(photos)[0]["image"]).resize(shown.pictures[0].size)
    assert psnr(np.asarray(shown.pictures[0]), first) > 30


def test_it_runs_no_map_and_moves_no_epoch(photos):
    calls = []
    loader = sw.open(photos).shuffle().map(lambda sample: calls.append(0) or sample["id"])
    assert len(Shown(loader).pictures) == len(Shown(loader.repeat().batch(4)).pictures) == 8
    assert not calls
    assert list(loader) == [sample["id"] for sample in sw.open(photos).shuffle()]


def test_names_stay_text(tmp_path):
    name = "<script>&amp;"
    sw.build(class_folders(tmp_path / "raw", 1, classes=[name, "b"]), tmp_path / "out")
    for loader in (sw.open(tmp_path / "out/raw"), sw.from_folder(tmp_path / "raw")):
        shown = Shown(loader)
        assert "script" not in shown.tags and f"sample '{name}/0000.jpg'" in shown.texts
    assert Shown(sw.open(tmp_path / "out/raw")).texts.count(name) == 2


@pytest.mark.parametrize(
    ("arrays", "count"),
    [
        (np.arange(5), 0),
        ({"text": ["a", "b"]}, 0),
        (np.zeros((3, 3, 8, 8), np.uint8), 0),
        ((np.zeros((3, 8, 8, 1), np.uint8), np.arange(3)), 3),
        ({"image": np.zeros((2, 8, 8, 3), np.uint8), "label": np.arange(2)}, 2),
    ],
)
def test_arrays_are_drawn_where_they_are_pictures(arrays, count):
    assert len(Shown(sw.from_arrays(arrays)).pictures) == count


def test_objects_are_counted_by_the_samples_that_have_them(scenes):
    loader = sw.open(scenes)
    texts = Shown(loader).texts
    count = sum(0 in sample["objects"]["labels"] for sample in loader)
    assert texts[texts.index(loader.classes[0]) + 1] == str(count)


def test_damage_is_told_in_place_of_the_pictures(photos, copy):
    dataset = copy(photos)
    for shard in dataset.glob("*.tfrecord*"):
        shard.unlink()
    assert "is missing. Run `shardwright verify`" in Shown(sw.open(dataset)).texts[-1]
