"""`companions`: files that travel with an image, such as `001.txt` beside `001.jpg`.

A sample's value is a tuple of `Companion`s. Each extension in the dataset gets a column.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from shardwright.features.base import Feature
from shardwright.features.column import Column, ColumnType, Values
from shardwright.storage import Blob

EXTENSION = re.compile(r"(?!(cls|json|jpg|png)$)[a-z0-9][a-z0-9_.-]{0,29}")
"""A companion's extension: it fits a tar header beside any key, and is none of the sample's own."""

_TEXT = frozenset({"txt", "json", "jsonl", "xml", "csv", "tsv", "yaml", "yml", "md", "html", "caption"})
_TAKEN_NAMES = ("image", "label", "id", "meta")


class Companion(NamedTuple):
    extension: str
    blob: Blob

    @property
    def ending(self) -> str:
        """`png` of `depth.png`."""
        return self.extension.rpartition(".")[2]

    @property
    def is_text(self) -> bool:
        return self.ending in _TEXT

    @property
    def names(self) -> tuple[str, ...]:
        """Those by which a flag may mean it: `depth.png`, `depth_png` and `depth`."""
        return self.extension, _column_for(self.extension).name, self.extension.rpartition(".")[0]


@dataclass(frozen=True)
class Companions(Feature):
    name = "companions"
    rank = 91
    supervised = False

    extensions: tuple[str, ...]  # Sorted.

    @staticmethod
    def parse(raw: dict[str, Blob], where: str = "") -> tuple[Companion, ...]:
        """`raw` has each file by its extension."""
        return tuple(Companion(extension, blob) for extension, blob in sorted(raw.items()))

    @staticmethod
    def tally(value: Sequence[Companion]) -> Iterable[str]:
        return (companion.extension for companion in value)

    @staticmethod
    def blobs(value: Sequence[Companion]) -> list[Blob]:
        return [companion.blob for companion in value]

    @classmethod
    def for_dataset(
        cls,
        tallied: Collection[str],
        given_classes: Sequence[str] | None,
        traits: Collection[Any],
        settings: Mapping[str, Any],
    ) -> Self:
        return cls(tuple(sorted(tallied)))

    def columns(self) -> list[Column]:
        return self._columns

    def encode(self, value: Sequence[Companion] | None, contents: Sequence[bytes]) -> Values:
        files = {companion.extension: data for companion, data in zip(value or (), contents)}
        return {column.name: files.get(column.extension) for column in self._columns}

    def decode(self, stored: Values) -> dict[str, bytes] | None:
        """The bytes of each file, by its extension."""
        files = {column.extension: stored[column.name] for column in self._columns}
        return {extension: data for extension, data in files.items() if data is not None} or None

    def to_fields(self, stored: Values) -> dict[str, Any]:
        fields = {}
        for column in self._columns:
            data = stored[column.name] or b""
            fields[column.name] = data.decode(errors="replace") if column.type is ColumnType.TEXT else data
        return fields

    @cached_property
    def _columns(self) -> list[Column]:
        return [_column_for(extension) for extension in self.extensions]


def _column_for(extension: str) -> Column:
    name = re.sub(r"[.-]", "_", extension)
    if name in _TAKEN_NAMES:
        name = f"{name}_file"
    is_text = extension.rpartition(".")[2] == "txt"
    return Column(name, ColumnType.TEXT if is_text else ColumnType.BYTES, extension=extension)
