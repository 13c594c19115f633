"""COCO files and their images. One worker streams each split's files, and many read the annotations."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.dataset.sample import Reject
from shardwright.errors import BadAnnotation, DataError
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.sources.coco.annotations import Categories, ImageReader
from shardwright.sources.coco.files import (
    CocoContent,
    CocoFile,
    CocoSearch,
    find_files,
    named_files,
)
from shardwright.sources.coco.groups import FileGroup, GatheredImage, gather, group_files
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.finder import ImageFinder, ImageName
from shardwright.sources.files.layout import layout_of
from shardwright.sources.files.listing import TASK_SIZE, Tree
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.files.survey import Survey
from shardwright.sources.named_images import account_for_the_rest, refuse_other_flags, sample_at
from shardwright.sources.plan import Claim, Fact, Found, Kind, Plan, Rank, with_spool
from shardwright.sources.request import build_command, choices
from shardwright.sources.tables.discover import find_tables
from shardwright.text import printable, shorten

_TASK_BYTES = 4 << 20


class CocoImages(NamedTuple):
    """A task."""

    group_number: int
    images: list[GatheredImage]


@dataclass(frozen=True)
class Coco(Kind):
    name = "coco"
    looks_for = "COCO files"
    best_rank = Rank.TELLTALE
    takes = ("unannotated",)

    tree: Tree
    groups: list[FileGroup]
    categories: Categories
    takes_whole_tree: bool
    unannotated: str | None

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        request = survey.request
        is_asked_for = request.kind is not None or bool(named_files(survey))
        if request.kind is None and not request.wants_labels:
            return None
        search = find_files(survey)
        is_annotated = any(file.content is not CocoContent.NOTHING for file in search.files)
        if not (is_annotated or (search.files and request.kind)):
            return None
        if not is_asked_for and _has_label_table(survey, search):
            return None
        groups, facts = group_files(search, survey)
        if not (groups or is_asked_for) and _is_stray(survey, search):
            return None
        first = groups[0].files[0] if groups else search.files[0]
        reason = f"{first.name} lists images and their annotations"
        return Claim(Rank.TELLTALE, reason, (search.files, groups, facts))

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        files, groups, facts = claim.findings
        if not groups:
            raise _no_images(survey, files, facts)
        request, tree = survey.request, survey.tree
        refuse_other_flags(request, "COCO annotations", "folders")
        categories = Categories([file for group in groups for file in group.files], request.literal_labels)
        read = [
            Fact(
                "labels",
                f"{file.name}, for {group.split or TRAIN}, with images at {group.rule.described(tree)}",
                tree.relative(file.path),
            )
            for group in groups
            for file in group.files
        ]
        return Plan(
            "COCO",
            cls(tree, groups, categories, not named_files(survey), request.unannotated),
            notes=[*read, Fact("classes", "the files' categories"), *categories.facts, *facts],
            feature_settings=categories.feature_settings(),
        )

    def parts(self) -> Iterator[int | None]:
        """Each group's number, and None for one pass over the files that no group names."""
        yield from range(len(self.groups))
        if self.takes_whole_tree:
            yield None

    def tasks(self, part: int | None) -> Iterator[CocoImages | Found]:
        if part is None:
            yield from account_for_the_rest(self.tree, self._named_paths(), self.unannotated, "COCO file")
            return
        for items in batches_by_size(gather(self.groups[part]), _size_of, _TASK_BYTES, TASK_SIZE):
            yield from (item for item in items if isinstance(item, Reject))
            yield CocoImages(part, [item for item in items if isinstance(item, GatheredImage)])

    def read(self, task: CocoImages, scratch: str) -> list[Found]:
        return with_spool(scratch, functools.partial(self._samples, task))

    def _samples(self, task: CocoImages, spool: AnnotationSpool) -> Iterator[Found]:
        group = self.groups[task.group_number]
        reader = ImageReader(group.files, self.categories, spool)
        finder = ImageFinder(self.tree, (), group.rule)
        # One file for all splits may name `train/1.jpg` and `val/2.jpg`. Among classes, `train` is one.
        tops = {names.top_folder(name) for file in group.files for name in file.first_names}
        has_split_folders = all(map(meanings.split_of_folder, tops))
        wanted = [ImageName(image.written) for image in task.images]
        for (written, mentions), name, file in zip(task.images, wanted, finder.find(wanted)):
            declared_in = group.files[mentions[0].file_number].name
            path = file.path if file else next(iter(finder.candidates(name)), None)
            source = locate.source_name(path, group.rule.rest_of(written), self.tree)
            if file is None:
                yield Reject(source, locate.why_missing(written, declared_in))
                continue
            split = group.split
            if split is None and has_split_folders:
                split = meanings.split_of_folder(names.top_folder(source))
            sample = sample_at(source, split, file.as_image(), file.is_lossless, declared_in=declared_in)
            try:
                yield reader.annotated(sample, mentions)
            except BadAnnotation as fault:
                yield Reject(source, str(fault))

    def _named_paths(self) -> Iterator[str]:
        for files, rule, _ in self.groups:
            finder = ImageFinder(self.tree, (), rule)
            for file in files:
                yield file.path
                for written in file.image_names():
                    yield from finder.all_paths(ImageName(written))


def _size_of(item: GatheredImage | Reject) -> int:
    return 0 if isinstance(item, Reject) else sum(len(mention.annotations) for mention in item.mentions)


def _has_label_table(survey: Survey, search: CocoSearch) -> bool:
    """A table that is named as one says more surely what the labels are. `labels.json` may be COCO's."""
    if any(storage.name(file.path).lower() in ("labels.json", "metadata.json") for file in search.files):
        return False
    return bool(survey.once(find_tables).tables)


def _is_stray(survey: Survey, search: CocoSearch) -> bool:
    """Whether files with no images merely lie in a dataset of another kind."""
    folders = [folder for folder in search.image_folders if not meanings.split_of_folder(folder)]
    has_classes = len(folders) > 1 and layout_of(folders).has_classes
    has_shards = any(names.extension(path) in ("tar", "npy", "npz") for path in survey.other_files())
    return has_classes or has_shards


def _no_images(survey: Survey, files: list[CocoFile], left_out: list[Fact]) -> DataError:
    file = next(
        (file for file in files if file.first_names and file.content is not CocoContent.PANOPTIC), None
    )
    if file is None:
        return DataError(f"no samples in {printable(survey.request.path)}. {left_out[0].text}.")
    archives = [path for path in survey.other_files() if names.extension(path) in ("zip", "tgz", "gz")]
    advice = f"If {printable(archives[0])} has them, unpack it" if archives else "Put them beside it"
    command = build_command(survey.request, kind="folders", labels=None)
    commands = {"build the images that are there, with no annotations": command} if survey.images() else {}
    return DataError(
        f"the images that {file.name} names, such as {shorten(file.first_names[0])}, were not found. "
        f"{advice}. Or give their folder as SOURCE and that file as --labels.{choices(commands)}"
    )
