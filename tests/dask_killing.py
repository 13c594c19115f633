"""Dask workers that get `kill -9` once in each stage of a pipeline, and once just after it.

Run it with a scheduler's address to keep two workers going. Give it to that scheduler as `--preload`.
Each kill leaves a file in the current folder, `in STAGE` or `after STAGE`.
"""

import asyncio
import contextlib
import os
import re
import signal
import sys

import distributed
from distributed.diagnostics.plugin import SchedulerPlugin

_STAGE_TASK = re.compile(r"[A-Z][A-Za-z]*_\d+")


def kill_once(pid, moment):
    with contextlib.suppress(FileExistsError, ProcessLookupError), open(moment, "x"):
        os.kill(pid, signal.SIGKILL)


def stage_of(key):
    name = key[0] if isinstance(key, tuple) else key
    match = _STAGE_TASK.match(name)
    return match and match[0]


class KillAfterEachStage(SchedulerPlugin):
    """It kills the worker that holds the stage's last result, before any other can have a copy."""

    def __init__(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *arguments, **details):
        if finish == "memory" and stage_of(key):
            task = self.scheduler.tasks[key]
            states = task.group.states
            if not any(states[state] for state in ("waiting", "queued", "processing", "no-worker")):
                kill_once(int(next(iter(task.who_has)).name), f"after {stage_of(key)}")


def dask_setup(scheduler):
    scheduler.allowed_failures = 1000  # Dask gives up on a task that has seen a few workers die.
    scheduler.add_plugin(KillAfterEachStage(scheduler))


async def work(address):
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    worker = distributed.Worker(
        address, nthreads=1, name=str(os.getpid()), local_directory=".", **on_loopback
    )
    async with worker:
        await worker.finished()


def main(address):
    # Loaded before the fork, so that a new worker costs no import.
    import shardwright.pipelines.graph  # noqa: F401
    from shardwright.runners.stages.stage import Stage

    run = Stage.run

    def run_and_die(*arguments):
        """The worst moment: the task has written its packs or shards, and has told no one."""
        result = run(*arguments)
        kill_once(os.getpid(), f"in {stage_of(distributed.get_worker().get_current_task())}")
        return result

    def start_worker():
        if os.fork() == 0:
            asyncio.run(work(address))
            os._exit(0)

    Stage.run = run_and_die
    start_worker()
    while True:
        start_worker()
        os.wait()


if __name__ == "__main__":
    main(sys.argv[1])
