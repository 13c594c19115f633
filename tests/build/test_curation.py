"""Fixes, versions and joins."""

import io
import itertools
import json
import shlex

import numpy as np
import pytest
from painted import build_annotated, mask_file, png, stored_samples
from PIL import Image
from support import class_folders, cli, cli_json, encoded, picture, put, run_suggested

import shardwright as sw
from shardwright.dataset.exclusions import Exclusion
from shardwright.features.class_changes import ClassChanges
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.rows import ObjectRow, pack_objects


def build(*arguments):
    return cli_json("build", *arguments, "--workers", 1)


def labels_by_split(summary):
    return {
        split: {
            sample["id"]: summary["classes"][sample["label"]]
            for sample in sw.open(summary["path"], split=split, decode=False)
        }
        for split in summary["splits"]
    }


def test_fixes_are_recorded_and_are_no_errors(tmp_path):
    raw = class_folders(tmp_path / "raw", 3, ("ant", "bee", "cat", "kitten"))
    put(raw / "bee/broken.jpg", b"no image")
    listed = put(tmp_path / "x.txt", "bee/broken.jpg\r\n\r\ntrain\tcat/0000.jpg\r\n".encode("utf-16"))
    flags = ["--exclude", listed, "--rename", "kitten=cat", "--only-classes", "cat,bee"]
    built = build(raw, tmp_path / "out", *flags, "--max-errors", 0)
    assert built["splits"]["train"]["class_counts"] == {"bee": 3, "cat": 5}
    assert (built["num_rejected"], built["images_processed"], built["warnings"]) == (0, 8, [])
    assert built["left_out"] == {"--exclude": 2, "--only-classes": 3}
    assert built["recipe"]["exclude"] == ["bee/broken.jpg", "train\tcat/0000.jpg"]
    assert built["recipe"]["rename"] == {"kitten": "cat"}

    later = build(
        raw, tmp_path / "out", "--like", built["path"], "--version", "next", "--rename", "cat=feline"
    )
    assert later["splits"]["train"]["class_counts"] == {"bee": 3, "feline": 5} and later["warnings"] == []
    assert (later["version"], later["images_processed"]) == ("1.1.0", 0)


@pytest.mark.parametrize(
    ("flag", "entry", "nearest"),
    [
        ("--exclude", "train/cat/0001.jpg", "is 'cat/0001.jpg', in train"),
        ("--exclude", "test\tcat/0001.jpg", "is 'cat/0001.jpg', in train"),
        ("--exclude", "kitten/0002.JPG", "is 'kitten/0002.jpg'"),
        ("--rename", "Kitten=cat", "is 'kitten'"),
        ("--only-classes", "cat,kiten", "is 'kitten'"),
    ],
)
def test_a_fix_that_matches_nothing_stops_before_any_image_is_read(tmp_path, flag, entry, nearest):
    class_folders(tmp_path / "raw/train", 3, ("cat", "kitten"))
    value = put(tmp_path / "x.txt", f"cat/0000.jpg\n{entry}\n") if flag == "--exclude" else entry
    said = cli("build", tmp_path / "raw", tmp_path / "out", flag, value, "--workers", 1, status=2).stderr
    assert f"error: {flag}" in said and nearest in said
    assert list(tmp_path.glob("out/.shardwright/cache/*/*.list")) == []


def test_a_mask_value_that_no_mask_has_stops(tmp_path):
    put(tmp_path / "raw/images/a.png", encoded(picture(0), "PNG"))
    put(tmp_path / "raw/masks/a.png", png(np.tile(np.repeat(np.uint8([0, 1, 2]), 16), (40, 1))))
    said = cli("build", tmp_path / "raw", tmp_path / "out", "--rename", "7=sea", status=2).stderr
    assert "lacks: '7'" in said and "'0', '1', '2'" in said
    assert build(tmp_path / "raw", tmp_path / "out", "--rename", "2=sea")["classes"] == ["0", "1", "sea"]


