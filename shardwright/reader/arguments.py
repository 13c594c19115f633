"""Checks on the arguments of a loader's verbs. `name` is what an error calls the argument."""

import contextlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardwright.common.sizes import bytes_in
from shardwright.errors import UsageError
from shardwright.geometry import ShapeHW


def integer(name: str, value: Any, least: int | None = 1) -> int:
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_integer or (least is not None and value < least):
        bound = "" if least is None else f" of at least {least}"
        raise UsageError(f"{name} must be a whole number{bound}, not {value!r}.")
    return operator.index(value)


def optional_integer(name: str, value: Any, least: int = 1) -> int | None:
    return None if value is None else integer(name, value, least)


def size_in_bytes(name: str, value: Any) -> int:
    with contextlib.suppress(ValueError):
        if (count := bytes_in(str(value))) > 0:
            return count
    raise UsageError(f'{name} must be a number of bytes, or a size such as "8GB", not {value!r}.')


def side_or_shape(name: str, value: Any) -> int | ShapeHW:
    if not isinstance(value, (tuple, list)):
        return integer(name, value)
    if len(value) != 2:
        raise UsageError(f"{name} must be one number or (height, width), not {value!r}.")
    height, width = value
    return integer(name, height), integer(name, width)


def shape(name: str, value: Any) -> ShapeHW:
    """One number is the side of a square."""
    size = side_or_shape(name, value)
    return (size, size) if isinstance(size, int) else size


def shapes(name: str, value: Any) -> tuple[ShapeHW, ...]:
    """One or more of (height, width), each once."""
    try:
        found = [(integer(name, height), integer(name, width)) for height, width in value]
    except (TypeError, ValueError):
        found = []
    if not found:
        raise UsageError(
            f"{name} must be a list of (height, width), such as [(256, 256), (224, 288)], not {value!r}."
        )
    return tuple(dict.fromkeys(found))


def one_of(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        *others, last = (f'"{choice}"' for choice in choices)
        raise UsageError(f"{name} must be {', '.join(others)} or {last}, not {value!r}.")


def numbers(value: Any) -> tuple[float, ...]:
    """One finite number or several; empty for anything else."""
    try:
        array = np.asarray(value, float).ravel()
    except (TypeError, ValueError):
        return ()
    return tuple(array.tolist()) if np.isfinite(array).all() else ()


def interval(name: str, value: Any) -> tuple[float, float]:
    bounds = numbers(value)
    if len(bounds) != 2 or not 0 < bounds[0] <= bounds[1]:
        raise UsageError(f"{name} must be (least, most), both above 0, not {value!r}.")
    least, most = bounds
    return least, most
