"""A record's label, labels, target or objects, as the flags ask. Every kind with fields reads them here."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.dataset.sample import Annotation
from shardwright.errors import BadRow, DataError, UsageError
from shardwright.features.label import Label
from shardwright.features.labels import Labels
from shardwright.features.objects import Objects
from shardwright.features.target import Target
from shardwright.sources.fields import roles
from shardwright.sources.fields.objects import read_objects, settle_objects
from shardwright.sources.fields.roles import Role, Roles
from shardwright.sources.fields.values import as_list, mark
from shardwright.sources.parse.classes import class_name
from shardwright.sources.request import Request, build_command, choices
from shardwright.text import shorten


class RowLabels(NamedTuple):
    label: str | None
    annotations: tuple[Annotation, ...]


def settle_labels(
    request: Request, records: Sequence[Mapping[str, Any]], *, may_guess: bool = False
) -> Request:
    """The request, with what a source's first records show about the form of its labels.

    With `may_guess`, columns that have one 1 in each row are the classes though no flag says so.
    """
    request = settle_objects(request, records)
    if not request.wants_labels or request.label_names_objects:
        return request
    fields = roles.fields_in(records)
    if flagged := roles.flagged_columns(fields, request):
        return dataclasses.replace(request, label_columns=flagged)
    if label_fields := roles.possible_fields(Role.LABEL, fields, request):
        values = [record[field] for record in records for field in label_fields if record.get(field)]
        width = multi_hot_width(values) if request.multi_label else 0
        return dataclasses.replace(request, multi_hot_width=width)
    if request.label_field is not None or request.label_separator is not None:
        return request
    columns = roles.columns_of_marks(records, request)
    if len(columns) < 2:
        return request
    if request.multi_label or (may_guess and _are_one_hot(columns, records, request)):
        return dataclasses.replace(request, label_columns=tuple(columns))
    return request


def refuse_missing_labels(request: Request, fields: Sequence[str], where: str) -> None:
    """For a source in which no field was found to hold labels."""
    if request.multi_label:
        raise UsageError(
            f"several labels an image were asked for, and no field of {where} has a usual name for labels. "
            f"The fields are {roles.listed(fields)}. Choose one with --label-field."
        )


def read_labels(
    record: Mapping[Any, Any],
    found: Roles,
    request: Request,
    where: str,
    classes: Sequence[str] | None = None,
) -> RowLabels:
    """What the fields in `found` hold. `classes` name the places of a multi-hot list.

    Raises BadRow for a fault of this record alone, and DataError for one that needs a flag.
    """
    label = None
    annotations = []
    if found.objects:
        annotations.append(Annotation(Objects, read_objects(record, found, request, where)))
    if request.label_names_objects:
        pass  # The label is the objects' class, and not the image's.
    elif request.multi_label:
        names = _several_labels(record, found, request, where, classes)
        annotations.append(Annotation(Labels, Labels.parse(names, where)))
    elif found.label_columns:
        label = _one_marked_column(record, found, request, where)
    else:
        label = Label.parse(record.get(found.label), where)
    if found.targets and (target := Target.parse(_target_values(record, found, request), where)):
        annotations.append(Annotation(Target, target))
    return RowLabels(label, tuple(annotations))


def _several_labels(
    record: Mapping[Any, Any], found: Roles, request: Request, where: str, classes: Sequence[str] | None
) -> list[Any]:
    if found.label_columns:
        return _marked_columns(record, found, request, where) or []
    items = as_list(record.get(found.label))
    if request.multi_hot_width and items:
        if len(items) != request.multi_hot_width or not _are_marks(items):
            raise BadRow(f"has the labels {shorten(str(items))}, where others have a 0 or a 1 for each class")
        return [class_name(index, classes) for index, item in enumerate(items) if mark(item) == 1]
    return [part for item in items for part in Labels.split(item, request.label_separator)]


def _are_marks(values: Sequence[Any]) -> bool:
    return all(mark(value) is not None for value in values)


def multi_hot_width(values: Sequence[Any]) -> int:
    """The length of these lists, if all have the same and hold only 0 and 1. Otherwise 0."""
    lists = [as_list(value) for value in values]
    widths = {len(items) for items in lists}
    if len(widths) != 1 or widths == {1} or not all(map(_are_marks, lists)):
        return 0
    # Indexes that are padded with -1 may happen to be no more than 1.
    marks = {mark(item) for items in lists for item in items}
    return 0 if {0, -1} <= marks else widths.pop()


def _are_one_hot(columns: Sequence[str], records: Sequence[Mapping[str, Any]], request: Request) -> bool:
    """Whether each record marks one column, and no other field could be the label."""
    if set(columns) != set(roles.label_candidates(records, request)):
        return False
    rows = [[mark(record.get(column)) for column in columns] for record in records]
    return all(row.count(1) == 1 for row in rows if set(row) != {None})


def _marked_columns(
    record: Mapping[Any, Any], found: Roles, request: Request, where: str
) -> list[str] | None:
    """The classes whose columns say yes, or None if all their cells are empty."""
    marks = {}
    for name, field in zip(request.label_columns, found.label_columns):
        value = record.get(field)
        if value is None or value == "":
            continue
        marks[name] = mark(value)
        if marks[name] is None:
            raise BadRow(
                f"has {shorten(repr(value))} in {shorten(field)!r}, where 0 or 1 should be "
                "(for numbers to predict, give --target-field)"
            )
    if {0, -1} <= set(marks.values()):
        raise DataError(
            f"{where} has both 0 and -1 in its label columns, so -1 may mean 'unsure'. "
            "Replace it with 0 or 1, or keep the numbers as they are with --target-field."
        )
    return [name for name, value in marks.items() if value == 1] if marks else None


def _one_marked_column(record: Mapping[Any, Any], found: Roles, request: Request, where: str) -> str | None:
    names = _marked_columns(record, found, request, where)
    if names is None:
        return None
    if len(names) != 1:
        raise DataError(
            f"{where} has a 1 in {len(names)} of the columns {roles.listed(request.label_columns)}, and "
            "one label an image needs exactly one."
            + choices({"allow any number of labels an image": build_command(request, multi_label=True)})
        )
    return names[0]


def _target_values(record: Mapping[Any, Any], found: Roles, request: Request) -> dict[str, Any]:
    """A field that holds a list gives a name to each item: `pose_0`, `pose_1`."""
    values = {}
    for name, field in zip(request.target_field, found.targets):
        items = as_list(record.get(field)) or [None]
        if len(items) == 1:
            [values[name]] = items
        else:
            values |= {f"{name}_{position}": item for position, item in enumerate(items)}
    return values