def test_exclusions_match_in_any_spelling_and_an_exact_one_takes_no_other(tmp_path):
    names = ["e\u0301.jpg", "\xf1.jpg", "1.jpg", "2.jpg", "\xfc.jpg", "u\u0308.jpg", "kept.jpg"]
    for seed, name in enumerate(names):
        put(tmp_path / "raw/c1" / name, encoded(picture(seed)))
    lines = ["c1/\xe9.jpg", "c1/n\u0303.jpg", "c1\\1.jpg", f"{tmp_path}/raw/c1/2.jpg", "c1/\xfc.jpg"]
    built = build(tmp_path / "raw", tmp_path / "out", "--exclude", put(tmp_path / "x.txt", "\n".join(lines)))
    ids = {sample["id"] for sample in sw.open(built["path"], split="train", decode=False)}
    assert ids == {"c1/u\u0308.jpg", "c1/kept.jpg"}
    assert str(tmp_path) not in (tmp_path / "out/raw/1.0.0/manifest.json").read_text()


def test_an_exclusion_may_be_another_machines_path_as_the_table_has_it(tmp_path):
    raw = class_folders(tmp_path / "raw", 1)
    put(raw / "labels.csv", "path,label\n/home/ann/d/cat/0000.jpg,cat\n/home/ann/d/dog/0000.jpg,dog\n")
    built = build(raw, tmp_path / "out", "--exclude", put(tmp_path / "x.txt", "/home/ann/d/dog/0000.jpg"))
    assert built["recipe"]["exclude"] == ["dog/0000.jpg"]
    assert labels_by_split(built) == {"train": {"cat/0000.jpg": "cat"}}


def test_rows_of_one_image_with_ids_of_their_own_stop_and_both_ways_out_work(tmp_path):
    for seed, name in enumerate(("a.jpg", "b.jpg")):
        put(tmp_path / "raw" / name, encoded(picture(seed)))
    put(tmp_path / "raw/labels.csv", "id,file_name,label\nr1,a.jpg,sea\nr2,a.jpg,boat\nr3,b.jpg,sea\n")
    said = cli("build", tmp_path / "raw", tmp_path / "out", "--multi-label", status=1).stderr
    assert "a.jpg has rows with different ids" in said
    assert sorted(built["splits"]["train"]["num_samples"] for built in run_suggested(said)) == [2, 3]


@pytest.mark.parametrize("listed", [True, False])
def test_objects_and_masks_take_the_same_fixes(tmp_path, listed):
    a, b, c = ("sky", "sea", "ship") if listed else ("0", "1", "2")
    reading = MaskReading.of_values({0: a, 1: b, 2: c}) if listed else MaskReading()
    mask = mask_file(
        put(tmp_path / "m.png", png(np.tile(np.repeat(np.uint8([0, 1, 2]), 16), (40, 1)))), reading
    )
    rows = [ObjectRow(name, (i, 0, 9, 9), mask=[[i, 0, 9, 0, 9, 9]]) for i, name in enumerate((a, b, c))]
    settings = {"objects": {"classes": (a, b, c), "source_ids": [1, 5, 9]}}
    raw, name = class_folders(tmp_path / "raw", 1, ("cat",)), "cat/0000.jpg"
    first, _ = build_annotated(raw, tmp_path / "out", {name: pack_objects(rows, "a")}, {name: mask}, settings)

    fixed = build(
        first, tmp_path / "fixed", "--rename", f"{b}=wet", "--rename", f"{c}=wet", "--only-classes", "wet"
    )
    assert fixed["features"]["segmentation"]["classes"] == fixed["features"]["objects"]["classes"] == ["wet"]
    assert fixed["features"]["objects"]["source_ids"] == [5]
    values = stored_samples(tmp_path / "fixed/drawn/1.0.0")[1][name].values
    assert values["objects/labels"] == [0, 0]
    assert [json.loads(text)[0][0] for text in values["objects/segmentation"]] == [1, 2]
    assert np.array(Image.open(io.BytesIO(values["segmentation"])))[0, ::16].tolist() == [255, 0, 0]
    cli("verify", "--deep", fixed["path"])


