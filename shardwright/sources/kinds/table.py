"""Images that label tables list. One worker streams each table, and many look its images up."""

import functools
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from shardwright.batching import batches_by_size
from shardwright.dataset.sample import Note, NoteKind, Reject, warning
from shardwright.errors import BadRow, UsageError
from shardwright.features.classes import clean_label
from shardwright.sources.base import Batch, Claim, Found, Rank, Source
from shardwright.sources.files import locate, names
from shardwright.sources.files.flagged import flagged_files
from shardwright.sources.files.listing import OUTSIDE, TASK_SIZE, Listing
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.folders.patterns import label_pattern
from shardwright.sources.folders.reader import FolderReader
from shardwright.sources.parse import roles
from shardwright.sources.parse.header import NotATable
from shardwright.sources.parse.rows import SPLIT_OVERRULED, Row, make_sample
from shardwright.sources.parse.text import TextFile
from shardwright.sources.tables import search
from shardwright.sources.tables.assemble import TableSet, assemble
from shardwright.sources.tables.companion_columns import named_companions
from shardwright.sources.tables.discover import discover, unused_files
from shardwright.sources.tables.joins import InNoSplit
from shardwright.sources.tables.raw_rows import NumberedRow, size_of
from shardwright.sources.tables.splits import TableSplit
from shardwright.sources.tables.study import study_tables
from shardwright.sources.tables.table import Table
from shardwright.sources.tables.unlisted import UnlistedFiles
from shardwright.text import printable

_TASK_BYTES = 1 << 20
_EMPTY_SPLIT = warning("Some rows have an empty split, and went to train.")
_GIVEN_SPLIT_DECIDED = warning("Some split fields disagree with --labels SPLIT=FILE. The flag decided.")
_NO_MATCH = Note(NoteKind.COUNTED_WARNING, "listed images got no label from --label-pattern")
_IN_NO_SPLIT = Note(NoteKind.COUNTED_WARNING, "rows are in no split's list, and were left out")


class _ParsedRow(NamedTuple):
    row: Row
    record: dict[str, Any]
    where: str


class WholeTable(NamedTuple):
    """A part."""

    table_number: int


@dataclass(frozen=True)
class SearchForUnlistedFiles:
    """A part: one pass over the whole tree."""


class TableRows(NamedTuple):
    """A task."""

    table_number: int
    rows: list[NumberedRow]


