"""Which file goes with an image? The one with its stem, in the folder that corresponds to its own."""

import functools
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shardwright.sources.files import meanings, names
from shardwright.sources.files.listing import Listing, Tree
from shardwright.sources.files.locate import LocatedFile
from shardwright.sources.files.meanings import FolderRole
from shardwright.text import printable

# Names that would say too little to keep a folder from being a class, and enough once files pair up.
_MORE_ANNOTATION_FOLDERS = re.compile(
    r"segs?|ann([_ -]?dir)?|xmls?|label[_ -]?txt(-v[0-9.]+)?|(semantic|binary|label|seg)[_ -]?masks",
    re.IGNORECASE,
)
StemRule = Callable[[str], str]
"""From a file's stem to the part of it that an image and its annotation share."""


class TreeFile(NamedTuple):
    name: str  # Its path from the tree's root.
    located: LocatedFile
    is_outside: bool = False  # A link leads out of the tree.

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.name)

    @property
    def size(self) -> int:
        return self.located.entry.size


@dataclass
class TreeFiles:
    """Each list is sorted by name."""

    images: list[TreeFile] = field(default_factory=list)
    annotation_images: list[TreeFile] = field(default_factory=list)  # In `masks/`, `labels/` and the like.
    others: list[TreeFile] = field(default_factory=list)
    # By an image's name, the files that have its stem: by the extension that they would be stored under.
    companions: dict[str, dict[str, TreeFile]] = field(default_factory=dict)


def sort_files(
    tree: Tree, listings: Iterable[Listing], flagged: dict[str, str], objects_extension: str | None = None
) -> TreeFiles:
    """`flagged` is what `--companion` names. An image with a file of objects beside it is never a mask."""
    found = TreeFiles()
    pictures = []
    with_objects = set()
    for listing in listings:
        files = {name: tree_file(tree, listing, name) for name in listing.files}
        bundles, _ = tree.bundle(listing, flagged)
        for item in bundles:
            picture = files[item.image]
            pictures.append(picture)
            if objects_extension in item.files:
                with_objects.add(picture.name)
            beside = {stored: files[name] for name, stored in item.companions(flagged).items()}
            beside.pop(objects_extension or "", None)
            if beside:
                found.companions[picture.name] = beside
        images = {item.image for item in bundles}
        found.others += [file for name, file in files.items() if name not in images]

    # A folder that holds everything says nothing of one file, though it be called `segmentation`.
    shared = common_folder({picture.folder for picture in pictures})
    for picture in sorted(pictures):
        is_annotation = holds_annotations(picture.folder[len(shared) :]) and picture.name not in with_objects
        (found.annotation_images if is_annotation else found.images).append(picture)
    found.others.sort()
    return found


def tree_file(tree: Tree, listing: Listing, name: str) -> TreeFile:
    entry = listing.files[name]
    path = listing.folder.path_of(name)
    is_outside = entry.size >= 0 and tree.is_entry_outside(listing.folder, entry)
    return TreeFile(path, LocatedFile(tree.path(path), entry), is_outside)


def common_folder(folders: Collection[str]) -> str:
    return posixpath.commonpath(list(folders)) if folders else ""


def is_under(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


@functools.lru_cache(maxsize=4096)
def paired_role(folder_name: str) -> FolderRole | None:
    if _MORE_ANNOTATION_FOLDERS.fullmatch(folder_name):
        return FolderRole.ANNOTATIONS
    return meanings.role_of(folder_name)


def innermost_role(folder: str) -> FolderRole | None:
    return next(filter(None, map(paired_role, reversed(folder.split("/")))), None)


def holds_annotations(folder: str) -> bool:
    return innermost_role(folder) in (FolderRole.MASKS, FolderRole.ANNOTATIONS)


class _Place(NamedTuple):
    """A file's path, without what tells an image from its annotation."""

    folders: tuple[str, ...]
    stem: str


@dataclass
class Matching:
    """The dictionaries go by the image's name."""

    files: dict[str, TreeFile] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)  # Why no file can be chosen: a reject's reason.
    without_image: list[TreeFile] = field(default_factory=list)
    passed_over: list[TreeFile] = field(default_factory=list)  # Their images have files that fit better.


