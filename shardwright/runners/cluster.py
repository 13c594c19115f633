"""Flink, and any other runner behind Beam's portable job service."""

import atexit
import shutil
import tempfile
from collections.abc import Callable

from shardwright.errors import UsageError
from shardwright.job import Job
from shardwright.runners.beam_options import Wire, make_pipeline
from shardwright.runners.options import FLINK, Runner
from shardwright.runners.staging import ship_package


def run(wire: Wire, job: Job, runner: Runner, last_acts: list[Callable[[], object]]) -> bool:
    is_flink = runner.name == FLINK
    if is_flink and runner.option("flink_submit_uber_jar") is None and not shutil.which("java"):
        raise UsageError("Flink's job server needs Java, and there is no `java` on PATH. Install a JDK.")
    # An embedded Flink runs on this machine, where the launcher's own Python can do the work.
    embedded = is_flink and runner.option("flink_master") in (None, "[auto]", "[local]")
    environment = runner.option("environment_type") or ("LOOPBACK" if embedded else "DOCKER")
    parallelism = runner.parallelism() if embedded else runner.workers
    pipeline = make_pipeline(
        wire, job, runner, environment_type=environment, parallelism=parallelism if is_flink else None
    )
    last_acts.append(atexit._run_exitfuncs)  # Beam stops its job server in one.
    with tempfile.TemporaryDirectory() as folder:
        if environment == "DOCKER" and not runner.option("environment_config"):
            ship_package(pipeline, folder)
        result = pipeline.run()
    last_acts.append(result.cancel)
    result.wait_until_finish()
    last_acts.pop()
    return True
