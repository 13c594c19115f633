"""Which folders are splits, which are classes, and which only hold others."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from shardwright.dataset.layout import SPLIT
from shardwright.sources.files import meanings
from shardwright.sources.files.meanings import FolderRole

_MOST_FOLDERS_BESIDE_SPLITS = 2
# These name things in photos too, so they stand for a role only beside a folder of plain images.
_ALSO_THINGS = re.compile(r"masks?|labels?|gt|truth", re.IGNORECASE)

Steps = tuple[str, ...]
"""A folder's path, cut at its slashes."""


class PathMeaning(NamedTuple):
    """What the folders above a file say about it."""

    split: str | None
    class_folder: str | None
    path_in_split: str


class FolderLayout(NamedTuple):
    """Paths here are from the root, and those of wrappers end in a slash."""

    has_splits: bool = False
    has_classes: bool = False
    neutral_folders: frozenset[str] = frozenset()  # Such as `test/images`: no class, though it has images.
    wrapper: str = ""  # It holds all the splits, or all the classes.
    split_folders: Mapping[str, str] = {}  # Each one's split, by the folder's name.
    wrappers_in_splits: tuple[str, ...] = ()  # Such as `train/train/`, around that split's classes.
    has_splits_in_classes: bool = False  # As in `cat/train/`.
    split_of_the_rest: str | None = None  # Of the folders that lie beside the splits' own.

    def meaning_of(self, path: str) -> PathMeaning:
        """`path` is a file's, from the root. For a folder, end it with a slash."""
        if not (self.has_splits or self.has_classes) or not path.startswith(self.wrapper):
            return PathMeaning(None, None, path)
        above = self.wrapper
        split = None
        top, slash, rest = path.removeprefix(above).partition("/")
        if self.has_splits_in_classes:
            second, slash, inside = rest.partition("/")
            if slash and (split := self._split_of(second)):
                return PathMeaning(split, top if self.has_classes else None, f"{top}/{inside}")
        elif self.has_splits and slash and (split := self._split_of(top)):
            above += f"{top}/"
        elif slash:
            split = self.split_of_the_rest
        if self.has_classes:
            above = next((inner for inner in self.wrappers_in_splits if path.startswith(inner)), above)
        path = path.removeprefix(above)
        folder, slash, _ = path.partition("/")
        is_class = self.has_classes and slash and above + folder not in self.neutral_folders
        return PathMeaning(split, folder if is_class else None, path)

    def holders_of_classes(self) -> list[str]:
        splits = [f"{self.wrapper}{folder}/" for folder in self.split_folders]
        return [self.wrapper, *splits, *self.wrappers_in_splits]

    def _split_of(self, folder: str) -> str | None:
        # Detection may not have seen every split's folder.
        is_unseen_split = meanings.is_split(folder) and self.split_of_the_rest is None
        return self.split_folders.get(folder) or (folder.lower() if is_unseen_split else None)


def layout_of(image_folders: Iterable[str]) -> FolderLayout:
    """The layout in which these folders hold the samples."""
    paths = [tuple(path.split("/")) for path in image_folders if path]
    wrapper, inside = _unwrap(paths)
    if splits := _splits(inside):
        return _layout_with_splits(_prefix(wrapper), inside, splits)
    if splits := _splits_in_classes(inside):
        has_classes = not all(map(_is_neutral, _tops(inside)))
        return FolderLayout(
            True, has_classes, wrapper=_prefix(wrapper), split_folders=splits, has_splits_in_classes=True
        )
    if len(_tops(inside)) < 2 and not _are_neutral(_tops(inside)):
        wrapper, inside = (), paths
    tops = _tops(inside)
    neutral = tops if _are_neutral(tops) else set()
    neutral_folders = frozenset(_prefix(wrapper) + name for name in neutral)
    return FolderLayout(False, tops != neutral, neutral_folders, _prefix(wrapper))


