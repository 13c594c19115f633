"""The values of options, from text or from Python's own types, and back to JSON's.

A parser refuses a value by raising one of the errors that `Option.parse` catches, which words the message.
"""

import codecs
import csv
import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from shardwright.common.sizes import bytes_in
from shardwright.dataset import layout
from shardwright.errors import UsageError
from shardwright.features.arrays import is_free_name
from shardwright.features.classes import clean_label
from shardwright.images.extensions import IMAGES
from shardwright.images.recipe import PixelRange
from shardwright.limits import MAX_PIXELS
from shardwright.outputs import all_outputs
from shardwright.outputs.webdataset import SAMPLE_FIELDS

_LONGEST_NAME = 150
_NAMES_IN_RECORDS = (*SAMPLE_FIELDS, "image_id", "pairs")


def matching(pattern: str | re.Pattern[str], value: str) -> str:
    if not re.fullmatch(pattern, value):
        raise ValueError
    return value


def dataset_name(value: str) -> str:
    if len(value) > _LONGEST_NAME:
        raise ValueError
    return matching(layout.NAME, value)


def whole_number(value: Any, least: int = 1, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise TypeError
    if not least <= int(value) <= most:
        raise ValueError
    return int(value)


def size(value: Any) -> int | tuple[int, int]:
    if isinstance(value, tuple | list):
        height, width = map(whole_number, value)  # In the order of an array's shape, as the reader takes it.
    elif isinstance(value, str) and re.search("[xX×]", value):
        width, height = map(whole_number, re.split("[xX×]", value))
    else:
        return whole_number(value)
    if width * height > MAX_PIXELS:
        raise ValueError
    return width, height


def pixel_range(value: Any) -> PixelRange:
    ends = _words(value) if isinstance(value, str) else value
    low, high = (float(end) + 0.0 for end in ends)  # The sum makes -0.0 into 0.0, for the digest's sake.
    if not 0 < high - low < math.inf:
        raise ValueError
    return PixelRange(low, high)


def _share(value: Any) -> Fraction:
    text = str(value).strip()
    return Fraction(text.removesuffix("%")) / 100 if text.endswith("%") else Fraction(text)


def shares(value: Any) -> tuple[tuple[str, Fraction], ...]:
    pairs = list(value.items()) if isinstance(value, Mapping) else [part.split("=") for part in _words(value)]
    # A manifest has them as floats, and a third must come back as a third.
    given = {
        matching(layout.SPLIT, name.strip().lower()): _share(share).limit_denominator(10**7)
        for name, share in pairs
    }
    total = sum(given.values())
    adds_up = 0.998 <= total <= 1.002  # Three times 0.333 will do.
    if len(given) < len(pairs) or not adds_up or min(given.values()) <= 0:
        raise ValueError
    return tuple((name, given[name] / total) for name in sorted(given, key=layout.split_rank))


def _words(value: str | Iterable[str]) -> list[str]:
    """The words of one text with commas, or of several."""
    texts = [value] if isinstance(value, str) else value
    return [word.strip() for text in texts for word in text.split(",")]


def formats(value: Any) -> tuple[str, ...]:
    chosen, known = {word.lower() for word in _words(value)}, all_outputs()
    if not chosen or not chosen <= set(known):
        raise UsageError(
            f"--formats cannot be {value!r}. Give any of {', '.join(known)}, with commas between."
        )
    return tuple(name for name in known if name in chosen)


def part_of_one(value: Any) -> float:
    """From 0 to 1, or a percentage."""
    part = _share(value)
    if not 0 <= part <= 1:
        raise ValueError
    return float(part)


def byte_count(value: Any) -> int:
    return whole_number(bytes_in(str(value)))


def error_budget(value: Any) -> int | Fraction:
    if not str(value).endswith("%"):
        return whole_number(value, least=0)
    if not 0 <= _share(value) <= 1:
        raise ValueError
    return _share(value)


def image_format(value: str) -> str:
    return {"auto": "auto", "jpeg": "jpeg", "jpg": "jpeg", "png": "png"}[str(value).lower()]


def text_encoding(value: str) -> str:
    try:
        "".encode(value)
    except LookupError as error:
        raise ValueError from error
    return codecs.lookup(value).name


def globs(value: Any) -> tuple[str, ...]:
    globs = [value] if isinstance(value, str) else value
    return tuple(sorted({matching("(?s).+", glob) for glob in globs}))


def companions(value: Any) -> tuple[str, ...]:
    return tuple(sorted({word.lower().lstrip("*.") for word in _words(value)}))


class PairPlace(NamedTuple):
    name: str
    where: str

    def __str__(self) -> str:
        return f"{self.name}={self.where}"


def is_ending(where: str) -> bool:
    """As `.depth.png` and `_right.jpg` are."""
    return "/" not in where and "." in where and where.rpartition(".")[2].lower() in IMAGES


def pairs(value: Any) -> tuple[PairPlace, ...]:
    items = value.items() if isinstance(value, Mapping) else [value] if isinstance(value, str) else value
    places = set()
    for item in items:
        name, where = item.split("=", 1) if isinstance(item, str) else item
        if not is_free_name(name) or name in _NAMES_IN_RECORDS:
            raise UsageError(
                f"--pair cannot be named {name!r}. Give up to 31 lower-case letters, digits and _ that start "
                "with a letter and name no other field, such as depth or partner."
            )
        places.add(PairPlace(name, path(path(where).removeprefix("*").rstrip("/"))))
    if len(dict(places)) < len(places):
        raise ValueError
    return tuple(sorted(places))


def label_files(value: Any) -> tuple[str, ...] | None:
    if isinstance(value, Mapping):
        value = [f"{matching(layout.SPLIT, split.lower())}={path(value[split])}" for split in value]
    paths = [value] if isinstance(value, str | os.PathLike) else value
    return tuple(dict.fromkeys(map(path, paths))) or None


def field_names(value: Any) -> tuple[str, ...]:
    names = tuple(_words(value))
    if not names or not all(names):
        raise ValueError
    return names


def _class_name(value: object) -> str:
    name = clean_label(str(value))
    if len(name.splitlines()) != 1:
        raise ValueError
    return name


def renames(value: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [tuple(text.split("=", 1)) for text in ([value] if isinstance(value, str) else value)]
    renames = {(_class_name(old), _class_name(new)) for old, new in pairs}
    if len(dict(renames)) < len(renames):
        raise ValueError
    return tuple(sorted(renames))


def class_names(value: Any) -> tuple[str, ...]:
    """In one text, a name that has a comma stands in double quotes."""
    names = next(csv.reader([_class_name(value)], skipinitialspace=True)) if isinstance(value, str) else value
    return tuple(sorted(set(map(_class_name, names))))


def pattern_with_a_group(value: str | re.Pattern[str]) -> str:
    try:
        pattern = re.compile(value)
    except re.error as error:
        raise ValueError from error
    if not pattern.groups:
        raise ValueError
    return pattern.pattern


def separator(value: str) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError
    return value


def truth(value: Any) -> bool:
    if value not in (True, False):  # The text "false" would be true.
        raise ValueError
    return bool(value)


def field_name(value: Any) -> str:
    if not isinstance(value, str | int):
        raise TypeError
    return str(value)


def path(value: Any) -> str:
    return matching("(?s).+", os.fspath(value))


def as_json(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def size_as_json(value: int | tuple[int, int] | None) -> int | str | None:
    return "x".join(map(str, value)) if isinstance(value, tuple) else value


def shares_as_json(value: tuple[tuple[str, Fraction], ...]) -> dict[str, float] | None:
    return {split: float(share) for split, share in value} or None


def error_budget_as_json(value: int | Fraction) -> int | str:
    return value if isinstance(value, int) else f"{float(value * 100)}%"
