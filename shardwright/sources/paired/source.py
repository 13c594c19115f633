"""The base of the kinds whose images each have a file of objects, a mask, or both."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.dataset.sample import Annotation, Note, Reject, Sample
from shardwright.errors import BadAnnotation
from shardwright.features.companions import Companions
from shardwright.features.objects import Objects
from shardwright.features.segmentation import Segmentation
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.mask_reading import ALL_GROUND, MaskFile
from shardwright.features.spatial.packed import PackedObjects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.sources.files import meanings
from shardwright.sources.files.bundles import companion_suffixes
from shardwright.sources.files.listing import OUTSIDE, TASK_SIZE, Tree, Unused
from shardwright.sources.files.meanings import FolderRole
from shardwright.sources.files.pairs import Matching, match_files
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.tree_files import (
    TreeFile,
    innermost_role,
    read_small_files,
    seen_files,
    sort_files,
)
from shardwright.sources.folders import patterns
from shardwright.sources.folders.patterns import LabelPattern
from shardwright.sources.paired.mask_files import merged
from shardwright.sources.paired.mask_meaning import ClassMasks
from shardwright.sources.paired.object_files import ObjectFormat
from shardwright.sources.paired.splits import SplitPart, assign_splits, list_parts, refuse_rival_lists
from shardwright.sources.plan import Fact, Found, Kind, Plan, counted, with_spool
from shardwright.sources.request import BACKGROUND, SKIP, Request
from shardwright.text import printable

_STRAY = counted("images lie in folders where none is annotated, and were left out")
_NO_MASK = "it has no mask, and other images of its split have one; --unannotated says what such an image is"


class AnnotatedImage(NamedTuple):
    image: TreeFile
    split: str
    objects: TreeFile | None
    masks: list[TreeFile]  # Its mask, and any further parts of that.
    companions: dict[str, TreeFile]
    is_in_annotated_split: bool


class ImagesTask(NamedTuple):
    images: list[AnnotatedImage]


class UnpairedFilesTask(NamedTuple):
    """Files that are each a missing image's if they hold objects, and else of no use."""

    files: list[TreeFile]


