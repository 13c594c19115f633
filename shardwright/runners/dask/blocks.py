"""Elements as they travel between tasks: pickled and compressed, so that a waiting partition is small."""

import io
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cloudpickle
import zstandard

_BLOCK_BYTES = 256 << 10

METRICS = -1
"""Stands for an output, whose one element is a task's metrics. So they count once, however often it runs."""


class Block(NamedTuple):
    output: int  # Which of its stage's outputs it belongs to.
    partition: int  # Where a shuffle is to take it.
    data: bytes


class BlockWriter:
    """Gathers the elements of one of a stage's outputs."""

    def __init__(self, output: int) -> None:
        self._output = output
        self._unfinished: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._blocks: list[Block] = []

    def add(self, element: Any, partition: int) -> None:
        self._unfinished[partition] += cloudpickle.dumps(element)
        if len(self._unfinished[partition]) >= _BLOCK_BYTES:
            self._finish_block(partition)

    def finish(self) -> list[Block]:
        for partition in list(self._unfinished):
            self._finish_block(partition)
        return self._blocks

    def _finish_block(self, partition: int) -> None:
        data = zstandard.compress(self._unfinished.pop(partition), level=1)
        self._blocks.append(Block(self._output, partition, data))


def read_elements(blocks: Iterable[Block]) -> Iterator[Any]:
    for block in blocks:
        pickles = zstandard.decompress(block.data)
        stream = io.BytesIO(pickles)
        while stream.tell() < len(pickles):
            yield pickle.load(stream)


def of_output(blocks: Iterable[Block], output: int) -> list[Block]:
    return [block for block in blocks if block.output == output]


def without_keys(groups: Iterable[tuple[int, list[Block]]]) -> list[Block]:
    return [block for _, blocks in groups for block in blocks]
