"""Folders of image files: with JSON sidecars, in class folders, or alone."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from shardwright.dataset import storage
from shardwright.dataset.sample import Note, Reject, Sample
from shardwright.sources import fields, locate, names, sidecars
from shardwright.sources.base import Batch, Found, Request, Source
from shardwright.sources.fields import Row, Rows
from shardwright.sources.locate import Claims, Located
from shardwright.sources.names import Bundle
from shardwright.sources.sidecars import Pairing
from shardwright.sources.strict_json import BadRow
from shardwright.sources.survey import Layout, Seen, Survey, layout_of
from shardwright.sources.text import printable
from shardwright.sources.tree import OUTSIDE, Branch, Listing, Tree, stamp

BROKEN_LINK = "the image is missing: its link leads nowhere"
OVERRULED = Note(
    "warning", "Some split fields disagree with their folder's or file's name. The fields decided."
)
_IGNORED_LABEL = Note("warning", "A few sidecars give another label than their folder. The folders decided.")
_NO_ROW = Row()
_SIDECARS_A_FOLDER = 24


class Unclaimed(NamedTuple):
    """A task: a listing's images that no sidecar names."""

    listing: Listing
    images: frozenset[str]


class Folders(Source):
    def __init__(self, request: Request, tree: Tree, layout: Layout, seen_fields: Sequence[str] = ()) -> None:
        self.request, self.tree, self.layout, self._fields = request, tree, layout, tuple(seen_fields)
        self.named = names.companion_suffixes(request.companions)
        self.kind = "class folders" if layout.has_classes else "images alone"
        self.notes: list[Found] = []
        self.labelled = layout.has_classes
        self.has_sidecars = False
        self.suffixes = dict(self.named)  # The companions to look for beside an image that lies elsewhere.
        self.detached = False  # Sidecars name images that do not have their stem.

    def parts(self) -> Iterator[Branch | Batch | None]:
        yield Batch(self.notes)
        yield from self.tree.branches()
        if self.detached:
            yield None

    def tasks(self, part: Branch | Batch | None) -> Iterable[Any]:
        if part is None:
            return self._unclaimed()
        return [part] if isinstance(part, Batch) else self.tree.listings(part)

    def read(self, task: Listing | Unclaimed | Batch, scratch: str) -> Iterator[Found]:
        if isinstance(task, Batch):
            yield from task.found
        elif isinstance(task, Unclaimed):
            for item in self.tree.bundles(task.listing, self.named)[0]:
                if item.image in task.images:
                    yield from self._listed(task.listing, item, _NO_ROW, "")
        else:
            yield from self._read_listing(task)

    def _pair(self, listing: Listing, rows: Rows) -> tuple[list[Bundle], Pairing]:
        bundles, strays = self.tree.bundles(listing, self.named)
        orphans = [name for name in strays if self.has_sidecars and names.extension(name) == "json"]
        pairing = Pairing(self.tree, listing, self.request, rows)
        pairing.pair(bundles, orphans, expect_orphans=self.detached)
        return bundles, pairing

    def _read_listing(self, listing: Listing) -> Iterator[Found]:
        rows = Rows(self.request, self._fields)
        bundles, pairing = self._pair(listing, rows)
        yield from (*pairing.remarks, *rows.notes(), *names.second_images(bundles))
        far = [match.image for match in pairing.matches if isinstance(match.image, Located)]
        beside = dict(zip(far, locate.companions_of(far, self.suffixes)))
        for sidecar, row, image in pairing.matches:
            if isinstance(image, Bundle):
                yield from self._listed(listing, image, row, listing.folder.of(sidecar))
            else:
                yield from self._elsewhere(image, row, listing.folder.of(sidecar), beside[image])
        used = pairing.spoken_for
        for item in bundles:
            if item.image not in used and not self.detached:
                yield from self._listed(listing, item, _NO_ROW, "")
            used.add(item.image)
            if item.files:
                used.update(name for _, name in item.companions(self.named))
        yield from (names.unused(name) for name in listing.files if name not in used)

    def _listed(self, listing: Listing, item: Bundle, row: Row, sidecar: str) -> Iterator[Found]:
        folder, files = listing
        relative, entry = folder.of(item.image), files[item.image]
        companions = []
        for extension, name in item.companions(self.named) if item.files else ():
            if files[name].size < 0:
                yield Reject(printable(relative), f"its {extension} file is missing: the link leads nowhere")
                return
            companions.append((extension, self.tree.path(folder.of(name)), storage.WHOLE, files[name].size))
            if self.tree.leaves(folder, files[name]):
                yield OUTSIDE
        if entry.size >= 0 and self.tree.leaves(folder, entry):
            yield OUTSIDE
        image = Located(self.tree.path(relative), entry)
        yield from self._sample(image, printable(relative), row, printable(sidecar), tuple(companions))

    def _elsewhere(
        self, image: Located, row: Row, sidecar: str, files: dict[str, Located]
    ) -> Iterator[Found]:
        if self.tree.is_outside(image.path):
            yield OUTSIDE
        source = locate.shown(image.path, locate.forward(row.image or ""), self.tree)
        split = row.split or self.layout.place(sidecar)[0]
        companions = locate.as_companions(files)
        yield from self._sample(image, source, row._replace(split=split), printable(sidecar), companions)

    def _sample(
        self, image: Located, source: str, row: Row, sidecar: str, companions: Any
    ) -> Iterator[Found]:
        path, entry = image
        split, folder, inner = self.layout.place(source)
        label = row.label
        if entry.size < 0:
            yield Reject(source, BROKEN_LINK)
            return
        if self.layout.has_splits and not (split or row.split):
            yield Reject(source, "the image lies in none of the split folders")
            return
        if split and row.split and split != row.split:
            yield OVERRULED
        if folder is not None:
            try:
                label = fields.label_of(folder, source)
            except BadRow as fault:
                yield Reject(source, f"its folder {fault}")
                return
            if row.label not in (None, label):
                yield _IGNORED_LABEL
        lossless = names.extension(entry.name) in names.LOSSLESS
        split = row.split or split or "train"
        place = (path, storage.WHOLE, entry.size, stamp(path, entry))
        yield Sample(
            row.id or inner, split, label, source, *place, lossless, None, row.meta, companions, sidecar
        )

    def _unclaimed(self) -> Iterator[Unclaimed]:
        """Only all the sidecars together can say that an image has none."""
        everything, rows = Branch(self.tree.top, True), Rows(self.request, self._fields)

        def claimed() -> Iterator[str]:
            for listing in self.tree.listings(everything):
                _, pairing = self._pair(listing, rows)
                yield from map(listing.folder.of, pairing.spoken_for)
                for match in pairing.matches:
                    if isinstance(match.image, Located):
                        yield self.tree.relative(match.image.path) or ""

        claims = Claims(claimed())
        for listing in self.tree.listings(everything):
            held = claims.hold([listing.folder.of(name) for name in listing.files])
            yield Unclaimed(listing, frozenset(name for name, taken in zip(listing.files, held) if not taken))


