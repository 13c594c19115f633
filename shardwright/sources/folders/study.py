"""Learning from a survey whether folders or sidecars give the labels."""

import math
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shardwright.dataset.sample import Note
from shardwright.errors import BadRow
from shardwright.recipe.values import is_ending
from shardwright.sources.fields.roles import Roles, fields_in
from shardwright.sources.fields.rows import RowReader
from shardwright.sources.fields.study import study_fields
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.finder import ImageFinder
from shardwright.sources.files.layout import FolderLayout, layout_of, layout_without_classes, mask_folders
from shardwright.sources.files.survey import SeenFolder, Survey
from shardwright.sources.folders.doubts import class_folders
from shardwright.sources.folders.patterns import folders_with_labels, label_pattern
from shardwright.sources.folders.reader import FolderReader
from shardwright.sources.folders.sidecars import describes_an_image, load_sidecars
from shardwright.sources.plan import LabelOrigin
from shardwright.text import printable

_SIDECARS_A_FOLDER = 24


class FolderStudy(NamedTuple):
    reader: FolderReader
    labels_from: LabelOrigin
    sample_folders: list[str]  # Those that the layout was judged by.
    field_notes: list[Note]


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
    # Beside `depth/`, the one folder `rgb/` is no class.
    has_paired_folder = request.kind is None and any(not is_ending(where) for _, where in request.pair)
    is_half_of_pairs = has_paired_folder and len({one.name for one in class_folders(layout, folders)}) == 1
    if sidecars_give_labels or pattern or detached or is_half_of_pairs or not request.wants_labels:
        layout = layout_without_classes(folders, folders_with_labels(pattern, kept) if pattern else None)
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
    labels_from = LabelOrigin.PATHS if layout.has_classes or pattern else LabelOrigin.NOWHERE
    if sidecars_give_labels or any(item.targets or item.objects for item in chosen):
        labels_from = LabelOrigin.FILES
    return FolderStudy(reader, labels_from, folders, fields.notes)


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
    records = load_sidecars(survey.tree, seen.listing, chosen, survey.request.encoding)
    for name, loaded in zip(chosen, records):
        if not isinstance(loaded, BadRow) and (name in stems or describes_an_image(loaded, survey.request)):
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
