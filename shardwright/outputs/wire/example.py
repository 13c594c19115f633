"""`tf.train.Example`, written and read by protobuf itself, with no TensorFlow."""

import functools
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from shardwright.errors import DataError

ExampleValues = dict[str, list[bytes] | list[int] | list[float]]
"""Each feature's values, by its name."""


class ListType(StrEnum):
    """An Example's three kinds of list, in the order of their field numbers."""

    BYTES = "bytes_list"
    FLOAT = "float_list"
    INT64 = "int64_list"


class ValueList(NamedTuple):
    type: ListType
    values: Sequence[bytes] | Sequence[int] | Sequence[float]


@functools.cache
def _example_class() -> Any:
    # Imported here, since protobuf would delay the first batch of every reader.
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")

    feature = file.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    element_types = (field.TYPE_BYTES, field.TYPE_FLOAT, field.TYPE_INT64)
    for number, (kind, element_type) in enumerate(zip(ListType, element_types), 1):
        value_list = file.message_type.add(name=kind.name)
        value_list.field.add(name="value", number=1, label=many, type=element_type)
        feature.field.add(name=kind.value, number=number, label=one, type_name=f".{kind.name}", oneof_index=0)

    # On the wire a map is a list of entries. Declared as that list, it keeps its order, which a map does not.
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, label=one, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, label=one, type_name=".Feature")
    features = file.message_type.add(name="Features")
    features.field.add(name="entries", number=1, label=many, type_name=".Entry")
    example = file.message_type.add(name="Example")
    example.field.add(name="features", number=1, label=one, type_name=".Features")

    pool = descriptor_pool.DescriptorPool()  # A pool of its own cannot clash with TensorFlow's.
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def _message(lists: Mapping[str, ValueList]) -> Any:
    example = _example_class()()
    example.features.SetInParent()
    for name in sorted(lists):
        kind, values = lists[name]
        value_list = getattr(example.features.entries.add(key=name).value, kind)
        if values:
            value_list.value.extend(values)
        else:
            value_list.SetInParent()  # An empty list still says of which kind it is.
    return example


def encode(lists: Mapping[str, ValueList]) -> bytes:
    """An Example with its features sorted by name, so that equal values give equal bytes."""
    return _message(lists).SerializeToString()


def encode_and_locate(lists: Mapping[str, ValueList], name: str) -> tuple[bytes, int]:
    """`encode`, and the offset at which the last value of the feature `name` ends."""
    example = _message(lists)
    data = example.SerializeToString()
    del example.features.entries[: sorted(lists).index(name) + 1]
    return data, len(data) - example.features.ByteSize()


def parse(data: bytes) -> ExampleValues:
    from google.protobuf.message import DecodeError

    try:
        example = _example_class().FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise DataError("the record is not a tf.train.Example, or is damaged") from error
    values: ExampleValues = {}
    for entry in example.features.entries:
        kind = entry.value.WhichOneof("kind")
        values[entry.key] = list(getattr(entry.value, kind).value) if kind else []
    return values
