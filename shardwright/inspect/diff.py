"""What changed between two datasets, from their manifests and indexes alone."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.dataset.manifest import Manifest
from shardwright.features import Feature
from shardwright.features.column import NO_CLASS
from shardwright.inspect.catalog import Catalog, CatalogItem

NONE = -1
"""In place of a sample's number."""

Pair = tuple[int, int]
"""One sample's numbers in the old catalog and in the new."""

Changes = dict[str, tuple[Any, Any]]
"""(old, new) by name. None stands for absent."""

_KEYPOINT_SETTINGS = ("keypoint_names", "skeleton", "flip_indexes")


@dataclass(frozen=True)
class Diff:
    old: Catalog
    new: Catalog
    added: list[int]
    removed: list[int]
    relabelled: list[Pair]
    changed: list[Pair]
    moved: list[Pair]
    renamed: list[Pair]  # A removed sample, and an added one with the very same image.
    recipe: Changes
    class_indexes: Changes
    extras_changed: bool | None  # Further fields, companions and arrays. None where the indexes cannot tell.

    @property
    def identical(self) -> bool:
        return self.old.manifest.digest == self.new.manifest.digest

    def to_json(self) -> dict[str, Any]:
        old, new = _references(self.old), _references(self.new)

        def described(changes: Changes) -> dict[str, Any]:
            return {name: {"old": before, "new": after} for name, (before, after) in changes.items()}

        return {
            "identical": self.identical,
            "added": [new(number) for number in self.added],
            "removed": [old(number) for number in self.removed],
            "relabelled": [new(number) for _, number in self.relabelled],
            "changed": [new(number) for _, number in self.changed],
            "moved": [new(number) for _, number in self.moved],
            "renamed": [{"old": old(before), "new": new(after)} for before, after in self.renamed],
            "label_changes": [
                {**new(after), "old": _label_json(self.old[before]), "new": _label_json(self.new[after])}
                for before, after in self.relabelled
            ],
            "split_changes": [
                {"id": new(after)["id"], "old": old(before)["split"], "new": new(after)["split"]}
                for before, after in self.moved
            ],
            "extras_changed": self.extras_changed,
            "recipe": described(self.recipe),
            "class_indexes": described(self.class_indexes),
        }


def _references(catalog: Catalog) -> Callable[[int], dict[str, str]]:
    names, splits, ids = list(catalog.spans()), catalog.split_numbers().tolist(), catalog.ids
    return lambda number: {"split": names[splits[number]], "id": ids[number]}


def compare(old: Catalog, new: Catalog) -> Diff:
    # For each new sample, `origin` has the number of the old one that it is, or NONE.
    origin = _in_same_split(old, new)
    stayed = origin != NONE
    # An id is unique only in its split, so the same id elsewhere may be another sample. It takes the
    # same image or the same source file to show otherwise, or ids that no two splits ever share.
    _match(origin, old, new, lambda side, number: (side.ids[number], side[number].sha256))
    _match(origin, old, new, lambda side, number: (side.ids[number], side[number].source))
    removed, added = _unmatched(origin, old)
    if removed and added and _ids_are_unique(old) and _ids_are_unique(new):
        _match(origin, old, new, lambda side, number: side.ids[number])
        removed, added = _unmatched(origin, old)
    is_kept = origin != NONE
    # The same, but an added sample is also paired with a removed one that has its very image.
    counterpart = origin.copy()
    _match(counterpart, old, new, lambda side, number: side[number].sha256)

    def pairs(chosen: np.ndarray) -> list[Pair]:
        numbers = np.flatnonzero(chosen & (counterpart != NONE))
        return list(zip(counterpart[numbers].tolist(), numbers.tolist()))

    return Diff(
        old,
        new,
        added=added,
        removed=removed,
        relabelled=pairs(is_kept & _has_other_values(old, new, origin)),
        changed=pairs(is_kept & (old.column("sha256")[origin] != new.column("sha256"))),
        moved=pairs(is_kept & ~stayed),
        renamed=pairs(~is_kept),
        recipe=_changes(_settings(old.manifest), _settings(new.manifest)),
        class_indexes=_changes(_class_indexes(old.manifest), _class_indexes(new.manifest)),
        extras_changed=_extras_changed(old, new),
    )


def _ids_are_unique(catalog: Catalog) -> bool:
    return len(set(catalog.ids)) == len(catalog)


def _class_indexes(manifest: Manifest) -> dict[str, int]:
    """Classes other than the dataset's own come after their feature's name."""
    indexes: dict[str, int] = {}
    for feature in manifest.schema.features:
        prefix = "" if feature is manifest.schema.class_feature else f"{feature.name}: "
        indexes |= {prefix + name: index for index, name in enumerate(feature.class_names())}
    return indexes


