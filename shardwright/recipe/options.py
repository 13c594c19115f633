"""A build's options, checked once, whether they come as flags or as keywords."""

import codecs
import csv
import math
import numbers
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

from shardwright.common.sizes import bytes_in
from shardwright.dataset import layout
from shardwright.errors import UsageError
from shardwright.features.classes import clean_label
from shardwright.images.recipe import Filter, PixelRange
from shardwright.limits import MAX_PIXELS
from shardwright.outputs import all_outputs

NEXT_VERSION = "next"

_SHARD_SIZE = 256 * 10**6
_LONGEST_NAME = 150
_NO_PART_OF_A_NAME = re.compile(r"(\.(tar|gz|tgz|tfrecords?|npz|csv|tsv|jsonl?|txt))+$|\{.*")


@dataclass(frozen=True)
class Options:
    """One field for each flag of `shardwright build`. docs/command-line.md says what they mean."""

    name: str = ""
    version: str = "1.0.0"
    like: str | None = None
    overwrite: bool = False
    resize: int | tuple[int, int] | None = None  # The shorter side's limit, or (width, height).
    fit: str | None = None  # None leaves it to the data: see `recipe_for`.
    filter: Filter = "lanczos"
    format: str = "auto"
    quality: int = 90
    pixel_range: PixelRange | None = None
    first_frame: bool = False
    strip_metadata: bool = True
    kind: str | None = None
    encoding: str = "utf-8"
    ignore: tuple[str, ...] = ()
    unannotated: str | None = None
    annotations_on: str | None = None
    labels: tuple[str, ...] = ()  # Each is FILE or SPLIT=FILE.
    classes: str | None = None
    id_field: str | None = None
    image_field: str | None = None
    label_field: str | None = None
    split_field: str | None = None
    columns: tuple[str, ...] = ()
    label_pattern: str | None = None
    multi_label: bool = False
    label_separator: str | None = None
    literal_labels: bool = False
    target_field: tuple[str, ...] = ()
    objects_field: str | None = None
    box_format: str | None = None
    masks: str | None = None
    mask_classes: str | None = None
    companion: tuple[str, ...] = ()
    keep_field: tuple[str, ...] = ()
    exclude: str | None = None
    rename: tuple[tuple[str, str], ...] = ()
    only_classes: tuple[str, ...] = ()
    splits: tuple[tuple[str, Fraction], ...] = ()
    group_by: str | None = None
    stratify: bool = False
    shard_size: int | None = None
    samples_per_shard: int | None = None
    formats: tuple[str, ...] = layout.DEFAULT_FORMATS
    seed: int = 0
    workers: int | None = None
    max_errors: int | Fraction = Fraction(1, 100)  # A count, or a share.
    image_memory: int | None = None  # In bytes. None is half of each machine's.
    no_cache: bool = False
    cache_limit: int | None = None
    dry_run: bool = False

    def error_budget(self, total: int) -> int:
        return self.max_errors if isinstance(self.max_errors, int) else int(self.max_errors * total)


def parse_options(source: str, given: Mapping[str, Any]) -> Options:
    """`given` has `Options`' field names, with values as text or as Python's own types. None is unset."""
    values: dict[str, Any] = {"name": default_name(source)}
    for key, value in given.items():
        if value is None:
            continue
        parse, expected = _PARSERS[key]
        try:
            values[key] = parse(value)
        except UsageError:
            raise
        except (ValueError, TypeError, ZeroDivisionError, KeyError) as error:
            raise UsageError(f"--{key.replace('_', '-')} cannot be {value!r}. Give {expected}.") from error
    if "samples_per_shard" not in values:
        values.setdefault("shard_size", _SHARD_SIZE)
    if "label_separator" in values:
        values["multi_label"] = True
    options = Options(**values)
    if options.multi_label and options.label_field in ("none", ""):
        raise UsageError("--label-field none builds without labels, so not with several. Leave one flag out.")
    if options.box_format and not options.objects_field:
        raise UsageError("--box-format is for the boxes in a field. Name that with --objects-field.")
    if options.fit in ("pad", "stretch") and not isinstance(options.resize, tuple):
        raise UsageError("--fit needs an exact size. Add one, such as --resize 224x224.")
    if options.filter != "lanczos" and options.resize is None:
        raise UsageError("--filter says how images are resized. Add a size, such as --resize 256.")
    if (options.group_by or options.stratify) and not options.splits:
        flag = "--stratify" if options.stratify else "--group-by"
        raise UsageError(f"{flag} says how --splits divides the data. Add --splits train=0.8,val=0.2.")
    return options


