"""The JSON sidecars of one listing, each with its image or with the reason why it has none."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.common.private import without_secrets
from shardwright.dataset.sample import Reject
from shardwright.errors import BadRow
from shardwright.sources.fields.roles import Role, field_key, possible_fields
from shardwright.sources.fields.rows import Row, RowReader
from shardwright.sources.files import locate, names
from shardwright.sources.files.bundles import Bundle
from shardwright.sources.files.finder import ImageFinder
from shardwright.sources.files.listing import Folder, Listing, Tree
from shardwright.sources.files.locate import LocatedFile
from shardwright.sources.parse import strict_json
from shardwright.sources.request import Request
from shardwright.text import printable


class SidecarMatch(NamedTuple):
    """A sidecar and its image: a bundle of the same listing, or a file elsewhere."""

    sidecar: str
    row: Row
    image: Bundle | LocatedFile


class ReadSidecars(NamedTuple):
    matches: list[SidecarMatch]
    rejects: list[Reject]
    handled: set[str]  # Names in the listing that are in a match, or in a reject.


def load_sidecars(
    tree: Tree, listing: Listing, files: Sequence[str], encoding: str
) -> Iterator[dict[str, Any] | BadRow]:
    ranges = (
        (tree.path(listing.folder.path_of(name)), storage.WHOLE, listing.files[name].size) for name in files
    )
    return strict_json.load_objects(ranges, encoding)


def describes_an_image(record: dict[str, Any], request: Request) -> bool:
    """Whether a JSON file with no image beside it is a sidecar, and not, say, a configuration."""
    for field in possible_fields(Role.IMAGE, record, request):
        if isinstance(record[field], str) and names.is_image(record[field].strip()):
            return True
    labels = possible_fields(Role.LABEL, record, request)
    if request.label_field is None:
        labels = [field for field in labels if field_key(field) != "labels"]
    return any(isinstance(record[field], str | int) for field in labels)


def read_sidecars(
    tree: Tree,
    listing: Listing,
    bundles: Sequence[Bundle],
    orphans: Sequence[str],
    request: Request,
    reader: RowReader,
    are_detached: bool,
) -> ReadSidecars:
    """`orphans` are the JSON files that have no image's stem, as is usual where sidecars `are_detached`."""
    matches, rejects, handled = found = ReadSidecars([], [], set())
    by_image = {item.image: item for item in bundles}
    by_sidecar: dict[str, list[Bundle]] = {}
    for item in bundles:
        if sidecar := item.sidecar:
            by_sidecar.setdefault(sidecar, []).append(item)

    files = [*by_sidecar, *orphans]
    unmatched = {}
    for name, loaded in zip(files, load_sidecars(tree, listing, files, request.encoding)):
        same_stem = by_sidecar.get(name, [])
        if not same_stem and not (
            (are_detached or by_sidecar)
            if isinstance(loaded, BadRow)
            else describes_an_image(loaded, request)
        ):
            continue
        handled.add(name)
        where = printable(listing.folder.path_of(name))
        try:
            if isinstance(loaded, BadRow):
                raise loaded
            row = reader.read(loaded, where)
        except BadRow as fault:
            rejects.append(Reject(where, f"the sidecar {fault}"))
            handled.update(item.image for item in same_stem)
            continue
        if images := _images_beside(row, same_stem, by_image):
            matches += [SidecarMatch(name, row, item) for item in images]
            handled.update(item.image for item in images)
        else:
            unmatched[name] = row

    paths = [locate.with_forward_slashes(row.image or "") for row in unmatched.values()]
    for name, path, image in zip(
        unmatched, paths, ImageFinder.near(tree, listing.folder.path).find_beside(paths)
    ):
        if image:
            matches.append(SidecarMatch(name, unmatched[name], image))
        else:
            rejects.append(_missing_image(tree, listing.folder, name, path))
            handled.update(item.image for item in by_sidecar.get(name, ()))
    return found


def _images_beside(row: Row, same_stem: list[Bundle], by_image: dict[str, Bundle]) -> list[Bundle]:
    if row.image is None:
        return same_stem
    name = posixpath.basename(row.image.replace("\\", "/"))
    if name in by_image:
        return [by_image[name]]
    return [item for item in same_stem if names.folded(name) in map(names.folded, (item.image, item.stem))]


def _missing_image(tree: Tree, folder: Folder, name: str, written: str) -> Reject:
    sidecar = printable(folder.path_of(name))
    if not written:
        return Reject(sidecar, "the image is missing: none has this sidecar's stem")
    written = without_secrets(written)
    is_from_root = "/" in written and not locate.is_absolute(written)
    path = written if is_from_root else folder.path_of(posixpath.basename(written))
    return Reject(locate.source_name(None, path, tree), locate.why_missing(written, sidecar))
