"""A sample on its way to a user's code, and the checks on what comes back."""

import json
import operator
from collections.abc import Callable
from typing import Any

from shardwright.dataset import layout
from shardwright.dataset.sample import Parent, Sample
from shardwright.errors import UsageError
from shardwright.features.meta import Meta, as_strict_json
from shardwright.text import shorten
from shardwright.transforms.shared.chunks import Chunk

_SET_BY_PREPARING = ("sha256", "width", "height", "original_width", "original_height")
_UNSET: dict[str, Any] = dict.fromkeys(_SET_BY_PREPARING)
_prepared_fields = operator.attrgetter(*_SET_BY_PREPARING)


class _UnpreparedSample(Sample):
    """It refuses the fields that are not set yet. As a tuple or a dict it has None there, and no zero."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name in _UNSET:
            raise UsageError(
                f"a transform of yours read the {name} of {self.source}, which PrepareImages sets. "
                "Put that transform after PrepareImages."
            )
        return super().__getattribute__(name)


def handed_out(sample: Sample) -> Sample:
    """It carries itself along, since a user's transforms may change it anywhere before `taken_back`."""
    if sample.sha256:
        return sample._replace(before=sample)
    return _UnpreparedSample._make(sample._replace(before=sample, **_UNSET))


def taken_back(given: object) -> Sample:
    """Refuses what no dataset can hold, and changes that would not reach the image."""
    if not isinstance(given, Sample) or given.before is None:
        raise UsageError(
            f"a transform of yours gave {shorten(repr(given))}, which is no Sample from ScanSource. "
            "Give single samples, and change them with `_replace`."
        )
    sample, before = Sample._make(given), given.before
    _check_names(sample)
    _check_image(sample, before)
    changes = dict(zip(_SET_BY_PREPARING, _prepared_fields(before)))
    if sample.meta not in ("", before.meta):
        changes["meta"] = _checked_meta(sample)
    if sample.id != before.id:  # It may be one of several copies, which must share a split.
        changes["parent"] = before.parent or Parent(before.id)
    return sample._replace(before=None, **changes)


def _check_names(sample: Sample) -> None:
    if not isinstance(sample.source, str):
        raise UsageError(f"{sample.id} cannot have the source {sample.source!r}. Use text.")
    if not (isinstance(sample.id, str) and sample.id):
        raise UsageError(f"{sample.source} cannot have the id {sample.id!r}. Use text that is not empty.")
    if not (isinstance(sample.split, str) and layout.SPLIT.fullmatch(sample.split)):
        raise UsageError(f"TFDS cannot name a split {sample.split!r}. Use a-z, 0-9 and _, and not 'all'.")
    if sample.label is not None and not _is_one_trimmed_line(sample.label):
        raise UsageError(f"TFDS cannot name a class {sample.label!r}. Use one line of text, trimmed.")


def _is_one_trimmed_line(text: str) -> bool:
    return isinstance(text, str) and text == text.strip() and len(text.splitlines()) == 1


def _check_image(sample: Sample, before: Sample) -> None:
    if not isinstance(sample.image, tuple) or sample.image != before.image:
        raise UsageError(
            f"a transform of yours changed the image of {sample.source}, which the cache would not notice. "
            "Change pixels in a step, under MapImages."
        )
    if _prepared_fields(sample) != (_prepared_fields(before) if before.sha256 else tuple(_UNSET.values())):
        raise UsageError(
            f"a transform of yours changed the hash or a size of {sample.source}, which would not change "
            "its image. Leave them as they are, and give resize= to open_job."
        )


def _checked_meta(sample: Sample) -> str:
    try:
        fields = json.loads(sample.meta)
    except (ValueError, TypeError):
        fields = None
    if not isinstance(fields, dict):
        raise UsageError(f"{sample.source} cannot have the meta {sample.meta!r}. Use json.dumps of a dict.")
    return Meta.parse(as_strict_json(fields))


def map_samples(chunk: Chunk, function: Callable[[Sample], Sample | None]) -> Chunk:
    result = chunk.without_samples()
    for sample in chunk.samples:
        try:
            mapped = function(handed_out(sample))
        except StopIteration as error:  # Any iterator that it passed through would take it for the end.
            raise UsageError(
                f"MapSamples' function raised StopIteration for {sample.source}. "
                "Return a Sample, or None to drop it."
            ) from error
        if mapped is not None:
            result.samples.append(taken_back(mapped))
    return result