def layout_without_classes(
    image_folders: Collection[str], label_folders: Collection[str] | None = None
) -> FolderLayout:
    """The layout where no folder is a class, so that splits' folders count even among others.

    With `--label-pattern`, `label_folders` are the names that it finds labels in. Those are no splits,
    and any other folder that is named as a split is one. Otherwise that takes two such names.
    """
    layout = layout_of(image_folders)._replace(has_classes=False)
    if layout.has_splits:
        return layout
    wrapper, inside = _unwrap([tuple(path.split("/")) for path in image_folders if path])
    splits = meanings.splits_among(_tops(inside).difference(label_folders or ()))
    words = _split_words(splits)
    others = _as_further_splits(_tops(inside) - splits.keys())
    if words.isdisjoint(("train", "training", "trainval")):
        if label_folders is not None and words:
            return FolderLayout(
                True, wrapper=_prefix(wrapper), split_folders=splits, split_of_the_rest="train"
            )
    elif len(words) > 1 and others:
        return FolderLayout(True, wrapper=_prefix(wrapper), split_folders=splits | others)
    return layout


def _unwrap(paths: list[Steps]) -> tuple[Steps, list[Steps]]:
    """The folders that each hold all that is below them, and the paths inside the last of those."""
    wrapper: Steps = ()
    while len(_tops(paths)) == 1:
        [top] = _tops(paths)
        inside = _inside(paths, top)
        has_own_images = (top,) in paths
        if len(_tops(inside)) < (2 if has_own_images else 1) or meanings.says_unlabelled(top):
            break
        if meanings.split_of_folder(top) and len(meanings.splits_among(_tops(inside))) < 2:
            break
        wrapper, paths = (*wrapper, top), inside
    return wrapper, paths


def _splits(paths: list[Steps]) -> dict[str, str]:
    """The split of each top folder, or nothing if they are not splits."""
    tops = _tops(paths)
    splits = meanings.splits_among(tops)
    words = _split_words(splits)
    if len(splits) == len(tops):
        # `test1` and `test2` alone are as likely two runs of something.
        return splits if len(words) > 1 or len(tops) == 1 or all(map(meanings.is_split, tops)) else {}
    unlabelled = set(filter(meanings.says_unlabelled, tops - splits.keys()))
    if splits and len(splits) + len(unlabelled) == len(tops):
        return splits | _as_further_splits(unlabelled)
    # Beside splits that share their classes, a folder such as `extra` is a split too.
    others = _as_further_splits(tops - splits.keys())
    if len(words) < 2 or not others:
        return {}
    classes = Counter(name for top in splits for name in _tops(_inside(paths, top)))
    shared = {name for name, count in classes.items() if count > 1}
    contents = [_tops(_inside(paths, top)) for top in others]
    are_alike = all(not inner or inner & shared for inner in contents)
    return splits | others if len(shared) > 1 and are_alike else {}


def _split_words(folders: Iterable[str]) -> set[str | None]:
    return set(map(meanings.possible_split, folders))


def _as_further_splits(folders: set[str]) -> dict[str, str]:
    """Each folder's own name as a split's, or nothing if there are many or one cannot be."""
    splits = {folder: meanings.own_split_name(folder) for folder in folders}
    is_few = len(splits) <= _MOST_FOLDERS_BESIDE_SPLITS
    return splits if is_few and all(map(SPLIT.fullmatch, splits.values())) else {}


def _splits_in_classes(paths: list[Steps]) -> dict[str, str]:
    if len(_tops(paths)) < 2 or any(len(path) < 2 for path in paths):
        return {}
    seconds = {path[1] for path in paths}
    splits = {name: split for name in seconds if (split := meanings.split_of_folder(name))}
    return splits if len(splits) == len(seconds) and len(set(splits.values())) > 1 else {}


