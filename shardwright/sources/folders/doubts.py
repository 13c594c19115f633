"""Trees in which the folders that would be the classes may well be something else."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shardwright.dataset.sample import Note, warning
from shardwright.errors import DataError
from shardwright.sources.files import meanings
from shardwright.sources.files.layout import FolderLayout, mask_folders
from shardwright.sources.files.meanings import FolderRole
from shardwright.sources.files.second_images import pair_commands, paired_folders
from shardwright.sources.files.survey import Survey
from shardwright.sources.folders import patterns
from shardwright.sources.request import BACKGROUND, NO_LABEL, build_command, choices, some
from shardwright.text import printable

_ALSO_KINDS_OF_ART = ("photos", "pictures")


@dataclass
class ClassFolder:
    """A folder that would be a class."""

    path: str
    has_own_images: bool = False
    inner_names: set[str] = field(default_factory=set)  # Of the folders in it, at any depth.

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Doubt(NamedTuple):
    cause: str
    commands: dict[str, str]  # Of the other readings, by their purposes.


def class_folders(layout: FolderLayout, image_folders: Sequence[str]) -> list[ClassFolder]:
    found: dict[str, ClassFolder] = {}
    for path in image_folders:
        meaning = layout.meaning_of(f"{path}/")
        if not path or meaning.class_folder is None:
            continue
        above = layout.wrapper
        if not layout.has_splits_in_classes:
            above = f"{path}/".removesuffix(meaning.path_in_split)
        folder = found.setdefault(above + meaning.class_folder, ClassFolder(above + meaning.class_folder))
        inner = [name for name in meaning.path_in_split.split("/")[1:-1] if not _is_only_for_images(name)]
        folder.inner_names.update(inner)
        folder.has_own_images |= not inner
    return list(found.values())


def refuse_doubtful_classes(survey: Survey, layout: FolderLayout, image_folders: Sequence[str]) -> None:
    """Raise a DataError that gives a command for each reading, if there is more than one."""
    classes = class_folders(layout, image_folders)
    for find_doubt in (
        _doubt_roles,
        _doubt_splits,
        _doubt_depth,
        _doubt_parts,
        _doubt_lone_class,
        _doubt_pairs,
    ):
        if doubt := find_doubt(survey, layout, classes):
            pair = _pair_among(survey, classes)
            commands = (pair_commands(pair, survey.request) if pair else {}) | doubt.commands
            if classes:
                purpose = f"take {some(folder.name for folder in classes)} for the classes"
                commands[purpose] = build_command(survey.request, kind="folders")
            raise DataError(f"in {printable(survey.request.path)}, {doubt.cause}.{choices(commands)}")


def class_warnings(survey: Survey, layout: FolderLayout, image_folders: Sequence[str]) -> Iterator[Note]:
    """For trees that are read by the usual rule, and that people also use otherwise."""
    classes = class_folders(layout, image_folders)
    class_names = {folder.name for folder in classes}
    holders = [folder for folder in classes if len(folder.inner_names) > 1 and not folder.has_own_images]
    if len(class_names) == 1:
        commands = {"build with no labels": build_command(survey.request, label_field=NO_LABEL)}
        yield warning(
            f"There is one class, {some(class_names)}: that folder may only hold the images."
            + choices(commands)
        )
    elif holders:
        hint = (
            f"The images of {some(folder.name for folder in holders)} lie in folders that may be the classes."
        )
        yield warning(hint + choices(inner_classes_command(survey, layout, holders)))


def inner_classes_command(
    survey: Survey, layout: FolderLayout, holders: Iterable[ClassFolder]
) -> dict[str, str]:
    """The command that takes the folders inside the would-be classes for the classes."""
    unlabelled = set()
    for_images = set()
    for path in filter(None, survey.image_folders()):
        name = posixpath.basename(path)
        if layout.meaning_of(f"{path}/").class_folder is None:
            unlabelled.update(path.split("/"))
        elif _is_only_for_images(name):
            for_images.add(name)
    pattern = patterns.parent_folder(never=unlabelled, passed_over=for_images)
    examples = some(name for folder in holders for name in folder.inner_names)
    purpose = f"take the folder that each image lies in for its class, as {examples}"
    return {purpose: build_command(survey.request, label_pattern=pattern)}


def _doubt_roles(survey: Survey, layout: FolderLayout, classes: list[ClassFolder]) -> Doubt | None:
    """`images` and `masks` say what kind of file a folder holds."""
    masks = mask_folders(survey.image_folders())
    images = {folder.path for folder in classes if _is_only_for_images(folder.name)}
    if not masks and not images:
        return None
    request = survey.request
    alone = "the images alone, " if masks else ""
    if len(images) == 1 and not layout.has_splits:
        commands = _commands_for_each(survey, images)
    else:
        commands = {f"build {alone}with no labels": build_command(request, label_field=NO_LABEL)}
    commands |= patterns.file_names_command(survey)
    for name in {posixpath.basename(path) for path in masks} if not images else ():
        command = build_command(request, masks=name, unannotated=BACKGROUND)
        commands[f"take {printable(name)}/ for masks, and an image that has none for all background"] = (
            command
        )
    holders = [folder for folder in classes if folder.path not in masks and not folder.has_own_images]
    if masks and not images and any(len(folder.inner_names) > 1 for folder in holders):
        commands |= inner_classes_command(survey, layout, holders)
    folders = some(f"{path}/" for path in images | masks)
    return Doubt(
        f"a name such as {folders} says what kind of file a folder holds, and is hardly a class", commands
    )


def _doubt_splits(survey: Survey, layout: FolderLayout, classes: list[ClassFolder]) -> Doubt | None:
    """Some folders are named as splits, or as having no labels, and the others are not."""
    class_names = {folder.name for folder in classes}
    named = set() if layout.has_splits else set(meanings.splits_among(class_names))
    splits = [folder for folder in classes if folder.name in named or meanings.says_unlabelled(folder.name)]
    others = [folder for folder in classes if folder not in splits]
    if not splits or not others or (len(splits) == 1 and _is_like_a_class(splits[0], others)):
        return None
    request = survey.request
    cause = f"{some(f'{folder.name}/' for folder in splits)} may be no class, though it lies beside others"
    has_train = any(meanings.split_of_folder(folder.name) in ("train", "training") for folder in splits)
    if layout.has_splits:
        return Doubt(f"{cause}. To have it as a split, move it beside the splits", {})
    if not has_train and all(folder.has_own_images for folder in others):
        if all(folder.name in named and folder.has_own_images for folder in splits):
            skipped = patterns.any_of(folder.name for folder in splits)
            pattern = f"^{re.escape(layout.wrapper)}(?!(?:{skipped})/)([^/]+)/"
            purpose = "take it for a split with no labels, and the other folders for the classes of train"
            return Doubt(cause, {purpose: build_command(request, label_pattern=pattern)})
        return Doubt(f"{cause}. To have it as a split, move the others into a folder train/", {})
    if len(splits) > 1 and all(folder.has_own_images for folder in splits):
        commands = {"build with no labels": build_command(request, label_field=NO_LABEL)}
        return Doubt(cause, commands | patterns.file_names_command(survey))
    whole = [folder.path for folder in classes if folder in splits or not folder.has_own_images]
    return Doubt(
        f"{cause}. To build splits, keep only their folders in SOURCE", _commands_for_each(survey, whole[:4])
    )


def _is_like_a_class(folder: ClassFolder, others: list[ClassFolder]) -> bool:
    """`train` beside `bus`, `Dev` beside `Ravi` and `valid` beside `invalid` are classes."""
    name = folder.name.lower()
    is_word = name in ("train", "dev") or any(name in other.name.lower() for other in others)
    holds_classes = len(folder.inner_names) > 1 and not folder.has_own_images
    is_unlike_others = holds_classes and any(
        not other.inner_names or other.inner_names & folder.inner_names for other in others
    )
    return is_word and not is_unlike_others


def _doubt_depth(survey: Survey, layout: FolderLayout, classes: list[ClassFolder]) -> Doubt | None:
    """The same names in each class, as in `june/cat` and `july/cat`, may be the real classes."""
    by_class: dict[str, set[str]] = defaultdict(set)
    for folder in classes:
        by_class[folder.name] |= folder.inner_names
    counts = Counter(name for inner_names in by_class.values() for name in inner_names)
    shared = [name for name, count in counts.items() if count > 1]
    holders = [folder for folder in classes if not folder.has_own_images]
    # A stray image beside the inner folders is little evidence against two names that repeat.
    enough = 1 if len(holders) == len(classes) else 2
    if not holders or len(counts) < 2 or len(shared) < enough:
        return None
    cause = f"{some(by_class)} hold folders of the same names, so either level may be the classes"
    return Doubt(cause, inner_classes_command(survey, layout, holders))


def _doubt_parts(survey: Survey, layout: FolderLayout, classes: list[ClassFolder]) -> Doubt | None:
    """`part_1` and `part_2` only cut a large folder into pieces."""
    if not classes or not all(meanings.is_numbered_part(folder.name) for folder in classes):
        return None
    request = survey.request
    commands = {"build with no labels": build_command(request, label_field=NO_LABEL)}
    if not any(folder.has_own_images for folder in classes):
        commands |= inner_classes_command(survey, layout, classes)
    commands |= patterns.file_names_command(survey)
    return Doubt(f"{some(folder.name for folder in classes)} seem to be parts, and not classes", commands)


def _doubt_lone_class(survey: Survey, layout: FolderLayout, classes: list[ClassFolder]) -> Doubt | None:
    """One folder with `cat.0.jpg` and `dog.0.jpg` is more likely a wrapper than the only class."""
    class_names = {folder.name for folder in classes}
    labels = patterns.labels_in_names(survey.seen) if len(class_names) == 1 else []
    if not labels or {label.lower() for label in labels} <= {name.lower() for name in class_names}:
        return None
    return Doubt(
        "there would be one class, but the file names seem to hold labels",
        patterns.file_names_command(survey),
    )


def _doubt_pairs(survey: Survey, layout: FolderLayout, classes: list[ClassFolder]) -> Doubt | None:
    """`rgb/0.png` and `depth/0.png` are one sample, where `cat/0.png` and `dog/0.png` are two."""
    if not (pair := _pair_among(survey, classes)):
        return None
    cause = f"the images in {some(f'{path}/' for path in pair)} seem to be pairs, and not two classes"
    return Doubt(cause, _commands_for_each(survey, pair))


def _pair_among(survey: Survey, classes: list[ClassFolder]) -> tuple[str, str] | None:
    images = [seen.folder.path_of(item.image) for seen in survey.seen for item in seen.bundles]
    masks = mask_folders(survey.image_folders())
    by_parent = defaultdict(list)
    for folder in classes:
        if folder.path not in masks:
            by_parent[posixpath.dirname(folder.path)].append(folder.path)
    pairs = (paired_folders(folders, images, survey.tree) for folders in by_parent.values())
    return next(filter(None, pairs), None)


def _commands_for_each(survey: Survey, folders: Iterable[str]) -> dict[str, str]:
    return {
        f"build {printable(path)}/ alone": build_command(survey.request, path=survey.tree.path(path))
        for path in sorted(folders)
    }


def _is_only_for_images(name: str) -> bool:
    return meanings.role_of(name) is FolderRole.IMAGES and name.lower() not in _ALSO_KINDS_OF_ART
