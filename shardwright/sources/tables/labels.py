"""A table's labels: finding their column, taking them from folders, and naming their numbers."""

import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from shardwright import storage
from shardwright.dataset.layout import USUAL_SPLITS
from shardwright.dataset.sample import Note, warning
from shardwright.errors import DataError, UsageError
from shardwright.features.classes import clean_label
from shardwright.sources.fields import label_choice, roles
from shardwright.sources.fields.label_choice import refuse_unnamed_label
from shardwright.sources.fields.roles import listed
from shardwright.sources.fields.rows import Row
from shardwright.sources.files import meanings
from shardwright.sources.files.meanings import role_of, splits_among, words_of
from shardwright.sources.files.survey import Survey
from shardwright.sources.folders import patterns
from shardwright.sources.folders.patterns import parent_folder
from shardwright.sources.parse.classes import read_classes
from shardwright.sources.plan import Fact
from shardwright.sources.request import NO_LABEL, Request, build_command, choices, some
from shardwright.sources.tables import file_names
from shardwright.sources.tables.table import Table
from shardwright.text import printable, shorten

_TOO_MANY_FOR_CHANCE = 20
_WHOLE_NUMBER = re.compile(r"[0-9]{1,9}")
_NUMBERS_AFTER_A_WORD = re.compile(r"\S+( +-?[0-9.]+){4}( .*)?")
_PART_WORDS = frozenset({"part", "batch", "shard", "images"})


def find_label_column(table: Table, survey: Survey) -> Iterator[Note]:
    """A column that holds the names of class folders is the label, whatever it is called."""
    folders = [*survey.image_folders(), *folders_of(table.first_images, survey)]
    known = {name for folder in folders for name in folder.split("/")} - set(USUAL_SPLITS)
    records = table.first_records()
    if not table.has_labels and survey.request.label_field is None and not survey.request.multi_label:
        if not (candidates := table.label_candidates()):
            return
        known.update(*survey.once(class_folders_of_splits).values())
        fitting = []
        for field in candidates:
            values = [_class_in(str(record.get(field, ""))) for record in records]
            if sum(value in known for value in values) * 2 > len(values):
                fitting.append(field)
        if len(fitting) != 1:
            return
        table.use_label_field(fitting[0])

    labels = [row.label for row in table.first_rows() if row.label]
    if labels and all(map(_NUMBERS_AFTER_A_WORD.fullmatch, labels)):
        known.update(*survey.once(class_folders_of_splits).values())
        if any(_class_in(label) in known for label in labels):
            table.labels_have_boxes = True
            yield warning(f"In {table.name} each label is followed by boxes, which were left out.")


def settle_placeholder_labels(tables: Sequence[Table]) -> Iterator[Fact]:
    """Caffe's lists need a number in each row, so a test set with no labels has 0 throughout."""
    for table in tables:
        may_lack_them = len(tables) > 1 and table.split.likely == "test" and table.has_unnamed_columns
        labels = [row.label for row in table.first_rows()] if may_lack_them else []
        if len(labels) >= _TOO_MANY_FOR_CHANCE and all(row.label == "0" for row in table.sound_rows()):
            table.drop_labels()
            yield Fact("labels", f"every row of {table.name} has the label 0, which is taken for 'unknown'")


def refuse_doubtful_labels(tables: Sequence[Table], survey: Survey) -> None:
    """Stop where the labels may lie in a column with no usual name, or the usual one is empty."""
    request = survey.request
    labelled = [table for table in tables if table.has_labels]
    if request.label_pattern is not None:
        _refuse_labels_beside_pattern(tables, request)
        return
    rows = (row for table in labelled for row in table.sound_rows())
    has_rows = any(table.first_rows() for table in labelled)
    if has_rows and not any(row.label or row.annotations for row in rows):
        command = build_command(request, label_field=NO_LABEL)
        raise DataError(
            f"no row of {labelled[0].name} has a label in its column for one. Fill it, or choose another "
            f"with --label-field.{choices({'build without labels': command})}"
        )
    for table in tables:
        if table.has_labels or table.takes_folder_labels:
            continue
        if table.has_unnamed_columns:
            _refuse_unnamed_columns(table, survey)
        elif not labelled:
            records = [dict.fromkeys(filter(None, table.fields)), *table.first_records()]
            refuse_unnamed_label(records, request, printable(table.path), table.taken_fields)


