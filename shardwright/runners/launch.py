"""The launcher's handle on the driver process.

Beam's local runner hangs when a worker dies, and cannot be interrupted. In a process of its own it
can be ended whole, its import overlaps the launcher's work, and the caller's process stays as it was.
"""

import contextlib
import json
import os
import pickle
import select
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any, Self

from shardwright import errors
from shardwright.job import Job
from shardwright.runners.options import LOCAL, Runner

# Ctrl-C reaches the whole process group. The launcher alone acts on it.
_START = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); import json, sys; "
    "sys.path[:] = json.loads(sys.argv[1]); from shardwright.runners.driver import main; main()"
)
_PATIENCE = 10

ALLOCATOR = {
    "MALLOC_ARENA_MAX": "2",  # Each of Beam's many threads would hoard what it has freed.
    # Else each image's buffers may go back to the system, and fault in again page by page.
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}


class Driver:
    """Starts at once. `graph` names a function "module:name" that takes a pipeline and a job."""

    def __init__(self, runner: Runner, graph: str) -> None:
        self._log = None if runner.verbose else tempfile.TemporaryFile()  # noqa: SIM115
        self._ready = False
        self._unread = b""
        self._tick = 0.25 if runner.name == LOCAL else 2.0
        # Idle BLAS threads make a fork unsafe, and gRPC would reach its own workers through a proxy.
        settings = {"OPENBLAS_NUM_THREADS": "1", "GRPC_VERBOSITY": "ERROR", **ALLOCATOR}
        if runner.name == LOCAL:
            settings["no_grpc_proxy"] = "localhost"
        search_path = json.dumps([entry for entry in sys.path if isinstance(entry, str)])
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, search_path, json.dumps(vars(runner)), graph],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **settings},
        )
        assert self._process.stdin and self._process.stdout
        self._orders, self._events = self._process.stdin, self._process.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def stop(self) -> None:
        """End the driver and its workers. The end of its input is their sign, as it is if we are killed."""
        with contextlib.suppress(OSError):
            self._orders.close()
        try:
            self._process.wait(_PATIENCE if self._ready else 0)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._events.close()
        if self._log:
            self._log.close()

    def wait_until_ready(self) -> None:
        """Raises `UsageError` if Beam does not know one of the options."""
        while not self._ready:
            self._ready = self._next_event() is not None

    def submit(self, job: Job) -> None:
        with contextlib.suppress(BrokenPipeError):  # `wait` says why it is gone.
            self._orders.write(pickle.dumps(job).hex().encode() + b"\n")
            self._orders.flush()

    def wait(self, tick: Callable[[], None], say: Callable[[str], None]) -> bool:
        """Wait for the submitted job. False if the options asked only to write the job down."""
        self.wait_until_ready()
        while True:
            event = self._next_event()
            if event and "say" in event:
                say(event["say"])
                continue
            tick()
            if event:
                return bool(event["ran"])

    def _next_event(self) -> dict[str, Any] | None:
        while b"\n" not in self._unread:
            if not select.select([self._events], [], [], self._tick)[0]:
                if self._process.poll() is None:
                    return None
                raise self._death()  # Something that it started still holds the pipe.
            data = os.read(self._events.fileno(), 1 << 16)
            if not data:
                raise self._death()
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        event: dict[str, Any] = json.loads(line)
        if "error" in event:
            raise getattr(errors, event["error"], errors.ShardwrightError)(event["message"])
        return event

    def _death(self) -> errors.ShardwrightError:
        status, last = self._process.wait(), ""
        if self._log and status > 0:
            self._log.seek(0)
            last = "".join(
                f" ({line})" for line in self._log.read().decode(errors="replace").splitlines()[-1:]
            )
        return errors.ShardwrightError(died("the pipeline's process", status, last))


def died(who: str, status: int, detail: str = "") -> str:
    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return (
        f"{who} {how}{detail}. Nothing was published. Run the same command again, which reuses finished "
        "work; if memory ran out, use fewer --workers."
    )
