"""The samples in a listing of image files, with labels from their folders or their sidecars."""

import dataclasses
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.common.private import without_secrets
from shardwright.dataset.sample import Note, Reject, warning
from shardwright.errors import BadRow
from shardwright.features.label import Label
from shardwright.sources.fields.roles import Role, field_key, possible_fields
from shardwright.sources.fields.rows import NO_SPLIT, SPLIT_OVERRULED, Row, RowReader, make_sample
from shardwright.sources.files import locate, names
from shardwright.sources.files.bundles import Bundle, Suffixes, companion_suffixes
from shardwright.sources.files.finder import ImageFinder
from shardwright.sources.files.layout import FolderLayout
from shardwright.sources.files.listing import Listing, Tree, Unused
from shardwright.sources.files.locate import LocatedFile, PathSet
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.folders.patterns import LabelPattern
from shardwright.sources.parse import strict_json
from shardwright.sources.plan import Found, counted
from shardwright.sources.request import Request
from shardwright.storage import Blob
from shardwright.text import printable

_LABEL_OVERRULED = warning("A few sidecars give another label than their folder. The folders decided.")
_LABEL_OVERRULED_BY_PATTERN = warning("Some sidecars give another label than --label-pattern, which decided.")
_NO_ROW = Row()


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


class Pairing:
    """One listing's sidecars, each with its image or with the reason why it has none."""

    def __init__(self, tree: Tree, listing: Listing, request: Request, reader: RowReader) -> None:
        self._tree = tree
        self._listing = listing
        self._request = request
        self._reader = reader
        self.matches: list[SidecarMatch] = []
        self.remarks: list[Reject] = []
        self.handled: set[str] = set()  # Names in the listing that are in a match, or in a reject.

    def pair(self, bundles: Sequence[Bundle], orphans: Sequence[str], *, expect_orphans: bool) -> None:
        """`orphans` are the JSON files that have no image's stem."""
        by_sidecar: dict[str, list[Bundle]] = {}
        for item in bundles:
            if sidecar := item.sidecar:
                by_sidecar.setdefault(sidecar, []).append(item)
        by_image = {item.image: item for item in bundles}

        def is_sidecar(orphan: dict[str, Any] | BadRow) -> bool:
            if isinstance(orphan, BadRow):
                return expect_orphans or bool(by_sidecar)
            return describes_an_image(orphan, self._request)

        files = [*by_sidecar, *orphans]
        unmatched = []
        for name, loaded in zip(
            files, load_sidecars(self._tree, self._listing, files, self._request.encoding)
        ):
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

    def _row(self, name: str, loaded: dict[str, Any] | BadRow) -> Row | None:
        where = printable(self._listing.folder.path_of(name))
        try:
            if isinstance(loaded, BadRow):
                raise loaded
            return self._reader.read(loaded, where)
        except BadRow as fault:
            self.remarks.append(Reject(where, f"the sidecar {fault}"))
            return None

    def _look_elsewhere(self, unmatched: list[_Unmatched]) -> None:
        folder = self._listing.folder.path
        paths = [locate.with_forward_slashes(item.row.image or "") for item in unmatched]
        finder = ImageFinder.near(self._tree, folder)
        for item, path, found in zip(unmatched, paths, finder.find_beside(paths)):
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
    return [item for item in same_stem if names.folded(name) in map(names.folded, (item.image, item.stem))]


class ImagesWithoutSidecars(NamedTuple):
    """A task: the files of a listing that no sidecar, anywhere, names."""

    listing: Listing
    names: frozenset[str]


