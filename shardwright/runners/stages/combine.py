"""`CombineGlobally` in two steps, so that only one accumulator leaves each partition."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam


class _CombineStep(beam.DoFn):
    def __init__(self, combine_fn: beam.CombineFn) -> None:
        self.combine_fn = combine_fn

    def setup(self) -> None:
        self.combine_fn.setup()

    def start_bundle(self) -> None:
        self.accumulator = self.combine_fn.create_accumulator()
        self.is_empty = True

    def teardown(self) -> None:
        self.combine_fn.teardown()


class AddInputs(_CombineStep):
    """(None, value) pairs in, as Beam keys them. One accumulator out."""

    def process(self, keyed: tuple[None, Any]) -> None:
        _, value = keyed
        self.accumulator = self.combine_fn.add_input(self.accumulator, value)
        self.is_empty = False

    def finish_bundle(self) -> Iterator[Any]:
        if not self.is_empty:
            yield self.combine_fn.compact(self.accumulator)


class MergeAccumulators(_CombineStep):
    """Every accumulator in, (None, result) out."""

    def process(self, accumulator: Any) -> None:
        self.accumulator = self.combine_fn.merge_accumulators([self.accumulator, accumulator])

    def finish_bundle(self) -> Iterator[tuple[None, Any]]:
        yield None, self.combine_fn.extract_output(self.accumulator)
