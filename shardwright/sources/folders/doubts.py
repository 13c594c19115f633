"""Trees in which the folders that would be the classes may well be something else."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from shardwright.dataset.sample import Note, warning
from shardwright.sources.files import meanings
from shardwright.sources.files.layout import FolderLayout, mask_folders
from shardwright.sources.files.meanings import FolderRole
from shardwright.sources.files.second_images import pair_commands, paired_folders
from shardwright.sources.files.survey import Survey
from shardwright.sources.folders import patterns
from shardwright.sources.request import BACKGROUND, NO_LABEL, build_command, choices, in_doubt, some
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


Doubt = tuple[str, dict[str, str]]
"""Its cause, and the commands of the other readings by their purposes."""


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


class WouldBeClasses:
    def __init__(self, survey: Survey, layout: FolderLayout, image_folders: Sequence[str]) -> None:
        self._survey = survey
        self._request = survey.request
        self._layout = layout
        self._folders = class_folders(layout, image_folders)
        self._names = {folder.name for folder in self._folders}
        self._holders = [folder for folder in self._folders if not folder.has_own_images]
        self._masks = mask_folders(survey.image_folders())
        self._no_labels = {"build with no labels": build_command(survey.request, label_field=NO_LABEL)}

    def refuse_doubts(self) -> None:
        """Raise a DataError that gives a command for each reading, if there is more than one."""
        doubt = self._roles() or self._splits() or self._depth() or self._parts() or self._lone_class()
        if pair := self._pair():
            # `rgb/0.png` and `depth/0.png` are one sample, where `cat/0.png` and `dog/0.png` are two.
            cause = f"the images in {some(f'{path}/' for path in pair)} seem to be pairs, and not two classes"
            cause, commands = doubt or (cause, self._each_alone(pair))
            doubt = cause, pair_commands(pair, self._request) | commands
        if doubt:
            cause, commands = doubt
            as_classes = {
                f"take {some(self._names)} for the classes": build_command(self._request, kind="folders")
            }
            raise in_doubt(self._request, cause, commands | (as_classes if self._names else {}))

    def warnings(self) -> Iterator[Note]:
        """For trees that are read by the usual rule, and that people also use otherwise."""
        if len(self._names) == 1:
            hint = f"There is one class, {some(self._names)}: that folder may only hold the images."
            yield warning(hint + choices(self._no_labels))
        elif holders := [folder for folder in self._holders if len(folder.inner_names) > 1]:
            hint = (
                f"The images of {some(one.name for one in holders)} lie in folders that may be the classes."
            )
            yield warning(hint + choices(self._inner_classes(holders)))

    def _roles(self) -> Doubt | None:
        """`images` and `masks` say what kind of file a folder holds."""
        masks = self._masks
        images = {folder.path for folder in self._folders if _is_only_for_images(folder.name)}
        if not masks and not images:
            return None
        if len(images) == 1 and not self._layout.has_splits:
            commands = self._each_alone(images)
        else:
            alone = "the images alone, " if masks else ""
            commands = {f"build {alone}with no labels": build_command(self._request, label_field=NO_LABEL)}
        commands |= patterns.file_names_command(self._survey)
        if not images:
            for name in sorted(set(map(posixpath.basename, masks))):
                purpose = f"take {printable(name)}/ for masks, and an image that has none for all background"
                commands[purpose] = build_command(self._request, masks=name, unannotated=BACKGROUND)
            holders = [folder for folder in self._holders if folder.path not in masks]
            if any(len(folder.inner_names) > 1 for folder in holders):
                commands |= self._inner_classes(holders)
        named = some(f"{path}/" for path in images | masks)
        return (
            f"a name such as {named} says what kind of file a folder holds, and is hardly a class",
            commands,
        )

    def _splits(self) -> Doubt | None:
        """Some folders are named as splits, or as having no labels, and the others are not."""
        named = {} if self._layout.has_splits else meanings.splits_among(self._names)
        splits = [one for one in self._folders if one.name in named or meanings.says_unlabelled(one.name)]
        others = [one for one in self._folders if one not in splits]
        if not splits or not others or (len(splits) == 1 and _is_like_a_class(splits[0], others)):
            return None
        cause = f"{some(f'{one.name}/' for one in splits)} may be no class, though it lies beside others"
        has_train = any(meanings.split_of_folder(one.name) in ("train", "training") for one in splits)
        if self._layout.has_splits:
            return f"{cause}. To have it as a split, move it beside the splits", {}
        if not has_train and all(one.has_own_images for one in others):
            if not all(one.name in named and one.has_own_images for one in splits):
                return f"{cause}. To have it as a split, move the others into a folder train/", {}
            skipped = patterns.any_of(one.name for one in splits)
            pattern = f"^{re.escape(self._layout.wrapper)}(?!(?:{skipped})/)([^/]+)/"
            purpose = "take it for a split with no labels, and the other folders for the classes of train"
            return cause, {purpose: build_command(self._request, label_pattern=pattern)}
        if len(splits) > 1 and all(one.has_own_images for one in splits):
            return cause, self._no_labels | patterns.file_names_command(self._survey)
        whole = [one.path for one in self._folders if one in splits or not one.has_own_images]
        return f"{cause}. To build splits, keep only their folders in SOURCE", self._each_alone(whole[:4])

    def _depth(self) -> Doubt | None:
        """The same names in each class, as in `june/cat` and `july/cat`, may be the real classes."""
        inside = {(folder.name, inner) for folder in self._folders for inner in folder.inner_names}
        counts = Counter(inner for _, inner in inside)
        # A stray image beside the inner folders is little evidence against two names that repeat.
        enough = 1 if len(self._holders) == len(self._folders) else 2
        if not self._holders or len(counts) < 2 or sum(count > 1 for count in counts.values()) < enough:
            return None
        cause = f"{some(self._names)} hold folders of the same names, so either level may be the classes"
        return cause, self._inner_classes(self._holders)

    def _parts(self) -> Doubt | None:
        """`part_1` and `part_2` only cut a large folder into pieces."""
        if not self._names or not all(map(meanings.is_numbered_part, self._names)):
            return None
        inner = self._inner_classes(self._holders) if self._holders == self._folders else {}
        commands = self._no_labels | inner | patterns.file_names_command(self._survey)
        return f"{some(self._names)} seem to be parts, and not classes", commands

    def _lone_class(self) -> Doubt | None:
        """One folder with `cat.0.jpg` and `dog.0.jpg` is more likely a wrapper than the only class."""
        labels = patterns.labels_in_names(self._survey.seen) if len(self._names) == 1 else []
        if {label.lower() for label in labels} <= {name.lower() for name in self._names}:
            return None
        cause = "there would be one class, but the file names seem to hold labels"
        return cause, patterns.file_names_command(self._survey)

    def _pair(self) -> tuple[str, str] | None:
        images = self._survey.images()
        by_parent = defaultdict(list)
        for folder in self._folders:
            if folder.path not in self._masks:
                by_parent[posixpath.dirname(folder.path)].append(folder.path)
        pairs = (paired_folders(folders, images, self._survey.tree) for folders in by_parent.values())
        return next(filter(None, pairs), None)

    def _inner_classes(self, holders: Iterable[ClassFolder]) -> dict[str, str]:
        """The command that takes the folders inside the would-be classes for the classes."""
        unlabelled = set()
        for_images = set()
        for path in filter(None, self._survey.image_folders()):
            if self._layout.meaning_of(f"{path}/").class_folder is None:
                unlabelled.update(path.split("/"))
            elif _is_only_for_images(name := posixpath.basename(path)):
                for_images.add(name)
        pattern = patterns.parent_folder(never=unlabelled, passed_over=for_images)
        examples = some(name for folder in holders for name in folder.inner_names)
        purpose = f"take the folder that each image lies in for its class, as {examples}"
        return {purpose: build_command(self._request, label_pattern=pattern)}

    def _each_alone(self, folders: Iterable[str]) -> dict[str, str]:
        return {
            f"build {printable(path)}/ alone": build_command(self._request, path=self._survey.tree.path(path))
            for path in sorted(folders)
        }


def _is_like_a_class(folder: ClassFolder, others: list[ClassFolder]) -> bool:
    """`train` beside `bus`, `Dev` beside `Ravi` and `valid` beside `invalid` are classes."""
    name = folder.name.lower()
    is_word = name in ("train", "dev") or any(name in other.name.lower() for other in others)
    holds_classes = len(folder.inner_names) > 1 and not folder.has_own_images
    is_unlike_others = holds_classes and any(
        not other.inner_names or other.inner_names & folder.inner_names for other in others
    )
    return is_word and not is_unlike_others


def _is_only_for_images(name: str) -> bool:
    return meanings.role_of(name) is FolderRole.IMAGES and name.lower() not in _ALSO_KINDS_OF_ART
