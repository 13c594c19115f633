"""A record's label, labels, target or objects, as the flags ask. Every kind with fields reads them here."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.dataset.sample import Annotation
from shardwright.errors import BadRow, DataError
from shardwright.features.label import Label
from shardwright.features.labels import Labels
from shardwright.features.objects import Objects
from shardwright.features.target import Target
from shardwright.sources.fields import roles
from shardwright.sources.fields.objects import read_objects
from shardwright.sources.fields.roles import Roles
from shardwright.sources.fields.values import as_list, mark
from shardwright.sources.parse.classes import class_name
from shardwright.sources.request import Request, build_command, choices
from shardwright.text import shorten


class RowLabels(NamedTuple):
    label: str | None
    annotations: tuple[Annotation, ...]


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
        if len(items) != request.multi_hot_width or None in map(mark, items):
            raise BadRow(f"has the labels {shorten(str(items))}, where others have a 0 or a 1 for each class")
        return [class_name(index, classes) for index, item in enumerate(items) if mark(item) == 1]
    return [part for item in items for part in Labels.split(item, request.label_separator)]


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
