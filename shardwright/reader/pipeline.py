"""Running a chain: steps in, samples or batches out.

steps → read (ahead, if remote) → decode → sample maps → collate → batch maps → prefetch
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.reader import structure, threads
from shardwright.reader.arrays import Arrays
from shardwright.reader.chain import Chain, Stage
from shardwright.reader.plan import Step

Mapper = Callable[[Callable[..., Any], Iterable[Any]], Iterable[Any]]

_READ_BYTES = 8 << 20  # A remote read is of about this much, or of one window.
_READ_SAMPLES = 4096
_LARGEST_WINDOW = 512 << 20  # A window of more bytes than this is fetched a part at a time.


class Work(NamedTuple):
    """One step on its way through the pipeline."""

    step: Step
    positions: list[int]  # With padding.
    indices: list[int]
    keys: list[int]
    records: list[Any] | None = None
    value: Any = None


def run(
    chain: Chain, steps: Iterator[Step], workers: int | None = None
) -> Generator[tuple[Any, int], None, None]:
    """The value of each step, and the position after it. Closing the generator ends every thread."""
    workers = workers or chain.threads
    with contextlib.ExitStack() as stack:
        pools = []

        def owned(generator: Generator[Work, None, None]) -> Iterator[Work]:
            return stack.enter_context(contextlib.closing(generator))

        def mapper(count: int) -> Mapper:
            pools.append(stack.enter_context(threads.pool(count)))
            return pools[-1].map

        works: Iterator[Work] = (_work(chain, step) for step in steps)
        if chain.source.remote_bytes:
            works = owned(_read_ahead(chain, works))

        if chain.plan.batch is None:
            works = owned(threads.ordered(functools.partial(_sample, chain), works, workers))
            stages = chain.sample_stages
        else:
            counts = [stage.workers or workers for stage in chain.sample_stages]
            make = functools.partial(_batch, chain, workers, mapper(workers), [*map(mapper, counts)])
            # Under prefetch, batches overlap, so that no thread idles at the end of one.
            # A map with one worker is promised its samples in order, which rules that out.
            overlap = chain.prefetch and all(stage.workers != 1 for stage in chain.sample_stages)
            at_once = 1 + -(-max([workers, *counts]) // chain.plan.batch) if overlap else 1
            works = owned(threads.ordered(make, works, at_once))
            stages = chain.batch_stages

        for stage in stages:
            works = owned(
                threads.ordered(functools.partial(_staged, chain, stage), works, stage.workers or workers)
            )
        if chain.prefetch:
            works = owned(threads.prefetched(works, chain.prefetch))
        for pool in pools:  # These run first on the way out, so that nothing waits for unwanted work.
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        for work in works:
            yield work.value, work.step.after


def compute(chain: Chain, step: Step) -> Any:
    """The value of one step, on the caller's thread."""
    work = _work(chain, step)
    if chain.plan.batch is None:
        work, stages = _sample(chain, work), chain.sample_stages
    else:
        work, stages = _batch(chain, 1, _each, [_each] * len(chain.sample_stages), work), chain.batch_stages
    for stage in stages:
        work = _staged(chain, stage, work)
    return work.value


def _each(function: Callable[..., Any], items: Iterable[Any]) -> list[Any]:
    # Not `map`, whose consumer would take a StopIteration from the function for the end.
    return [function(item) for item in items]


def _work(chain: Chain, step: Step) -> Work:
    # Padding repeats real samples, which any map or model can take.
    real = step.positions or range(step.after - 1, step.after)
    positions, indices = list(real), chain.order.indices(real)
    if chain.plan.remainder == "pad" and chain.plan.batch:
        positions, indices = (
            list(itertools.islice(itertools.cycle(values), chain.plan.batch))
            for values in (positions, indices)
        )
    keys = chain.order.keys(positions, indices) if chain.salts else [0] * len(indices)
    return Work(step, positions, indices, keys)


def _read_ahead(chain: Chain, works: Iterator[Work]) -> Generator[Work, None, None]:
    """Fetch whole windows, whatever the batch: a window's samples lie side by side in their shard."""
    order, mean = chain.order, chain.source.remote_bytes / chain.plan.world_size
    span = max(1, min(int(_READ_BYTES / mean), _READ_SAMPLES * chain.plan.world_size))
    at_once = 4
    if order.window and min(order.window, order.size) * mean <= _LARGEST_WINDOW:
        at_once = 4 if order.window <= span else 2
        span = order.window * max(1, span // order.window)

    def stretch(pair: tuple[int, int]) -> tuple[int, int]:
        epoch, place = divmod(pair[0], order.size)
        return epoch, place // span

    works, ahead = itertools.tee(works)
    pairs = (pair for work in ahead for pair in zip(work.positions, work.indices))
    reads = ([index for _, index in group] for _, group in itertools.groupby(pairs, stretch))
    with contextlib.closing(threads.ordered(chain.source.read, reads, at_once)) as fetched:
        records = itertools.chain.from_iterable(fetched)
        for work in works:
            yield work._replace(records=list(itertools.islice(records, len(work.indices))))


def _decode(chain: Chain, work: Work, images: np.ndarray | None, part: slice) -> list[Any]:
    source, indices = chain.source, work.indices[part]
    records = source.read(indices) if work.records is None else work.records[part]
    outs = [None] * len(indices) if images is None else images[part]
    jobs = zip(records, work.keys[part], outs)
    return [source.sample(record, chain.geometry, key, out) for record, key, out in jobs]


def _sample(chain: Chain, work: Work) -> Work:
    return work._replace(records=None, value=_decode(chain, work, None, slice(1))[0])


def _batch(chain: Chain, workers: int, decoder: Mapper, mappers: list[Mapper], work: Work) -> Work:
    source, size = chain.source, len(work.indices)
    if isinstance(source, Arrays) and source.stacks and not (chain.geometry or chain.sample_stages):
        batch = source.batch(work.indices)
    else:
        shape = None if chain.sample_stages else chain.image_shape
        images = np.empty((size, *shape, 3), np.uint8) if shape else None
        length = -(-size // (1 if workers == 1 else 2 * workers))
        parts = [slice(start, start + length) for start in range(0, size, length)]
        decoded = decoder(functools.partial(_decode, chain, work, images), parts)
        samples = [sample for part in decoded for sample in part]
        for stage, mapper in zip(chain.sample_stages, mappers):
            samples = list(mapper(functools.partial(_call, chain, stage, work), enumerate(samples)))
        batch = structure.collate(samples, images)
    if chain.plan.remainder == "pad":
        batch = structure.with_mask(batch, np.arange(size) < len(work.step.positions))
    return work._replace(records=None, value=batch)


def _staged(chain: Chain, stage: Stage, work: Work) -> Work:
    return work._replace(value=_call(chain, stage, work, (0, work.value)))


def _call(chain: Chain, stage: Stage, work: Work, item: tuple[int, Any]) -> Any:
    slot, value = item
    try:
        return stage(value, work.keys[slot])
    except Exception as error:
        where = "the batch that starts with " if any(stage is other for other in chain.batch_stages) else ""
        with contextlib.suppress(ShardwrightError):
            error.add_note(f"Raised on {where}{chain.source.describe(work.indices[slot])}.")
        raise
