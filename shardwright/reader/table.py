"""A loader's samples as a pyarrow Table."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.dataset.index import SIZES
from shardwright.features.column import NO_CLASS
from shardwright.reader.data.base import LoaderData
from shardwright.text import printable


def table_of(data: LoaderData) -> pa.Table:
    sizes, meta = data.sizes(), data.metas()
    columns = {"id": _column(data.ids().tolist()), **_label_columns(data)}
    columns |= {name: pa.array(sides, mask=sides == 0) for name, sides in zip(SIZES, sizes.T)}
    for field, name in _column_names(meta, columns).items():
        columns[name] = _column(meta[field].tolist())
    return pa.table(columns)


def _label_columns(data: LoaderData) -> dict[str, pa.Array]:
    labels = data.labels()
    names = pa.array(data.classes, pa.string())
    if labels.ndim == 1:
        indexes = pa.array(labels, mask=labels == NO_CLASS)
        has_only_numbers = not data.classes and indexes.null_count < len(indexes)
        return {"label": indexes if has_only_numbers else names.take(indexes)}
    starts = np.concatenate([[0], labels.sum(axis=1).cumsum()])
    lists = pa.ListArray.from_arrays(pa.array(starts, pa.int32()), names.take(labels.nonzero()[1]))
    if data.supervised_field in data.lacking:
        lists = pa.nulls(len(lists), lists.type)
    return {"label": pa.nulls(len(lists), pa.string()), "labels": lists}


def _column_names(fields: Iterable[str], own_names: Iterable[str]) -> dict[str, str]:
    """A name for each field that differs from all others in more than case, since SQL sees no case."""
    taken = {name.lower() for name in own_names} | {""}
    names = {}
    # Those that need no prefix choose first, so that a field called meta_id keeps its name.
    for field in sorted(fields, key=lambda field: (field.lower() in taken, field)):
        name = printable(field)
        while name.lower() in taken:
            name = f"meta_{name}"
        taken.add(name.lower())
        names[field] = name
    return names


def _column(values: list[Any]) -> pa.Array:
    """In Arrow's own type where one holds every value as it is, and else as text."""
    types = set(map(type, values))
    if not {bool, float} <= types:  # Arrow would make True a 1.0, which Python takes for the same.
        try:
            array = pa.array(values)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
        else:
            has_empty_struct = "struct<>" in str(array.type)  # Neither DuckDB nor Parquet takes one.
            if not pa.types.is_nested(array.type) or (not has_empty_struct and array.to_pylist() == values):
                return array
    return pa.array([None if value is None else _as_text(value) for value in values], pa.string())


def _as_text(value: Any) -> str:
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))
