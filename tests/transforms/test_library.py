"""Beam's own transforms between the public ones."""

import contextlib
import json
from collections import defaultdict

import apache_beam as beam
import numpy as np
import pytest
from PIL import Image
from stepping import halves, noting_ids, samples_of, take_lines
from support import class_folders, cli, cli_json, put

import shardwright as sw
from shardwright import transforms as t
from shardwright.pipelines import new_pipeline, open_job, publish_job

BAD = ["cat/bad.jpg", "cat/empty.jpg", "dog/bad.jpg"]


@pytest.fixture
def raw(tmp_path):
    return class_folders(tmp_path / "pets", 6)


@pytest.fixture
def spoilt(raw):
    for name in BAD:
        put(raw / name, "" if "empty" in name else "no image")
    return raw


@contextlib.contextmanager
def scanning(raw, published, **options):
    """Gives the job and its scan. The manifest is appended to `published`."""
    with open_job(raw, raw.parent / "out", workers=1, **options) as job:
        with new_pipeline() as pipeline:
            yield job, pipeline | t.ScanSource(job)
        published.append(publish_job(job))


def written(raw, between, **options):
    published = []
    with scanning(raw, published, **options) as (job, scanned):
        _ = between(scanned, job) | t.WriteDataset(job)
    return published[0]


def rejected(raw):
    lines = (raw.parent / "out/pets/1.0.0/rejected.jsonl").read_text().splitlines()
    return [json.loads(line)["source"] for line in lines]


def regrouped(samples, job):
    grouped = samples | t.PrepareImages(job) | beam.Map(lambda s: (s.label, s)) | beam.GroupByKey()
    return grouped | beam.FlatMapTuple(lambda _, members: members)


def by_class(samples):
    return samples | beam.Partition(lambda s, _: int(s.label == "dog"), 2)


def partitioned_and_joined(samples, job):
    return by_class(samples | t.PrepareImages(job)) | beam.Flatten()


def prepared_apart(samples, job):
    cats, dogs = by_class(samples)
    return (cats | "Cats" >> t.PrepareImages(job), dogs | "Dogs" >> t.PrepareImages(job)) | beam.Flatten()


def prepared_in_part(samples, job):
    cats, dogs = by_class(samples)
    return (cats | "Cats" >> t.PrepareImages(job), dogs) | beam.Flatten() | t.PrepareImages(job)


def chosen_by_a_side_input(samples, job):
    sound = samples | "Probe" >> t.PrepareImages(job) | beam.Map(lambda s: s.id)
    return samples | beam.Filter(lambda s, ids: s.id in ids, beam.pvalue.AsList(sound)) | t.PrepareImages(job)


def prepared_twice(samples, job):
    both = samples | "First" >> t.PrepareImages(job), samples | "Second" >> t.PrepareImages(job)
    return both | beam.Flatten()


@pytest.mark.parametrize(
    "between",
    [
        regrouped,
        partitioned_and_joined,
        prepared_apart,
        prepared_in_part,
        chosen_by_a_side_input,
        prepared_twice,
    ],
)
def test_samples_that_only_travel_give_the_commands_digest_and_each_reject_once(spoilt, tmp_path, between):
    options = {"resize": 20, "max_errors": 3, "splits": "train=0.5,val=0.5"}
    manifest = written(spoilt, between, **options)
    assert rejected(spoilt) == BAD
    assert manifest["digest"] == sw.build(spoilt, tmp_path / "plain", workers=1, **options)["digest"]


def only_one_dog(samples, job):
    return samples | t.PrepareImages(job) | beam.Filter(lambda s: s.id == "dog/0000.jpg")


def test_a_filter_neither_hides_rejects_nor_tightens_their_budget(spoilt):
    with pytest.raises(Exception, match="3 of 15 samples are bad"):
        written(spoilt, only_one_dog, max_errors=2)
    assert written(spoilt, only_one_dog, max_errors="25%")["num_rejected"] == 3


@sw.step
def scored(item):
    return item.replace(arrays={"width": np.int32(item.width)})


