"""A tree's files in one place, as images, pictures that annotate them, and others."""

import functools
import math
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.errors import BadAnnotation
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.files import meanings, names
from shardwright.sources.files.listing import Listing, Tree
from shardwright.sources.files.locate import LocatedFile
from shardwright.sources.files.meanings import FolderRole
from shardwright.sources.files.survey import Survey
from shardwright.text import printable

_BYTES_AT_ONCE = 16 << 20
# Names that would say too little to keep a folder from being a class, and enough once files pair up.
_MORE_ANNOTATION_FOLDERS = re.compile(
    r"segs?|ann([_ -]?dir)?|xmls?|label[_ -]?txt(-v[0-9.]+)?|(semantic|binary|label|seg)[_ -]?masks",
    re.IGNORECASE,
)


class TreeFile(NamedTuple):
    name: str  # Its path from the tree's root.
    located: LocatedFile
    is_outside: bool = False  # A link leads out of the tree.
    as_if_in: str | None = None  # The folder by which it is matched, where a flag has named its own.

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.name)

    @property
    def matched_folder(self) -> str:
        return self.folder if self.as_if_in is None else self.as_if_in

    @property
    def stem(self) -> str:
        return names.stem(posixpath.basename(self.name))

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


def seen_files(survey: Survey) -> TreeFiles:
    """Those of a survey. Ask for them with `survey.once`."""
    return sort_files(survey.tree, survey.listings, survey.flagged_suffixes)


def tree_file(tree: Tree, listing: Listing, name: str) -> TreeFile:
    entry = listing.files[name]
    path = listing.folder.path_of(name)
    is_outside = entry.size >= 0 and tree.is_entry_outside(listing.folder, entry)
    return TreeFile(path, LocatedFile(tree.path(path), entry), is_outside)


def evenly(files: Sequence[TreeFile], count: int) -> Sequence[TreeFile]:
    return files[:: max(1, math.ceil(len(files) / count))]


def read_small_files(
    files: Iterable[TreeFile], limit: int = MAX_ROW_BYTES
) -> Iterator[bytes | BadAnnotation]:
    """Each file's bytes, or why there are none. One that is past the limit is never read."""

    def bytes_to_read(file: TreeFile) -> int:
        return file.size if 0 < file.size <= limit else 0

    for batch in batches_by_size(files, bytes_to_read, _BYTES_AT_ONCE):
        wanted = [file.located.as_companion() for file in batch if bytes_to_read(file)]
        contents = iter(storage.read_blobs(wanted))
        for file in batch:
            data = next(contents) if bytes_to_read(file) else b""
            if file.size > limit:
                yield BadAnnotation(f"{printable(file.name)} is past the limit of {limit >> 20} MiB")
            elif data is None or file.size < 0:
                yield BadAnnotation(f"{printable(file.name)} is missing")
            else:
                yield data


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
