"""A user's own step, and the checks on what it gives."""

import json
import operator
from collections.abc import Callable
from typing import Any

import apache_beam as beam

from shardwright.dataset import layout
from shardwright.dataset.sample import Sample
from shardwright.errors import UsageError
from shardwright.features.meta import Meta
from shardwright.sources.parse.strict_json import finite
from shardwright.transforms.shared.chunks import Chunk

_SET_BY_PREPARING = ("sha256", "width", "height", "original_width", "original_height")
_prepared_fields = operator.attrgetter(*_SET_BY_PREPARING)


class _UnpreparedSample(Sample):
    """It refuses the fields that are not set yet, whose zeros would pass for sizes."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name in _SET_BY_PREPARING:
            raise UsageError(
                f"MapSamples' function read the {name} of {self.source}, which PrepareImages sets. "
                "Put that step after PrepareImages."
            )
        return super().__getattribute__(name)


def _as_strict_json(sample: Sample) -> str:
    """Its meta, with null for NaN and the infinities, which JSON lacks."""
    try:
        fields = json.loads(sample.meta, parse_float=finite, parse_constant=finite)
    except (ValueError, TypeError):
        fields = None
    if not isinstance(fields, dict):
        raise UsageError(f"{sample.source} cannot have the meta {sample.meta!r}. Use json.dumps of a dict.")
    return Meta.parse(fields)


def _is_one_trimmed_line(text: str) -> bool:
    return isinstance(text, str) and text == text.strip() and len(text.splitlines()) == 1


def _checked(sample: Sample, before: Sample) -> Sample:
    if not isinstance(sample, Sample):
        raise UsageError(f"MapSamples' function gave {sample!r}. Return a Sample, or None to drop it.")
    sample = Sample._make(sample)
    if not (isinstance(sample.id, str) and sample.id):
        raise UsageError(f"{sample.source} cannot have the id {sample.id!r}. Use text that is not empty.")
    if not layout.SPLIT.fullmatch(sample.split):
        raise UsageError(f"TFDS cannot name a split {sample.split!r}. Use a-z, 0-9 and _, and not 'all'.")
    if sample.label is not None and not _is_one_trimmed_line(sample.label):
        raise UsageError(f"TFDS cannot name a class {sample.label!r}. Use one line of text, trimmed.")
    if sample.image == before.image and _prepared_fields(sample) != _prepared_fields(before):
        raise UsageError(
            f"MapSamples' function changed the hash or a size of {sample.source}, which would not change "
            "its image. Leave them as they are, and give resize= to open_job."
        )
    return sample if sample.meta in ("", before.meta) else sample._replace(meta=_as_strict_json(sample))


def map_samples(chunk: Chunk, function: Callable[[Sample], Sample | None]) -> Chunk:
    result = chunk.without_samples()
    for sample in chunk.samples:
        try:
            mapped = function(sample if sample.sha256 else _UnpreparedSample._make(sample))
        except StopIteration as error:  # Any iterator that it passed through would take it for the end.
            raise UsageError(
                f"MapSamples' function raised StopIteration for {sample.source}. "
                "Return a Sample, or None to drop it."
            ) from error
        if mapped is not None:
            result.samples.append(_checked(mapped, sample))
    return result


class MapSamples(beam.PTransform):
    """A step of your own, anywhere between `ScanSource` and `PlanShards`.

    Args:
        function: Takes a `Sample`, and returns one, or None to leave it out. It does not see pixels.

    Example:
        samples | MapSamples(lambda sample: sample._replace(label=sample.label.lower()))
    """

    def __init__(self, function: Callable[[Sample], Sample | None]) -> None:
        super().__init__()
        self._function = function

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        return chunks | beam.Map(map_samples, self._function)
