"""Splits that do not leak, and what a version keeps of the one before it."""

import re
import shlex
import shutil

import apache_beam as beam
import pytest
from PIL import Image
from support import ROOT, class_folders, cli, cli_json, encoded, picture, put

import shardwright as sw
from shardwright import transforms as t
from shardwright.pipelines import open_job, publish_job

HALVES = ("--splits", "train=0.5,val=0.5")
QUICK = ("--workers", 1, "--formats", "webdataset")


@pytest.fixture
def raw(tmp_path):
    return class_folders(tmp_path / "pets", 8)


@pytest.fixture
def build(raw, tmp_path):
    return lambda *flags: cli_json("build", raw, tmp_path / "out", *QUICK, *flags)


@pytest.fixture
def refusal(raw, tmp_path):
    return lambda *flags, status: cli("build", raw, tmp_path / "out", *QUICK, *flags, status=status).stderr


def splits_by_id(built):
    return {
        sample["id"]: split
        for split in built["splits"]
        for sample in sw.open(built["path"], split=split, decode=False)
    }


def offered(flag, message):
    return shlex.split(re.search(f"{flag} \\S+$", message, re.MULTILINE)[0])


def test_copies_share_a_split_though_their_personal_metadata_differs(raw, build):
    for number in range(8):
        tags = Image.Exif()
        tags[0x013B] = "An Artist"
        put(raw / f"cat/{number:04d} copy.jpg", encoded(picture([0, 0, number]), exif=tags))
        shutil.copy(raw / f"dog/{number:04d}.jpg", raw / f"dog/{number:04d} copy.jpg")
    built = build(*HALVES)
    splits = splits_by_id(built)
    assert all(split == splits[name.replace(" copy", "")] for name, split in splits.items())
    assert len(splits) == 32 and built["warnings"] == []


def test_a_split_that_gets_no_sample_stops(tmp_path):
    arguments = (
        "build",
        class_folders(tmp_path / "four", 2, ("ant", "bee")),
        tmp_path / "out",
        *QUICK,
        "--splits",
    )
    said = cli(*arguments, "train=0.98,val=0.02", status=1).stderr
    assert "'val' a share of 0.02, and none of 4 samples" in said and "--stratify" in said
    assert "would fail" in cli(*arguments, "train=0.98,val=0.02", "--dry-run").stderr
    assert cli_json(*arguments, "train=0.5,val=0.5", "--stratify")["splits"]["val"]["num_samples"] == 2


def test_a_later_version_keeps_indexes_and_splits_and_names_and_needs_the_earlier(
    raw, build, refusal, tmp_path
):
    flags = (*HALVES, "--stratify")
    first = build(*flags)
    class_folders(raw, 14)
    class_folders(raw, 4, ("ant",), seed=1)
    second = build(*flags, "--version", "1.1.0")
    assert second["classes"] == ["cat", "dog", "ant"] and second["warnings"] == []
    assert splits_by_id(first).items() < splits_by_id(second).items()
    assert second["splits"]["val"]["class_counts"] == {"cat": 7, "dog": 7, "ant": 2}
    earlier = {"name": "pets", "version": "1.0.0", "digest": first["digest"]}
    assert second["recipe"]["earlier_version"] == earlier

    again = build("--version", "1.1.0", "--workers", 2)
    assert again["up_to_date"] and again["digest"] == second["digest"]
    afresh = build(*flags, "--version", "2.0.0")
    assert afresh["classes"] == ["ant", "cat", "dog"] and "earlier_version" not in afresh["recipe"]
    assert splits_by_id(afresh) != splits_by_id(second)

    shutil.rmtree(first["path"])
    said = refusal(*flags, "--version", "1.1.0", "--overwrite", status=1)
    assert "from 1.0.0, which is gone" in said
    assert build("--version", "1.1.0", *offered("--like", said))["up_to_date"]


@pytest.mark.parametrize("flags", [HALVES, (*HALVES, "--stratify")])
def test_a_version_that_would_be_the_same_alone_does_not_name_the_earlier(raw, build, tmp_path, flags):
    build(*flags)
    class_folders(raw, 2, ("eel",), seed=1)
    second = build(*flags, "--version", "next")
    alone = cli_json("build", raw, tmp_path / "alone", *QUICK, *flags, "--version", "1.1.0")
    assert second["digest"] == alone["digest"]


