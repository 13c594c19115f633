"""DOTA, KITTI and VisDrone: a text file for each image, as in YOLO, with other rows and in pixels."""

import dataclasses
import re
from collections.abc import Callable
from typing import ClassVar

from shardwright.features.objects import Objects
from shardwright.features.spatial.rows import ObjectRow
from shardwright.sources.files.survey import Survey
from shardwright.sources.paired import doubts
from shardwright.sources.paired.object_files import RowFormat, study_objects
from shardwright.sources.paired.source import PairedKind
from shardwright.sources.plan import Claim, Fact, Plan, Rank
from shardwright.sources.request import SKIP
from shardwright.text import shorten

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_DOTA_HEADER = ("imagesource:", "gsd:", "acquisition dates:")
_KITTI_NUMBERS = 14
_KITTI_IGNORED = "DontCare"

_VISDRONE_CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
"""From category 1 on. The benchmark scores neither 0, an ignored region, nor 11, which is "others"."""


def dota_row(line: str) -> ObjectRow | None:
    """Four corners, the class, and whether the object is difficult, which the devkit lets a row leave out."""
    if line.startswith(_DOTA_HEADER):
        return None
    words = line.split()
    if len(words) == 9:
        words.append("0")
    if len(words) != 10 or not words[9].isdecimal():
        raise ValueError(f"{shorten(line)!r} is not eight numbers, a class and a difficulty")
    return ObjectRow(_as_name(words[8]), corners=_as_numbers(words[:8]), fields={"difficult": int(words[9])})


def kitti_row(line: str) -> ObjectRow:
    """The class, three numbers, the box, seven numbers of a box in space, and perhaps a score."""
    name, *words = line.split()
    if len(words) not in (_KITTI_NUMBERS, _KITTI_NUMBERS + 1):
        raise ValueError(f"{shorten(line)!r} is not a class and {_KITTI_NUMBERS} numbers")
    truncated, occluded, alpha, *numbers = _as_numbers(words)
    fields = {
        "truncated": truncated,
        "occluded": occluded,
        "alpha": alpha,
        "dimensions": numbers[4:7],  # These two are metres in the world, which no resize changes.
        "location": numbers[7:10],
        "rotation_y": numbers[10],
        **({"score": numbers[11]} if numbers[11:] else {}),
    }
    return ObjectRow(None if name == _KITTI_IGNORED else _as_name(name), numbers[:4], fields=fields)


def visdrone_row(line: str) -> ObjectRow:
    """Left, top, width, height, whether it is scored, the category, truncation and occlusion."""
    numbers = _as_numbers(line.rstrip(",").split(","))
    if len(numbers) != 8 or not all(map(float.is_integer, numbers)):
        raise ValueError(f"{shorten(line)!r} is not eight whole numbers with commas between them")
    left, top, width, height, score, category, truncation, occlusion = map(int, numbers)
    names = (None, *_VISDRONE_CLASSES, None)
    if score not in (0, 1) or not 0 <= category < len(names) or max(truncation, occlusion) > 2:
        raise ValueError(
            f"{shorten(line)!r} does not end in a score of 0 or 1, a category up to 11, and two grades"
        )
    fields = {"truncation": truncation, "occlusion": occlusion}
    return ObjectRow(
        names[category] if score else None, (left, top, left + width, top + height), fields=fields
    )


def _as_numbers(words: list[str]) -> list[float]:
    for word in words:
        if not _NUMBER.fullmatch(word.strip()):
            raise ValueError(f"{shorten(word)!r} stands where a number should")
    return list(map(float, words))


def _as_name(word: str) -> str:
    if _NUMBER.fullmatch(word):
        raise ValueError(f"the number {shorten(word)} stands where a class's name should")
    return word


class PixelFormat(RowFormat):
    def __init__(self, usual_folder: str, reader: Callable[[str], ObjectRow | None]) -> None:
        self.usual_folder = usual_folder
        self._reader = reader

    def read_row(self, line: str) -> ObjectRow | None:
        return self._reader(line)


class PixelRows(PairedKind):
    best_rank = Rank.TELLTALE

    title: ClassVar[str]
    row_format: ClassVar[RowFormat]
    listed_classes: ClassVar[tuple[str, ...]] = ()  # Where the rows have numbers for them, from 1.

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        rows = study_objects(survey, cls.row_format)
        is_plain = rows and (rows.is_convincing or survey.request.kind == cls.name)
        if not (rows and is_plain and doubts.may_claim(survey.request, cls.name)):
            return None
        reason = f"text files such as {rows.example} hold {cls.title}'s rows"
        return Claim(Rank.PAIRED_FILES if rows.lie_beside_images else Rank.TELLTALE, reason, rows)

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        rows, classes = claim.findings, cls.listed_classes
        doubts.refuse_objects_in_class_folders(survey, rows, cls.name)
        facts = [Fact("labels", f"files such as {rows.example}")]
        # Every image has a file, so one with none, such as KITTI's right view, is no background.
        plan = cls.plan_as(cls.title, survey, cls.row_format, notes=facts, unannotated=SKIP)
        settings = {Objects.name: {"classes": classes, "source_ids": tuple(range(1, len(classes) + 1))}}
        return dataclasses.replace(plan, feature_settings=settings, lists_all_classes=False)


class Dota(PixelRows):
    name = "dota"
    title = "DOTA"
    looks_for = "DOTA's labels"
    row_format = PixelFormat("labelTxt", dota_row)


class Kitti(PixelRows):
    name = "kitti"
    title = "KITTI"
    looks_for = "KITTI's labels"
    row_format = PixelFormat("label_2", kitti_row)


class VisDrone(PixelRows):
    name = "visdrone"
    title = "VisDrone"
    looks_for = "VisDrone's labels"
    row_format = PixelFormat("annotations", visdrone_row)
    listed_classes = _VISDRONE_CLASSES
