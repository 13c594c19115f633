"""`kill -9` of each kind of process of a build on Dask."""

import os
import subprocess
import sys
import time

import dask_cluster
import pytest
from support import ROOT, cli_json, command, encoded, picture, put

from shardwright.transforms.prepare import cache

OPTIONS = ("--name", "pets", "--resize", 200)
NUM_IMAGES = 200


def test_a_worker_killed_in_and_just_after_each_stage_changes_nothing(local, tmp_path):
    import apache_beam as beam

    from shardwright.pipelines import open_job
    from shardwright.pipelines.graph import add_build_steps
    from shardwright.runners.stages.translate import translate

    raw = local[0]
    options = ("--name", "pets", "--resize", 32, "--max-errors", 1, "--workers", 2)
    digest = cli_json("build", raw, tmp_path / "local", *options)["digest"]
    killing = ROOT / "tests/dask_killing.py"
    with (
        dask_cluster.scheduler(tmp_path, ("--preload", killing)) as (address, _),
        dask_cluster.process_group([sys.executable, killing, address], tmp_path),
    ):
        flags = (*dask_cluster.flags(address), "--dask_npartitions", 3, "--dask_connection_timeout", 120)
        assert cli_json("build", raw, tmp_path / "out", *options, *flags)["digest"] == digest

    with open_job(raw, tmp_path / "out") as job:
        pipeline = beam.Pipeline("FnApiRunner")
        add_build_steps(pipeline, job)
    stages = translate(pipeline).stages
    killed = {
        moment: {int(path.name.rpartition("_")[2]) for path in tmp_path.glob(f"{moment} *")}
        for moment in ("in", "after")
    }
    assert killed["after"] == set(range(len(stages)))
    # No sample of this source has annotations that wait, so that stage's tasks run nothing.
    assert killed["in"] == {number for number, stage in enumerate(stages) if "_fit_waiting" not in stage.name}


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    """A source that takes a while, and its digest."""
    root, image = tmp_path_factory.mktemp("slow"), encoded(picture(0, (1400, 1000)))
    for i in range(NUM_IMAGES):
        put(root / f"raw/{i % 3}/{i}.jpg", image)
    return root / "raw", cli_json("build", root / "raw", root / "out", *OPTIONS)["digest"]


def num_stored(out):
    return sum(len(cache._parse_list(path.read_bytes())) for path in out.glob(".shardwright/cache/*/*.list"))


def start_until_more_is_stored(raw, out, address):
    before = num_stored(out)
    arguments = command("build", raw, out, *OPTIONS, *dask_cluster.flags(address))
    build = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
    while num_stored(out) < before + 10:
        assert build.poll() is None, build.stderr.read()
        time.sleep(0.01)
    return build


@pytest.mark.slow
def test_after_kill_9_of_the_scheduler_and_then_the_launcher_no_stored_image_is_prepared_again(
    slow, tmp_path
):
    (raw, digest), out = slow, tmp_path / "out"
    with dask_cluster.scheduler(tmp_path) as (address, scheduler), dask_cluster.workers(address, tmp_path, 1):
        dask_cluster.wait_for_workers(address, 1)
        build = start_until_more_is_stored(raw, out, address)
        scheduler.kill()
        _, message = build.communicate(timeout=200)
    assert build.returncode == 1 and "Traceback" not in message
    assert f"lost the Dask scheduler at {address}" in message

    with dask_cluster.scheduler(tmp_path) as (address, _), dask_cluster.workers(address, tmp_path, 1):
        dask_cluster.wait_for_workers(address, 1)
        build = start_until_more_is_stored(raw, out, address)
        build.kill()
        build.communicate()
        with dask_cluster.connect(address) as client:
            while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
                time.sleep(0.05)
            client.submit(os.getpid).result()  # The worker's one thread has left the cancelled task.
        assert not (out / "pets").exists()
        stored = num_stored(out)
        summary = cli_json("build", raw, out, *OPTIONS, *dask_cluster.flags(address))

    assert 20 <= stored < NUM_IMAGES
    assert (summary["images_cached"], summary["images_processed"]) == (stored, NUM_IMAGES - stored)
    assert num_stored(out) == NUM_IMAGES
    assert summary["digest"] == digest
    assert list(out.glob(".shardwright/runs/*/owner")) == []
