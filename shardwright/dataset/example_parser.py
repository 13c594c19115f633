"""`tf.train.Example` read by protobuf itself, with no TensorFlow."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from shardwright.errors import DataError

Features = dict[str, list[bytes] | list[int] | list[float]]


@functools.cache
def _example_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    kinds = {"Bytes": field.TYPE_BYTES, "Floats": field.TYPE_FLOAT, "Integers": field.TYPE_INT64}
    for number, (name, kind) in enumerate(kinds.items(), 1):
        file.message_type.add(name=name).field.add(name="value", number=1, label=many, type=kind)
        feature.field.add(name=name.lower(), number=number, label=one, type_name=f".{name}", oneof_index=0)
    # On the wire a map is a list of entries. Read as one, it keeps the file's order.
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, label=one, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, label=one, type_name=".Feature")
    file.message_type.add(name="Features").field.add(name="entries", number=1, label=many, type_name=".Entry")
    file.message_type.add(name="Example").field.add(
        name="features", number=1, label=one, type_name=".Features"
    )
    pool = descriptor_pool.DescriptorPool()  # A pool of its own cannot clash with TensorFlow's.
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def parse(data: bytes) -> Features:
    """Each feature's values, by its name."""
    try:
        example = _example_class().FromString(data)
    except (message.DecodeError, UnicodeDecodeError) as error:
        raise DataError("the record is not a tf.train.Example, or is damaged") from error
    features: Features = {}
    for entry in example.features.entries:
        feature = entry.value
        kind = feature.WhichOneof("kind")
        features[entry.key] = getattr(feature, kind).value[:] if kind else []
    return features
