"""From a source's fields to a `Row`, and from a row and its image to a `Sample`. Every kind goes this way."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.dataset.sample import Annotation, RawLayout, Sample, warning
from shardwright.errors import BadRow
from shardwright.features.companions import Companions
from shardwright.features.meta import Meta
from shardwright.features.scalars import scalar
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.fields.labels import read_labels
from shardwright.sources.fields.roles import (
    LABEL_NAME,
    Roles,
    choose_roles,
    field_key,
    fields_in,
    named,
    named_by_flag,
    with_columns_and_targets,
)
from shardwright.sources.fields.values import split_name
from shardwright.sources.files import locate
from shardwright.sources.files.finder import ImageName
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.parse.strict_json import TOO_LARGE
from shardwright.sources.request import Request
from shardwright.storage import Blob
from shardwright.text import printable

NO_SPLIT = "has no split, where others have one"
SPLIT_OVERRULED = warning(
    "Some split fields disagree with their folder's or file's name. The fields decided."
)

_MOST_REMEMBERED = 1000
# `meta` may have fields named "id" and "label" too, so a built sample's own go by names that none has.
_OWN_ID, _OWN_LABEL, _OWN_SPLIT = "\0id", "\0label", "\0split"
_OWN_LABEL_NAMES = ("label", "labels", LABEL_NAME, "cls")


class Row(NamedTuple):
    """What a sidecar, a table's row or a record says about one sample."""

    id: str | None = None
    image: str | None = None  # Its path, as written.
    label: str | None = None
    split: str | None = None
    meta: str = ""
    annotations: tuple[Annotation, ...] = ()
    number: int = 0  # In its table.

    @property
    def image_name(self) -> ImageName:
        return ImageName(locate.with_forward_slashes(self.image or ""), self.split, self.label)


def read_row(
    record: Mapping[Any, Any],
    found: Roles,
    request: Request,
    where: str,
    classes: Sequence[str] | None = None,
) -> Row:
    """The fields with no role go to `meta`. `classes` name the places of a multi-hot list.

    Raises BadRow for a fault of this record alone, and DataError for one that needs a flag.
    """
    sample_id = scalar(record.get(found.id), "id")
    split = scalar(record.get(found.split), "split")
    if sample_id is None and request.id_field is not None:
        raise BadRow(f"has no value in its id field, {request.id_field!r}")
    image = scalar(record.get(found.image), "image")
    meta = Meta.parse({field: value for field, value in record.items() if not found.uses(field)})
    if len(meta) > MAX_ROW_BYTES:
        raise BadRow(f"has further fields whose text {TOO_LARGE}")
    split = split and split_name(split)
    label, annotations = read_labels(record, found, request, where, classes)
    return Row(sample_id and printable(sample_id), image, label, split, meta, annotations)


def read_built_row(
    where: str, request: Request, *, sample_id: Any, label: Any, meta: dict[str, Any], split: Any = None
) -> Row:
    """A row of a dataset of ours. A flag may take its id, its labels or its target out of `meta` instead."""
    record = {**meta, _OWN_SPLIT: split}
    found = with_columns_and_targets(Roles(split=_OWN_SPLIT), fields_in([["label"], meta]), request)
    if found.uses("label"):
        record.setdefault("label", label)
    if request.id_field is None or field_key(request.id_field) == "id":
        record[_OWN_ID] = sample_id
        found = found._replace(id=_OWN_ID)
    elif in_meta := named_by_flag(meta, request.id_field):
        found = found._replace(id=in_meta[0])
    if request.wants_labels and not request.label_columns:
        if request.label_field is not None and (in_meta := named_by_flag(meta, request.label_field)):
            found = found._replace(label=in_meta[0])
        elif request.label_field is None or field_key(request.label_field) in _OWN_LABEL_NAMES:
            record[_OWN_LABEL] = label
            found = found._replace(label=_OWN_LABEL)
    row = read_row(record, found, request, where)
    # Our ids are kept to the letter: a file's name may start with a space.
    written_id = record.get(found.id or "")
    return row._replace(id=printable(written_id)) if isinstance(written_id, str) else row


def make_sample(
    row: Row,
    *,
    source: str,
    image: Blob,
    lossless: bool,
    default_id: str,
    default_split: str | None,
    declared_in: str | None = None,
    raw: RawLayout | None = None,
    companions: dict[str, Blob] | None = None,
) -> Sample:
    """The sample that a row describes. The defaults serve where the row has no id or no split."""
    return Sample(
        id=row.id or default_id,
        split=row.split or default_split or TRAIN,
        label=row.label,
        source=source,
        image=image,
        lossless=lossless,
        raw=raw,
        meta=row.meta,
        companions=Companions.parse(companions) if companions else (),
        annotations=row.annotations,
        declared_in=source if declared_in is None else declared_in,
        row_number=row.number,
    )


class RowReader:
    """Turns records into rows. Each record's own fields decide, so files need not agree on spelling."""

    def __init__(
        self, request: Request, seen_fields: Iterable[str] = (), *, has_image_path: bool = True
    ) -> None:
        self._request = request
        self._has_image_path = has_image_path
        self._labels_are_names = request.label_field is None and bool(named(seen_fields, [LABEL_NAME]))
        self._roles_by_fields: dict[tuple[str, ...], Roles] = {}

    def roles(self, record: dict[str, Any], where: str) -> Roles:
        fields = tuple(record)
        roles = self._roles_by_fields.get(fields)
        if roles is None:
            # An "image" that is an object describes the image, and does not name it.
            described = [field for field in named(fields, ["image"]) if isinstance(record[field], dict)]
            usable = [field for field in fields if field not in described]
            roles = choose_roles(usable, self._request, where, has_image_path=self._has_image_path)
            if len(self._roles_by_fields) < _MOST_REMEMBERED:
                self._roles_by_fields[fields] = roles
        return roles

    def read(self, record: dict[Any, Any], where: str, roles: Roles | None = None) -> Row:
        """Raises as `read_row` does."""
        roles = roles or self.roles(record, where)
        label = record.get(roles.label)
        if self._labels_are_names and isinstance(label, int) and field_key(roles.label) == "label":
            raise BadRow("has a number as its label, where others have a label_name")
        return read_row(record, roles, self._request, where)