def default_name(source: str) -> str:
    """SOURCE's own name, made into one that TFDS accepts."""
    *_, parent_name, source_name = f"/{source}".split("/")
    if layout.VERSION.fullmatch(source_name):  # A prepared dataset's folder: NAME/VERSION.
        source_name = parent_name
    stem = _NO_PART_OF_A_NAME.sub("", source_name.lower())
    in_ascii = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "_", in_ascii).strip("_")[:100]
    return name if layout.NAME.fullmatch(name) else f"dataset_{name}".rstrip("_")


# Each parser raises one of the errors that `parse_options` catches, which then words the message.


def _matching(pattern: str | re.Pattern[str], value: str) -> str:
    if not re.fullmatch(pattern, value):
        raise ValueError
    return value


def _name(value: str) -> str:
    if len(value) > _LONGEST_NAME:
        raise ValueError
    return _matching(layout.NAME, value)


def _whole_number(value: Any, least: int = 1, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise TypeError
    if not least <= int(value) <= most:
        raise ValueError
    return int(value)


def _resize(value: Any) -> int | tuple[int, int]:
    if isinstance(value, tuple | list):
        height, width = map(_whole_number, value)  # In the order of an array's shape, as the reader takes it.
    elif isinstance(value, str) and re.search("[xX×]", value):
        width, height = map(_whole_number, re.split("[xX×]", value))
    else:
        return _whole_number(value)
    if width * height > MAX_PIXELS:
        raise ValueError
    return width, height


def _pixel_range(value: Any) -> PixelRange:
    ends = _words(value) if isinstance(value, str) else value
    low, high = (float(end) + 0.0 for end in ends)  # The sum makes -0.0 into 0.0, for the digest's sake.
    if not 0 < high - low < math.inf:
        raise ValueError
    return PixelRange(low, high)


def _share(value: Any) -> Fraction:
    text = str(value).strip()
    return Fraction(text.removesuffix("%")) / 100 if text.endswith("%") else Fraction(text)


def _splits(value: Any) -> tuple[tuple[str, Fraction], ...]:
    pairs = list(value.items()) if isinstance(value, Mapping) else [part.split("=") for part in _words(value)]
    shares = {_matching(layout.SPLIT, name.strip().lower()): _share(share) for name, share in pairs}
    total = sum(shares.values())
    adds_up = 0.998 <= total <= 1.002  # Three times 0.333 will do.
    if len(shares) < len(pairs) or not adds_up or min(shares.values()) <= 0:
        raise ValueError
    return tuple((name, shares[name] / total) for name in sorted(shares, key=layout.split_rank))


def _words(value: str | Iterable[str]) -> list[str]:
    """The words of one text with commas, or of several."""
    texts = [value] if isinstance(value, str) else value
    return [word.strip() for text in texts for word in text.split(",")]


def _formats(value: Any) -> tuple[str, ...]:
    chosen, known = {word.lower() for word in _words(value)}, all_outputs()
    if not chosen or not chosen <= set(known):
        raise UsageError(
            f"--formats cannot be {value!r}. Give any of {', '.join(known)}, with commas between."
        )
    return tuple(name for name in known if name in chosen)


def byte_count(value: Any) -> int:
    return _whole_number(bytes_in(str(value)))


def _error_budget(value: Any) -> int | Fraction:
    if not str(value).endswith("%"):
        return _whole_number(value, least=0)
    if not 0 <= _share(value) <= 1:
        raise ValueError
    return _share(value)


def _encoding(value: str) -> str:
    return {"auto": "auto", "jpeg": "jpeg", "jpg": "jpeg", "png": "png"}[str(value).lower()]


def _text_encoding(value: str) -> str:
    try:
        "".encode(value)
    except LookupError as error:
        raise ValueError from error
    return codecs.lookup(value).name


def _globs(value: Any) -> tuple[str, ...]:
    globs = [value] if isinstance(value, str) else value
    return tuple(sorted({_matching("(?s).+", glob) for glob in globs}))


def _companions(value: Any) -> tuple[str, ...]:
    return tuple(sorted({word.lower().lstrip("*.") for word in _words(value)}))


def _label_files(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        return tuple(f"{_matching(layout.SPLIT, split.lower())}={os.fspath(value[split])}" for split in value)
    paths = [value] if isinstance(value, str | os.PathLike) else value
    return tuple(dict.fromkeys(_matching("(?s).+", os.fspath(path)) for path in paths))


def _field_names(value: Any) -> tuple[str, ...]:
    names = tuple(_words(value))
    if not names or not all(names):
        raise ValueError
    return names


def _class_name(value: object) -> str:
    name = clean_label(str(value))
    if len(name.splitlines()) != 1:
        raise ValueError
    return name


def _renames(value: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [tuple(text.split("=", 1)) for text in ([value] if isinstance(value, str) else value)]
    renames = {(_class_name(old), _class_name(new)) for old, new in pairs}
    if len(dict(renames)) < len(renames):
        raise ValueError
    return tuple(sorted(renames))


def _class_names(value: Any) -> tuple[str, ...]:
    """In one text, a name that has a comma stands in double quotes."""
    names = next(csv.reader([_class_name(value)], skipinitialspace=True)) if isinstance(value, str) else value
    return tuple(sorted(set(map(_class_name, names))))


def _label_pattern(value: str | re.Pattern[str]) -> str:
    try:
        pattern = re.compile(value)
    except re.error as error:
        raise ValueError from error
    if not pattern.groups:
        raise ValueError
    return pattern.pattern


def _separator(value: str) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError
    return value


# Each option's parser, and what to give instead of a value that it refuses.
_PARSERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "name": (_name, "lower-case letters, digits and _, starting with a letter, as TFDS requires"),
    "version": (
        partial(_matching, f"{layout.VERSION.pattern}|{NEXT_VERSION}"),
        "three numbers, such as 1.0.0, or next",
    ),
    "like": (os.fspath, "a built dataset: OUT/NAME or OUT/NAME/VERSION"),
    "rename": (_renames, "OLD=NEW, with each old name once"),
    "only_classes": (_class_names, "the names of classes, with commas between"),
    "resize": (_resize, "the shorter side (256), or WIDTHxHEIGHT (224x160) up to 250 megapixels"),
    "fit": (partial(_matching, "crop|pad|stretch"), "crop, pad or stretch"),
    "filter": (partial(_matching, "lanczos|bicubic|bilinear"), "lanczos, bicubic or bilinear"),
    "annotations_on": (partial(_matching, "upright|stored"), "upright or stored"),
    "format": (_encoding, "auto, jpeg or png"),
    "quality": (partial(_whole_number, most=100), "a whole number from 1 to 100"),
    "pixel_range": (_pixel_range, "the values of black and white, the lower first: 0,4095 or -1,1"),
    "kind": (str.lower, "the name of a kind of source, such as folders or table"),
    "encoding": (_text_encoding, "the name of an encoding, such as windows-1252, windows-1251 or shift_jis"),
    "ignore": (_globs, "a pattern for paths in SOURCE, such as 'labels/*.txt'"),
    "unannotated": (partial(_matching, "skip|background"), "skip or background"),
    "columns": (_field_names, "a name for each column, and _ for one to skip: image,label,_"),
    "label_pattern": (_label_pattern, "a regular expression with the label in brackets: '([a-z]+)_[0-9]+'"),
    "label_separator": (_separator, "the text between two labels, such as '|' or ' '"),
    "target_field": (_field_names, "the names of fields, with commas between"),
    "keep_field": (lambda value: tuple(sorted(set(_field_names(value)))), "the names of fields"),
    "objects_field": (partial(_matching, "[^,]+|[^,]+(,[^,]+){3}"), "a field's name, or four with commas"),
    "box_format": (
        partial(_matching, "(rel_)?(xyxy|xywh|cxcywh)|rel_yxyx"),
        "xyxy, xywh or cxcywh; one of those after rel_ for fractions of the image; or rel_yxyx",
    ),
    "companion": (_companions, "the end of the files' names, such as mask.png"),
    "splits": (_splits, "different names (not 'all') with shares that add up to 1: train=0.8,val=0.2"),
    **dict.fromkeys(
        ("shard_size", "image_memory", "cache_limit"), (byte_count, "a size such as 256MB or 1GiB")
    ),
    "formats": (_formats, "the names of formats, with commas between"),
    "seed": (partial(_whole_number, least=-(2**63)), "a whole number"),
    "max_errors": (_error_budget, "a count (10) or a share (1%)"),
    **dict.fromkeys(("samples_per_shard", "workers"), (_whole_number, "a whole number, 1 or more")),
    "labels": (_label_files, "a file's path, a list of them, or a dict of them by split"),
    **dict.fromkeys(("classes", "mask_classes", "exclude"), (os.fspath, "a file's path")),
    "masks": (lambda path: _matching("(?s).+", os.fspath(path)), "a folder, or none"),
    **dict.fromkeys(
        ("id_field", "image_field", "label_field", "split_field", "group_by"), (str, "a field's name")
    ),
    "first_frame": (bool, "True or False"),
    **dict.fromkeys(
        ("overwrite", "strip_metadata", "multi_label", "literal_labels", "stratify", "no_cache", "dry_run"),
        (bool, "True or False"),
    ),
}
