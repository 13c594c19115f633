"""Which field is the label, and of what type? Each kind with fields asks here, with its first records."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.dataset.sample import Note
from shardwright.errors import DataError, UsageError
from shardwright.sources.fields import roles
from shardwright.sources.fields.objects import settle_objects
from shardwright.sources.fields.roles import Role, Roles
from shardwright.sources.fields.rows import RowReader
from shardwright.sources.fields.values import as_list, mark
from shardwright.sources.request import Request


class FieldStudy(NamedTuple):
    request: Request  # With what the records show about the form of the labels.
    roles: list[Roles]  # Those of all the fields together, or with `each_record`, of each.

    @property
    def has_labels(self) -> bool:
        return any(found.has_labels for found in self.roles)

    @property
    def notes(self) -> list[Note]:
        return sorted({note for found in self.roles for note in found.notes()})


def study_fields(
    request: Request,
    records: Sequence[Mapping[str, Any]],
    where: str,
    *,
    names: Sequence[str] = (),
    declared: Sequence[str] = (),
    declared_lists: Collection[str] = (),
    has_image_path: bool = False,
    has_splits: bool = True,
    may_guess: bool = False,
    each_record: bool = False,
) -> FieldStudy:
    """Raises where two fields could have one role.

    Args:
        request: The flags.
        records: Some of the source's, as JSON's types.
        where: The source, for messages.
        names: Fields that it declares, which the records may lack.
        declared: Those that it declares to hold classes. One with any name serves at need.
        declared_lists: Those that it declares to be lists.
        has_image_path: Whether a field names the image's file.
        has_splits: Whether files or folders give the splits. If not, a field such as `subset` may.
        may_guess: Whether columns with one 1 in each row are the classes, though no flag says so.
        each_record: Whether records may spell their fields differently, as files of JSON do.
    """
    fields = roles.fields_in([names, *records])
    if not has_splits:
        request = roles.with_split_field(request, records)
    usual = roles.USUAL_NAMES[Role.LABEL]
    if request.label_field is None and roles.named(declared, usual):
        fields = [field for field in fields if field in declared or not roles.named([field], usual)]

    def chosen(request: Request) -> Roles:
        free = [field for field in declared if not roles.named([field], roles.USUAL_NAMES[Role.SPLIT])]
        fitting = [field for field in free if (field in declared_lists) == request.multi_label]
        return roles.choose_roles(
            fields, request, where, has_image_path=has_image_path, other_labels=fitting or free
        )

    label = chosen(request).label if declared else None
    if label in declared:  # Its type is known, and its classes may be named 0 and 1.
        request = dataclasses.replace(request, multi_label=request.multi_label or label in declared_lists)
        request = settle_objects(request, records)
    else:
        request = settle_labels(request, [dict.fromkeys(fields), *records], may_guess=may_guess)
    if each_record:
        reader = RowReader(request, fields, has_image_path=has_image_path)
        return FieldStudy(request, [reader.roles(dict(record), where) for record in records])
    return FieldStudy(request, [chosen(request)])


def study_packed_fields(
    request: Request, records: Sequence[Mapping[str, Any]], where: str, **known: Any
) -> tuple[Request, Roles]:
    """`study_fields` for a container, whose records are all alike. It refuses flags that name no field."""
    fields = roles.fields_in([known.get("names", ()), *records])
    roles.check_flags(fields, request, where, [Role.ID, Role.LABEL, Role.SPLIT])
    request, [found] = study_fields(request, records, where, **known)
    if not found.has_labels:
        refuse_missing_labels(request, fields, where)
    return request, found


def choose_image(
    fields: Sequence[str], candidates: Sequence[Sequence[str]], request: Request, where: str
) -> str:
    """The field that holds a container's images. `candidates` are as `roles.choose_field` takes them."""
    roles.check_flags(fields, request, where, [Role.IMAGE])
    image = roles.choose_field(Role.IMAGE, fields, request, where, candidates)
    if image is None:
        raise DataError(
            f"no samples in {where}: no field is named or typed as an image. The fields are "
            f"{roles.listed(fields)}. If one holds JPEG or PNG bytes, choose it with --image-field."
        )
    return image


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


def multi_hot_width(values: Sequence[Any]) -> int:
    """The length of these lists, if all have the same and hold only 0 and 1. Otherwise 0."""
    lists = [as_list(value) for value in values]
    widths = {len(items) for items in lists}
    if len(widths) != 1 or widths == {1}:
        return 0
    marks = {mark(item) for items in lists for item in items}
    # Indexes that are padded with -1 may happen to be no more than 1.
    return 0 if None in marks or {0, -1} <= marks else widths.pop()


def _are_one_hot(columns: Sequence[str], records: Sequence[Mapping[str, Any]], request: Request) -> bool:
    """Whether each record marks one column, and no other field could be the label."""
    if set(columns) != set(roles.label_candidates(records, request)):
        return False
    rows = [[mark(record.get(column)) for column in columns] for record in records]
    return all(row.count(1) == 1 for row in rows if set(row) != {None})
