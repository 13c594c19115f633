"""Cuts a Beam pipeline into stages. It takes batch pipelines in the global window."""

import functools
import itertools
import pickle
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import apache_beam as beam
import cloudpickle
from apache_beam import pvalue
from apache_beam.io.iobase import BoundedSource
from apache_beam.pipeline import AppliedPTransform, PipelineVisitor
from apache_beam.transforms.window import GlobalWindow

from shardwright.errors import UsageError
from shardwright.job import Job
from shardwright.runners.stages.combine import AddInputs, MergeAccumulators
from shardwright.runners.stages.read import ReadSourcePart, SplitSource
from shardwright.runners.stages.stage import (
    USE_BEAMS_RUNNER,
    Collection,
    Link,
    Move,
    SideInput,
    Stage,
    StageOutput,
    Step,
)

# The class of the defaults by which a DoFn asks for its window, a time, state, a timer or a restriction.
_DOFN_PARAMETER = type(beam.DoFn.WindowParam)


class Translation(NamedTuple):
    stages: list[Stage]  # Each comes after all that it reads.
    job: Job | None  # None if the pipeline has none of shardwright's steps.


def translate(pipeline: beam.Pipeline) -> Translation:
    translator = _Translator()
    pipeline.visit(translator)
    return Translation(translator.stages, translator.job)


