"""A dataset that TFDS prepared, read from its files and with no TFDS."""

import contextlib
import dataclasses
from dataclasses import dataclass
from typing import Any

from shardwright.errors import BadRow, DataError, UsageError
from shardwright.outputs.tfrecord import TfRecordOutput
from shardwright.outputs.wire.tfds_metadata import DATASET_INFO
from shardwright.sources.containers import examples, tfds_info
from shardwright.sources.containers.examples import Content, DecodedRecord, FeatureSpec
from shardwright.sources.containers.records import (
    RecordFiles,
    array_records_as_tfrecord,
    first_array_records,
    first_examples,
    wrong_count,
)
from shardwright.sources.containers.source import origin_of
from shardwright.sources.containers.tfds_info import TfdsInfo
from shardwright.sources.containers.versions import find_version
from shardwright.sources.fields import objects, roles
from shardwright.sources.fields.labels import refuse_missing_labels, settle_labels
from shardwright.sources.fields.roles import Role, Roles
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.shards import ShardFile, ShardSet, write_scratch
from shardwright.sources.files.survey import Survey
from shardwright.sources.plan import Claim, Plan, Rank
from shardwright.sources.request import NO_LABEL, Request, build_command, choices
from shardwright.text import printable, shorten

_ARRAY_RECORD = "array_record"
_TFDS_BOXES = "rel_yxyx"


@dataclass(frozen=True)
class TfdsDataset(RecordFiles):
    name = "tfds"
    looks_for = "a TFDS dataset"

    info: TfdsInfo
    found: Roles

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        version = survey.once(find_version)
        if version is None or version.built:
            return None
        return Claim(Rank.METADATA, f"it has TFDS's {DATASET_INFO}", version.path)

    @classmethod
    def plan_shards(cls, survey: Survey, folder: str) -> Plan:
        info = tfds_info.read_info(folder)
        where = printable(folder)
        if info.file_format not in (TfRecordOutput.name, _ARRAY_RECORD):
            raise DataError(
                f"{where} is in the file format {info.file_format!r}. "
                f'Prepare it again with file_format="{TfRecordOutput.name}".'
            )
        if not info.shards:
            raise DataError(f"no samples in {where}: {DATASET_INFO} lists no shard.")
        shards = ShardSet(Tree(folder), list(info.shards))
        info = info._replace(specs=info.specs or _specs_from_records(shards))
        request = _settled_request(survey.request, info, shards)
        found = _choose_roles(request, info, where)
        if found.label is None and request.label_field is None and not request.settled_classes:
            refuse_missing_labels(request, list(info.specs), where)
        if not found.has_labels and request.wants_labels and request.label_field is None:
            _refuse_unread_features(request, info, where)
        class_names = {name: spec.classes for name, spec in info.specs.items() if spec.classes}
        return Plan(
            "TFDS dataset",
            cls(request, shards, info, found),
            notes=found.notes(),
            labels_from=origin_of(found.has_labels),
            classes=class_names.get(found.label or "") or request.settled_classes,
            feature_settings=objects.feature_settings(request, found, class_names),
            splits=tuple(dict.fromkeys(shard.split for shard in info.shards.values())),
            worker_libraries=("array-record",) if info.file_format == _ARRAY_RECORD else (),
        )

    def decode(self, data: bytes, where: str) -> DecodedRecord:
        return examples.decode(examples.parse(data), self.found, self.info.specs, self.request, where)

    def split_of(self, shard: ShardFile) -> str:
        return self.info.shards[shard.relative].split

    def default_id(self, shard: ShardFile, position: int) -> str:
        return str(self.info.shards[shard.relative].first_position + position)

    def check_count(self, shard: ShardFile, count: int) -> None:
        expected = self.info.shards[shard.relative].num_records
        if count != expected:
            raise wrong_count(shard, count, expected, DATASET_INFO)

    def needs_plain_copy(self, shard: ShardFile) -> bool:
        return self.info.file_format == _ARRAY_RECORD

    def make_plain_copy(self, shard: ShardFile, scratch: str) -> str:
        return write_scratch(array_records_as_tfrecord(shard.path), scratch)


def _label_lists(request: Request, info: TfdsInfo) -> list[str]:
    """The features that are a `Sequence` of `ClassLabel`."""
    lists = [name for name, spec in info.specs.items() if spec.content is Content.LABEL and spec.shape]
    of_objects = roles.object_fields(list(info.specs), request)
    return [name for name in lists if name not in of_objects]


