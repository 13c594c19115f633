"""The samples in a listing of image files, with labels from their folders or their sidecars."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from shardwright.dataset.sample import Reject, warning
from shardwright.errors import BadRow
from shardwright.features.label import Label
from shardwright.sources.fields.rows import NO_SPLIT, SPLIT_OVERRULED, Row, RowReader, make_sample
from shardwright.sources.files import locate, names
from shardwright.sources.files.bundles import Bundle, Suffixes, companion_suffixes
from shardwright.sources.files.layout import FolderLayout
from shardwright.sources.files.listing import Listing, Tree, Unused
from shardwright.sources.files.locate import LocatedFile, PathSet
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.folders.patterns import LabelPattern
from shardwright.sources.folders.sidecars import ReadSidecars, read_sidecars
from shardwright.sources.plan import Found, counted
from shardwright.sources.request import Request
from shardwright.storage import Blob
from shardwright.text import printable

_LABEL_OVERRULED = warning("A few sidecars give another label than their folder. The folders decided.")
_LABEL_OVERRULED_BY_PATTERN = warning("Some sidecars give another label than --label-pattern, which decided.")
_NO_ROW = Row()


@dataclass
class FolderReader:
    request: Request
    tree: Tree
    layout: FolderLayout
    sidecar_fields: tuple[str, ...] = ()  # Those that detection saw.
    has_sidecars: bool = False
    has_detached_sidecars: bool = False  # They name images that do not have their stem.
    suffixes: Suffixes = field(default_factory=dict)  # To look for beside an image that lies elsewhere.
    pattern: LabelPattern | None = None
    mask_folder_names: frozenset[str] = frozenset()  # The images in folders of these names are no samples.
    has_split_field: bool = False  # Whether sidecars give splits.

    def __post_init__(self) -> None:
        self.flagged_suffixes = companion_suffixes(self.request.companion)

    def read(self, listing: Listing) -> Iterator[Found]:
        bundles, (matches, rejects, used) = self._pair(listing, RowReader(self.request, self.sidecar_fields))
        yield from rejects

        elsewhere = [match.image for match in matches if isinstance(match.image, LocatedFile)]
        companions = dict(zip(elsewhere, locate.companions_of(elsewhere, self.suffixes, self.tree)))
        for name, row, image in matches:
            sidecar = listing.folder.path_of(name)
            if isinstance(image, Bundle):
                yield from self._listed_image(listing, image, row, sidecar)
                continue
            source = locate.source_name(image.path, locate.with_forward_slashes(row.image or ""), self.tree)
            row = row._replace(split=row.split or self.layout.meaning_of(sidecar).split)
            blobs = {extension: file.as_companion() for extension, file in companions[image].items()}
            yield from self._sample(image, source, row, sidecar, blobs)

        for item in bundles:
            if item.image not in used and not self.has_detached_sidecars:
                yield from self._listed_image(listing, item)
            used.add(item.image)
            used.update(item.companions(self.flagged_suffixes))
        yield from (Unused(listing.folder.path_of(name)) for name in listing.files if name not in used)

    def images_without_sidecars(self) -> Iterator[Found]:
        """Where sidecars are detached, only all of them together can say that an image has none."""
        named = PathSet(self._paths_that_sidecars_name())
        for listing in self.tree.all_listings():
            are_named = named.contains_each([listing.folder.path_of(name) for name in listing.files])
            rest = {name for name, is_named in zip(listing.files, are_named) if not is_named}
            for item in self.tree.bundle(listing, self.flagged_suffixes).bundles if rest else ():
                if item.image in rest:
                    yield from self._listed_image(listing, item)

    def _paths_that_sidecars_name(self) -> Iterator[str]:
        reader = RowReader(self.request, self.sidecar_fields)
        for listing in self.tree.all_listings():
            _, (matches, _, handled) = self._pair(listing, reader)
            yield from map(listing.folder.path_of, handled)
            for match in matches:
                if isinstance(match.image, LocatedFile):
                    yield self.tree.relative(match.image.path) or ""

    def _pair(self, listing: Listing, reader: RowReader) -> tuple[list[Bundle], ReadSidecars]:
        bundles, others = self.tree.bundle(listing, self.flagged_suffixes)
        orphans = [name for name in others if self.has_sidecars and names.extension(name) == "json"]
        found = read_sidecars(
            self.tree, listing, bundles, orphans, self.request, reader, self.has_detached_sidecars
        )
        return bundles, found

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
                yield counted(
                    f"of the images in {row.split or split or TRAIN} got no label from --label-pattern."
                )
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
