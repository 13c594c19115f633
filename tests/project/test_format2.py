"""Datasets of format 2, with each of its features and outputs. Every release must open them whole."""

import json
import shutil
from pathlib import Path

import pytest
from support import cli, cli_json

import shardwright as sw
from shardwright.dataset.manifest import digest_of

STORED = Path(__file__).parent / "format2"


def test_objects_read_as_they_were_stored():
    samples = {sample["id"]: sample for sample in sw.open(STORED / "things", fields=["masks", "meta"])}
    objects = samples["0.jpg"]["objects"]
    assert objects["boxes"].tolist() == [[2, 2, 10, 8], [12, 0, 14, 12]]
    assert (objects["labels"].tolist(), objects["iscrowd"].tolist()) == ([0, 1], [False, True])
    assert objects["keypoints"][0].tolist() == [[8, 4, 2], [4, 4, 1]]
    assert objects["masks"].sum((1, 2)).tolist() == [48, 24]
    assert samples["1.jpg"]["objects"]["boxes"].shape == (0, 4) and samples["1.jpg"]["meta"]["image_id"] == 8
    assert cli_json("info", STORED / "things")["features"]["objects"]["source_ids"] == [3, 18]


def test_a_mask_reads_as_it_was_stored():
    regions = sw.open(STORED / "regions")
    assert regions.classes == ["background", "sky"]
    assert regions[0]["segmentation"][:, 0].tolist() == [1] * 4 + [0] * 7 + [255]


def test_labels_targets_and_captions_read_as_they_were_stored():
    tags = sw.open(STORED / "tags")
    [sample] = tags
    assert tags.classes == ["bee", "daisy"] and sample["labels"].tolist() == [1, 1]
    assert sample["target"].tolist() == [1.5] and list(sample["captions"]) == ["one", "two"]


@pytest.mark.parametrize(
    ("name", "field"), [("things", "objects"), ("regions", "segmentation"), ("tags", "labels")]
)
def test_a_split_that_counts_no_class_keeps_its_field(tmp_path, name, field):
    [path] = shutil.copytree(STORED / name, tmp_path / name).rglob("manifest.json")
    document = json.loads(path.read_text())
    for split in document["splits"].values():
        split["class_counts"] = dict.fromkeys(split["class_counts"], 0)
    path.write_text(json.dumps(document | {"digest": digest_of(document)}))
    assert field in sw.open(tmp_path / name)[0]


@pytest.mark.parametrize("name", ["things", "regions", "tags"])
def test_every_output_is_whole(name):
    assert cli_json("info", STORED / name)["format_version"] == 2
    cli("verify", STORED / name, "--deep")
