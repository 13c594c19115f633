"""A stage: steps that run one after another on each element of a partition, with no shuffle between them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.windowed_value import WindowedValue

from shardwright.errors import UsageError
from shardwright.runners.failures import name_step
from shardwright.runners.stages.metrics import MetricRecorder, MetricValues

Collection = int
"""The number of a PCollection."""

IMPULSE = b""
"""The one element of a stage that has no sources."""

_KEY_CODER = beam.coders.FastPrimitivesCoder().as_deterministic_coder("GroupByKey")

USE_BEAMS_RUNNER = "give --runner=FnApiRunner, which is Beam's own and slower"


def encode_key(key: Any) -> bytes:
    """Equal keys give equal bytes. Decoding them would give a class of the user's script as a copy."""
    try:
        return bytes(_KEY_CODER.encode(key))
    except TypeError as error:
        raise UsageError(
            f"this runner cannot group by the key {key!r}, as it uses no coder of yours. Make keys of "
            f"strings, numbers, tuples and frozen dataclasses, or {USE_BEAMS_RUNNER}."
        ) from error


def as_group(pairs: Iterable[tuple[Any, Any]]) -> tuple[Any, list[Any]]:
    """What `GroupByKey` gives for the pairs of one key."""
    keys, values = zip(*pairs)
    return keys[0], list(values)


class Move(Enum):
    """How elements get from one stage to the next."""

    STAY = auto()  # In their partition.
    SPREAD = auto()  # Evenly over all partitions.
    GROUP = auto()  # To the partition of their key.
    GATHER = auto()  # Into one partition.


class StageOutput(NamedTuple):
    collection: Collection
    move: Move


class Link(NamedTuple):
    """One output of an earlier stage, by their positions."""

    stage: int
    output: int


class SideInput(NamedTuple):
    """Stands among a step's arguments for a whole collection."""

    position: int  # Among its stage's side inputs.
    view: Callable[[list[Any]], Any]  # Makes the argument from the collection's elements.


class Step(NamedTuple):
    """A ParDo."""

    label: str
    dofn: beam.DoFn
    args: Sequence[Any]
    kwargs: dict[str, Any]
    input: Collection
    outputs: dict[str | None, Collection]  # By tag. The main output's is None.


@dataclass
class Stage:
    """Each worker has a copy of its own, whose DoFns are set up before its first bundle."""

    name: str
    input: Collection
    sources: list[Link]  # Together they give `input`. With none, it is Beam's impulse.
    move: Move = Move.STAY  # How its sources' elements reach it.
    side_inputs: list[list[Link]] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # Each comes after the one that feeds it.
    outputs: list[StageOutput] = field(default_factory=list)
    _steps_set_up: list[Step] = field(default_factory=list)

    def run(
        self,
        elements: Iterable[Any],
        side_elements: Sequence[list[Any]],
        receivers: Sequence[Callable[[Any], None]],
        before_element: Callable[[], None] = lambda: None,
    ) -> MetricValues:
        """Run some elements as one bundle. There is a receiver for each of `outputs`."""
        consumers: defaultdict[Collection, list[Callable[[Any], None]]] = defaultdict(list)

        def emit(collection: Collection, element: Any) -> None:
            before_element()
            for consume in consumers[collection]:
                consume(element)

        recorder = MetricRecorder()
        steps = [_RunningStep(step, side_elements, emit, recorder) for step in self.steps]
        for step, running in zip(self.steps, steps):
            consumers[step.input].append(running.process)
        for output, receive in zip(self.outputs, receivers, strict=True):
            consumers[output.collection].append(receive)

        with recorder.recording():
            if not self._steps_set_up:
                for step, running in zip(self.steps, steps):
                    running.set_up()
                    self._steps_set_up.append(step)
            for running in steps:
                running.start()
            for element in elements:
                emit(self.input, element)
            for running in steps:
                running.finish()
        return recorder.values()

    def tear_down(self) -> None:
        while self._steps_set_up:
            step = self._steps_set_up.pop(0)
            try:
                step.dofn.teardown()
            except Exception as error:
                name_step(error, step.label)
                raise


class _RunningStep:
    """A DoFn during one bundle."""

    def __init__(
        self,
        step: Step,
        side_elements: Sequence[list[Any]],
        emit: Callable[[Collection, Any], None],
        recorder: MetricRecorder,
    ) -> None:
        def value_of(argument: Any) -> Any:
            if isinstance(argument, SideInput):
                return argument.view(side_elements[argument.position])
            return argument

        self._step = step
        self._emit = emit
        self._recorder = recorder
        self._args = [value_of(argument) for argument in step.args]
        self._kwargs = {name: value_of(argument) for name, argument in step.kwargs.items()}

    def set_up(self) -> None:
        with self:
            self._step.dofn.setup()

    def start(self) -> None:
        with self:
            self._step.dofn.start_bundle()

    def process(self, element: Any) -> None:
        with self:
            self._emit_all(self._step.dofn.process(element, *self._args, **self._kwargs))

    def finish(self) -> None:
        with self:
            self._emit_all(self._step.dofn.finish_bundle())

    def __enter__(self) -> None:
        """Meanwhile, metrics and errors are this step's."""
        self._step_before, self._recorder.step = self._recorder.step, self._step.label

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._recorder.step = self._step_before
        if error is not None:
            name_step(error, self._step.label)

    def _emit_all(self, results: Iterable[Any] | None) -> None:
        for result in () if results is None else results:
            tag = None
            if isinstance(result, TaggedOutput):
                tag, result = result.tag, result.value
            if isinstance(result, WindowedValue | TimestampedValue):
                result = result.value  # All is in the global window, and no step can ask for a time.
            if tag in self._step.outputs:  # Beam lists only those that the pipeline uses.
                self._emit(self._step.outputs[tag], result)