def _refuse_unnamed_columns(table: Table, survey: Survey) -> None:
    request, candidates = survey.request, table.label_candidates()
    if not candidates or request.label_field is not None or not request.wants_labels:
        return
    records = table.first_records()
    commands = {}
    for field, shown in label_choice.likeliest(candidates, records).items():
        roles_by_field = {table.image_field: "image", field: "label"}
        columns = tuple(roles_by_field.get(name, "_") for name in table.fields)
        commands[f"take the labels from {shown}"] = build_command(request, columns=columns)
    commands |= patterns.file_names_command(survey)
    are_marks = roles.columns_of_marks(records, request) == candidates
    raise DataError(
        f"{printable(table.path)} has {len(table.fields)} columns and no header, so nothing says which is "
        "the label, or whether an image has several labels. Name them with --columns."
        + choices(commands | label_choice.last_choices(records if are_marks else [], request))
    )


def _refuse_labels_beside_pattern(tables: Sequence[Table], request: Request) -> None:
    for table in tables:
        if table.has_labels and not request.target_field:
            commands = {"use the labels that it brings": build_command(request, label_pattern=None)}
            if table.path != request.path:
                command = build_command(request, kind="folders", labels=None, columns=())
                commands["take the labels from the images' paths"] = command
            raise UsageError(f"--label-pattern gives labels, and so does {table.name}.{choices(commands)}")


def name_numbered_labels(
    tables: Sequence[Table], folder_labels: Mapping[str, str], survey: Survey
) -> Iterator[Fact | Note]:
    """Reads whole numbers as indexes where classes have names, and lets no split lose its labels unsaid."""
    request = survey.request
    labels = {row.label for table in tables for row in table.first_rows() if row.label}
    if not labels:
        return
    given = read_classes(request.classes, request.encoding) if request.classes else ()
    if given and labels.isdisjoint(given) and all(map(_WHOLE_NUMBER.fullmatch, labels)):
        yield _read_as_indexes(tables, given, printable(request.classes or ""), may_start_at_1=True)
        labels = set(given)
    in_lists = sorted(set(folder_labels.values()))
    if in_lists and labels.isdisjoint(in_lists):
        if not all(map(_WHOLE_NUMBER.fullmatch, labels)):
            raise DataError(
                f"the folders of some lists ({listed(in_lists[:3])}) are not the labels of the others "
                f"({listed(sorted(labels)[:3])}). Give both the same names, or give every list its labels."
            )
        yield _read_as_sorted_folders(tables, in_lists, "the other lists")
        return
    for top, classes in survey.once(class_folders_of_splits).items():
        if not labels.isdisjoint(classes) or _has_rows_in(top, tables, survey):
            continue
        problem = (
            f"{printable(top)}/ is in no table, and its folders ({listed(classes[:3])}) are not the "
            f"labels of {tables[0].name} ({listed(sorted(labels)[:3])})"
        )
        if file_names.usual_split_of(top) != "train":
            yield warning(f"{problem}. So its images have no labels.")
        elif all(map(_WHOLE_NUMBER.fullmatch, labels)):
            yield _read_as_sorted_folders(tables, classes, f"{printable(top)}/")
            labels = set(classes)
        else:
            raise DataError(
                f"{problem}. Give both the same names, or give {printable(top)}/ a table too."
                + choices({"build with no labels": build_command(request, label_field="none")})
            )


def _class_in(value: str) -> str:
    return value.split()[0] if _NUMBERS_AFTER_A_WORD.fullmatch(value) else value


def _has_rows_in(top: str, tables: Sequence[Table], survey: Survey) -> bool:
    first = (path for table in tables for path in table.first_images)
    rest = (path for table in tables for path in table.possible_images())
    return any(
        (survey.tree.relative(path) or "").startswith(f"{top}/") for path in itertools.chain(first, rest)
    )


