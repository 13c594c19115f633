import json
import os
import pty
import subprocess

import pytest
from support import class_folders, cli, cli_json, command, encoded, files_of, picture, put, sidecar_folders


def test_bad_samples_are_set_aside_within_the_budget_and_fail_the_build_past_it(tmp_path):
    raw, out = sidecar_folders(tmp_path / "pets", (("train", 12),)), tmp_path / "out"
    put(raw / "train/000001.jpg", encoded(picture(1, (200, 200)))[:-300])
    put(raw / "train/000002.jpg", b"")
    (raw / "train/000003.jpg").unlink()
    put(raw / "train/000004.jpg", "<html>404</html>")
    put(raw / "train/000005.json", '{"id": ')
    (raw / "train/000006.json").unlink()
    os.truncate(raw / "train/000007.jpg", 513 << 20)
    os.truncate(put(raw / "train/000008.mp4", b""), 3 << 30)
    (raw / "train/000009.jpg").unlink()
    os.mkfifo(raw / "train/000009.jpg")

    failure = cli("build", raw, out, "--max-errors", 8, status=1).stderr
    assert "9 of 12" in failure and "train/000002.jpg: empty" in failure and "--max-errors 9" in failure
    assert not (out / "pets").exists()

    summary = cli_json("build", raw, out, "--max-errors", "75%")
    assert (summary["num_rejected"], summary["splits"]["train"]["num_samples"]) == (9, 3)
    rejects = [json.loads(line) for line in (out / "pets/1.0.0/rejected.jsonl").read_text().splitlines()]
    reasons = [
        "truncated",
        "empty",
        "missing",
        "not an image",
        "JSON",
        "no label",
        "512 MiB",
        "1 GiB",
        "empty",
    ]
    for number, (reject, reason) in enumerate(zip(rejects, reasons, strict=True), 1):
        assert reject["source"].startswith(f"train/{number:06d}.") and reason in reject["reason"]


@pytest.mark.parametrize("how", [(), ("--dry-run",), ("--workers", 1)])
def test_a_duplicate_id_names_both_files(tmp_path, how):
    raw = sidecar_folders(tmp_path / "pets")
    put(raw / "train/000009.json", json.dumps({"id": "000002", "label_name": "dog\x1b[2J"}))
    message = cli("build", raw, tmp_path / "out", *how, status=1).stderr
    assert "train/000002.json" in message and "train/000009.json" in message and "--id-field" in message
    assert "\x1b" not in message and "while running" not in message
    assert not (tmp_path / "out/pets").exists()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("--resize", "big"), "--resize"),
        (("--name", "My Set"), "--name"),
        (("--splits", "train=0.8,val=0.8"), "add up to 1"),
        (("--splits", "train=0.8,val=0.2"), "already has"),
        (("--stratify",), "--splits"),
        (("--rezise", "256"), "Did you mean --resize"),
        (("--direct_num_worker", "2"), "--direct_num_workers"),
        (("--direct_num_workers", "two"), "--direct_num_workers"),
        (("--label", "labels.csv"), "--labels"),
        (("--companion", "json"), "--companion"),
        (("extra",), "out does not exist"),  # Only the last path is OUT.
        (("--runner", "Slurm"), "FlinkRunner"),
        (("--runner", "PortableRunner"), "--job_endpoint"),
        (("--runner", "DataflowRunner", "--region", "r"), "local OUT"),
        (("--classes", "nowhere.txt"), "nowhere.txt"),
    ],
)
def test_a_wrong_call_exits_2_and_names_the_cause(tmp_path, arguments, named):
    sidecar_folders(tmp_path / "pets", (("train", 2), ("val", 1)))
    done = cli("build", "pets", "out", *arguments, "--json", status=2, cwd=tmp_path)
    assert named in done.stderr and done.stdout == ""
    assert not (tmp_path / "out/pets").exists()


def test_wrong_paths_are_explained(tmp_path):
    raw = class_folders(tmp_path / "pets", 1)
    before = files_of(raw)
    assert "nowhere" in cli("build", tmp_path / "nowhere", tmp_path / "out", status=2).stderr
    assert "is a file" in cli("build", raw, put(tmp_path / "file", ""), status=2).stderr
    assert "into its source" in cli("build", raw, tmp_path, status=2).stderr
    assert "OUT/NAME" in cli("info", raw, status=2).stderr
    assert files_of(raw) == before


def test_one_sample_is_a_dataset(tmp_path):
    put(tmp_path / "one/cat/1.jpg", encoded(picture(0)))
    summary = cli_json("build", tmp_path / "one", tmp_path / "out")
    assert [(split["num_samples"], split["num_shards"]) for split in summary["splits"].values()] == [(1, 1)]


def test_a_dry_run_counts_without_decoding_or_writing(tmp_path):
    raw = class_folders(tmp_path / "pets", 3)
    put(raw / "cat/0000.jpg", "not an image, which only decoding can tell")
    put(raw / "notes.xml", "")
    found = cli_json("build", raw, tmp_path / "out", "--dry-run")
    assert found["splits"] == {"train": {"num_samples": 6, "class_counts": {"cat": 3, "dog": 3}, "lacks": []}}
    assert found["unused"] == {".xml": 1}
    printed = cli("build", raw, tmp_path / "out", "--dry-run").stdout
    assert "class folders" in printed and "1 .xml" in printed
    assert not (tmp_path / "out").exists()


def test_json_says_which_field_served_as_what(tmp_path):
    found = cli_json("build", sidecar_folders(tmp_path / "pets"), tmp_path / "out", "--dry-run")
    assert found["fields"] == {"id": ["id"], "image": ["image_path"], "label": ["label_name"]}
    assert found["num_outside"] == 0 and "sidecars" in found["source_kind"]


def test_the_summary_warns_of_leaks_and_of_a_name_that_tfds_has(tmp_path):
    raw = sidecar_folders(tmp_path / "mnist")
    put(raw / "val/000000.jpg", (raw / "train/000004.jpg").read_bytes())
    printed = cli("build", raw, tmp_path / "out").stderr
    assert "train and val share exact copies of 1 image," in printed
    assert "TFDS has a dataset of its own named 'mnist'" in printed


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(tmp_path):
    raw = class_folders(tmp_path / "pets")
    plain = cli("build", raw, tmp_path / "a").stderr
    assert "writing shards: 20 of 20" in plain and "\x1b" not in plain

    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command("build", raw, tmp_path / "b"), stderr=theirs, env=environment) as build:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises((OSError, EOFError)):
            while data := terminal.read(4096):
                shown += data
            raise EOFError
    assert build.returncode == 0
    assert "━" in shown.decode() and "20 of 20" in shown.decode()
