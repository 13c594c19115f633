"""A user's own Beam pipeline gets what Beam promises, from the local runner and from Dask."""

import json
import os
import re
import subprocess
import sys
import time

import dask_cluster
import pytest
from support import ROOT, class_folders

PROGRAM = ROOT / "tests/scale/own_pipeline.py"
BEAMS_OWN = ["--runner=FnApiRunner"]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with dask_cluster.cluster(tmp_path_factory.mktemp("dask")) as address:
        yield dask_cluster.flags(address)


@pytest.fixture(params=["local", "dask"])
def flags(request):
    return request.getfixturevalue("dask") if request.param == "dask" else ["--direct_num_workers=2"]


def start(case, folder, flags, env=None):
    class_folders(folder / "raw", 1)
    command = [sys.executable, PROGRAM, case, folder, *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | (env or {}))


def run(case, folder, flags, env=None):
    with start(case, folder, flags, env) as program:
        try:
            printed, _ = program.communicate(timeout=200)
        finally:
            program.kill()
    assert program.returncode == 0
    return json.loads(printed)


@pytest.fixture(scope="module")
def on_beams_runner(tmp_path_factory):
    return {case: run(case, tmp_path_factory.mktemp(case), BEAMS_OWN) for case in ("transforms", "metrics")}


def test_beams_transforms_give_what_they_give_on_beams_runner(flags, on_beams_runner, tmp_path):
    lines = run("transforms", tmp_path, flags)
    assert lines == on_beams_runner["transforms"]
    assert {"mean 5.0", "none 0", "sums ('key0', 18)", "failed 0", f"text {sum(range(30_000))}"} < set(lines)
    assert "grouped (Third(remainder=0), True, 4)" in lines


def test_metrics_are_those_of_beams_runner(flags, on_beams_runner, tmp_path):
    found = run("metrics", tmp_path, flags)
    assert found == on_beams_runner["metrics"] | {"histogram": [20]}  # Beam's runner reports none.
    assert found["counters"] == [["First", 220], ["Second", 190]]
    assert (found["distribution"], found["gauge"]) == ([20, 190, 0, 19], 190)


def test_each_worker_sets_up_once_and_tears_down_after_its_bundles(flags, tmp_path):
    found = run("life_cycle", tmp_path, flags)
    assert found["lines"] == sorted(f"number {number}" for number in range(24))
    assert len(found["events"]) == 2
    for events in found["events"]:
        assert re.fullmatch("setup( start finish)+ teardown", " ".join(events))
    assert sum(events.count("start") for events in found["events"]) > 2


def test_run_inference_loads_a_model_once_in_each_worker_though_the_caller_has_used_torch(flags, tmp_path):
    found = run("inference", tmp_path, flags, {"OMP_NUM_THREADS": "2"})
    assert found["lines"] == sorted(f"doubled {number, 2 * number}" for number in range(24))
    assert [len(events) for events in found["events"]] == [1, 1]
    assert found["count"] == 24


def test_a_steps_own_exception_reaches_the_caller_with_its_name(flags, tmp_path):
    found = run("failure", tmp_path, flags)
    assert found == {"said": ["not 7", "[while running 'Refuse']"], "events": [["teardown"]]}


def test_dask_tears_down_what_a_killed_caller_left_when_the_next_run_starts(dask, tmp_path):
    events = tmp_path / "killed/events"
    with start("never_ends", tmp_path / "killed", dask) as program:
        while not (events.exists() and "waiting" in events.read_text()):
            assert program.poll() is None
            time.sleep(0.05)
        program.kill()
    assert "teardown" not in events.read_text()
    run("metrics", tmp_path, dask)
    assert events.read_text().count("teardown") == events.read_text().count("setup") == 2
