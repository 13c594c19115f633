"""JSON read within the stated limits."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.errors import BadRow
from shardwright.limits import MAX_NESTING, MAX_ROW_BYTES
from shardwright.sources.files import text
from shardwright.text import shorten

TOO_LARGE = f"is larger than the limit of {MAX_ROW_BYTES >> 20} MiB"
TOO_DEEP = f"is nested deeper than the limit of {MAX_NESTING} levels"

_BYTES_AT_ONCE = 32 << 20


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for name, value in pairs:
            if fields[name] != value:
                raise BadRow(f"gives the field {shorten(name)!r} two values")
    return fields


def finite(value: Any) -> float | None:
    """Strict JSON has no NaN and no infinity. pandas writes NaN for an empty cell."""
    number = float(value)
    return number if math.isfinite(number) else None


_DECODER = json.JSONDecoder(
    object_pairs_hook=_refuse_repeats, parse_float=finite, parse_constant=finite, strict=False
)


def loads(content: str) -> Any:
    try:
        value = _DECODER.decode(content)
    except RecursionError:
        raise BadRow(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, " if "\n" in content.rstrip() else ""
        fault = f"{error.msg.removesuffix(' at')} at {place}column {error.colno}"
        raise BadRow(f"is not valid JSON: {fault}" if content.strip() else "is empty") from None
    except ValueError:
        raise BadRow("holds a number with thousands of digits") from None
    if content.count("[") + content.count("{") > MAX_NESTING and _depth(value) > MAX_NESTING:
        raise BadRow(TOO_DEEP)
    return value


def _depth(value: Any) -> int:
    depth = 0
    level = [value]
    while nested := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = []
        for item in nested:
            level += item.values() if isinstance(item, dict) else item
    return depth


def load_object(data: bytes, encoding: str, name: str) -> dict[str, Any]:
    """The one object in a file, such as a sidecar. Raises BadRow, or `NotText`."""
    value = loads(text.decode(data, encoding, name))
    if isinstance(value, list) and len(value) == 1:
        [value] = value
    if not isinstance(value, dict):
        raise BadRow("is not a JSON object")
    return value


def load_objects(ranges: Iterable[storage.Range], encoding: str) -> Iterator[dict[str, Any] | BadRow]:
    """Each file's object, or its fault. One that is past the limit is never read."""
    for batch in batches_by_size(ranges, _bytes_to_read, _BYTES_AT_ONCE):
        contents = iter(storage.read_ranges([item for item in batch if _bytes_to_read(item)]))
        for path, _, length in batch:
            try:
                if length > MAX_ROW_BYTES:
                    raise BadRow(TOO_LARGE)
                data = next(contents) if length > 0 else b""
                if data is None or length < 0:
                    raise BadRow("is missing")
                yield load_object(data, encoding, path)
            except BadRow as fault:
                yield fault


def _bytes_to_read(file: storage.Range) -> int:
    _, _, length = file
    return length if 0 < length <= MAX_ROW_BYTES else 0
