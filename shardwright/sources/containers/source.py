"""The base of the kinds that pack many samples in a file: finding the files, and scanning each once."""

import dataclasses
import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from shardwright import storage
from shardwright.dataset.sample import Annotation, Sample
from shardwright.errors import DataError, UsageError
from shardwright.features.segmentation import Segmentation
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.mask_reading import MaskFile
from shardwright.outputs.wire import tfds_metadata
from shardwright.sources.companions import first_samples
from shardwright.sources.containers.examples import companion_extension
from shardwright.sources.containers.versions import find_version
from shardwright.sources.fields import roles
from shardwright.sources.files import meanings
from shardwright.sources.files.meanings import TRAIN
from shardwright.sources.files.shards import (
    NameTest,
    ShardFile,
    ShardSet,
    is_compressed,
    open_plain,
    plain_copy,
)
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.files.text import TextFile
from shardwright.sources.paired.mask_meaning import reading_of_masks
from shardwright.sources.parse.classes import LooseClasses, container_classes, one_class_list
from shardwright.sources.plan import Claim, Fact, Found, Kind, LabelOrigin, Plan, Rank
from shardwright.sources.request import Request, build_command, choices, some
from shardwright.storage import Blob
from shardwright.text import printable

_CLASS_LISTS = (tfds_metadata.class_names_file("label"), "labels.txt", "classes.txt")
_MOST_IGNORED = 50
_MASKS_SAMPLED = 12


@dataclass(frozen=True)
class Container(Kind):
    """A subclass defines `plan_shards` and `scan`."""

    takes: ClassVar[tuple[str, ...]] = ("masks", "split_field")

    request: Request
    shards: ShardSet

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        refuse_labels_flag(survey.request)
        plan = cls.plan_shards(survey, claim.findings)
        version = survey.once(find_version)
        if version and version.chosen_version:
            plan = dataclasses.replace(plan, kind=f"{plan.kind}, version {version.chosen_version}")
        return _with_masks(plan, survey) if survey.request.asks_for_masks else plan

    @classmethod
    def plan_shards(cls, survey: Survey, findings: Any) -> Plan:
        raise NotImplementedError

    @property
    def is_from_steps(self) -> bool:
        """Whether steps made its samples. Only a dataset of ours can say so."""
        return False

    def scan(self, shard: ShardFile, path: str) -> Iterator[Found]:
        """What a shard holds. `path` has its bytes, uncompressed."""
        raise NotImplementedError

    def needs_plain_copy(self, shard: ShardFile) -> bool:
        return is_compressed(shard.path)

    def make_plain_copy(self, shard: ShardFile, scratch: str) -> str:
        return plain_copy(shard.path, scratch)

    def parts(self) -> Iterable[ShardFile | Found]:
        return self.shards.walk()

    def tasks(self, part: ShardFile) -> Iterable[Any]:
        return [part] if self.needs_plain_copy(part) else self.scan(part, part.path)

    def read(self, task: Any, scratch: str) -> Iterable[Found]:
        return self.scan(task, self.make_plain_copy(task, scratch))


def origin_of(has_labels: object) -> LabelOrigin:
    return LabelOrigin.FILES if has_labels else LabelOrigin.NOWHERE


def class_list(shards: ShardSet, request: Request) -> tuple[tuple[str, ...] | None, list[Fact]]:
    """The class names that files in the root or beside the shards give."""
    tree = shards.tree
    lists = {}
    for folder in dict.fromkeys(["", *map(posixpath.dirname, shards.known)]):
        for file in tree.files_among([posixpath.join(folder, name) for name in _CLASS_LISTS]):
            if classes := container_classes(TextFile(tree.path(file), request.encoding), numbered=True):
                lists[file] = classes
                break
    classes = LooseClasses(one_class_list(lists)) if lists else None
    return classes, [Fact("classes", printable(file), file) for file in lists]


def split_facts(splits: Mapping[str, str | None], request: Request) -> list[Fact]:
    """Each split's files. Those that name none are `train`, unless others are: then they may be anything."""
    files = defaultdict(list)
    for name, split in splits.items():
        files[split].append(name)
    if None in files and TRAIN in map(meanings.usual, files) and request.kind is None:
        unnamed = files[None]
        commands = {
            "leave such files out": build_command(
                request, ignore=(*request.ignore, *map(glob.escape, unnamed[:_MOST_IGNORED]))
            )
        }
        raise DataError(
            f"{printable(unnamed[0])} names no split, and other files are named for train. Put train, val "
            f"or test in its name, or give --kind to have it in train.{choices(commands)}"
        )
    return [Fact("splits", f"{some(group)}: {split or TRAIN}") for split, group in files.items()]


