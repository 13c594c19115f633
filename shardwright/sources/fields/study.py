"""Which field is the label, and of what type? Each kind with fields asks here, with its first records."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.dataset.sample import Note
from shardwright.sources.fields import roles
from shardwright.sources.fields.labels import refuse_missing_labels, settle_labels
from shardwright.sources.fields.objects import settle_objects
from shardwright.sources.fields.roles import Role, Roles
from shardwright.sources.fields.rows import RowReader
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
