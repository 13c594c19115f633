import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from servers import survivors
from stock import tfds_rows
from support import class_folders, cli, cli_json, command, encoded, files_of, picture, put, sidecar_folders

from shardwright import UsageError
from shardwright.dataset import workspace

OPTIONS = ("--name", "sw_pets", "--resize", 200, "--workers", 2, "--samples-per-shard", 40)
NEXT = (*OPTIONS, "--version", "2.0.0")


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    """A source that takes a while, an OUT with an earlier version, and the files of a clean next one."""
    root = tmp_path_factory.mktemp("crashes")
    image = encoded(picture(0, (700, 500)))
    for i in range(300):
        put(root / f"raw/{i % 3}/{i}.jpg", image)
    cli("build", class_folders(root / "old", 2), root / "out", *OPTIONS, "--no-cache")
    cli("build", root / "raw", root / "clean", *NEXT)
    return root, files_of(root / "clean/sw_pets/2.0.0")


@pytest.fixture
def out(before, tmp_path):
    return shutil.copytree(before[0] / "out", tmp_path / "out")


def start(before, out, until, *flags):
    """Start the next version's build, and give it with its descendants once a file like `until` exists."""
    arguments = command("build", before[0] / "raw", out, *NEXT, *flags)
    build = subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell ignores it.
    )
    while not any(out.glob(f".shardwright/{until}")):
        assert build.poll() is None
        time.sleep(0.005)
    return build, psutil.Process(build.pid).children(recursive=True)


def finish(before, out):
    assert [path.name for path in (out / "sw_pets").iterdir()] == ["1.0.0"]
    assert files_of(out / "sw_pets") == files_of(before[0] / "out/sw_pets")
    summary = cli_json("build", before[0] / "raw", out, *NEXT)
    assert files_of(out / "sw_pets/2.0.0") == before[1]
    assert list((out / ".shardwright/runs").iterdir()) == []
    return summary["images_cached"]


@pytest.mark.parametrize(
    ("until", "least_cached"), [("runs/*/owner", 0), ("cache/*/*.list", 1), ("runs/*/shards/*", 300)]
)
def test_after_kill_9_the_same_command_finishes(before, out, until, least_cached):
    build, children = start(before, out, until)
    build.kill()
    build.communicate()
    assert survivors([child.pid for child in children]) == []
    assert finish(before, out) >= least_cached


@pytest.mark.slow
def test_after_kill_9_in_publishing_stock_tfds_still_loads_the_earlier_version(before, out):
    dying = "import os, sys; os.rename = lambda *_: os.kill(os.getpid(), 9); import shardwright.__main__"
    killed = subprocess.run(
        [sys.executable, "-c", dying, *command("build", before[0] / "raw", out, *NEXT)[3:]]
    )
    assert killed.returncode == -9
    assert len(tfds_rows(out, "sw_pets")["train"]) == 4
    assert finish(before, out) == 300


def test_ctrl_c_exits_130_and_leaves_no_process(before, out):
    build, children = start(before, out, "cache/*/*.list")
    with pytest.raises(UsageError, match="is running"):
        workspace.clean(str(out))
    os.killpg(build.pid, signal.SIGINT)
    message = build.communicate()[1]
    assert build.returncode == 130 and "Traceback" not in message
    assert len(children) == 3 and not any(child.is_running() for child in children)
    assert finish(before, out) > 0


@pytest.mark.parametrize("victim", [0, -1], ids=["driver", "worker"])
def test_a_killed_process_is_an_error_and_no_hang(before, out, victim):
    build, children = start(before, out, "cache/*/*.list")
    sorted(children, key=lambda child: child.ppid() != build.pid)[victim].kill()
    message = build.communicate(timeout=100)[1]
    assert build.returncode == 1 and "killed by signal 9" in message and "Traceback" not in message
    assert survivors([child.pid for child in children]) == []
    finish(before, out)


