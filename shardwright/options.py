"""A build's options, checked once, whether they come as flags or as keywords."""

import numbers
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from shardwright.dataset import layout
from shardwright.errors import UsageError
from shardwright.limits import MAX_PIXELS

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}
_SHARD_SIZE = 256 * 10**6


@dataclass(frozen=True)
class Options:
    name: str = ""
    version: str = "1.0.0"
    overwrite: bool = False
    resize: int | tuple[int, int] | None = None  # The shorter side's limit, or (width, height).
    fit: str = "crop"
    format: str = "auto"
    quality: int = 90
    labels: str | None = None
    classes: str | None = None
    id_field: str | None = None
    image_field: str | None = None
    label_field: str | None = None
    companion: tuple[str, ...] = ()
    splits: tuple[tuple[str, Fraction], ...] = ()
    group_by: str | None = None
    stratify: bool = False
    shard_size: int | None = None
    samples_per_shard: int | None = None
    formats: tuple[str, ...] = layout.FORMATS
    seed: int = 0
    workers: int | None = None
    max_errors: int | Fraction = Fraction(1, 100)  # A count, or a share.
    no_cache: bool = False
    dry_run: bool = False

    def error_budget(self, total: int) -> int:
        return self.max_errors if isinstance(self.max_errors, int) else int(self.max_errors * total)


def split_rank(split: str) -> tuple[int, str]:
    return (*layout.USUAL_SPLITS, split).index(split), split


def every_core() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parse_options(source: str, given: Mapping[str, Any]) -> Options:
    """`given` has `Options`' field names, with values as text or as Python's own types. None is unset."""
    values: dict[str, Any] = {"name": default_name(source)}
    for key, value in given.items():
        if value is not None:
            parse, form = _PARSERS[key]
            try:
                values[key] = parse(value)
            except (ValueError, TypeError, ZeroDivisionError, KeyError) as error:
                raise UsageError(f"--{key.replace('_', '-')} cannot be {value!r}. Give {form}.") from error
    if "samples_per_shard" not in values:
        values.setdefault("shard_size", _SHARD_SIZE)
    options = Options(**values)
    if options.fit != "crop" and not isinstance(options.resize, tuple):
        raise UsageError("--fit needs an exact size. Add one, such as --resize 224x224.")
    if (options.group_by or options.stratify) and not options.splits:
        flag = "--stratify" if options.stratify else "--group-by"
        raise UsageError(f"{flag} says how --splits divides the data. Add --splits train=0.8,val=0.2.")
    return options


def default_name(source: str) -> str:
    *_, above, source_name = f"/{source}".split("/")
    if layout.VERSION.fullmatch(source_name):  # A prepared dataset's folder: NAME/VERSION.
        source_name = above
    stem = re.sub(r"(\.(tar|gz|tgz|tfrecords?|npz|csv|tsv|jsonl?|txt))+$|\{.*", "", source_name.lower())
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "_", plain).strip("_")[:100]
    return name if layout.NAME.fullmatch(name) else f"dataset_{name}".rstrip("_")


def _matching(pattern: str | re.Pattern[str], value: str) -> str:
    if not re.fullmatch(pattern, value):
        raise ValueError
    return value


def _whole(value: Any, least: int = 1, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise TypeError
    if not least <= int(value) <= most:
        raise ValueError
    return int(value)


def _resize(value: Any) -> int | tuple[int, int]:
    if isinstance(value, tuple | list):
        height, width = map(_whole, value)  # In the order of an array's shape, as the reader takes it.
    elif isinstance(value, str) and re.search("[xX×]", value):
        width, height = map(_whole, re.split("[xX×]", value))
    else:
        return _whole(value)
    if width * height > MAX_PIXELS:
        raise ValueError
    return width, height


def _share(value: Any) -> Fraction:
    text = str(value).strip()
    return Fraction(text[:-1]) / 100 if text.endswith("%") else Fraction(text)


def _splits(value: Any) -> tuple[tuple[str, Fraction], ...]:
    pairs = value.items() if isinstance(value, Mapping) else [part.split("=") for part in _words(value)]
    shares = [(_matching(layout.SPLIT, name.strip().lower()), _share(share)) for name, share in pairs]
    total = sum(share for _, share in shares)
    if (
        len(dict(shares)) < len(shares)
        or not 0.998 <= total <= 1.002
        or min(share for _, share in shares) <= 0
    ):
        raise ValueError
    return tuple(sorted(((name, share / total) for name, share in shares), key=lambda s: split_rank(s[0])))


def _words(value: str | Iterable[str]) -> list[str]:
    return [
        word.strip() for part in ([value] if isinstance(value, str) else value) for word in part.split(",")
    ]


def _formats(value: Any) -> tuple[str, ...]:
    chosen = {word.lower() for word in _words(value)}
    if not chosen or not chosen <= set(layout.FORMATS):
        raise ValueError
    return tuple(kind for kind in layout.FORMATS if kind in chosen)


def _bytes(value: Any) -> int:
    number, unit = re.split(r"(?<=\d)\s*(?=[a-z]*$)", str(value).strip().lower(), maxsplit=1)
    return _whole(int(Fraction(number) * _UNITS[unit.removesuffix("b")]))


def _budget(value: Any) -> int | Fraction:
    if not str(value).endswith("%"):
        return _whole(value, least=0)
    if not 0 <= _share(value) <= 1:
        raise ValueError
    return _share(value)


def _encoding(value: str) -> str:
    return {"auto": "auto", "jpeg": "jpeg", "jpg": "jpeg", "png": "png"}[str(value).lower()]


def _companions(value: Any) -> tuple[str, ...]:
    return tuple(sorted({word.lower().lstrip("*.") for word in _words(value)}))


_PARSERS: dict[str, tuple[Any, str]] = {
    "name": (
        lambda value: _matching(layout.NAME, _matching(".{,150}", value)),
        "lower-case letters, digits and _, starting with a letter, as TFDS requires",
    ),
    "version": (lambda value: _matching(layout.VERSION, value), "three numbers, such as 1.0.0"),
    "resize": (_resize, "the shorter side (256), or WIDTHxHEIGHT (224x160) up to 250 megapixels"),
    "fit": (lambda value: _matching("crop|pad|stretch", value), "crop, pad or stretch"),
    "format": (_encoding, "auto, jpeg or png"),
    "quality": (lambda value: _whole(value, most=100), "a whole number from 1 to 100"),
    "companion": (_companions, "the end of the files' names, such as mask.png"),
    "splits": (_splits, "different names (not 'all') with shares that add up to 1: train=0.8,val=0.2"),
    "shard_size": (_bytes, "a size such as 256MB or 1GiB"),
    "formats": (_formats, "tfrecord, webdataset, or both with a comma between"),
    "seed": (lambda value: _whole(value, least=-(2**63)), "a whole number"),
    "max_errors": (_budget, "a count (10) or a share (1%)"),
    **dict.fromkeys(("samples_per_shard", "workers"), (_whole, "a whole number, 1 or more")),
    **dict.fromkeys(("labels", "classes"), (os.fspath, "a file's path")),
    **dict.fromkeys(("id_field", "image_field", "label_field", "group_by"), (str, "a field's name")),
    **dict.fromkeys(("overwrite", "stratify", "no_cache", "dry_run"), (bool, "True or False")),
}
