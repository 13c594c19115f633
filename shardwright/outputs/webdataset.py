"""Tars for stock WebDataset. A sample is a run of members that share a key.

Each column that holds a file is a member. The label is `KEY.cls`, and all other columns are in `KEY.json`,
where a group of columns is an object.
"""

import hashlib
import io
import json
import math
import re
import shlex
from collections.abc import Callable, Iterator
from json.encoder import encode_basestring
from typing import Any

from shardwright import storage
from shardwright.dataset.index import IndexRow
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.sample import Sample
from shardwright.dataset.schema import ID, IMAGE, IMAGE_EXTENSIONS, Schema
from shardwright.errors import DataError
from shardwright.features import Column, ColumnType, Values
from shardwright.features.column import NO_CLASS
from shardwright.outputs.base import Record, annotations_size_bound, python_literal
from shardwright.outputs.end_to_end import EncodedRecord, EndToEndOutput
from shardwright.outputs.wire import npy, tar
from shardwright.storage import tar_index

SIZE_FIELDS = ("width", "height", "original_width", "original_height")
LABEL_NAME = "label_name"
SAMPLE_FIELDS = (ID, LABEL_NAME, "split", *SIZE_FIELDS)
"""The fields that every `KEY.json` starts with."""

# An id that looks like a hashed key is hashed too, so that no two ids share a key.
_PLAIN_KEY = re.compile(r"(?!.*--[0-9a-f]{20}$)[A-Za-z0-9_-]{1,64}")
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")
_READ_MASK = (
    "import io, numpy, PIL.Image",
    "read_mask = lambda png: numpy.array(PIL.Image.open(io.BytesIO(png)))",
)
_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_EMPTY_META = ', "meta": {}'


