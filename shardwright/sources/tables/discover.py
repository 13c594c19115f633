"""Finding the label files that no flag names: by their usual names, or by what their rows say."""

import contextlib
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Note, warning
from shardwright.errors import DataError, ShardwrightError
from shardwright.recipe.label_files import LabelFile
from shardwright.sources.fields import roles
from shardwright.sources.files import meanings, names
from shardwright.sources.files.meanings import TRAIN_AND_VAL
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.text import NotText
from shardwright.sources.parse.parquet_file import ParquetReader
from shardwright.sources.request import build_command, choices
from shardwright.sources.tables import file_names, forms, json_rows
from shardwright.sources.tables.assemble import TableSet, assemble, is_keyed_by_id, open_table
from shardwright.sources.tables.header import NotATable
from shardwright.sources.tables.joins import split_codes
from shardwright.sources.tables.labels import folders_of, lies_in_class_folders
from shardwright.sources.tables.table import Table, TableSplit
from shardwright.text import printable

TABLE_EXTENSIONS = ("csv", "tsv", "txt", "parquet", *json_rows.EXTENSIONS)
_USUAL_NAMES = [f"{stem}.{extension}" for stem in ("metadata", "labels") for extension in TABLE_EXTENSIONS]
# Unlike a .txt or a .json, such a file can hardly be anything but a table.
_SHEETS = ("csv", "tsv", "jsonl", "ndjson", "xlsx", "xls", "ods", "parquet")
_TEXTS = ("txt", "lst", "list", "json", "tab", "")  # Only with a telling name.
_MOST_FILES_TRIED = 40
_MOST_CHOICES = 4
_HEAD = 1 << 14
_WORD = re.compile(r"""[^\s,;|"'/\\]+""")


class TableSearch(NamedTuple):
    tables: list[Table]
    unread: dict[str, NotATable]  # The files that are named as tables and are none, by their paths.

    def refuse_rivals(self) -> None:
        for first, second in itertools.combinations(self.tables, 2):
            splits = {first.split.of_folder, second.split.of_folder}
            if len(splits) == 1 or None in splits:
                raise DataError(
                    f"both {printable(first.path)} and {printable(second.path)} are label tables for the "
                    "same images. Choose one with --labels, or move the other away."
                )

    def refuse_unread_sheets(self, *, only_in_splits: bool = False) -> None:
        for path, error in self.unread.items():
            if names.extension(path) in _SHEETS and ("/" in path or not only_in_splits):
                raise error


def find_tables(survey: Survey) -> TableSearch:
    """The `metadata.*` and `labels.*` files in the root and in each split's folder."""
    search = TableSearch([], {})
    splits = meanings.splits_among(names.top_folder(seen.folder.path) for seen in survey.seen)
    for seen in survey.seen:
        folder = seen.folder.path
        split = splits.get(folder)
        if folder and (split is None or _is_class(survey, folder.lower())):
            continue
        for path in sorted(survey.files_in(seen, _USUAL_NAMES)):
            if posixpath.basename(path).lower() not in _USUAL_NAMES:
                continue
            try:
                table = Table(survey.tree.path(path), survey, TableSplit(of_folder=split))
                search.tables.append(table)
            except NotATable as error:
                search.unread[path] = error
    return search


def _is_class(survey: Survey, name: str) -> bool:
    """Among class folders, `train` is a class."""
    if survey.layout.has_splits:
        return False
    return any(names.top_folder(path).lower() == name for path in survey.image_folders())


def discover(survey: Survey) -> TableSet | None:
    """Raises DataError where several sets of files would each do."""
    if any(item.sidecar for seen in survey.seen for item in seen.bundles):
        return None
    paths = _likely_files(survey)
    partitions = _partitions(paths, survey)
    tables = _tables_of_images([path for path in paths if path not in partitions], survey)
    if not tables:
        tables = [table for table in _tables_of_images(partitions, survey) if table.has_split_field]
        partitions = []
    tables.sort(key=lambda table: meanings.usual(table.split.likely) != "train")
    whole = [table for table in tables if not table.split.likely]
    labelled = [[table.path] for table in _most_useful(whole, survey)]

    readings = []
    for lists in _series([table for table in tables if table.split.likely], survey):
        may_join = all(table.is_list for table in lists)
        for labels in labelled if may_join and labelled else [[]]:
            readings.append([*labels, *(table.path for table in lists)])
    if not readings:
        readings = labelled or _bare_lists_with_labels(whole, paths, survey, has_partition=bool(partitions))
        divided = {table.path for table in whole if table.has_split_field}
        readings = [
            files if files[0] in divided else [*files, *partition]
            for files in readings
            for partition in [[path] for path in partitions] or [[]]
        ]
    if len(readings) > 1:
        raise _several_readings(readings, survey)
    return assemble([LabelFile(path) for path in readings[0]], survey) if readings else None