def _settled_request(request: Request, info: TfdsInfo, shards: ShardSet) -> Request:
    """A `ClassLabel` needs no settling. Flags, boxes and multi-hot tensors do."""
    if object_fields := roles.object_fields(list(info.specs), request):
        if any(info.specs.get(name, FeatureSpec()).is_box for name in object_fields):
            if request.box_format not in (None, _TFDS_BOXES):
                raise UsageError(
                    f"--box-format {request.box_format}: this dataset says that its boxes are "
                    f"{_TFDS_BOXES}. Leave the flag out."
                )
            request = dataclasses.replace(request, box_format=_TFDS_BOXES)
        request = objects.settle_objects(request, _first_records(info, shards, info.specs))
    typed = [name for name, spec in info.specs.items() if spec.content is Content.LABEL]
    is_typed = roles.named_by_flag(typed, request.label_field) if request.label_field else typed
    if is_typed or not request.multi_label:
        columns = roles.flagged_columns(list(info.specs), request)
        return dataclasses.replace(request, label_columns=columns)
    return settle_labels(request, _first_records(info, shards, {}))


def _first_records(info: TfdsInfo, shards: ShardSet, specs: dict[str, FeatureSpec]) -> list[dict[str, Any]]:
    if info.file_format == _ARRAY_RECORD:
        found = []
        for data in first_array_records(shards.first_path):
            with contextlib.suppress(BadRow):
                found.append(examples.parse(data))
    else:
        found = first_examples(shards)
    records = []
    for features in found:
        with contextlib.suppress(BadRow):
            records.append(examples.plain_fields(features, specs))
    return records


def _specs_from_records(shards: ShardSet) -> dict[str, FeatureSpec]:
    specs = {}
    for features in first_examples(shards):
        for name, values in features.items():
            if name in specs:
                continue
            classes = tfds_info.feature_classes(shards.tree.root, name)
            if examples.is_image(values):
                specs[name] = FeatureSpec(Content.IMAGE, classes=classes)
            else:
                specs[name] = FeatureSpec(Content.LABEL if classes else Content.PLAIN, classes=classes)
    return specs


def _choose_roles(request: Request, info: TfdsInfo, where: str) -> Roles:
    fields = list(info.specs)
    roles.check_flags(fields, request, where)
    image = roles.choose_field(Role.IMAGE, fields, request, where, _candidates(info, Content.IMAGE, "image"))
    if image is None:
        raise DataError(
            f"no samples in {where}: it has no Image feature. Its features are {roles.listed(fields)}. "
            "If one holds JPEG or PNG bytes, choose it with --image-field."
        )
    labels = [*_candidates(info, Content.LABEL, "label"), roles.named(fields, (roles.LABEL_NAME, "label"))]
    if request.multi_label:
        lists = _label_lists(request, info)
        labels = [
            roles.named(lists, ("label", "labels")),
            lists,
            *labels,
            roles.named(fields, ["labels"]),
        ]
    if request.label_names_objects:
        labels += [roles.named(fields, [key]) for key in roles.OBJECT_CLASS_NAMES]
    ids = [roles.named(fields, roles.USUAL_NAMES[Role.ID])]
    found = Roles(
        image=image,
        label=roles.choose_field(Role.LABEL, fields, request, where, labels),
        id=roles.choose_field(Role.ID, fields, request, where, ids),
    )
    return roles.with_columns_and_targets(found, fields, request)


def _candidates(info: TfdsInfo, content: Content, usual_name: str) -> list[list[str]]:
    """The single features of a type: supervised ones before others, and a usual name first."""
    typed = [name for name, spec in info.specs.items() if spec.content is content and not spec.shape]
    likely = [name for name in typed if name in info.supervised] or typed
    return [roles.named(likely, [usual_name]), likely]


def _refuse_unread_features(request: Request, info: TfdsInfo, where: str) -> None:
    commands = {}
    for name in [name.partition("/")[0] for name, spec in info.specs.items() if spec.is_box][:3]:
        commands[f"read the boxes in {shorten(name)!r}"] = build_command(request, objects_field=name)
    for name in _label_lists(request, info)[:3]:
        commands[f"take the lists in {shorten(name)!r}"] = build_command(
            request, label_field=name, multi_label=True
        )
    if commands:
        commands["build without labels"] = build_command(request, label_field=NO_LABEL)
        raise DataError(f"{where} has no class label, and has other annotations.{choices(commands)}")
