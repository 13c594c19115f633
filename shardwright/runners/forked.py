"""Runs a pipeline's stages on workers that are forked from the driver.

Beam's own workers each import Beam anew, get a fixed share of each stage, and pickle every element after
every step: see benchmarks/local_runner.py. Here a free worker asks for the next element. Between stages,
elements wait in the driver, compressed, until their last reader has them.
"""

import functools
import multiprocessing
import os
import pickle
import threading
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, NoReturn

import cloudpickle
import zstandard

from shardwright.errors import ShardwrightError
from shardwright.runners.failures import describe_exit, error_from_traceback, lost_process_error
from shardwright.runners.schedule import BundleStart, Schedule, StageWork
from shardwright.runners.stages.stage import IMPULSE, KEY_CODER, Link, Move, Stage


class _Packed(NamedTuple):
    """An element that a stage gave out."""

    output: int
    key: bytes  # Where it is on its way to a GroupByKey. `data` is then its value alone.
    data: bytes


class _NewPipeline(NamedTuple):
    pickled_stages: bytes


_WANTS_WORK = "wants work"
_BUNDLE_ENDED = "bundle ended"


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

    def run(self, stages: list[Stage]) -> None:
        """Raises a worker's error as soon as there is one."""
        new_pipeline = _NewPipeline(cloudpickle.dumps(stages))
        for worker in self._processes:
            self._send(worker, new_pipeline)

        schedule = Schedule(stages, _pack(IMPULSE))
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
                if isinstance(message, ShardwrightError):
                    raise message
                if message == _WANTS_WORK:
                    self._send(worker, schedule.next_work(stage_of[worker]))
                elif message == _BUNDLE_ENDED:
                    schedule.end_bundle(stage_of.pop(worker))
                else:
                    schedule.add(Link(stage_of[worker], message.output), message.key, message.data)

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
            return worker.recv()
        except (EOFError, OSError):
            raise self._lost(worker) from None

    def _lost(self, worker: Connection) -> ShardwrightError:
        process = self._processes[worker]
        process.join()
        return lost_process_error(f"a worker {describe_exit(process.exitcode or 0)}")


def _pack(element: Any) -> bytes:
    return zstandard.compress(pickle.dumps(element, protocol=5), level=1)


def _unpack(data: bytes) -> Any:
    return pickle.loads(zstandard.decompress(data))


def _worker_main(driver: Connection) -> NoReturn:
    threading.Thread(target=_end_with_the_driver, daemon=True).start()
    stages: list[Stage] = []
    while True:
        try:
            match driver.recv():
                case _NewPipeline(pickled_stages):
                    stages = pickle.loads(pickled_stages)
                case BundleStart() as start:
                    _work_on(stages[start.position], start, driver)
        except BaseException:
            traceback.print_exc()
            driver.send(error_from_traceback(traceback.format_exc()))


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
                yield KEY_CODER.decode(work.key), list(map(_unpack, work.data))
            else:
                yield from map(_unpack, work.data)
            driver.send(_WANTS_WORK)
            work = driver.recv()

    def give_out(output: int, element: Any) -> None:
        if stage.outputs[output].move is Move.GROUP:
            key, value = element
            driver.send(_Packed(output, KEY_CODER.encode(key), _pack(value)))
        else:
            driver.send(_Packed(output, b"", _pack(element)))

    receivers = [functools.partial(give_out, output) for output in range(len(stage.outputs))]
    stage.run(elements(), [list(map(_unpack, side)) for side in start.side_inputs], receivers)
    driver.send(_BUNDLE_ENDED)
