"""Runs a pipeline's stages on workers that are forked from the driver.

Beam's own workers each import Beam anew, get a fixed share of each stage, and pickle every element after
every step: see benchmarks/local_runner.py. Here a free worker asks for the next element. Between stages,
elements wait in the driver, compressed, until their last reader has them.
"""

import contextlib
import dataclasses
import functools
import io
import multiprocessing
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, NoReturn

import cloudpickle
import zstandard

from shardwright.errors import ShardwrightError, UsageError
from shardwright.runners.failures import describe_exit, lost_process_error
from shardwright.runners.local.schedule import BundleStart, Schedule, StageWork
from shardwright.runners.messages import PickledStages, WorkerFailure
from shardwright.runners.stages.metrics import MetricValues, add_metrics
from shardwright.runners.stages.stage import (
    IMPULSE,
    USE_BEAMS_RUNNER,
    Link,
    Move,
    Stage,
    as_group,
    encode_key,
)


class _Packed(NamedTuple):
    """An element that a stage gave out."""

    output: int
    key: bytes  # Where it is on its way to a GroupByKey.
    data: bytes


class _NewPipeline(NamedTuple):
    pickled_stages: bytes


class _BundleEnded(NamedTuple):
    metrics: MetricValues


_WANTS_WORK = "wants work"
_TEAR_DOWN = "tear down"
_TORN_DOWN = "torn down"


def pickle_stages(stages: list[Stage]) -> PickledStages:
    outline = [dataclasses.replace(stage, steps=[]) for stage in stages]
    return PickledStages(outline, cloudpickle.dumps(stages))


class ForkedWorkers:
    """The driver's side. Make it before any thread exists, since a fork keeps their locks and not them."""

    def __init__(self, count: int) -> None:
        self._processes: dict[Connection, BaseProcess] = {}
        for _ in range(count):
            to_worker, to_driver = Pipe()
            process = multiprocessing.get_context("fork").Process(target=_worker_main, args=(to_driver,))
            process.start()
            to_driver.close()
            self._processes[to_worker] = process

    def run(self, stages: PickledStages) -> MetricValues:
        """Raises a `WorkerFailure` as soon as there is one."""
        for worker in self._processes:
            self._send(worker, _NewPipeline(stages.data))
        metrics = self._follow(Schedule(stages.outline, _pack(IMPULSE)))
        for worker in self._processes:
            self._send(worker, _TEAR_DOWN)
        for worker in self._processes:
            self._receive(worker)
        return metrics

    def _follow(self, schedule: Schedule) -> MetricValues:
        metrics: MetricValues = {}
        workers = list(self._processes)
        stage_of: dict[Connection, int] = {}  # For each busy worker.
        while not schedule.has_ended:
            for worker in workers:
                if worker not in stage_of and (start := schedule.start_bundle()):
                    stage_of[worker] = start.position
                    self._send(worker, start)
            ready = wait(workers)  # An idle worker is ready only if it has died.
            for worker in filter(ready.__contains__, workers):
                message = self._receive(worker)
                if message == _WANTS_WORK:
                    self._send(worker, schedule.next_work(stage_of[worker]))
                elif isinstance(message, _BundleEnded):
                    add_metrics(metrics, message.metrics)
                    schedule.end_bundle(stage_of.pop(worker))
                else:
                    schedule.add(Link(stage_of[worker], message.output), message.key, message.data)
        return metrics

    def stop(self) -> None:
        for process in self._processes.values():
            process.kill()
        for process in self._processes.values():
            process.join()

    def _send(self, worker: Connection, message: object) -> None:
        try:
            worker.send(message)
        except OSError:
            raise self._lost(worker) from None

    def _receive(self, worker: Connection) -> Any:
        try:
            message = worker.recv()
        except (EOFError, OSError):
            raise self._lost(worker) from None
        if isinstance(message, WorkerFailure):
            raise message
        return message

    def _lost(self, worker: Connection) -> ShardwrightError:
        process = self._processes[worker]
        process.join()
        return lost_process_error(f"a worker {describe_exit(process.exitcode or 0)}")


def _pack(element: Any) -> bytes:
    # Its class may be one of the caller's script, which no worker can import.
    return zstandard.compress(cloudpickle.dumps(element, protocol=5), level=1)


def _unpack(data: bytes) -> Any:
    return pickle.loads(zstandard.decompress(data))


def _worker_main(driver: Connection) -> NoReturn:
    threading.Thread(target=_end_with_the_driver, daemon=True).start()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # A worker is ended with no chance to flush.
    stages: list[Stage] = []
    try:
        while True:
            message = driver.recv()
            if isinstance(message, _NewPipeline):
                stages = _load(message.pickled_stages)
            elif isinstance(message, BundleStart):
                _work_on(stages[message.position], message, driver)
            else:
                for stage in stages:
                    stage.tear_down()
                driver.send(_TORN_DOWN)
    except BaseException as error:
        failure = WorkerFailure(traceback.format_exc())
        with contextlib.suppress(Exception):
            failure.pickled_error = cloudpickle.dumps(error)
        for stage in stages:
            with contextlib.suppress(Exception):  # The first error is the one to tell.
                stage.tear_down()
        driver.send(failure)
    while True:  # The driver may be in the middle of sending, and reads the failure only afterwards.
        driver.recv_bytes()


def _load(pickled_stages: bytes) -> list[Stage]:
    try:
        stages: list[Stage] = pickle.loads(pickled_stages)
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"a worker cannot load the pipeline: {error}. Workers are new processes, so each module that "
            f"your steps come from must be a file on sys.path. Put it there, or {USE_BEAMS_RUNNER}."
        ) from error
    return stages


def _end_with_the_driver() -> NoReturn:
    """Even in the middle of an element."""
    driver = multiprocessing.parent_process()
    assert driver is not None
    driver.join()
    os._exit(0)


def _work_on(stage: Stage, start: BundleStart, driver: Connection) -> None:
    def elements() -> Iterator[Any]:
        work: StageWork | None = start.first_work
        while work:
            if stage.move is Move.GROUP:
                yield as_group(map(_unpack, work))
            else:
                yield from map(_unpack, work)
            driver.send(_WANTS_WORK)
            work = driver.recv()

    def give_out(output: int, element: Any) -> None:
        if stage.outputs[output].move is Move.GROUP:
            key, _ = element
            driver.send(_Packed(output, encode_key(key), _pack(element)))
        else:
            driver.send(_Packed(output, b"", _pack(element)))

    receivers = [functools.partial(give_out, output) for output in range(len(stage.outputs))]
    metrics = stage.run(elements(), [list(map(_unpack, side)) for side in start.side_inputs], receivers)
    driver.send(_BundleEnded(metrics))
