"""A stage over one of Dask's partitions: blocks in, and blocks out that know where they are to go."""

import itertools
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cloudpickle

from shardwright.runners.dask.blocks import METRICS, Block, BlockWriter, read_elements
from shardwright.runners.stages.stage import IMPULSE, Move, Stage, as_group, encode_key


def run_partition(
    stage: Stage,
    blocks: list[Block],
    side_blocks: Sequence[list[Block]],
    partition: int,
    num_partitions: int,
    before_element: Callable[[], None],
) -> list[Block]:
    elements: Iterable[Any] = read_elements(blocks) if stage.sources else [IMPULSE]
    if stage.move is Move.GROUP:
        elements = _grouped(elements)
    writers = [BlockWriter(number) for number in range(len(stage.outputs))]
    routers = [
        _router(output.move, writer, partition, num_partitions)
        for output, writer in zip(stage.outputs, writers)
    ]
    metrics = stage.run(
        elements, [list(read_elements(side)) for side in side_blocks], routers, before_element
    )
    if metrics:
        writers.append(BlockWriter(METRICS))
        writers[-1].add(metrics, partition)
    return [block for writer in writers for block in writer.finish()]


def _router(move: Move, writer: BlockWriter, partition: int, num_partitions: int) -> Callable[[Any], None]:
    # Each partition starts its turns elsewhere, or the first would get an element from all of them.
    turns = itertools.count(partition)

    def route(element: Any) -> None:
        if move is Move.GROUP:
            key, _ = element
            encoded_key = encode_key(key)
            # Buckets and shards are numbered, so their own numbers share them out evenly.
            number = key if isinstance(key, int) else zlib.crc32(encoded_key)
            writer.add((encoded_key, cloudpickle.dumps(element)), number % num_partitions)
        else:
            writer.add(element, next(turns) % num_partitions if move is Move.SPREAD else 0)

    return route


def _grouped(pairs: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[Any, list[Any]]]:
    """Only one key's values are unpickled at a time."""
    groups = defaultdict(list)
    for encoded_key, pickled_pair in pairs:
        groups[encoded_key].append(pickled_pair)
    for encoded_key in list(groups):
        yield as_group(map(pickle.loads, groups.pop(encoded_key)))
