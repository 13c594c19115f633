"""YOLO: a text file for each image, with a row for each object, and perhaps a `data.yaml`."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from shardwright.dataset.sample import Note
from shardwright.errors import DataError
from shardwright.features.objects import Objects
from shardwright.features.spatial.rows import ObjectRow
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.files.tree_files import seen_files
from shardwright.sources.paired import doubts, yolo_config
from shardwright.sources.paired.object_files import RowFormat, study_objects
from shardwright.sources.paired.source import PairedKind
from shardwright.sources.paired.splits import SplitPart
from shardwright.sources.paired.yolo_config import YoloConfig
from shardwright.sources.parse import yolo_rows
from shardwright.sources.parse.yolo_rows import KeypointShape, YoloClasses
from shardwright.sources.plan import Claim, Fact, Plan, Rank
from shardwright.sources.request import BACKGROUND, build_command, choices
from shardwright.text import printable

_NUMBERED = Fact("classes", "no data.yaml or classes.txt names them, so each is named by its number")
_ROTATED = Fact("labels", "each row has four corners, and is a rotated box as well as a polygon")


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
        labels = study_objects(survey, YoloFormat())
        if labels is None or not doubts.may_claim(request, cls.name):
            return None
        is_plain = labels.is_convincing or request.kind == cls.name or named_yaml
        # Text beside images may be captions, whatever a data.yaml says.
        if not is_plain and (labels.lie_beside_images or not _has_data_yaml(survey)):
            return None

        others = [file for file in survey.once(seen_files).others if named_yaml in (None, file.name)]
        configs = yolo_config.find_configs(survey, others)
        findings = survey, labels, configs  # The survey is the folder's, also where SOURCE is its YAML file.
        if configs:
            return Claim(Rank.METADATA, f"{printable(configs[0].file.name)} describes YOLO labels", findings)
        rank = Rank.PAIRED_FILES if labels.lie_beside_images else Rank.TELLTALE
        reason = f"text files such as {labels.example} hold YOLO's rows"
        return Claim(rank, reason, findings) if is_plain else None

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        survey, labels, configs = claim.findings
        config = configs[0] if configs else None
        lists = [file for file in survey.once(seen_files).others if yolo_config.is_class_list(file.name)]
        classes = config.classes if config and config.classes else yolo_config.listed_classes(lists, survey)
        if not config and not classes:
            doubts.refuse_objects_in_class_folders(survey, labels, cls.name)
        notes: list[Fact | Note] = [Fact("labels", f"files such as {labels.example}")]
        for file in (*(each.file for each in configs), *lists):
            is_used = classes and printable(file.name) == classes.named_in
            notes.append(Fact("classes" if is_used else "settings", printable(file.name), file.name))
        if not classes:
            notes.append(_NUMBERED)

        rows = [row for data in labels.recognised.values() for row in yolo_rows.numeric_rows(data)]
        keypoints = config.keypoints if config else None
        if keypoints is None and (keypoints := yolo_rows.guess_keypoints(rows)):
            text = f"no data.yaml has kpt_shape, and the rows hold {keypoints.num_keypoints} keypoints"
            notes.append(Fact("labels", text))
        if not (keypoints or config or survey.request.kind) and yolo_rows.may_be_points_in_boxes(rows):
            raise DataError(
                f"the rows of files such as {labels.example} may be polygons, or boxes with keypoints. For "
                "keypoints, add a data.yaml with `names` and `kpt_shape`."
                + choices({"read polygons": build_command(survey.request, kind=cls.name)})
            )
        if has_corners := not keypoints and yolo_rows.are_rotated_boxes(rows):
            notes.append(_ROTATED)

        found = [item for each in configs for item in yolo_config.split_parts(each, survey.tree)]
        notes += [item for item in found if isinstance(item, Note)]
        parts = [item for item in found if isinstance(item, SplitPart)]
        object_format = YoloFormat(classes, keypoints, has_corners)
        plan = cls.plan_as("YOLO", survey, object_format, None, parts, notes, unannotated=BACKGROUND)
        return dataclasses.replace(plan, feature_settings={Objects.name: _settings(classes, config)})


def _has_data_yaml(survey: Survey) -> bool:
    return any(path.rpartition("/")[2] in ("data.yaml", "dataset.yaml") for path in survey.other_files())


def _settings(classes: YoloClasses | None, config: YoloConfig | None) -> dict[str, Any]:
    settings: dict[str, Any] = {"is_numbered": True}
    if classes:
        settings = {"classes": tuple(classes.names.values()), "source_ids": tuple(classes.names)}
    if config:
        settings |= {"flip_indexes": config.flip_indexes, "keypoint_names": config.keypoint_names}
    return settings
