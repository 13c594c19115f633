"""Images that label tables list. One worker streams each table, and many look its images up."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.dataset.sample import Note, Reject, warning
from shardwright.errors import BadRow, UsageError
from shardwright.features.classes import clean_label
from shardwright.features.labels import Labels
from shardwright.recipe.label_files import LabelFile
from shardwright.sources.fields import roles
from shardwright.sources.fields.roles import Role
from shardwright.sources.fields.rows import NO_SPLIT, SPLIT_OVERRULED, Row, make_sample
from shardwright.sources.files import locate, names
from shardwright.sources.files.bundles import Suffixes, bundle
from shardwright.sources.files.layout import FolderLayout, layout_of
from shardwright.sources.files.listing import TASK_SIZE, Listing, Tree
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.files.survey import SourceForm, Survey, flagged_files
from shardwright.sources.folders.patterns import label_pattern
from shardwright.sources.folders.reader import FolderReader
from shardwright.sources.plan import Claim, Fact, Found, Kind, LabelOrigin, Plan, Rank, counted
from shardwright.sources.request import Request, build_command, choices
from shardwright.sources.tables.assemble import TableSet, assemble
from shardwright.sources.tables.discover import TABLE_EXTENSIONS, discover, find_tables, unused_splits
from shardwright.sources.tables.forms import NumberedRow, size_of
from shardwright.sources.tables.header import NotATable
from shardwright.sources.tables.joins import InNoSplit
from shardwright.sources.tables.labels import (
    class_folders_of_splits,
    find_label_column,
    labels_of_listed_folders,
    lies_in_class_folders,
    name_numbered_labels,
    refuse_doubtful_labels,
    refuse_repeated_inner_folders,
    settle_placeholder_labels,
)
from shardwright.sources.tables.other_files import UnlistedFiles, named_companions, unstored_file_columns
from shardwright.sources.tables.table import Table, TableSplit
from shardwright.text import printable

_TASK_BYTES = 1 << 20
_GIVEN_SPLIT_DECIDED = warning("Some split fields disagree with --labels SPLIT=FILE. The flag decided.")
_NO_MATCH = counted("listed images got no label from --label-pattern")
_IN_NO_SPLIT = counted("rows are in no split's list, and were left out")
_MOST_COMPANIONS = 8


class _ParsedRow(NamedTuple):
    row: Row
    record: dict[str, Any]
    where: str


class TableRows(NamedTuple):
    """A task."""

    table_number: int
    rows: list[NumberedRow]


@dataclass(frozen=True)
class LabelTables(Kind):
    name = "table"
    looks_for = "a label table"
    best_rank = Rank.LABEL_FILE
    takes = ("label_pattern", "split_field")

    tables: Sequence[Table]
    folders: FolderReader  # It reads the splits that no table covers.
    folder_labels: Mapping[str, str]
    takes_whole_tree: bool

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
            used = dict.fromkeys(survey.name_of(path) for table in found.tables for path in table.paths)
            return Claim(Rank.LABEL_FILE, f"the rows of {', '.join(used)} describe its images", found)
        if survey.request.columns:
            raise UsageError(
                "--columns names the columns of a table, and none was found in "
                f"{printable(survey.request.path)}. Give the table with --labels."
            )
        return None

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        found: TableSet = claim.findings
        request, tables = survey.request, found.tables
        folder_labels, notes = _settle_labels(survey, found)
        images = [path for table in tables for path in table.first_images]
        layout = _layout(survey, images, _first_labels(tables) | set(folder_labels.values()))
        if request.wants_labels and all(table.takes_folder_labels for table in tables):
            layout = layout._replace(has_classes=layout.has_classes or bool(class_folders_of_splits(survey)))
        for table in tables:
            notes += [*_facts(table, survey), *table.field_notes, *_unused_split_name(table, layout, request)]
        suffixes = _suffixes(images, survey.flagged_suffixes)
        pattern = label_pattern(request, survey.seen)
        folders = FolderReader(request, survey.tree, layout, suffixes=suffixes, pattern=pattern)
        has_labels = pattern or any(table.has_labels for table in tables)
        return Plan(
            "label table",
            cls(tables, folders, folder_labels, survey.form is SourceForm.FOLDER),
            notes=[*notes, *found.facts, *unused_splits(found, survey)],
            labels_from=LabelOrigin.FILES if has_labels else LabelOrigin.PATHS,
            classes=next((table.classes for table in tables if table.classes), None),
            has_repeated_rows=any(table.has_boxes for table in tables),
            caption_field=roles.caption_field(roles.fields_in(table.fields for table in tables), request),
            worker_libraries=("pyarrow",) if any(table.is_parquet for table in tables) else (),
        )

    def parts(self) -> Iterator[int | None]:
        """Each table's number, and None for one pass over the files that no row names."""
        yield from range(len(self.tables))
        if self.takes_whole_tree:
            yield None

    def tasks(self, part: int | None) -> Iterable[TableRows | Listing | Found]:
        if part is None:
            return UnlistedFiles(self.tables, self.folders).tasks()
        runs = batches_by_size(self.tables[part].raw_rows(), _row_size, _TASK_BYTES, TASK_SIZE)
        return (TableRows(part, rows) for rows in runs)

    def read(self, task: TableRows | Listing, scratch: str) -> Iterator[Found]:
        if isinstance(task, Listing):
            yield from self.folders.read(task)
            return
        table = self.tables[task.table_number]
        rows = []
        for number, raw in task.rows:
            where = f"{table.name}, {table.unit} {number}"
            try:
                record = table.record(raw)
                row = table.row(record, where)
                if row.image is None:
                    raise BadRow("names no image")
                rows.append(_ParsedRow(row._replace(number=number), record, where))
            except InNoSplit:
                yield _IN_NO_SPLIT
            except BadRow as fault:
                yield Reject(table.name, f"{table.unit} {number} {fault}")
        yield from table.unnamed_column_notes(task.rows)
        yield from self._samples(table, rows)

    def _samples(self, table: Table, rows: list[_ParsedRow]) -> Iterator[Found]:
        images = table.finder.find([parsed.row.image_name for parsed in rows])
        beside_images = locate.companions_of(images, self.folders.suffixes, self.folders.tree)
        in_columns = named_companions(table, [parsed.record for parsed in rows], images)
        has_split_field = table.has_split_field
        for (row, _, where), image, beside, named in zip(rows, images, beside_images, in_columns):
            if image is None:
                yield self._without_image(table, row)
                continue
            written = locate.with_forward_slashes(row.image or "")
            source = locate.source_name(image.path, written, self.folders.tree)
            if isinstance(named, BadRow):
                yield Reject(source, str(named))
                continue
            files = {key: file for key, file in beside.items() if file not in named.values()} | named
            split = table.split.of_row(row.split, self.folders.layout.meaning_of(source).split)
            if split is None and has_split_field:
                yield Reject(source, f"{where} {NO_SPLIT}")
                continue
            if table.split.given and row.split not in (None, split):
                yield _GIVEN_SPLIT_DECIDED
            elif table.split.of_folder not in (None, split) and not table.split.given:
                yield SPLIT_OVERRULED
            if self.folders.pattern:
                row = row._replace(label=clean_label(self.folders.pattern.label_in(source) or "") or None)
                if row.label is None:
                    yield _NO_MATCH
            elif table.takes_folder_labels and row.label is None:
                row = row._replace(label=self.folder_labels.get(posixpath.dirname(source)))
            yield make_sample(
                row._replace(split=split),
                source=source,
                image=image.as_image(),
                lossless=image.is_lossless,
                default_id=printable(image.path if locate.is_absolute(written) else written),
                default_split=None,
                declared_in=where,
                companions={extension: file.as_companion() for extension, file in files.items()},
            )

    def _without_image(self, table: Table, row: Row) -> Reject:
        written = locate.with_forward_slashes(row.image or "")
        source = locate.source_name(
            next(iter(table.finder.candidates(row.image_name)), None), written, self.folders.tree
        )
        matches = [self.folders.tree.relative(path) or path for path in table.finder.matches(row.image_name)]
        if len(matches) > 1:
            return Reject(source, f"{table.name} may mean any of {roles.listed(matches[:3])}: write the path")
        return Reject(source, locate.why_missing(written, table.name))


