"""One label table, whatever its form: its rows as records, the role of each field, and its split."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.dataset.sample import Note, warning
from shardwright.errors import BadRow, DataError
from shardwright.features.scalars import scalar
from shardwright.sources.fields import objects, roles
from shardwright.sources.fields.roles import Role, Roles
from shardwright.sources.fields.rows import Row, RowReader
from shardwright.sources.fields.study import study_fields
from shardwright.sources.files import names
from shardwright.sources.files.finder import ImageFinder
from shardwright.sources.files.path_rules import finder_for, some_names
from shardwright.sources.files.survey import Survey
from shardwright.sources.request import NO_LABEL, Request, pair_column
from shardwright.sources.tables import forms, json_rows
from shardwright.sources.tables.delimited import TableColumns
from shardwright.sources.tables.forms import NumberedRow, ParquetForm, RawRow, TableForm, size_of
from shardwright.sources.tables.header import IMAGE_PATH, NotATable, no_image_field
from shardwright.sources.tables.joins import JoinedList
from shardwright.sources.tables.json_rows import JsonForm
from shardwright.sources.tables.row_shape import IsImage, are_ids
from shardwright.text import printable

_SAMPLED_ROWS = 200
_SAMPLED_BYTES = 4 << 20


@dataclass
class TableSplit:
    given: str | None = None  # By `--labels SPLIT=FILE`.
    of_folder: str | None = None  # That of the folder that the file lies in.
    of_name: str | None = None  # As in `train.txt`.
    name_counts: bool = False  # A lone table that the user gives is the whole dataset, whatever its name.
    name_overrules_images: bool = False  # `train.txt` and `val.txt` may divide one folder, even `train/`.

    @property
    def likely(self) -> str | None:
        return self.given or self.of_folder or self.of_name

    @property
    def is_chosen_part(self) -> bool:
        """Whether the file is a split's list, and so need not name every image of a folder."""
        return bool(self.given or (self.of_name and self.name_counts))

    def of_row(self, in_field: str | None, of_image: str | None) -> str | None:
        """`of_image` is the split of the folder that the row's image lies in."""
        by_name = self.of_name if self.name_counts else None
        by_place = (by_name or of_image) if self.name_overrules_images else (of_image or by_name)
        return self.given or in_field or self.of_folder or by_place


