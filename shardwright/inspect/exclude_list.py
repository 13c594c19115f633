"""Which copies of a picture to leave out of the next version."""

from collections.abc import Iterable
from typing import NamedTuple

from shardwright.dataset.exclusions import Exclusion
from shardwright.dataset.relabelling import Relabel
from shardwright.inspect.catalog import Catalog, CatalogItem
from shardwright.inspect.copies import Copies, Group

RULE = "the copy in the evaluation split is kept (test before validation), then the largest"

_KEPT_FIRST = {"test": 0, "testing": 0, "train": 2, "training": 2}  # Any other split comes between.


class CopyChoice(NamedTuple):
    excluded: list[Exclusion]
    undecided: list[Group]  # Copies with different labels. Which label is right is for a person to say.


def choose_copies(copies: Copies, catalog: Catalog) -> CopyChoice:
    conflicting = {number for group in copies.label_conflicts for number in group}
    leaked = {number for group in copies.leaks for number in group}
    excluded: list[Exclusion] = []
    for group in [*copies.leaks, *(group for group in copies.duplicates if group[0] not in leaked)]:
        if group[0] not in conflicting:
            _kept, *spare = sorted(map(catalog.__getitem__, group), key=_preference)
            excluded += [Exclusion(item.split, item.id) for item in spare]
    return CopyChoice(sorted(excluded), copies.label_conflicts)


def list_text(entries: Iterable[Exclusion | Relabel]) -> str:
    return "".join(f"{entry.line()}\n" for entry in entries)


def _preference(item: CatalogItem) -> tuple[int, int, int, str, str]:
    pixels = item.original_width * item.original_height
    return _KEPT_FIRST.get(item.split, 1), -pixels, -item.location.image_length, item.split, item.id
