"""ArrayRecord and Parquet, read with none of our code and no network, and read back by us."""

import json
import shutil

import numpy as np
import pytest
from painted import build_annotated, mask_file, png, stored_samples
from support import class_folders, cli, cli_json, files_of, put, run_python

import shardwright as sw
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.rows import ObjectRow, pack_objects

ALL = ("tfrecord", "webdataset", "arrayrecord", "parquet")
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "NO_GCE_CHECK": "true"}
CLASSES = ("a|b <i>", "dog")
BOX = [1.5, 2.25, 30.1, 35.0]
MASK = np.tile(np.repeat(np.uint8([0, 1]), 24), (40, 1))


def annotated(folder, formats):
    """Six images. The first has two objects, the second one, and each has a mask."""
    source = class_folders(folder / "raw", per_class=3)
    ids = sorted(path.relative_to(source).as_posix() for path in source.rglob("*.jpg"))
    rows = [ObjectRow(CLASSES[0], BOX, mask=[[2, 3, 30, 9, 8, 35]]), ObjectRow(CLASSES[1], (0, 0, 8, 7))]
    objects = {name: pack_objects(rows[number:], name) for number, name in enumerate(ids)}
    mask = mask_file(put(folder / "mask.png", png(MASK)), MaskReading.of_values({0: "sky", 1: "sea"}))
    settings = {"objects": {"classes": CLASSES, "source_ids": [3, 18]}}
    built, _ = build_annotated(
        source, folder / "out", objects, dict.fromkeys(ids, mask), settings, formats=formats
    )
    return built


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return annotated(tmp_path_factory.mktemp("drawn"), ALL)


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """Labels, further fields and captions, one of which is not UTF-8, in two splits of several shards."""
    folder = tmp_path_factory.mktemp("pets")
    for split, seed in (("train", 0), ("val", 1)):
        class_folders(folder / "raw" / split, per_class=6, seed=seed)
    put(folder / "raw/train/cat/0000.txt", "Zoë")
    put(folder / "raw/train/cat/0001.txt", b"caf\xe9")
    put(folder / "raw/train/cat/0001.json", json.dumps({"site": "é"}))
    sw.build(folder / "raw", folder / "out", name="sw_pets", formats=ALL, samples_per_shard=5, workers=1)
    return folder / "out/sw_pets/1.0.0"


def contents(folder, output):
    dataset, samples = stored_samples(folder, output)
    values = {
        name: [column.comparable(sample.values[column.name]) for column in dataset.schema.columns]
        for name, sample in samples.items()
    }
    return dataset.schema, {name: split.num_samples for name, split in dataset.splits.items()}, values


def test_datasets_and_mlcroissant_read_the_parquet_folder(drawn, pets, tmp_path):
    code = """
import json, sys
import datasets, mlcroissant, numpy
drawn, pets = (datasets.load_dataset(folder + "/parquet") for folder in sys.argv[1:])
first = drawn["train"].sort("id")[0]
def records(folder, name):
    return list(mlcroissant.Dataset(folder + "/parquet/croissant.json").records(name))
croissant = min(records(sys.argv[1], "train"), key=lambda record: record["train/id"])
assert "shardwright" not in sys.modules
print(json.dumps({
    "size": first["image"].size, "boxes": first["objects"]["bbox"],
    "names": drawn["train"].features["objects"]["category"].feature.int2str(first["objects"]["category"]),
    "mask": numpy.array(first["segmentation"]).tolist(),
    "splits": pets.num_rows,
    "labels": {row["id"]: pets["val"].features["label"].int2str(row["label"]) for row in pets["val"]},
    "captions": sorted(filter(None, pets["train"]["txt"])),
    "croissant": [
        croissant["train/image"].size, croissant["train/segmentation"].size,
        {name: len(values) for name, values in croissant["train/objects"].items()},
        numpy.ravel(croissant["train/objects"]["train/objects/bbox"]).tolist(),
        sorted(record["val/label"] for record in records(sys.argv[2], "val")),
        len(records(sys.argv[2], "train")),
        [record["label-classes/name"] for record in records(sys.argv[2], "label-classes")],
    ],
}))
"""
    seen = run_python(code, drawn, pets, env={**OFFLINE, "HF_HOME": str(tmp_path), "HOME": str(tmp_path)})
    xywh = [[1.5, 2.25, 28.6, 32.75], [0, 0, 8, 7]]
    assert seen["size"] == [48, 40] and np.allclose(seen["boxes"], xywh) and seen["names"] == list(CLASSES)
    assert seen["mask"] == MASK.tolist()
    assert seen["splits"] == {"train": 12, "val": 12} and seen["captions"] == ["Zoë", "caf\ufffd"]
    assert len(seen["labels"]) == 12 and all(f"{label}/" in name for name, label in seen["labels"].items())
    image_size, mask_size, counts, boxes, labels, num_train, classes = seen["croissant"]
    assert image_size == mask_size == [48, 40] and set(counts.values()) == {2}
    assert np.allclose(boxes, np.ravel(xywh))
    assert (labels, num_train, classes) == ([0] * 6 + [1] * 6, 12, ["cat", "dog"])
    assert r"| 0 | a\|b \<i\> |" in (drawn / "parquet/README.md").read_text()


