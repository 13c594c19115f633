"""The published version whose class indexes and splits a build keeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright.dataset import layout
from shardwright.recipe import values
from shardwright.recipe.fixes import Fixes

EARLIER_VERSION = "earlier_version"
"""The key under which a recipe names the version without which it gives another result."""


class VersionName(NamedTuple):
    """A version, wherever it lies."""

    name: str
    version: str
    digest: str


def path_or_version_name(value: Any) -> str | VersionName:
    if not isinstance(value, Mapping):
        return values.path(value)
    named = VersionName(**value)
    values.matching(layout.NAME, named.name)
    values.matching(layout.VERSION, named.version)
    values.matching("[0-9a-f]{64}", named.digest)
    return named


@dataclass(frozen=True)
class EarlierVersion:
    """The one before the build's own in OUT, if both have one major number. Else that of `--like`."""

    folder: str
    classes: dict[str, tuple[str, ...]]  # By the feature's name.
    supervised: tuple[str, ...]  # The names of the features that models learn.
    fixes: Fixes
    is_previous: bool  # Only then must the build stop where it cannot keep something.
    keeps_indexes: bool  # Whether they hold even where a fix removes a class before them.
    keeps_splits: bool  # Whether the new build divides `train` just as this version did.
    way_out: str  # A sentence, for the errors that it causes.
