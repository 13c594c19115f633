"""Images that were annotated in labelme, which saves a JSON file for each."""

import base64
import functools
import hashlib
import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright.dataset.sample import Annotation, Reject, Sample
from shardwright.errors import BadAnnotation, BadRow
from shardwright.features.classes import sort_classes
from shardwright.features.meta import Meta
from shardwright.features.objects import Objects
from shardwright.features.spatial.frames import stated_size
from shardwright.features.spatial.rows import pack_objects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.finder import ImageFinder, ImageName
from shardwright.sources.files.listing import Branch, Listing, Tree, Unused
from shardwright.sources.files.locate import LocatedFile
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.tree_files import read_small_files, tree_file
from shardwright.sources.named_images import account_for_the_rest, refuse_other_flags, sample_at
from shardwright.sources.parse.labelme_shapes import point_labels, read_shapes
from shardwright.sources.parse.strict_json import load_object
from shardwright.sources.plan import Claim, Fact, Found, Kind, Plan, Rank, counted, with_spool
from shardwright.sources.request import Request
from shardwright.storage import Blob, Entry
from shardwright.text import printable, shorten

MAX_FILE_BYTES = 128 << 20  # More than other JSON, since it may hold the photo.
_FIRST_OF_A_FOLDER = 4
_FILES_TO_LOOK_FOR_POINTS_IN = 100
_MOST_KEYPOINTS = 1000
_NO_OBJECT = counted("lines, points and shapes to ignore are part of no object, and were kept in meta")
_USUAL_FIELDS = frozenset(
    {"version", "shapes", "imagePath", "imageData", "imageWidth", "imageHeight", "lineColor", "fillColor"}
)


class LabelmeFile(NamedTuple):
    path: str  # In the tree.
    fields: dict[str, Any]
    fault: str = ""  # Why it could not be read.

    @property
    def image_path(self) -> str:
        raw = self.fields.get("imagePath")
        return locate.with_forward_slashes(raw) if isinstance(raw, str) and "\0" not in raw else ""

    @property
    def is_labelme(self) -> bool:
        has_image = "imagePath" in self.fields or "imageData" in self.fields
        return has_image and isinstance(self.fields.get("shapes"), list)


def json_files(tree: Tree, listing: Listing, encoding: str, most: int | None = None) -> Iterator[LabelmeFile]:
    """The JSON files of a listing, whatever they hold."""
    chosen = [name for name in listing.files if names.extension(name) == "json"][:most]
    files = [tree_file(tree, listing, name) for name in chosen]
    for file, data in zip(files, read_small_files(files, MAX_FILE_BYTES)):
        if isinstance(data, BadAnnotation):
            yield LabelmeFile(file.name, {}, str(data))
            continue
        try:
            yield LabelmeFile(file.name, load_object(data, encoding, file.name))
        except BadRow as fault:
            yield LabelmeFile(file.name, {}, f"{printable(file.name)} {fault}")


def image_file_of(file: LabelmeFile, beside: Sequence[str], tree: Tree) -> LocatedFile | None:
    """The file that has the JSON's stem or that it names. Raises BadAnnotation.

    `beside` are the names of the images in its folder that have its stem.
    """
    folder = posixpath.dirname(file.path)
    finder = ImageFinder(tree, (tree.path(folder),))
    last_name = posixpath.basename(file.image_path)
    if last_name in beside:
        return finder.find([ImageName(last_name)])[0]
    named, by_last_name, *renamed = finder.find(
        list(map(ImageName, (file.image_path, last_name, *beside[:1])))
    )
    named = named or by_last_name
    if named and renamed and named != renamed[0]:
        raise BadAnnotation(
            f"{printable(file.path)} lies beside {printable(beside[0])}, but its imagePath is "
            f"{shorten(file.image_path)}"
        )
    if named or renamed or not folder:
        return named or next(iter(renamed), None)
    above = posixpath.dirname(folder)
    finder = ImageFinder(tree, (tree.path(posixpath.join(above, "images")), tree.path(above)))
    return finder.find([ImageName(last_name)])[0]


def find_image(
    file: LabelmeFile, beside: Sequence[str], tree: Tree, spool: AnnotationSpool
) -> tuple[str, Blob, bool]:
    """The name, bytes and losslessness of `image_file_of`, else of the copy inside. Raises BadAnnotation."""
    if image := image_file_of(file, beside, tree):
        source = locate.source_name(image.path, posixpath.basename(file.image_path), tree)
        return source, image.as_image(), image.is_lossless
    if not file.fields.get("imageData"):
        raise BadAnnotation(locate.why_missing(file.image_path, file.path))
    try:
        data = base64.b64decode(file.fields["imageData"])
    except (TypeError, ValueError):
        reason = f"the image is missing, and the imageData of {printable(file.path)} is not base64"
        raise BadAnnotation(reason) from None
    extension = names.sniff(data) or "jpg"
    blob = spool.add(data)._replace(stamp=hashlib.sha256(data).hexdigest())
    return printable(f"{names.stem(file.path)}.{extension}"), blob, extension in names.LOSSLESS