def _read_as_sorted_folders(tables: Sequence[Table], classes: Sequence[str], where: str) -> Fact:
    """That is the custom for WordNet's ids. For other names, nothing says that they were numbered so."""
    if not all(_WHOLE_NUMBER.fullmatch(name) or meanings.WORDNET_ID.fullmatch(name) for name in classes):
        numbered = next(table for table in tables if table.has_labels)
        raise DataError(
            f"the labels in {numbered.name} are numbers, and those of {where} are folders "
            f"({listed(classes[:3])}). Nothing says which number is which. List the classes in the numbers' "
            "order, one a line, in a file for --classes."
        )
    return _read_as_indexes(tables, classes, f"the sorted folders of {where}")


def _read_as_indexes(
    tables: Sequence[Table], classes: Sequence[str], named_in: str, *, may_start_at_1: bool = False
) -> Fact:
    tables = [table for table in tables if table.has_labels]
    labels = {row.label for table in tables for row in table.sound_rows() if row.label}
    numbers = {label: int(label) for label in labels if _WHOLE_NUMBER.fullmatch(label)}
    by_number = _by_number(classes, set(numbers.values()), may_start_at_1=may_start_at_1)
    if by_number is None:
        raise DataError(
            f"the labels in {tables[0].name} run from {min(numbers.values())} to {max(numbers.values())}, so "
            f"it is not sure which of the {len(classes)} classes in {named_in} each stands for. "
            "Write the classes' names in their place, or list the classes in the numbers' order in a file "
            "for --classes."
        )
    for table in tables:
        table.label_names = {label: by_number[number] for label, number in numbers.items()}
    first = min(numbers.values())
    example = f"{first} is {shorten(by_number[first])!r}"
    return Fact("classes", f"the numbers in {tables[0].name} are indexes into {named_in}: {example}")


def _by_number(
    classes: Sequence[str], used: Collection[int], *, may_start_at_1: bool
) -> dict[int, str] | None:
    """Only a label at either end shows whether they count from 0 or from 1."""
    if all(map(_WHOLE_NUMBER.fullmatch, classes)):  # Such as `00007` for 7.
        by_number = {int(name): name for name in classes}
    elif 0 in used:
        by_number = dict(enumerate(classes))
    elif may_start_at_1 and len(classes) in used:
        by_number = dict(enumerate(classes, 1))
    else:
        return None
    return by_number if by_number.keys() >= set(used) else None


def classes_of_folders(folders: Collection[str], survey: Survey) -> dict[str, str]:
    """The class of each folder that has one: its name at the first level that may hold classes."""
    places = {_place(folder) for folder in folders}
    neighbours = [folder for folder in survey.image_folders() if _place(folder) in places]
    steps = {folder: folder.split("/") for folder in (*folders, *neighbours) if folder}
    for level in range(max(map(len, steps.values()), default=0)):
        here = {path[level] for path in steps.values() if level < len(path)}
        if classes := _classes_among(here):
            reaching = [folder for folder in folders if folder and level < len(steps[folder])]
            found = {folder: steps[folder][level] for folder in reaching}
            return {folder: clean_label(name) for folder, name in found.items() if name in classes}
    return {}


def lies_in_class_folders(table: Table, survey: Survey) -> bool:
    """`test/`, where `test.csv` leads, is that split's folder whatever lies beside it."""
    classes = classes_of_folders(folders_of(table.first_images, survey), survey).values()
    own_split = meanings.usual(table.split.likely)
    return any(
        not own_split or meanings.usual(meanings.split_of_folder(name)) != own_split for name in classes
    )


def folders_of(images: Iterable[str], survey: Survey) -> set[str]:
    return {posixpath.dirname(path) for path in map(survey.tree.relative, images) if path}


