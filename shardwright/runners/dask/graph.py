"""Stages as Dask bags. A bag's items are blocks of elements."""

import operator
import re

import cloudpickle
import dask
import dask.bag
from dask.bag import Bag
from dask.bag.core import groupby_tasks
from dask.delayed import Delayed
from dask.graph_manipulation import wait_on

from shardwright.runners.dask.blocks import METRICS, of_output, without_keys
from shardwright.runners.dask.tasks import DaskRun, StageTask, run_stage
from shardwright.runners.stages.stage import Link, Move, Stage

# Dask shuffles more partitions than this in rounds, so that its tasks do not grow with their square.
_MOST_PARTITIONS_IN_ONE_ROUND = 16


def make_graph(stages: list[Stage], run: DaskRun, with_metrics: bool) -> list[Delayed]:
    """The tasks that nothing reads. Computing them runs every stage, and gives blocks of metrics."""
    results: list[Bag] = []

    def read(link: Link) -> Bag:
        return results[link.stage].map_partitions(of_output, link.output)

    for position, stage in enumerate(stages):
        name = _task_name(position, stage)
        sources = _moved([read(link) for link in stage.sources], stage.move, run.num_partitions)
        width = max((source.npartitions for source in sources), default=1)
        side_inputs = [_whole([read(link) for link in links]) for links in stage.side_inputs]
        task = StageTask(run, name, cloudpickle.dumps(stage), len(sources))
        results.append(
            dask.bag.map_partitions(
                run_stage,
                dask.bag.range(width, npartitions=width),
                dask.delayed(task, traverse=False),
                *(_widened(source, width) for source in sources),
                *side_inputs,
                token=name,
            )
        )
    last_bags = [bag for bag, stage in zip(results, stages) if not stage.outputs]
    if with_metrics:
        last_bags += [read(Link(position, METRICS)) for position, stage in enumerate(stages) if stage.outputs]
    return [task for bag in last_bags for task in bag.to_delayed(optimize_graph=False)]


def _task_name(position: int, stage: Stage) -> str:
    """Such as `PrepareImages_7`. Dask's dashboard shows it, and Dask learns how long such tasks take."""
    first_word, *_ = re.findall(r"[A-Za-z]+", stage.name) or ["step"]
    return f"{first_word}_{position}"


def _moved(sources: list[Bag], move: Move, num_partitions: int) -> list[Bag]:
    if move is Move.STAY:
        return sources
    if move is Move.GATHER:
        return [_gathered(sources)]
    return [_shuffled(source, num_partitions) for source in sources]


def _gathered(bags: list[Bag]) -> Bag:
    return dask.bag.concat(bags).repartition(npartitions=1)


def _shuffled(blocks: Bag, num_partitions: int) -> Bag:
    # `Bag.groupby` is this, but hashes its keys, which would leave a third of the partitions empty.
    groups = groupby_tasks(
        _widened(blocks, num_partitions),
        operator.attrgetter("partition"),
        hash=int,
        max_branch=_MOST_PARTITIONS_IN_ONE_ROUND,
    )
    # Else a worker may start a long task before its last short ones of the shuffle, for which another idles.
    return wait_on(groups.map_partitions(without_keys), split_every=False)


def _widened(bag: Bag, width: int) -> Bag:
    """With empty partitions added, up to `width`."""
    if bag.npartitions >= width:
        return bag
    return dask.bag.concat([bag, *[dask.bag.from_sequence([])] * (width - bag.npartitions)])


def _whole(bags: list[Bag]) -> Delayed:
    [whole] = _gathered(bags).to_delayed(optimize_graph=False)
    return whole
