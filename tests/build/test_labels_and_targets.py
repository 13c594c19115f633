"""Several labels, targets and captions, from the command line to every reader and tool."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import class_folders, cli, cli_json, encoded, picture, put, run_python, suggested_commands

import shardwright as sw

CLASSES = ["boat", "sea", "sky", "whale"]
COUNT = 100


def tags_of(number):
    tags = [name for bit, name in enumerate(CLASSES[:3]) if number >> bit & 1]
    return [*tags, "whale"] if number % 20 == 7 else tags


def age_of(number):
    return number * 0.75 - 3


def captions_of(number):
    return [f"Picture {number}, <b>told</b> once.", "Told twice, ü."][: 1 + number % 2]


def table(root, header, rows):
    for name in {row[0] for row in rows}:
        put(root / name, encoded(picture(list(name.encode()))))
    lines = ["\t".join(map(str, row)) + "\n" for row in [header, *rows]]
    put(root / "labels.tsv", "".join(lines))
    return root


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A dataset with all three features: its folder, and what --json printed."""
    root = tmp_path_factory.mktemp("features")
    rows = [
        (f"{n}.jpg", " ".join(tags_of(n)), age_of(n), caption)
        for n in range(COUNT)
        for caption in captions_of(n)
    ]
    source = table(root / "sea", ("file_name", "labels", "age", "caption"), rows)
    flags = ("--label-separator", " ", "--target-field", "age", "--splits", "train=0.8,val=0.2", "--stratify")
    return root / "out/sea/1.0.0", cli_json("build", source, root / "out", *flags)


def truth(sample_id):
    number = int(sample_id.removesuffix(".jpg"))
    return [[CLASSES.index(tag) for tag in tags_of(number)], [age_of(number)], captions_of(number)]


def check(rows):
    assert len(rows) == COUNT and rows == {sample_id: truth(sample_id) for sample_id in rows}


def read_all(folder):
    samples = [sample for split in ("train", "val") for sample in sw.open(folder, split)]
    return {
        s["id"]: [np.flatnonzero(s["labels"]).tolist(), s["target"].tolist(), list(s["captions"])]
        for s in samples
    }


def format_of(folder):
    return json.loads((Path(folder) / "manifest.json").read_text())["format_version"]


def test_the_summary_and_our_reader(built):
    folder, summary = built
    assert summary["classes"] == summary["features"]["labels"]["classes"] == CLASSES
    assert summary["features"]["target"]["names"] == ["age"] and format_of(folder) == 3
    check(read_all(folder))


def test_stratify_gives_a_rare_label_its_share(built):
    _, summary = built
    assert [summary["splits"][split]["class_counts"]["whale"] for split in ("train", "val")] == [4, 1]


def test_stock_tfds_and_to_tf(built):
    code = """
import json, sys, tensorflow_datasets as tfds
builder = tfds.builder_from_directory(sys.argv[1])
rows = {x["id"].decode(): [x["labels"].tolist(), x["target"].tolist(), [c.decode() for c in x["captions"]]]
        for x in builder.as_dataset(split="all").as_numpy_iterator()}
assert "shardwright" not in sys.modules
import shardwright as sw
batch = next(iter(sw.open(sys.argv[1], "val").batch(4).to_tf()))
print(json.dumps([rows, builder.info.features["labels"].names,
                  [[batch[name].dtype.name, list(batch[name].shape)] for name in ("labels", "target")]]))
"""
    rows, names, batch = run_python(code, built[0])
    check(rows)
    assert names == CLASSES and batch == [["float32", [4, 4]], ["float32", [4, 1]]]


def test_stock_webdataset_and_to_torch(built):
    code = """
import json, sys, webdataset as wds
records = [json.loads(x["json"]) for urls in sys.argv[2:] for x in wds.WebDataset(urls, shardshuffle=False)]
rows = {x["id"]: [x["labels"], x["target"], x["captions"]] for x in records}
assert "shardwright" not in sys.modules
import shardwright as sw
batch = next(iter(sw.open(sys.argv[1], "val").batch(4).to_torch()))
types = [[str(batch[name].dtype), list(batch[name].shape)] for name in ("labels", "target")]
print(json.dumps([rows, types]))
"""
    folder, summary = built
    rows, batch = run_python(code, folder, *(split["webdataset"] for split in summary["splits"].values()))
    check(rows)
    assert batch == [["torch.float32", [4, 4]], ["torch.float32", [4, 1]]]


