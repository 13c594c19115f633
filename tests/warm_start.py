"""Starts the tests' commands and drivers as forks of one process that has the libraries loaded.

Imports are most of what a small build costs, and the tests make hundreds. The tests of installing, imports,
crashes, reproducibility and the manual start new interpreters. With SHARDWRIGHT_TEST_COLD=1, every test does.
"""

import functools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

from shardwright.common.machine import every_core
from shardwright.runners import launch

IS_ON = not os.environ.get("SHARDWRIGHT_TEST_COLD")
# A fork would not notice a change in a variable whose name starts with one of these.
READ_AT_START = ("PYTHON", "LC_", "MALLOC_", "TMPDIR")


def run(code, arguments, env=None, cwd=None):
    """Like `python -c`, with its output captured. `env` is added to this process's environment."""
    arguments, env = list(map(str, arguments)), env or {}
    environment = os.environ | env
    if not IS_ON or any(name.startswith(READ_AT_START) for name in env):
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=cwd)
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        process = Fork(
            server(),
            run_code,
            code,
            arguments,
            environment,
            cwd,
            sendable(out.fileno()),
            sendable(log.fileno()),
        )
        try:
            status = process.wait()
        finally:
            process.kill()
        out.seek(0)
        log.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), log.read())


def use_for_builds():
    """From now on, `shardwright.build` in this process forks its driver."""
    if IS_ON:
        launch.start_driver_process = lambda *arguments: fork_driver(server(), *arguments)


@functools.cache
def server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["warm_imports"])
    import_path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    with mock.patch.dict(os.environ, launch.driver_environment(every_core()), PYTHONPATH=import_path):
        forkserver.ensure_running()
    return context


class Fork:
    """What the launcher uses of a `subprocess.Popen`."""

    def __init__(self, context, function, *arguments):
        self.process = context.Process(target=function, args=arguments)
        self.process.start()
        self.pid, self.kill = self.process.pid, self.process.kill

    def poll(self):
        return self.process.exitcode

    def wait(self, timeout=float("inf")):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() >= deadline:
                raise subprocess.TimeoutExpired(self.process.name, timeout)
            time.sleep(0.01)
        return self.poll()


def sendable(descriptor):
    """multiprocessing hands a Connection's descriptor to a new process, whatever file it is of."""
    return Connection(os.dup(descriptor))


def take_on(environment, out, log):
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(out.fileno(), 1)
    os.dup2(log.fileno(), 2)


def run_code(code, arguments, environment, cwd, out, log):
    take_on(environment, out, log)
    os.chdir(cwd or ".")
    sys.argv = ["-c", *arguments]
    launch.start_driver_process = functools.partial(fork_driver, multiprocessing.get_context("fork"))
    exec(code, {"__name__": "__main__"})


def fork_driver(context, jobs, messages, out, log, environment):
    return Fork(context, run_driver, jobs, messages, environment, sendable(out), sendable(log))


def run_driver(jobs, messages, environment, out, log):
    take_on(environment, out, log)
    descriptors = [jobs.fileno(), messages.fileno()]
    # The driver ends when the launcher's end of a pipe closes, so it must not hold a copy of that end.
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, *descriptors}:
        os.dup2(nothing, descriptor)
    sys.argv = ["-c", *map(str, descriptors), *sys.path]
    exec(launch.DRIVER_PROGRAM, {"__name__": "__main__"})
