"""Which file goes with an image? The one with its stem, in the folder that corresponds to its own."""

import functools
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shardwright.sources.files import meanings, names
from shardwright.sources.files.tree_files import TreeFile, paired_role
from shardwright.text import printable

StemRule = Callable[[str], str]
"""From a file's stem to the part of it that an image and its annotation share."""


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

    @property
    def annotated(self) -> set[str]:
        """The images that have a file, sure or in doubt."""
        return {*self.files, *self.doubts}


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
    image_folders, file_folders = image.folder.split("/"), file.matched_folder.split("/")
    has_same_numbers = re.findall(r"\d+", image.folder) == re.findall(r"\d+", file.matched_folder)
    is_in_usual_folders = usual_folder in file_folders and bool({"images", "JPEGImages"} & set(image_folders))
    num_shared = len(posixpath.commonprefix([image_folders, file_folders]))
    return image.stem == file.stem, has_same_numbers, is_in_usual_folders, num_shared


def _first_two(files: Sequence[TreeFile]) -> str:
    return " and ".join(printable(file.name) for file in files[:2])


def _place_of(file: TreeFile, stem_rule: StemRule) -> _Place:
    stem = file.stem
    if names.is_image(stem):  # Some tools name the file of `a.jpg` `a.jpg.xml`.
        stem = names.stem(stem)
    return _Place(plain_folders(file.matched_folder), stem_rule(names.folded(stem)))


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