def test_show_verify_and_report(built, tmp_path):
    folder, _ = built
    cli("verify", "--deep", folder)
    shown = cli("show", folder, "--id", "3.jpg").stdout
    assert "boat, sea" in shown and "-0.75" in shown
    cli("report", folder, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Labels an image" in page and "Words a caption" in page and "<b>told" not in page


@pytest.mark.parametrize("part", ["", "webdataset"])
def test_a_rebuild_has_the_same_samples(built, tmp_path, part):
    folder, _ = built
    cli("build", folder / part, tmp_path, "--name", "again")
    check(read_all(tmp_path / "again"))


def test_a_rebuild_may_drop_the_labels_and_diff_sees_it(built, tmp_path):
    folder, _ = built
    summary = cli_json("build", folder, tmp_path, "--target-field", "age")
    assert "labels" not in summary["features"] and summary["features"]["target"]["names"] == ["age"]
    assert "labels" in cli("diff", folder, tmp_path / "sea").stdout


def follow(source, out, *flags):
    """What --json prints for each command that a refused build offers."""
    message = cli("build", source, out, *flags, status=1).stderr
    return [cli_json(*words, "--overwrite") for words in suggested_commands(message)]


def test_joined_tags_stop_and_both_ways_out_work(tmp_path):
    rows = [(f"{n}.jpg", " ".join(tags_of(n))) for n in range(1, 8)]
    split, literal = follow(table(tmp_path / "in", ("file_name", "labels"), rows), tmp_path / "out")
    assert split["features"] == {"labels": {"classes": CLASSES}}
    assert (
        literal["classes"] == sorted(label for _, label in rows) and format_of(tmp_path / "out/in/1.0.0") == 3
    )


def test_ages_stop_and_both_ways_out_work(tmp_path):
    source = table(tmp_path / "in", ("file_name", "age"), [("a.jpg", 77), ("b.jpg", 23), ("c.jpg", 45)])
    target, literal = follow(source, tmp_path / "out", "--label-field", "age")
    assert target["features"] == {"target": {"names": ["age"]}} and literal["classes"] == ["23", "45", "77"]


def test_a_row_for_each_label_is_gathered_once_asked(tmp_path):
    rows = [("a.jpg", "sea"), ("b.jpg", "sky"), ("a.jpg", "boat")]
    source = table(tmp_path / "in", ("file_name", "label"), rows)
    assert "add --multi-label" in cli("build", source, tmp_path / "out", "--dry-run", status=1).stderr
    cli("build", source, tmp_path / "out", "--multi-label")
    labels = {sample["id"]: sample["labels"].tolist() for sample in sw.open(tmp_path / "out/in", "train")}
    assert labels == {"a.jpg": [1, 1, 0], "b.jpg": [0, 0, 1]}


def test_class_folders_give_one_label_each_and_say_so(tmp_path):
    summary = cli_json("build", class_folders(tmp_path / "in", 2), tmp_path / "out", "--multi-label")
    assert summary["features"] == {"labels": {"classes": ["cat", "dog"]}}
    assert (
        "one label each" in " ".join(summary["warnings"]) and summary["splits"]["train"]["num_samples"] == 4
    )
    assert (
        "--target-field age"
        in cli("build", tmp_path / "in", tmp_path / "out", "--target-field", "age", status=2).stderr
    )


def test_targets_are_stratified_by_range_and_a_test_split_needs_none(tmp_path):
    rows = [(f"{n}.jpg", n, "train") for n in range(COUNT)] + [("t.jpg", "", "test")]
    source = table(tmp_path / "in", ("file_name", "age", "split"), rows)
    cli(
        "build",
        source,
        tmp_path / "out",
        "--target-field",
        "age",
        "--splits",
        "train=0.8,val=0.2",
        "--stratify",
    )
    ranges = Counter(int(sample["target"][0]) // 20 for sample in sw.open(tmp_path / "out/in", "val"))
    assert ranges == dict.fromkeys(range(5), 4)
    [unlabelled] = sw.open(tmp_path / "out/in", "test")
    assert "target" not in unlabelled
    cli("verify", "--deep", tmp_path / "out/in")


def test_one_caption_an_image_stays_in_meta(tmp_path):
    source = table(tmp_path / "in", ("file_name", "caption"), [("a.jpg", "One."), ("b.jpg", "Two.")])
    cli("build", source, tmp_path / "out")
    assert format_of(tmp_path / "out/in/1.0.0") == 3
