"""Which NumPy arrays belong together, and which of them holds the images, the labels and the ids."""

import dataclasses
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardwright.dataset.sample import Note, RawLayout, warning
from shardwright.errors import DataError
from shardwright.images.recipe import PixelRange
from shardwright.limits import MAX_CLASSES
from shardwright.sources.containers import npy
from shardwright.sources.containers.npy import StoredArray
from shardwright.sources.containers.source import split_facts
from shardwright.sources.fields import roles
from shardwright.sources.fields.roles import Role, Roles
from shardwright.sources.fields.study import multi_hot_width, refuse_missing_labels
from shardwright.sources.files import meanings, names
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.files.shards import split_of_shard
from shardwright.sources.parse.classes import LooseClasses, distinct, one_class_list
from shardwright.sources.plan import Fact
from shardwright.sources.request import Request

_USUAL_NAMES = {
    Role.IMAGE: ("x", "images", "image", "imgs", "data"),
    Role.LABEL: ("y", "labels", "label", "targets", "target"),
    Role.ID: ("id", "ids"),
}
_CLASS_LIST_NAMES = ("classes", "classnames", "labelnames")
_SAMPLED_ROWS = 200
_NUMBERS_AND_TEXT = "biufUS"  # As NumPy's `dtype.kind`.


class ArrayGroup(NamedTuple):
    """Arrays of one length that describe the same samples."""

    split: str
    first_position: int  # Of its samples, in the split.
    images: StoredArray
    raw: RawLayout
    scale: PixelRange | int
    columns: dict[str, StoredArray]  # By field.
    roles: Roles  # By field, and not by the arrays' own names.

    @property
    def can_be_read_in_place(self) -> bool:
        return self.images.offset is not None and self.images.dtype == np.uint8

    @property
    def is_compressed(self) -> bool:
        return any(array.offset is None for array in (self.images, *self.columns.values()))


class _ArrayName(NamedTuple):
    """The parts of a name such as `x_train_2`."""

    split: str | None
    field: str
    shard_number: str


class _GroupKey(NamedTuple):
    split: str
    holder: str  # The `.npz`, or the folder of `.npy` files.
    shard_number: str


class ArrayGrouping:
    """Sorts a source's arrays into `groups`, and finds its `classes` and `notes` on the way."""

    def __init__(self, arrays: Sequence[StoredArray], request: Request, where: str) -> None:
        self.groups: list[ArrayGroup] = []
        self.notes: list[Fact | Note] = []
        self.classes: tuple[str, ...] | None = None
        self.request = _with_flags_as_fields(request)
        self._where = where
        self._class_lists: dict[str, tuple[str, ...]] = {}
        self._named_splits: dict[str, str | None] = {}

        by_key = self._sort(arrays)
        spellings = roles.fields_in((array.key, _parse_name(array.key).field) for array in arrays)
        roles.check_flags(spellings, request, where)
        columns_flagged = roles.flagged_columns(spellings, self.request)
        self.request = dataclasses.replace(self.request, label_columns=columns_flagged)
        totals: dict[str, int] = {}
        for key, columns in sorted(by_key.items()):
            if group := self._group(key.split, totals.get(key.split, 0), columns):
                self.groups.append(group)
                totals[key.split] = group.first_position + group.images.num_rows
        if not any(totals.values()):
            shapes = roles.listed(f"{array.key} {array.shape}" for array in arrays)
            raise DataError(
                f"no samples in {where}. Looked for an array such as x_train or images, of shape "
                f"(count, height, width) or (count, height, width, channels). The arrays are {shapes}."
            )
        images = [group.images for group in self.groups]
        self.notes += split_facts(
            {array.file.relative: self._named_splits[array.name] for array in images}, request
        )
        if self._class_lists and any(group.roles.label for group in self.groups):
            fields = roles.fields_in(group.columns for group in self.groups)
            if roles.takes_class_list(fields, self.request.label_field, _USUAL_NAMES[Role.LABEL]):
                self.classes = LooseClasses(one_class_list(self._class_lists))
        self._settle_labels()

    def _settle_labels(self) -> None:
        labelled = [group for group in self.groups if group.roles.label]
        if labelled and self.request.multi_label:
            labels = labelled[0].columns[labelled[0].roles.label or ""]
            width = multi_hot_width(list(labels.values(0, min(labels.num_rows, _SAMPLED_ROWS))))
            self.request = dataclasses.replace(self.request, multi_hot_width=width)
        elif not labelled and not self.request.label_columns:
            fields = roles.fields_in(group.columns for group in self.groups)
            refuse_missing_labels(self.request, fields, self._where)
        self.classes = self.classes or self.request.settled_classes

    def _sort(self, arrays: Sequence[StoredArray]) -> dict[_GroupKey, dict[str, StoredArray]]:
        """Each group's arrays, by field. Lists of class names are set aside."""
        image_counts = {array.num_rows for array in arrays if len(array.shape) >= 3}
        by_key: dict[_GroupKey, dict[str, StoredArray]] = {}
        for array in arrays:
            name = _parse_name(array.key)
            if classes := _class_names(array, name.field, image_counts):
                self._class_lists[array.name] = classes
                continue
            holder = array.file.relative if array.member else posixpath.dirname(array.file.relative)
            split = name.split or split_of_shard(holder)
            self._named_splits[array.name] = split
            columns = by_key.setdefault(_GroupKey(split or TRAIN, holder, name.shard_number), {})
            if name.field in columns:
                raise array.error(f"and {columns[name.field].name} go by the same name. Rename one.")
            columns[name.field] = array
        return by_key

    def _choose(self, role: Role, columns: dict[str, StoredArray]) -> str | None:
        usual = roles.named(columns, _USUAL_NAMES[role])
        candidates = [usual]
        if role is Role.IMAGE:
            stacks = [field for field, array in columns.items() if len(array.shape) >= 3]
            candidates = [[field for field in usual if field in stacks], usual, stacks]
        return roles.choose_field(role, columns, self.request, self._where, candidates)

    def _group(self, split: str, first_position: int, columns: dict[str, StoredArray]) -> ArrayGroup | None:
        image_field = self._choose(Role.IMAGE, columns)
        images = None if image_field is None else columns.pop(image_field)
        label_field = self._choose(Role.LABEL, columns)
        id_field = self._choose(Role.ID, columns)
        if images is None:
            self.notes += map(_left_out, columns.values())
            return None
        raw = npy.raw_layout(images)
        found = roles.with_columns_and_targets(Roles(id=id_field, label=label_field), columns, self.request)
        kept = {}
        for field, array in columns.items():
            if found.uses(field):
                _check_labels_or_ids(array, images)
            elif (
                not _is_column_of(array, images) or array.dtype.kind not in _NUMBERS_AND_TEXT or array.fortran
            ):
                self.notes.append(_left_out(array))
                continue
            kept[field] = array
        if not found.has_labels:
            _refuse_single_image(images)
        self.notes += found._replace(
            id=kept[id_field].key if id_field else None,
            image=images.key,
            label=kept[label_field].key if label_field else None,
        ).notes()
        scale = npy.scale_of(images, self.request.pixel_range)
        if isinstance(scale, PixelRange):
            self.notes.append(
                Fact("images", f"any values of {images.name} outside --pixel-range are clipped")
            )
        elif self.request.pixel_range:
            self.notes.append(warning(f"{images.name} holds uint8, so --pixel-range left it as it was."))
        elif not npy.holds_integers(images):
            text = f"{images.name} holds {images.dtype.name}, read as values from 0 to {255 // scale}"
            self.notes.append(Fact("images", text))
        return ArrayGroup(split, first_position, images, raw, scale, kept, found)


