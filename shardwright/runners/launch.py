"""The launcher's handle on the driver process.

Beam's runners cannot be interrupted, and its local one hangs when a worker dies. In a process of its own
Beam can be ended whole, its import overlaps the launcher's work, and the caller's process stays as it was.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import TYPE_CHECKING, Self

from shardwright.common.machine import every_core
from shardwright.errors import ShardwrightError
from shardwright.runners.failures import describe_exit, lost_process_error
from shardwright.runners.loopback import exempt_loopback_from_proxy
from shardwright.runners.messages import (
    DriverMessage,
    DriverReady,
    JobEnded,
    PickledStages,
    StagesEnded,
    UserNotice,
)
from shardwright.runners.options import DASK, FN_API, LOCAL, Runner
from shardwright.runners.process_group import end_process_group

if TYPE_CHECKING:
    from shardwright.job import Job

DRIVER_PROGRAM = """
import gc, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process. The launcher alone acts on it.
gc.disable()  # Imports make many objects and little garbage.
_, jobs_descriptor, messages_descriptor, *sys.path = sys.argv
from shardwright.runners.driver import main
main(int(jobs_descriptor), int(messages_descriptor))
"""
_SECONDS_TO_STOP = 10
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2

ALLOCATOR = {
    "MALLOC_ARENA_MAX": "2",  # Each thread would keep what it has freed.
    # Else each image's buffers may go back to the system, and fault in again page by page.
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}


def driver_environment(workers: int) -> dict[str, str]:
    environment = {**os.environ, **ALLOCATOR}
    # Left alone, PyTorch, OpenMP and BLAS would each start a thread for every core, in every worker.
    threads = environment.setdefault("OMP_NUM_THREADS", str(max(1, every_core() // workers)))
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        environment.setdefault(name, threads)
    environment["GRPC_VERBOSITY"] = "ERROR"
    exempt_loopback_from_proxy(environment)
    return environment


def start_driver_process(
    jobs: Connection, messages: Connection, stdout: int, stderr: int, environment: dict[str, str]
) -> subprocess.Popen:
    descriptors = [jobs.fileno(), messages.fileno()]
    import_path = [entry for entry in sys.path if isinstance(entry, str)]
    return subprocess.Popen(
        [sys.executable, "-P", "-c", DRIVER_PROGRAM, *map(str, descriptors), *import_path],
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        pass_fds=descriptors,
        env=environment,
    )


class Driver:
    """A driver process, which starts at once.

    `graph_function` is the "module:name" of a function that adds a job's steps to a pipeline. It goes by
    name because importing it would load Beam. With None, the driver is for `run_stages`, and what the
    caller's steps print goes where the caller's own output does.
    """

    def __init__(self, runner: Runner, graph_function: str | None) -> None:
        self._log = None
        if graph_function is None:
            output = _STDOUT_DESCRIPTOR, _STDERR_DESCRIPTOR
        elif runner.verbose:
            output = _STDERR_DESCRIPTOR, _STDERR_DESCRIPTOR  # A build's standard output is for results alone.
        else:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            output = self._log.fileno(), self._log.fileno()
        environment = driver_environment(runner.parallelism())
        self._is_ready = False
        self._poll_seconds = {LOCAL: 0.25, FN_API: 0.25, DASK: 1.0}.get(runner.name, 2.0)
        drivers_jobs, self._jobs = Pipe(duplex=False)
        self._messages, drivers_messages = Pipe(duplex=False)
        with drivers_jobs, drivers_messages:
            self._process = start_driver_process(drivers_jobs, drivers_messages, *output, environment)
        self._send((runner, graph_function))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def submit(self, job: "Job") -> None:
        self._send(job)

    def wait(self, show_progress: Callable[[], None], say: Callable[[str], None]) -> bool:
        """Wait for the submitted job, and raise its error. False if it was only to be written down."""
        while True:
            match self._next_message():
                case ShardwrightError() as error:
                    raise error
                case DriverReady():
                    self._is_ready = True
                case UserNotice(text):
                    say(text)
                case JobEnded(was_run):
                    show_progress()
                    return was_run
                case None if self._is_ready:
                    show_progress()

    def run_stages(self, stages: PickledStages) -> StagesEnded:
        """Run a pipeline of the caller's own on the local runner."""
        self._send(stages)
        while True:
            match self._next_message():
                case ShardwrightError() as error:
                    raise error
                case DriverReady():
                    self._is_ready = True
                case StagesEnded() as ended:
                    return ended

    def stop(self) -> None:
        """End the driver and its workers."""
        if self._messages.closed:
            return
        # The driver ends when this pipe closes, so it also ends if the launcher is killed.
        self._jobs.close()
        try:
            self._process.wait(_SECONDS_TO_STOP if self._is_ready else 0)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        end_process_group(self._process.pid)  # A driver that was killed has left it running.
        self._messages.close()
        if self._log:
            self._log.close()

    def _send(self, value: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # `wait` says why the driver has gone.
            self._jobs.send(value)

    def _next_message(self) -> DriverMessage | None:
        """None if the driver is running and has had nothing to say for a while."""
        # The pipe does not show the driver's end while a process that it forked is alive.
        has_ended = self._process.poll() is not None
        if self._messages.poll(0 if has_ended else self._poll_seconds):
            with contextlib.suppress(EOFError, OSError):
                return self._messages.recv()
        elif not has_ended:
            return None
        return self._lost_driver_error()

    def _lost_driver_error(self) -> ShardwrightError:
        status = self._process.wait()
        what_happened = f"the pipeline's process {describe_exit(status)}"
        if self._log and status > 0:
            self._log.seek(0)
            if lines := self._log.read().decode(errors="replace").splitlines():
                what_happened += f" ({lines[-1]})"
        return lost_process_error(what_happened)