def _has_other_values(old: Catalog, new: Catalog, origin: np.ndarray) -> np.ndarray:
    """For each new sample, whether a label or another value in the index differs from its origin's.

    Values hold classes by name: a new class may shift every index without relabelling anything.
    """
    old_features, new_features = _features_by_name(old), _features_by_name(new)
    differs = np.zeros(len(new), bool)
    for name in old_features | new_features:
        before = list(old.values(old_features[name])) if name in old_features else [None] * len(old)
        after = new.values(new_features[name]) if name in new_features else [None] * len(new)
        differs |= [before[number] != value for number, value in zip(origin.tolist(), after)]
    return differs


def _features_by_name(catalog: Catalog) -> dict[str, Feature]:
    return {feature.name: feature for feature in catalog.manifest.schema.indexed_features}


def _label_json(item: CatalogItem) -> Any:
    """The value of a dataset's one indexed feature or, where it has several, each by its name."""
    values = {name: _as_json(value) for name, value in item.values.items()}
    return values if len(values) > 1 else next(iter(values.values()), None)


def _as_json(value: Any) -> Any:
    is_summary = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return dataclasses.asdict(value) if is_summary else value


def _in_same_split(old: Catalog, new: Catalog) -> np.ndarray:
    """For each new sample, the old one with its split and id, or NONE."""
    origin = np.full(len(new), NONE)
    old_spans = old.spans()
    for split, span in new.spans().items():
        before = old_spans.get(split, range(0))
        numbers = dict(zip(old.ids[before.start : before.stop], before))
        origin[span.start : span.stop] = [numbers.get(name, NONE) for name in new.ids[span.start : span.stop]]
    return origin


def _unmatched(origin: np.ndarray, old: Catalog) -> tuple[list[int], list[int]]:
    """The old samples, and the new ones, that have no partner."""
    is_left_over = np.ones(len(old), bool)
    is_left_over[origin[origin != NONE]] = False
    return np.flatnonzero(is_left_over).tolist(), np.flatnonzero(origin == NONE).tolist()


def _match(origin: np.ndarray, old: Catalog, new: Catalog, key: Callable[[Catalog, int], Hashable]) -> None:
    """Pair off samples that have no partner yet and have equal keys."""
    removed, added = _unmatched(origin, old)
    if not removed or not added:
        return
    waiting: dict[Hashable, list[int]] = {}
    for number in reversed(removed):
        waiting.setdefault(key(old, number), []).append(number)
    for number in added:
        if partners := waiting.get(key(new, number)):
            origin[number] = partners.pop()


def _extras_changed(old: Catalog, new: Catalog) -> bool | None:
    """No index has further fields, companions or arrays, but a shard's checksum covers them.

    So they differ where two shards agree in all else and not in that, and are the same if all shards are.
    """
    old_extras, new_extras = _extras(old.manifest), _extras(new.manifest)
    if old_extras != new_extras:
        return True
    # The index has no object's id, area or further fields either.
    has_unindexed = any(not column.in_index for column in new.manifest.schema.columns)
    if not old_extras and not has_unindexed:
        return False
    shared_format = next((name for name in old.manifest.formats if name in new.manifest.formats), None)
    if shared_format is None:
        return None
    before, after = _checksums(old, shared_format), _checksums(new, shared_format)
    if any(before[content] != after[content] for content in before.keys() & after.keys()):
        return True
    return False if before == after else None


def _extras(manifest: Manifest) -> list[Feature]:
    return [
        feature for feature in manifest.schema.features if feature not in manifest.schema.indexed_features
    ]


def _checksums(catalog: Catalog, format_name: str) -> dict[bytes, str]:
    """Each shard's checksum, by a hash of all that goes into the shard but the extras."""
    schema, classes = catalog.manifest.schema, catalog.manifest.classes
    checksums = {}
    for split, shard, part in catalog.parts:
        names = [classes[label] for label in np.unique(part.rows["label"]).tolist() if label != NO_CLASS]
        annotations = [part[i].annotations for i in range(len(part))] if schema.annotation_features else []
        digest = hashlib.sha256(json.dumps([split, bool(classes), names, part.ids(), annotations]).encode())
        for field in ("sha256", "label", "original_width", "original_height"):
            digest.update(part.rows[field].tobytes())
        checksums[digest.digest()] = shard.files[format_name].sha256
    return checksums


def _settings(manifest: Manifest) -> dict[str, Any]:
    schema = manifest.schema.to_json()
    features = schema.pop("features")  # Their classes are compared apart.
    for name, settings in features.items():
        schema |= {f"{name}.{key}": settings[key] for key in _KEYPOINT_SETTINGS if settings.get(key)}
    schema["features"] = list(features)
    schema |= {f"arrays.{column.name}": column.array_type for column in manifest.schema.array_columns}
    return {
        **manifest.recipe,
        "formats": manifest.formats,
        **{f"schema.{name}": value for name, value in schema.items()},
        **{f"codecs.{name}": version for name, version in manifest.codecs.items()},
    }


def _changes(old: dict[str, Any], new: dict[str, Any]) -> Changes:
    return {name: (old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)}
