"""From a source's fields to a `Row`, and from a row and its image to a `Sample`. Every kind goes this way."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from shardwright.dataset.sample import Annotation, RawLayout, Sample, warning
from shardwright.errors import BadRow
from shardwright.features.companions import Companions
from shardwright.features.label import Label
from shardwright.features.meta import Meta
from shardwright.features.scalars import scalar
from shardwright.sources.fields.labels import RowLabels, read_labels
from shardwright.sources.fields.roles import (
    LABEL_NAME,
    Roles,
    choose_roles,
    field_key,
    named,
    named_by_flag,
    with_columns_and_targets,
)
from shardwright.sources.fields.values import split_name
from shardwright.sources.files import locate
from shardwright.sources.files.finder import ImageName
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.request import Request
from shardwright.storage import Blob
from shardwright.text import printable

NO_SPLIT = "has no split, where others have one"
SPLIT_OVERRULED = warning(
    "Some split fields disagree with their folder's or file's name. The fields decided."
)

_MOST_REMEMBERED = 1000
_OWN_LABEL = "\0label"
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

    def with_labels(self, labels: RowLabels) -> "Row":
        return self._replace(label=labels.label, annotations=(*self.annotations, *labels.annotations))


def parse_row(
    where: str,
    *,
    meta: dict[str, Any],
    sample_id: Any = None,
    image: Any = None,
    label: Any = None,
    split: Any = None,
    id_flag: str | None = None,
) -> Row:
    """A row, from values as a source holds them. With `id_flag`, it must have an id.

    Raises BadRow for a fault of this row alone, and DataError for one that needs a flag.
    """
    id_text = scalar(sample_id, "id")
    split_text = scalar(split, "split")
    if id_text is None and id_flag is not None:
        raise _no_id(id_flag)
    return Row(
        id=printable(id_text) if id_text else None,
        image=scalar(image, "image"),
        label=Label.parse(label, where),
        split=split_name(split_text) if split_text else None,
        meta=Meta.parse(meta),
    )


def parse_built_row(
    where: str, request: Request, *, sample_id: Any, label: Any, meta: dict[str, Any], split: Any = None
) -> Row:
    """A row of a dataset of ours. A flag may take its id, its labels or its target out of `meta` instead."""
    if request.id_field is not None and field_key(request.id_field) != "id":
        id_fields = named_by_flag(meta, request.id_field)
        sample_id = meta.pop(id_fields[0]) if id_fields else None
        if sample_id is None:
            raise _no_id(request.id_field)
    record = {"label": label, **meta}
    found = with_columns_and_targets(Roles(), record, request)
    if request.wants_labels and not request.label_columns:
        if request.label_field is not None and (in_meta := named_by_flag(meta, request.label_field)):
            found = found._replace(label=in_meta[0])
        elif request.label_field is None or field_key(request.label_field) in _OWN_LABEL_NAMES:
            # `meta` may have a field named "label" too, so the sample's own goes by a name that none has.
            record[_OWN_LABEL] = label
            found = found._replace(label=_OWN_LABEL)
    rest = {field: value for field, value in meta.items() if not found.uses(field)}
    row = parse_row(where, sample_id=sample_id, split=split, meta=rest)
    row = row.with_labels(read_labels(record, found, request, where))
    # Our ids are kept to the letter: a file's name may start with a space.
    return row._replace(id=printable(sample_id)) if isinstance(sample_id, str) else row


def _no_id(flag: str) -> BadRow:
    return BadRow(f"has no value in its id field, {flag!r}")


def make_sample(
    row: Row,
    *,
    source: str,
    image: Blob,
    lossless: bool,
    default_id: str,
    default_split: str | None,
    declared_in: str,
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
        declared_in=declared_in,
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
        """Raises as `parse_row` does."""
        roles = roles or self.roles(record, where)
        label = record.get(roles.label)
        if self._labels_are_names and isinstance(label, int) and field_key(roles.label) == "label":
            raise BadRow("has a number as its label, where others have a label_name")
        row = parse_row(
            where,
            sample_id=record.get(roles.id),
            image=record.get(roles.image),
            split=record.get(roles.split),
            meta={field: value for field, value in record.items() if not roles.uses(field)},
            id_flag=self._request.id_field,
        )
        return row.with_labels(read_labels(record, roles, self._request, where))
