"""Forked workers need none of Beam's internals, and a build works with Beam's own runner too."""

import ast
import json
import os
import re
import subprocess
import sys

import apache_beam as beam
import pytest
from support import ROOT, cli, cli_json, put, sidecar_folders

from shardwright import DataError
from shardwright.runners.launch import Driver
from shardwright.runners.local import STOCK_BEAM_VARIABLE, may_fork_workers
from shardwright.runners.options import LOCAL, Runner

STOCK = {STOCK_BEAM_VARIABLE: "1"}
INTERNAL_MODULE = re.compile(r"\.(portability|runners\.worker|internal)\b|\._")
# These have an underscore, and are documented by Python.
STANDARD_NAMES = {"_asdict", "_exit", "_field_defaults", "_fields", "_make", "_replace"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in STANDARD_NAMES


def internals_used(code):
    """Beam's internal modules, and others' private attributes in a file that uses Beam."""
    names, private_attributes = [], []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.append(node.value)
        elif isinstance(node, ast.Attribute):
            names.append(ast.unparse(node).removesuffix(".__version__"))
            if is_private(node.attr) and f"self.{node.attr}" not in code:
                private_attributes.append(ast.unparse(node))
    beam_names = [name for name in names if re.match(r"(apache_)?beam\b", name)]
    if not beam_names:
        return []
    return [name for name in beam_names if INTERNAL_MODULE.search(name)] + private_attributes


@pytest.mark.parametrize(
    "code",
    [
        "from apache_beam.runners.worker import sdk_worker",
        "from apache_beam.runners import portability",
        "import apache_beam.runners.dataflow.internal.apiclient",
        "from apache_beam.options.pipeline_options import _BeamArgumentParser",
        "import apache_beam as beam; beam.internal.pickler.dumps(1)",
        "import apache_beam as beam; beam.Pipeline().options._all_options",
        "import_module('apache_beam.runners.worker.sdk_worker')",
    ],
)
def test_the_scan_sees_each_way_to_reach_internals(code):
    assert internals_used(code)


def test_no_file_uses_beams_internals():
    used = {path: internals_used(path.read_text()) for path in (ROOT / "shardwright").rglob("*.py")}
    assert ROOT / "shardwright/runners/stages/translate.py" in used
    assert {path: names for path, names in used.items() if names} == {}


def test_forked_workers_are_on_for_the_pinned_beam_and_off_for_an_untested_one(monkeypatch):
    monkeypatch.delenv(STOCK_BEAM_VARIABLE, raising=False)
    assert may_fork_workers(beam.__version__)
    assert not may_fork_workers("2.780.0")
    assert not may_fork_workers("3.0.0")
    monkeypatch.setenv(STOCK_BEAM_VARIABLE, "1")
    assert not may_fork_workers(beam.__version__)


def test_stock_workers_give_the_same_digest_and_import_nothing_from_the_current_folder(local, tmp_path):
    raw, options, digest = local
    put(tmp_path / "apache_beam.py", "raise ImportError")
    env = {**STOCK, "PYTHONSAFEPATH": ""}
    program = "import sys; sys.path.remove(''); import shardwright.__main__"
    arguments = ["build", raw, "out", *options, "--workers", 2, "--json"]
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=os.environ | env,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        check=True,
    )
    assert json.loads(done.stdout)["digest"] == digest


def test_a_stock_workers_error_arrives_as_our_own_message(tmp_path):
    raw = sidecar_folders(tmp_path / "pets")
    put(raw / "train/000001.jpg", b"")
    message = cli("build", raw, tmp_path / "out", "--workers", 2, status=1, env=STOCK).stderr
    assert "error: 1 of 16 samples are bad" in message and message.endswith("--max-errors 1.\n")


def test_an_option_of_beams_own_runner_is_acted_on(local, tmp_path):
    raw, options, digest = local
    profiling = ("--workers", 1, "--profile_cpu", "--profile_location", tmp_path / "profiles")
    assert cli_json("build", raw, tmp_path / "out", *options, *profiling)["digest"] == digest
    assert list((tmp_path / "profiles").iterdir())


WAITING_STEPS = """
import time
import apache_beam as beam

def listing(_, seen):
    yield "first"
    deadline = time.monotonic() + 60
    while not seen.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    yield "second"

def note(name, seen):
    seen.touch()
    return name

def add_steps(pipeline, seen):
    names = pipeline | beam.Impulse() | beam.FlatMap(listing, seen) | beam.Reshuffle() | beam.Map(note, seen)
    names | beam.combiners.ToList() | beam.Map(lambda all: seen.write_text(" ".join(sorted(all))))
"""


def test_a_listing_is_read_while_it_goes_on_and_gathered_only_when_it_has_ended(tmp_path, monkeypatch):
    put(tmp_path / "waiting_steps.py", WAITING_STEPS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv(STOCK_BEAM_VARIABLE, raising=False)
    with Driver(Runner(LOCAL, (), workers=2), "waiting_steps:add_steps") as driver:
        driver.submit(tmp_path / "seen")
        driver.wait(lambda: None, print)
    assert (tmp_path / "seen").read_text() == "first second"


FAILING_STEPS = """
import time
import apache_beam as beam
from shardwright.errors import DataError

def work(key, values, finished=None):
    if key > 0:
        raise DataError(str(key) * 3000)
    time.sleep(60)
    finished.touch()

def add_steps(pipeline, finished):
    pairs = pipeline | beam.Impulse() | beam.FlatMap(lambda _: [(key, None) for key in range(4)])
    pairs | beam.GroupByKey() | beam.MapTuple(work, finished)
"""


def test_of_several_workers_errors_one_arrives_whole_while_another_worker_is_busy(tmp_path, monkeypatch):
    put(tmp_path / "failing_steps.py", FAILING_STEPS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv(STOCK_BEAM_VARIABLE, raising=False)
    with Driver(Runner(LOCAL, (), workers=4), "failing_steps:add_steps") as driver:
        driver.submit(tmp_path / "finished")
        with pytest.raises(DataError) as caught:
            driver.wait(lambda: None, print)
    assert str(caught.value) in {digit * 3000 for digit in "123"}
    assert not (tmp_path / "finished").exists()
