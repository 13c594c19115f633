"""What a build takes from a published version: its class indexes and splits, and with `--like` its recipe."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from shardwright.dataset.manifest import Manifest
from shardwright.recipe.fixes import FIX_OPTIONS, Fixes

EARLIER_VERSION = "earlier_version"
"""The key under which a recipe names the version without which it gives another result."""

_SHARD_LIMITS = ("shard_size", "samples_per_shard")


@dataclass(frozen=True)
class EarlierVersion:
    """The one before the build's own in OUT, if both have one major number. Else that of `--like`."""

    folder: str
    classes: dict[str, tuple[str, ...]]  # By the feature's name.
    supervised: tuple[str, ...]  # The names of the features that models learn.
    fixes: Fixes
    is_previous: bool  # Only then must the build stop where it cannot keep something.
    keeps_splits: bool  # Whether the new build divides `train` just as this version did.
    reference: dict[str, str] | None  # How the new recipe names it.
    way_out: str  # A sentence, for the errors that it causes.


def with_recipe_of(version: Manifest, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, and the version's own for the rest. Fixes add up, and are not replaced."""
    given = {name: value for name, value in given.items() if value is not None}
    not_taken = (*FIX_OPTIONS, EARLIER_VERSION)
    taken = {name: value for name, value in version.recipe.items() if name not in not_taken}
    taken |= {"name": version.name, "formats": version.formats, "splits": shares_of(version) or None}
    if any(name in given for name in _SHARD_LIMITS):
        taken |= dict.fromkeys(_SHARD_LIMITS)
    if str(given.get("resize")).isdigit():  # Only an exact size has a fit.
        taken["fit"] = None
    return taken | given


def shares_of(version: Manifest) -> dict[str, Fraction]:
    """The manifest has them as floats, and a third must come back as a third."""
    shares = version.recipe["splits"] or {}
    return {split: Fraction(share).limit_denominator(10**7) for split, share in shares.items()}