@dataclass
class FolderReader:
    request: Request
    tree: Tree
    layout: FolderLayout
    sidecar_fields: tuple[str, ...] = ()  # Those that detection saw.
    has_sidecars: bool = False
    has_detached_sidecars: bool = False  # They name images that do not have their stem.
    suffixes: Suffixes = dataclasses.field(
        default_factory=dict
    )  # To look for beside an image that lies elsewhere.
    pattern: LabelPattern | None = None
    mask_folder_names: frozenset[str] = frozenset()  # The images in folders of these names are no samples.
    has_split_field: bool = False  # Whether sidecars give splits.

    def __post_init__(self) -> None:
        self.flagged_suffixes = companion_suffixes(self.request.companion)

    def read(self, listing: Listing) -> Iterator[Found]:
        reader = RowReader(self.request, self.sidecar_fields)
        bundles, pairing = self._pair(listing, reader)
        yield from pairing.remarks

        elsewhere = [match.image for match in pairing.matches if isinstance(match.image, LocatedFile)]
        companions = dict(zip(elsewhere, locate.companions_of(elsewhere, self.suffixes, self.tree)))
        for name, row, image in pairing.matches:
            sidecar = listing.folder.path_of(name)
            if isinstance(image, Bundle):
                yield from self._listed_image(listing, image, row, sidecar)
            else:
                yield from self._image_elsewhere(image, row, sidecar, companions[image])

        used = pairing.handled
        for item in bundles:
            if item.image not in used and not self.has_detached_sidecars:
                yield from self._listed_image(listing, item)
            used.add(item.image)
            used.update(item.companions(self.flagged_suffixes))
        yield from (Unused(listing.folder.path_of(name)) for name in listing.files if name not in used)

    def find_images_without_sidecars(self) -> Iterator[ImagesWithoutSidecars]:
        """Where sidecars are detached, only all of them together can say that an image has none."""
        named = PathSet(self._paths_that_sidecars_name())
        for listing in self.tree.all_listings():
            are_named = named.contains_each([listing.folder.path_of(name) for name in listing.files])
            rest = frozenset(name for name, is_named in zip(listing.files, are_named) if not is_named)
            yield ImagesWithoutSidecars(listing, rest)

    def read_images_without_sidecars(self, task: ImagesWithoutSidecars) -> Iterator[Found]:
        for item in self.tree.bundle(task.listing, self.flagged_suffixes).bundles:
            if item.image in task.names:
                yield from self._listed_image(task.listing, item)

    def _paths_that_sidecars_name(self) -> Iterator[str]:
        reader = RowReader(self.request, self.sidecar_fields)
        for listing in self.tree.all_listings():
            _, pairing = self._pair(listing, reader)
            yield from map(listing.folder.path_of, pairing.handled)
            for match in pairing.matches:
                if isinstance(match.image, LocatedFile):
                    yield self.tree.relative(match.image.path) or ""

    def _pair(self, listing: Listing, reader: RowReader) -> tuple[list[Bundle], Pairing]:
        bundles, others = self.tree.bundle(listing, self.flagged_suffixes)
        orphans = [name for name in others if self.has_sidecars and names.extension(name) == "json"]
        pairing = Pairing(self.tree, listing, self.request, reader)
        pairing.pair(bundles, orphans, expect_orphans=self.has_detached_sidecars)
        return bundles, pairing

    def _listed_image(
        self, listing: Listing, item: Bundle, row: Row = _NO_ROW, sidecar: str = ""
    ) -> Iterator[Found]:
        folder, files = listing
        if not self.mask_folder_names.isdisjoint(folder.path.split("/")):
            yield Unused(folder.path_of(item.image))
            return
        relative = folder.path_of(item.image)
        source = printable(relative)
        companions = {}
        for name, extension in item.companions(self.flagged_suffixes).items():
            if files[name].size < 0:
                yield Reject(source, f"its {extension} file is missing: the link leads nowhere")
                return
            file = LocatedFile(self.tree.path(folder.path_of(name)), files[name])
            companions[extension] = file.as_companion()
        image = LocatedFile(self.tree.path(relative), files[item.image])
        yield from self._sample(image, source, row, sidecar, companions)

    def _image_elsewhere(
        self, image: LocatedFile, row: Row, sidecar: str, files: dict[str, LocatedFile]
    ) -> Iterator[Found]:
        source = locate.source_name(image.path, locate.with_forward_slashes(row.image or ""), self.tree)
        row = row._replace(split=row.split or self.layout.meaning_of(sidecar).split)
        companions = {extension: file.as_companion() for extension, file in files.items()}
        yield from self._sample(image, source, row, sidecar, companions)

    def _sample(
        self, image: LocatedFile, source: str, row: Row, sidecar: str, companions: dict[str, Blob]
    ) -> Iterator[Found]:
        split, label_text, path_in_split = self.layout.meaning_of(source)
        if image.entry.size < 0:
            yield Reject(source, "the image is missing: its link leads nowhere")
            return
        if self.layout.has_splits and not (split or row.split):
            yield Reject(source, "the image lies in none of the split folders")
            return
        if self.has_split_field and sidecar and not (split or row.split):
            yield Reject(source, f"{printable(sidecar)} {NO_SPLIT}")
            return
        if split and row.split and split != row.split:
            yield SPLIT_OVERRULED
        if self.pattern:
            label_text = self.pattern.label_in(source)
            if label_text is None:
                yield _no_match(row.split or split or TRAIN)
        if label_text is not None:
            try:
                label = Label.parse(label_text, source)
            except BadRow as fault:
                yield Reject(source, f"its {'path' if self.pattern else 'folder'} {fault}")
                return
            if row.label not in (None, label):
                yield _LABEL_OVERRULED_BY_PATTERN if self.pattern else _LABEL_OVERRULED
            row = row._replace(label=label)
        yield make_sample(
            row,
            source=source,
            image=image.as_image(),
            lossless=image.is_lossless,
            default_id=path_in_split,
            default_split=split,
            declared_in=printable(sidecar),
            companions=companions,
        )


def _no_match(split: str) -> Note:
    return counted(f"of the images in {split} got no label from --label-pattern.")
