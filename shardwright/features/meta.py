"""`meta`: a source's further fields, carried along unchanged. A sample's value is a JSON object's text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.features.base import Feature
from shardwright.features.column import Column, ColumnType, Values

_CANONICAL = json.JSONEncoder(ensure_ascii=False, allow_nan=False, sort_keys=True, separators=(",", ":"))
_EMPTY = "{}"


def as_strict_json(fields: dict[str, Any]) -> dict[str, Any]:
    """A user's fields, with NumPy's values as Python's, and null for NaN and the infinities."""
    return json.loads(json.dumps(fields, default=_as_json), parse_constant=lambda _: None)


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"meta holds what JSON can, and not {type(value).__name__}")


class MetaDict(dict[str, Any]):
    """Further fields as the reader gives them. Their names vary, so a batch keeps each whole."""


@dataclass(frozen=True)
class Meta(Feature):
    name = "meta"
    rank = 90
    supervised = False

    @staticmethod
    def parse(raw: dict[str, Any], where: str = "") -> str:
        """One spelling for equal fields, and "" for none."""
        if not raw:
            return ""
        text = _CANONICAL.encode(raw)
        # Half a surrogate pair cannot be UTF-8. Escaped, it is the JSON that it came from.
        return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()

    def columns(self) -> list[Column]:
        return [Column(self.name, ColumnType.JSON)]

    def encode(self, value: str | None, contents: Sequence[bytes]) -> Values:
        return {self.name: value or _EMPTY}

    def decode(self, stored: Values) -> str | None:
        return None if stored[self.name] == _EMPTY else stored[self.name]

    def to_fields(self, stored: Values) -> dict[str, Any]:
        return {self.name: MetaDict(json.loads(stored[self.name]))}
