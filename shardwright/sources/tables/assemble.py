"""From several label files to tables: which list images, which split each is, and which are joined by id."""

import functools
import itertools
import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.errors import DataError, UsageError
from shardwright.recipe.label_files import LabelFile
from shardwright.sources.files import meanings, names
from shardwright.sources.files.meanings import TRAIN_AND_VAL
from shardwright.sources.files.path_rules import image_index
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.text import TextFile
from shardwright.sources.plan import Fact
from shardwright.sources.tables import file_names
from shardwright.sources.tables.forms import TableForm, has_one_value_a_line, labels_in_order
from shardwright.sources.tables.header import NotATable
from shardwright.sources.tables.joins import (
    InNoSplit,
    JoinedList,
    first_pairs,
    numbered_names,
    refuse_several_values,
    split_codes,
)
from shardwright.sources.tables.table import Table, TableSplit
from shardwright.text import printable


class TableSet(NamedTuple):
    tables: Sequence[Table]
    files: Sequence[LabelFile] = ()  # What `--labels` would have to say to give these.
    facts: Sequence[Fact] = ()


def open_table(file: LabelFile, survey: Survey, form: TableForm | None = None) -> Table:
    folder = posixpath.dirname(survey.tree.relative(file.path) or "")
    split = TableSplit(
        file.split, survey.layout.meaning_of(f"{folder}/").split, file_names.split_of_file(file.path)
    )
    images = survey.once(image_index)
    return Table(file.path, survey, split, images.has if images else None, form)


def assemble(files: Sequence[LabelFile], survey: Survey) -> TableSet:
    """Each file becomes a table, or a column that is joined to the tables."""
    may_be_joined = [survey.text(file.path) for file in files if len(files) > 1 and file.split is None]
    partitions = {file: codes for file in may_be_joined if (codes := split_codes(file))}
    class_lists = [file for file in may_be_joined if _is_class_list(file)]
    others = [file for file in files if survey.text(file.path) not in (*partitions, *class_lists)]
    tables, label_lists, facts = _tables_and_label_lists(others or files, survey)
    if class_lists and not label_lists:
        raise UsageError(f"--labels {printable(class_lists[0].path)}: give a list of classes with --classes.")
    _settle_named_splits(tables, are_flagged=survey.request.labels is not None)
    tables = _with_split_lists_joined(tables)
    for table in tables:
        for file in label_lists:
            refuse_several_values(file)
            table.join(JoinedList.of_file("label", table.key_field, file, _class_names(file, class_lists)))
        for file, codes in partitions.items():
            key_field = table.key_field if is_keyed_by_id(file, table) else table.image_field
            table.join(JoinedList.of_file("split", key_field, file, codes))
    for file, codes in partitions.items():
        if numbers := [f"{code} as {split}" for code, split in codes.items() if code.isdecimal()]:
            facts.append(Fact("splits", f"{survey.name_of(file.path)} is read with {', '.join(numbers)}"))
    return TableSet(tables, files, facts)


def is_keyed_by_id(file: TextFile, table: Table) -> bool:
    """Whether a file's lines start with the ids that a table gives its images, and name no image."""
    if table.key_field is None or file.path == table.path:
        return False
    pairs = first_pairs(file)
    if any(names.is_image(cell) for pair in pairs for cell in pair):
        return False
    keys = {key for key, _ in pairs}
    return len(keys.intersection(table.values_of(table.key_field))) * 2 >= len(keys) > 0


def _is_class_list(file: TextFile) -> bool:
    """Roboflow's `_classes.csv` has such a name, and is a table of images."""
    if not file_names.is_named_as_class_list(file.path):
        return False
    return not any(names.is_image(key) for key, _ in first_pairs(file))


def _tables_and_label_lists(
    files: Sequence[LabelFile], survey: Survey
) -> tuple[list[Table], list[TextFile], list[Fact]]:
    """The second are files of `id label` lines, whose ids another file gives to images."""
    tables, errors = [], {}
    for file in files:
        try:
            tables.append(open_table(file, survey))
        except (NotATable, UsageError) as error:
            errors[file] = error
    with_ids = [table for table in tables if table.is_list and table.key_field]
    texts = [survey.text(file.path) for file in files]
    label_lists = [text for text in texts if any(is_keyed_by_id(text, table) for table in with_ids)]
    facts = []
    for file, refusal in errors.items():
        if survey.text(file.path) in label_lists:
            continue
        if not isinstance(refusal, NotATable) or not has_one_value_a_line(survey.text(file.path)):
            raise refusal
        form = labels_in_order(file.path, survey)
        tables.append(open_table(file, survey, form))
        folder = printable(form.folder.path or ".")
        facts.append(
            Fact("images", f"the lines of {tables[-1].name} are for those in {folder}/, sorted by name")
        )
    return [table for table in tables if table.file not in label_lists], label_lists, facts


def _settle_named_splits(tables: Sequence[Table], *, are_flagged: bool) -> None:
    named = {meanings.usual(table.split.likely) for table in tables}
    for table in tables:
        table.split.name_overrules_images = len(tables) > 1
        table.split.name_counts = len(tables) > 1 or table.is_list or not are_flagged
        if table.split.of_name == TRAIN_AND_VAL and named.isdisjoint({"train", "val"}):
            table.split.of_name = "train"


def _with_split_lists_joined(tables: list[Table]) -> list[Table]:
    """Beside one table of all the labels, bare lists only say which split each of its rows is in."""
    lists = [table for table in tables if table.is_list and table.split.likely]
    rest = [table for table in tables if table not in lists]
    if not lists or len(rest) != 1 or rest[0].split.likely:
        return tables
    pairs = functools.partial(_splits_of_listed_images, lists)
    rest[0].join(
        JoinedList("split", rest[0].image_field, [table.path for table in lists], pairs, {}, InNoSplit)
    )
    return rest


def _splits_of_listed_images(lists: Sequence[Table]) -> Iterator[tuple[str, str]]:
    for table in lists:
        yield from ((written, table.split.likely or "") for written in table.values_of(table.image_field))


def _class_names(label_list: TextFile, flagged: Sequence[TextFile]) -> dict[str, str]:
    """What the numbers in a joined list stand for, if a numbered list of classes lies beside it."""
    folder = storage.parent(label_list.path)
    beside = (
        storage.join(folder, entry.name) for entry in sorted(storage.list_dir(folder)) if not entry.is_dir
    )
    files = (label_list._replace(path=path) for path in beside if file_names.is_named_as_class_list(path))
    for file in itertools.chain(flagged, files):
        found = numbered_names(file)
        if any(value in found for _, value in first_pairs(label_list)):
            return found
        if file in flagged:
            raise DataError(
                f"{printable(file.path)} does not name the numbers in {printable(label_list.path)}."
            )
    return {}