class LabelTables(Source):
    name = "table"
    looks_for = "a label table"
    best_rank = Rank.LABEL_FILE
    takes_label_pattern = True
    kind = "label table"

    def __init__(self, survey: Survey, found: TableSet) -> None:
        tables = found.tables
        study = study_tables(survey, tables, were_discovered=bool(found.files) and not survey.request.labels)
        self.classes = next((table.classes for table in tables if table.classes), None)
        self.caption_field = roles.caption_field(
            roles.fields_in(table.fields for table in tables), survey.request
        )
        self.worker_libraries = ("pyarrow",) if any(table.is_parquet for table in tables) else ()
        self._tables = tables
        self._tree = survey.tree
        self._notes: list[Found] = [*found.notes, *study.notes, *unused_files(found, survey)]
        self._folder_labels = study.folder_labels
        self._is_folder = survey.form is SourceForm.FOLDER
        # It reads the splits that no table covers.
        self._folders = FolderReader(
            survey.request,
            survey.tree,
            study.layout,
            suffixes=study.suffixes,
            pattern=label_pattern(survey.request, survey.seen),
        )

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        if survey.form is SourceForm.FILE:
            table = _source_as_table(survey)
            return Claim(Rank.LABEL_FILE, "its rows name images", TableSet([table])) if table else None
        if survey.form is not SourceForm.FOLDER:
            return None
        if survey.request.labels is not None:
            return Claim(Rank.LABEL_FILE, "--labels is given", assemble(flagged_files(survey), survey))
        found = _usually_named_tables(survey) or discover(survey)
        if found:
            used = [
                printable(survey.tree.relative(path) or path)
                for table in found.tables
                for path in table.paths
            ]
            return Claim(
                Rank.LABEL_FILE, f"the rows of {', '.join(dict.fromkeys(used))} describe its images", found
            )
        if survey.request.columns:
            raise UsageError(
                "--columns names the columns of a table, and none was found in "
                f"{printable(survey.request.path)}. Give the table with --labels."
            )
        return None

    @classmethod
    def open(cls, survey: Survey, claim: Claim) -> Self:
        return cls(survey, claim.findings)

    def parts(self) -> Iterator[Batch | WholeTable | SearchForUnlistedFiles]:
        yield Batch(self._notes)
        yield from map(WholeTable, range(len(self._tables)))
        if self._is_folder:
            yield SearchForUnlistedFiles()

    def tasks(self, part: Batch | WholeTable | SearchForUnlistedFiles) -> Iterable[Any]:
        if isinstance(part, Batch):
            return [part]
        if isinstance(part, WholeTable):
            return self._cut_into_tasks(part.table_number)
        return UnlistedFiles(self._tables, self._folders).tasks()

    def read(self, task: Batch | TableRows | Listing, scratch: str) -> Iterator[Found]:
        if isinstance(task, Batch):
            return iter(task.found)
        if isinstance(task, TableRows):
            return self._read_rows(self._tables[task.table_number], task.rows)
        return self._folders.read(task)

    def _cut_into_tasks(self, table_number: int) -> Iterator[TableRows | Batch]:
        table = self._tables[table_number]
        file = TextFile(table.path)
        for rows in batches_by_size(table.raw_rows(file), _row_size, _TASK_BYTES, TASK_SIZE):
            yield TableRows(table_number, rows)
        if file.is_windows_1252:
            note = warning(f"{table.name} is not UTF-8, and was read as Windows-1252. Check its accents.")
            yield Batch([note])

    def _read_rows(self, table: Table, raw_rows: list[NumberedRow]) -> Iterator[Found]:
        reader = table.reader()
        rows = []
        for number, raw in raw_rows:
            where = f"{table.name}, line {number}"
            try:
                record = table.record(raw)
                row = table.row(record, reader, where)
                if row.image is None:
                    raise BadRow("names no image")
                rows.append(_ParsedRow(row._replace(number=number), record, where))
            except InNoSplit:
                yield _IN_NO_SPLIT
            except BadRow as fault:
                yield Reject(table.name, f"line {number} {fault}")
        yield from table.notes(reader, raw_rows)
        yield from self._samples(table, rows)

    def _samples(self, table: Table, rows: list[_ParsedRow]) -> Iterator[Found]:
        images = table.finder.find([parsed.row for parsed in rows])
        beside_images = locate.companions_of(images, self._folders.suffixes)
        in_columns = named_companions(table, [parsed.record for parsed in rows], images)
        is_outside = functools.cache(self._tree.is_outside)
        has_split_field = table.has_split_field
        for (row, _, where), image, beside, named in zip(rows, images, beside_images, in_columns):
            if image is None:
                yield self._without_image(table, row)
                continue
            written = locate.with_forward_slashes(row.image or "")
            source = locate.source_name(image.path, written, self._tree)
            if isinstance(named, BadRow):
                yield Reject(source, str(named))
                continue
            files = {key: file for key, file in beside.items() if file not in named.values()} | named
            for path, entry in (image, *files.values()):
                folder, _, _ = path.rpartition("/")
                if is_outside(path if entry.is_link else folder):
                    yield OUTSIDE
            split = table.split.of_row(row.split, self._folders.layout.meaning_of(source).split)
            if split is None and has_split_field:
                yield _EMPTY_SPLIT
            elif table.split.given and row.split not in (None, split):
                yield _GIVEN_SPLIT_DECIDED
            elif table.split.of_folder not in (None, split) and not table.split.given:
                yield SPLIT_OVERRULED
            if self._folders.pattern:
                row = row._replace(label=clean_label(self._folders.pattern.label_in(source) or "") or None)
                if row.label is None:
                    yield _NO_MATCH
            elif table.takes_folder_labels and row.label is None:
                row = row._replace(label=self._folder_labels.get(posixpath.dirname(source)))
            yield make_sample(
                row._replace(split=split),
                source=source,
                image=image.as_image(),
                lossless=image.is_lossless,
                default_id=printable(_as_id(written, self._tree.relative(image.path))),
                default_split=None,
                declared_in=where,
                companions={extension: file.as_companion() for extension, file in files.items()},
            )

    def _without_image(self, table: Table, row: Row) -> Reject:
        written = locate.with_forward_slashes(row.image or "")
        source = locate.source_name(next(iter(table.finder.candidates(row)), None), written, self._tree)
        matches = [self._tree.relative(path) or path for path in table.finder.matches(row)]
        if len(matches) > 1:
            return Reject(source, f"{table.name} may mean any of {roles.listed(matches[:3])}: write the path")
        return Reject(source, locate.why_missing(written, table.name))


def _as_id(written: str, in_source: str | None) -> str:
    """An absolute path may be another machine's, so the place where the image was found says more."""
    return in_source if in_source and locate.is_absolute(written) else written


def _row_size(row: NumberedRow) -> int:
    _, raw = row
    return size_of(raw)


def _source_as_table(survey: Survey) -> Table | None:
    request = survey.request
    extension = names.extension(request.path)
    if request.labels is not None or extension in names.IMAGES or extension in names.UNREADABLE_ARCHIVES:
        return None
    try:
        return Table(request.path, request, survey.tree, TableSplit())
    except NotATable:
        if extension in search.EXTENSIONS:
            raise
        return None


def _usually_named_tables(survey: Survey) -> TableSet | None:
    found = survey.once(search.find_tables)
    if not found.tables:
        return None
    found.refuse_rivals()
    found.refuse_unread_sheets(only_in_splits=True)
    return TableSet(found.tables)
