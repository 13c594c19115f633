"""The first samples that have a given split, label or id. Only the indexes that are needed are read."""

import difflib
import itertools
import unicodedata
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from shardwright.dataset.manifest import Manifest
from shardwright.errors import UsageError
from shardwright.inspect.catalog import Catalog, CatalogItem, IndexedShard, load_index


def select(
    folder: str, manifest: Manifest, count: int, split: str | None, label: str | None, ids: Sequence[str]
) -> list[CatalogItem]:
    """At most `count` matches, shared evenly among the splits. Stored order is already a shuffle."""
    if split is not None and split not in manifest.splits:
        raise UsageError(f"{folder} has no split {split!r}. {_choices(split, manifest.splits)}")
    if label is not None:
        label = unicodedata.normalize("NFC", label)
        if not manifest.classes:
            raise UsageError(f"{folder} has no labels. Leave out --label.")
        if label not in manifest.classes:
            raise UsageError(f"{folder} has no class {label!r}. {_choices(label, manifest.classes)}")

    splits = list(manifest.splits) if split is None else [split]
    matches = [_matches(folder, manifest, name, label, set(ids)) for name in splits]
    if ids:
        found = [list(in_split) for in_split in matches]
        if absent := set(ids) - {item.id for in_split in found for item in in_split}:
            raise _no_match(folder, split, label, min(absent))
        matches = [iter(in_split) for in_split in found]
    in_turn = (item for turn in itertools.zip_longest(*matches) for item in turn if item is not None)
    chosen = list(itertools.islice(in_turn, count))
    if not chosen:
        raise _no_match(folder, split, label, None)
    return sorted(chosen, key=lambda item: splits.index(item.split))


def _matches(
    folder: str, manifest: Manifest, split: str, label: str | None, ids: set[str]
) -> Iterator[CatalogItem]:
    if label is not None and not manifest.splits[split].class_counts.get(label):
        return
    for shard in manifest.shards[split]:
        catalog = Catalog(folder, manifest, [IndexedShard(split, shard, load_index(folder, shard))])
        wanted = np.ones(len(catalog), bool)
        if label is not None:
            members = catalog.class_members
            in_class = members.samples[members.classes == manifest.classes.index(label)]
            wanted &= np.isin(np.arange(len(catalog)), in_class)
        if ids:
            wanted &= [sample_id in ids for sample_id in catalog.ids]
        yield from (catalog[number] for number in np.flatnonzero(wanted).tolist())


def _choices(name: str, names: Collection[str]) -> str:
    if len(names) <= 12:
        return f"It has {', '.join(map(repr, names))}."
    if close := difflib.get_close_matches(name, names):
        return f"Did you mean {' or '.join(map(repr, close))}?"
    return "`shardwright info --json` lists them."


def _no_match(folder: str, split: str | None, label: str | None, sample_id: str | None) -> UsageError:
    asked = {"the id": sample_id, "the label": label, "the split": split}
    terms = " and ".join(f"{what} {value!r}" for what, value in asked.items() if value is not None)
    return UsageError(f"no sample in {folder} has {terms}. Run `shardwright show` with fewer filters.")
