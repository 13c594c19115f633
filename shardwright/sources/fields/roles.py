"""Which field is the id, the image, the label and the split. Every kind of source asks here."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from shardwright.dataset.sample import Note, NoteKind
from shardwright.errors import DataError, UsageError
from shardwright.sources.fields.values import mark
from shardwright.sources.files import meanings, names
from shardwright.sources.request import NO_LABEL, Request, build_command, choices
from shardwright.text import shorten


class Role(StrEnum):
    ID = "id"
    IMAGE = "image"
    LABEL = "label"
    SPLIT = "split"


LABEL_NAME = "labelname"
USUAL_NAMES = {
    Role.ID: ("id",),
    Role.IMAGE: ("imagepath", "filename", "path", "image"),
    Role.LABEL: (LABEL_NAME, "label", "class", "category", "labels"),
    Role.SPLIT: ("split",),
}
"""For sidecars and tables, as `field_key` spells them."""

OBJECT_CLASS_NAMES = (
    *(LABEL_NAME, "classname", "categoryname", "label", "class", "category", "cls"),
    *("labels", "classes", "categories", "categoryid", "classid", "labelid", "name"),
)
"""For an object's class, the likeliest first."""

_SPLIT_NAMES = ("subset", "set", "dataset", "partition", "usage", "phase", "mode", "stage", "datasplit")
_CAPTION = re.compile(r"caption|text$|^txt$|prompt|description|sentence")
_CAPTION_NAMES = ("caption", "captions", "text", "txt", "sentence", "comment", "description", "prompt")
_NEVER_A_LABEL = re.compile(
    r"(width|height|url|size|licen[cs]e|date|time|sha256|md5|hash|exif|path)$|^(key|status|errormessage)$"
)
_LABEL_WORD = re.compile(r"label|class|categor|target|tags?$|diagnos|^dx$|species|breed")
_SPACING = re.compile(r"[\s_\-\ufeff\u200b]+|^#")
_MOST_LISTED = 30


class Roles(NamedTuple):
    """The name of the field that serves as each, as the file spells it."""

    id: str | None = None
    image: str | None = None
    label: str | None = None
    split: str | None = None
    label_columns: tuple[str, ...] = ()  # One for each of the request's.
    targets: tuple[str, ...] = ()  # Likewise.
    objects: tuple[str, ...] = ()  # One field, those under it, or the four columns of a box.

    @property
    def has_labels(self) -> bool:
        """Whether some field holds what a model is to predict."""
        return bool(self.label or self.label_columns or self.targets or self.objects)

    def uses(self, field: str) -> bool:
        is_single = field in (self.id, self.image, self.label, self.split)
        return is_single or field in self.label_columns or field in self.targets or field in self.objects

    def notes(self) -> list[Note]:
        served = [(str(role), getattr(self, role)) for role in Role]
        served += [(str(Role.LABEL), field) for field in self.label_columns]
        served += [("target", field) for field in self.targets]
        served += [("objects", field) for field in self.objects]
        return [Note(NoteKind.FIELD, shorten(field), role) for role, field in served if field]


@functools.lru_cache(maxsize=4096)
def field_key(name: str) -> str:
    """The form in which names are compared: `Label Name`, `labelName` and `label_name` are one."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name)).casefold()


def flag_for(role: Role, request: Request) -> str | None:
    return getattr(request, f"{role}_field")


def named(fields: Iterable[str], keys: Collection[str]) -> list[str]:
    """The fields that have one of these keys."""
    return [field for field in fields if field_key(field) in keys]


def named_by_flag(fields: Iterable[str], flag: str) -> list[str]:
    """The fields that a flag may mean. Its exact spelling settles a doubt."""
    found = named(fields, [field_key(flag)])
    return [flag] if found.count(flag) == 1 else found


def possible_fields(role: Role, fields: Iterable[str], request: Request) -> list[str]:
    """The fields that the role's flag names or, with no flag, that have a usual name for it."""
    flag = flag_for(role, request)
    return named(fields, USUAL_NAMES[role]) if flag is None else named_by_flag(fields, flag)


