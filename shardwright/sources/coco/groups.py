"""Which COCO files describe the same images, and bringing each image's annotations together on disk."""

import itertools
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import orjson

from shardwright import storage
from shardwright.dataset.sample import Reject
from shardwright.errors import DataError
from shardwright.sources.coco.files import CocoContent, CocoFile, CocoSearch, id_key, image_name
from shardwright.sources.files.finder import ImageName, PathRule
from shardwright.sources.files.path_rules import find_rule, some_names, split_agreement, split_of_image_folder
from shardwright.sources.files.survey import Survey
from shardwright.sources.plan import Fact
from shardwright.sources.request import build_command, choices
from shardwright.storage.temporary import naming_a_full_temporary_folder
from shardwright.text import shorten

_FEW_FOLDERS = 8


class FileGroup(NamedTuple):
    """Such as the instances, keypoints and captions of val2017."""

    files: list[CocoFile]  # The main one is first.
    rule: PathRule
    split: str | None


def group_files(search: CocoSearch, survey: Survey) -> tuple[list[FileGroup], list[Fact]]:
    """A file whose images are nowhere is left out, as when only one split's were downloaded."""
    groups, facts = [], []
    by_folder: dict[PathRule, list[CocoFile]] = defaultdict(list)
    for file in search.files:
        if file.content is CocoContent.PANOPTIC:
            facts.append(_left_out(file, "panoptic annotations are not supported"))
        elif not file.first_names:
            facts.append(_left_out(file, "it lists no images"))
        elif rule := _rule_for(file, survey, search.image_folders):
            by_folder[rule].append(file)
        else:
            facts.append(_left_out(file, "its images were not found"))

    for rule, files in by_folder.items():
        by_split: dict[str | None, list[CocoFile]] = defaultdict(list)
        for file in _without_rivals(files, rule, survey, facts):
            by_split[file.split or split_of_image_folder(rule.folder, survey.tree)].append(file)
        if None in by_split and len(by_split) > 1:
            by_split["train"] += by_split.pop(None)
        for split, of_split in by_split.items():
            of_split.sort(key=lambda file: file.content.value)
            groups.append(FileGroup(of_split, rule, split))
    return groups, facts


def _without_rivals(
    files: list[CocoFile], rule: PathRule, survey: Survey, facts: list[Fact]
) -> list[CocoFile]:
    """Of the files for one folder, those that do not give the same images other annotations of one sort."""
    if len(files) == 1:
        return files
    listed = {file: set(map(rule.rest_of, file.image_names())) for file in files}
    reasons = {file: _why_superfluous(file, listed, rule, survey) for file in files}
    facts.extend(_left_out(file, reason) for file, reason in reasons.items() if reason)
    kept = [file for file in files if not reasons[file]]
    for one, other in itertools.combinations(kept, 2):
        are_alike = one.content is other.content and one.content is not CocoContent.NOTHING
        # An image in two named splits is a leak, which the build reports as it does for any source.
        are_two_splits = one.split != other.split and {one.split, other.split}.isdisjoint({None, "trainval"})
        if are_alike and not are_two_splits and listed[one] & listed[other]:
            commands = {
                f"read {file.name} alone": build_command(survey.request, labels=file.path)
                for file in (one, other)
            }
            raise DataError(
                f"both {one.name} and {other.name} annotate the same images. Move one away, or choose."
                + choices(commands)
            )
    return kept


def _why_superfluous(
    file: CocoFile, listed: dict[CocoFile, set[str]], rule: PathRule, survey: Survey
) -> str | None:
    others = [other for other in listed if other is not file and listed[other] & listed[file]]
    agreement = {each: split_agreement(each.split, rule.folder, survey.tree) for each in listed}
    if agreement[file] < 0 and any(other.split and agreement[other] >= 0 for other in others):
        return "its images were not found, but for some of the same names in another split's folder"
    alike = [other for other in others if other.content is file.content]
    if storage.name(file.path).startswith("stuff_") and alike:
        return "another file has the objects of its images; to read it instead, give it with --labels"
    parts = [other for other in alike if other.split not in (None, "trainval")]
    is_divided = len({part.split for part in parts}) > 1 and file.split in (None, "trainval")
    if is_divided and listed[file] <= set().union(*(listed[part] for part in parts)):
        return "the files of the splits have all of its images"
    return None


