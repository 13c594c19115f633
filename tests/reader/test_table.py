"""`table`: a row for each sample, in the order that `select` takes."""

import json

import duckdb
import numpy as np
import psutil
import pyarrow.compute as pc
import pytest
from PIL import Image
from support import ROOT, class_folders, encoded, picture, put

import shardwright as sw
from shardwright.dataset import index, manifest
from shardwright.outputs import output_named
from shardwright.storage import local

SIZES = ["width", "height", "original_width", "original_height"]
FORMATS = ["tfrecord", "webdataset", "arrayrecord", "parquet"]


def with_meta(root, metas, images=None, **options):
    for number, meta in enumerate(metas):
        put(root / f"raw/{number}.png", encoded(images[number] if images else picture(number), "PNG"))
        fields = {"id": str(number), "image_path": f"{number}.png", "label_name": "ab"[number % 2]}
        put(root / f"raw/{number}.json", json.dumps(fields | meta))
    sw.build(root / "raw", root / "out", **options)
    return root / "out/raw"


def assert_rows_are_samples(loader):
    rows = loader.table().to_pylist()
    for row, sample in zip(rows, loader, strict=True):
        assert row["id"] == sample["id"]
        assert (row["height"], row["width"]) == sample["image"].shape[:2]
        label = sample.get("label", -1)
        assert row["label"] == (None if label == -1 else loader.classes[label])
        assert {field: row[field] for field in sample.get("meta", ())} == sample.get("meta", {})


def test_rows_follow_the_verbs_that_choose_and_no_others(photos):
    train = sw.open(photos)
    table = train.table()
    assert table.column_names == ["id", "label", *SIZES]
    both = sw.concat([train.select([7, 3, 7]), sw.open(photos, "val")])
    for loader in (train, both, both.balance(), train.fold(1)[1]):
        assert_rows_are_samples(loader)
    assert train.shard(2, 1).shuffle().repeat().resize(8).map(len).batch(4).table() == table
    wide = train.select(pc.greater(table["width"], 180))
    assert wide.table() == table.filter(pc.field("width") > 180)


def test_a_join_matches_classes_by_name_and_has_every_field(tmp_path):
    first = with_meta(tmp_path / "1", [{"iso": 100}, {"iso": 200}], resize=20)
    second = with_meta(tmp_path / "2", [{"iso": 0.5}, {"by": "Zoë"}], classes=["b", "a"])
    joined = sw.concat([sw.open(first, fields=["meta"]), sw.open(second, fields=["meta"])])
    assert_rows_are_samples(joined)
    table = joined.table()
    assert table["by"].null_count == 3 and table["iso"].null_count == 1
    assert [table[name][0].as_py() for name in SIZES] == [24, 20, 48, 40]
    assert joined.select([0]).table().column_names == table.column_names


@pytest.mark.parametrize("name", ["1/tiny", "1/golden", "2/regions", "2/tags", "2/things"])
def test_earlier_formats(name):
    dataset = ROOT / f"tests/project/format{name}"
    has_meta = manifest.find(str(dataset))[1].schema.to_json()["meta"]
    assert_rows_are_samples(sw.open(dataset, fields=["meta"] * has_meta))


def test_several_classes_are_a_list(scenes):
    loader = sw.open(scenes)
    expected = [[loader.classes[i] for i in sorted(set(one["objects"]["labels"]))] for one in loader]
    assert loader.table()["labels"].to_pylist() == expected and [] in expected


def test_arrays_and_folders_have_what_is_known_of_them(tmp_path):
    unknown = dict.fromkeys(SIZES)
    arrays = sw.from_arrays((np.zeros((2, 4, 4, 3)), np.array([5, -1])))
    assert arrays.table().to_pylist() == [{"id": 0, "label": 5} | unknown, {"id": 1, "label": None} | unknown]
    folder = sw.from_folder(class_folders(tmp_path, 1, classes=["cat"]))
    assert folder.table().to_pylist() == [{"id": "cat/0000.jpg", "label": None} | unknown]