class Table:
    fields: tuple[str, ...]
    classes: tuple[str, ...] | None  # In order, where its columns are the classes or it declares them.
    has_labels: bool
    is_list: bool  # It names images, perhaps with ids, and says nothing more of them.
    image_field: str

    def __init__(
        self,
        path: str,
        survey: Survey,
        split: TableSplit,
        is_image: IsImage | None = None,
        form: TableForm | None = None,
    ) -> None:
        """Reads the first rows, and refuses a table whose fields are in doubt."""
        request = survey.request
        self.path = path
        self.file = survey.text(path)
        self.split = split
        self.name = survey.name_of(path)
        self.finder = ImageFinder(survey.tree, ())  # `place_images` sets it, and the next.
        self.first_images: list[str] = []  # Those that some of its first rows lead to.
        self.label_names: dict[str, str] = {}  # What to call a label, such as an index, instead.
        self.labels_have_boxes = False
        self.takes_folder_labels = False
        self._joins: list[JoinedList] = []
        self._form = form or forms.find_form(self.file, request, is_image)
        self.is_parquet = isinstance(self._form, ParquetForm)
        self.unit = "item" if self._form is JsonForm.LIST else "line"  # What its rows' numbers count.
        self._header: list[str] = []
        self._roles: Roles | None = None  # In JSON, each row has its own.
        self._flags = request
        if isinstance(self._form, TableColumns):
            self._header = _with_repeats_numbered(self._form.names)
            self._flags = _flags_for(self._form, request)
        if not self.has_unnamed_columns:
            self._flags = objects.with_corner_columns(self._flags, self.first_records())
        self._settle_fields()

    @property
    def paths(self) -> list[str]:
        """Its own, and those of the lists that are joined to it."""
        return [self.path, *(path for joined in self._joins for path in joined.paths)]

    @property
    def has_split_field(self) -> bool:
        return bool(roles.possible_fields(Role.SPLIT, self.fields, self._request))

    @property
    def has_unnamed_columns(self) -> bool:
        """Whether neither a header nor `--columns` says what its columns are."""
        return isinstance(self._form, TableColumns) and not (self._form.has_header or self._flags.columns)

    @property
    def key_field(self) -> str | None:
        """The field by whose values other lists may refer to its rows."""
        if self.has_unnamed_columns:
            first = self._header[0]
            return first if first != self.image_field and self._starts_with_ids else None
        others = [field for field in self.fields if field != self.image_field]
        return next(iter(roles.named(others, ["id", "imageid", "imgid"])), None)

    def join(self, joined: JoinedList) -> None:
        role = Role(joined.field)
        if roles.named(self.fields, roles.USUAL_NAMES[role]) and not (role is Role.LABEL and self.is_list):
            raise DataError(f"both {self.name} and {joined.name} give the {role}. Give only one of them.")
        self._joins.append(joined)
        self._settle_fields()

    def use_label_field(self, field: str) -> None:
        self._flags = dataclasses.replace(self._flags, label_field=field)
        self._settle_fields()

    def drop_labels(self) -> None:
        self._flags = dataclasses.replace(self._flags, label_field=NO_LABEL)
        self._header = [name if name == self.image_field else "" for name in self._header]
        self._settle_fields()

    @property
    def taken_fields(self) -> list[str | None]:
        return [
            self.image_field,
            self.key_field,
            self._request.split_field,
            *self.companion_fields().values(),
        ]

    def label_candidates(self) -> list[str]:
        """The fields with no role that could hold the label."""
        found = roles.label_candidates(self.first_records(), self._request)
        return [field for field in found if field not in self.taken_fields]

    def companion_fields(self) -> dict[str, str]:
        """The field that each `--companion` and `--pair` names, for those that name one."""
        fields = [field for field in self.fields if field and field != self.image_field]
        named = {flag: roles.named_by_flag(fields, flag) for flag in self._request.companion}
        named |= {pair_column(name): roles.named_by_flag(fields, where) for name, where in self._request.pair}
        return {flag: found[0] for flag, found in named.items() if found}

    def place_images(self, survey: Survey) -> None:
        first = some_names([row.image_name for row in self.first_rows() if row.image])
        self.finder = finder_for(survey, self.path, self.split.likely, first)
        self.first_images = [image.path for image in self.finder.find(first) if image]

    def raw_rows(self) -> Iterator[NumberedRow]:
        return forms.rows(self.file, self._form)

    def record(self, raw: RawRow) -> dict[str, Any]:
        """A row's fields, with those that other lists give it. Raises BadRow."""
        record = self._own_record(raw)
        for joined in self._joins:
            key = scalar(record.get(joined.key_field), "id") or ""
            record[joined.field] = joined.value_for(key)
        return record

    def first_records(self) -> list[dict[str, Any]]:
        """Where a joined list has nothing for a row, it still comes, with its own fields."""
        records = []
        size = 0
        for _, raw in itertools.islice(self.raw_rows(), _SAMPLED_ROWS):
            with contextlib.suppress(BadRow):
                records.append(self._own_record(raw))
                size += size_of(raw)
                records[-1] = self.record(raw)
            if size > _SAMPLED_BYTES:
                break
        return records

    def row(self, record: dict[str, Any], where: str) -> Row:
        row = self._reader.read(record, where, self._roles)
        if row.label and self.labels_have_boxes:
            first_word, *_ = row.label.split()
            row = row._replace(label=first_word)
        if row.label in self.label_names:
            row = row._replace(label=self.label_names[row.label or ""])
        return row

    def first_rows(self) -> list[Row]:
        rows = []
        for record in self.first_records():
            with contextlib.suppress(BadRow):
                rows.append(self.row(record, self.name))
        return rows

    def sound_rows(self) -> Iterator[Row]:
        """Every row that parses."""
        for number, raw in self.raw_rows():
            with contextlib.suppress(BadRow):
                yield self.row(self.record(raw), f"{self.name}, {self.unit} {number}")

    def image_rows(self) -> Iterator[Row]:
        """Enough of each row to find its image by. It is quicker than `sound_rows`, and skips fewer."""
        for number, raw in self.raw_rows():
            try:
                record = self._own_record(raw)
                found = self._roles or self._reader.roles(record, self.name)
                row = Row(image=scalar(record.get(found.image or ""), "image"))
            except BadRow:
                continue
            if self.finder.rule and self.finder.rule.of_row:
                with contextlib.suppress(BadRow):
                    row = self.row(self.record(raw), f"{self.name}, {self.unit} {number}")
            if row.image:
                yield row

    def possible_images(self) -> Iterator[str]:
        """Every path that a row may mean."""
        for row in self.image_rows():
            yield from self.finder.all_paths(row.image_name)

    def values_of(self, field: str) -> Iterator[str]:
        for _, raw in self.raw_rows():
            with contextlib.suppress(BadRow):
                if value := scalar(self._own_record(raw).get(field), field):
                    yield value

    def unnamed_column_notes(self, rows: Sequence[NumberedRow]) -> Iterator[Note]:
        has_header = isinstance(self._form, TableColumns) and self._form.has_header
        for position, name in enumerate(self._header if has_header else []):
            if not name and any(isinstance(raw, list) and raw[position] for _, raw in rows):
                yield warning(f"Column {position + 1} of {self.name} has no name, and was left out.")

    def _own_record(self, raw: RawRow) -> dict[str, Any]:
        if isinstance(raw, BadRow):
            raise raw
        if isinstance(raw, str):
            return json_rows.record(raw)
        if isinstance(self._form, TableColumns) and any(raw[len(self._header) :]):
            advice = f"put quotes round a cell that holds {self._form.delimiter!r}"
            raise BadRow(f"has more than {len(self._header)} cells: {advice}")
        # An empty cell is no field, so a row that stops early is the same row.
        return {name: cell for name, cell in zip(self._header, raw) if name and cell}

    def _settle_fields(self) -> None:
        records = self.first_records()
        first_cells = [record.get(field, "") for record in records for field in self._header[:1]]
        self._starts_with_ids = are_ids(first_cells)
        joined = [item.field for item in self._joins]
        own = self._header or roles.fields_in(records)
        self.fields = (*own, *(field for field in joined if field not in own))
        named = [field for field in self.fields if field]
        study = study_fields(
            self._flags,
            records,
            printable(self.path),
            names=named,
            has_image_path=True,
            has_splits=bool(self.split.likely) or self.has_unnamed_columns,
            may_guess=not self.has_unnamed_columns,
            each_record=not self._header,
        )
        self._request, found = study
        self._reader = RowReader(self._request, self.fields)
        self.classes = self._request.settled_classes
        self._roles = found[0] if self._header else None
        self._refuse_if_no_images(found, records)
        self.field_notes = study.notes
        self.has_boxes = any(item.objects for item in found)
        for item in found:
            if isinstance(self._form, ParquetForm) and item.label in self._form.class_names:
                self.classes = self._form.class_names[item.label or ""]
        self.image_field = next(item.image for item in found if item.image)
        said = set(roles.fields_in(records) if self.has_unnamed_columns and records else named)
        split_fields = roles.possible_fields(Role.SPLIT, said, self._request)
        self.is_list = said <= {self.image_field, self.key_field, *split_fields}
        is_bare = self.is_list and self.has_unnamed_columns
        self.has_labels = study.has_labels and not is_bare

    def _refuse_if_no_images(self, found: list[Roles], records: list[dict[str, Any]]) -> None:
        """Raises NotATable, or another error."""
        where = printable(self.path)
        if not found:
            number, raw = next(self.raw_rows(), (0, ""))
            try:
                self._own_record(raw)
            except BadRow as fault:
                cause = f"{self.unit} {number} {fault}" if number else "it has no rows"
                raise NotATable(f"{where} is not a label table: {cause}. Mend it.") from None
        if not any(item.image for item in found):
            roles.check_flags(self.fields, self._request, where, [Role.IMAGE])
            values = (value for record in records for value in record.values())
            names_images = any(isinstance(value, str) and names.is_image(value) for value in values)
            raise no_image_field(self.path, self.fields, names_images=names_images)


def _with_repeats_numbered(columns: Sequence[str]) -> list[str]:
    header: list[str] = []
    for name in columns:
        unique = name
        count = 1
        while unique and unique in header:
            count += 1
            unique = f"{name}_{count}"
        header.append(unique)
    return header


def _flags_for(columns: TableColumns, request: Request) -> Request:
    """With several tables, a flag may be meant for another one, whose header has the field."""
    if columns.has_header or request.columns:
        return dataclasses.replace(request, image_field=columns.image or request.image_field)
    has_id = request.id_field is not None and roles.named_by_flag(columns.names, request.id_field)
    return dataclasses.replace(request, image_field=IMAGE_PATH, id_field=request.id_field if has_id else None)
