"""DOTA, KITTI and VisDrone: a text file for each image, as in YOLO, with other rows and in pixels."""

import dataclasses
from typing import ClassVar

from shardwright.features.objects import Objects
from shardwright.sources.files.survey import Survey
from shardwright.sources.paired import evidence
from shardwright.sources.paired.row_format import RowFormat
from shardwright.sources.paired.source import PairedKind
from shardwright.sources.parse import text_rows
from shardwright.sources.plan import Claim, Fact, Plan, Rank
from shardwright.sources.request import SKIP
from shardwright.text import printable


class DotaFormat(RowFormat):
    usual_folder = "labelTxt"
    read_row = staticmethod(text_rows.dota_row)


class KittiFormat(RowFormat):
    usual_folder = "label_2"
    read_row = staticmethod(text_rows.kitti_row)


class VisDroneFormat(RowFormat):
    usual_folder = "annotations"
    read_row = staticmethod(text_rows.visdrone_row)


class PixelRows(PairedKind):
    best_rank = Rank.TELLTALE

    title: ClassVar[str]
    row_format: ClassVar[RowFormat]
    listed_classes: ClassVar[tuple[str, ...]] = ()  # Where the rows have numbers for them, from 1.

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        rows = evidence.study_objects(survey, cls.row_format)
        if rows is None or not (rows.is_convincing or survey.request.kind == cls.name):
            return None
        if not evidence.may_claim(survey.request, cls.name):
            return None
        reason = f"text files such as {printable(rows.files[0].name)} hold {cls.title}'s rows"
        return Claim(Rank.PAIRED_FILES if rows.lie_beside_images else Rank.TELLTALE, reason, rows)

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        rows = claim.findings
        evidence.refuse_objects_in_class_folders(survey, rows, cls.name)
        facts = [
            Fact("labels", f"files such as {printable(min(rows.recognised, default=rows.files[0].name))}")
        ]
        # Every image has a file, so one with none, such as KITTI's right view, is no background.
        plan = cls.plan_as(cls.title, survey, cls.row_format, notes=facts, unannotated=SKIP)
        classes = cls.listed_classes
        settings = {Objects.name: {"classes": classes, "source_ids": tuple(range(1, len(classes) + 1))}}
        return dataclasses.replace(plan, feature_settings=settings, lists_all_classes=False)


class Dota(PixelRows):
    name = "dota"
    title = "DOTA"
    looks_for = "DOTA's labels"
    row_format = DotaFormat()


class Kitti(PixelRows):
    name = "kitti"
    title = "KITTI"
    looks_for = "KITTI's labels"
    row_format = KittiFormat()


class VisDrone(PixelRows):
    name = "visdrone"
    title = "VisDrone"
    looks_for = "VisDrone's labels"
    row_format = VisDroneFormat()
    listed_classes = text_rows.VISDRONE_CLASSES
