"""Learning from the first rows of label tables where their images are, and what lies beside those."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Note, warning
from shardwright.features.classes import clean_label
from shardwright.features.labels import Labels
from shardwright.label_files import LabelFile
from shardwright.sources.fields import roles
from shardwright.sources.fields.roles import Role
from shardwright.sources.files.bundles import Suffixes, bundle
from shardwright.sources.files.layout import FolderLayout, layout_of
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.plan import Fact
from shardwright.sources.request import Request, build_command, choices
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
from shardwright.sources.tables.other_files import unstored_file_columns
from shardwright.sources.tables.table import Table
from shardwright.text import printable

_MOST_COMPANIONS = 8


class TableStudy(NamedTuple):
    layout: FolderLayout
    suffixes: Suffixes  # Each row's image is checked for these companions.
    folder_labels: dict[str, str]  # By the path of an image's folder, for the tables that take them.
    notes: list[Fact | Note]


def study_tables(survey: Survey, tables: Sequence[Table], *, were_discovered: bool) -> TableStudy:
    """It also checks the flags against the tables' fields, and settles how each table is read."""
    request = survey.request
    where = ", ".join(printable(table.path) for table in tables)
    fields = [field for field in roles.fields_in(table.fields for table in tables) if field]
    roles.check_flags(fields, request, where, [role for role in Role if role is not Role.IMAGE])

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
    notes += name_numbered_labels(tables, folder_labels, survey)

    images = [path for table in tables for path in table.first_images]
    layout = _layout(survey, images, _first_labels(tables) | set(folder_labels.values()))
    if request.wants_labels and all(table.takes_folder_labels for table in tables):
        layout = layout._replace(has_classes=layout.has_classes or bool(class_folders_of_splits(survey)))
    for table in tables:
        notes += [*_facts(table, survey), *table.field_notes, *_unused_split_name(table, layout, request)]
    return TableStudy(layout, _suffixes(images, survey.flagged_suffixes), folder_labels, notes)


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
        survey = Survey(Request(survey.tree.root, out=survey.request.out, ignore=survey.request.ignore))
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
