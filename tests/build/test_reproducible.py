import json
import shutil

import pytest
from support import cli, cli_json, encoded, files_of, picture, put, sidecar_folders

import shardwright

RECIPE = ("--name", "pets", "--resize", 32, "--splits", "train=0.7,test=0.3", "--shard-size", "60kB")
BUDGET = ("--max-errors", 3)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    root = tmp_path_factory.mktemp("reference")
    raw = sidecar_folders(root / "raw", (("train", 60), ("val", 7)))
    put(raw / "train/000003.jpg", b"")
    put(raw / "train/000004.json", "{")
    (raw / "train/000005.jpg").unlink()
    put(raw / "train/000006.jpg", encoded(picture(1, (20, 20))))
    put(raw / "train/000007.jpg", encoded(picture(2), "GIF"))
    cli("build", raw, root / "out", *RECIPE, *BUDGET, "--workers", 1, env={"PYTHONHASHSEED": "1"})
    return raw, files_of(root / "out/pets")


@pytest.mark.parametrize(
    "how",
    [
        ("--workers", 2),
        ("--workers", 5, "--no-cache"),
        ("--workers", 3, "--direct_running_mode", "multi_threading"),
        ("--workers", 2, "--direct_runner_bundle_repeat", 1),
    ],
    ids=["processes", "many processes", "threads", "every bundle twice"],
)
def test_bytes_do_not_depend_on_how_the_build_runs(reference, tmp_path, how):
    raw, expected = reference
    cli("build", raw, tmp_path, *RECIPE, *BUDGET, *how, env={"PYTHONHASHSEED": str(len(how) + how[1])})
    assert files_of(tmp_path / "pets") == expected


def test_bytes_do_not_depend_on_where_the_source_lies(reference, tmp_path):
    raw, expected = reference
    moved = shutil.copytree(raw, tmp_path / "else where [1] *", copy_function=shutil.copyfile)
    cli("build", moved.name, "out", *RECIPE, *BUDGET, cwd=tmp_path, env={"LC_ALL": "C"})
    assert files_of(tmp_path / "out/pets") == expected


def test_python_takes_the_same_options_and_returns_the_manifest(reference, tmp_path):
    raw, expected = reference
    options = {"resize": 32, "splits": {"test": 0.3, "train": 0.7}, "shard_size": 60_000, "max_errors": 3}
    manifest = shardwright.build(raw, tmp_path, name="pets", direct_running_mode="multi_threading", **options)
    assert manifest == json.loads(expected["1.0.0/manifest.json"])


def test_shards_are_even_and_within_their_size(reference):
    files = reference[1]
    assert max(len(data) for name, data in files.items() if name.endswith(".tar")) <= 60_000
    counts = [shard["num_samples"] for shard in json.loads(files["1.0.0/manifest.json"])["shards"]["train"]]
    assert len(counts) > 2
    assert max(counts) - min(counts) <= 1


def test_a_published_version_never_changes(tmp_path):
    raw, out = sidecar_folders(tmp_path / "pets"), tmp_path / "out"
    first = cli_json("build", raw, out)
    published = files_of(out / "pets")
    assert "up to date" in cli("build", raw, out).stdout

    refusal = cli("build", raw, out, "--seed", 1, status=1).stderr
    assert "--version" in refusal and "--overwrite" in refusal
    put(raw / "train/000000.jpg", b"")
    cli("build", raw, out, "--overwrite", status=1)
    assert files_of(out / "pets") == published

    second = cli_json("build", raw, out, "--overwrite", "--max-errors", 1, "--formats", "webdataset")
    assert cli_json("info", out / "pets")["digest"] == second["digest"] != first["digest"]
    assert not [name for name in files_of(out / "pets") if "tfrecord" in name or "dataset_info" in name]
    assert list((out / ".shardwright/runs").iterdir()) == []


def test_the_same_build_restores_a_lost_shard_and_spares_a_foreign_folder(tmp_path):
    raw, out = sidecar_folders(tmp_path / "pets"), tmp_path / "out"
    shardwright.build(raw, out)
    published = files_of(out / "pets")
    next((out / "pets/1.0.0/webdataset").glob("*.tar")).unlink()
    shardwright.build(raw, out)
    assert files_of(out / "pets") == published

    theirs = put(out / "pets/2.0.0/notes.txt", "mine")
    with pytest.raises(shardwright.DataError, match="--overwrite"):
        shardwright.build(raw, out, version="2.0.0")
    assert theirs.read_text() == "mine"
    assert cli_json("info", out / "pets")["version"] == "1.0.0"
