"""The first stages: which samples a step takes, and for remote data, reading them ahead of the decoder."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from shardwright.reader.order.steps import LoaderStep
from shardwright.reader.run.schedulers import StepScheduler
from shardwright.reader.settings import LoaderSettings

_READ_BYTES = 8 << 20  # A remote read is of about this much, or of one window.
_MOST_SAMPLES_IN_A_READ = 4096
_LARGEST_WINDOW_BYTES = 512 << 20  # A larger window is fetched a part at a time.
_READS_AT_ONCE = 4
_LARGE_READS_AT_ONCE = 2


@dataclass(slots=True)
class StepSamples:
    """The samples of one step. Each list has an entry for every sample, padding included."""

    step: LoaderStep
    positions: list[int]
    indices: list[int]
    seeds: list[int]
    already_read: list[Any] | None = None  # What `LoaderData.read` gave, if it was called ahead.


class _WantedSample(NamedTuple):
    read: tuple[int, int]  # The epoch, and the number within it of the read that fetches the sample.
    sample_index: int


def choose_samples(settings: LoaderSettings, step: LoaderStep) -> StepSamples:
    # Padding repeats real samples, which any map or model can take.
    positions = list(step.positions_to_read)
    indices = settings.order.indices(step.positions_to_read)
    if settings.plan.remainder == "pad" and settings.plan.batch_size:
        positions = _repeated_to_length(positions, settings.plan.batch_size)
        indices = _repeated_to_length(indices, settings.plan.batch_size)
    seeds = [0] * len(indices)
    if settings.random_verbs:
        seeds = settings.order.sample_seeds(positions, indices, settings.random_draw)
    return StepSamples(step, positions, indices, seeds)


def read_ahead(
    settings: LoaderSettings, steps: Iterator[StepSamples], scheduler: StepScheduler
) -> Iterator[StepSamples]:
    """The steps with their samples read. Reads follow the shuffle's windows, whatever the batches are."""
    positions_per_read, reads_at_once = _plan_reads(settings)
    steps, steps_ahead = itertools.tee(steps)
    reads = _indices_by_read(steps_ahead, settings.order.size, positions_per_read)
    raw_samples = itertools.chain.from_iterable(scheduler.map_steps(settings.data.read, reads, reads_at_once))
    for samples in steps:
        yield replace(samples, already_read=list(itertools.islice(raw_samples, len(samples.indices))))


def _plan_reads(settings: LoaderSettings) -> tuple[int, int]:
    """How many positions of the order one read covers, and how many reads are made at once."""
    world_size = settings.plan.world_size
    bytes_per_position = settings.data.remote_sample_bytes / world_size  # This rank reads only its part.
    positions = min(int(_READ_BYTES / bytes_per_position), _MOST_SAMPLES_IN_A_READ * world_size)
    positions = max(1, positions)

    if settings.order.run:
        whole_steps = math.ceil(positions / settings.plan.samples_per_step)  # So that no read cuts a run.
        return whole_steps * settings.plan.samples_per_step, _READS_AT_ONCE
    window = settings.order.window
    if not window or min(window, settings.order.size) * bytes_per_position > _LARGEST_WINDOW_BYTES:
        return positions, _READS_AT_ONCE
    # A window's samples lie side by side in their shard, so whole windows take the fewest requests.
    if window > positions:
        return window, _LARGE_READS_AT_ONCE
    return positions - positions % window, _READS_AT_ONCE


def _indices_by_read(
    steps: Iterator[StepSamples], epoch_size: int, positions_per_read: int
) -> Iterator[list[int]]:
    def wanted_samples() -> Iterator[_WantedSample]:
        for samples in steps:
            for position, index in zip(samples.positions, samples.indices):
                epoch, offset = divmod(position, epoch_size)
                yield _WantedSample((epoch, offset // positions_per_read), index)

    for _, group in itertools.groupby(wanted_samples(), key=lambda wanted: wanted.read):
        yield [wanted.sample_index for wanted in group]


def _repeated_to_length(values: list[int], length: int) -> list[int]:
    return list(itertools.islice(itertools.cycle(values), length))
