"""`target`: numbers to predict, such as an age. A sample's value is a dict of them, by name."""

import bisect
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from shardwright.errors import BadRow, DataError
from shardwright.features.base import Feature
from shardwright.features.column import Column, ColumnType, Values
from shardwright.text import shorten, trim

NO_NUMBER = ("", "na", "nan", "n/a", "null", "none")
"""How tables spell a number that is missing, in lower case."""

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_WITH_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]{1,4})?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_LARGEST = float(np.finfo(np.float32).max)
_MOST_STRATA = 10
_LEAST_IN_A_STRATUM = 20


class TargetTally(NamedTuple):
    names: tuple[str, ...]
    first: float  # The first number, rounded so that a dataset has few different ones.


@dataclass(frozen=True)
class Target(Feature):
    name = "target"
    rank = 30

    names: tuple[str, ...]

    @staticmethod
    def parse(raw: Mapping[str, Any], where: str) -> dict[str, float] | None:
        """`raw` has each field's value by its name. Either all are empty, or all are numbers."""
        numbers = {name: _number(name, value, where) for name, value in raw.items()}
        present = {name: number for name, number in numbers.items() if number is not None}
        if present and len(present) < len(numbers):
            raise BadRow(f"has no number in {shorten(min(numbers.keys() - present.keys()))!r}")
        return present or None

    @staticmethod
    def unmoved_fields(value: dict[str, float]) -> Mapping[str, Any]:
        return value

    @staticmethod
    def tally(value: dict[str, float]) -> Iterable[TargetTally]:
        return [TargetTally(tuple(value), _rounded_first(value))]

    @staticmethod
    def caption(value: dict[str, float]) -> str:
        return ", ".join(f"{name} {number:.8g}" for name, number in value.items())

    @staticmethod
    def measures(value: dict[str, float]) -> Iterable[tuple[str, float]]:
        return value.items()

    @classmethod
    def stratifier(cls, counts: Mapping[TargetTally, int]) -> Callable[[dict[str, float]], str]:
        """The strata are ranges of the first number, each with about as many samples."""
        tallies = sorted(counts, key=lambda tally: tally.first)
        at_most = list(itertools.accumulate(counts[tally] for tally in tallies))
        total = sum(counts.values())
        strata = min(_MOST_STRATA, total // _LEAST_IN_A_STRATUM)
        upper_edges = [
            tallies[bisect.bisect_left(at_most, total * n / strata)].first for n in range(1, strata)
        ]
        return lambda value: str(bisect.bisect_left(upper_edges, _rounded_first(value)))

    @classmethod
    def for_dataset(
        cls,
        tallied: Collection[TargetTally],
        given_classes: Sequence[str] | None,
        traits: Collection[Any],
        settings: Mapping[str, Any],
    ) -> Self:
        first, *others = sorted({tally.names for tally in tallied})
        if others:
            raise DataError(
                f"some samples have the targets {', '.join(first)}, and others {', '.join(others[0])}. "
                "Give the fields the same names in every file."
            )
        return cls(first)

    def columns(self) -> list[Column]:
        return [Column(self.name, ColumnType.FLOAT, shape=(len(self.names),))]

    def encode(self, value: dict[str, float] | None, contents: Sequence[bytes]) -> Values:
        return {self.name: [math.nan if value is None else value[name] for name in self.names]}

    def decode(self, stored: Values) -> dict[str, float] | None:
        if any(map(math.isnan, stored[self.name])):
            return None
        return {name: _as_float32(number) for name, number in zip(self.names, stored[self.name], strict=True)}

    def to_fields(self, stored: Values) -> dict[str, Any]:
        return {self.name: np.array(stored[self.name], np.float32)}


def _number(name: str, value: Any, where: str) -> float | None:
    if isinstance(value, str):
        value = _number_in_text(name, trim(value), where)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if not isinstance(value, int | float) or abs(value) > _LARGEST:
        raise BadRow(f"has {shorten(repr(value))} in {shorten(name)!r}, where a number of 32 bits should be")
    return _as_float32(value)


def _number_in_text(name: str, text: str, where: str) -> float | str | None:
    """Text that is no number comes back as it is."""
    if _MAYBE_THOUSANDS.fullmatch(text):
        raise DataError(
            f"{where} has {text} in {shorten(name)!r}, which may be {text.replace(',', '.')} or "
            f"{text.replace(',', '')}. Save the numbers with a decimal point, and no comma between thousands."
        )
    if _NUMBER.fullmatch(text) or _WITH_DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    return None if text.lower() in NO_NUMBER else text


def _as_float32(number: float) -> float:
    """The shortest decimal that has the same 32 bits, so that JSON and binary outputs hold one number."""
    return float(str(np.float32(number)))


def _rounded_first(value: dict[str, float]) -> float:
    return float(f"{next(iter(value.values())):.4g}")
