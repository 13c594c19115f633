"""A bounded look at SOURCE, for detection. Nothing is listed until a kind asks, and nothing twice."""

import itertools
import posixpath
from collections import deque
from collections.abc import Callable, Collection, Iterator
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import braceexpand

from shardwright import storage
from shardwright.dataset.layout import USUAL_SPLITS
from shardwright.errors import UsageError
from shardwright.recipe.label_files import LabelFile
from shardwright.sources.files import meanings, names
from shardwright.sources.files.bundles import Bundle, companion_suffixes
from shardwright.sources.files.layout import FolderLayout, layout_of
from shardwright.sources.files.listing import Folder, Listing, Tree
from shardwright.sources.files.text import TextFile
from shardwright.sources.request import Request
from shardwright.storage import Entry
from shardwright.text import printable

T = TypeVar("T")

_MOST_FILES_IN_A_PATTERN = 1_000_000
_ENTRIES_OF_THE_ROOT = 5000
_ENTRIES_OF_A_FOLDER = 1000
_TOP_FOLDERS_WITH_IMAGES = 24
_VISITS_UNDER_A_TOP_FOLDER = 60
_VISITS_IN_ALL = 400
_INNER_FOLDERS_WITH_IMAGES = 8
_FEW_FOLDERS = 3


class SourceForm(Enum):
    FOLDER = auto()
    FILE = auto()
    PATTERN = auto()  # Such as `train-{000..009}.tar`.


class SeenFolder(NamedTuple):
    """The first files of one folder."""

    listing: Listing
    bundles: list[Bundle]
    others: list[str]  # The files that belong to no image.
    is_complete: bool
    subfolders: list[Folder]

    @property
    def folder(self) -> Folder:
        return self.listing.folder

    @property
    def images(self) -> list[str]:
        return [self.folder.path_of(item.image) for item in self.bundles]


