"""Where is the image that a file names? Every kind of source asks an `ImageFinder`.

It tries a rule that the launcher learnt, then the path as written, then another spelling of the file's name,
and last, if it has a search, any image whose path ends so.
"""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from shardwright import storage
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.layout import FolderLayout
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.locate import LocatedFile
from shardwright.text import printable


class ImageName(NamedTuple):
    """What a file says of an image."""

    written: str  # With forward slashes.
    split: str | None = None
    label: str | None = None


class PathRule(NamedTuple):
    """How to reach the images of a file whose paths do not lead there as they are written."""

    folder: str
    of_row: str = ""  # A further folder, with {split} or {label} in it.
    dropped: str | None = ""  # The start of each path, which is another machine's. None is all but the name.
    suffix: str = ""

    def rest_of(self, written: str) -> str:
        return posixpath.basename(written) if self.dropped is None else written.removeprefix(self.dropped)

    def folder_of(self, name: ImageName) -> str:
        return storage.join(self.folder, self.of_row.format(split=name.split or "", label=name.label or ""))

    def described(self, tree: Tree) -> str:
        folder = "" if self.folder == tree.root else tree.relative(self.folder) or storage.name(self.folder)
        path = posixpath.join(folder, self.of_row, "NAME" if self.dropped is None else "PATH") + self.suffix
        return printable(f"{path}, less the leading {self.dropped}" if self.dropped else path)


