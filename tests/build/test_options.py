from fractions import Fraction

import pytest

from shardwright import UsageError
from shardwright.recipe.parsing import default_name, parse_options


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("resize", "224x160", (224, 160)),
        ("resize", (160, 224), (224, 160)),
        ("resize", "256", 256),
        ("shard_size", "256MB", 256_000_000),
        ("shard_size", "1.5 GiB", 3 << 29),
        ("shard_size", 4096, 4096),
        ("max_errors", "2.5%", Fraction(1, 40)),
        ("max_errors", "0", 0),
        ("splits", "Val=20%, train=80%", (("train", Fraction(4, 5)), ("val", Fraction(1, 5)))),
        ("splits", {"a": 1 / 3, "b": 1 / 3, "c": 1 / 3}, tuple((name, Fraction(1, 3)) for name in "abc")),
        ("formats", ["webdataset", "tfrecord"], ("tfrecord", "webdataset")),
        ("companion", ".Mask.PNG", ("mask.png",)),
    ],
)
def test_values_are_read_as_people_write_them(name, given, expected):
    assert getattr(parse_options("x", {name: given}), name) == expected


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("resize", 0),
        ("resize", "1x2x3"),
        ("resize", True),
        ("quality", 101),
        ("version", "1.0"),
        ("version", "01.0.0"),
        ("shard_size", "12 parsecs"),
        ("shard_size", "MB"),
        ("max_errors", 0.01),
        ("max_errors", "101%"),
        ("splits", "all=1"),
        ("splits", "a.b=1"),
        ("splits", "train=0.5,train=0.5"),
        ("splits", "train=1.5,val=-0.5"),
        ("splits", 0.8),
        ("formats", "lmdb"),
        ("workers", 0),
        ("fit", "pad"),
    ],
)
def test_a_wrong_value_names_its_flag(name, given):
    with pytest.raises(UsageError, match=f"--{name.replace('_', '-')}"):
        parse_options("x", {name: given})


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("/a/My Phötos-2", "my_photos_2"),
        ("/a/2024", "dataset_2024"),
        ("/a/猫", "dataset"),
        ("s3://b/pets.tar.gz", "pets"),
        ("/a/train-{000..009}.tar", "train"),
        ("/tfds/mnist/3.0.1", "mnist"),
    ],
)
def test_the_default_name_is_valid_for_tfds(source, name):
    assert default_name(source) == name


def test_a_share_of_errors_is_never_rounded_up():
    assert [parse_options("x", {}).error_budget(total) for total in (99, 100, 299)] == [0, 1, 2]
