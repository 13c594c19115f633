"""`shardwright diff`."""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from shardwright.cli import arguments, text
from shardwright.text import plain, plural, shorten

if TYPE_CHECKING:
    from shardwright.inspect.catalog import CatalogItem
    from shardwright.inspect.diff import Diff, Pair

_SHOWN = 10
_LONGEST_LABEL = 200
_EXTRAS = {
    True: "Further fields (meta), arrays or companion files differ. The indexes do not say in which samples.",
    None: "Further fields (meta), arrays and companion files may differ: the indexes cannot tell.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_dataset(parser, "old")
    arguments.add_dataset(parser, "new")
    parser.add_argument("--json", action="store_true", help="print every change, as JSON")


def run(options: argparse.Namespace) -> int:
    from shardwright.inspect.catalog import Catalog
    from shardwright.inspect.diff import compare

    diff = compare(Catalog.open(options.old), Catalog.open(options.new))
    if options.json:
        text.print_json(diff.to_json())
    else:
        print("\n\n".join(_paragraphs(diff)))
    return 0


def _paragraphs(diff: "Diff") -> Iterator[str]:
    yield " -> ".join(
        plain(f"{side.manifest.name} {side.manifest.version} ({plural(len(side), 'sample')})")
        for side in (diff.old, diff.new)
    )
    if diff.identical:
        yield "The two are identical."
        return
    kinds = ("added", "removed", "relabelled", "changed", "moved")
    if any(getattr(diff, kind) for kind in kinds):
        yield ", ".join(f"{len(getattr(diff, kind)):,} {kind}" for kind in kinds)
    else:
        yield "No sample differs in split, label or image."
    if diff.extras_changed in _EXTRAS:
        yield _EXTRAS[diff.extras_changed]
    yield from _samples(diff)
    if diff.recipe:
        rows = [
            (name, *(shorten(json.dumps(v, ensure_ascii=False), _LONGEST_LABEL) for v in pair))
            for name, pair in diff.recipe.items()
        ]
        yield "Recipe\n" + text.table(("setting", "old", "new"), rows)
    yield from _classes(diff)


def _samples(diff: "Diff") -> Iterator[str]:
    for title, catalog, numbers in (("Added", diff.new, diff.added), ("Removed", diff.old, diff.removed)):
        if numbers:
            items = [catalog[number] for number in numbers[:_SHOWN]]
            rows = [(item.split, item.id, _label(item)) for item in items]
            yield _section(title, ("split", "id", "label"), rows, len(numbers))
    # Each section's title and pairs, the columns that name a sample, and what is compared.
    sections: list[tuple[str, list[Pair], tuple[str, ...], str, Callable[[CatalogItem], str]]] = [
        ("Relabelled", diff.relabelled, ("split", "id"), "label", _label),
        ("Changed images", diff.changed, ("split", "id"), "image", _image),
        ("Moved", diff.moved, ("id",), "split", lambda item: item.split),
        ("Removed, and added again with the same image", diff.renamed, (), "sample", _sample),
    ]
    for title, pairs, naming_columns, compared, describe in sections:
        changes = []
        for old_number, new_number in pairs[:_SHOWN]:
            old, new = diff.old[old_number], diff.new[new_number]
            before, after = describe(old), describe(new)
            if before == after and diff.new.manifest.schema.spatial:  # A caption has no coordinates.
                after += " (moved or redrawn)"
            changes.append([*(getattr(new, column) for column in naming_columns), before, after])
        if changes:
            yield _section(
                title, (*naming_columns, f"old {compared}", f"new {compared}"), changes, len(pairs)
            )


def _classes(diff: "Diff") -> Iterator[str]:
    if not diff.class_indexes:
        return
    rows = [
        (name, *("-" if i is None else str(i) for i in pair)) for name, pair in diff.class_indexes.items()
    ]
    yield _section("Class indexes", ("class", "old", "new"), rows[:_SHOWN], len(rows))
    if shifted := sum(None not in pair for pair in diff.class_indexes.values()):
        yield (
            f"{plural(shifted, 'class has', 'classes have')} a new index, so a model trained on the old "
            "dataset predicts the wrong names.\nTo keep the order, build with --classes FILE."
        )


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> str:
    more = f"\n  and {total - len(rows):,} more; --json lists all" if total > len(rows) else ""
    return f"{title}\n{text.table(header, rows)}{more}"


def _label(item: "CatalogItem") -> str:
    return shorten(item.caption or "-", _LONGEST_LABEL)


def _image(item: "CatalogItem") -> str:
    return f"{item.width}x{item.height} {item.sha256.hex()[:8]}"


def _sample(item: "CatalogItem") -> str:
    return f"{item.split} {item.id} ({_label(item)})"
