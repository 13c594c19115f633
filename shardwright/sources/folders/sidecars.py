"""JSON sidecars: reading a folder's, and finding the image of each."""

import posixpath
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Note, Reject
from shardwright.errors import BadRow
from shardwright.private import without_secrets
from shardwright.sources.files import locate, names
from shardwright.sources.files.bundles import Bundle
from shardwright.sources.files.listing import Listing, Tree
from shardwright.sources.files.locate import LocatedFile
from shardwright.sources.parse import strict_json
from shardwright.sources.parse.roles import Role, field_key, possible_fields
from shardwright.sources.parse.rows import Row, RowReader
from shardwright.sources.parse.strict_json import JsonObject
from shardwright.sources.request import Request
from shardwright.text import printable


class SidecarMatch(NamedTuple):
    """A sidecar and its image: a bundle of the same listing, or a file elsewhere."""

    sidecar: str
    row: Row
    image: Bundle | LocatedFile


class _Unmatched(NamedTuple):
    """A sidecar whose image is not in its listing."""

    sidecar: str
    row: Row
    same_stem: list[Bundle]


def load(tree: Tree, listing: Listing, files: Sequence[str]) -> Iterator[JsonObject | BadRow]:
    return strict_json.load_objects(
        (tree.path(listing.folder.path_of(name)), storage.WHOLE, listing.files[name].size) for name in files
    )


def describes_an_image(record: dict[str, Any], request: Request) -> bool:
    """Whether a JSON file with no image beside it is a sidecar, and not, say, a configuration."""
    for field in possible_fields(Role.IMAGE, record, request):
        if isinstance(record[field], str) and names.is_image(record[field].strip()):
            return True
    labels = possible_fields(Role.LABEL, record, request)
    if request.label_field is None:
        labels = [field for field in labels if field_key(field) != "labels"]
    return any(isinstance(record[field], str | int) for field in labels)


def image_candidates(written: str, folder: str, tree: Tree) -> list[str]:
    """Where a sidecar in `folder` may have its image: beside it, or else at the path as written."""
    here = tree.path(folder)
    beside = locate.candidates(posixpath.basename(written), [here], tree)
    steps = folder.split("/")
    # The dataset's own root may be any folder above, where unpacking has wrapped it.
    between = [tree.path("/".join(steps[:depth])) for depth in range(1, len(steps))]
    return beside + locate.candidates(written, [here, tree.root, *between], tree)


class Pairing:
    """One listing's sidecars, each with its image or with the reason why it has none."""

    def __init__(self, tree: Tree, listing: Listing, request: Request, reader: RowReader) -> None:
        self._tree = tree
        self._listing = listing
        self._request = request
        self._reader = reader
        self.matches: list[SidecarMatch] = []
        self.remarks: list[Reject | Note] = []
        self.handled: set[str] = set()  # Names in the listing that are in a match, or in a reject.

    def pair(self, bundles: Sequence[Bundle], orphans: Sequence[str], *, expect_orphans: bool) -> None:
        """`orphans` are the JSON files that have no image's stem."""
        by_sidecar: dict[str, list[Bundle]] = {}
        for item in bundles:
            if sidecar := item.sidecar:
                by_sidecar.setdefault(sidecar, []).append(item)
        by_image = {item.image: item for item in bundles}

        def is_sidecar(orphan: JsonObject | BadRow) -> bool:
            if isinstance(orphan, BadRow):
                return expect_orphans or bool(by_sidecar)
            return describes_an_image(orphan.fields, self._request)

        files = [*by_sidecar, *orphans]
        unmatched = []
        for name, loaded in zip(files, load(self._tree, self._listing, files)):
            same_stem = by_sidecar.get(name, [])
            if not same_stem and not is_sidecar(loaded):
                continue
            self.handled.add(name)
            row = self._row(name, loaded)
            if row is None:
                self.handled.update(item.image for item in same_stem)
            elif images := _images_beside(row, same_stem, by_image):
                self.matches += [SidecarMatch(name, row, item) for item in images]
                self.handled.update(item.image for item in images)
            else:
                unmatched.append(_Unmatched(name, row, same_stem))
        self._look_elsewhere(unmatched)

    def _row(self, name: str, loaded: JsonObject | BadRow) -> Row | None:
        where = printable(self._listing.folder.path_of(name))
        try:
            if isinstance(loaded, BadRow):
                raise loaded
            if loaded.is_windows_1252:
                self.remarks.append(strict_json.READ_AS_WINDOWS_1252)
            return self._reader.read(loaded.fields, where)
        except BadRow as fault:
            self.remarks.append(Reject(where, f"the sidecar {fault}"))
            return None

    def _look_elsewhere(self, unmatched: list[_Unmatched]) -> None:
        folder = self._listing.folder.path
        paths = [locate.with_forward_slashes(item.row.image or "") for item in unmatched]
        choices = [image_candidates(path, folder, self._tree) if path else [] for path in paths]
        for item, path, found in zip(unmatched, paths, locate.first_found(choices)):
            if found:
                self.matches.append(SidecarMatch(item.sidecar, item.row, found))
            else:
                self.handled.update(bundle.image for bundle in item.same_stem)
                self.remarks.append(self._missing_image(item.sidecar, path))

    def _missing_image(self, name: str, written: str) -> Reject:
        folder = self._listing.folder
        sidecar = printable(folder.path_of(name))
        if not written:
            return Reject(sidecar, "the image is missing: none has this sidecar's stem")
        written = without_secrets(written)
        is_from_root = "/" in written and not locate.is_absolute(written)
        path = written if is_from_root else folder.path_of(posixpath.basename(written))
        return Reject(locate.source_name(None, path, self._tree), locate.why_missing(written, sidecar))


def _images_beside(row: Row, same_stem: list[Bundle], by_image: dict[str, Bundle]) -> list[Bundle]:
    if row.image is None:
        return same_stem
    name = posixpath.basename(row.image.replace("\\", "/"))
    if name in by_image:
        return [by_image[name]]
    return [item for item in same_stem if _folded(name) in (_folded(item.image), _folded(item.stem))]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", printable(name)).casefold()
