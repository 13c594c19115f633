import hashlib
import itertools
import json
import re
import tarfile

import pytest
from stock import tfds_rows, webdataset_rows
from support import class_folders, cli, cli_json, encoded, picture, put, run_python, sidecar_folders

AWKWARD_IDS = ["a 2.0", "a 2.1", "a_2_0", "猫/1", "x" * 300, "__meta__", '"\n\\', "A", "a"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("stock")
    raw = sidecar_folders(root / "raw", (("train", 41), ("val", 5)), ("cat", "dög", "two words"))
    for i, name in enumerate(AWKWARD_IDS):
        put(raw / f"train/odd{i}.jpg", encoded(picture(100 + i)))
        put(raw / f"train/odd{i}.json", json.dumps({"id": name, "label_name": "cat", "n": i}))
    put(raw / "train/000000.txt", "a caption")
    put(raw / "train/000001.wav", b"RIFF\xff\x00\xfe")
    summary = cli_json("build", raw, root / "out", "--name", "sw_pets", "--samples-per-shard", 16)
    return raw, root / "out", summary


def test_both_formats_hold_the_source_in_the_same_order(built):
    raw, out, summary = built
    records = tfds_rows(out, "sw_pets")
    assert records == webdataset_rows(summary)
    for split, rows in records.items():
        expected = []
        for sidecar in (raw / split).glob("*.json"):
            fields, image = json.loads(sidecar.read_text()), sidecar.with_suffix(".jpg").read_bytes()
            label = summary["classes"].index(fields["label_name"])
            expected.append([fields["id"], label, hashlib.sha256(image).hexdigest()])
        assert rows == sorted(expected, key=lambda row: hashlib.sha256(f"0:{row[0]}".encode()).digest())


def test_tfds_has_info_slices_supervised_keys_and_further_features(built):
    seen = run_python(
        """
import json, sys, tensorflow_datasets as tfds
load = lambda **options: tfds.load("sw_pets", data_dir=sys.argv[1], **options).as_numpy_iterator()
info = tfds.builder("sw_pets", data_dir=sys.argv[1]).info
image, label = next(load(split="val", as_supervised=True))
train = {x["id"].decode(): x for x in load(split="train")}
print(json.dumps([info.features["label"].names, info.splits["train"].shard_lengths, image.shape,
    len(list(load(split="train[:20%]"))), train["000000"]["txt"].decode(), train["000001"]["wav"].hex(),
    json.loads(train["a 2.1"]["meta"]), json.loads(train["000002"]["meta"])]))
""",
        built[1],
    )
    classes, lengths = ["cat", "dög", "two words"], [13, 12, 13, 12]
    assert seen == [classes, lengths, [40, 48, 3], 10, "a caption", b"RIFF\xff\x00\xfe".hex(), {"n": 1}, {}]


def test_tar_members_are_as_documented(built):
    members = {}
    for path in (built[1] / "sw_pets/1.0.0/webdataset").glob("*train*"):
        with tarfile.open(path) as tar:
            members |= {member.name: tar.extractfile(member).read() for member in tar}
    assert all(re.fullmatch(r"[\w-]+\.(jpg|cls|json|txt|wav)", name, re.ASCII) for name in members)
    assert (members["000001.cls"], members["000000.txt"]) == (b"1", b"a caption")
    sizes = {"width": 48, "height": 40, "original_width": 48, "original_height": 40}
    expected = {"id": "000001", "label_name": "dög", "split": "train", **sizes, "meta": {}}
    assert json.loads(members["000001.json"]) == expected


def test_checksums_list_every_other_file(built):
    folder = built[1] / "sw_pets/1.0.0"
    expected = sorted(
        f"{path.relative_to(folder)}\t{path.stat().st_size}\t{hashlib.sha256(path.read_bytes()).hexdigest()}"
        for path in folder.rglob("*")
        if path.is_file() and path.name not in ("checksums.tsv", "manifest.json")
    )
    assert (folder / "checksums.tsv").read_text().splitlines() == expected


def test_printed_lines_load_the_result_under_any_name_and_path(tmp_path):
    raw = class_folders(tmp_path / "raw", 3, extension="png")
    printed = cli("build", raw, tmp_path / "o 'u' {t}", "--name", "sw_x", "--resize", "20x10").stdout
    snippets = dict(re.findall(r"# Load it with (\w+)\n(.*\n.*\n)", printed))
    for library in ("TFDS", "WebDataset"):
        code = f"{snippets[library]}print([list(image.shape) for image, label in ds])"
        assert run_python(f"import sys; sys.modules['torch'] = None\n{code}") == [[10, 20, 3]] * 6
    assert run_python(f"{snippets['shardwright']}print(len(ds))") == 6


def test_a_source_sorted_by_class_comes_out_mixed_and_the_seed_sets_the_order(tmp_path):
    raw = class_folders(tmp_path / "raw", 60, size=(8, 8))
    first, second = (
        webdataset_rows(
            cli_json("build", raw, tmp_path / seed, "--seed", seed, "--splits", "train=0.8,val=0.2")
        )
        for seed in "01"
    )
    assert len(list(itertools.groupby(label for _, label, _ in first["train"]))) > 30
    assert first["train"] != second["train"]
    assert sorted(first["train"]) == sorted(second["train"])


def test_data_without_labels_has_no_label_and_an_unlabelled_split_has_minus_one(tmp_path):
    for i, name in enumerate(("train/a.jpg", "test/b.jpg")):
        put(tmp_path / "bare" / name, encoded(picture(i)))
    bare = cli_json("build", tmp_path / "bare", tmp_path / "out")
    assert (bare["classes"], list(bare["splits"])) == ([], ["train", "test"])
    assert "label" not in (tmp_path / "out/bare/1.0.0/features.json").read_text()
    with tarfile.open(tmp_path / "out/bare/1.0.0/webdataset/bare-test-000000.tar") as tar:
        assert [name.rpartition(".")[2] for name in tar.getnames()] == ["jpg", "json"]

    class_folders(tmp_path / "sw_contest/train", 2)
    put(tmp_path / "sw_contest/test/1.jpg", encoded(picture(9)))
    contest = cli_json("build", tmp_path / "sw_contest", tmp_path / "out")
    rows = tfds_rows(tmp_path / "out", "sw_contest")
    assert rows == webdataset_rows(contest)
    assert [label for _, label, _ in rows["test"]] == [-1]
