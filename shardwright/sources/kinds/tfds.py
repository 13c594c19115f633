"""A dataset that TFDS prepared, read from its `dataset_info.json` and `features.json`, with no TFDS."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.errors import BadRow, DataError, MissingFileError, UsageError
from shardwright.limits import MAX_CLASSES
from shardwright.outputs.tfrecord import TfRecordOutput
from shardwright.outputs.wire import framing
from shardwright.outputs.wire.tfds_metadata import DATASET_INFO, FEATURES
from shardwright.sources.containers import examples
from shardwright.sources.containers.examples import Content, DecodedRecord, FeatureSpec
from shardwright.sources.containers.records import RecordFiles, array_records, first_examples
from shardwright.sources.containers.source import origin_of
from shardwright.sources.containers.versions import find_version
from shardwright.sources.fields import objects, roles
from shardwright.sources.fields.roles import Roles
from shardwright.sources.fields.study import choose_image, study_packed_fields
from shardwright.sources.fields.values import split_name
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.shards import ShardFile, ShardSet, write_scratch
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.text import TextFile
from shardwright.sources.parse.classes import container_classes
from shardwright.sources.plan import Claim, Plan, Rank
from shardwright.sources.request import NO_LABEL, Request, build_command, choices
from shardwright.text import printable, shorten

_ARRAY_RECORD = "array_record"
_TFDS_BOXES = "rel_yxyx"
_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError, BadRow)


class TfdsShard(NamedTuple):
    split: str
    first_position: int  # Of its records, in the split.
    num_records: int


class TfdsInfo(NamedTuple):
    file_format: str
    shards: dict[str, TfdsShard]  # By the file's name.
    supervised: list[str]
    specs: dict[str, FeatureSpec]  # By the name in a record. Before version 4, TFDS wrote none.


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
        info = read_info(folder)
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
        request, found = _study(survey.request, info, shards, where)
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
        return examples.decode(data, self.found, self.info.specs, self.request, where)

    def split_of(self, shard: ShardFile) -> str:
        return self.info.shards[shard.relative].split

    def default_id(self, shard: ShardFile, position: int) -> str:
        return str(self.info.shards[shard.relative].first_position + position)

    def stated_count(self, shard: ShardFile) -> int:
        return self.info.shards[shard.relative].num_records

    def needs_plain_copy(self, shard: ShardFile) -> bool:
        return self.info.file_format == _ARRAY_RECORD

    def make_plain_copy(self, shard: ShardFile, scratch: str) -> str:
        pieces = (piece for record in array_records(shard.path) for piece in framing.frame(record))
        return write_scratch(pieces, scratch)


def _study(request: Request, info: TfdsInfo, shards: ShardSet, where: str) -> tuple[Request, Roles]:
    fields = list(info.specs)
    images = _single_features(info, Content.IMAGE)
    image = choose_image(fields, [roles.named(images, ["image"]), images], request, where)
    if any(info.specs[name].is_box for name in roles.object_fields(fields, request) if name in info.specs):
        if request.box_format not in (None, _TFDS_BOXES):
            raise UsageError(
                f"--box-format {request.box_format}: this dataset says that its boxes are {_TFDS_BOXES}. "
                "Leave the flag out."
            )
        request = dataclasses.replace(request, box_format=_TFDS_BOXES)
    lists = _label_lists(request, info)
    declared = [*_single_features(info, Content.LABEL), *(lists if request.multi_label else ())]
    is_unflagged = request.label_field is None and request.wants_labels and not request.objects_field
    if is_unflagged and len(declared) == 1:
        request = dataclasses.replace(request, label_field=declared[0])
    unasked = lists if request.label_field is None and not request.multi_label else []
    names = [name for name in fields if name not in unasked]
    records = []
    # Only flags need the records, which for ArrayRecords in a bucket means a download.
    if request.multi_label or request.objects_field:
        for features in first_examples(shards, are_array_records=info.file_format == _ARRAY_RECORD):
            with contextlib.suppress(BadRow):
                record = examples.plain_fields(features, info.specs)
                records.append({name: record[name] for name in names if name in record})
    request, found = study_packed_fields(
        request, records, where, names=names, declared=declared, declared_lists=lists
    )
    return request, found._replace(image=image, split=None)


def _single_features(info: TfdsInfo, content: Content) -> list[str]:
    """Those of a type that are no lists. If some are supervised, only they count."""
    typed = [name for name, spec in info.specs.items() if spec.content is content and not spec.shape]
    return [name for name in typed if name in info.supervised] or typed


def _label_lists(request: Request, info: TfdsInfo) -> list[str]:
    """The features that are a `Sequence` of `ClassLabel`."""
    lists = [name for name, spec in info.specs.items() if spec.content is Content.LABEL and spec.shape]
    of_objects = roles.object_fields(list(info.specs), request)
    return [name for name in lists if name not in of_objects]


def _specs_from_records(shards: ShardSet) -> dict[str, FeatureSpec]:
    specs = {}
    for features in first_examples(shards):
        for name, values in features.items():
            if name in specs:
                continue
            classes = feature_classes(shards.tree.root, name)
            content = Content.LABEL if classes else Content.PLAIN
            specs[name] = FeatureSpec(
                Content.IMAGE if examples.is_image(values) else content, classes=classes
            )
    return specs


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


def read_info(folder: str) -> TfdsInfo:
    try:
        info = json.loads(storage.read(storage.join(folder, DATASET_INFO)))
        file_format = info.get("fileFormat", TfRecordOutput.name)
        return TfdsInfo(
            file_format=file_format,
            shards=dict(_shards(info, file_format)),
            supervised=_strings_in(info.get("supervisedKeys", {})),
            specs=dict(_specs(folder, _read_features(folder), name="", lengths=())),
        )
    except _DAMAGE as error:
        raise DataError(
            f"{printable(folder)} has a {DATASET_INFO} or a {FEATURES} "
            f"that is damaged ({error!r}). Restore it, or give the TFRecord files as SOURCE."
        ) from error


def feature_classes(folder: str, feature: str, count: int = 0) -> tuple[str, ...] | None:
    """A feature's class names, or else its numbers. `count` is 0 where it is not known."""
    if count > MAX_CLASSES:
        raise DataError(f"{printable(folder)}: {feature} has over {MAX_CLASSES:,} classes.")
    path = storage.join(folder, f"{feature.replace('/', '-')}.labels.txt")
    classes = container_classes(TextFile(path, "utf-8"), has_blank_names=True)
    if classes and count and len(classes) != count:
        raise DataError(
            f"{printable(path)} names {len(classes)} classes, and should name {count}. Restore it."
        )
    return classes or tuple(map(str, range(count))) or None


