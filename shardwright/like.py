"""`--like`: a published version whose recipe, class order and splits a new build takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from shardwright.dataset import manifest
from shardwright.dataset.manifest import Manifest
from shardwright.fixes import Fixes

_FIXES = ("exclude", "rename", "only_classes")  # These add to the version's own, and do not replace them.
_SHARD_LIMITS = ("shard_size", "samples_per_shard")


@dataclass(frozen=True)
class LikedVersion:
    folder: str
    classes: dict[str, tuple[str, ...]]  # By the feature's name.
    fixes: Fixes
    keeps_splits: bool  # Whether the new build divides `train` just as this version did.

    @classmethod
    def load(cls, dataset: str, splits: Mapping[str, Fraction], group_by: str | None) -> "LikedVersion":
        """`splits` and `group_by` are the new build's."""
        folder, version = manifest.find(dataset)
        classes = {feature.name: feature.class_names() for feature in version.schema.features}
        keeps_splits = _shares(version) == splits and version.recipe["group_by"] == group_by
        return cls(folder, classes, Fixes.from_recipe(version.recipe), keeps_splits)


def with_recipe_of(version: Manifest, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, and the version's own for the rest."""
    given = {name: value for name, value in given.items() if value is not None}
    taken = {name: value for name, value in version.recipe.items() if name not in _FIXES}
    taken |= {"name": version.name, "formats": version.formats, "splits": _shares(version) or None}
    if any(name in given for name in _SHARD_LIMITS):
        taken |= dict.fromkeys(_SHARD_LIMITS)
    if str(given.get("resize")).isdigit():  # Only an exact size has a fit.
        taken["fit"] = None
    return taken | given


def _shares(version: Manifest) -> dict[str, Fraction]:
    """The manifest has them as floats, and a third must come back as a third."""
    shares = version.recipe["splits"] or {}
    return {split: Fraction(share).limit_denominator(10**7) for split, share in shares.items()}