def test_like_keeps_the_recipe_the_splits_and_the_classes_and_the_warning_offers_it(tmp_path):
    raw, out = class_folders(tmp_path / "raw", 9, ("cat", "dog")), tmp_path / "out"
    first = build(
        raw, out, "--resize", "20x16", "--splits", "train=2/3,val=1/3", "--stratify", "--quality", 70
    )
    assert build(raw, tmp_path / "other", "--like", out / "raw")["digest"] == first["digest"]

    class_folders(raw, 15, ("cat", "dog", "ant"))
    warnings = " ".join(build(raw, out, "--version", "1.1.0")["warnings"])
    assert "--resize 20x16 -> none" in warnings
    offered = shlex.split(warnings[warnings.index("--like") :].partition(" keeps")[0])
    second = build(raw, out, "--version", "1.1.0", "--overwrite", *offered)
    earlier = {"name": "raw", "version": "1.0.0", "digest": first["digest"]}
    assert second["recipe"] == first["recipe"] | {"earlier_version": earlier} and second["warnings"] == []
    assert second["splits"]["val"]["class_counts"] == {"cat": 5, "dog": 5, "ant": 5}
    assert second["classes"] == ["cat", "dog", "ant"]

    more = class_folders(tmp_path / "more", 3, ("eel", "cat"), seed=1)
    third = build(out / "raw", more, out, "--like", out / "raw", "--version", "next")
    assert third["version"] == "1.2.0" and third["classes"] == ["cat", "dog", "ant", "eel"]
    assert third["splits"]["val"]["class_counts"] == {"cat": 6, "dog": 5, "ant": 5, "eel": 1}
    versions = [labels_by_split(summary) for summary in (first, second, third)]
    for older, newer in itertools.pairwise(versions):
        assert all(older[split].items() < newer[split].items() for split in ("train", "val"))


def test_joined_sources_match_classes_by_name_and_keep_every_sample(tmp_path):
    june = class_folders(tmp_path / "june", 2, ("dog", "eel"))
    july = class_folders(tmp_path / "july", 1, ("cat", "dog"), seed=1)
    val = class_folders(tmp_path / "val", 1, ("cat",), seed=2)
    joined = build(june, july, val, tmp_path / "out")
    assert labels_by_split(joined) == {
        "train": {
            **{f"{name}/000{i}.jpg": name for name in ("dog", "eel") for i in (0, 1)},
            "cat/0000.jpg": "cat",
            "july/dog/0000.jpg": "dog",
        },
        "val": {"val/cat/0000.jpg": "cat"},
    }
    assert "twice" in cli("build", june, june, tmp_path / "out", status=2).stderr
    assert "stray" in cli("build", june, july, "--seed", 1, "stray", status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize("sample_id", ["a b/é.jpg", " x ", "a\tb", "val\tb", "a\nb", '"q"', "#1"])
@pytest.mark.parametrize("split", ["", "val"])
def test_any_id_survives_a_line_of_the_list(split, sample_id):
    line = Exclusion(split, sample_id).line()
    assert len(line.splitlines()) == 1 and Exclusion.parse(f"{line}\r\n") == (split, sample_id)


def test_renames_apply_at_once_and_later_ones_after_them():
    swap = ClassChanges((("a", "b"), ("b", "a")), kept=("a",))
    assert [swap.new_name(name) for name in "abc"] == [None, "a", None]
    both = ClassChanges((("a", "b"),), kept=("a", "c")).then(ClassChanges((("b", "z"),)))
    assert [both.new_name(name) for name in "abcd"] == ["z", "z", "c", None]
