"""Beam's direct runner on this machine's cores.

Its own worker processes each import Beam anew, which takes seconds. Ours are forked from the driver
once Beam is loaded, and before any thread or connection exists. They run Beam's stock harness.
"""

import contextlib
import json
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from apache_beam.portability import python_urns
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker import sdk_worker

from shardwright.errors import ShardwrightError
from shardwright.job import Job
from shardwright.runners.beam_options import Wire, make_pipeline
from shardwright.runners.dealing import DealingRunner
from shardwright.runners.events import Events
from shardwright.runners.launch import died
from shardwright.runners.options import Runner

_PROCESSES = "multi_processing"
_SIDE_INPUT_CACHE = 256 << 20


def _mode(runner: Runner) -> str:
    return runner.option("direct_running_mode") or (_PROCESSES if runner.parallelism() > 1 else "in_memory")


class _FailAtOnce(logging.Handler):
    """Reports a bundle's error as it happens. The runner would first let the other workers finish theirs."""

    def __init__(self, events: Events) -> None:
        super().__init__(logging.ERROR)
        self._events = events

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Error processing instruction"):
            self._events.fail(record.getMessage())


def start_workers(runner: Runner, events: Events) -> Callable[[], None]:
    """Gives the function that ends them."""
    logging.getLogger(sdk_worker.__name__).addHandler(_FailAtOnce(events))
    pipes: dict[int, int] = {}  # To each worker, by its process id.
    for _ in range(runner.parallelism() if _mode(runner) == _PROCESSES else 0):
        reading, writing = os.pipe()
        if (pid := os.fork()) == 0:
            for descriptor in (writing, *pipes.values()):
                os.close(descriptor)
            _work(reading)
        os.close(reading)
        pipes[pid] = writing
    idle, stopping = list(pipes.values()), threading.Event()

    class ForkedWorker(worker_handlers.GrpcWorkerHandler):
        def __init__(self, payload: bytes, *context: Any) -> None:
            super().__init__(*context)

        def start_worker(self) -> None:
            self._pipe = idle.pop()
            os.write(self._pipe, json.dumps([self.control_address, self.worker_id]).encode() + b"\n")

        def stop_worker(self) -> None:
            idle.append(self._pipe)

    def watch() -> None:
        status = os.waitstatus_to_exitcode(os.wait()[1])
        if not stopping.is_set():
            events.fail(ShardwrightError(died("a worker", status)))

    def stop() -> None:
        stopping.set()
        for pid in pipes:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in pipes:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)

    if pipes:
        worker_handlers.WorkerHandler.register_environment(python_urns.SUBPROCESS_SDK, bytes)(ForkedWorker)
        threading.Thread(target=watch, daemon=True).start()
    return stop


def _work(pipe: int) -> NoReturn:
    """Serve each pipeline that the driver names, and end when the driver does."""

    def serve(address: str, worker_id: str) -> None:
        try:
            capabilities = worker_handlers.FNAPI_RUNNER_CAPABILITIES
            sdk_worker.SdkHarness(
                address,
                worker_id=worker_id,
                state_cache_size=_SIDE_INPUT_CACHE,
                runner_capabilities=capabilities,
            ).run()
        except BaseException:
            traceback.print_exc(file=sys.stderr)
            os._exit(1)

    try:
        with open(pipe) as orders:
            for line in orders:
                threading.Thread(target=serve, args=json.loads(line), daemon=True).start()
    finally:
        os._exit(0)


def run(wire: Wire, job: Job, runner: Runner) -> bool:
    defaults = {"direct_running_mode": _mode(runner), "direct_num_workers": runner.parallelism()}
    # Our own types need no checking at each start, which that would slow.
    pipeline = make_pipeline(wire, job, runner, pipeline_type_check=False, **defaults)
    pipeline.runner = DealingRunner()
    pipeline.run().wait_until_finish()
    return True