def test_datasets_tells_apart_two_of_one_name_and_version_and_the_card_is_safe_to_show(tmp_path):
    classes = ("cat\x1b[2J", "dog\u202e")
    for count in (1, 2):
        raw = class_folders(tmp_path / f"{count}/pets", count, classes)
        sw.build(raw, tmp_path / f"{count}/out", formats="parquet", workers=1)
    folders = [tmp_path / f"{count}/out/pets/1.0.0/parquet" for count in (1, 2)]
    code = """
import json, sys, datasets
print(json.dumps([len(datasets.load_dataset(folder, split="train")) for folder in sys.argv[1:]]))
"""
    env = {**OFFLINE, "HF_HOME": str(tmp_path), "HOME": str(tmp_path)}
    assert run_python(code, *folders, env=env) == [2, 4]
    card = (folders[0] / "README.md").read_text()
    assert card.replace("\n", "").isprintable() and r"| 1 | dog\\u202e |" in card


def test_tfds_and_grain_index_the_array_records(drawn, pets):
    code = """
import json, sys
import grain, numpy, tensorflow_datasets as tfds
source = tfds.data_source("sw_pets", data_dir=sys.argv[2], split="val")
shuffled = grain.MapDataset.source(source).shuffle(seed=1)
drawn = tfds.builder_from_directory(sys.argv[1]).as_data_source(split="train", file_format="array_record")
first = min(drawn, key=lambda sample: sample["id"])
assert "shardwright" not in sys.modules
print(json.dumps([
    [(source[i]["id"].decode(), int(source[i]["label"])) for i in range(len(source))],
    [sample["id"].decode() for sample in shuffled], source[3]["image"].shape,
    numpy.array(first["objects"]["bbox"]).tolist(), first["segmentation"][..., 0].tolist(),
]))
"""
    rows, shuffled, shape, boxes, mask = run_python(code, drawn, pets.parent.parent, env=OFFLINE)
    assert rows == [[sample["id"], sample["label"]] for sample in sw.open(pets, split="val")]
    assert sorted(shuffled) == sorted(name for name, _ in rows) and shape == [40, 48, 3]
    assert np.allclose(boxes[0], [2.25 / 40, 1.5 / 48, 35 / 40, 30.1 / 48]) and mask == MASK.tolist()


def test_timm_opens_the_tars_by_the_name_of_a_split(pets):
    code = """
import json, sys, timm.data
data = timm.data.create_dataset("wds/pets", root=sys.argv[1], split="val", batch_size=1)
print(json.dumps([len(data), sorted(label for _, label in data)]))
"""
    assert run_python(code, pets / "webdataset", env=OFFLINE) == [12, [0] * 6 + [1] * 6]


def test_timm_s_file_is_under_the_checksums_and_a_rebuild_restores_it(tmp_path):
    source, folder = class_folders(tmp_path / "raw", 2), tmp_path / "out/raw/1.0.0"
    sw.build(source, tmp_path / "out", workers=1)
    before = files_of(folder)
    assert b"webdataset/_info.json\t" in before["checksums.tsv"]
    (folder / "webdataset/_info.json").unlink()
    assert "_info.json" in cli("verify", folder, status=1).stderr
    sw.build(source, tmp_path / "out", workers=1)
    assert files_of(folder) == before


def test_all_formats_hold_the_same_and_verify(drawn, pets):
    for folder in (drawn, pets):
        assert all(contents(folder, output) == contents(folder, "tfrecord") for output in ALL)
        cli("verify", "--deep", folder)


@pytest.mark.parametrize("output", ["arrayrecord", "parquet"])
def test_a_format_alone_has_the_same_bytes_and_is_read_shown_verified_and_built_from(drawn, output, tmp_path):
    alone = annotated(tmp_path, output)
    shard = next(path for path in alone.rglob("*-of-*"))
    assert shard.read_bytes() == (drawn / shard.relative_to(alone)).read_bytes()
    for ours, theirs in zip(sw.open(alone), sw.open(drawn), strict=True):
        np.testing.assert_equal(ours, theirs)
    cli("show", alone, "-o", tmp_path / "sheet.png")
    cli("verify", "--deep", alone)
    sw.build(alone, tmp_path / "again", name="drawn", workers=1)
    assert contents(tmp_path / "again/drawn/1.0.0", "tfrecord") == contents(drawn, "tfrecord")

    data = bytearray(shard.read_bytes())
    data[data.index(b"\xff\xd8\xff") + 200] ^= 1
    shard.write_bytes(data)
    assert shard.name in cli("verify", alone, status=1).stderr
    with pytest.raises(sw.DataError, match="does not match its hash"):
        list(sw.open(alone))


def test_the_parquet_folder_alone_builds_the_same_samples(drawn, pets, tmp_path):
    for number, folder in enumerate((drawn, pets)):
        download = shutil.copytree(folder / "parquet", tmp_path / f"download{number}")
        summary = cli_json("build", download, tmp_path / "out", "--workers", 1)
        assert contents(tmp_path / "out" / summary["name"] / "1.0.0", "tfrecord") == contents(
            folder, "tfrecord"
        )