class ImageIndex:
    """Images by the ends of their paths. With no `paths`, it lists the tree when first asked in a process."""

    def __init__(self, tree: Tree, paths: list[str] | None = None) -> None:
        self._tree = tree
        self._paths = paths
        # By how many steps of a path are asked for, since `1.jpg` may be in each of a thousand folders.
        self._by_ending: dict[int, dict[str, list[str]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageIndex, (self._tree,)

    def has(self, written: str) -> bool:
        written = locate.with_forward_slashes(written)
        if not written or len(written) > 4096 or "\0" in written:
            return False
        if self._paths is None and names.is_image(written):
            [found] = locate.first_found([locate.candidates(written, [self._tree.root], self._tree)])
            if found:
                return True
        return bool(self.find(written))

    def find(self, written: str) -> list[str]:
        """The images whose paths end so, with or without the extension. Those spelt just so go first."""
        written = written.removeprefix("/")  # Some lists write their own root as `/`.
        endings = self._endings(written.count("/") + 1)
        found = list(endings.get(names.folded(written), ()))
        if names.is_image(written):
            same_stem = endings.get(names.folded(names.stem(written)), ())
            found += [path for path in same_stem if names.extension(path) == names.extension(written)]
        return [path for path in found if written in path] or found

    def in_folder(self, name: str) -> list[str]:
        """The images in the folders that have this name."""
        return self._by_folder.get(name, [])

    @functools.cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._paths or ():
            found[posixpath.basename(posixpath.dirname(path))].append(path)
        return found

    def _endings(self, steps: int) -> dict[str, list[str]]:
        if self._paths is None:
            listings = self._tree.all_listings()
            paths = (folder.path_of(name) for folder, files in listings for name in files)
            self._paths = list(filter(names.is_image, paths))
        if steps not in self._by_ending:
            endings = self._by_ending[steps] = defaultdict(list)
            for path in self._paths:
                if len(parts := names.stem(path).rsplit("/", steps)) >= steps:
                    endings[names.folded("/".join(parts[-steps:]))].append(path)
        return self._by_ending[steps]


class ImageSearch(NamedTuple):
    """Looks anywhere in SOURCE."""

    images: ImageIndex
    # Those of the folders that other rows led to, if any. A missing `train/1.jpg` is not `test/1.jpg`.
    allowed_splits: frozenset[str | None]
    own_split: str | None  # That of the file that names the images.
    layout: FolderLayout
    mask_names: frozenset[str]  # Of folders. A mask has its image's stem, and must not be taken for it.

    def matches(self, name: ImageName) -> list[str]:
        """Paths from the root. Of several, those in the row's own split win."""
        splits = {}
        for path in sorted(self.images.find(name.written)):
            folder = posixpath.dirname(path)
            split = split_above_class(folder, self.layout)
            holds_masks = not self.mask_names.isdisjoint(folder.split("/"))
            if not holds_masks and (split in self.allowed_splits or not self.allowed_splits):
                splits[path] = split
        wanted = meanings.usual(name.split or self.own_split)
        return [path for path in splits if wanted and splits[path] == wanted] or list(splits)


class ImageFinder(NamedTuple):
    tree: Tree
    folders: tuple[str, ...]  # A path as written counts from these, the likeliest first.
    rule: PathRule | None = None
    search: ImageSearch | None = None

    @classmethod
    def near(cls, tree: Tree, folder: str) -> Self:
        """For a file in this folder of the tree. The dataset's own root may be any folder above it."""
        steps = folder.split("/")
        between = ("/".join(steps[:depth]) for depth in range(1, len(steps)))
        return cls(tree, tuple(map(tree.path, dict.fromkeys([folder, "", *between]))))

    def candidates(self, name: ImageName) -> list[str]:
        """Where an image may lie, best first."""
        written, rule = name.written, self.rule
        if not written:
            return []
        paths = locate.candidates(written, self.folders, self.tree)
        if rule is None:
            return paths
        return (
            locate.candidates(rule.rest_of(written) + rule.suffix, [rule.folder_of(name)], self.tree) + paths
        )

    def all_paths(self, name: ImageName) -> list[str]:
        """Every path that `find` may give, but for its spelling."""
        return self.candidates(name) + self._ends_of_foreign_path(name) + self.matches(name)

    def matches(self, name: ImageName) -> list[str]:
        return [self.tree.path(path) for path in self.search.matches(name)] if self.search else []

    def find(self, wanted: Sequence[ImageName]) -> list[LocatedFile | None]:
        """Each name's image. A name that several different images have leads to none."""
        found = locate.first_found([self.candidates(name) for name in wanted])
        for further_paths in (self._ends_of_foreign_path, self._other_spellings, self._sure_matches):
            if all(found):
                break
            paths = [[] if image else further_paths(name) for name, image in zip(wanted, found)]
            found = [image or other for image, other in zip(found, locate.first_found(paths))]
        return found

    def find_beside(self, written: Sequence[str]) -> list[LocatedFile | None]:
        """For a sidecar: the image of that name beside it goes first, since a tree may be a copy."""
        beside = self._replace(folders=self.folders[:1]).find(
            [ImageName(posixpath.basename(path)) for path in written]
        )
        others = self.find([ImageName("" if image else path) for image, path in zip(beside, written)])
        return [image or other for image, other in zip(beside, others)]

    def _ends_of_foreign_path(self, name: ImageName) -> list[str]:
        """A path that leaves its dataset and leads nowhere is another machine's. A URL is none."""
        is_foreign = name.written.startswith("../") or locate.is_absolute(name.written)
        if not is_foreign or "://" in name.written:
            return []
        folders = [self.rule.folder_of(name)] if self.rule else self.folders
        ends = locate.path_ends(name.written)
        return [path for end in ends for path in locate.candidates(end, folders, self.tree)]

    def _other_spellings(self, name: ImageName) -> list[str]:
        paths = []
        for path in filter(self.tree.relative, self.candidates(name)):
            folder = storage.parent(path)
            spellings = _names_in(folder, self.tree).get(names.folded(storage.name(path)), [])
            if len(spellings) == 1:
                paths.append(storage.join(folder, spellings[0]))
        return paths

    def _sure_matches(self, name: ImageName) -> list[str]:
        paths = self.matches(name)
        return paths if len(paths) < 2 or are_copies(paths) else []


@functools.lru_cache(maxsize=8)
def _names_in(folder: str, tree: Tree) -> dict[str, list[str]]:
    """A folder's files by their `folded` names. The tree is in the key so that each build lists anew."""
    found = defaultdict(list)
    for entry in storage.list_dir(folder):
        found[names.folded(entry.name)].append(entry.name)
    return found


def are_copies(paths: Iterable[str]) -> bool:
    """Whether these files hold the same bytes, so that it does not matter which is read."""
    return len(set(storage.read_if_there(paths))) == 1


def split_above_class(folder: str, layout: FolderLayout) -> str | None:
    """The split that a folder's path speaks of. The class `train_station` is none."""
    class_folder = layout.meaning_of(f"{folder}/").class_folder
    steps = (step for step in folder.split("/") if step != class_folder)
    return meanings.usual(meanings.split_of_path("/".join(steps)))
