"""`captions`: several texts that describe an image. A sample's value is a tuple of them, in order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.features.base import Feature
from shardwright.features.column import Column, ColumnType, Values
from shardwright.features.scalars import scalar
from shardwright.text import printable


@dataclass(frozen=True)
class Captions(Feature):
    name = "captions"
    rank = 60
    has_one_right_value = False
    empty_may_be_missing = True

    @staticmethod
    def parse(raw: Iterable[Any], where: str) -> tuple[str, ...]:
        """`raw` has one item for each caption. Empty ones are left out."""
        texts = (scalar(item, "caption") for item in raw)
        return tuple(printable(text) for text in texts if text is not None)

    @staticmethod
    def merge(values: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
        return tuple(text for value in values for text in value)

    @staticmethod
    def tally(value: tuple[str, ...]) -> Iterable[str]:
        return ("captioned",) if value else ()

    @staticmethod
    def caption(value: tuple[str, ...]) -> str:
        return " | ".join(value)

    @staticmethod
    def measures(value: tuple[str, ...]) -> Iterable[tuple[str, float]]:
        return [
            ("Captions an image", len(value)),
            *(("Words a caption", len(text.split())) for text in value),
        ]

    def columns(self) -> list[Column]:
        return [Column(self.name, ColumnType.TEXT, ragged=True)]

    def encode(self, value: tuple[str, ...] | None, contents: Sequence[bytes]) -> Values:
        return {self.name: list(value or ())}

    def decode(self, stored: Values) -> tuple[str, ...]:
        return tuple(stored[self.name])