def unused_splits(found: TableSet, survey: Survey) -> Iterator[Note]:
    """A dataset should not be built without its official division in silence."""
    if any(table.has_split_field or table.split.likely for table in found.tables):
        return
    files = list(found.files) or [LabelFile(table.path) for table in found.tables]
    used = {file.path for file in files} | {survey.request.classes}
    paths = [path for path in _likely_files(survey) if path not in used]
    splits = _partitions(paths, survey)[:1]
    if not splits and len(found.tables) == 1:
        named = _tables_of_images(list(filter(file_names.split_of_file, paths)), survey)
        series = _series([table for table in named if table.is_list], survey)
        splits = [table.path for lists in series[:1] for table in lists]
    if splits:
        command = build_command(survey.request, labels=(*map(str, files), *splits))
        yield warning(f"{_names(splits, survey)} may give the splits." + choices({"use them": command}))


def _likely_files(survey: Survey) -> list[str]:
    found = []
    for path in survey.other_files():
        extension = names.extension(path)
        is_likely_text = extension in _TEXTS and (
            file_names.speaks_of_labels(path)
            or file_names.is_named_as_partition(path)
            or file_names.words_of_file(path) == ["images"]
        )
        if (is_likely_text or extension in _SHEETS) and _is_near(path, survey.once(_above_all_images)):
            found.append(survey.tree.path(path))
    # Some datasets ship each list twice, as text and as JSON.
    twins = {f"{names.stem(path)}.json" for path in found if names.extension(path) != "json"}
    found = [path for path in found if path not in twins and not file_names.speaks_of_something_else(path)]
    return found[:_MOST_FILES_TRIED]


def _above_all_images(survey: Survey) -> list[str]:
    return _steps(posixpath.commonpath(survey.image_folders() or [""]))


def _is_near(path: str, above_images: list[str]) -> bool:
    """Whether a file lies in a folder on the way to the images, or one folder off that way."""
    on_the_way = _steps(posixpath.dirname(path))[:-1]
    return on_the_way == above_images[: len(on_the_way)]


def _steps(folder: str) -> list[str]:
    """Unpacking `a.zip` may leave `a/a/`, which counts as one."""
    return [name for name, _ in itertools.groupby(folder.split("/")) if name]


def _partitions(paths: Sequence[str], survey: Survey) -> list[str]:
    found = []
    for path in paths:
        with contextlib.suppress(DataError):
            if split_codes(survey.text(path)):
                found.append(path)
    return found


def _tables_of_images(paths: Sequence[str], survey: Survey) -> list[Table]:
    tables = []
    for path in paths:
        try:
            if _may_name_images(path, survey):
                table = open_table(LabelFile(path), survey)
                table.place_images(survey)
                tables += [table] if table.first_images else []
        except NotText:
            raise
        except ShardwrightError:
            pass  # The user has not called it a table, so it is no fault if it is none.
    return [
        table
        for table in tables
        if not any(is_keyed_by_id(table.file, other) for other in tables if other.is_list)
    ]


def _most_useful(tables: Sequence[Table], survey: Survey) -> list[Table]:
    """Beside a table with labels, one that only has further facts about the images is no rival."""
    useful = [table for table in tables if _adds_to_folders(table, survey)]
    return [table for table in useful if table.has_labels] or useful


def _may_name_images(path: str, survey: Survey) -> bool:
    """A cheap test, since to know an id for an image's the whole tree must be listed."""
    if forms.is_parquet(path):
        return not ParquetReader(path).columns.files
    looks = survey.once(_looks_of_image_names)
    words = set(_WORD.findall(survey.text(path).head(_HEAD)))
    return any(names.is_image(word) or _look(word) in looks for word in words)


def _looks_of_image_names(survey: Survey) -> set[str]:
    stems = (item.stem for seen in survey.seen for item in seen.bundles)
    return {_look(word) for stem in stems for word in _WORD.findall(stem)}


