"""The question for a source whose label may lie in a field with no usual name."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from shardwright.errors import DataError
from shardwright.features.target import NO_NUMBER
from shardwright.sources.fields import objects, roles
from shardwright.sources.fields.values import NUMBER
from shardwright.sources.request import NO_LABEL, Request, build_command, choices
from shardwright.text import shorten

_MOST_FIELDS_OFFERED = 3
_FEW_ROWS = 10
_RUN_LENGTHS = re.compile(r"\d+ +\d+( +\d+ +\d+)*")
_NAMED_FOR_RUNS = re.compile(r"encodedpixels|rle|mask|segmentation")


def refuse_unnamed_label(
    records: Sequence[Mapping[str, Any]], request: Request, where: str, taken: Collection[str | None] = ()
) -> None:
    """Stop rather than build without labels. The fields in `taken` have other roles."""
    kept = set(map(roles.field_key, request.keep_field))
    candidates = roles.label_candidates(records, request)
    candidates = [field for field in candidates if field not in taken and roles.field_key(field) not in kept]
    if not candidates or request.label_field is not None or not request.wants_labels:
        return
    masks = [field for field in candidates if _are_run_lengths(field, _values(records, field))]
    commands = objects.commands_for_boxes(records, request)
    if nested := [field for field in candidates if _is_nested(field, records)]:
        command = build_command(request, keep_field=(*request.keep_field, *nested))
        commands[f"store {roles.listed(nested)} as fields that follow no resize"] = command
    for field, shown in likeliest([field for field in candidates if field not in masks], records).items():
        is_number = all(isinstance(record.get(field), int | float | None) for record in records)
        if _are_measurements(_values(records, field)):
            commands[f"predict the numbers in {shown}"] = build_command(request, target_field=(field,))
        else:
            commands[f"take the labels from {shown}"] = build_command(request, label_field=field)
            if is_number and field not in roles.columns_of_marks(records, request):
                commands[f"predict the numbers in {shown}"] = build_command(request, target_field=(field,))
    problem = "no field has a usual name for a label"
    if nested:
        problem += " (for boxes, give --objects-field)"
    if masks:
        problem = (
            f"{shorten(masks[0])!r} holds masks as run lengths, which are not read: save each as a PNG in a "
            f"folder masks/ to build them. And {problem}"
        )
    raise DataError(
        f"{where}: {problem}. The fields are {roles.listed(roles.fields_in(records))}. Choose one with "
        f"--label-field.{choices(commands | last_choices(records, request))}"
    )


def likeliest(candidates: Sequence[str], records: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The few fields to offer as the label, each with its name and first values for a message."""
    plain = [field for field in candidates if not _is_nested(field, records)]
    ranked = sorted(plain, key=lambda field: _unlikeliness(field, records))
    return {
        field: f"{shorten(field)!r} ({roles.listed(_values(records, field)[:3])})"
        for field in ranked[:_MOST_FIELDS_OFFERED]
    }


def last_choices(records: Sequence[Mapping[str, Any]], request: Request) -> dict[str, str]:
    commands = {}
    marks = roles.columns_of_marks(records, request)
    if len(marks) > 1 and not request.multi_label:
        commands[f"take all {len(marks)} columns of 0 and 1 as labels"] = build_command(
            request, multi_label=True
        )
    no_labels = build_command(request, label_field=NO_LABEL, multi_label=False, label_separator=None)
    return commands | {"build without labels": no_labels}


def _is_nested(field: str, records: Sequence[Mapping[str, Any]]) -> bool:
    return any(isinstance(record.get(field), dict | list) for record in records)


def _are_run_lengths(field: str, values: Sequence[str]) -> bool:
    runs = [value for value in values if _RUN_LENGTHS.fullmatch(value)]
    is_named = _NAMED_FOR_RUNS.search(roles.field_key(field)) is not None
    return bool(runs) and (is_named or max(value.count(" ") for value in runs) > 8)


def _are_measurements(values: Sequence[str]) -> bool:
    """Whether all that are given are numbers, and some are not whole."""
    given = [text.replace(",", ".") for text in values if text.lower() not in NO_NUMBER]
    return all(map(NUMBER.fullmatch, given)) and any(not float(text).is_integer() for text in given)


def _unlikeliness(field: str, records: Sequence[Mapping[str, Any]]) -> tuple[bool, ...]:
    """What speaks against a column as the label, the weightiest first."""
    count = len(_values(records, field))
    never_repeats = count == len(records) > _FEW_ROWS
    return (
        not roles.sounds_like_a_label(field),
        roles.field_key(field).endswith("id"),
        never_repeats,
        count < 2,
    )


def _values(records: Sequence[Mapping[str, Any]], field: str) -> list[str]:
    return list(dict.fromkeys(str(record[field]) for record in records if record.get(field) is not None))