def test_map_images_gives_the_digest_of_a_build_with_those_steps_and_shares_its_cache(tmp_path):
    class_folders(tmp_path / "wild/train", 4, ("cat", "dog"))
    class_folders(tmp_path / "wild/test", 2, ("Cat", "dog"), seed=1)
    put(tmp_path / "wild/train/cat/bad.jpg", "no image")

    def named_by_label(item):
        return item.replace(meta={"seen": item.label})

    steps = [noting_ids(tmp_path / "seen"), named_by_label, halves, scored]
    for version, exclude in (("1.0.0", None), ("2.0.0", ["train\tcat/0001.jpg#1"])):
        options = {"resize": 16, "max_errors": 1, "version": version, "exclude": exclude}
        built = sw.build(tmp_path / "wild", tmp_path / "out", steps=steps, workers=1, **options)
        take_lines(tmp_path / "seen")
        manifest = written(
            tmp_path / "wild", lambda s, job: s | t.MapImages(job, *steps) | t.PrepareImages(job), **options
        )
        assert manifest["digest"] == built["digest"]
        assert take_lines(tmp_path / "seen") == []
    assert manifest["splits"]["train"]["num_samples"] == 15


def test_the_jobs_own_steps_run_once_with_or_without_map_images(raw):
    by_prepare = written(raw, lambda s, job: s | t.PrepareImages(job), steps=[halves])
    by_map = written(raw, lambda s, job: s | t.MapImages(job, halves), steps=[halves])
    assert by_map == by_prepare and by_map["splits"]["train"]["num_samples"] == 24
    assert not by_map["origin"]["own_transforms"]


def test_a_transform_sees_what_steps_gave_and_the_stored_pixels_and_attaches_arrays(raw, tmp_path):
    def with_sum(sample: t.Sample) -> t.Sample:
        return t.with_arrays(sample, {"total": t.pixels_of(sample).sum(axis=(0, 1), dtype=np.int64)})

    def between(samples, job):
        items = samples | t.MapImages(job, halves, scored)
        right = items | beam.Filter(lambda s: s.id.endswith("#1") and t.arrays_of(s)["width"] == s.width)
        return right | beam.Map(with_sum)

    written(raw, between, format="png")
    samples = samples_of(tmp_path / "out/pets", fields=["total", "width"])
    assert len(samples) == 12
    for name, sample in samples.items():
        expected = np.asarray(Image.open(raw / name.removesuffix("#1")))[:, 24:].sum(axis=(0, 1))
        assert (sample["total"].tolist(), sample["width"]) == (expected.tolist(), 24)


