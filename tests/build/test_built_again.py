"""A dataset that is built from one of ours still leads back to the first source."""

import json

import numpy as np
import pytest
from support import ROOT, class_folders, cli, encoded, picture, put

import shardwright as sw
from shardwright import transforms as t
from shardwright.dataset import index, manifest
from shardwright.pipelines import new_pipeline, open_job, publish_job


def original_sizes(folder):
    [shard] = manifest.load(str(folder)).shards["train"]
    rows = index.load(str(folder), shard).rows
    return set(zip(rows["original_width"].tolist(), rows["original_height"].tolist()))


@pytest.mark.parametrize("output", ["tfrecord", "webdataset", "parquet"])
def test_sizes_and_boxes_lead_back_through_two_builds(tmp_path, output):
    put(tmp_path / "raw/a.jpg", encoded(picture(0, (96, 64))))
    document = {  # It states twice the image's size, so its coordinates are not the image's pixels.
        "images": [{"id": 1, "file_name": "a.jpg", "width": 192, "height": 128}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [60, 24, 80, 48]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    put(tmp_path / "raw/annotations.json", json.dumps(document))
    sw.build(tmp_path / "raw", tmp_path, name="first", resize=(60, 60), formats=output, workers=1)
    sw.build(tmp_path / "first/1.0.0", tmp_path, name="second", resize=(20, 30), fit="crop", workers=1)

    assert original_sizes(tmp_path / "second/1.0.0") == {(96, 64)}
    sample = sw.open(tmp_path / "second", fields=["to_source"]).resize(50)[0]
    corners = np.column_stack([sample["objects"]["boxes"].reshape(2, 2), (1, 1)])
    assert np.allclose(corners @ sample["to_source"].T, [[60, 24], [140, 72]], atol=0.01)
    cli("verify", tmp_path / "second", "--deep")


def test_a_further_source_adds_its_class(tmp_path):
    sw.build(class_folders(tmp_path / "raw", 2), tmp_path, name="first", resize=20, workers=1)
    more = class_folders(tmp_path / "more", 2, classes=("ant",), size=(72, 60), seed=9)
    built = sw.build([tmp_path / "first/1.0.0", more], tmp_path, name="second", resize=10, workers=1)
    assert (built["classes"], built["num_rejected"]) == (["cat", "dog", "ant"], 0)
    assert original_sizes(tmp_path / "second/1.0.0") == {(48, 40), (72, 60)}
    corners = {tuple(s["to_source"] @ (12, 10, 1)) for s in sw.open(tmp_path / "second", fields="to_source")}
    assert corners == {(48, 40), (72, 60)}


def test_a_step_may_add_a_class(tmp_path):
    sw.build(class_folders(tmp_path / "raw", 2), tmp_path, name="first", workers=1)
    with open_job(tmp_path / "first/1.0.0", tmp_path, name="second") as job:
        with new_pipeline() as pipeline:
            relabel = t.MapSamples(lambda s: s._replace(label="ant") if s.label == "dog" else s)
            samples = pipeline | t.ScanSource(job) | relabel | t.PrepareImages(job)
            samples | t.PlanShards(job) | t.WriteShards(job)
        assert publish_job(job)["splits"]["train"]["class_counts"] == {"cat": 2, "dog": 0, "ant": 2}


def test_an_earlier_formats_way_back_is_kept(tmp_path):
    [old] = (ROOT / "tests/project/format2/things").iterdir()
    sw.build(old, tmp_path, name="new", workers=1)
    before, after = (
        {sample["id"]: sample["to_source"].tolist() for sample in sw.open(folder, fields="to_source")}
        for folder in (old, tmp_path / "new")
    )
    assert before == after and original_sizes(old) == original_sizes(tmp_path / "new/1.0.0")


def test_an_earlier_format_leads_back_by_its_recipe():
    datasets = sorted((ROOT / "tests/project/format1").glob("*/*/manifest.json"))
    assert datasets
    for dataset in datasets:
        found = manifest.load(str(dataset.parent))
        rows = index.load(str(dataset.parent), found.shards["train"][0])
        sample = sw.open(dataset.parent, "train", fields="to_source")[0]
        height, width, _ = sample["image"].shape
        centre = sample["to_source"] @ (width / 2, height / 2, 1)
        assert np.allclose(centre, (rows[0].original_width / 2, rows[0].original_height / 2), atol=0.5)