def refuse_labels_flag(request: Request) -> None:
    if request.columns:
        raise UsageError(f"--columns is for a table, and {printable(request.path)} holds none. Leave it out.")
    if request.labels is not None:
        raise UsageError(
            f"--labels goes with a folder of image files, and {printable(request.path)} holds its samples "
            "in containers, with their own labels. Leave --labels out."
        )


@dataclass(frozen=True)
class _CompanionAsMask:
    """A `Check` that makes class masks of the files in one column, feature or member."""

    name: str
    reading: MaskReading

    def __call__(self, found: Iterable[Found]) -> Iterator[Found]:
        for item in found:
            yield self._with_mask(item) if isinstance(item, Sample) else item

    def _with_mask(self, sample: Sample) -> Sample:
        if not (taken := take_companion(sample, self.name)):
            return sample
        sample, blob = taken
        mask = Annotation(Segmentation, MaskFile(blob, self.reading, f"the {self.name} of {sample.source}"))
        return sample._replace(annotations=(*sample.annotations, mask))


def take_companion(sample: Sample, name: str) -> tuple[Sample, Blob] | None:
    """The sample without the file of that column, feature or member, and the file."""
    for companion in sample.companions:
        if _is_named(companion.extension, name):
            blob = companion.blob
            if blob.offset != storage.WHOLE:  # It changes only with the container that has the image.
                blob = blob._replace(stamp=f"{sample.image.stamp}:{blob.stamp}:{name}")
            others = tuple(other for other in sample.companions if other is not companion)
            return sample._replace(companions=others), blob
    return None


def _is_named(extension: str, name: str) -> bool:
    return (
        extension == name
        or extension.rpartition(".")[0] == companion_extension(name, None).rpartition(".")[0]
    )


def _with_masks(plan: Plan, survey: Survey) -> Plan:
    request = survey.request
    name = storage.name(request.masks or "")
    first = first_samples(plan, _MASKS_SAMPLED)
    sampled = {
        item.sample.source: data
        for item in first
        for end, data in item.packed_files.items()
        if _is_named(end, name)
    }
    if not sampled:
        held = sorted({end for item in first for end in item.packed_files})
        raise UsageError(
            f"the samples of {printable(request.path)} have no further image named {name!r}. They have "
            f"{roles.listed(held)}. Name the one that is the mask with --masks."
        )
    reading, facts = reading_of_masks(survey, sampled)
    return dataclasses.replace(
        plan,
        notes=[*plan.notes, Fact("masks", f"each sample's {name}"), *facts],
        labels_from=LabelOrigin.FILES,
        checks=(*plan.checks, _CompanionAsMask(name, reading)),
    )


def name_test(pattern: str) -> NameTest:
    return re.compile(pattern, re.IGNORECASE | re.DOTALL).fullmatch


def claim_shards(
    survey: Survey, rank: Rank, noun: str, is_shard: NameTest, is_start: Callable[[bytes], bool] | None = None
) -> Claim | None:
    """A claim whose findings are a `ShardSet`. `noun` is for its reason, as in "a tar".

    A file that SOURCE names may have any name, if its first bytes pass `is_start`.
    """
    if survey.form is SourceForm.FOLDER:
        files = sorted(path for path in survey.other_files() if is_shard(posixpath.basename(path)))
        # A folder of images may have an archive lying about.
        if not files or survey.count_images() > len(files) or survey.has_images_in_subfolders():
            return None
        return Claim(
            rank, f"{printable(files[0])} is named as {noun}", ShardSet(survey.tree, files, is_shard)
        )

    shards = ShardSet(survey.tree, survey.named_files)
    entry = storage.stat(shards.first_path)
    if entry is None or entry.is_dir:
        return None
    name = storage.name(shards.first_path)
    if is_shard(name):
        return Claim(rank, f"{printable(name)} is named as {noun}", shards)
    if is_start and is_start(survey.once(_first_bytes)):
        return Claim(Rank.TELLTALE, f"{printable(name)} starts as {noun} does", shards)
    return None


def _first_bytes(survey: Survey) -> bytes:
    with open_plain(survey.tree.path(survey.named_files[0])) as file:
        return file.read(512)