def labels_of_listed_folders(lists: Sequence[Table], survey: Survey) -> dict[str, str]:
    """The class of each folder that these lists lead to. It reads them to their ends."""
    folders: set[str] = set()
    for table in lists:
        for row in _rows_of_new_folders(table):
            folders |= folders_of(table.finder.all_paths(row.image_name), survey)
    # A row's path may mean several places, such as the list's own folder.
    folders -= {seen.folder.path for seen in survey.seen if seen.is_complete and not seen.bundles}
    entries = storage.stat_all([survey.tree.path(folder) for folder in folders])
    return classes_of_folders([folder for folder, entry in zip(folders, entries) if entry], survey)


def refuse_repeated_inner_folders(folder_labels: Mapping[str, str], request: Request) -> None:
    """In `june/cat` and `july/cat`, either level may be the classes."""
    inner_names = defaultdict(set)
    only_for_images = set()
    for folder, label in folder_labels.items():
        steps = [clean_label(step) for step in folder.split("/")]
        inner = steps[steps.index(label) + 1 :]
        only_for_images |= set(filter(role_of, inner))
        inner_names[label].add(
            "/".join(step for step in inner if not role_of(step) and not meanings.split_of_folder(step))
        )
    holders = {label: inner for label, inner in inner_names.items() if "" not in inner}
    counts = Counter(name for inner in holders.values() for name in inner)
    if request.kind is not None or not any(len(inner) > 1 for inner in holders.values()):
        return
    if max(counts.values()) == 1:
        return
    problem = f"the listed images of {some(holders)} lie in further folders, which may be the classes."
    pattern = parent_folder(never=(), passed_over=only_for_images)
    commands = {f"take {some(counts)} for the classes": build_command(request, label_pattern=pattern)}
    commands[f"take {some(holders)} for the classes"] = build_command(request, kind="table")
    raise DataError(f"in {printable(request.path)}, {problem}{choices(commands)}")


def class_folders_of_splits(survey: Survey) -> dict[str, list[str]]:
    """For each split's folder that holds class folders, all their names, sorted."""
    layout = survey.layout
    holders = set()
    for path in survey.image_folders():
        meaning = layout.meaning_of(f"{path}/")
        if meaning.split and meaning.class_folder and not layout.has_splits_in_classes:
            holders.add(f"{path}/".removesuffix(meaning.path_in_split).rstrip("/"))
    found = {}
    for seen in survey.seen:
        if seen.folder.path in holders:
            inner = {posixpath.basename(folder.path) for folder in survey.tree.subfolders(seen.folder)}
            if classes := _classes_among(inner):
                found[seen.folder.path] = sorted(map(clean_label, classes))
    return found


def _place(folder: str) -> tuple[int, str]:
    """Folders of one depth under one top folder are neighbours."""
    top, slash, _ = folder.partition("/")
    return folder.count("/"), top if slash else ""


def _classes_among(siblings: Collection[str]) -> set[str]:
    """Of folders that lie side by side, those that are classes. One alone is none."""
    found = {name for name in siblings if role_of(name) is None}
    if any(_is_opposite(name, other) for name in set(siblings) - found for other in found):
        return set(siblings)
    splits = splits_among(siblings)
    are_splits = found <= splits.keys() or {"train", "test"} <= set(map(meanings.usual, splits.values()))
    spellings = {tuple(words_of(name)) for name in found}
    are_parts = len(spellings) == 1 and not _PART_WORDS.isdisjoint(*spellings)
    return set() if len(found) < 2 or are_splits or are_parts else found


def _is_opposite(name: str, other: str) -> bool:
    """Beside `no_mask`, `mask` is a class."""
    return words_of(other) in (["no", *words_of(name)], ["without", *words_of(name)])


def _rows_of_new_folders(table: Table) -> Iterator[Row]:
    """One row for each folder as written. Where images are searched for, any row may lead to a new one."""
    seen = set()
    for row in table.image_rows():
        place = row.split, posixpath.dirname((row.image or "").replace("\\", "/"))
        if table.finder.search or (table.finder.rule and table.finder.rule.of_row) or place not in seen:
            seen.add(place)
            yield row
