"""From a build's options to its manifest, and from a manifest back to the options that make it again."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shardwright.dataset.manifest import Manifest
from shardwright.errors import UsageError
from shardwright.recipe import places
from shardwright.recipe.declare import Kept
from shardwright.recipe.fixes import Fixes
from shardwright.recipe.options import OPTIONS, Options

GROUPINGS = ("group_by", "group_pattern")
_SHARD_LIMITS = ("shard_size", "samples_per_shard")


def recipe_of(options: Options, fixes: Fixes, encoding: str, fit: str | None) -> dict[str, Any]:
    """The manifest's `recipe`, given what the data decided. An option that had no effect is None."""
    recipe = {
        name: option.as_json(getattr(options, name))
        for name, option in OPTIONS.items()
        if option.kept is Kept.RECIPE
    }
    return {
        **recipe,
        "fit": fit if isinstance(options.resize, tuple) else None,
        "format": encoding,
        "quality": options.quality if encoding == "jpeg" else None,
        **fixes.to_recipe(),
    }


def reading_of(
    options: Options, sources: Sequence[str], lines_of: Callable[[str], list[str]]
) -> dict[str, Any]:
    """The options of the manifest's `origin`: those that were given. `lines_of` reads a short file."""
    return {
        name: places.recorded(option, getattr(options, name), sources, lines_of)
        for name, option in OPTIONS.items()
        if option.kept is Kept.ORIGIN and getattr(options, name) != option.default
    }


def keywords_of(version: Manifest) -> dict[str, Any]:
    """Those with which `shardwright.build` makes a version again. Refuses one that they would not make."""
    recorded = version.recipe | (version.origin.options if version.origin else {})
    keywords = {name: value for name, value in recorded.items() if value not in (None, [], {})}
    if unknown := keywords.keys() - OPTIONS.keys():
        raise UsageError(
            f"{version.name} {version.version} was built with {min(unknown)!r}, which this shardwright "
            "cannot replay. Upgrade shardwright."
        )
    return {"name": version.name, "version": version.version, "formats": version.formats, **keywords}


def overridden(recipe: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options, and the recipe's for the rest, but for those that the given ones make void."""
    void: list[str] = []
    if any(name in given for name in _SHARD_LIMITS):
        void += _SHARD_LIMITS
    if str(given.get("resize")).isdigit():  # Only an exact size has a fit.
        void.append("fit")
    if any(name in given for name in GROUPINGS):
        void += GROUPINGS
    if "multi_label" in given and not given["multi_label"]:
        void.append("label_separator")
    return {**{name: value for name, value in recipe.items() if name not in void}, **given}


def knows_raw_data(version: Manifest) -> bool:
    """Whether it records how a SOURCE that is no built dataset was read."""
    return version.origin is not None and not all(version.origin.sources)


def unrecorded_reading(version: Manifest) -> str:
    return (
        f"{version.name} {version.version} does not record how its raw data was read. If that took flags, "
        "such as --labels or --label-field, give them again"
    )


def had_own_transforms(version: Manifest) -> bool:
    return version.origin is not None and version.origin.own_transforms


def unrecorded_transforms(version: Manifest) -> str:
    return (
        f"{version.name} {version.version} was built by a Beam pipeline with transforms of its own, which "
        "no recipe holds. To make it again, run that program."
    )