def _parse_name(key: str) -> _ArrayName:
    words = re.findall(r"[^\W_]+", names.lower_with_spaces(key))
    # `arr_0` and `arr_1` are what np.savez calls arrays that have no names.
    is_numbered = len(words) > 1 and words[-1].isdigit() and words[:-1] != ["arr"]
    number = words.pop() if is_numbered else ""
    split = next((word for word in words if meanings.split_named(word)), None)
    return _ArrayName(split, "_".join(word for word in words if word != split), number)


def _with_flags_as_fields(request: Request) -> Request:
    """`--label-field y_train` means `y` in every split."""

    def as_field(flag: str | None) -> str | None:
        if flag is None:
            return None
        # Unlike "", this does not turn labels off, and it still matches a name that is only a split's.
        return ",".join(_parse_name(name).field or "_" for name in flag.split(","))

    return dataclasses.replace(
        request,
        id_field=as_field(request.id_field),
        image_field=as_field(request.image_field),
        label_field=as_field(request.label_field) if request.wants_labels else request.label_field,
        target_field=tuple(as_field(name) or name for name in request.target_field),
    )


def _is_column_of(array: StoredArray, images: StoredArray) -> bool:
    return len(array.shape) in (1, 2) and array.num_rows == images.num_rows and array.row_bytes > 0


def _left_out(array: StoredArray) -> Note:
    return warning(f"The array {array.name} is not a field of any image, and was left out.")


def _check_labels_or_ids(array: StoredArray, images: StoredArray) -> None:
    # An array of objects gets a message of its own.
    if not _is_column_of(array, images) or array.dtype.kind not in _NUMBERS_AND_TEXT + "O":
        raise array.error(
            f"has the shape {array.shape}, and {images.key} has {images.num_rows:,} images. "
            "It needs one number or name for each. --label-field can choose another array."
        )
    array.check_readable()


def _refuse_single_image(images: StoredArray) -> None:
    if len(images.shape) != 3:
        return
    _, width, channels = images.shape
    if channels in (3, 4) and width >= 16:
        raise images.error(
            f"has the shape {images.shape}, which looks like one colour image. "
            "Stack the images into one array of shape (count, height, width, channels)."
        )


def _class_names(array: StoredArray, field: str, image_counts: set[int]) -> tuple[str, ...] | None:
    is_list_of_text = len(array.shape) == 1 and array.dtype.kind in "US"
    if not is_list_of_text or roles.field_key(field) not in _CLASS_LIST_NAMES:
        return None
    found = [str(value) for value in array.values(0, min(array.num_rows, MAX_CLASSES))]
    # A name for each image has many repeats. A list of classes may have a few.
    if array.num_rows in image_counts and len(set(found)) < 0.9 * len(found):
        return None
    if array.num_rows > MAX_CLASSES:
        raise array.error(f"names more than {MAX_CLASSES:,} classes, which is the limit.")
    return distinct(found)
