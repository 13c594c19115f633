"""The deep check: each sample is parsed from each format, compared with the index, and decoded."""

import hashlib
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import google_crc32c

from shardwright import storage
from shardwright.dataset import index
from shardwright.dataset.index import Index, IndexRow
from shardwright.dataset.manifest import Manifest, Shard
from shardwright.dataset.schema import ID, IMAGE, Schema
from shardwright.errors import BadAnnotation
from shardwright.features import Column, ColumnType, Feature, Values
from shardwright.features.column import NO_CLASS
from shardwright.features.label import Label
from shardwright.images.stored import UNDECODABLE, decode
from shardwright.inspect import parallel
from shardwright.inspect.parallel import OnProgress
from shardwright.inspect.verify_metadata import Fault
from shardwright.outputs import Output, output_named
from shardwright.outputs.base import FetchedRecord, FileFault, RecordLocation


class _SamplesToCheck(NamedTuple):
    split: str
    paths: dict[Output, str]  # Of the shard in each format that can be read.
    listed: Index
    positions: list[int]


def faults(
    folder: str,
    manifest: Manifest,
    shards: Sequence[tuple[str, Shard]],
    unreadable: set[str],
    progress: OnProgress,
) -> Iterator[Fault]:
    """One fault for each shard that has bad samples: the first of them, and how many there are.

    `shards` are those to check, each after its split.
    """

    outputs = [output_named(name) for name in manifest.formats]

    def batches() -> Iterator[_SamplesToCheck]:
        for split, shard in shards:
            listed = index.load(folder, shard)
            paths = {output: shard.files[output.name].path for output in outputs}
            paths = {output: path for output, path in paths.items() if path not in unreadable}
            lengths = listed.rows["image_length"].tolist()
            for positions in parallel.batches(range(len(listed)), lengths.__getitem__):
                yield _SamplesToCheck(split, paths, listed, positions)

    def work(batch: _SamplesToCheck) -> tuple[int, list[Fault]]:
        return len(batch.positions), list(_check(folder, manifest.schema, batch))

    first: dict[str, str] = {}
    counts: Counter[str] = Counter()
    done, total = 0, sum(shard.num_samples for _, shard in shards)
    progress("decoding samples", done, total)
    for count, found in parallel.in_order(work, batches(), folder):
        for path, fault in found:
            first.setdefault(path, fault)
            counts[path] += 1
        done += count
        progress("decoding samples", done, total)
    for path, fault in first.items():
        yield path, fault + (f" (the first of {counts[path]:,} bad samples)" if counts[path] > 1 else "")


def _check(folder: str, schema: Schema, batch: _SamplesToCheck) -> Iterator[Fault]:
    rows = [batch.listed[position] for position in batch.positions]
    stored = {}
    for output, path in batch.paths.items():
        whole_path = storage.join(folder, path)
        stored[output] = output.fetch([RecordLocation.of(whole_path, row, output.name) for row in rows])
    for i, row in enumerate(rows):
        sound: dict[Output, Values] = {}
        problems = {}
        for output in batch.paths:
            try:
                sound[output] = _checked_values(output, stored[output][i], schema, batch.split, row)
            except ValueError as error:
                problems[output] = str(error)
        if problem := _problem_in_common(list(sound.values()), schema, row):
            problems |= dict.fromkeys(sound, problem)
        for output, problem in problems.items():
            yield batch.paths[output], f"holds the sample {row.id!r}, which {problem}"


def _checked_values(
    output: Output, record: FetchedRecord | FileFault, schema: Schema, split: str, row: IndexRow
) -> Values:
    """One record's values. Where they disagree with the index, a `ValueError` completes "The sample ..."."""
    if isinstance(record, FileFault):
        raise ValueError("cannot be read" if record is FileFault.DAMAGED else "is cut off")
    values = output.decode(record.data, schema)
    if values[ID] != row.id:
        raise ValueError(f"calls itself {values[ID]!r}")
    if fault := next(output.record_faults(record.data, row, split, schema), None):
        raise ValueError(fault)
    if (label := values.get(Label.name, NO_CLASS)) != row.label:
        raise ValueError(f"has the label {label}, where the index has {row.label}")
    for column in schema.annotation_columns:
        if not _are_equal(column, values[column.name], row.annotations.get(column.name)):
            raise ValueError(f"has other {column.name} than the index has")
    for feature in schema.spatial:
        _check_summary(feature, values, row)
    image = values[IMAGE] or b""
    if hashlib.sha256(image).digest() != row.sha256 or row.crc32c not in (None, google_crc32c.value(image)):
        raise ValueError("has a damaged image")
    if record.image != image:
        raise ValueError("does not have its image where the index says")
    return values


def _check_summary(feature: Feature, values: Values, row: IndexRow) -> None:
    """The index has only a hash of masks. So they are decoded, and hashed again."""
    try:
        summary = feature.to_index(feature.decode(values), values)
    except (BadAnnotation, LookupError, TypeError) as error:
        raise ValueError(f"has unsound {feature.name} ({error})") from error
    copied = {column.name for column in feature.index_columns}  # These have been compared already.
    listed = {name: value for name, value in row.annotations.items() if name.startswith(f"{feature.name}/")}
    if any(summary.get(name) != listed.get(name) for name in (summary | listed).keys() - copied):
        raise ValueError(f"has other masks in its {feature.name} than the index has")


def _are_equal(column: Column, one: Any, other: Any) -> bool:
    try:
        return bool(column.comparable(one) == column.comparable(other))
    except (ValueError, TypeError, RecursionError, struct.error):  # A value that is not of the column's type.
        return False


def _what_it_holds(column: Column) -> str:
    if column.type is ColumnType.ARRAY:
        return f"numbers in the array {column.name}"
    return "companion files" if column.is_file else "further fields"


def _problem_in_common(records: list[Values], schema: Schema, row: IndexRow) -> str | None:
    """What is wrong with a sample whose records each agree with the index. They share one image."""
    if not records:
        return None
    first = records[0]
    for column in schema.columns:
        if not all(_are_equal(column, first[column.name], other[column.name]) for other in records):
            return f"has other {_what_it_holds(column)} in another format"
    try:
        height, width = decode(first[IMAGE], schema.encoding).shape[:2]
    except UNDECODABLE as error:
        return f"does not decode ({error})"
    for stated_height, stated_width in filter(None, [(row.height, row.width), schema.shape_hw]):
        if (stated_height, stated_width) != (height, width):
            return f"is {width}x{height}, not {stated_width}x{stated_height}"
    return None