def choose_field(
    role: Role,
    fields: Collection[str],
    request: Request,
    where: str,
    candidates: Iterable[Sequence[str]],
    taken: str | None = None,
) -> str | None:
    """The field that has a role: the one that its flag names, or else the likeliest candidate.

    `candidates` are groups of fields, the likeliest first. The first group that has any decides, and
    several in it are an error. `taken` has another role already.
    """
    if role is Role.LABEL and (request.label_columns or not request.wants_labels):
        return None
    flag = flag_for(role, request)
    if flag is not None:
        candidates = [named_by_flag([field for field in fields if field != taken], flag)]
    for group in candidates:
        found = [field for field in group if field != taken]
        if len(found) > 1:
            raise DataError(
                f"{where}: each of the fields {listed(found)} could be the {role}. Choose one with "
                f"--{role}-field. Its fields are {listed(fields)}."
            )
        if found:
            return found[0]
    return None


def choose_roles(
    fields: Sequence[str],
    request: Request,
    where: str,
    *,
    has_image_path: bool = True,
    other_labels: Sequence[str] = (),
) -> Roles:
    """Every role, by the usual names. `other_labels` serve where no field has a usual name for a label."""
    labels = [_likeliest_labels(fields), other_labels]
    if request.label_names_objects:
        labels = [named(fields, [key]) for key in OBJECT_CLASS_NAMES]
    label = choose_field(Role.LABEL, fields, request, where, labels)

    def choose(role: Role, taken: str | None) -> str | None:
        return choose_field(role, fields, request, where, [named(fields, USUAL_NAMES[role])], taken)

    found = Roles(
        id=choose(Role.ID, taken=None),
        image=choose(Role.IMAGE, taken=label) if has_image_path else None,
        label=label,
        split=choose(Role.SPLIT, taken=label),
    )
    if request.label_names_objects and found.image and request.id_field is None:
        found = found._replace(id=None)  # Where a row is one box, an id is likely the box's.
    return with_columns_and_targets(found, fields, request)


def with_columns_and_targets(found: Roles, fields: Collection[str], request: Request) -> Roles:
    """Adds the roles that several fields share. A record that has none of the fields has no such role."""

    def spelt_here(wanted: Sequence[str]) -> tuple[str, ...]:
        if not any(named_by_flag(fields, name) for name in wanted):
            return ()
        return tuple(_spelling(name, fields) for name in wanted)

    return found._replace(
        label_columns=spelt_here(request.label_columns),
        targets=spelt_here(request.target_field),
        objects=object_fields(fields, request),
    )


def object_fields(fields: Collection[str], request: Request) -> tuple[str, ...]:
    """The field that `--objects-field` names, the four columns that it lists, or TFDS's fields under it."""
    flag = request.objects_field
    if flag is None or flag == NO_LABEL:
        return ()
    if whole := named_by_flag(fields, flag):
        return (whole[0],)
    if "," in flag:
        columns = tuple(_spelling(name.strip(), fields) for name in flag.split(","))
        return columns if any(column in fields for column in columns) else ()
    return tuple(field for field in fields if field.startswith(f"{flag}/"))


def class_field_in_objects(request: Request) -> str | None:
    """The `species` of `--objects-field animals --label-field animals/species`."""
    prefix = f"{request.objects_field}/"
    flag = request.label_field or ""
    return flag.removeprefix(prefix) if request.objects_field and flag.startswith(prefix) else None


def _spelling(name: str, fields: Iterable[str]) -> str:
    return next(iter(named_by_flag(fields, name)), name)


def sounds_like_a_label(field: str) -> bool:
    """True of `ClassId`, `Finding Labels` and `diagnosis`."""
    return _LABEL_WORD.search(field_key(field)) is not None


def flagged_columns(fields: Collection[str], request: Request) -> tuple[str, ...]:
    """The fields of `--label-field a,b,c`, unless that is one field's own name."""
    flag = request.label_field or ""
    if "," not in flag or named_by_flag(fields, flag):
        return ()
    names = [_spelling(name.strip(), fields) for name in flag.split(",") if name.strip()]
    return tuple(dict.fromkeys(names))


def columns_of_marks(records: Sequence[Mapping[str, Any]], request: Request) -> list[str]:
    """The fields with no other role that hold only 0 and 1, or the like."""
    taken = {key for keys in USUAL_NAMES.values() for key in keys} | _flagged_keys(request)
    columns = []
    for field in fields_in(records):
        values = [record[field] for record in records if record.get(field) not in (None, "")]
        if values and field_key(field) not in taken and all(mark(value) is not None for value in values):
            columns.append(field)
    return columns


def _flagged_keys(request: Request) -> set[str]:
    flags = (request.id_field, request.image_field, request.split_field, *request.target_field)
    flags += tuple((request.objects_field or "").split(","))
    return {field_key(flag) for flag in flags if flag}


