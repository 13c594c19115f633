"""A source's folders, listed as a stream: hidden files and OUT left out, links followed, loops ended."""

import fnmatch
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Note, NoteKind
from shardwright.sources.files import names
from shardwright.sources.files.bundles import BundledFiles, bundle
from shardwright.storage import Entry
from shardwright.text import printable

TASK_SIZE = 512
"""About how many files, rows or records make one task."""

OUTSIDE = Note(NoteKind.OUTSIDE)


class Unused(NamedTuple):
    """A file that is no part of any sample."""

    path: str  # In the tree.


class Folder(NamedTuple):
    path: str  # Relative to the root, which is "".
    real_paths: tuple[str, ...]  # Of each folder above it, and last its own, with links resolved.

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}" if self.path else name


class Listing(NamedTuple):
    """Some of a folder's files. Those of one sample are never in two listings."""

    folder: Folder
    files: dict[str, Entry]


class Branch(NamedTuple):
    """A piece of the tree that one worker lists."""

    folder: Folder
    with_subfolders: bool


class FolderStart(NamedTuple):
    """The first entries of a folder."""

    listing: Listing
    subfolders: list[Folder]
    is_complete: bool


class Tree:
    def __init__(self, root: str, out: str = "", ignore: Sequence[str] = (), above: str = "") -> None:
        """A glob of `ignore` may match from any folder on. `above` leads from SOURCE to the root."""
        self.root = root
        self._above = above
        globs = "|".join(fnmatch.translate(glob.removeprefix("./").strip("/")) for glob in ignore)
        self._ignored = re.compile(f"(?s:.*/)?(?:{globs})") if ignore else None
        self._real_root = storage.real_path(root)
        self._prefix = root.rstrip("/") + "/"
        self._out = storage.real_path(out) if out else ""
        self.top = Folder("", (self._real_root,))
        self.rare_images = names.RARE_IMAGES  # Their endings. Detection adds more if it finds no samples.

    def path(self, relative: str) -> str:
        return self._prefix + relative if relative else self.root

    def relative(self, path: str) -> str | None:
        """A path as seen from the root, if it lies under it by either of the root's names."""
        for prefix in (self._prefix, f"{self._real_root}/"):
            if path.startswith(prefix):
                return path[len(prefix) :]
        return None

    def is_outside(self, path: str) -> bool:
        return not _is_within(storage.real_path(path), self._real_root)

    def is_entry_outside(self, folder: Folder, entry: Entry) -> bool:
        """As `is_outside`, for a listed file. Only a link costs a look at the disk."""
        if entry.is_link:
            return self.is_outside(self.path(folder.path_of(entry.name)))
        return not _is_within(folder.real_paths[-1], self._real_root)

    def entries(self, folder: Folder) -> Iterator[Entry]:
        for entry in storage.list_dir(self.path(folder.path)):
            if not names.is_skipped(entry.name) and not self.ignores(folder.path_of(entry.name)):
                yield entry

    def ignores(self, path: str) -> bool:
        return self._ignored is not None and self._ignored.match(self._above + path) is not None

    def files_among(self, paths: Sequence[str]) -> dict[str, Entry]:
        """Of some paths from the root, those that are files."""
        paths = [path for path in paths if not self.ignores(path)]
        entries = storage.stat_all([self.path(path) for path in paths])
        return {path: entry for path, entry in zip(paths, entries) if entry and not entry.is_dir}

    def enter(self, folder: Folder, entry: Entry) -> Folder | None:
        """A folder inside another, unless it is OUT or leads back to one above."""
        real = storage.join(folder.real_paths[-1], entry.name)
        if entry.is_link:
            real = storage.real_path(real)
            if any(_is_within(above, real) for above in folder.real_paths):
                return None
        if real == self._out or real in folder.real_paths:
            return None
        return Folder(folder.path_of(entry.name), (*folder.real_paths, real))

    def subfolders(self, folder: Folder) -> Iterator[Folder]:
        for entry in self.entries(folder):
            if entry.is_dir and (inner := self.enter(folder, entry)):
                yield inner

    def branches(self, holders: Collection[str] = ()) -> Iterator[Branch]:
        """The tree in pieces that can be listed apart: the folders in the root and in `holders`.

        The paths of `holders` end in a slash.
        """
        waiting = [self.top]
        while waiting:
            folder = waiting.pop()
            yield Branch(folder, with_subfolders=False)
            for inner in self.subfolders(folder):
                if any(holder.startswith(f"{inner.path}/") for holder in holders):
                    waiting.append(inner)
                else:
                    yield Branch(inner, with_subfolders=True)

    def all_listings(self) -> Iterator[Listing]:
        return self.listings(Branch(self.top, with_subfolders=True))

    def listings(self, branch: Branch) -> Iterator[Listing]:
        waiting = [branch.folder]
        while waiting:
            folder = waiting.pop()
            files: list[Entry] = []
            for entry in self.entries(folder):
                if not entry.is_dir:
                    files.append(entry)
                    if len(files) == TASK_SIZE + TASK_SIZE // 2:
                        cut = _between_samples(files)
                        yield Listing(folder, {file.name: file for file in files[:cut]})
                        del files[:cut]
                elif branch.with_subfolders and (inner := self.enter(folder, entry)):
                    waiting.append(inner)
            if files:
                yield Listing(folder, {file.name: file for file in files})

    def start_of(self, folder: Folder, limit: int) -> FolderStart:
        entries = sorted(itertools.islice(self.entries(folder), limit))
        entered = [self.enter(folder, entry) for entry in entries if entry.is_dir]
        files = {entry.name: entry for entry in entries if not entry.is_dir}
        subfolders = [inner for inner in entered if inner]
        return FolderStart(Listing(folder, files), subfolders, is_complete=len(entries) < limit)

    def bundle(self, listing: Listing, flagged: Collection[str]) -> BundledFiles:
        """A listing's files, by image. Content decides where there is no extension."""
        bare = [name for name, entry in listing.files.items() if "." not in name and entry.size > 0]
        heads = storage.read_ranges([(self.path(listing.folder.path_of(name)), 0, 16) for name in bare])
        sniffed = {name for name, head in zip(bare, heads) if head and names.sniff(head)}
        return bundle(listing.files, flagged, sniffed, self.rare_images)


def stamp(path: str, entry: Entry) -> str:
    """Text that changes when the file does."""
    return printable(f"{path}:{entry.size}:{entry.modified}")


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _between_samples(files: list[Entry]) -> int:
    """Where to cut a run of files: between the neighbours whose names share the fewest dotted parts."""

    def shared_parts(position: int) -> int:
        count = 0
        for before, after in zip(files[position - 1].name.split("."), files[position].name.split(".")):
            if before != after:
                break
            count += 1
        return count

    return min(range(TASK_SIZE, len(files)), key=shared_parts)