def _shards(info: dict[str, Any], file_format: str) -> Iterator[tuple[str, TfdsShard]]:
    for split in info.get("splits", []):
        lengths = [int(length) for length in split.get("shardLengths", [])]
        digits = max(5, len(str(len(lengths))))
        total = f"{len(lengths):0{digits}d}"
        first_position = 0
        for number, length in enumerate(lengths):
            words = {
                "DATASET": info["name"],
                "SPLIT": split["name"],
                "FILEFORMAT": file_format,
                "SHARD_INDEX": f"{number:0{digits}d}",
                "NUM_SHARDS": total,
                "SHARD_X_OF_Y": f"{number:0{digits}d}-of-{total}",
            }
            file = split.get("filepathTemplate", _USUAL_TEMPLATE)
            for word, value in words.items():
                file = file.replace(f"{{{word}}}", value)
            # TFDS allows a split such as "2019", and ours start with a letter.
            name = split["name"] if split["name"][:1].isalpha() else f"split_{split['name']}"
            yield file, TfdsShard(split_name(name), first_position, length)
            first_position += length


def _read_features(folder: str) -> dict[str, Any]:
    try:
        return json.loads(storage.read(storage.join(folder, FEATURES)))
    except MissingFileError:
        return {}


def _specs(
    folder: str, feature: dict[str, Any], name: str, lengths: tuple[int, ...]
) -> Iterator[tuple[str, FeatureSpec]]:
    """Each leaf under a feature. `lengths` are those of the sequences that it lies in."""
    _, _, type_name = (feature.get("pythonClassName") or feature.get("type", "")).rpartition(".")
    body = next((value for value in feature.values() if isinstance(value, dict)), {})
    if type_name == "FeaturesDict" or "featuresDict" in feature:
        children = body["features"] if "featuresDict" in feature else body.get("features", body)
        for key, child in children.items():
            yield from _specs(folder, child, f"{name}/{key}" if name else key, lengths)
    elif "feature" in body:
        if type_name != "Optional":
            lengths = (*lengths, int(body.get("length") or -1))
        yield from _specs(folder, body["feature"], name, lengths)
    elif type_name == "ClassLabel" or "classLabel" in feature:
        count = int(body.get("numClasses") or body.get("num_classes") or 0)
        yield name, FeatureSpec(Content.LABEL, lengths, feature_classes(folder, name, count))
    elif type_name == "Image" or "image" in feature:
        # A float image is a PNG of its bytes, not a picture.
        content = Content.BINARY if "float" in body.get("dtype", "") else Content.IMAGE
        yield name, FeatureSpec(content, lengths)
    elif body.get("encoding", "none") != "none":
        yield name, FeatureSpec(Content.BINARY, lengths)
    elif name:
        shape = body.get("shape") or []
        sizes = shape.get("dimensions", []) if isinstance(shape, dict) else shape
        content = Content.BOOL if body.get("dtype") == "bool" else Content.PLAIN
        is_box = type_name == "BBoxFeature" and body.get("bboxFormat", "REL_YXYX") == "REL_YXYX"
        yield name, FeatureSpec(content, lengths + tuple(int(size or -1) for size in sizes), is_box=is_box)


def _strings_in(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    items = value.values() if isinstance(value, dict) else value
    return [text for item in items for text in _strings_in(item)]