class WebDatasetOutput(EndToEndOutput):
    name = "webdataset"
    footer = tar.END

    def shard_path(self, dataset_name: str, split: str, number: int, count: int) -> str:
        return self._path(dataset_name, split, f"{number:06d}")

    def encode(self, record: Record, schema: Schema) -> EncodedRecord:
        sample, values = record
        key = tar_key(sample.id)
        label_members: list[bytes] = []
        file_members: list[bytes] = []
        fields = _sample_fields(sample)
        groups: dict[str, list[str]] = {}
        for column in schema.feature_columns:
            value = values[column.name]
            if column.type is ColumnType.ARRAY:
                file_members += tar.member(f"{key}.{column.extension}", npy.file_of(column, value))
            elif column.is_file:
                if value is not None:
                    file_members += tar.member(f"{key}.{column.extension}", value)
            elif _is_cls(column):
                label_members += tar.member(f"{key}.cls", b"%d" % value)
            elif "/" in column.name:
                groups.setdefault(column.group, []).append(f'"{column.member}": {_json_text(column, value)}')
            else:
                fields += f', "{column.name}": {_json_text(column, value)}'
        for group, members in groups.items():
            fields += f', "{group}": {{{", ".join(members)}}}'
        pieces = [
            *tar.member(f"{key}.{IMAGE_EXTENSIONS[schema.encoding]}", values[IMAGE]),
            *label_members,
            *tar.member(f"{key}.json", f"{{{fields}}}".encode()),
            *file_members,
        ]
        return EncodedRecord(pieces, image_offset=tar.BLOCK)

    def decode(self, data: bytes, schema: Schema) -> Values:
        try:
            members = {name.partition(".")[2]: content for name, content in _members(data).items()}
            fields = json.loads(members["json"])
            return {column.name: _value_of(column, members, fields) for column in schema.columns}
        except (DataError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise ValueError("does not parse") from error

    def size_bound(self, sample: Sample) -> int:
        meta = f', "meta": {sample.meta}' if sample.meta else _EMPTY_META
        json_size = len(f"{{{_sample_fields(sample)}{meta}}}".encode()) + annotations_size_bound(sample)
        label_size = 1
        sizes = [sample.image.length, label_size, json_size]
        sizes += [companion.blob.length for companion in sample.companions]
        return sum(map(tar.member_size, sizes))

    def metadata_files(self, dataset: Manifest) -> dict[str, bytes]:
        """The file by which timm finds a split's tars, and counts its samples."""
        splits = {
            split: {
                "name": split,
                "num_samples": dataset.splits[split].num_samples,
                "filenames": [storage.name(shard.files[self.name].path) for shard in shards],
                "shard_lengths": [shard.num_samples for shard in shards],
            }
            for split, shards in dataset.shards.items()
        }
        info = json.dumps({"name": dataset.name, "splits": splits}, indent=1)
        return {f"{self.name}/_info.json": f"{info}\n".encode()}

    def metadata_checks(self, dataset: Manifest) -> dict[str, Callable[[bytes], Iterator[str]]]:
        if dataset.format_version < 3:  # Its checksums do not list the file, and it may have none.
            return {}
        [(path, expected)] = self.metadata_files(dataset).items()

        def check(data: bytes) -> Iterator[str]:
            if data != expected:
                yield "disagrees with the manifest about the shards"

        return {path: check}

    def record_faults(self, data: bytes, row: IndexRow, split: str, schema: Schema) -> Iterator[str]:
        members = _members(data)
        key = tar_key(row.id)
        if any(name.partition(".")[0] != key for name in members):
            yield "has files under another key"
            return
        fields = json.loads(members[f"{key}.json"])
        expected = {name: getattr(row, name) for name in SIZE_FIELDS}
        expected["split"] = split
        expected[LABEL_NAME] = None if row.label == NO_CLASS else schema.classes[row.label]
        for name, value in expected.items():
            if fields.get(name) != value:
                yield f"has the {name} {fields.get(name)!r} in its JSON, not {value!r}"

    def is_shard_path(self, path: str) -> bool:
        return path.endswith(".tar")

    def split_facts(self, folder: str, dataset: Manifest, split: str) -> dict[str, Any]:
        return {self.name: self.urls(folder, dataset, split) if self.name in dataset.formats else None}

    def loading_code(self, folder: str, dataset: Manifest, split: str) -> dict[str, list[str]]:
        urls = python_literal(self.urls(folder, dataset, split))
        image = IMAGE_EXTENSIONS[dataset.schema.encoding]
        label = "cls" if any(map(_is_cls, dataset.schema.columns)) else "json"
        masks = [
            column.extension
            for column in dataset.schema.columns
            if column.type is ColumnType.MASK or column.is_further_image
        ]
        decoders = '"rgb8"'
        if masks:  # As RGB, a mask or a pair of 16 bits would lose its values.
            extensions = " ".join(masks)
            decoders = f'wds.handle_extension("{extensions}", read_mask), {decoders}'
            if len(dataset.schema.supervised) == 1:
                label = masks[0]
        tars = f"wds.WebDataset({urls}, shardshuffle=False)"
        load = f'ds = {tars}.decode({decoders}).to_tuple("{image}", "{label}")'
        return {"WebDataset": ["import webdataset as wds", *(_READ_MASK if masks else ()), load]}

    def urls(self, folder: str, dataset: Manifest, split: str) -> str:
        """A split's tars as one brace pattern that `wds.WebDataset` takes."""
        piped = folder.startswith("s3://")  # WebDataset has no S3 client, and hands the command to a shell.
        escaped_folder = re.sub(r"[{}\\]", r"\\\g<0>", shlex.quote(folder) if piped else folder)
        numbers = f"{{000000..{len(dataset.shards[split]) - 1:06d}}}"
        pattern = storage.join(escaped_folder, self._path(dataset.name, split, numbers))
        return f"pipe:aws s3 cp {pattern} -" if piped else pattern

    def _path(self, dataset_name: str, split: str, number: str) -> str:
        return f"{self.name}/{dataset_name}-{split}-{number}.tar"


def tar_key(sample_id: str) -> str:
    """The name that a sample's members share. It has no dot, at which WebDataset would end it."""
    if _PLAIN_KEY.fullmatch(sample_id):
        return sample_id
    readable = _UNSAFE.sub("_", sample_id)[-42:].strip("_-")
    return f"{readable or 'id'}--{hashlib.sha256(sample_id.encode()).hexdigest()[:20]}"


def _is_cls(column: Column) -> bool:
    return column.name == "label" and column.type is ColumnType.CLASS


def _sample_fields(sample: Sample) -> str:
    """`SAMPLE_FIELDS` as JSON, without the braces. `json.dumps` would slow a build of small images."""
    label = "null" if sample.label is None else encode_basestring(sample.label)
    return (
        f'"id": {encode_basestring(sample.id)}, "label_name": {label}, "split": "{sample.split}", '
        f'"width": {sample.width}, "height": {sample.height}, '
        f'"original_width": {sample.original_width}, "original_height": {sample.original_height}'
    )


def _json_text(column: Column, value: Any) -> str:
    if column.type is ColumnType.JSON:
        return f"[{', '.join(value)}]" if column.ragged else str(value)
    if column.type is ColumnType.FLOAT and any(map(math.isnan, column.flatten(value))):  # JSON has no NaN.
        value = column.unflatten([None if math.isnan(number) else number for number in column.flatten(value)])
    return _to_json(value)


def _members(data: bytes) -> dict[str, bytes]:
    members = tar_index.members(io.BytesIO(data + tar.END), "the record")
    return {member.name: data[member.offset : member.offset + member.size] for member in members}


def _value_of(column: Column, members: dict[str, bytes], fields: dict[str, Any]) -> Any:
    if column.type is ColumnType.ARRAY:
        return npy.value_in(column, members[column.extension])
    if column.is_file:
        return members.get(column.extension)
    if _is_cls(column):
        return int(members["cls"])
    value = fields[column.group][column.member] if column.group else fields[column.name]
    if column.type is ColumnType.JSON and column.ragged:
        # As compact as it was written: the index may have a hash of the text.
        return [json.dumps(item, separators=(",", ":"), ensure_ascii=False) for item in value]
    if column.type is ColumnType.FLOAT:
        return column.unflatten([math.nan if number is None else number for number in column.flatten(value)])
    return json.dumps(value) if column.type is ColumnType.JSON else value