@pytest.mark.parametrize(
    ("event", "status", "said"),
    [
        ("ctrl-c", 130, ""),
        ("launcher killed", -9, ""),
        ("driver killed", 1, "killed by signal 9"),
        ("worker killed", 1, "a worker stopped"),
    ],
)
@pytest.mark.slow
def test_with_beams_stock_workers_no_crash_hangs_or_leaves_a_process(before, out, event, status, said):
    build, children = start(before, out, "cache/*/*.list", "--runner", "FnApiRunner")
    [driver] = [child for child in children if child.ppid() == build.pid]
    workers = [child for child in children if child.cmdline()[-1].endswith(".sdk_worker_main")]
    assert len(workers) >= 2
    if event == "ctrl-c":
        os.killpg(build.pid, signal.SIGINT)
    else:
        {"launcher killed": build, "driver killed": driver, "worker killed": workers[-1]}[event].kill()
    message = build.communicate(timeout=100)[1]
    assert build.returncode == status and said in message and "Traceback" not in message
    assert survivors([child.pid for child in children]) == []
    assert [path.name for path in (out / "sw_pets").iterdir()] == ["1.0.0"]


def test_a_full_disk_is_a_clear_error(before, out):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    full = subprocess.run(
        command("build", before[0] / "raw", out, *NEXT), preexec_fn=limit, capture_output=True
    )
    assert full.returncode == 1
    assert (
        b"cannot write" in full.stderr
        and b"free some space" in full.stderr
        and b"Traceback" not in full.stderr
    )
    finish(before, out)


def test_a_new_version_decodes_only_what_changed_and_equals_a_cold_build(tmp_path):
    raw, options = sidecar_folders(tmp_path / "pets"), ("--resize", 32, "--max-errors", 1)
    put(raw / "val/000000.jpg", "bad")
    assert cli_json("build", raw, tmp_path / "warm", *options)["images_processed"] == 16
    put(raw / "train/000001.json", json.dumps({"id": "000001", "label_name": "emu"}))
    relabelled = cli_json(
        "build", raw, tmp_path / "warm", *options, "--version", "1.0.1", "--seed", 5, "--workers", 3
    )
    assert (relabelled["images_processed"], relabelled["images_cached"]) == (0, 16)

    put(raw / "train/000002.jpg", encoded(picture(77)))
    assert cli_json("build", raw, tmp_path / "warm", *options, "--version", "1.0.2")["images_processed"] == 1
    cli("build", raw, tmp_path / "cold", *options, "--version", "1.0.2", "--no-cache")
    assert files_of(tmp_path / "warm/pets/1.0.2") == files_of(tmp_path / "cold/pets/1.0.2")
    assert files_of(tmp_path / "cold/.shardwright") == {}
    cli("clean", tmp_path / "warm")
    assert [path.name for path in (tmp_path / "warm").iterdir()] == ["pets"]


def test_damaged_packs_and_lists_are_made_again(tmp_path):
    raw, out = class_folders(tmp_path / "pets"), tmp_path / "out"
    digest = cli_json("build", raw, out, "--resize", 32)["digest"]
    flipped, cut, lost, listed, *_ = sorted(out.glob(".shardwright/cache/*/*.pack"))
    flipped.write_bytes(flipped.read_bytes()[:-9] + b"\0" * 9)
    os.truncate(cut, 10)
    lost.unlink()
    listed.with_suffix(".list").write_bytes(b"junk")
    again = cli_json("build", raw, out, "--resize", 32, "--overwrite")
    assert again["digest"] == digest
    assert 4 <= again["images_processed"] < 20


def test_a_kept_file_that_changes_unseen_is_checked_again(tmp_path):
    raw, out = class_folders(tmp_path / "pets", 2), tmp_path / "out"
    cli("build", raw, out)
    image = raw / "cat/0000.jpg"
    status = image.stat()
    image.write_bytes(bytes(status.st_size))
    os.utime(image, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "cat/0000.jpg: not an image" in cli("build", raw, out, "--version", "2.0.0", status=1).stderr


@pytest.mark.slow
def test_a_source_file_replaced_during_the_build_is_stored_whole(before, tmp_path):
    raw, out = shutil.copytree(before[0] / "raw", tmp_path / "raw"), tmp_path / "out"
    small = put(raw / "0/small.jpg", encoded(picture(1)))
    cli("build", raw, out, *OPTIONS)
    for i in range(300):
        os.utime(raw / f"{i % 3}/{i}.jpg")
    build, _ = start((tmp_path,), out, "runs/*/progress/p.cached*")
    put(small, encoded(picture(2)))
    assert "is not as it was" in build.communicate()[1]
    assert build.returncode == 0
    cli("build", raw, tmp_path / "cold", *NEXT)
    assert files_of(out / "sw_pets/2.0.0") == files_of(tmp_path / "cold/sw_pets/2.0.0")