def _row_size(row: NumberedRow) -> int:
    _, raw = row
    return size_of(raw)


def _source_as_table(survey: Survey) -> Table | None:
    request = survey.request
    extension = names.extension(request.path)
    if request.labels is not None or extension in names.IMAGES or extension in names.UNREADABLE_ARCHIVES:
        return None
    try:
        return Table(request.path, survey, TableSplit())
    except NotATable:
        if extension in TABLE_EXTENSIONS:
            raise
        return None


def _usually_named_tables(survey: Survey) -> TableSet | None:
    found = survey.once(find_tables)
    if not found.tables:
        return None
    found.refuse_rivals()
    found.refuse_unread_sheets(only_in_splits=True)
    return TableSet(found.tables)


def _settle_labels(survey: Survey, found: TableSet) -> tuple[dict[str, str], list[Fact | Note]]:
    """Checks the flags against the tables' fields, and settles where each table's labels come from.

    Gives the label of each image's folder, for the tables that take those, and notes for the plan.
    """
    request, tables = survey.request, found.tables
    where = ", ".join(printable(table.path) for table in tables)
    fields = [field for field in roles.fields_in(table.fields for table in tables) if field]
    roles.check_flags(fields, request, where, [role for role in Role if role is not Role.IMAGE])

    were_discovered = bool(found.files) and not request.labels
    notes: list[Fact | Note] = []
    for table in tables:
        table.place_images(survey)
        notes += unstored_file_columns(table, request)
        if request.wants_labels and request.label_pattern is None:
            notes += find_label_column(table, survey)
            may_take = table.is_list or (were_discovered and lies_in_class_folders(table, survey))
            table.takes_folder_labels = may_take and not table.has_labels
    refuse_doubtful_labels(tables, survey)
    notes += settle_placeholder_labels(tables)
    folder_labels = labels_of_listed_folders([table for table in tables if table.takes_folder_labels], survey)
    refuse_repeated_inner_folders(folder_labels, request)
    return folder_labels, [*notes, *name_numbered_labels(tables, folder_labels, survey)]


