"""The runners of one machine: forked workers, which need next to none of Beam's internals, and Beam's own."""

import ast
import json
import os
import re
import subprocess
import sys
import types
from collections.abc import Iterator

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to
from support import ROOT, cli, put, run_python, sidecar_folders

from shardwright import DataError, ShardwrightError, UsageError
from shardwright.common.machine import every_core
from shardwright.pipelines import new_pipeline
from shardwright.runners.launch import Driver
from shardwright.runners.options import LOCAL, Runner

STOCK = ("--runner", "FnApiRunner")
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


def test_only_metrics_use_beams_internals():
    used = {path: internals_used(path.read_text()) for path in (ROOT / "shardwright").rglob("*.py")}
    assert ROOT / "shardwright/runners/stages/translate.py" in used
    assert {path.name: names for path, names in used.items() if names} == {
        "metrics.py": ["apache_beam.portability.api.metrics_pb2", "apache_beam.runners.worker.statesampler"]
    }


def test_stock_workers_give_the_same_digest_and_import_nothing_from_the_current_folder(local, tmp_path):
    raw, options, digest = local
    put(tmp_path / "apache_beam.py", "raise ImportError")
    env = {"PYTHONSAFEPATH": ""}
    program = "import sys; sys.path.remove(''); import shardwright.__main__"
    arguments = ["build", raw, "out", *options, *STOCK, "--workers", 2, "--json"]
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
    message = cli("build", raw, tmp_path / "out", "--workers", 2, *STOCK, status=1).stderr
    assert "error: 1 of 16 samples are bad" in message and message.endswith("--max-errors 1.\n")


def test_an_option_of_beams_own_runner_is_acted_on_and_the_change_of_runner_is_told(local, tmp_path):
    raw, options, digest = local
    profiling = ("--workers", 1, "--profile_cpu", "--profile_location", tmp_path / "profiles")
    done = cli("build", raw, tmp_path / "out", *options, *profiling, "--json")
    assert json.loads(done.stdout)["digest"] == digest
    assert "Only Beam's own runner has --profile_cpu" in done.stderr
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
    with Driver(Runner(LOCAL, (), workers=4), "failing_steps:add_steps") as driver:
        driver.submit(tmp_path / "finished")
        with pytest.raises(DataError) as caught:
            driver.wait(lambda: None, print)
    assert str(caught.value) in {digit * 3000 for digit in "123"}
    assert not (tmp_path / "finished").exists()


THREADS = """
import json, os, sys
import apache_beam as beam
from shardwright.pipelines import new_pipeline

def report(_):
    import numpy, psutil, torch
    numpy.ones((600, 600)) @ numpy.ones((600, 600))
    found = [len(psutil.Process().parent().children()), torch.get_num_threads()]
    print(json.dumps([*found, int(os.environ["OPENBLAS_NUM_THREADS"])]))

with new_pipeline(sys.argv[1:]) as pipeline:
    pipeline | beam.Impulse() | beam.Map(report)
"""


@pytest.mark.parametrize(
    ("flags", "env", "expected"),
    [
        ([], {}, [every_core(), 1, 1]),
        (["--direct_num_workers=1"], {}, [1, every_core(), every_core()]),
        (["--direct_num_workers=1"], {"OMP_NUM_THREADS": "1"}, [1, 1, 1]),
        ([], {"OPENBLAS_NUM_THREADS": "3"}, [every_core(), 1, 3]),
    ],
)
def test_workers_take_every_core_share_them_among_their_threads_and_print_to_the_callers_output(
    flags, env, expected, monkeypatch
):
    for name in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        monkeypatch.delenv(name)
    if expected[1] > 1:  # MKL, and so PyTorch, would stop at the number of physical cores.
        env = env | {"MKL_DYNAMIC": "false"}
    assert run_python(THREADS, *flags, env=env) == expected


class Counting(beam.DoFn):
    COUNT = beam.transforms.userstate.CombiningValueStateSpec("count", sum)

    def process(self, pair, count=beam.DoFn.StateParam(COUNT)):  # noqa: B008
        count.add(1)
        yield pair


class InBatches(beam.DoFn):
    def process_batch(self, batch: list[tuple[str, int]]) -> Iterator[list[tuple[str, int]]]:
        yield batch

    def infer_output_type(self, input_type):
        return input_type


@pytest.mark.parametrize(
    "step",
    [
        beam.WindowInto(beam.window.FixedWindows(3600)),
        beam.Map(lambda pair, time=beam.DoFn.TimestampParam: pair),
        beam.ParDo(Counting()),
        beam.ParDo(InBatches()),
    ],
    ids=["windows", "timestamps", "state", "batches"],
)
def test_a_step_that_forked_workers_cannot_run_is_named_and_the_way_out_runs_it(step):
    def run(flags):
        with new_pipeline(flags) as pipeline:
            pairs = pipeline | beam.Create([("a", 1)]) | "Mine" >> step
            assert_that(pairs, equal_to([("a", 1)]))

    with pytest.raises(UsageError, match="cannot run the step Mine") as caught:
        run([])
    run(re.findall(r"--runner=\w+", str(caught.value)))


def test_a_module_that_workers_cannot_import_is_named(monkeypatch):
    module = types.ModuleType("made_in_memory")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec("def double(number): return 2 * number", vars(module))
    with (
        pytest.raises(UsageError, match=r"'made_in_memory'.*--runner=FnApiRunner"),
        new_pipeline() as pipeline,
    ):
        _ = pipeline | beam.Create([1]) | beam.Map(module.double)


def test_a_worker_that_dies_is_an_error_and_no_hang():
    with pytest.raises(ShardwrightError, match="a worker ended with status 3"), new_pipeline() as pipeline:
        _ = pipeline | beam.Create([3]) | beam.Map(lambda status: os._exit(status))


def test_a_key_that_has_no_one_encoding_is_named():
    with (
        pytest.raises(UsageError, match=r"cannot group by the key namespace\(a=1\)"),
        new_pipeline() as pipeline,
    ):
        _ = pipeline | beam.Create([(types.SimpleNamespace(a=1), 1)]) | beam.GroupByKey()


def test_the_releases_of_beam_that_may_be_installed_are_those_that_ci_tests():
    def minor(pattern, name):
        return int(re.search(pattern + r"2\.(\d+)", (ROOT / name).read_text())[1])

    allowed = range(minor("apache-beam>=", "pyproject.toml"), minor("apache-beam>=.*,<", "pyproject.toml"))
    assert set(allowed) == {minor("apache-beam==", "constraints.txt"), minor("NEWEST_BEAM := ", "Makefile")}
