"""YOLO: a text file for each image, with a row for each object, and perhaps a `data.yaml`."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright.dataset.sample import Note
from shardwright.errors import DataError
from shardwright.features.objects import Objects
from shardwright.features.spatial.rows import ObjectRow
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.paired import evidence, yolo_config
from shardwright.sources.paired.evidence import ObjectEvidence, refuse_objects_in_class_folders
from shardwright.sources.paired.row_format import RowFormat
from shardwright.sources.paired.source import PairedKind
from shardwright.sources.paired.splits import SplitPart
from shardwright.sources.paired.yolo_config import YoloConfig
from shardwright.sources.parse import yolo_rows
from shardwright.sources.parse.yolo_rows import KeypointShape, YoloClasses
from shardwright.sources.plan import Claim, Fact, Plan, Rank
from shardwright.sources.request import BACKGROUND, build_command, choices
from shardwright.text import printable


@dataclass(frozen=True)
class YoloFormat(RowFormat):
    usual_folder = "labels"
    is_relative = True

    classes: YoloClasses | None = None
    keypoints: KeypointShape | None = None
    has_corners: bool = False

    def read_row(self, line: str) -> ObjectRow:
        return yolo_rows.yolo_row(line, self.classes, self.keypoints, self.has_corners)

    def may_be_file(self, path: str) -> bool:
        return super().may_be_file(path) and not yolo_config.is_class_list(path)

    def recognises(self, data: bytes) -> bool:
        return yolo_rows.looks_like_yolo(data)


class YoloFindings(NamedTuple):
    survey: Survey  # Of the folder, also where SOURCE is the YAML file in it.
    labels: ObjectEvidence
    configs: list[YoloConfig]


class Yolo(PairedKind):
    name = "yolo"
    looks_for = "YOLO labels"

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        request = survey.request
        named_yaml = None
        if survey.form is SourceForm.FILE and yolo_config.is_yaml(request.path):
            [named_yaml] = survey.named_files
            survey = Survey(dataclasses.replace(request, path=survey.tree.root, given_path=request.path))
        labels = evidence.study_objects(survey, YoloFormat())
        if labels is None or not evidence.may_claim(request, cls.name):
            return None
        is_plain = labels.is_convincing or request.kind == cls.name or named_yaml
        if not is_plain and labels.lie_beside_images:  # These may be captions.
            return None

        others = evidence.seen_files(survey).others
        if named_yaml:
            others = [file for file in others if file.name == named_yaml]
        configs = yolo_config.find_configs(survey, others) if is_plain or _has_data_yaml(survey) else []
        findings = YoloFindings(survey, labels, configs)
        if configs:
            return Claim(Rank.METADATA, f"{printable(configs[0].file.name)} describes YOLO labels", findings)
        if not is_plain:
            return None
        reason = f"text files such as {printable(labels.files[0].name)} hold YOLO's rows"
        if not labels.lie_beside_images:
            return Claim(Rank.TELLTALE, reason, findings)
        return Claim(Rank.PAIRED_FILES, reason, findings)

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        survey, rows, configs = claim.findings
        config = configs[0] if configs else None
        others = evidence.seen_files(survey).others
        classes = config.classes if config and config.classes else yolo_config.listed_classes(others, survey)
        if not config and not classes:
            refuse_objects_in_class_folders(survey, rows, cls.name)
        class_lists = [file for file in others if yolo_config.is_class_list(file.name)]
        notes: list[Fact | Note] = [Fact("labels", f"files such as {printable(rows.files[0].name)}")]
        for file in (*(each.file for each in configs), *class_lists):
            is_used = classes and printable(file.name) == classes.named_in
            notes.append(Fact("classes" if is_used else "settings", printable(file.name), file.name))
        if not classes:
            notes.append(
                Fact("classes", "no data.yaml or classes.txt names them, so each is named by its number")
            )

        keypoints = config.keypoints if config else None
        if keypoints is None and (keypoints := yolo_rows.guess_keypoints(rows.recognised.values())):
            notes.append(
                Fact(
                    "labels",
                    f"no data.yaml has kpt_shape, and the rows hold {keypoints.num_keypoints} keypoints",
                )
            )
        if not (keypoints or config or survey.request.kind):
            _refuse_points_in_boxes(survey, rows)

        found = [item for each in configs for item in yolo_config.split_parts(each, survey.tree)]
        notes += [item for item in found if isinstance(item, Note)]
        parts = [item for item in found if isinstance(item, SplitPart)]
        if has_corners := not keypoints and yolo_rows.are_rotated_boxes(rows.recognised.values()):
            notes.append(
                Fact("labels", "each row has four corners, and is a rotated box as well as a polygon")
            )
        object_format = YoloFormat(classes, keypoints, has_corners)
        plan = cls.plan_as("YOLO", survey, object_format, None, parts, notes, unannotated=BACKGROUND)
        return dataclasses.replace(plan, feature_settings={Objects.name: _settings(classes, config)})


def _refuse_points_in_boxes(survey: Survey, rows: ObjectEvidence) -> None:
    if yolo_rows.may_be_points_in_boxes(rows.recognised.values()):
        command = build_command(survey.request, kind=Yolo.name)
        raise DataError(
            f"the rows of files such as {printable(min(rows.recognised))} may be polygons, or boxes with "
            "keypoints. For keypoints, add a data.yaml with `names` and "
            f"`kpt_shape`.{choices({'read polygons': command})}"
        )


def _has_data_yaml(survey: Survey) -> bool:
    return any(path.rpartition("/")[2] in ("data.yaml", "dataset.yaml") for path in survey.other_files())


def _settings(classes: YoloClasses | None, config: YoloConfig | None) -> dict[str, Any]:
    settings: dict[str, Any] = {"is_numbered": True}
    if classes:
        settings = {"classes": tuple(classes.names.values()), "source_ids": tuple(classes.names)}
    if config:
        settings |= {"flip_indexes": config.flip_indexes, "keypoint_names": config.keypoint_names}
    return settings
