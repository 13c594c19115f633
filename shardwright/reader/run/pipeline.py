"""Running a loader: steps in, samples or batches out.

choose samples → read (ahead, if remote) → decode → sample maps → collate → batch maps → prefetch

`_connect_stages` has the part from the decode to the last map, for both `run` and `compute`.
"""

import contextlib
import functools
import math
import os
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from shardwright.errors import ShardwrightError, UsageError
from shardwright.reader.data import structure
from shardwright.reader.data.fields import text_list_names
from shardwright.reader.order.steps import LoaderStep
from shardwright.reader.run.memory import empty_batch
from shardwright.reader.run.reading import StepSamples, choose_samples, read_ahead
from shardwright.reader.run.schedulers import InlineScheduler, StepScheduler, ThreadScheduler
from shardwright.reader.run.stages import LoaderStage
from shardwright.reader.settings import LoaderSettings


class StepResult(NamedTuple):
    samples: StepSamples
    value: Any  # A sample or a batch, as the stages so far have left it.

    @property
    def next_position(self) -> int:
        return self.samples.step.next_position


def run(
    settings: LoaderSettings, steps: Iterable[LoaderStep], workers: int | None = None
) -> Generator[StepResult, None, None]:
    """The result of each step, made on threads. Closing the generator ends every thread."""
    with contextlib.closing(ThreadScheduler()) as scheduler:
        chosen: Iterator[StepSamples] = (choose_samples(settings, step) for step in steps)
        if settings.data.remote_sample_bytes:
            chosen = read_ahead(settings, chosen, scheduler)
        results = _connect_stages(settings, chosen, scheduler, workers or settings.threads)
        if settings.prefetch:
            results = scheduler.prefetch(results, settings.prefetch)
        owner_pid = os.getpid()
        for result in results:
            yield result
            if os.getpid() != owner_pid:
                raise UsageError(
                    "this pass began before a fork, and its threads are in the parent. Start another."
                )


def compute(settings: LoaderSettings, step: LoaderStep) -> Any:
    """The value of one step, made on the caller's thread."""
    [result] = _connect_stages(settings, [choose_samples(settings, step)], InlineScheduler(), workers=1)
    return result.value


def _connect_stages(
    settings: LoaderSettings, steps: Iterable[StepSamples], scheduler: StepScheduler, workers: int
) -> Iterator[StepResult]:
    if settings.plan.batch_size is None:
        results = scheduler.map_steps(functools.partial(_make_sample, settings), steps, workers)
        later_stages = settings.sample_stages
    else:
        maker = _BatchMaker(settings, scheduler, workers)
        results = scheduler.map_steps(maker.make, steps, maker.batches_at_once(settings.plan.batch_size))
        later_stages = settings.batch_stages
    for stage in later_stages:
        apply_stage = functools.partial(_apply_to_step, settings, stage)
        results = scheduler.map_steps(apply_stage, results, stage.workers or workers)
    return results


def _make_sample(settings: LoaderSettings, samples: StepSamples) -> StepResult:
    raws = samples.already_read or settings.data.read(samples.indices)
    samples.already_read = None  # So that steps which wait in a queue do not hold the bytes too.
    [sample] = settings.data.decode(raws, settings.view_verbs, samples.seeds, [None])
    return StepResult(samples, sample)


class _BatchMaker:
    """Decodes a step's samples, takes them through the sample stages, and collates them."""

    def __init__(self, settings: LoaderSettings, scheduler: StepScheduler, workers: int) -> None:
        self._settings = settings
        self._workers = workers
        self._stage_workers = [stage.workers or workers for stage in settings.sample_stages]
        self._decode_mapper = scheduler.sample_mapper(workers)
        self._stage_mappers = [scheduler.sample_mapper(count) for count in self._stage_workers]

    def batches_at_once(self, batch_size: int) -> int:
        """Under prefetch, batches overlap, so that no thread idles at the end of one."""
        # A map with one worker is promised its samples in order, which rules that out.
        needs_order = any(stage.workers == 1 for stage in self._settings.sample_stages)
        if needs_order or not self._settings.prefetch:
            return 1
        most_workers = max([self._workers, *self._stage_workers])
        return math.ceil(most_workers / batch_size) + 1

    def make(self, samples: StepSamples) -> StepResult:
        settings = self._settings
        batch = None
        if not settings.view_verbs and not settings.sample_stages:
            batch = settings.data.read_batch(samples.indices)
        if batch is None:
            batch = self._make_sample_by_sample(samples)
        if settings.plan.remainder == "pad":
            is_real = np.arange(len(samples.indices)) < len(samples.step.positions)
            batch = structure.with_mask(batch, is_real)
        samples.already_read = None  # So that steps which wait in a queue do not hold the bytes too.
        return StepResult(samples, batch)

    def _make_sample_by_sample(self, samples: StepSamples) -> Any:
        settings = self._settings
        has_objects = settings.data.has_objects
        if not settings.sample_stages and settings.stacks_samples:
            shape_hw = settings.decoded_shape_hw
            images = empty_batch((len(samples.indices), *shape_hw, 3), np.uint8) if shape_hw else None
            return structure.collate(self._decode(samples, images), images, has_objects)

        values = self._decode(samples, images=None)
        for stage, mapper in zip(settings.sample_stages, self._stage_mappers):
            apply_stage = functools.partial(self._apply_to_sample, stage, samples, values)
            values = list(mapper(apply_stage, range(len(values))))
        if text_lists := text_list_names(settings.data.field_columns):
            values = [structure.with_text_lists(value, text_lists) for value in values]
        return structure.collate(values, has_objects=has_objects) if settings.stacks_samples else values

    def _decode(self, samples: StepSamples, images: np.ndarray | None) -> list[Any]:
        """Each sample. Their images are decoded straight into `images`, if that is given."""
        data = self._settings.data
        verbs = self._settings.view_verbs

        def decode_part(part: slice) -> list[Any]:
            raws = samples.already_read[part] if samples.already_read else data.read(samples.indices[part])
            outs = [None] * len(raws) if images is None else list(images[part])
            return data.decode(raws, verbs, samples.seeds[part], outs)

        count = len(samples.indices)
        # A thread that is done early takes a second part: of the next batch, if that has begun.
        parts_each = 1 if self._workers == 1 or self.batches_at_once(count) > 1 else 2
        part_size = math.ceil(count / (parts_each * self._workers))
        parts = [slice(start, start + part_size) for start in range(0, count, part_size)]
        return [sample for part in self._decode_mapper(decode_part, parts) for sample in part]

    def _apply_to_sample(self, stage: LoaderStage, samples: StepSamples, values: list[Any], slot: int) -> Any:
        try:
            return stage(values[slot], samples.seeds[slot])
        except Exception as error:
            _name_the_sample(error, self._settings, samples.indices[slot], is_batch=False)
            raise


def _apply_to_step(settings: LoaderSettings, stage: LoaderStage, result: StepResult) -> StepResult:
    """Take a step's whole value through a stage. A batch has the seed of its first sample."""
    samples = result.samples
    try:
        return StepResult(samples, stage(result.value, samples.seeds[0]))
    except Exception as error:
        _name_the_sample(error, settings, samples.indices[0], is_batch=settings.plan.batch_size is not None)
        raise


def _name_the_sample(error: Exception, settings: LoaderSettings, index: int, is_batch: bool) -> None:
    with contextlib.suppress(ShardwrightError):  # A failure to find the name must not hide the error.
        name = settings.data.describe(index)
        error.add_note(f"Raised on the batch that starts with {name}." if is_batch else f"Raised on {name}.")
