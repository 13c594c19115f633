"""Opening the zips and tars that a build's paths name as folders, unless a tar is a WebDataset shard."""

import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Self

from shardwright import storage
from shardwright.errors import BadRow, DataError
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.containers.tar_members import key_of
from shardwright.sources.fields import roles
from shardwright.sources.fields.roles import Role
from shardwright.sources.files import meanings, names
from shardwright.sources.files.meanings import are_numbered_parts
from shardwright.sources.parse import strict_json
from shardwright.sources.request import Request, build_command, choices
from shardwright.storage import archives, tar_index
from shardwright.storage.archives import Archive
from shardwright.storage.archives.tars import open_plain
from shardwright.text import plain, printable, shorten

_ENDING = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))\Z", re.IGNORECASE)
_FIRST_MEMBERS = 1000
_FIRST_BYTES = 32 << 20
_TABLES = frozenset({"csv", "tsv", "jsonl", "ndjson", "parquet"})
_MAYBE_LABELS = frozenset({"txt", "lst", "json", "xml", "yaml", "yml"})
_LABEL_WORDS = re.compile(
    r"label|annot|metadata|instances|split|partition|truth|attr|caption"
    r"|^data\.ya?ml$|(^|[\W_])(train|val|test)"
)
_CONTAINER = re.compile(r".*(\.(tar|tgz|tar\.\w+|npz)|\.(tfrecords?|tfrec|array_record)\b.*)")


class OpenArchives:
    """The archives of one build. They are folders in this process until the `with` block ends.

    `scratch` gives a folder that the workers share. It is called only once an archive has to be listed.
    """

    def __init__(self, scratch: Callable[[], str]) -> None:
        self._scratch = scratch
        self.opened: list[Archive] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for archive in self.opened:
            archives.unmount(archive.path)

    def open_for(self, request: Request, files: Iterable[str | None] = ()) -> None:
        """Open SOURCE, unless it is a WebDataset shard, and the archives that it or `files` lead into."""
        self._open_above(request.path)
        if self._is_closed_archive(request.path):
            if archives.is_zip(request.path):
                self._open(request.path)
            else:
                self._open_tar(request)
        for path in filter(None, files):
            self._open_above(path)

    def as_unpacked(self, path: str) -> str:
        """What a path would be if each `NAME.zip` were unpacked into `NAME`."""
        for archive in reversed(self.opened):
            if f"{path}/".startswith(archive.prefix):
                path = _ENDING.sub("", archive.path) + path.removeprefix(archive.path)
        return path

    def _open_above(self, path: str) -> None:
        steps = path.split("/")
        for count in range(1, len(steps)):
            above = "/".join(steps[:count])
            if self._is_closed_archive(above):
                self._open(above)

    def _is_closed_archive(self, path: str) -> bool:
        if not _ENDING.search(path) or any(archive.path == path for archive in self.opened):
            return False
        entry = storage.stat_unmounted(path)
        return entry is not None and not entry.is_dir

    def _open(self, path: str, *, open_inner_tars: bool = False) -> Archive:
        self.opened.append(archives.mount(path, self._scratch(), open_inner_tars=open_inner_tars))
        return self.opened[-1]

    def _open_tar(self, request: Request) -> None:
        reading = by_first_members(request)
        if reading is Reading.SHARD:
            return
        archive = self._open(request.path, open_inner_tars=reading is Reading.FOLDER_OF_OPENED_TARS)
        if reading is None and by_all_members(archive, request) is Reading.SHARD:
            archives.unmount(self.opened.pop().path)
            storage.remove(archive.scratch)


class Reading(Enum):
    SHARD = auto()
    FOLDER = auto()
    FOLDER_OF_OPENED_TARS = auto()  # Each tar inside is a folder too, as in ImageNet's.