class _Sampled(NamedTuple):
    folder: str
    name: str
    record: dict[str, Any]
    stands_for: float  # How many sidecars of its folder.
    stem: str | None  # That of the image beside it.


def _sample_sidecars(tree: Tree, seen: Seen, request: Request) -> Iterator[_Sampled]:
    stems = {item.sidecar: item.stem for item in seen.bundles if item.sidecar}
    files = [*stems, *(name for name in seen.strays if names.extension(name) == "json")]
    step = -(-len(files) // _SIDECARS_A_FOLDER) or 1
    for name, loaded in zip(files[::step], sidecars.load(tree, seen.listing, files[::step])):
        if not isinstance(loaded, BadRow) and (
            name in stems or sidecars.describes_an_image(loaded[0], request)
        ):
            yield _Sampled(
                seen.folder.path, printable(seen.folder.of(name)), loaded[0], step, stems.get(name)
            )


def _names_another(tree: Tree, sampled: Sequence[_Sampled], rows: Rows) -> list[_Sampled]:
    """The sidecars whose image is there, and is not the one with their stem."""
    suspects, choices = [], []
    for item in sampled:
        written = item.record.get(rows.roles(item.record, item.name).image or "")
        if isinstance(written, str):
            written = locate.forward(written.strip())
            name, here = written.rpartition("/")[2], tree.path(item.folder)
            if name.rpartition(".")[0] != item.stem:
                suspects.append(item)
                choices.append(
                    locate.candidates(name, [here], tree)
                    + locate.candidates(written, [here, tree.root], tree)
                )
    return [item for item, found in zip(suspects, locate.first_found(choices)) if found]


def detect(request: Request, survey: Survey) -> tuple[Folders | None, list[dict[str, Any]]]:
    """The folders as a source, if they hold any sample; and the fields of some sidecars."""
    tree, rows = survey.tree, Rows(request)
    sampled = [*itertools.chain.from_iterable(_sample_sidecars(tree, seen, request) for seen in survey.seen)]
    detached = _names_another(tree, sampled, rows)
    # A lone JSON file with a "label" or a "category" does not make a source one of sidecars.
    if not detached and not any(item.stem for item in sampled):
        sampled = [item for item in sampled if rows.roles(item.record, item.name).image]
    if not sampled and not survey.count_images():
        return None, []

    folders = survey.image_folders()
    if len(detached) * 2 > len(sampled) or not folders:
        by_sidecars = [item.folder for item in sampled]
        folders = by_sidecars if layout_of(by_sidecars).has_splits else folders
    layout = layout_of(folders)
    labelled = [item for item in sampled if rows.roles(item.record, item.name).label]
    in_classes = sum(len(seen.bundles) for seen in survey.seen if layout.place(seen.folder.of("_"))[1])
    by_sidecar = bool(labelled) and (
        request.label_field is not None or sum(item.stands_for for item in labelled) * 4 >= in_classes
    )
    if by_sidecar or detached or not fields.wants_labels(request):
        layout = layout._replace(has_classes=False)

    seen_fields = dict.fromkeys(name for item in sampled for name in item.record)
    source = Folders(request, tree, layout, list(seen_fields))
    source.labelled = by_sidecar or layout.has_classes
    source.has_sidecars = bool(sampled) or any(item.sidecar for seen in survey.seen for item in seen.bundles)
    source.detached = bool(detached)
    for item in (item for seen in survey.seen for item in seen.bundles):
        source.suffixes |= {name[len(item.stem) + 1 :]: end for end, name in item.companions(source.named)}
    if source.has_sidecars and not layout.has_classes:
        source.kind = "images with JSON sidecars"
    if not source.labelled and fields.wants_labels(request):
        for holder in sorted(layout.holders):
            if any(folder.startswith(f"{holder}/") for folder in folders):
                advice = "If the folders in it are classes or splits, give it as SOURCE."
                source.notes.append(
                    Note("warning", f"{printable(holder)}/ was not taken for a class. {advice}")
                )
    return source, [item.record for item in sampled]
