"""Checks on what the verbs are given."""

import operator
from typing import Any

from shardwright.errors import UsageError


def integer(name: str, value: Any, least: int | None = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or (least is not None and value < least):
        bound = "" if least is None else f" of at least {least}"
        raise UsageError(f"{name} must be a whole number{bound}, not {value!r}.")
    return operator.index(value)


def optional(name: str, value: Any, least: int = 1) -> int | None:
    return None if value is None else integer(name, value, least)


def size(name: str, value: Any) -> int | tuple[int, int]:
    if not isinstance(value, (tuple, list)):
        return integer(name, value)
    if len(value) != 2:
        raise UsageError(f"{name} must be one number or (height, width), not {value!r}.")
    return integer(name, value[0]), integer(name, value[1])
