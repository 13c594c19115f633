"""The driver process: loads Beam, checks its options, and runs each job that the launcher sends."""

import contextlib
import gc
import json
import logging
import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from importlib import import_module

from shardwright.job import Job
from shardwright.runners.beam_startup import load_beam
from shardwright.runners.events import Events
from shardwright.runners.options import DATAFLOW, LOCAL, Runner


def _serve(runner: Runner, graph: str, events: Events, last_acts: list[Callable[[], object]]) -> None:
    from shardwright.runners import beam_options, cluster, local

    module, _, function = graph.partition(":")
    wire = getattr(import_module(module), function)
    beam_options.check(runner)
    gc.freeze()  # No collection looks at the libraries again, so forked workers keep sharing their pages.
    gc.set_threshold(50_000, 20, 100)
    gc.enable()
    if runner.name == LOCAL:
        last_acts.append(local.start_workers(runner, events))
    jobs: queue.Queue[Job] = queue.Queue()
    threading.Thread(target=_follow_launcher, args=(jobs, last_acts), daemon=True).start()
    events.send(ready=True)
    while True:
        job = jobs.get()
        if runner.name == LOCAL:
            ran = local.run(wire, job, runner)
        elif runner.name == DATAFLOW:
            ran = import_module("shardwright.runners.dataflow").run(wire, job, runner, events)
        else:
            ran = cluster.run(wire, job, runner, last_acts)
        events.send(ran=ran)


def _follow_launcher(jobs: "queue.Queue[Job]", last_acts: list[Callable[[], object]]) -> None:
    with contextlib.suppress(Exception):
        for line in sys.stdin:
            jobs.put(pickle.loads(bytes.fromhex(line)))
    _leave(last_acts)


def _leave(last_acts: list[Callable[[], object]]) -> None:
    for act in reversed(last_acts):
        with contextlib.suppress(Exception):
            act()
    os._exit(0)  # Beam's threads would keep the process alive.


def main() -> None:
    runner, graph = Runner(**json.loads(sys.argv[2])), sys.argv[3]
    logging.basicConfig(level=logging.INFO if runner.verbose else logging.ERROR)
    gc.disable()
    load_beam(local=runner.name == LOCAL)
    events = Events()
    last_acts: list[Callable[[], object]] = []
    try:
        _serve(runner, graph, events, last_acts)
    except BaseException as error:
        traceback.print_exc()
        with contextlib.suppress(OSError):
            events.fail(error)
        _leave(last_acts)
