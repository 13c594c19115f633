"""Columns as the rows of a Parquet file, with the types and names that Hugging Face datasets have.

A group of columns is a struct of lists. In it a class is `category`, and a box is `bbox`, as xywh.
"""

import json
from typing import Any

from shardwright.dataset import upgrade
from shardwright.dataset.schema import Schema
from shardwright.features import Column, ColumnType, Values

SCHEMA_KEY = b"shardwright"
"""In a file's metadata: our own description of its columns, so that a build can read the file alone."""

# As Arrow and Hugging Face both name them. With 64 bits, a box's width gives back its right edge exactly.
_VALUE_TYPES = {
    ColumnType.BYTES: "binary",
    ColumnType.TEXT: "string",
    ColumnType.JSON: "string",
    ColumnType.CLASS: "int64",
    ColumnType.INTEGER: "int64",
    ColumnType.FLOAT: "float32",
    ColumnType.BOOLEAN: "bool",
    ColumnType.BOX: "float64",
}
_NAMES_IN_GROUPS = {ColumnType.BOX: "bbox", ColumnType.CLASS: "category"}


def field_name(column: Column) -> str:
    """A column's name in the row, or in its group's struct."""
    return _NAMES_IN_GROUPS.get(column.type, column.member) if column.group else column.name


def is_picture(column: Column) -> bool:
    return column.type in (ColumnType.IMAGE, ColumnType.MASK)


def list_depth(column: Column) -> int:
    """How many lists lie around a column's elements."""
    return 0 if column.is_file else column.ragged + len(column.shape)


def arrow_schema(schema: Schema) -> Any:
    import pyarrow

    types: dict[str, Any] = {}
    features: dict[str, Any] = {}
    for column in schema.columns:
        _set(types, column, _arrow_type(column))
        _set(features, column, _hub_feature(column))
        if _is_text_file(column):
            types[_bytes_name(column)] = pyarrow.binary()
            features[_bytes_name(column)] = {"dtype": "binary", "_type": "Value"}
    fields = {name: pyarrow.struct(kind) if isinstance(kind, dict) else kind for name, kind in types.items()}
    metadata = {
        b"huggingface": json.dumps({"info": {"features": features}}),
        SCHEMA_KEY: json.dumps({"schema": schema.to_json(), "classes": schema.classes}),
    }
    return pyarrow.schema(fields, metadata)


def stored_schema(description: bytes) -> Schema:
    """From what a file has under `SCHEMA_KEY`."""
    document = json.loads(description)
    return Schema.from_json(upgrade.schema(document["schema"], document["classes"]))


def row_of(values: Values, schema: Schema) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for column in schema.columns:
        value = values[column.name]
        if value is not None and is_picture(column):
            value = {"bytes": value, "path": None}
        elif value is not None and _is_text_file(column):
            text = value.decode(errors="replace")
            row[_bytes_name(column)] = None if text.encode() == value else value
            value = text
        elif column.type is ColumnType.BOX:
            value = column.unflatten(_with_far_corners(column.flatten(value), sign=-1))
        _set(row, column, value)
    return row


def values_of(row: dict[str, Any], schema: Schema) -> Values:
    """The reverse of `row_of`."""
    values = {}
    for column in schema.columns:
        value = (row[column.group] if column.group else row)[field_name(column)]
        if value is not None and is_picture(column):
            value = value["bytes"]
        elif value is not None and _is_text_file(column):
            value = row[_bytes_name(column)] or value.encode()
        elif column.type is ColumnType.BOX:
            value = column.unflatten(_with_far_corners(column.flatten(value), sign=1))
        values[column.name] = value
    return values


def _set(row: dict[str, Any], column: Column, value: Any) -> None:
    struct = row.setdefault(column.group, {}) if column.group else row
    struct[field_name(column)] = value


def _is_text_file(column: Column) -> bool:
    return column.is_file and column.type is ColumnType.TEXT


def _bytes_name(text_file: Column) -> str:
    """A string must be UTF-8. This column has the bytes of a text file that is not, and is null otherwise."""
    return f"{text_file.name}_not_utf8"


def _with_far_corners(flat_boxes: list[float], sign: int) -> list[float]:
    """From xywh to xyxy with the sign 1, and back with -1."""
    numbers: list[float] = []
    for start in range(0, len(flat_boxes), 4):
        left, top, third, fourth = flat_boxes[start : start + 4]
        numbers += left, top, third + sign * left, fourth + sign * top
    return numbers


def _arrow_type(column: Column) -> Any:
    import pyarrow

    if is_picture(column):
        return pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
    arrow_type = pyarrow.type_for_alias(_VALUE_TYPES[column.type])
    for _ in range(list_depth(column)):
        arrow_type = pyarrow.list_(arrow_type)
    return arrow_type


def _hub_feature(column: Column) -> dict[str, Any]:
    if is_picture(column):
        return {"_type": "Image"}
    feature: dict[str, Any] = {"dtype": _VALUE_TYPES[column.type], "_type": "Value"}
    if column.type is ColumnType.CLASS and column.classes:
        feature = {"names": list(column.classes), "_type": "ClassLabel"}
    for _ in range(list_depth(column)):
        feature = {"feature": feature, "_type": "Sequence"}  # Releases before 4 cannot load a "List".
    return feature