def match_files(
    images: Iterable[TreeFile],
    files: Iterable[TreeFile],
    usual_folder: str = "",
    stem_rule: StemRule = str,
) -> Matching:
    """Pair images with files. No file is given to two images, unless they differ only in extension.

    Args:
        images: The samples.
        files: Their annotation files.
        usual_folder: Of two folders that have a file for an image, the name of the one to take.
        stem_rule: What of a stem must be equal. The default is all of it.

    Example:
        `train/images/a.jpg` takes `train/labels/a.txt`, and `train_images/a.jpg` takes `labels/train/a.txt`.
    """
    files_at = defaultdict(list)
    for file in files:
        files_at[_place_of(file, stem_rule)].append(file)
    images_at = defaultdict(list)
    loose_images_at = defaultdict(list)
    for image in images:
        place = _place_of(image, stem_rule)
        if place in files_at:
            images_at[place].append(image)
        else:
            wider = (_Place(folders, place.stem) for folders in _parts_of(place.folders))
            if found := next((other for other in wider if other in files_at), None):
                loose_images_at[found].append(image)

    matching = Matching()
    for place, candidates in files_at.items():
        if takers := images_at.get(place) or loose_images_at.get(place):
            _share_out(takers, candidates, usual_folder, matching)
        else:
            matching.without_image += candidates
    return matching


def _share_out(
    images: Sequence[TreeFile], files: Sequence[TreeFile], usual_folder: str, matching: Matching
) -> None:
    """Where a place has several images or files, a pair must be each other's best."""
    if len(images) == len(files) == 1:
        matching.files[images[0].name] = files[0]
        return
    unchosen = dict.fromkeys(files)
    for file in files:
        takers = _best(images, functools.partial(_closeness, file=file, usual_folder=usual_folder))
        for image in takers:
            choices = _best(files, functools.partial(_closeness, image, usual_folder=usual_folder))
            if file not in choices:
                continue
            unchosen.pop(file, None)
            if len(choices) > 1:
                matching.doubts[image.name] = f"{_first_two(choices)} may each be its annotation"
            elif names.stem(takers[0].name) != names.stem(takers[-1].name):
                matching.doubts[image.name] = f"{printable(file.name)} may be for {_first_two(takers)} alike"
            else:
                matching.files[image.name] = file
    matching.passed_over += unchosen


def _best(files: Sequence[TreeFile], score: Callable[[TreeFile], tuple[int, ...]]) -> list[TreeFile]:
    scores = [score(file) for file in files]
    highest = max(scores)
    return [file for file, own in zip(files, scores) if own == highest]


def _closeness(image: TreeFile, file: TreeFile, usual_folder: str) -> tuple[int, ...]:
    """The first item that differs decides."""
    image_folders, file_folders = image.folder.split("/"), file.folder.split("/")
    has_same_stem = _stem_of(image) == _stem_of(file)
    has_same_numbers = re.findall(r"\d+", image.folder) == re.findall(r"\d+", file.folder)
    is_in_usual_folders = usual_folder in file_folders and bool({"images", "JPEGImages"} & set(image_folders))
    num_shared = len(posixpath.commonprefix([image_folders, file_folders]))
    return has_same_stem, has_same_numbers, is_in_usual_folders, num_shared


def _first_two(files: Sequence[TreeFile]) -> str:
    return " and ".join(printable(file.name) for file in files[:2])


def _stem_of(file: TreeFile) -> str:
    return names.stem(posixpath.basename(file.name))


def _place_of(file: TreeFile, stem_rule: StemRule) -> _Place:
    stem = _stem_of(file)
    if names.is_image(stem):  # Some tools name the file of `a.jpg` `a.jpg.xml`.
        stem = names.stem(stem)
    return _Place(plain_folders(file.folder), stem_rule(names.folded(stem)))


@functools.lru_cache(maxsize=4096)
def plain_folders(folder: str) -> tuple[str, ...]:
    """`train/images`, `labels/train` and `train_masks` all give ("train",)."""
    plain = []
    for name in filter(None, folder.split("/")):
        if not paired_role(name):
            plain.append(unicodedata.normalize("NFC", name.lower() if meanings.is_split(name) else name))
        elif split := meanings.split_of_folder(name):
            plain.append(split)
    return tuple(plain)


@functools.lru_cache(maxsize=4096)
def _parts_of(folders: tuple[str, ...]) -> list[tuple[str, ...]]:
    """What is left of a path when a run of its folders is taken out, the longest first."""
    count = len(folders)
    runs = [(start, start + length) for length in range(1, count + 1) for start in range(count - length + 1)]
    return [folders[:start] + folders[end:] for start, end in runs]
