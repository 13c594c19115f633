"""From what was given to `Options`: the defaults that follow from other values, and flags that conflict."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from shardwright.dataset import layout
from shardwright.errors import UsageError
from shardwright.recipe.options import (
    DEFAULT_MIN_VISIBLE,
    DEFAULT_OVERLAP,
    DEFAULT_SHARD_SIZE,
    OPTIONS,
    Options,
)

_NO_PART_OF_A_NAME = re.compile(r"(\.(tar|gz|tgz|tfrecords?|npz|csv|tsv|jsonl?|txt))+$|\{.*")


def parse_options(source: str, given: Mapping[str, Any]) -> Options:
    """`given` has `Options`' field names, with values as text or as Python's own types. None is unset."""
    parsed: dict[str, Any] = {"name": default_name(source)}
    parsed |= {name: OPTIONS[name].parse(value) for name, value in given.items() if value is not None}
    if "samples_per_shard" not in parsed:
        parsed.setdefault("shard_size", DEFAULT_SHARD_SIZE)
    if "label_separator" in parsed:
        parsed["multi_label"] = True
    if "tile" in parsed:
        parsed = {"overlap": DEFAULT_OVERLAP, "min_visible": DEFAULT_MIN_VISIBLE} | parsed
    options = Options(**parsed)
    _check_tiles(options)
    _check_splits(options)
    if options.multi_label and options.label_field in ("none", ""):
        raise UsageError("--label-field none builds without labels, so not with several. Leave one flag out.")
    if options.box_format and not options.objects_field:
        raise UsageError("--box-format is for the boxes in a field. Name that with --objects-field.")
    if options.fit in ("pad", "stretch") and not isinstance(options.resize, tuple):
        raise UsageError("--fit needs an exact size. Add one, such as --resize 224x224.")
    if options.filter != "lanczos" and options.resize is None:
        raise UsageError("--filter says how images are resized. Add a size, such as --resize 256.")
    return options


def _check_tiles(options: Options) -> None:
    if options.tile is None and (options.overlap is not None or options.min_visible is not None):
        raise UsageError(
            "--overlap and --min-visible say how tiles are cut. Add a size, such as --tile 1024."
        )
    if options.tile and options.overlap and round(options.tile * options.overlap) >= options.tile:
        raise UsageError("with that --overlap each tile would lie on the one before. Give less, such as 0.2.")


def _check_splits(options: Options) -> None:
    for name in ("stratify", "group_by", "group_pattern", "resplit"):
        if getattr(options, name) and not options.splits:
            raise UsageError(
                f"{OPTIONS[name].flag} says how --splits divides the data. Add --splits train=0.8,val=0.2."
            )
    if options.group_by and options.group_pattern:
        raise UsageError("--group-by and --group-pattern both say what a group is. Give one of them.")


def default_name(source: str) -> str:
    """SOURCE's own name, made into one that TFDS accepts."""
    *_, parent_name, source_name = f"/{source}".split("/")
    if layout.VERSION.fullmatch(source_name):  # A prepared dataset's folder: NAME/VERSION.
        source_name = parent_name
    stem = _NO_PART_OF_A_NAME.sub("", source_name.lower())
    in_ascii = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "_", in_ascii).strip("_")[:100]
    return name if layout.NAME.fullmatch(name) else f"dataset_{name}".rstrip("_")