@pytest.mark.parametrize("flags", [HALVES, (*HALVES, "--stratify")])
def test_moved_edited_renumbered_and_copied_files_stay_in_their_splits(raw, build, flags):
    before = splits_by_id(build(*flags))
    expected = {}
    for name in (name for name in before if name.startswith("cat/")):
        expected[name.replace("cat/", "dog/moved ")] = before[name]
        (raw / name).rename(raw / name.replace("cat/", "dog/moved "))
    for number in range(4):
        shutil.copy(raw / f"dog/{number:04d}.jpg", raw / f"cat/copy {number}.jpg")
        expected[f"cat/copy {number}.jpg"] = expected[f"dog/{number:04d}.jpg"] = before[
            f"dog/{number:04d}.jpg"
        ]
    for number in (4, 5, 6):
        (raw / f"dog/{number + 1:04d}.jpg").replace(raw / f"dog/{number:04d}.jpg")
        expected[f"dog/{number:04d}.jpg"] = before[f"dog/{number + 1:04d}.jpg"]
    put(raw / "dog/0007.jpg", encoded(picture(99)))
    expected["dog/0007.jpg"] = before["dog/0007.jpg"]
    second = build(*flags, "--version", "next")
    assert splits_by_id(second) == expected and second["recipe"]["earlier_version"]["version"] == "1.0.0"


def test_a_new_export_from_roboflow_keeps_each_photos_split(raw, build):
    def export(number):
        shutil.rmtree(raw)
        for photo in range(12):
            put(raw / f"cat/p{photo}_jpg.rf.{number}{photo:031x}.jpg", encoded(picture([number, photo])))
        splits = splits_by_id(build(*HALVES, "--kind", "folders", "--version", "next"))
        return {name.partition(".rf.")[0]: split for name, split in splits.items()}

    assert export(1) == export(2)


def test_groups_that_a_new_copy_joins_go_to_train(raw, build):
    shutil.rmtree(raw)
    rows = ["file_name,label,patient"]
    for number in range(8):
        put(raw / f"{number}.jpg", encoded(picture(number)))
        rows.append(f"{number}.jpg,cat,p{number}")
    put(raw / "labels.csv", "\n".join(rows))
    before = splits_by_id(build(*HALVES, "--stratify", "--group-by", "patient"))
    in_train, in_val = (min(name for name in before if before[name] == split) for split in ("train", "val"))
    shutil.copy(raw / in_train, raw / "copy.jpg")
    put(raw / "labels.csv", "\n".join([*rows, f"copy.jpg,cat,p{in_val[0]}"]))
    second = build("--version", "next")
    assert splits_by_id(second) == before | {in_val: "train", "copy.jpg": "train"}
    assert second["warnings"] == [
        "1 of the earlier version's samples or groups changed split, to join their copies"
    ]


@pytest.mark.parametrize("first", [(), ("--splits", "train=0.7,val=0.3")])
def test_other_shares_need_a_new_major_number(build, refusal, first):
    build(*first)
    said = refusal(*HALVES, "--stratify", "--version", "next", status=2)
    assert "would move its samples" in said
    assert build(*HALVES, "--stratify", *offered("--version", said))["splits"]["val"]["num_samples"] == 8


def test_a_list_of_classes_that_moves_one_stops(raw, build, refusal, tmp_path):
    build()
    class_folders(raw, 1, ("ant",), seed=1)
    listed = put(tmp_path / "classes.txt", "ant\ncat\ndog\n")
    said = refusal("--classes", listed, "--version", "next", status=1)
    assert "gives 'cat' the index 1, and it has 0" in said
    assert build("--classes", listed, *offered("--version", said))["classes"] == ["ant", "cat", "dog"]
    put(listed, "cat\ndog\nant\n")
    assert build("--classes", listed, "--version", "1.1.0")["classes"] == ["cat", "dog", "ant"]


def test_no_fix_and_no_lost_class_moves_an_index(raw, build):
    class_folders(raw, 1, ("ant", "bee", "kitten"), seed=1)
    build()
    shutil.rmtree(raw / "bee")
    renames = ("--rename", "ant=dog", "--rename", "cat=puss", "--rename", "kitten=puss")
    second = build("--version", "next", *renames)
    assert second["splits"]["train"]["class_counts"] == {"ant": 0, "bee": 0, "puss": 9, "dog": 9}
    assert second["classes"] == ["ant", "bee", "puss", "dog"]
    assert build("--version", "2.0.0", *renames)["classes"] == ["dog", "puss"]


def test_objects_and_masks_keep_their_indexes(raw, build, tmp_path):
    shutil.rmtree(raw)
    put(raw / "images/a.jpg", encoded(picture(0)))
    put(raw / "labels/a.txt", "1 0.5 0.5 0.2 0.2\n")
    put(raw / "classes.txt", "cat\ndog\n")
    build()
    put(raw / "labels/a.txt", "2 0.5 0.5 0.2 0.2\n")
    put(raw / "classes.txt", "ant\ncat\ndog\n")
    second = build("--version", "next")
    [sample] = sw.open(second["path"], split="train")
    assert second["classes"] == ["cat", "dog", "ant"] and sample["objects"]["labels"].tolist() == [1]

    shutil.rmtree(raw)
    put(raw / "images/a.jpg", encoded(picture(0)))
    put(raw / "masks/a.png", encoded(Image.new("L", (48, 40), 1), "PNG"))
    build("--version", "2.0.0", "--mask-classes", put(tmp_path / "m.txt", "0 sky\n1 sea\n"))
    second = build("--version", "next", "--mask-classes", put(tmp_path / "m.txt", "2 ant\n1 sea\n0 sky\n"))
    assert second["classes"] == ["sky", "sea", "ant"]


