"""Columns as the rows of a Parquet file, with the types and names that Hugging Face datasets have.

A group of columns is a struct of lists. In it a class is `category`, and a box is `bbox`, as xywh.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardwright.dataset import upgrade
from shardwright.dataset.schema import Schema
from shardwright.features import Column, ColumnType, Values

SCHEMA_KEY = b"shardwright"
"""In a file's metadata: our own description of its columns, so that a build can read the file alone."""

# On an array's field. Its numbers never become Python's, which is slow and changes the bits of some NaNs.
_ARRAY_MARK = {SCHEMA_KEY: b"array"}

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
_ANY_SIZE = -1


def field_name(column: Column) -> str:
    """A column's name in the row, or in its group's struct."""
    return _NAMES_IN_GROUPS.get(column.type, column.member) if column.group else column.name


def is_picture(column: Column) -> bool:
    return column.type in (ColumnType.IMAGE, ColumnType.MASK)


def list_depth(column: Column) -> int:
    """How many lists lie around a column's elements."""
    if column.is_file and column.type is not ColumnType.ARRAY:
        return 0
    return column.ragged + len(column.shape)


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
    marks = {column.name: _ARRAY_MARK for column in schema.array_columns}
    fields = [
        pyarrow.field(
            name, pyarrow.struct(kind) if isinstance(kind, dict) else kind, metadata=marks.get(name)
        )
        for name, kind in types.items()
    ]
    metadata = {
        b"huggingface": json.dumps({"info": {"features": features}}),
        SCHEMA_KEY: json.dumps({"schema": schema.to_json(), "classes": schema.classes}),
    }
    return pyarrow.schema(fields, metadata)


def stored_schema(description: bytes) -> Schema:
    """From what a file has under `SCHEMA_KEY`."""
    document = json.loads(description)
    return Schema.from_json(upgrade.schema(document["schema"], document["classes"]))


def table_of(records: Sequence[Values], schema: Schema, table_schema: Any) -> Any:
    """`table_schema` is what `arrow_schema` gave."""
    import pyarrow

    rows = [_row_of(values, schema) for values in records]
    arrays = {column.name: column for column in schema.array_columns}
    columns = []
    for field in table_schema:
        cells: list[Any] = [row.get(field.name) for row in rows]
        is_array = field.name in arrays
        columns.append(_as_lists(arrays[field.name], cells) if is_array else pyarrow.array(cells, field.type))
    return pyarrow.Table.from_arrays(columns, schema=table_schema)


def rows_of(table: Any) -> list[dict[str, Any]]:
    """What `values_of` takes. Raises ValueError where an array has a gap."""
    columns = [
        _as_bytes(column) if field.metadata == _ARRAY_MARK else column.to_pylist()
        for field, column in zip(table.schema, table.columns)
    ]
    return [dict(zip(table.column_names, cells)) for cells in zip(*columns)]


def _as_lists(column: Column, values: list[bytes]) -> Any:
    import pyarrow

    lists = pyarrow.array(np.frombuffer(b"".join(values), column.stored_dtype))
    for size in reversed(column.shape):
        lists = pyarrow.FixedSizeListArray.from_arrays(lists, size)
    return lists


def _as_bytes(column: Any) -> list[bytes]:
    """The reverse of `_as_lists`."""
    import pyarrow

    elements = column.combine_chunks()
    while pyarrow.types.is_fixed_size_list(elements.type) and not elements.null_count:
        elements = elements.flatten()
    if elements.null_count:
        raise ValueError("an array has a gap")
    return [row.tobytes() for row in elements.to_numpy(zero_copy_only=False).reshape(len(column), -1)]


def _row_of(values: Values, schema: Schema) -> dict[str, Any]:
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
    """The reverse of `table_of`, for one of `rows_of`."""
    values = {}
    for column in schema.columns:
        value = (row[column.group] if column.group else row)[field_name(column)]
        if value is not None and is_picture(column):
            value = value["bytes"]
        elif value is not None and _is_text_file(column):
            value = row[_bytes_name(column)] or value.encode()
        elif column.type is ColumnType.BOX:
            value = column.unflatten(_with_far_corners(column.flatten(value), sign=1))
        values[column.name] = column.checked(value)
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


def _value_type(column: Column) -> str:
    return column.dtype or _VALUE_TYPES[column.type]


def _list_sizes(column: Column) -> Sequence[int | None]:
    """From the innermost list outwards. Only an array's are fixed."""
    return column.shape[::-1] if column.type is ColumnType.ARRAY else [_ANY_SIZE] * list_depth(column)


def _arrow_type(column: Column) -> Any:
    import pyarrow

    if is_picture(column):
        return pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
    arrow_type = pyarrow.type_for_alias(_value_type(column))
    for size in _list_sizes(column):
        arrow_type = pyarrow.list_(arrow_type, size)
    return arrow_type


def _hub_feature(column: Column) -> dict[str, Any]:
    if is_picture(column):
        return {"_type": "Image"}
    feature: dict[str, Any] = {"dtype": _value_type(column), "_type": "Value"}
    if column.type is ColumnType.CLASS and column.classes:
        feature = {"names": list(column.classes), "_type": "ClassLabel"}
    for size in _list_sizes(column):
        feature = {"feature": feature, "_type": "Sequence"}  # Releases before 4 cannot load a "List".
        if size != _ANY_SIZE:
            feature["length"] = size
    return feature