def _layout_with_splits(wrapper: str, paths: list[Steps], splits: dict[str, str]) -> FolderLayout:
    contents = {top: _inside(paths, top) for top in sorted(splits)}
    groups = [_tops(inside) for inside in contents.values()]
    sure_classes = {name for group in groups if len(group) > 1 and not _are_neutral(group) for name in group}
    # Each split's innermost wrapper, with the names in it.
    unwrapped = {top: _unwrap_split(inside) for top, inside in contents.items()}
    wrapped_classes = {name for _, group in unwrapped.values() if len(group) > 1 for name in group}

    wrappers = []
    neutral: set[str] = set()
    has_classes = False
    for top, inside in contents.items():
        above = f"{wrapper}{top}/"
        group = _tops(inside)
        inner, inner_group = unwrapped[top]
        is_wrapper = inner_group & (sure_classes | wrapped_classes)
        if inner and not group & sure_classes and is_wrapper:
            above += _prefix(inner)
            group = inner_group
            wrappers.append(above)
        if not group & sure_classes and (_only_fills_split(group, top) or _are_neutral(group)):
            neutral.update(above + name for name in group)
        elif group:
            has_classes = True
    return FolderLayout(True, has_classes, frozenset(neutral), wrapper, splits, tuple(wrappers))


def _only_fills_split(folders: set[str], split_folder: str) -> bool:
    """Whether a split has one folder, for loaders that need one: `test/test/` or `test/unknown/`."""
    if len(folders) != 1:
        return False
    [name] = folders
    if name.lower() in (split_folder.lower(), "unknown"):
        return True
    return meanings.split_of_folder(name) is not None and meanings.split_of_folder(name) != "train"


def _unwrap_split(paths: list[Steps]) -> tuple[Steps, set[str]]:
    wrapper: Steps = ()
    while len(_tops(paths)) == 1:
        [top] = _tops(paths)
        if not _inside(paths, top) or meanings.says_unlabelled(top):
            break
        wrapper, paths = (*wrapper, top), _inside(paths, top)
    return wrapper, _tops(paths)


def _are_neutral(folders: set[str]) -> bool:
    """Whether folders that lie side by side say nothing of their images, as `images_1` and `images_2`."""
    if len(folders) == 1:
        return all(map(_is_neutral, folders))
    are_for_images = all(meanings.role_of(name) is FolderRole.IMAGES for name in folders)
    return are_for_images and all(any(letter.isdigit() for letter in name) for name in folders)


def _is_neutral(folder: str) -> bool:
    is_for_images = meanings.role_of(folder) is FolderRole.IMAGES
    return (
        is_for_images or folder.lower() in ("data", "jpg", "jpeg", "png") or meanings.says_unlabelled(folder)
    )


def _tops(paths: list[Steps]) -> set[str]:
    return {path[0] for path in paths}


def _inside(paths: list[Steps], top: str) -> list[Steps]:
    return [path[1:] for path in paths if path[0] == top and len(path) > 1]


def _prefix(steps: Steps) -> str:
    return "".join(f"{step}/" for step in steps)


def mask_folders(image_folders: Iterable[str]) -> set[str]:
    """The paths of the folders that are named for masks or annotations, beside others with images."""
    found = set()
    for parent, group in _siblings(image_folders).items():
        roles = {name: meanings.role_of(name) for name in group}
        masks = {name for name in group if roles[name] in (FolderRole.MASKS, FolderRole.ANNOTATIONS)}
        others = group - masks - {""}
        if not any(map(meanings.holds_plain_images, others)):
            masks = {name for name in masks if others and not _ALSO_THINGS.fullmatch(name)}
        found |= {posixpath.join(parent, name) for name in masks}
    return found


def splits_of_folders(folders: Collection[str]) -> dict[str, str | None]:
    """The outermost name that speaks of a split decides, but one above all the images is the last resort."""
    among = {parent: meanings.splits_among(group) for parent, group in _siblings(folders).items()}
    shared = posixpath.commonpath(list(folders)) if folders else ""
    num_shared = shared.count("/") + 1 if shared else 0
    found = {}
    for folder in folders:
        steps = folder.split("/")
        splits = [among["/".join(steps[:depth])].get(name) for depth, name in enumerate(steps)]
        found[folder] = next(filter(None, [*splits[num_shared:], *reversed(splits[:num_shared])]), None)
    return found


def _siblings(folders: Iterable[str]) -> dict[str, set[str]]:
    """The names of the folders that lie side by side, by the path of the one that holds them."""
    found = defaultdict(set)
    for folder in folders:
        steps = folder.split("/")
        for depth, name in enumerate(steps):
            found["/".join(steps[:depth])].add(name)
    return found