class _Contents:
    """What the names of a tar's files say."""

    def __init__(self, paths: Iterable[str]) -> None:
        image_keys: set[str] = set()
        others = []
        self.image_folders: set[str] = set()
        for path in paths:
            if any(map(names.is_skipped, path.split("/"))):
                continue
            if names.is_image(path):
                image_keys.add(key_of(path))
                self.image_folders.add(posixpath.dirname(path))
            else:
                others.append(path)
        self.num_images = len(image_keys)
        self.strays = [path for path in others if key_of(path) not in image_keys]
        beside_images = [path for path in others if key_of(path) in image_keys]
        self.endings = Counter(map(names.extension, beside_images))
        self.first_json = next((path for path in beside_images if names.extension(path) == "json"), None)

    def most_have(self, extension: str) -> bool:
        return self.endings[extension] * 2 > self.num_images

    def has_label_file(self) -> bool:
        for path in self.strays:
            folder, _, name = path.lower().rpartition("/")
            if self.most_have(names.extension(name)):  # A companion whose image is missing.
                continue
            if names.extension(name) in _TABLES:
                return True
            says_labels = any(map(_LABEL_WORDS.search, [name, *folder.split("/")[-2:]]))
            if names.extension(name) in _MAYBE_LABELS and says_labels:
                return True
        return False

    def has_splits(self) -> bool:
        steps = {step for folder in self.image_folders for step in folder.split("/")}
        words = {meanings.possible_split(step) for step in meanings.splits_among(steps)}
        return len(self.image_folders) > 1 and len(words) > 1


def by_first_members(request: Request) -> Reading | None:
    """The reading, where the flags or the start of the tar settle it. A shard is then never listed whole."""
    contents = _Contents(_first_paths(request.path))
    holds_tars = not contents.num_images and any(map(_CONTAINER.fullmatch, contents.strays))
    if request.kind == "tars" or request.id_field == "shard/key":
        return Reading.FOLDER if holds_tars else Reading.SHARD
    if request.kind == "folders" and holds_tars:
        return Reading.FOLDER_OF_OPENED_TARS
    table_flags = (request.labels, request.image_field, request.split_field, request.columns)
    if request.kind or request.label_pattern or any(table_flags):
        return Reading.FOLDER
    if contents.most_have("cls") or (contents.most_have("json") and contents.image_folders == {""}):
        return Reading.SHARD
    return None


def _first_paths(tar: str) -> list[str]:
    paths = []
    with open_plain(tar) as file:
        for member in itertools.islice(tar_index.members(file, printable(tar)), _FIRST_MEMBERS):
            paths.append(member.name)
            if member.offset + member.size > _FIRST_BYTES:
                break
    return paths


def by_all_members(archive: Archive, request: Request) -> Reading:
    contents = _Contents(archive.index.file_paths())
    if contents.num_images <= sum(1 for path in contents.strays if _CONTAINER.fullmatch(path)):
        return Reading.FOLDER
    if contents.endings["cls"]:
        return Reading.SHARD
    if contents.first_json and contents.most_have("json"):
        return _by_sidecar(archive, contents, contents.first_json, request)
    if contents.has_label_file() or contents.has_splits():
        return Reading.FOLDER
    if len(contents.image_folders) == 1:
        return Reading.SHARD
    has_companions = any(map(contents.most_have, contents.endings))
    if has_companions:
        return _shard_unless_in_classes(contents, request)
    if are_numbered_parts(contents.image_folders):
        raise _both_readings(contents, request)
    return Reading.FOLDER


def _by_sidecar(archive: Archive, contents: _Contents, sidecar: str, request: Request) -> Reading:
    [data] = storage.read_ranges([(storage.join(archive.path, sidecar), 0, MAX_ROW_BYTES)])
    try:
        record = strict_json.load_object(data or b"", request.encoding, sidecar)
    except BadRow:
        record = {}
    if contents.has_splits():
        return Reading.SHARD if roles.possible_fields(Role.SPLIT, record, request) else Reading.FOLDER
    if not request.wants_labels or roles.possible_fields(Role.LABEL, record, request):
        return Reading.SHARD
    return _shard_unless_in_classes(contents, request)


def _shard_unless_in_classes(contents: _Contents, request: Request) -> Reading:
    """Samples of several files are a shard's, but folders with names of their own may be classes."""
    if len(contents.image_folders) > 1 and not are_numbered_parts(contents.image_folders):
        raise _both_readings(contents, request)
    return Reading.SHARD


def _both_readings(contents: _Contents, request: Request) -> DataError:
    first_folders = sorted(filter(None, contents.image_folders))[:3]
    folders = ", ".join(f"{plain(shorten(name))}/" for name in first_folders)
    commands = {
        "take them for classes": build_command(request, kind="folders"),
        "read a WebDataset shard, in which they are parts of the keys": build_command(request, kind="tars"),
    }
    return DataError(
        f"{printable(request.path)} can be read in 2 ways, since it has folders such as {folders}."
        + choices(commands)
    )
