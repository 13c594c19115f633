"""Dataflow's API is a mock here. The jobs that it is sent are really run, from what was staged."""

import json
import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
import servers
from stores import names_under, upload, with_storage
from support import ROOT, cli, cli_json, command, put, run_python

from shardwright.errors import UsageError
from shardwright.outputs import output_named
from shardwright.runners import staging
from shardwright.runners.options import check_dataflow, choose_runner

EXECUTE = """
import sys
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment
from shardwright import storage
import shardwright
graph = beam_runner_api_pb2.Pipeline.FromString(storage.read(sys.argv[1]))
for environment in graph.components.environments.values():
    environment.CopyFrom(EmbeddedPythonEnvironment.default().to_runner_api(None))
FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
print(f'"{shardwright.__file__}"')
"""


class Dataflow:
    """The newest job has `state`, and the earlier ones have failed."""

    def __init__(self):
        self.jobs, self.state, self.errors = [], "JOB_STATE_RUNNING", []
        self.refusal = None  # Of a submission.
        self.poll_statuses = []  # Of the next requests for a job.

    def __call__(self, method, target, headers, body):
        status, reply = self.answer(method, *target.partition("?")[::2], body)
        if status != 200:
            reply = {"error": {"code": status, "message": reply}}
        return status, {"Content-Type": "application/json"}, json.dumps(reply).encode()

    def answer(self, method, path, query, body):
        if method == "POST":
            if self.refusal:
                return 403, self.refusal
            self.jobs.append(json.loads(body))
            return 200, self.described()[-1]
        if path.endswith("/messages"):
            return 200, {"jobMessages": [{"messageText": text} for text in self.errors]}
        if path.endswith("/jobs"):
            only_running = re.search("filter=(3|ACTIVE)", query)
            jobs = [job for job in self.described() if not only_running or "RUNNING" in job["currentState"]]
            return 200, {"jobs": jobs}
        if self.poll_statuses:
            return self.poll_statuses.pop(0), "try later"
        found = [job for job in self.described() if path.endswith(f"/{job['id']}")]
        return (200, found[0]) if found else (404, "no such job")

    def described(self):
        states = ["JOB_STATE_FAILED"] * (len(self.jobs) - 1) + [self.state]
        return [
            {"id": f"job-{number}", "name": job["name"], "currentState": state}
            for number, (job, state) in enumerate(zip(self.jobs, states), 1)
        ]

    def staged_graph(self):
        return self.jobs[-1]["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]


@pytest.fixture
def dataflow(gcs, local, request):
    mock, root = Dataflow(), f"gs://data/{request.node.name[5:25]}"
    with servers.answering(mock) as port:
        mock.out = f"{root}/out"
        mock.arguments = (
            *(
                "build",
                upload(gcs, local[0], f"{root}/raw"),
                mock.out,
                *local[1],
                "--runner",
                "DataflowRunner",
            ),
            *("--project", "test", "--region", "us-central1", "--no_auth"),
            *("--dataflow_endpoint", f"http://localhost:{port}"),
        )
        yield mock


def launch(dataflow, gcs):
    """Start the command, and wait until it has printed the job's link."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    launcher = subprocess.Popen(command(*dataflow.arguments, "--json"), env=os.environ | gcs, **pipes)
    said = ""
    while "https://console.cloud.google.com/dataflow/jobs/us-central1/job-1?project=test" not in said:
        said += (line := launcher.stderr.readline())
        assert line, said
    return launcher


def clean_worker(gcs, staged, folder):
    """A Python with Beam, as a worker's image has, and then with the staged wheel."""
    [wheel] = [name for name in names_under(gcs, staged) if name.endswith(".whl")]
    fetch = "print(pathlib.Path(sys.argv[2]).write_bytes(storage.read(sys.argv[1])))"
    with_storage(gcs, fetch, f"{staged}/{wheel}", folder / wheel)
    uv, python = [sys.executable, "-m", "uv", "--quiet"], folder / "worker/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "worker"], check=True)
    beam = f"apache-beam=={metadata.version('apache-beam')}"
    install = ["pip", "install", "--python", python, "-c", ROOT / "constraints.txt", beam, folder / wheel]
    subprocess.run([*uv, *install], check=True)
    return python


@pytest.mark.slow
def test_a_job_outlives_its_launcher_and_runs_from_the_staged_wheel(dataflow, gcs, local, tmp_path):
    with launch(dataflow, gcs) as first:
        first.kill()
    dataflow.state = "JOB_STATE_PENDING"
    with launch(dataflow, gcs) as second:
        try:
            assert len(dataflow.jobs) == 1
            python = clean_worker(gcs, dataflow.staged_graph().rpartition("/")[0], tmp_path)
            env = {**gcs, "PYTHONPATH": ""}
            ran_from = run_python(EXECUTE, dataflow.staged_graph(), python=python, env=env, cwd=tmp_path)
            assert ran_from.startswith(str(tmp_path))
            dataflow.state = "JOB_STATE_DONE"
            assert json.loads(second.communicate(timeout=100)[0])["digest"] == local[2]
        finally:
            second.kill()
    assert names_under(gcs, f"{dataflow.out}/.shardwright/runs") == []


@pytest.mark.slow
def test_ended_unwatched_a_job_is_published_by_the_same_command(dataflow, gcs, local):
    with launch(dataflow, gcs) as launcher:
        launcher.kill()
    run_python(EXECUTE, dataflow.staged_graph(), env=gcs)
    dataflow.state = "JOB_STATE_DONE"
    assert cli_json(*dataflow.arguments, env=gcs)["digest"] == local[2]
    assert len(dataflow.jobs) == 1


def test_after_a_refused_failed_or_cancelled_job_the_same_command_submits_another(dataflow, gcs):
    def message():
        return cli(*dataflow.arguments, status=1, env=gcs).stderr

    dataflow.refusal = "Dataflow API has not been used in project test"
    assert dataflow.refusal in message() and dataflow.jobs == []

    dataflow.refusal, dataflow.state, dataflow.poll_statuses = None, "JOB_STATE_FAILED", [429]
    stack = 'Error message from worker: Traceback (most recent call last):\n  File "a.py"\nKeyError: 7\n'
    dataflow.errors = ["Quota CPUS exceeded.\nAsk for more.", stack, stack, "Workflow failed."]
    causes = "Quota CPUS exceeded.\nAsk for more.\nKeyError: 7\nWorkflow failed.\n"
    assert f"error: {causes}The Dataflow job ended as FAILED" in message()

    dataflow.state, dataflow.errors = "JOB_STATE_CANCELLED", []
    assert "ended as CANCELLED" in message() and len(dataflow.jobs) == 2

    dataflow.state = "JOB_STATE_FAILED"
    ours = "Traceback:\n  ...\nshardwright.errors.DataError: 9 of 10 are bad [while running 'Plan']"
    dataflow.errors = [ours, "Workflow failed."]
    assert "error: 9 of 10 are bad\n" in message() and len(dataflow.jobs) == 3
    assert names_under(gcs, f"{dataflow.out}/pets") == []


FIND_JOB = """
import json, sys, types
from apache_beam.options.pipeline_options import GoogleCloudOptions
from shardwright.runners import dataflow, dataflow_api
api = dataflow_api.DataflowApi(GoogleCloudOptions(["--no_auth", "--project=p", "--region=r", sys.argv[1]]))
jobs = [types.SimpleNamespace(work=folder) for folder in sys.argv[2:]]
print(json.dumps([dataflow._unfinished_job(api, job, "ours") for job in jobs]))
"""


def test_a_queued_job_is_found_by_its_id_or_its_name_and_an_ended_or_forgotten_one_is_not(tmp_path):
    mock = Dataflow()
    mock.jobs, mock.state = [{"name": "ours"}] * 2, "JOB_STATE_QUEUED"
    saved_ids = ("job-2", "", "job-1", "job-0")
    folders = [put(tmp_path / f"run{saved}/submitted", saved).parent for saved in saved_ids]
    with servers.answering(mock) as port:
        found = run_python(FIND_JOB, f"--dataflow_endpoint=http://localhost:{port}", *folders)
    assert found == ["job-2", "job-2", None, None]


@pytest.mark.parametrize(
    ("source", "out", "options", "way_out"),
    [
        ("s3://b/raw", "gs://b/out", [], "--sdk_container_image"),
        ("gs://b/raw", "s3://b/out", ["--sdk_container_image=image"], "--temp_location gs://"),
        ("gs://b/raw", "gs://b/out", ["--temp_location=/tmp"], "--temp_location gs://"),
    ],
)
def test_what_workers_cannot_reach_or_beam_would_create_is_asked_for(source, out, options, way_out):
    runner = choose_runner("dataflow", ["--project=p", "--region=r", *options], None, False)
    with pytest.raises(UsageError, match=way_out):
        check_dataflow(runner, {"OUT": out, "SOURCE": source})


def test_workers_get_every_dependency_that_their_image_lacks():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    in_the_image = {"apache-beam", "numpy", "protobuf", "pyarrow", "pyyaml"}
    launcher_only = {"filelock", "importlib-resources", "jinja2", "rich", "tensorflow-datasets", "tomlkit"}
    of_other_runners = {"cloudpickle"}

    def names(requirements):
        return {re.match(r"[\w-]+", text)[0].lower().replace("_", "-") for text in requirements}

    staged = names(
        staging._requirements([*staging._WORKER_LIBRARIES, *output_named("arrayrecord").libraries])
    )
    assert names(required) - in_the_image - launcher_only - of_other_runners - staged == set()


def test_templates_are_written_and_not_run(dataflow, gcs, tmp_path):
    assert "not run" in cli(*dataflow.arguments, "--template_location", tmp_path / "job.json", env=gcs).stdout
    assert "shardwright-" in (tmp_path / "job.json").read_text()
    assert dataflow.jobs == []


def test_a_missing_region_is_refused_before_anything_is_touched(gcs):
    call = (
        "build",
        "gs://data/none",
        "gs://data/none-out",
        "--runner",
        "DataflowRunner",
        "--project",
        "test",
    )
    assert "--region" in cli(*call, status=2, env=gcs).stderr