def test_a_version_that_would_lose_its_labels_stops(raw, build, refusal):
    shutil.rmtree(raw)
    for number, name in enumerate(("cat_1", "dog_1")):
        put(raw / f"{name}.jpg", encoded(picture(number)))
    pattern = ("--label-pattern", "([a-z]+)_")
    build(*pattern)
    said = refusal("--version", "next", status=1)
    assert "have label, and these would not" in said
    assert build("--version", "next", *pattern)["classes"] == ["cat", "dog"]
    assert build(*offered("--version", said))["classes"] == []


@pytest.mark.parametrize(
    ("flag", "value", "counts"),
    [
        ("--exclude", "dog/0000.jpg", {"cat": 8, "dog": 7}),
        ("--rename", "dog=cat", {"cat": 16}),
        ("--only-classes", "cat", {"cat": 8}),
    ],
)
def test_a_version_that_drops_a_fix_stops(build, refusal, tmp_path, flag, value, counts):
    build(flag, put(tmp_path / "x.txt", value) if flag == "--exclude" else value)
    said = refusal("--version", "next", status=2)
    assert flag in said and value in said
    assert build("--version", "next", *offered("--like", said))["splits"]["train"]["class_counts"] == counts
    assert build(*offered("--version", said))["splits"]["train"]["class_counts"] == {"cat": 8, "dog": 8}


def test_exclusions_outlast_a_version_that_is_built_from_the_one_before(build, refusal, tmp_path):
    first = build(*HALVES, "--formats", "tfrecord", "--exclude", put(tmp_path / "x.txt", "dog/0000.jpg"))
    second = cli_json("build", first["path"], tmp_path / "out", *QUICK, "--version", "next")
    assert splits_by_id(second) == splits_by_id(first)
    assert "an --exclude of 'dog/0000.jpg'" in refusal("--version", "next", status=2)


def test_an_inherited_fix_whose_files_are_gone_builds(raw, build, tmp_path):
    class_folders(raw, 1, ("kitten",), seed=1)
    fixes = ("--exclude", put(tmp_path / "x.txt", "dog/0000.jpg"), "--rename", "kitten=cat")
    first = build(*fixes)
    (raw / "dog/0000.jpg").unlink()
    shutil.rmtree(raw / "kitten")
    for flags in (fixes, ("--like", first["path"]), ()):
        built = build("--version", "next", *flags)
        assert built["splits"]["train"]["class_counts"] == {"cat": 8, "dog": 7} and built["warnings"] == []


def test_like_replays_what_is_kept_of_images_and_fields(raw, tmp_path):
    put(raw / "cat/0000.json", '{"bbox": [1, 2, 30, 20]}')
    options = {"formats": "webdataset", "workers": 1, "resize": 16, "keep_field": "bbox"}
    first = sw.build(raw, tmp_path / "a", no_strip_metadata=True, first_frame=True, **options)
    assert first["recipe"]["strip_metadata"] is False and first["recipe"]["first_frame"] is True
    assert first["recipe"]["keep_field"] == ["bbox"]
    assert sw.build(raw, tmp_path / "b", strip_metadata=False, first_frame=True, **options) == first
    assert sw.build(raw, tmp_path / "c", like=tmp_path / "a/pets", workers=1) == first
    with pytest.raises(sw.UsageError, match="opposites"):
        sw.build(raw, tmp_path / "d", no_strip_metadata=True, strip_metadata=True)


def test_a_version_of_the_first_release_serves_as_the_earlier_one(raw, build, tmp_path):
    shutil.copytree(ROOT / "tests/project/format1/tiny", tmp_path / "out/tiny")
    class_folders(raw, 1, ("ant",), seed=1)
    assert build("--name", "tiny", "--version", "next")["classes"] == ["cat", "dog", "ant"]


def test_ids_that_were_absolute_paths_match_though_the_images_are_resized(raw, build, tmp_path):
    with open_job(raw, tmp_path / "out", splits="train=0.5,val=0.5", stratify=True, workers=1) as job:
        with beam.Pipeline("FnApiRunner") as pipeline:
            absolute = t.MapSamples(lambda sample: sample._replace(id=f"/old/pets/{sample.id}"))
            prepared = pipeline | t.ScanSource(job) | absolute | t.PrepareImages(job)
            _ = prepared | t.AssignSplits(job) | t.PlanShards(job) | t.WriteShards(job)
        before = splits_by_id(publish_job(job) | {"path": tmp_path / "out/pets/1.0.0"})
    after = splits_by_id(build("--version", "next", "--resize", 16))
    assert after == {name.removeprefix("/old/pets/"): split for name, split in before.items()}
