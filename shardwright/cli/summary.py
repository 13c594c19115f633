"""A dataset in words, for `build` and `info`."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.cli import text
from shardwright.dataset.manifest import Manifest
from shardwright.inspect import info

_CLASSES_SHOWN = 20


def classes_table(classes: Sequence[str], splits: Mapping[str, Mapping[str, Any]]) -> str:
    if not classes:
        return "No labels."
    rows = [
        (position, name, *(split["class_counts"][name] for split in splits.values()))
        for position, name in enumerate(classes[:_CLASSES_SHOWN])
    ]
    more = (
        f"\n  and {len(classes) - len(rows):,} more, which --json lists" if len(classes) > len(rows) else ""
    )
    table = text.table(("index", "class", *splits), rows)
    return f"{text.plural(len(classes), 'class', 'classes')}:\n{table}{more}"


def print_dataset(folder: str, manifest: Manifest, facts: Sequence[tuple[str, str]] = ()) -> None:
    splits = info.describe(folder, manifest)["splits"]
    recipe = manifest.recipe
    size = recipe["resize"]
    sized = (
        f"{size} ({recipe['fit']})"
        if recipe["fit"]
        else f"shorter side at most {size}"
        if size
        else "size kept"
    )
    rejected = f"{manifest.num_rejected:,}" + (", listed in rejected.jsonl" if manifest.num_rejected else "")
    print_facts(
        [
            *facts,
            ("recipe", f"{recipe['format']}, {sized}"),
            ("rejected", rejected),
            ("digest", manifest.digest),
        ]
    )
    rows = [
        (name, split["num_samples"], split["num_shards"], *map(text.size, split["bytes"].values()))
        for name, split in splits.items()
    ]
    print(f"\n{text.table(('split', 'samples', 'shards', *manifest.formats), rows)}")
    print(f"\n{classes_table(manifest.classes, splits)}")
    for library, lines in info.loading_code(folder, manifest).items():
        print(f"\n# Load it with {library}", *lines, sep="\n")


def print_facts(facts: Sequence[tuple[str, str]]) -> None:
    for name, value in facts:
        print(f"  {name:<9} {text.plain(value)}")