def _look(word: str) -> str:
    """`ISIC_0001` and `pug_7` look alike: each has letters, digits and an underscore."""
    kinds = {"0" if letter.isdigit() else "a" if letter.isalpha() else letter for letter in word}
    return "".join(sorted(kinds))


def _adds_to_folders(table: Table, survey: Survey) -> bool:
    """Whether it has labels or splits that the folders lack, or the fields that flags name."""
    request = survey.request
    try:
        roles.check_flags(table.fields, request, table.name)
    except ShardwrightError:
        return False
    asks_for_fields = request.wants_labels and (request.label_field or request.multi_label)
    if asks_for_fields or request.target_field or request.columns or request.image_field:
        return not table.is_list or bool(request.columns or request.image_field)
    if table.has_boxes:
        return True
    folders = folders_of(table.first_images, survey)
    if table.has_split_field and not all(map(file_names.usual_split_of, folders)):
        return True
    if not request.wants_labels or request.label_pattern or lies_in_class_folders(table, survey):
        return False
    if table.has_labels:
        return True
    candidates = table.label_candidates()
    if file_names.speaks_of_labels(table.path):
        return bool(candidates or roles.caption_field(table.fields, request))
    return any(map(roles.sounds_like_a_label, candidates))


def _series(lists: Sequence[Table], survey: Survey) -> list[list[Table]]:
    """The sets of split lists that are worth using. Each is one way to divide the images."""
    if "train" in {meanings.usual(table.split.likely) for table in lists}:
        lists = [table for table in lists if table.split.likely != TRAIN_AND_VAL]
    # Beside a split's labels, a file that only has further facts about its images is no rival.
    labelled = {table.split.likely for table in lists if table.has_labels}
    lists = [table for table in lists if table.has_labels or table.split.likely not in labelled]
    is_one_series = len({table.split.likely for table in lists}) == len(lists)
    series = defaultdict(list)
    for table in lists:
        series[() if is_one_series else file_names.series_of(table.path)].append(table)
    found = []
    for tables in series.values():
        if len({table.split.likely for table in tables}) < len(tables):
            found += [[table] for table in _most_useful(tables, survey)]
        elif len(tables) > 1 and not all(_lies_in_its_split(table, survey) for table in tables):
            found.append(tables)
        elif any(_adds_to_folders(table, survey) for table in tables):
            found.append([table for table in tables if not _repeats_its_folders(table, survey)])
    return found


def _lies_in_its_split(table: Table, survey: Survey) -> bool:
    splits = set(map(file_names.usual_split_of, folders_of(table.first_images, survey)))
    return splits == {meanings.usual(table.split.likely)}


def _repeats_its_folders(table: Table, survey: Survey) -> bool:
    """Such a list may name only some images. One with numbers as labels is kept: the others share those."""
    splits = [
        survey.layout.meaning_of(f"{folder}/").split for folder in folders_of(table.first_images, survey)
    ]
    has_numbers = any((row.label or "").isdecimal() for row in table.first_rows())
    if has_numbers or not all(splits) or _adds_to_folders(table, survey):
        return False
    return lies_in_class_folders(table, survey)


def _bare_lists_with_labels(
    tables: Sequence[Table], paths: Sequence[str], survey: Survey, *, has_partition: bool
) -> list[list[str]]:
    """Each list of images that other files give splits or labels to, with the file of its labels."""
    readings = []
    for table in tables:
        label_lists = []
        if table.is_list and not lies_in_class_folders(table, survey):
            beside = [path for path in paths if storage.parent(path) == storage.parent(table.path)]
            named = filter(file_names.speaks_of_labels, beside)
            label_lists = [path for path in named if is_keyed_by_id(survey.text(path), table)]
        readings += [[table.path, path] for path in label_lists]
        if has_partition and not label_lists:
            readings.append([table.path])
    return readings


def _several_readings(readings: Sequence[Sequence[str]], survey: Survey) -> DataError:
    request = survey.request
    commands = {
        f"use {_names(paths, survey)}": build_command(request, labels=tuple(paths))
        for paths in readings[:_MOST_CHOICES]
    }
    commands["use none"] = build_command(request, kind="folders")
    return DataError(
        f"{printable(request.path)} has {len(readings)} sets of label files for its images."
        + choices(commands)
    )


def _names(paths: Sequence[str], survey: Survey) -> str:
    return " and ".join(map(survey.name_of, paths))