def _first_labels(tables: Sequence[Table]) -> set[str]:
    labels: set[str] = set()
    for table in tables:
        labels.update(table.classes or ())
        for row in table.first_rows():
            labels.update([row.label] if row.label else dict(row.annotations).get(Labels, ()))
    return labels


def _facts(table: Table, survey: Survey) -> Iterator[Fact]:
    split = table.split.of_row(None, None)
    for path in table.paths:
        role = f", for {split}" if split and path == table.path else ""
        topic = "labels" if table.has_labels and path == table.path else "lists"
        yield Fact(topic, survey.name_of(path) + role, survey.tree.relative(path))
    if table.finder.search and table.first_images:
        example = survey.name_of(table.first_images[0])
        yield Fact("images", f"those of {table.name} are found by their names, as in {example}")
    elif table.finder.rule:
        yield Fact(
            "images", f"the paths in {table.name} are found as {table.finder.rule.described(survey.tree)}"
        )
    if table.takes_folder_labels:
        yield Fact("labels", f"the folders of the images in {table.name}")


def _unused_split_name(table: Table, layout: FolderLayout, request: Request) -> Iterator[Note]:
    split = table.split
    is_name_unused = split.of_name not in (None, TRAIN) and split.of_row(None, None) is None
    if is_name_unused and request.labels and not (table.has_split_field or layout.has_splits):
        command = build_command(request, labels=(str(LabelFile(table.path, split.of_name)),))
        yield warning(
            f"The rows of {table.name} went to train." + choices({f"put them in {split.of_name}": command})
        )


def _layout(survey: Survey, images: Sequence[str], labels: set[str]) -> FolderLayout:
    if survey.form is SourceForm.FILE:
        # The folder that the table lies in may hold anything, so only its images can show splits there.
        image_folders = [posixpath.dirname(survey.tree.relative(path) or "") for path in images]
        if not layout_of(image_folders).has_splits:
            return FolderLayout()
        survey = Survey(Request(survey.tree.root, out=survey.request.out, ignore=survey.request.hidden))
    layout = survey.layout
    # In a split that has no table, folders are classes only if the tables know them as such.
    folders = {layout.meaning_of(f"{path}/").class_folder for path in survey.image_folders()}
    folders.update(*survey.once(class_folders_of_splits).values())
    return layout._replace(has_classes=any(clean_label(name) in labels for name in folders if name))


def _suffixes(images: Sequence[str], flagged: Suffixes) -> Suffixes:
    """The commonest companions in the first images' folders, and those that flags name."""
    counts: Counter[tuple[str, str]] = Counter()
    folders = list(dict.fromkeys(storage.parent(image) for image in images))
    for folder in folders[:4]:
        tree = Tree(folder)
        for item in bundle(tree.start_of(tree.top, 1000).listing.files, flagged).bundles:
            counts.update(item.suffixes(flagged).items())
    return flagged | dict(pair for pair, _ in counts.most_common(_MOST_COMPANIONS))