@sw.step
def brightened_by_name(item):
    return item.replace(image=item.image // 2 + int(item.id[-1]) * 20)


@pytest.mark.parametrize("stratify", [False, True])
def test_copies_share_a_split_though_a_step_makes_them_differ(raw, tmp_path, stratify):
    def between(samples, job):
        copies = samples | beam.FlatMap(lambda s: [s._replace(id=f"{s.id}-{n}") for n in range(4)])
        return copies | t.MapImages(job, brightened_by_name)

    written(raw, between, splits="train=0.5,val=0.5", stratify=stratify)
    places = defaultdict(list)
    for split in ("train", "val"):
        for name in samples_of(tmp_path / "out/pets", split):
            places[name[:-2]].append(split)
    assert len(places) == 12 and all(splits == splits[:1] * 4 for splits in places.values())


def then_prepared(transform):
    return lambda samples, job: samples | transform | t.PrepareImages(job)


def once_prepared(transform):
    return lambda samples, job: samples | t.PrepareImages(job) | transform


def one_branch_unprepared(samples, job):
    cats, dogs = by_class(samples)
    return (cats | t.PrepareImages(job), dogs) | beam.Flatten()


def one_branch_divided(samples, job):
    cats, dogs = by_class(samples | t.PrepareImages(job))
    return (cats | t.AssignSplits(job), dogs) | beam.Flatten()


def other_steps_on_each_branch(samples, job):
    cats, dogs = by_class(samples)
    return (cats | "A" >> t.MapImages(job, halves), dogs | "B" >> t.MapImages(job, scored)) | beam.Flatten()


def mapped_twice(samples, job):
    return samples | t.MapImages(job, halves) | "Again" >> t.MapImages(job, scored)


def written_twice(samples, job):
    cats, dogs = by_class(samples | t.PrepareImages(job))
    _ = cats | "Cats" >> t.WriteDataset(job)
    return dogs


def divided_before_labels(samples, job):
    unlabelled = beam.Map(lambda s: s._replace(label=None) if s.id == "cat/0001.jpg" else s)
    return samples | unlabelled | t.PrepareImages(job) | t.AssignSplits(job)


HALVED = {"splits": "train=0.5,val=0.5"}


@pytest.mark.parametrize(
    ("between", "options", "said"),
    [
        (lambda s, job: s, {}, "has no PrepareImages"),
        (one_branch_unprepared, {}, "a branch that has no PrepareImages"),
        (lambda s, job: s.pipeline | beam.Create([1]) | t.PrepareImages(job), {}, "not come from ScanSource"),
        (one_branch_divided, HALVED, "AssignSplits must see all samples"),
        (divided_before_labels, {**HALVED, "stratify": True, "max_errors": 1}, "has no AssignLabels"),
        (lambda s, job: s | t.PrepareImages(job) | t.MapImages(job, halves), {}, "to one MapImages"),
        (mapped_twice, {}, "to one MapImages"),
        (other_steps_on_each_branch, {}, "different steps on two branches"),
        (lambda s, job: s | t.MapImages(job, halves), {"steps": [scored]}, "the job has the steps scored"),
        (lambda s, job: s | t.PrepareImages(job) | t.WriteShards(job), {}, "Add PlanShards"),
        (written_twice, {}, "writes one job twice"),
        (then_prepared(beam.Reshuffle() | beam.Filter(lambda s: s.width > 9)), {}, "read the width"),
        (then_prepared(beam.Map(t.pixels_of)), {}, "has no pixels yet"),
        (then_prepared(beam.Map(lambda s: s._replace(height=9))), {}, "changed the hash or a size"),
        (then_prepared(beam.Map(lambda s: s._replace(image=s.image._replace(path="x")))), {}, "the image of"),
        (once_prepared(beam.Map(lambda s: s._replace(label=3))), {}, "cannot name a class 3"),
        (once_prepared(beam.Map(lambda s: (s.id, s))), {}, "which is no Sample"),
        (once_prepared(beam.Filter(lambda s: False)), {}, "no sample came out of your transforms"),
    ],
)
def test_a_pipeline_that_would_give_a_wrong_dataset_fails(raw, tmp_path, between, options, said):
    with pytest.raises(Exception, match=said):
        written(raw, between, **options)
    assert not (tmp_path / "out/pets").exists()


def test_branches_that_choose_two_encodings_are_refused_until_one_is_given(tmp_path):
    class_folders(tmp_path / "pets", 2, ("cat",))
    raw = class_folders(tmp_path / "pets", 2, ("dog",), extension="png")
    with pytest.raises(Exception, match="Give format= to open_job"):
        written(raw, prepared_apart)
    assert written(raw, prepared_apart, format="png")["splits"]["train"]["num_samples"] == 4


def test_images_prepared_for_another_job_are_refused(raw, tmp_path):
    with (
        open_job(raw, tmp_path / "other", resize=8) as other,
        pytest.raises(sw.UsageError, match="another job"),
    ):
        written(raw, lambda samples, _: samples | t.PrepareImages(other))


def test_a_version_made_with_own_transforms_is_not_replayed_without_them(raw, tmp_path):
    first, made = written(raw, only_one_dog, resize=20), tmp_path / "out/pets/1.0.0"
    assert "transforms of its own" in cli("build", raw, tmp_path / "again", "--like", made, status=2).stderr
    with pytest.raises(sw.UsageError, match="transforms of its own"):
        written(raw, lambda s, job: s | t.PrepareImages(job), like=made, version="next")
    assert written(raw, only_one_dog, like=made)["digest"] == first["digest"]
    assert sw.build(made, tmp_path / "copy", like=made, workers=1)["splits"] == first["splits"]

    printed = cli("recipe", made)
    assert "transforms of its own" in printed.stderr and "transforms of its own" in printed.stdout
    config = put(tmp_path / "recipe.toml", printed.stdout)
    without = cli_json("build", raw, tmp_path / "out", "--config", config, "--version", "next")
    assert without["splits"]["train"]["num_samples"] == 12
    assert any("Beam transforms of your own" in warning for warning in without["warnings"])
