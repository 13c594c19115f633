"""Runs a pipeline's stages, one after another, on workers that are forked from the driver.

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
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, NoReturn

import cloudpickle
import zstandard

from shardwright.errors import ShardwrightError
from shardwright.runners.failures import describe_exit, error_from_traceback, lost_process_error
from shardwright.runners.stages.stage import IMPULSE, KEY_CODER, Link, Move, Stage


class _Packed(NamedTuple):
    """An element that a stage gave out."""

    output: int
    key: bytes  # Where it is on its way to a GroupByKey. `data` is then its value alone.
    data: bytes


class _Work(NamedTuple):
    """What a worker is given at a time: one element, one key's values, or all of a gathered collection."""

    key: bytes
    data: list[bytes]


class _NewPipeline(NamedTuple):
    pickled_stages: bytes


class _StartStage(NamedTuple):
    position: int
    side_inputs: list[list[bytes]]


_WANTS_WORK = "wants work"
_STAGE_ENDED = "stage ended"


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

        waiting: defaultdict[Link, list[_Packed]] = defaultdict(list)
        readers_left = Counter(link for stage in stages for link in _links_read_by(stage))

        def take(links: list[Link]) -> list[_Packed]:
            taken = []
            for link in links:
                taken += waiting[link]
                readers_left[link] -= 1
                if not readers_left[link]:
                    del waiting[link]
            return taken

        for position, stage in enumerate(stages):
            side_inputs = [[packed.data for packed in take(links)] for links in stage.side_inputs]
            work = _as_work(take(stage.sources), stage)
            for packed in self._run_stage(_StartStage(position, side_inputs), work):
                waiting[Link(position, packed.output)].append(packed)

    def stop(self) -> None:
        for process in self._processes.values():
            process.kill()
        for process in self._processes.values():
            process.join()

    def _run_stage(self, start: _StartStage, work: deque[_Work]) -> Iterator[_Packed]:
        workers = list(self._processes)
        busy = set(workers[: len(work)])
        for worker in busy:
            self._send(worker, start)
        while busy:
            ready = wait(workers)  # An idle worker is ready only if it has died.
            for worker in filter(ready.__contains__, workers):
                message = self._receive(worker)
                if message == _WANTS_WORK:
                    self._send(worker, work.popleft() if work else None)
                elif message == _STAGE_ENDED:
                    busy.remove(worker)
                elif isinstance(message, ShardwrightError):
                    raise message
                else:
                    yield message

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


def _links_read_by(stage: Stage) -> list[Link]:
    return [link for links in (stage.sources, *stage.side_inputs) for link in links]


def _as_work(elements: list[_Packed], stage: Stage) -> deque[_Work]:
    if not stage.sources:
        return deque([_Work(b"", [_pack(IMPULSE)])])
    if stage.move is Move.GROUP:
        by_key = defaultdict(list)
        for packed in elements:
            by_key[packed.key].append(packed.data)
        return deque(_Work(key, values) for key, values in by_key.items())
    if stage.move is Move.GATHER and elements:
        return deque([_Work(b"", [packed.data for packed in elements])])
    return deque(_Work(b"", [packed.data]) for packed in elements)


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
                case _StartStage(position, side_inputs):
                    _work_on(stages[position], side_inputs, driver)
        except BaseException:
            traceback.print_exc()
            driver.send(error_from_traceback(traceback.format_exc()))


def _end_with_the_driver() -> NoReturn:
    """Even in the middle of an element."""
    driver = multiprocessing.parent_process()
    assert driver is not None
    driver.join()
    os._exit(0)


def _work_on(stage: Stage, side_inputs: list[list[bytes]], driver: Connection) -> None:
    def elements() -> Iterator[Any]:
        while True:
            driver.send(_WANTS_WORK)
            work = driver.recv()
            if work is None:
                return
            if stage.move is Move.GROUP:
                yield KEY_CODER.decode(work.key), list(map(_unpack, work.data))
            else:
                yield from map(_unpack, work.data)

    def give_out(output: int, element: Any) -> None:
        if stage.outputs[output].move is Move.GROUP:
            key, value = element
            driver.send(_Packed(output, KEY_CODER.encode(key), _pack(value)))
        else:
            driver.send(_Packed(output, b"", _pack(element)))

    receivers = [functools.partial(give_out, output) for output in range(len(stage.outputs))]
    stage.run(elements(), [list(map(_unpack, side)) for side in side_inputs], receivers)
    driver.send(_STAGE_ENDED)
