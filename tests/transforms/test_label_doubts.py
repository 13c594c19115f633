import itertools
import random
from collections import Counter

import pytest

from shardwright.errors import DataError
from shardwright.sources import Request
from shardwright.transforms.label.doubts import refuse_joined_tags, refuse_measurements

REQUEST = Request("in", out="out")
TAGS = ["daisy", "bee", "macro", "rose", "sky", "leaf", "rain", "wall", "ant"]


def counted(labels, each=1):
    return Counter({str(label): each for label in labels})


@pytest.mark.parametrize(
    ("field", "counts"),
    [
        ("label", counted([1.94, 10.8, 11.05], each=20)),
        ("label", counted(["1,5", "2,25", "NA"])),
        ("age", counted([23, 45, 77])),
        ("boneAge", counted(range(1, 101), each=50)),
        ("apples", counted(range(3, 300, 7))),
    ],
)
def test_measurements_are_refused(field, counts):
    with pytest.raises(DataError, match=f"--target-field {field}"):
        refuse_measurements(counts, field, REQUEST)


@pytest.mark.parametrize(
    ("field", "counts"),
    [
        ("label", counted(range(1000))),
        ("breed", counted(range(1, 201))),
        ("landmark_id", counted(range(3, 9000, 7))),
        ("image/class/label", counted(range(3, 900, 7))),
        ("person", counted(range(3, 900, 7), each=10)),
        ("age", counted(range(8))),
        ("stage", counted([2, 3, 4])),
        ("Smiling", counted([-1, 1])),
        ("label", counted(["0.0", "1.0", "2.0"])),
        ("grade", counted([0.5, 1, 1.5], each=5)),
        ("label", counted(["1.5", "cat"])),
    ],
)
def test_numbered_classes_stay(field, counts):
    assert refuse_measurements(counts, field, REQUEST) is None


@pytest.mark.parametrize("separator", [" ", "|", ";", ","])
@pytest.mark.parametrize("order", [list, sorted])
def test_joined_tags_are_refused(separator, order):
    for seed in range(50):
        chance = random.Random(seed)
        labels = {separator.join(order(chance.sample(TAGS, chance.randint(1, 3)))) for _ in range(40)}
        with pytest.raises(DataError, match="--label-separator"):
            refuse_joined_tags(labels, "labels", REQUEST)


@pytest.mark.parametrize(
    "labels",
    [
        ["golden retriever", "labrador retriever", "pug"],
        [f"{place}{n} {kind}" for n in range(20) for place, kind in zip("abcdef", ["terrier", "hound"] * 3)],
        list(map(" ".join, itertools.product(["small", "big"], ["red", "blue", "green"], ["car", "van"]))),
        ["apple", "ripe apple", "rotten apple", "banana", "ripe banana", "rotten banana"],
        ["very good", "good", "neutral", "bad", "very bad"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus"],
    ],
)
def test_names_of_several_words_stay(labels):
    assert refuse_joined_tags(labels, "label", REQUEST) is None