class Survey:
    """SOURCE, as every kind's `probe` is shown it. Raises UsageError if there is none."""

    request: Request
    form: SourceForm
    tree: Tree  # SOURCE, or else the folder that its files lie in.
    named_files: list[str]  # The file, or the pattern's files, relative to the tree. Empty for a folder.

    def __init__(self, request: Request) -> None:
        self.request = request
        self.flagged_suffixes = companion_suffixes(request.companion)
        self._answers: dict[Callable[[Survey], Any], Any] = {}
        entry = storage.stat(request.path)
        if entry is None:
            self.form = SourceForm.PATTERN
            self.tree, self.named_files = _expand(request.path)
        elif entry.is_dir:
            self.form = SourceForm.FOLDER
            is_inside = request.given_path and request.path.startswith(f"{request.given_path}/")
            above = f"{request.path}/".removeprefix(f"{request.given_path}/") if is_inside else ""
            self.tree = Tree(request.path, request.out, request.hidden, above)
            self.named_files = []
        else:
            self.form = SourceForm.FILE
            self.tree = Tree(storage.parent(request.path), request.out, request.hidden)
            self.named_files = [storage.name(request.path)]

    def once(self, question: Callable[["Survey"], T]) -> T:
        """`question(survey)`, worked out a single time however many kinds ask."""
        if question not in self._answers:
            self._answers[question] = question(self)
        return self._answers[question]

    @cached_property
    def seen(self) -> list[SeenFolder]:
        """The root, and a few folders under each top-level one. Empty unless SOURCE is a folder."""
        if self.form is not SourceForm.FOLDER:
            return []
        seen: list[SeenFolder] = []
        tops = self._visit(self.tree.top, _ENTRIES_OF_THE_ROOT, seen)
        if not seen[0].is_complete:
            tops += self._split_folders_besides(tops)
        self._look_under(tops, _TOP_FOLDERS_WITH_IMAGES, _VISITS_IN_ALL, seen)
        return seen

    @cached_property
    def layout(self) -> FolderLayout:
        return layout_of(self.image_folders())

    @property
    def is_whole(self) -> bool:
        """Whether every file was seen. If not, those of two large folders need not pair up."""
        visited = {seen.folder for seen in self.seen}
        return all(seen.is_complete and visited.issuperset(seen.subfolders) for seen in self.seen)

    def text(self, path: str) -> TextFile:
        return TextFile(path, self.request.encoding)

    def name_of(self, path: str) -> str:
        """What messages call a file."""
        return printable(self.tree.relative(path) or storage.name(path))

    @property
    def listings(self) -> list[Listing]:
        return [seen.listing for seen in self.seen]

    def images(self) -> list[str]:
        """The paths of the images seen."""
        return [path for seen in self.seen for path in seen.images]

    def image_folders(self) -> list[str]:
        """The folders seen to hold images. The root is ""."""
        return [seen.folder.path for seen in self.seen if seen.bundles]

    def has_images_in_subfolders(self) -> bool:
        return any(path != "" for path in self.image_folders())

    def count_images(self) -> int:
        return sum(len(seen.bundles) for seen in self.seen)

    def other_files(self) -> list[str]:
        """The paths of the files seen that belong to no image."""
        return [seen.folder.path_of(name) for seen in self.seen for name in seen.others]

    def files_in(self, seen: SeenFolder, usual_names: Collection[str]) -> dict[str, Entry]:
        """A folder's files that belong to no image, by path. Past the survey's bounds, the usual ones."""
        found = {name.lower(): seen.listing.files[name] for name in seen.others}
        files = {seen.folder.path_of(name): seen.listing.files[name] for name in seen.others}
        if not seen.is_complete:
            spellings = [form for name in usual_names for form in (name, name.capitalize(), name.upper())]
            for path, entry in self.tree.files_among(list(map(seen.folder.path_of, spellings))).items():
                # A file system that ignores case answers to every spelling.
                if found.setdefault(entry.name.lower(), entry) is entry:
                    files[path] = entry
        return files

    def wrapper(self) -> str:
        """The innermost folder that holds all of SOURCE but for a README or the like, or "" if none does."""
        by_path = {seen.folder.path: seen for seen in self.seen}
        path = ""
        while (seen := by_path.get(path)) and seen.is_complete and len(seen.subfolders) == 1:
            [inner] = seen.subfolders
            is_split = meanings.split_of_folder(posixpath.basename(inner.path))
            if is_split or seen.bundles or not all(map(_may_lie_beside_a_wrapper, seen.others)):
                break
            path = inner.path
        return path

    def _visit(self, folder: Folder, limit: int, seen: list[SeenFolder]) -> list[Folder]:
        """Add a folder to `seen`, and give the folders in it."""
        start = self.tree.start_of(folder, limit)
        bundles, others = self.tree.bundle(start.listing, self.flagged_suffixes)
        seen.append(SeenFolder(start.listing, bundles, others, start.is_complete, start.subfolders))
        return start.subfolders

    def _split_folders_besides(self, known: list[Folder]) -> Iterator[Folder]:
        """In a root too large to list, the splits' folders are asked for by name."""
        spellings = [form for name in USUAL_SPLITS for form in (name, name.title(), name.upper())]
        taken = {folder.path.lower() for folder in known}
        for entry in storage.stat_all([self.tree.path(name) for name in spellings]):
            if entry and entry.is_dir and entry.name.lower() not in taken:
                taken.add(entry.name.lower())
                if folder := self.tree.enter(self.tree.top, entry):
                    yield folder

    def _look_under(self, folders: list[Folder], enough: int, visits: int, seen: list[SeenFolder]) -> bool:
        """Look at folders that lie side by side until `enough` have shown images, and say whether any did."""
        most_seen = len(seen) + visits
        with_images = 0
        for folder in sorted(folders, key=lambda folder: (not _may_hold_classes(folder), folder.path)):
            # A split that is not seen would have its images rejected.
            is_spent = with_images >= enough or len(seen) >= most_seen
            if is_spent and not (visits > 0 and _may_hold_classes(folder) and len(folders) <= enough):
                break
            if len(folders) > _FEW_FOLDERS and not _may_hold_classes(folder):
                with_images += self._descend(folder, seen)
                continue
            inner = self._visit(folder, _ENTRIES_OF_A_FOLDER, seen)
            has_own_images = bool(seen[-1].bundles)
            if len(folders) == 1:  # A wrapper is as the folder that it lies in.
                has_more = self._look_under(inner, enough, visits - 1, seen)
            else:
                share = min(_VISITS_UNDER_A_TOP_FOLDER, visits // 2)
                has_more = self._look_under(inner, _INNER_FOLDERS_WITH_IMAGES, share, seen)
            with_images += has_own_images or has_more
        return with_images > 0

    def _descend(self, top: Folder, seen: list[SeenFolder]) -> bool:
        """Look under a folder until two folders with images are seen, and say whether any was."""
        depth = top.path.count("/")
        waiting = deque([top])
        found = 0
        for _ in range(_VISITS_UNDER_A_TOP_FOLDER):
            if not waiting or found == 2:
                break
            folder = waiting.popleft()
            # Depth first, since a wide tree may hold its images only at the bottom.
            waiting.extendleft(reversed(self._visit(folder, _ENTRIES_OF_A_FOLDER, seen)))
            if seen[-1].bundles:
                found += 1
                if folder.path.count("/") > depth + 1:
                    waiting = deque(other for other in waiting if other.path.count("/") == depth + 1)
        return found > 0


def _may_lie_beside_a_wrapper(name: str) -> bool:
    """A README or the like, or the archive that was unpacked."""
    is_archive = name.lower().endswith((".zip", ".tar.gz", ".tgz", ".7z", ".rar"))
    return is_archive or names.is_about_the_download(name)


def _may_hold_classes(folder: Folder) -> bool:
    name = posixpath.basename(folder.path)
    has_role = meanings.role_of(name) is not None or meanings.says_unlabelled(name)
    return has_role or meanings.possible_split(name) is not None


def _expand(path: str) -> tuple[Tree, list[str]]:
    """The files that a brace pattern stands for, and their tree. Braces in a real folder's name are text."""
    root = storage.parent(path)
    while "{" in root and storage.stat(root) is None:
        root = storage.parent(root)
    tree = Tree(root)
    pattern = tree.relative(path) or ""
    try:
        files = list(itertools.islice(braceexpand.braceexpand(pattern), _MOST_FILES_IN_A_PATTERN + 1))
    except ValueError:  # A brace with no partner.
        files = [pattern]
    if files == [pattern]:
        hint = "Give a folder, or shards as 'train-{000..009}.tar'." if "*" in path else "Check the path."
        raise UsageError(f"SOURCE {printable(path)} does not exist. {hint}")
    if len(files) > _MOST_FILES_IN_A_PATTERN:
        raise UsageError(
            f"{path} stands for more than {_MOST_FILES_IN_A_PATTERN:,} files. Give their folder."
        )
    return tree, list(dict.fromkeys(files))


def flagged_files(survey: Survey) -> list[LabelFile]:
    """The files that `--labels` names, with whole paths. Raises UsageError if one is not there."""
    values = survey.request.labels or ()
    return [_existing_file(text, survey) for text in ([values] if isinstance(values, str) else values)]


def _existing_file(text: str, survey: Survey) -> LabelFile:
    """A path that holds `=` and exists is a file. A relative one is looked for in SOURCE."""
    roots = [survey.tree.root, survey.tree.path(survey.wrapper())]
    for file, root in itertools.product((LabelFile(text), LabelFile.parse(text)), roots):
        is_whole = file.path.startswith("/") or storage.is_url(file.path)
        path = file.path if is_whole else storage.join(root, posixpath.normpath(file.path))
        entry = storage.stat(path)
        if entry and not entry.is_dir:
            return file._replace(path=path)
    raise UsageError(f"--labels {printable(text)}: no such file. Give a CSV, TSV, JSON or text table.")
