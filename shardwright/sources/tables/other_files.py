"""The files of a table's folder besides its images: companions that a column names, and those in no row."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from shardwright import storage
from shardwright.dataset.sample import Note, Reject, warning
from shardwright.errors import BadRow
from shardwright.features.companions import EXTENSION
from shardwright.sources.files import locate, names
from shardwright.sources.files.bundles import bundle
from shardwright.sources.files.finder import ImageName
from shardwright.sources.files.listing import Folder, Listing, Unused
from shardwright.sources.files.locate import LocatedFile, PathSet
from shardwright.sources.folders.reader import FolderReader
from shardwright.sources.plan import Found, counted
from shardwright.sources.request import Request, build_command, choices
from shardwright.sources.tables.forms import images_in
from shardwright.sources.tables.table import Table
from shardwright.text import printable, shorten

_FIT_FOR_A_FLAG = re.compile(r"[a-z][a-z0-9_-]{0,19}")
_NO_ROW = "no label: no row of {} names it (to build its rows alone, give the table as SOURCE)"
_LEFT_OUT = counted("images are in no row of a label table, and were left out")


def named_companions(
    table: Table, records: Sequence[dict[str, Any]], images: Sequence[LocatedFile | None]
) -> list[dict[str, LocatedFile] | BadRow]:
    """For each record, the files that its flagged columns name, by the extension to store them under."""
    found: list[dict[str, LocatedFile]] = [{} for _ in records]
    faults = {}
    for flag, field in table.companion_fields().items():
        cells = [str(record.get(field) or "") for record in records]
        paths = [
            [path for path in companion_paths(table, cell, field) if image and path != image.path]
            for cell, image in zip(cells, images)
        ]
        for position, (cell, file) in enumerate(zip(cells, locate.first_found(paths))):
            extension = f"{flag}.{names.extension(cell)}".rstrip(".")
            if file:
                found[position][extension if EXTENSION.fullmatch(extension) else flag] = file
            elif cell:
                faults[position] = BadRow(f"its {flag} is missing: {table.name} names {shorten(cell)!r}")
    return [faults.get(position, files) for position, files in enumerate(found)]


def companion_paths(table: Table, cell: str, field: str) -> list[str]:
    """Where a cell's file may lie, best first. A bare name is also looked for in `mask/` and `masks/`."""
    if not cell:
        return []
    written = locate.with_forward_slashes(cell)
    as_written = table.finder._replace(rule=None)
    spellings = (written, f"{field}/{written}", f"{field}s/{written}")
    paths = [path for spelling in spellings for path in as_written.candidates(ImageName(spelling))]
    return paths + table.finder.candidates(ImageName(written))


def unstored_file_columns(table: Table, request: Request) -> Iterator[Note]:
    """A column of masks should not be left behind in silence."""
    stored = (table.image_field, *table.companion_fields().values())
    for record in table.first_records()[:1]:
        for field, cell in record.items():
            flag = field.lower().replace(" ", "_")
            if field in stored or not names.is_image(str(cell)) or not _FIT_FOR_A_FLAG.fullmatch(flag):
                continue
            [file] = locate.first_found([companion_paths(table, str(cell), field)])
            if file and file.path not in table.first_images:
                command = build_command(request, companion=(*request.companion, flag))
                problem = f"The files in the column {field!r} of {table.name} were not stored."
                yield warning(problem + choices({"store them": command}))


class UnlistedFiles:
    """It reads every table in full, and must stay in the process that made it."""

    def __init__(self, tables: Sequence[Table], folders: FolderReader) -> None:
        self._tables = tables
        self._folders = folders
        self._tree = folders.tree
        self._first_mentions: dict[str, tuple[Table, str]] = {}  # By folder: the first row's table and path.
        self._listed = PathSet(self._listed_paths())

    def tasks(self) -> Iterator[Found | Listing]:
        """Rejects and notes. A split's folder with no row at all comes as listings, to be read as folders."""
        splits_with_rows = {self._split_of(folder) for folder in self._first_mentions}
        for listing in self._tree.all_listings():
            split = self._split_of(listing.folder.path)
            if split and split not in splits_with_rows:
                yield listing
            else:
                yield from self._account_for(listing)

    def _split_of(self, folder: str) -> str | None:
        return self._folders.layout.meaning_of(f"{folder}/").split

    def _account_for(self, listing: Listing) -> Iterator[Found]:
        folder, files = listing
        are_listed = self._listed.contains_each([folder.path_of(name) for name in files])
        listed = {name for name, is_listed in zip(files, are_listed) if is_listed}
        companions = {f"{names.stem(name)}.{suffix}" for suffix in self._folders.suffixes for name in listed}
        rest = [name for name in files if name not in listed and name not in companions]
        images = {item.image for item in bundle(rest, self._folders.flagged_suffixes).bundles}
        table = self._table_for(folder, listed) if images else None
        for name in rest:
            path = folder.path_of(name)
            if name not in images:
                yield Unused(path)
            elif (
                table and table.has_labels and not table.split.is_chosen_part and path not in self._mentioned
            ):
                yield Reject(printable(path), _NO_ROW.format(table.name))
            else:
                yield Unused(path)
                yield _LEFT_OUT

    def _table_for(self, folder: Folder, listed: set[str]) -> Table | None:
        """A row's path may mean several places, so a file must show that this folder is one of them."""
        if folder.path not in self._first_mentions:
            return None
        table, path = self._first_mentions[folder.path]
        return table if any(map(names.is_image, listed)) or storage.stat(path) else None

    def _listed_paths(self) -> Iterator[str]:
        """All that the rows may mean. It fills `_first_mentions`."""
        for table in self._tables:
            yield from filter(None, map(self._tree.relative, _files_besides_images(table)))
            for path in table.possible_images():
                if inside := self._tree.relative(path):
                    self._first_mentions.setdefault(posixpath.dirname(inside), (table, path))
                    yield inside

    @cached_property
    def _mentioned(self) -> PathSet:
        """A mask that another column names has no label to lack, and a bad row is a reject already."""
        return PathSet(self._paths_in_any_field())

    def _paths_in_any_field(self) -> Iterator[str]:
        for table in self._tables:
            for _, raw in table.raw_rows():
                for written in images_in(raw):
                    paths = table.finder.candidates(ImageName(locate.with_forward_slashes(written)))
                    yield from filter(None, map(self._tree.relative, paths))


def _files_besides_images(table: Table) -> Iterator[str]:
    for field in table.companion_fields().values():
        for cell in table.values_of(field):
            yield from companion_paths(table, cell, field)