@dataclass(frozen=True)
class Labelme(Kind):
    name = "labelme"
    looks_for = "labelme files"
    best_rank = Rank.LABEL_FILE
    takes = ("unannotated",)

    tree: Tree
    request: Request
    keypoint_names: list[str]
    splits: dict[str, str]  # By folder.

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        request = survey.request
        if request.labels is not None or (request.kind is None and request.label_field is not None):
            return None
        for seen in survey.seen:
            for file in json_files(survey.tree, seen.listing, request.encoding, _FIRST_OF_A_FOLDER):
                if file.is_labelme:
                    # A set that was converted to another format often keeps the files that it came from.
                    return Claim(Rank.LABEL_FILE, f"{printable(file.path)} has labelme's shapes")
        return None

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        refuse_other_flags(survey.request, "labelme annotations", "sidecars")
        keypoint_names, splits = _keypoint_names(survey), _splits_by_folder(survey)
        facts = [Fact("labels", "the shapes in a JSON file for each image")]
        facts += [Fact("splits", f"{printable(folder)}/ is {splits[folder]}") for folder in sorted(splits)]
        reader = cls(survey.tree, survey.request, keypoint_names, splits)
        return Plan(
            "labelme", reader, facts, feature_settings={Objects.name: {"keypoint_names": keypoint_names}}
        )

    def parts(self) -> Iterator[Branch | None]:
        """None stands for one pass over the files that no JSON file names."""
        yield from self.tree.branches()
        yield None

    def tasks(self, part: Branch | None) -> Iterable[Listing | Found]:
        if part:
            return self.tree.listings(part)
        return account_for_the_rest(self.tree, self._named_paths(), self.request.unannotated, "labelme file")

    def read(self, task: Listing, scratch: str) -> list[Found]:
        return with_spool(scratch, functools.partial(self._read_listing, task))

    def _read_listing(self, listing: Listing, spool: AnnotationSpool) -> Iterator[Found]:
        images_by_stem = _images_by_stem(listing)
        for file in json_files(self.tree, listing, self.request.encoding):
            beside = images_by_stem.get(_stem(file.path), [])
            source = printable(listing.folder.path_of(beside[0]) if beside else file.path)
            if file.fault or (beside and not file.is_labelme):
                yield Reject(
                    source, file.fault or f"{printable(file.path)} lacks labelme's shapes or imagePath"
                )
            elif not file.is_labelme:
                yield Unused(file.path)
            else:
                try:
                    source, blob, is_lossless = find_image(file, beside, self.tree, spool)
                    split = self._split_of(file.path) or self._split_of(source)
                    yield from self._annotated(sample_at(source, split, blob, is_lossless), file, spool)
                except BadAnnotation as error:
                    yield Reject(source, str(error))

    def _named_paths(self) -> Iterator[str]:
        """Only a JSON file with no image of its stem beside it is read again."""
        for listing in self.tree.all_listings():
            images_by_stem = _images_by_stem(listing)
            alone: dict[str, Entry] = {}
            for name, entry in listing.files.items():
                if names.extension(name) == "json":
                    beside = images_by_stem.get(_stem(name), [])
                    yield from (self.tree.path(listing.folder.path_of(each)) for each in (name, *beside))
                    alone |= {} if beside else {name: entry}
            for file in json_files(self.tree, listing._replace(files=alone), self.request.encoding):
                if image := image_file_of(file, [], self.tree):
                    yield image.path

    def _annotated(self, sample: Sample, file: LabelmeFile, spool: AnnotationSpool) -> Iterator[Found]:
        name, fields = printable(file.path), file.fields
        size_wh = stated_size(fields.get("imageWidth"), fields.get("imageHeight"), name)
        rows, others = read_shapes(fields["shapes"], size_wh, self.keypoint_names, name)
        objects = pack_objects(rows, name, stated_wh=size_wh, drawn_on="upright", spool=spool)
        meta = {field: value for field, value in fields.items() if field not in _USUAL_FIELDS and value != {}}
        if others:
            meta["shapes"] = others
            yield from itertools.repeat(_NO_OBJECT, len(others))
        yield sample._replace(
            annotations=(Annotation(Objects, objects),), meta=Meta.parse(meta), declared_in=name
        )

    def _split_of(self, path: str) -> str | None:
        return next((split for folder, split in self.splits.items() if path.startswith(f"{folder}/")), None)


def _stem(path: str) -> str:
    return names.folded(names.stem(posixpath.basename(path)))


def _images_by_stem(listing: Listing) -> dict[str, list[str]]:
    images = defaultdict(list)
    for name in filter(names.is_image, listing.files):
        images[_stem(name)].append(name)
    return images


def _splits_by_folder(survey: Survey) -> dict[str, str]:
    """The folders that are splits: such as `train` and `val`, or else `labels/train` and `labels/val`."""
    folders = [seen.folder.path for seen in survey.seen if "json" in map(names.extension, seen.listing.files)]
    for depth in (1, 2):
        above = {"/".join(folder.split("/")[:depth]) for folder in folders if folder}
        own_names = set(map(posixpath.basename, above))
        if (splits := meanings.splits_among(own_names)).keys() == own_names:
            return {folder: splits[posixpath.basename(folder)] for folder in above}
    return {}


def _keypoint_names(survey: Survey) -> list[str]:
    """The labels of all points, which each worker needs. All files are read only if the first have any."""

    def labels_in(listings: Iterable[Listing], most_files: int | None) -> set[str]:
        files = (
            file
            for listing in listings
            for file in json_files(survey.tree, listing, survey.request.encoding, most_files)
        )
        chosen = (file for file in itertools.islice(files, most_files) if file.is_labelme)
        return {label for file in chosen for label in point_labels(file.fields["shapes"])}

    if not labels_in(survey.listings, _FILES_TO_LOOK_FOR_POINTS_IN):
        return []
    labels = labels_in(survey.tree.all_listings(), None)
    return sort_classes(labels) if len(labels) <= _MOST_KEYPOINTS else []
