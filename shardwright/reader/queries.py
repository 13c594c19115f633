"""What a query of pandas, DuckDB or pyarrow gives, as the plain values that `select` takes."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from shardwright.errors import UsageError


def plain_values(result: Any, all_ids: Callable[[], np.ndarray]) -> Any:
    """A column, or a table of one column, as an array. A null among booleans is False, as in SQL's WHERE.

    Anything else comes back as it is.
    """
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(result, pandas.DataFrame):
        result = _only([column for _, column in result.items()])
    is_series = pandas is not None and isinstance(result, pandas.Series)
    is_arrow = hasattr(result, "__arrow_c_stream__") or hasattr(result, "__arrow_c_array__")
    if not (is_series or is_arrow or isinstance(result, np.ma.MaskedArray)):
        return result

    import pyarrow

    try:
        is_stream = hasattr(result, "__arrow_c_stream__") and not is_series
        column = pyarrow.chunked_array(result) if is_stream else pyarrow.array(result)
    except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError) as error:
        raise UsageError(f"select() takes a column of one type: {error}") from error
    if pyarrow.types.is_struct(column.type):
        column = _only(column.flatten())
    if pyarrow.types.is_boolean(column.type):
        if is_series:
            _refuse_reordered(result.index, all_ids)
        column = column.fill_null(False)
    elif column.null_count:
        raise UsageError(f"{column.null_count} of the values given to select() are null. Leave them out.")
    return column.to_numpy(zero_copy_only=False)


def _only(columns: list[Any]) -> Any:
    if len(columns) != 1:
        raise UsageError(
            f"select() takes one column, and this table has {len(columns)}. "
            'Give its ids, as in select(ids=rows["id"]), or one column of booleans.'
        )
    return columns[0]


def _refuse_reordered(index: Any, all_ids: Callable[[], np.ndarray]) -> None:
    """pandas matches a mask by its index, and NumPy by its order. After a sort, they choose other samples."""
    in_order = list(range(len(index))) if index.dtype.kind in "iu" else all_ids().tolist()
    given = index.tolist()
    if given != in_order and set(given) == set(in_order):
        way_back = "mask.sort_index()" if index.dtype.kind in "iu" else "mask.loc[loader.ids]"
        raise UsageError(
            "this mask's index is in another order than the samples, as after a sort. To go by the index, "
            f"give select({way_back}). To go by the order, give select(mask.to_numpy())."
        )