def test_no_value_is_lost_to_a_type_or_a_name(tmp_path):
    given_and_expected = {
        "mixed": ([3, "n/a"], ["3", "n/a"]),
        "truth": ([0.5, True], ["0.5", "true"]),
        "huge": ([2**70, 1], [str(2**70), "1"]),
        "inexact": ([2**53 + 1, 0.5], [str(2**53 + 1), "0.5"]),
        "hollow": ([{}, {}], ["{}", "{}"]),
        "uneven": ([{"a": 1}, {"b": 2}], ['{"a": 1}', '{"b": 2}']),
        "half": (["\ud83d", "x"], ["\\ud83d", "x"]),
        "even": ([{"a": [1]}, {"a": []}], [{"a": [1]}, {"a": []}]),
    }
    fields = {name: given for name, (given, _) in given_and_expected.items()}
    fields |= {"Labels_": [1, 1], "labels_": [2, 2], "Width": [3, 3], "meta_Width": [4, 4], "": [5, 5]}
    metas = [{name: values[number] for name, values in fields.items()} for number in range(2)]
    table = sw.open(with_meta(tmp_path, metas)).select(ids=["0", "1"]).table()
    for name, (_, expected) in given_and_expected.items():
        assert table[name].to_pylist() == expected, name
    names = "Labels_, meta_labels_, meta_meta_Width, meta_Width, meta_, width"
    assert duckdb.from_arrow(table).select(names).fetchall() == [(1, 2, 3, 4, 5, 48)] * 2


@pytest.mark.parametrize("output", FORMATS)
def test_no_byte_of_an_image_is_read(tmp_path, output, monkeypatch):
    # Noise is large enough for ArrayRecord's block headers to fall within images.
    noise = [np.random.default_rng(seed).integers(0, 256, (400, 500, 3), np.uint8) for seed in range(7)]
    metas = [{"number": number, "note": "x" * 9000 * number} for number in range(7)]
    images = list(map(Image.fromarray, noise))
    dataset = with_meta(tmp_path, metas, images, formats=[output], samples_per_shard=4)
    assert_rows_are_samples(sw.open(dataset, fields=["meta"]))
    folder, found = manifest.find(str(dataset))
    shards = found.shards["train"]
    image_bytes = sum(int(index.load(folder, shard).rows["image_length"].sum()) for shard in shards)
    other_bytes = sum(shard.files[output].bytes for shard in shards) - image_bytes

    loader = sw.open(dataset, cache_dir=tmp_path / "cache")
    loader.table()  # It imports what it needs.
    read_before = psutil.Process().io_counters().read_chars
    lengths = []
    read_ranges = local.read_ranges
    monkeypatch.setattr(local, "read_ranges", lambda ranges: lengths.extend(ranges) or read_ranges(ranges))
    table = loader.table()
    # Parquet is read through a buffer, and not by ranges.
    assert psutil.Process().io_counters().read_chars - read_before < image_bytes / 7
    assert sorted(table["number"].to_pylist()) == list(range(7))
    in_shards = [length for path, _, length in lengths if output_named(output).is_shard_path(path)]
    assert sum(in_shards) <= other_bytes and bool(in_shards) == (output != "parquet")
    assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) < image_bytes / 7


def test_with_no_meta_no_shard_is_opened(photos, copy):
    dataset = copy(photos)
    for shard in [*dataset.glob("*.tfrecord*"), *dataset.rglob("*.tar")]:
        shard.unlink()
    assert sw.open(dataset).table() == sw.open(photos).table()


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: bytes(len(data))])
def test_a_damaged_shard_is_named(captioned, copy, damage):
    dataset = copy(captioned)
    shard = min([*dataset.glob("*.tfrecord*"), *dataset.rglob("*.tar")])
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(sw.DataError, match=f"{shard.name} is damaged"):
        sw.open(dataset).table()
