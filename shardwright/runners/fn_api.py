"""Beam's own runner for one machine, `FnApiRunner`."""

import os
import sys
import threading

from shardwright.job import Job
from shardwright.runners.backend import Backend
from shardwright.runners.failures import lost_process_error
from shardwright.runners.process_group import start_process_group

_SIDE_INPUT_CACHE_MB = 256


class FnApiBackend(Backend):
    def start(self) -> None:
        if self._running_mode() == "multi_processing":
            self._prepare_for_workers()

    def run(self, job: Job) -> bool:
        pipeline = self.make_pipeline(
            job,
            direct_running_mode=self._running_mode(),
            direct_num_workers=self.runner.parallelism(),
            max_cache_memory_usage_mb=_SIDE_INPUT_CACHE_MB,
            pipeline_type_check=False,  # Checking our own types again would slow every start.
        )
        pipeline.run().wait_until_finish()
        return True

    def _running_mode(self) -> str:
        if chosen := self.runner.option("direct_running_mode"):
            return chosen
        return "multi_processing" if self.runner.parallelism() > 1 else "in_memory"

    def _prepare_for_workers(self) -> None:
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
