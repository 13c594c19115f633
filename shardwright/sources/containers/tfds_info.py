"""What TFDS's `dataset_info.json` and `features.json` say about a dataset."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.errors import BadRow, DataError, MissingFileError
from shardwright.limits import MAX_CLASSES
from shardwright.outputs.tfrecord import TfRecordOutput
from shardwright.outputs.wire.tfds_metadata import DATASET_INFO, FEATURES
from shardwright.sources.containers.examples import Content, FeatureSpec
from shardwright.sources.fields.values import split_name
from shardwright.sources.files.text import TextFile
from shardwright.sources.parse.classes import container_classes
from shardwright.text import printable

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
