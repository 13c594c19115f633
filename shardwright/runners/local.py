"""This machine's cores: through forked workers, or else through Beam's direct runner."""

import os
import sys
import threading

import apache_beam as beam

from shardwright.job import Job
from shardwright.runners.backend import Backend
from shardwright.runners.failures import lost_process_error
from shardwright.runners.forked import ForkedWorkers
from shardwright.runners.process_group import start_process_group
from shardwright.runners.stages.translate import translate

# The releases (major.minor) whose graphs `translate` has passed the tests with. Others get Beam's own runner.
TESTED_BEAM_VERSIONS = ("2.78",)
STOCK_BEAM_VARIABLE = "SHARDWRIGHT_STOCK_BEAM"

# How the options start that only Beam's own runner acts on.
_BEAMS_RUNNER_OPTIONS = ("--direct_runner_", "--profile_", "--runtime_type_check")
_SIDE_INPUT_CACHE_MB = 256


def may_fork_workers(beam_version: str) -> bool:
    if os.environ.get(STOCK_BEAM_VARIABLE, "") not in ("", "0"):
        return False
    major_minor, _, _ = beam_version.rpartition(".")
    return major_minor in TESTED_BEAM_VERSIONS


class LocalBackend(Backend):
    _forked_workers: ForkedWorkers | None = None

    def start(self) -> None:
        if may_fork_workers(beam.__version__) and not self._asks_for_beams_runner():
            self._forked_workers = ForkedWorkers(self.runner.parallelism())
        elif self._running_mode() == "multi_processing":
            self._prepare_for_stock_workers()

    def run(self, job: Job) -> bool:
        pipeline = self.make_pipeline(
            job,
            direct_running_mode=self._running_mode(),
            direct_num_workers=self.runner.parallelism(),
            max_cache_memory_usage_mb=_SIDE_INPUT_CACHE_MB,
            pipeline_type_check=False,  # Checking our own types again would slow every start.
        )
        if self._forked_workers:
            self._forked_workers.run(translate(pipeline).stages)
        else:
            pipeline.run().wait_until_finish()
        return True

    def stop(self) -> None:
        if self._forked_workers:
            self._forked_workers.stop()

    def _asks_for_beams_runner(self) -> bool:
        wants_processes = self.runner.option("direct_running_mode") in (None, "multi_processing")
        return not wants_processes or any(arg.startswith(_BEAMS_RUNNER_OPTIONS) for arg in self.runner.args)

    def _running_mode(self) -> str:
        if chosen := self.runner.option("direct_running_mode"):
            return chosen
        return "multi_processing" if self.runner.parallelism() > 1 else "in_memory"

    def _prepare_for_stock_workers(self) -> None:
        """Beam starts each as a new Python. It neither ends them when we stop nor fails when one dies."""
        start_process_group()
        # They must import the same code as this process, and nothing from the current folder.
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        os.environ["PYTHONSAFEPATH"] = "1"
        threading.excepthook = self._report_lost_worker

    def _report_lost_worker(self, failure: threading.ExceptHookArgs) -> None:
        """The thread in which Beam waits for a worker raises RuntimeError if that worker dies."""
        if isinstance(failure.exc_value, RuntimeError):
            self.launcher.send(lost_process_error(f"a worker stopped ({failure.exc_value})"))
        threading.__excepthook__(failure)
