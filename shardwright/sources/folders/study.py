"""Learning from a survey whether folders or sidecars give the labels, and the plan that follows."""

import math
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright.dataset.sample import Note, warning
from shardwright.errors import BadRow
from shardwright.recipe.values import is_ending
from shardwright.sources.fields import roles
from shardwright.sources.fields.roles import Roles, fields_in
from shardwright.sources.fields.rows import RowReader
from shardwright.sources.fields.study import study_fields
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.finder import ImageFinder
from shardwright.sources.files.layout import FolderLayout, layout_of, layout_without_classes, mask_folders
from shardwright.sources.files.listing import Branch, Listing
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.files.second_images import refuse_second_images
from shardwright.sources.files.survey import SeenFolder, Survey
from shardwright.sources.folders import doubts, patterns
from shardwright.sources.folders.doubts import class_folders
from shardwright.sources.folders.patterns import folders_with_labels, label_pattern
from shardwright.sources.folders.reader import (
    FolderReader,
    ImagesWithoutSidecars,
    describes_an_image,
    load_sidecars,
)
from shardwright.sources.plan import Fact, Found, Kind, LabelOrigin, Plan
from shardwright.sources.request import choices, some
from shardwright.sources.tables.discover import find_tables
from shardwright.text import printable

_SIDECARS_A_FOLDER = 24


class FolderStudy(NamedTuple):
    reader: FolderReader
    is_labelled: bool
    sample_folders: list[str]  # Those that the layout was judged by.
    sidecars_give_labels: bool
    field_notes: list[Note]

    @property
    def goes_by_sidecars(self) -> bool:
        return self.reader.has_sidecars and not self.reader.layout.has_classes


class _SampledSidecar(NamedTuple):
    folder: str
    record: dict[str, Any]
    roles: Roles
    stands_for: int  # How many sidecars of its folder.
    image_stem: str | None  # That of the image beside it.


def study_folders(survey: Survey) -> FolderStudy | None:
    """How to read SOURCE as folders of images, if it holds any sample."""
    request = survey.request
    sampled = [sidecar for seen in survey.seen for sidecar in _sample_sidecars(survey, seen)]
    detached = _count_detached(survey, sampled)
    # A lone JSON file with a "label" or a "category" does not make a source one of sidecars.
    if not detached and not any(sidecar.image_stem for sidecar in sampled):
        sampled = [sidecar for sidecar in sampled if sidecar.roles.image]
    if not sampled and not survey.count_images():
        return None

    mask_folder_names = _mask_folders_to_leave_out(survey)
    kept = [seen for seen in survey.seen if mask_folder_names.isdisjoint(seen.folder.path.split("/"))]
    pattern = label_pattern(request, kept)
    folders = [seen.folder.path for seen in kept if seen.bundles]
    sidecar_folders = [sidecar.folder for sidecar in sampled]
    if (detached * 2 > len(sampled) or not folders) and layout_of(sidecar_folders).has_splits:
        folders = sidecar_folders
    layout = layout_of(folders)
    records = [sidecar.record for sidecar in sampled]
    fields = study_fields(
        request,
        records,
        printable(request.path),
        has_image_path=True,
        has_splits=layout.has_splits,
        may_guess=not layout.has_classes,  # There, fields of 0 and 1 are labels only if a flag says so.
        each_record=True,
    )
    request, chosen = fields
    sidecars_give_labels = bool(request.label_columns) or _do_sidecars_give_labels(survey, sampled, layout)
    sidecars_give_splits = bool(sampled) and all(item.split for item in chosen)
    label_folders = folders_with_labels(pattern, kept) if pattern else set()
    # Beside `depth/`, the one folder `rgb/` is no class.
    has_paired_folder = request.kind is None and any(not is_ending(where) for _, where in request.pair)
    is_half_of_pairs = (
        has_paired_folder and len({folder.name for folder in class_folders(layout, folders)}) == 1
    )
    if sidecars_give_labels or pattern or detached or is_half_of_pairs or not request.wants_labels:
        layout = layout_without_classes(folders, label_folders if pattern else None)
        has_plain_splits = not layout.wrapper and all(map(meanings.is_split, layout.split_folders))
        if sidecars_give_splits and not has_plain_splits:
            layout = FolderLayout()  # The sidecars say it better, and ids stay whole paths.

    bundles = [item for seen in survey.seen for item in seen.bundles]
    suffixes = dict(survey.flagged_suffixes)
    for item in bundles:
        suffixes |= item.suffixes(survey.flagged_suffixes)
    reader = FolderReader(
        request,
        survey.tree,
        layout,
        sidecar_fields=tuple(fields_in(records)),
        has_sidecars=bool(sampled) or any(item.sidecar for item in bundles),
        has_detached_sidecars=detached > 0,
        suffixes=suffixes,
        pattern=pattern,
        mask_folder_names=mask_folder_names,
        has_split_field=any(item.split for item in chosen),
    )
    is_labelled = sidecars_give_labels or layout.has_classes or pattern is not None
    has_fields = sidecars_give_labels or any(item.targets or item.objects for item in chosen)
    return FolderStudy(reader, is_labelled, folders, has_fields, fields.notes)


def _mask_folders_to_leave_out(survey: Survey) -> frozenset[str]:
    """Their names. Where folders may be classes, such a folder is a doubt instead."""
    if survey.request.wants_labels and survey.request.label_pattern is None:
        return frozenset()
    return frozenset(map(posixpath.basename, mask_folders(survey.image_folders())))