@dataclass(frozen=True)
class PairedKind(Kind):
    """One worker lists the tree and pairs its files by name. All of them then read the annotations."""

    takes: ClassVar[tuple[str, ...]] = ("label_pattern", "unannotated")

    tree: Tree
    request: Request
    object_format: ObjectFormat | None
    masks: ClassMasks | None
    split_parts: Sequence[SplitPart]  # With none, lists such as `val.txt` give the splits, or else folders.
    label_pattern: LabelPattern | None
    unannotated: str | None  # None makes an image with no annotation a bad sample.

    @classmethod
    def plan_as(
        cls,
        kind: str,
        survey: Survey,
        object_format: ObjectFormat | None = None,
        masks: ClassMasks | None = None,
        split_parts: Sequence[SplitPart] = (),
        notes: Iterable[Fact | Note] = (),
        unannotated: str | None = None,
    ) -> Plan:
        """`unannotated` is the kind's custom, which the flag overrules."""
        request = survey.request
        pattern = patterns.label_pattern(request, survey.seen)
        unannotated = request.unannotated or unannotated
        reader = cls(survey.tree, request, object_format, masks, split_parts, pattern, unannotated)
        parts = split_parts or reader._lists_among(survey.once(seen_files).others)
        if not split_parts:
            refuse_rival_lists(parts, request)
        facts = [
            Fact("splits", f"{printable(path or '.')} is {split}", path if is_list else None)
            for split, path, is_list, _, is_of_one_class in parts
            if not is_of_one_class
        ]
        return Plan(kind, reader, [*notes, *(masks.facts if masks else ()), *facts])

    def parts(self) -> Iterable[None]:
        return [None]

    def tasks(self, part: None) -> Iterator[ImagesTask | UnpairedFilesTask | Found]:
        extension = self.object_format.extension if self.object_format else None
        flagged = companion_suffixes(self.request.companion)
        files = sort_files(self.tree, self.tree.all_listings(), flagged, extension)
        masks = Matching()
        further_parts: dict[str, list[TreeFile]] = {}
        if self.masks:
            files.images, _, masks, further_parts = self.masks.finder(files)
        objects = Matching()
        if self.object_format:
            candidates = [file for file in files.others if self.object_format.may_be_file(file.name)]
            objects = match_files(files.images, candidates, self.object_format.usual_folder)
        mask_files = {name: [mask, *further_parts.get(mask.name, ())] for name, mask in masks.files.items()}
        paired = {file.name for file in (*objects.files.values(), *itertools.chain(*mask_files.values()))}
        unpaired = (file for file in files.others if file.name not in paired)
        split_parts = self.split_parts or self._lists_among(unpaired)
        lists = {part.path for part in split_parts}
        without_image = [file for file in objects.without_image if file.name not in lists]

        doubts = objects.doubts | masks.doubts
        annotated = objects.annotated | masks.annotated
        images = _without_strays(files.images, annotated)
        splits, notes, absent = assign_splits(images, split_parts, self.tree, self.request.encoding)
        notes[_STRAY] = len(files.images) - len(images)
        yield from notes.elements()
        yield from (Reject(printable(name), reason) for name, reason in doubts.items())
        yield from map(_missing_image, masks.without_image)
        orphans = [*without_image, *masks.without_image]
        orphan_stems = {file.stem for file in orphans}
        yield from (reject for stem, reject in absent.items() if stem not in orphan_stems)

        annotated_splits = {splits[name] for name in annotated if name in splits}
        items = [
            AnnotatedImage(
                image,
                splits[image.name],
                objects.files.get(image.name),
                mask_files.get(image.name, []),
                files.companions.get(image.name, {}),
                splits[image.name] in annotated_splits or self.request.unannotated == BACKGROUND,
            )
            for image in images
            if image.name in splits and image.name not in doubts
        ]
        yield from map(ImagesTask, batches_by_size(items, lambda _: 1, TASK_SIZE))
        yield from map(UnpairedFilesTask, batches_by_size(without_image, lambda _: 1, TASK_SIZE))
        used = paired | lists | {file.name for file in orphans}
        used.update(file.name for beside in files.companions.values() for file in beside.values())
        rest = (*files.others, *files.annotation_images)
        yield from (Unused(file.name) for file in rest if file.name not in used)

    def read(self, task: ImagesTask | UnpairedFilesTask, scratch: str) -> Iterable[Found]:
        if isinstance(task, UnpairedFilesTask):
            return self._read_unpaired(task.files)
        return with_spool(scratch, functools.partial(self._read_images, task.images))

    def _lists_among(self, files: Iterable[TreeFile]) -> list[SplitPart]:
        return list_parts(files, "Main" if self.object_format else "Segmentation")

    def _read_images(self, images: list[AnnotatedImage], spool: AnnotationSpool) -> Iterator[Found]:
        contents = read_small_files(item.objects for item in images if item.objects)
        for item in images:
            data = next(contents) if item.objects else b""
            try:
                if isinstance(data, BadAnnotation):
                    raise data
                _check_links(item)
                yield from self._read_image(item, data, spool)
            except BadAnnotation as fault:
                yield Reject(printable(item.image.name), str(fault))

    def _read_image(self, item: AnnotatedImage, data: bytes, spool: AnnotationSpool) -> Iterator[Found]:
        """Raises BadAnnotation."""
        object_format = self.object_format
        noun = object_format.noun if object_format else "mask"
        is_bare = item.is_in_annotated_split and not (item.objects or item.masks)
        if is_bare and self.unannotated is None:
            raise BadAnnotation(_NO_MASK)
        if is_bare and self.unannotated == SKIP:
            yield counted(f"images have no {noun}, and were left out; --unannotated background keeps them")
            return
        annotations = []
        if self.masks and item.masks:
            annotations.append(Annotation(Segmentation, _mask_file(item.masks, self.masks.reading)))
        elif self.masks and is_bare and self.request.unannotated == BACKGROUND:
            ground = MaskFile(ALL_GROUND, self.masks.reading, "of background")
            annotations.append(Annotation(Segmentation, ground))
        if object_format and item.objects:
            objects, notes = object_format.parse(data, printable(item.objects.name), spool)
            annotations.insert(0, Annotation(Objects, objects))
            yield from notes
        elif object_format and item.is_in_annotated_split:
            annotations.insert(0, Annotation(Objects, PackedObjects()))
        if item.is_in_annotated_split and (is_bare or (object_format and not item.objects)):
            yield counted(f"images have no {noun}, and count as showing no objects")
        yield from (OUTSIDE for file in (item.objects, *item.masks) if file and file.is_outside)
        label = self.label_pattern.label_in(printable(item.image.name)) if self.label_pattern else None
        yield _sample(item, label, annotations)

    def _read_unpaired(self, files: list[TreeFile]) -> Iterator[Found]:
        assert self.object_format
        for file, data in zip(files, read_small_files(files)):
            is_annotation = isinstance(data, bytes) and self.object_format.recognises(data)
            yield _missing_image(file) if is_annotation else Unused(file.name)


def _mask_file(parts: list[TreeFile], reading: MaskReading) -> MaskFile:
    name = printable(parts[0].name)
    if len(parts) == 1:
        return MaskFile(parts[0].located.as_image(), reading, name)
    contents = storage.read_if_there(part.located.path for part in parts)
    return MaskFile(merged([data or b"" for data in contents], name), reading, name)


def _without_strays(images: list[TreeFile], annotated: set[str]) -> list[TreeFile]:
    """A chart beside a README is no image of an empty scene."""
    folders = {image.folder for image in images}
    kept = {image.folder for image in images if image.name in annotated}
    for folder in folders - kept:
        if innermost_role(folder) is FolderRole.IMAGES or any(map(meanings.is_split, folder.split("/"))):
            kept.add(folder)
    return [image for image in images if image.folder in kept]


def _check_links(item: AnnotatedImage) -> None:
    if item.image.size < 0:
        raise BadAnnotation("the image is missing: its link leads nowhere")
    for file in (*item.masks, *item.companions.values()):
        if file.size < 0:
            raise BadAnnotation(f"{printable(file.name)} is missing: its link leads nowhere")


def _sample(item: AnnotatedImage, label: str | None, annotations: list[Annotation]) -> Sample:
    source = printable(item.image.name)
    top, _, path_in_split = source.partition("/")
    companions = {extension: file.located.as_companion() for extension, file in item.companions.items()}
    declared_in = item.objects or next(iter(item.masks), item.image)
    return Sample(
        id=path_in_split if top.lower() == item.split else source,
        split=item.split,
        label=label,
        source=source,
        image=item.image.located.as_image(),
        lossless=item.image.located.is_lossless,
        companions=Companions.parse(companions) if companions else (),
        annotations=tuple(annotations),
        declared_in=printable(declared_in.name),
    )


def _missing_image(annotation: TreeFile) -> Reject:
    return Reject(printable(annotation.name), "the image is missing: none has this annotation's stem")