def _rule_for(file: CocoFile, survey: Survey, image_folders: Sequence[str]) -> PathRule | None:
    """The format does not say which folder its names count from. Only a few of its images may be there."""
    first = list(map(ImageName, file.first_names))
    rule = find_rule(survey, file.path, file.split, some_names(first), image_folders)
    if rule is None and len(first) > len(some_names(first)):
        return find_rule(survey, file.path, file.split, first, image_folders[:_FEW_FOLDERS])
    return rule


def _left_out(file: CocoFile, reason: str) -> Fact:
    return Fact("left out", f"{file.name} was not read: {reason}")


class Mention(NamedTuple):
    """What one entry of one file says of an image."""

    file_number: int  # In its group.
    entry: bytes  # A JSON object.
    annotations: bytes  # A JSON list.
    fault: str = ""


class GatheredImage(NamedTuple):
    written: str  # Its path, as its first file has it.
    mentions: list[Mention]


class _Entry(NamedTuple):
    file_number: int
    image_id: int | str
    written: str
    text: bytes


class _WaitingAnnotations:
    """One file's annotations, by their image's id."""

    def __init__(self, disk: IO[bytes]) -> None:
        self._disk = disk
        self.spans: dict[int | str, array] = defaultdict(lambda: array("q"))  # Offsets and lengths, in turn.

    def add_all(self, file: CocoFile) -> Iterator[Reject]:
        offset = self._disk.tell()
        for position, annotation in enumerate(file.lists.items("annotations"), 1):
            image_id = id_key(annotation.get("image_id")) if isinstance(annotation, dict) else None
            if image_id is None:
                yield Reject(file.name, f'item {position} of "annotations" has no image_id')
                continue
            length = self._disk.write(orjson.dumps(annotation))
            self.spans[image_id].extend((offset, length))
            offset += length

    def text_of(self, image_id: int | str) -> bytes:
        spans = self.spans.get(image_id, ())
        texts = []
        for offset, length in zip(spans[0::2], spans[1::2]):
            self._disk.seek(offset)
            texts.append(self._disk.read(length))
        return b"[" + b",".join(texts) + b"]"


def gather(group: FileGroup) -> Iterator[GatheredImage | Reject]:
    """Each image that the files list. Files are joined by the image's path, since their ids may differ."""
    entries: dict[str, list[_Entry]] = defaultdict(list)
    shared_ids: set[tuple[int, int | str]] = set()
    waiting = []
    with naming_a_full_temporary_folder(), tempfile.TemporaryFile(buffering=2048) as disk:
        for number, file in enumerate(group.files):
            written_by_id: dict[int | str, str] = {}
            for entry in _entries(file, number):
                if isinstance(entry, Reject):
                    yield entry
                elif entry.image_id not in written_by_id:
                    written_by_id[entry.image_id] = entry.written
                    entries[group.rule.rest_of(entry.written)].append(entry)
                elif written_by_id[entry.image_id] != entry.written:
                    shared_ids.add((number, entry.image_id))
                    entries[group.rule.rest_of(entry.written)].append(entry)

            waiting.append(_WaitingAnnotations(disk))
            yield from waiting[number].add_all(file)
            for image_id in waiting[number].spans:
                if image_id not in written_by_id:
                    shown = shorten(str(image_id))
                    yield Reject(file.name, f'annotations have the image_id {shown}, which "images" lacks')

        for of_image in entries.values():
            mentions = []
            for number, image_id, written, text in of_image:
                file_name = group.files[number].name
                fault = ""
                if (number, image_id) in shared_ids:
                    fault = f"{file_name}: another image also has the id {shorten(str(image_id))}"
                elif any(other.written != written and other.file_number == number for other in of_image[:9]):
                    fault = f"{file_name}: images of several folders have this name, and only one file does"
                mentions.append(
                    Mention(number, text, b"[]" if fault else waiting[number].text_of(image_id), fault)
                )
            yield GatheredImage(of_image[0].written, mentions)


def _entries(file: CocoFile, file_number: int) -> Iterator[_Entry | Reject]:
    for position, item in enumerate(file.lists.items("images"), 1):
        image: dict[str, Any] = item if isinstance(item, dict) else {}
        image_id, written = id_key(image.get("id")), image_name(image)
        if image_id is None or written is None:
            yield Reject(file.name, f'item {position} of "images" lacks an id or a file_name')
        else:
            # A copy, since orjson's bytes keep a buffer of several times their size.
            yield _Entry(file_number, image_id, written, bytes(memoryview(orjson.dumps(image))))