def _sample_sidecars(survey: Survey, seen: SeenFolder) -> Iterator[_SampledSidecar]:
    stems = {item.sidecar: item.stem for item in seen.bundles if item.sidecar}
    orphans = [name for name in seen.others if names.extension(name) == "json"]
    files = [*stems, *orphans]
    step = max(1, math.ceil(len(files) / _SIDECARS_A_FOLDER))
    chosen = files[::step]
    reader = RowReader(survey.request)
    for name, loaded in zip(
        chosen, load_sidecars(survey.tree, seen.listing, chosen, survey.request.encoding)
    ):
        if isinstance(loaded, BadRow):
            continue
        if name in stems or describes_an_image(loaded, survey.request):
            found = reader.roles(loaded, printable(seen.folder.path_of(name)))
            yield _SampledSidecar(seen.folder.path, loaded, found, step, stems.get(name))


def _count_detached(survey: Survey, sampled: Sequence[_SampledSidecar]) -> int:
    """How many name an image that is there, and is not the one with their stem."""
    count = 0
    for sidecar in sampled:
        written = sidecar.record.get(sidecar.roles.image or "")
        if isinstance(written, str):
            written = locate.with_forward_slashes(written.strip())
            stem, _, _ = posixpath.basename(written).rpartition(".")
            if stem != sidecar.image_stem:
                count += all(ImageFinder.near(survey.tree, sidecar.folder).find_beside([written]))
    return count


def _do_sidecars_give_labels(
    survey: Survey, sampled: Sequence[_SampledSidecar], layout: FolderLayout
) -> bool:
    """They do if a flag names their field, or if they label a quarter of the images in class folders."""
    if survey.request.kind == "folders" and layout.has_classes:
        return False
    labelled = sum(sidecar.stands_for for sidecar in sampled if sidecar.roles.label)
    if not labelled:
        return False
    in_classes = 0
    for seen in survey.seen:
        if layout.meaning_of(seen.folder.path_of("")).class_folder:
            in_classes += len(seen.bundles)
    is_asked_for = survey.request.label_field is not None or survey.request.kind == "sidecars"
    return is_asked_for or labelled * 4 >= in_classes


@dataclass(frozen=True)
class FolderKind(Kind):
    """A subclass's claim has a `FolderStudy` as its findings."""

    takes = ("label_pattern", "split_field")

    reader: FolderReader

    @classmethod
    def plan_as(cls, kind: str, survey: Survey, study: FolderStudy) -> Plan:
        request, reader = survey.request, study.reader
        if not study.is_labelled and request.kind is None and request.wants_labels:
            survey.once(find_tables).refuse_unread_sheets()
        roles.check_flags(reader.sidecar_fields, request, f"the sidecars in {printable(request.path)}")
        if request.kind is None:
            refuse_second_images(
                [item for seen in survey.seen for item in _with_paths(seen)], request, cls.name
            )
        labels_from = LabelOrigin.PATHS if study.is_labelled else LabelOrigin.NOWHERE
        return Plan(
            kind,
            cls(reader),
            notes=[*_facts(study), *study.field_notes, *_warnings(survey, study)],
            labels_from=LabelOrigin.FILES if study.sidecars_give_labels else labels_from,
            classes=reader.request.settled_classes,
        )

    def parts(self) -> Iterator[Branch | None]:
        """None stands for one pass over the whole tree, for the images that no sidecar names."""
        yield from self.reader.tree.branches(self.reader.layout.holders_of_classes())
        if self.reader.has_detached_sidecars:
            yield None

    def tasks(self, part: Branch | None) -> Iterable[Listing | ImagesWithoutSidecars]:
        return self.reader.tree.listings(part) if part else self.reader.find_images_without_sidecars()

    def read(self, task: Listing | ImagesWithoutSidecars, scratch: str) -> Iterator[Found]:
        if isinstance(task, Listing):
            return self.reader.read(task)
        return self.reader.read_images_without_sidecars(task)


def _with_paths(seen: SeenFolder) -> Iterator[str]:
    return (seen.folder.path_of(item.image) for item in seen.bundles)


def _facts(study: FolderStudy) -> Iterator[Fact]:
    reader, layout = study.reader, study.reader.layout
    if layout.has_splits:
        folders = sorted(layout.split_folders.items())
        yield Fact("splits", ", ".join(f"{printable(folder)}/ is {split}" for folder, split in folders))
    if layout.has_classes and not reader.pattern:
        classes = class_folders(layout, study.sample_folders)
        yield Fact("labels", f"the names of folders, such as {some(f'{folder.path}/' for folder in classes)}")
    if reader.mask_folder_names:
        yield Fact("left out", f"the images in {some(f'{name}/' for name in reader.mask_folder_names)}")


def _warnings(survey: Survey, study: FolderStudy) -> Iterator[Note]:
    layout = study.reader.layout
    if (
        not study.is_labelled
        and survey.request.wants_labels
        and (command := patterns.file_names_command(survey))
    ):
        yield warning("The file names seem to hold labels." + choices(command))
    if layout.has_classes and survey.request.kind is None:
        yield from doubts.class_warnings(survey, layout, study.sample_folders)
    if layout.has_splits or study.reader.has_split_field:
        return
    pattern = study.reader.pattern
    labels = patterns.folders_with_labels(pattern, survey.seen) if pattern else set()
    held_out = {
        f"{name}/"
        for path in study.sample_folders
        for name in path.split("/")
        if name not in (layout.meaning_of(f"{path}/").class_folder, *labels)
        and meanings.usual(meanings.split_of_folder(name)) not in (None, TRAIN)
    }
    if held_out:
        yield warning(
            f"The images under {some(held_out)} went to train, since the folders beside theirs are not "
            "named as splits."
        )
