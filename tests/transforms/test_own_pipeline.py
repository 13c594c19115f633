import json
import math
import subprocess
import sys
import tarfile

import apache_beam as beam
import pytest
from support import ROOT, class_folders

import shardwright as sw
from shardwright import transforms as t
from shardwright.pipelines import open_job, publish_job


def test_the_example_runs_its_own_step_between_ours(tmp_path):
    class_folders(tmp_path / "raw", 3, ("wide",), (600, 300))
    class_folders(tmp_path / "raw", 2, ("tall",), (30, 60))
    example = [sys.executable, ROOT / "examples/custom_pipeline.py", tmp_path / "raw", tmp_path / "out"]
    assert json.loads(subprocess.check_output(example)) == {"train": 3}
    with tarfile.open(tmp_path / "out/landscapes/1.0.0/webdataset/landscapes-train-000000.tar") as tar:
        fields = [json.load(tar.extractfile(member)) for member in tar if member.name.endswith(".json")]
    assert [(one["width"], one["meta"]) for one in fields] == [(512, {"aspect": 2.0})] * 3


def run_steps(tmp_path, steps, **options):
    """`steps` are ours by their classes, and functions for `MapSamples`."""
    raw = class_folders(tmp_path / "pets", 5)
    with open_job(raw, tmp_path / "out", workers=1, formats="webdataset", **options) as job:
        with beam.Pipeline("FnApiRunner") as pipeline:
            chunks = pipeline | t.ScanSource(job)
            for step in steps:
                chunks |= step(job) if isinstance(step, type) else t.MapSamples(step)
            _ = chunks | t.PlanShards(job) | t.WriteShards(job)
        return publish_job(job)


def stop_at_one(sample):
    return next(iter([] if sample.id == "dog/0002.jpg" else [sample]))


@pytest.mark.parametrize(
    ("steps", "options", "said"),
    [
        ([stop_at_one, t.PrepareImages], {}, "raised StopIteration for dog/0002.jpg"),
        ([lambda s: s if s.width >= s.height else None, t.PrepareImages], {}, "read the width"),
        ([lambda s: s._replace(label="x").sha256, t.PrepareImages], {}, "read the sha256"),
        ([t.PrepareImages, lambda s: s._replace(width=9)], {}, "changed the hash or a size"),
        ([t.PrepareImages, t.AssignLabels], {"splits": "train=0.5,val=0.5"}, "has no AssignSplits"),
        ([t.AssignSplits, t.PrepareImages], {"splits": "train=0.5,val=0.5"}, "Put it after PrepareImages"),
        ([lambda s: s._replace(split="a.b"), t.PrepareImages], {}, "cannot name a split"),
        ([lambda s: s._replace(meta="blurry"), t.PrepareImages], {}, "Use json.dumps"),
        ([t.AssignLabels], {"resize": 16}, "has no PrepareImages"),
    ],
)
def test_a_pipeline_that_would_give_a_wrong_dataset_fails(tmp_path, steps, options, said):
    with pytest.raises(Exception, match=said):
        run_steps(tmp_path, steps, **options)
    assert not (tmp_path / "out/pets").exists()


@pytest.mark.parametrize("ours", [[t.AssignLabels, t.AssignSplits], []])
def test_a_label_taken_away_last_makes_a_bad_sample(tmp_path, ours):
    def unlabel(sample):
        return sample._replace(label=None) if sample.id == "cat/0001.jpg" else sample

    built = run_steps(tmp_path, [t.PrepareImages, *ours, unlabel], max_errors=1)
    assert built["splits"]["train"]["num_samples"] == 9
    assert "no label" in json.loads((tmp_path / "out/pets/1.0.0/rejected.jsonl").read_text())["reason"]


def test_numbers_that_json_lacks_become_null(tmp_path):
    meta = json.dumps({"score": math.nan, "deep": [{"most": math.inf}, 1.5], "text": "NaN"})
    run_steps(tmp_path, [lambda sample: sample._replace(meta=meta), t.PrepareImages])
    sample = sw.open(tmp_path / "out/pets", split="train", fields=["meta"])[0]
    assert sample["meta"] == {"score": None, "deep": [{"most": None}, 1.5], "text": "NaN"}


def test_the_cache_is_pruned_to_its_limit(tmp_path):
    run_steps(tmp_path, [t.PrepareImages], resize=16, cache_limit=1)
    assert list(tmp_path.glob("out/.shardwright/cache/*/*.list")) == []
