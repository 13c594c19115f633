"""Which COCO files describe the same images, and which split those are."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.errors import DataError
from shardwright.sources.coco.files import CocoContent, CocoFile, CocoSearch, image_name
from shardwright.sources.files.finder import ImageName, PathRule
from shardwright.sources.files.path_rules import find_rule, some_names, split_agreement, split_of_image_folder
from shardwright.sources.files.survey import Survey
from shardwright.sources.plan import Fact
from shardwright.sources.request import build_command, choices

_FEW_FOLDERS = 8


class FileGroup(NamedTuple):
    """Such as the instances, keypoints and captions of val2017."""

    files: list[CocoFile]  # The main one is first.
    rule: PathRule
    split: str | None


class Grouping(NamedTuple):
    groups: list[FileGroup]
    facts: list[Fact]


def group_files(search: CocoSearch, survey: Survey) -> Grouping:
    """A file whose images are nowhere is left out, as when only one split's were downloaded."""
    grouping = Grouping([], [])
    by_folder: dict[PathRule, list[CocoFile]] = defaultdict(list)
    for file in search.files:
        if file.content is CocoContent.PANOPTIC:
            grouping.facts.append(_left_out(file, "panoptic annotations are not supported"))
        elif not file.first_names:
            grouping.facts.append(_left_out(file, "it lists no images"))
        elif rule := _rule_for(file, survey, search.image_folders):
            by_folder[rule].append(file)
        else:
            grouping.facts.append(_left_out(file, "its images were not found"))

    for rule, files in by_folder.items():
        by_split: dict[str | None, list[CocoFile]] = defaultdict(list)
        for file in _without_rivals(files, rule, survey, grouping.facts):
            by_split[file.split or split_of_image_folder(rule.folder, survey.tree)].append(file)
        if None in by_split and len(by_split) > 1:
            by_split["train"] += by_split.pop(None)
        for split, of_split in by_split.items():
            of_split.sort(key=lambda file: file.content.value)
            grouping.groups.append(FileGroup(of_split, rule, split))
    return grouping


def _without_rivals(
    files: list[CocoFile], rule: PathRule, survey: Survey, facts: list[Fact]
) -> Iterator[CocoFile]:
    """Of the files for one folder, those that do not give the same images other annotations of one sort."""
    if len(files) == 1:
        yield from files
        return
    listed = {file: _names_in(file, rule) for file in files}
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
    yield from kept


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


def _names_in(file: CocoFile, rule: PathRule) -> set[str]:
    images = (image for image in file.lists.items("images") if isinstance(image, dict))
    return {rule.rest_of(name) for name in map(image_name, images) if name}


def _rule_for(file: CocoFile, survey: Survey, image_folders: Sequence[str]) -> PathRule | None:
    """The format does not say which folder its names count from. Only a few of its images may be there."""
    first = list(map(ImageName, file.first_names))
    rule = find_rule(survey, file.path, file.split, some_names(first), image_folders)
    if rule is None and len(first) > len(some_names(first)):
        return find_rule(survey, file.path, file.split, first, image_folders[:_FEW_FOLDERS])
    return rule


def _left_out(file: CocoFile, reason: str) -> Fact:
    return Fact("left out", f"{file.name} was not read: {reason}")