class _Translator(PipelineVisitor):
    """Beam visits each transform after those that feed it."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self.job: Job | None = None
        self._unused_numbers = itertools.count()
        self._numbers: defaultdict[beam.PCollection, Collection] = defaultdict(self._new_collection)
        self._stage_making: dict[Collection, int] = {}
        self._flattened: dict[Collection, list[Collection]] = {}
        self._translated_whole: AppliedPTransform | None = None  # A composite whose parts are skipped.

    def enter_composite_transform(self, node: AppliedPTransform) -> None:
        if self._translated_whole:
            return
        if isinstance(job := getattr(node.transform, "job", None), Job):
            self.job = job
        if isinstance(node.transform, beam.Reshuffle):
            self._add_shuffle(node.full_label, self._input(node), Move.SPREAD, self._output(node))
            self._translated_whole = node
        elif _is_plain_global_combine(node):
            self._add_global_combine(node)
            self._translated_whole = node
        elif isinstance(node.transform, beam.io.Read) and isinstance(node.transform.source, BoundedSource):
            self._add_read(node)
            self._translated_whole = node

    def leave_composite_transform(self, node: AppliedPTransform) -> None:
        if node is self._translated_whole:
            self._translated_whole = None

    def visit_transform(self, node: AppliedPTransform) -> None:
        if self._translated_whole:
            return
        match node.transform:
            case beam.Impulse():
                self._add_impulse(node.full_label, self._output(node))
            case beam.GroupByKey():
                self._add_shuffle(node.full_label, self._input(node), Move.GROUP, self._output(node))
            case beam.Flatten() if node.inputs:
                self._flattened[self._output(node)] = [self._numbers[each] for each in node.inputs]
            case beam.WindowInto() if node.transform.windowing.is_default():  # Beam's file sinks have one.
                self._flattened[self._output(node)] = [self._input(node)]
            case beam.ParDo() if not _needs_more_than_elements(node.transform.fn):
                args, kwargs = _arguments_for(node.transform)
                outputs = {tag: self._numbers[output] for tag, output in node.outputs.items()}
                self._add_step(
                    Step(node.full_label, node.transform.fn, args, kwargs, self._input(node), outputs)
                )
            case _:
                raise UsageError(
                    f"this runner cannot run the step {node.full_label}: it has no windows, timestamps, "
                    "state, timers, splittable or batched DoFns, or transforms of other languages. "
                    f"Leave that step out, or {USE_BEAMS_RUNNER}."
                )

    def _new_collection(self) -> Collection:
        return next(self._unused_numbers)

    def _input(self, node: AppliedPTransform) -> Collection:
        [collection] = node.inputs
        return self._numbers[collection]

    def _output(self, node: AppliedPTransform) -> Collection:
        [collection] = node.outputs.values()
        return self._numbers[collection]

    def _add_stage(self, stage: Stage) -> int:
        self.stages.append(stage)
        return len(self.stages) - 1

    def _links_to(self, collection: Collection, move: Move) -> list[Link]:
        """Have the stages that make a collection give it out."""
        if collection in self._flattened:
            return [link for part in self._flattened[collection] for link in self._links_to(part, move)]
        position = self._stage_making[collection]
        outputs = self.stages[position].outputs
        if StageOutput(collection, move) not in outputs:
            outputs.append(StageOutput(collection, move))
        return [Link(position, outputs.index(StageOutput(collection, move)))]

    def _add_shuffle(self, label: str, before: Collection, move: Move, after: Collection) -> None:
        stage = Stage(label, after, self._links_to(before, move), move)
        self._stage_making[after] = self._add_stage(stage)

    def _add_impulse(self, label: str, impulse: Collection) -> None:
        self._stage_making[impulse] = self._add_stage(Stage(label, impulse, sources=[]))

    def _add_read(self, node: AppliedPTransform) -> None:
        label, source = node.full_label, node.transform.source
        impulse, parts, spread = self._new_collection(), self._new_collection(), self._new_collection()
        self._add_impulse(label, impulse)
        self._add_step(Step(label, SplitSource(source), (), {}, impulse, {None: parts}))
        self._add_shuffle(label, parts, Move.SPREAD, spread)
        self._add_step(Step(label, ReadSourcePart(), (), {}, spread, {None: self._output(node)}))

    def _add_global_combine(self, node: AppliedPTransform) -> None:
        label, combine_fn = node.full_label, node.transform.fn
        accumulators, gathered = self._new_collection(), self._new_collection()
        self._add_step(Step(label, AddInputs(combine_fn), (), {}, self._input(node), {None: accumulators}))
        self._add_shuffle(label, accumulators, Move.GATHER, gathered)
        self._add_step(
            Step(label, MergeAccumulators(combine_fn), (), {}, gathered, {None: self._output(node)})
        )

    def _add_step(self, step: Step) -> None:
        """It joins the stage that feeds it, unless it must wait for that stage or a later one to end."""
        side_links = {
            argument: self._links_to(self._numbers[argument.pvalue], Move.STAY)
            for argument in (*step.args, *step.kwargs.values())
            if isinstance(argument, pvalue.AsSideInput)
        }
        awaited = max((link.stage for links in side_links.values() for link in links), default=-1)
        position = self._stage_making.get(step.input)
        if position is None or awaited >= position:
            position = self._add_stage(Stage(step.label, step.input, self._links_to(step.input, Move.STAY)))
        stage = self.stages[position]

        def translated(argument: Any) -> Any:
            if not isinstance(argument, pvalue.AsSideInput):
                return argument
            if side_links[argument] not in stage.side_inputs:
                stage.side_inputs.append(side_links[argument])
            return SideInput(stage.side_inputs.index(side_links[argument]), _view_for(argument))

        args = [translated(argument) for argument in step.args]
        kwargs = {name: translated(argument) for name, argument in step.kwargs.items()}
        # A copy, since one DoFn may serve in two steps, and may hold what it has seen of a bundle.
        dofn = pickle.loads(cloudpickle.dumps(step.dofn))
        stage.steps.append(step._replace(dofn=dofn, args=args, kwargs=kwargs))
        self._stage_making.update(dict.fromkeys(step.outputs.values(), position))


def _is_plain_global_combine(node: AppliedPTransform) -> bool:
    """Any other combine runs as Beam expands it: a GroupByKey and a ParDo."""
    transform = node.transform
    if not isinstance(transform, beam.CombinePerKey) or transform.args or transform.kwargs:
        return False
    return isinstance(node.parent.transform, beam.CombineGlobally)


def _needs_more_than_elements(dofn: beam.DoFn) -> bool:
    if type(dofn).process_batch is not beam.DoFn.process_batch or dofn.get_output_batch_type(Any):
        return True
    _, defaults = dofn.get_function_arguments("process")
    asked_for = [default for default in defaults if isinstance(default, _DOFN_PARAMETER)]
    return any(parameter != beam.DoFn.WindowParam for parameter in asked_for)


def _arguments_for(transform: beam.ParDo) -> tuple[list[Any], dict[str, Any]]:
    """What follows the element in each call: the user's arguments, and the window if the DoFn asks for it."""
    given_args, given_kwargs = transform.raw_side_inputs
    args, kwargs = list(given_args), dict(given_kwargs)
    names, defaults = transform.fn.get_function_arguments("process")
    for name, default in zip(names[len(names) - len(defaults) :], defaults):
        if isinstance(default, _DOFN_PARAMETER):
            position = names.index(name) - 1
            if position < len(args):
                args.insert(position, GlobalWindow())
            else:
                kwargs[name] = GlobalWindow()
    return args, kwargs


def _view_for(side_input: pvalue.AsSideInput) -> Callable[[list[Any]], Any]:
    match side_input:
        case pvalue.AsSingleton():
            # Beam's mark for "no default" is a bare object.
            has_default = type(side_input.default_value) is not object
            default = side_input.default_value if has_default else pvalue.EmptySideInput()
            return functools.partial(_only_element, default=default)
        case pvalue.AsDict():
            return dict
        case pvalue.AsMultiMap():
            return _values_by_key
        case _:
            return list


def _only_element(elements: list[Any], default: Any) -> Any:
    if len(elements) > 1:
        raise ValueError(f"AsSingleton was given a collection of {len(elements)} elements.")
    return elements[0] if elements else default


def _values_by_key(pairs: list[tuple[Any, Any]]) -> dict[Any, list[Any]]:
    values = defaultdict(list)
    for key, value in pairs:
        values[key].append(value)
    return values