def with_split_field(request: Request, records: Sequence[Mapping[str, Any]]) -> Request:
    """The request, naming a field that holds the splits under another name, such as `subset`."""
    fields = fields_in(records)
    if possible_fields(Role.SPLIT, fields, request) or request.split_field:
        return request
    found = []
    for field in fields:
        values = {str(record[field]) for record in records if record.get(field) not in (None, "")}
        splits = {
            None if names.extension(value) or "/" in value else meanings.split_of_folder(value)
            for value in values
        }
        is_label = field in possible_fields(Role.LABEL, fields, request)
        if (
            splits
            and None not in splits
            and not is_label
            and (len(splits) > 1 or field_key(field) in _SPLIT_NAMES)
        ):
            found.append(field)
    if len(found) > 1:
        commands = {
            f"use {shorten(field)!r}": build_command(request, split_field=field) for field in found[:4]
        }
        raise DataError(f"each of the fields {listed(found)} could be the split.{choices(commands)}")
    return dataclasses.replace(request, split_field=found[0]) if found else request


def caption_field(fields: Collection[str], request: Request) -> str | None:
    """The field that most likely holds a caption."""
    free = [field for field in fields if field != request.label_field]
    for key in _CAPTION_NAMES:
        if found := named(free, [key]):
            return found[0]
    return None


def _likeliest_labels(fields: Sequence[str]) -> list[str]:
    """`label_name` wins over `label`, and any usual name over `labels`."""
    usual = named(fields, USUAL_NAMES[Role.LABEL])
    losers = ("labels", "label") if named(usual, [LABEL_NAME]) else ("labels",)
    return [field for field in usual if field_key(field) not in losers] or usual


def check_flags(
    fields: Collection[str], request: Request, where: str, roles: Collection[Role] = tuple(Role)
) -> None:
    """Refuse a flag that names none of the fields that were seen."""
    for role in roles:
        flag = flag_for(role, request)
        if flag is None:
            continue
        if role is Role.LABEL and (not request.wants_labels or class_field_in_objects(request)):
            continue
        columns = flagged_columns(fields, request) if role is Role.LABEL else ()
        _check_flag(f"--{role}-field", columns or [flag], fields, where)
    if Role.LABEL in roles:
        _check_flag("--target-field", request.target_field, fields, where)
        if request.objects_field and request.objects_field != NO_LABEL:
            wanted = object_fields(fields, request) or [request.objects_field]
            _check_flag("--objects-field", wanted, fields, where)


def _check_flag(flag: str, wanted: Iterable[str], fields: Collection[str], where: str) -> None:
    for name in wanted:
        if not named_by_flag(fields, name):
            seen = (
                f"The fields are {listed(fields)}."
                if fields
                else "If a table has it, give that with --labels."
            )
            raise UsageError(f"{flag} {name}: no such field in {where}. {seen}")


def takes_class_list(fields: Iterable[str], label_flag: str | None, usual: Sequence[str]) -> bool:
    """Whether a bare list of class names is meant for the field that `--label-field` chose."""
    if label_flag is None or field_key(label_flag) == "label":
        return True
    return all(field_key(field) == field_key(label_flag) for field in named(fields, usual))


def unusual_label_fields(records: Iterable[Mapping[str, Any]]) -> list[str]:
    """Among records with no label field, the fields that may be one. Captioned data has none."""
    usual = {key for keys in USUAL_NAMES.values() for key in keys}
    found: dict[str, None] = {}
    for record in records:
        for field, value in record.items():
            key = field_key(field)
            if _CAPTION.search(key):
                return []
            if value not in (None, [], {}) and key not in usual and not _NEVER_A_LABEL.search(key):
                found[field] = None
    return list(found)


def label_candidates(records: Iterable[Mapping[str, Any]], request: Request) -> list[str]:
    """`unusual_label_fields`, less those that a flag gives another role."""
    flagged = _flagged_keys(request)
    return [field for field in unusual_label_fields(records) if field_key(field) not in flagged]


def fields_in(records: Iterable[Iterable[str]]) -> list[str]:
    """The fields of all these records, once each, in the order met."""
    return list(dict.fromkeys(field for record in records for field in record))


def listed(fields: Iterable[str]) -> str:
    """Names for a message."""
    shown = [repr(shorten(field, 40)) for field in fields]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED:] = ["..."]
    return ", ".join(shown) or "none"
