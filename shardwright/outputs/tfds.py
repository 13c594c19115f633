"""The base of the outputs that TFDS reads. They hold `tf.train.Example`s, and share their metadata."""

import shlex
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from shardwright import storage
from shardwright.dataset.index import IndexRow
from shardwright.dataset.manifest import Manifest, Shard
from shardwright.dataset.sample import Sample
from shardwright.dataset.schema import IMAGE, Schema
from shardwright.errors import DataError
from shardwright.features import Column, ColumnType, Values
from shardwright.outputs import output_named
from shardwright.outputs.base import Output, Record, array_columns_of, python_literal
from shardwright.outputs.wire import example, tfds_metadata
from shardwright.outputs.wire.example import ListType, ValueList
from shardwright.text import plain

_NUMBER_LISTS = {
    ColumnType.CLASS: ListType.INT64,
    ColumnType.INTEGER: ListType.INT64,
    ColumnType.BOOLEAN: ListType.INT64,
    ColumnType.FLOAT: ListType.FLOAT,
    ColumnType.BOX: ListType.FLOAT,
}


class EncodedExample(NamedTuple):
    data: bytes
    image_offset: int


class TfdsOutput(Output):
    visible_after = (tfds_metadata.DATASET_INFO,)

    tfds_format: ClassVar[str]
    """TFDS's name for the format."""

    @abstractmethod
    def example_in(self, data: bytes) -> bytes:
        """The Example in a fetched record. Damage is a `ValueError` that completes "The sample ..."."""

    def examples_size(self, shard: Shard) -> int:
        """The bytes that TFDS shows for a shard."""
        return shard.files[self.name].bytes

    def shard_path(self, dataset_name: str, split: str, number: int, count: int) -> str:
        digits = max(5, len(str(count)))
        return f"{dataset_name}-{split}.{self.tfds_format}-{number:0{digits}d}-of-{count:0{digits}d}"

    def is_shard_path(self, path: str) -> bool:
        return f".{self.tfds_format}" in path

    def decode(self, data: bytes, schema: Schema) -> Values:
        return decode_example(self.example_in(data), schema)

    def size_bound(self, sample: Sample) -> int:
        as_varints = filter(_is_array_of_int64s, array_columns_of(sample))  # Four bytes may become five.
        return super().size_bound(sample) + sum(column.num_elements for column in as_varints)

    def record_faults(self, data: bytes, row: IndexRow, split: str, schema: Schema) -> Iterator[str]:
        for column in schema.box_columns:
            lists = example.parse(self.example_in(data))
            name = tfds_metadata.bbox_name(column)
            expected = _box_fractions(lists[column.name], row.width, row.height)
            stored = lists.get(name, [])
            if len(stored) != len(expected) or not np.allclose(stored, expected, rtol=0, atol=1e-6):
                yield f"has other boxes in {name} than in {column.name}"

    def load_libraries(self) -> None:
        tfds_metadata.load_library()

    def metadata_files(self, dataset: Manifest) -> dict[str, bytes]:
        outputs = _tfds_outputs(dataset)
        if self.name != outputs[0].name:
            return {}
        split_bytes = {
            split: sum(map(self.examples_size, shards)) for split, shards in dataset.shards.items()
        }
        return tfds_metadata.make_files(dataset, [output.tfds_format for output in outputs], split_bytes)

    def metadata_checks(self, dataset: Manifest) -> dict[str, Callable[[bytes], Iterator[str]]]:
        return tfds_metadata.checks(dataset)

    def warnings(self, dataset: Manifest) -> list[str]:
        if self.name != _tfds_outputs(dataset)[0].name or not tfds_metadata.is_built_in(dataset.name):
            return []
        return [
            f"TFDS has a dataset of its own named {dataset.name!r}, which tfds.load would download instead; "
            "load this one with tfds.builder_from_directory, or give another --name"
        ]


def builder_code(folder: str, dataset: Manifest, call: str) -> list[str]:
    """Lines of Python that make the dataset's builder and `call` a method of it."""
    first_steps = []
    if storage.is_url(folder) and not folder.startswith("gs://"):
        copy = f"{dataset.name}/{dataset.version}"
        advice = f"Copy the dataset to {copy} first"
        if folder.startswith("s3://"):
            advice += f": aws s3 sync {shlex.quote(folder)} {copy}"
        first_steps = [f"# TFDS reads only disks and gs://. {plain(advice)}"]
        folder = copy
    # `tfds.load` would ignore these files if the name were one of TFDS's own. This form never does.
    load = f"ds = tfds.builder_from_directory({python_literal(folder)}).{call}"
    return [*first_steps, "import tensorflow_datasets as tfds", load]


def value_lists(values: Values, schema: Schema) -> dict[str, ValueList]:
    """All of an Example that `TfdsOutput.decode` reads."""
    return {
        column.tfds_name or column.name: _to_list(column, values[column.name]) for column in schema.columns
    }


def encode_example(record: Record, schema: Schema) -> EncodedExample:
    lists = value_lists(record.values, schema)
    for column in schema.box_columns:
        boxes = column.flatten(record.values[column.name])
        fractions = _box_fractions(boxes, record.sample.width, record.sample.height)
        lists[tfds_metadata.bbox_name(column)] = ValueList(ListType.FLOAT, fractions)
    data, image_end = example.encode_and_locate(lists, IMAGE)
    return EncodedExample(data, image_end - len(record.values[IMAGE]))


def decode_example(message: bytes, schema: Schema) -> Values:
    try:
        lists = example.parse(message)
        return {
            column.name: _from_list(column, lists[column.tfds_name or column.name])
            for column in schema.columns
        }
    except (DataError, KeyError, ValueError, AttributeError, OverflowError) as error:
        raise ValueError("does not parse") from error


def _tfds_outputs(dataset: Manifest) -> list[TfdsOutput]:
    """The first writes the metadata for all."""
    return [output for output in map(output_named, dataset.formats) if isinstance(output, TfdsOutput)]


def _box_fractions(flat_xyxy: list[Any], width: int, height: int) -> list[float]:
    """As a BBoxFeature has them: top, left, bottom and right, each from 0 to 1."""
    fractions: list[float] = []
    for start in range(0, len(flat_xyxy), 4):
        left, top, right, bottom = flat_xyxy[start : start + 4]
        fractions += top / height, left / width, bottom / height, right / width
    return [0.0 if number < 0 else 1.0 if number > 1 else number for number in fractions]


def _is_array_of_int64s(column: Column) -> bool:
    return column.type is ColumnType.ARRAY and tfds_metadata.array_encoding(column) == "none"


def _to_list(column: Column, value: Any) -> ValueList:
    if _is_array_of_int64s(column):
        return ValueList(ListType.INT64, column.as_array(value).ravel().tolist())
    if column.is_file:
        return ValueList(ListType.BYTES, [value or b""])  # TFDS needs every feature in every record.
    elements = column.flatten(value)
    if column.holds_str:
        return ValueList(ListType.BYTES, list(map(str.encode, elements)))
    if column.type is ColumnType.BOOLEAN:
        elements = list(map(int, elements))
    return ValueList(_NUMBER_LISTS.get(column.type, ListType.BYTES), elements)


def _from_list(column: Column, elements: list[Any]) -> Any:
    if _is_array_of_int64s(column):
        return column.checked(np.array(elements, column.stored_dtype).tobytes())
    if column.holds_str:
        elements = [data.decode() for data in elements]
    if column.type is ColumnType.BOOLEAN:
        elements = list(map(bool, elements))
    value = column.unflatten(elements)
    return column.checked(None if column.is_file and not value else value)
