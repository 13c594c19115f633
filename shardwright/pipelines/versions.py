"""A version among the others of its dataset: its number, the one that it follows, and what has changed."""

import dataclasses
import json
import math
import shlex
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.dataset import manifest
from shardwright.dataset.manifest import Manifest
from shardwright.errors import DataError, MissingFileError, UsageError
from shardwright.job import Job
from shardwright.recipe import record, values
from shardwright.recipe.declare import flag_of
from shardwright.recipe.earlier import EARLIER_VERSION, EarlierVersion, VersionName
from shardwright.recipe.fixes import FIX_OPTIONS, Fixes
from shardwright.recipe.options import OPTIONS, SOURCE_OPTIONS, Options
from shardwright.text import shorten


class StoredVersion(NamedTuple):
    folder: str
    manifest: Manifest


class Relatives(NamedTuple):
    """The published versions that bear on a build."""

    liked: StoredVersion | None  # That of --like.
    previous: StoredVersion | None  # The one before its own in OUT, with the same major number.
    latest: StoredVersion | None  # Its own if that is there, else the one before it with any major number.
    named: StoredVersion | None  # That of --earlier-version.


def next_version(dataset_folder: str) -> str:
    """After 1.2.3 comes 1.3.0. An unfinished version does not count, so a rerun takes its number."""
    highest = manifest.highest_version(dataset_folder)
    if highest is None:
        return "1.0.0"
    major, minor, _patch = manifest.version_key(highest)
    return f"{major}.{minor + 1}.0"


def find_relatives(out: str, options: Options) -> Relatives:
    folder, own_key = storage.join(out, options.name), manifest.version_key(options.version)
    liked = StoredVersion(*manifest.find(options.like)) if options.like else None
    lower = [version for version in manifest.versions(folder) if manifest.version_key(version) < own_key]
    in_series = [version for version in lower if _major(version) == _major(options.version)]
    own = _first_sound(folder, [options.version])
    previous = _first_complete(folder, in_series)

    if named := _named_earlier(out, options, previous):
        is_previous = _is_in_series(_name_of(named.manifest), options)
        return Relatives(liked, named if is_previous else None, own or previous, named)

    needed = own.manifest.recipe.get(EARLIER_VERSION) if own else None
    if (
        own
        and needed
        and _is_in_series(VersionName(**needed), options)
        and not (options.overwrite and previous)
    ):
        previous = _first_complete(folder, [needed["version"]])
        if previous is None and liked is None:
            raise DataError(
                f"{own.folder} has its class indexes or splits from {needed['version']}, which is gone. "
                f"Restore that, or keep them with --like {shlex.quote(own.folder)}"
            )
    return Relatives(liked, previous, own or previous or _first_sound(folder, lower), None)


def _named_earlier(out: str, options: Options, previous: StoredVersion | None) -> StoredVersion | None:
    """That of --earlier-version. One that a recipe names is looked for in OUT."""
    wanted = options.earlier_version
    if not isinstance(wanted, VersionName):
        return StoredVersion(*manifest.find(wanted)) if wanted else None
    if previous and (
        manifest.version_key(previous.manifest.version) > manifest.version_key(wanted.version)
        or previous.manifest.recipe.get(EARLIER_VERSION) == wanted._asdict()
    ):
        return None  # The recipe serves for a later version, which follows the one before itself.
    found = _first_complete(storage.join(out, wanted.name), [wanted.version])
    if found is None or found.manifest.digest != wanted.digest:
        raise UsageError(
            f"the recipe has its class indexes or splits from {wanted.name} {wanted.version} with the digest "
            f"{wanted.digest[:16]}, which is not in {out}. Say where it is, with --earlier-version DATASET. "
            "To start afresh, take earlier_version out of the recipe."
        )
    return found


def _name_of(version: Manifest) -> VersionName:
    return VersionName(version.name, version.version, version.digest)


def _shares_of(version: Manifest) -> dict[str, Fraction]:
    shares = version.recipe["splits"]
    return dict(values.shares(shares)) if shares else {}


def _major(version: str) -> int:
    return manifest.version_key(version)[0]


def _is_in_series(other: VersionName, options: Options) -> bool:
    """Whether it comes before the build's own version, with its name and major number."""
    is_lower = manifest.version_key(other.version) < manifest.version_key(options.version)
    return is_lower and other.name == options.name and _major(other.version) == _major(options.version)


def _first_complete(dataset_folder: str, versions: list[str]) -> StoredVersion | None:
    """A damaged one is an error: to pass over it would move the samples that it added."""
    for version in versions:
        folder = storage.join(dataset_folder, version)
        try:
            return StoredVersion(folder, manifest.load(folder))
        except MissingFileError:
            continue
    return None


def _first_sound(dataset_folder: str, versions: list[str]) -> StoredVersion | None:
    for version in versions:
        try:
            if found := _first_complete(dataset_folder, [version]):
                return found
        except DataError:
            continue
    return None


def with_splits_of(previous: Manifest, options: Options, is_built: bool) -> Options:
    """The options, with the previous version's way to divide `train` where they give none."""
    recipe = previous.recipe
    if not options.has_groups:
        options = dataclasses.replace(
            options, group_by=recipe["group_by"], group_pattern=recipe["group_pattern"]
        )
    options = dataclasses.replace(options, resplit=options.resplit or (recipe["resplit"] and not is_built))
    if options.splits:
        return options
    return dataclasses.replace(
        options, splits=tuple(_shares_of(previous).items()), stratify=recipe["stratify"]
    )


def earlier_version(relatives: Relatives, options: Options) -> EarlierVersion | None:
    """The version whose class indexes and splits the build keeps. Refuses flags that would move samples."""
    if relatives.previous is None:
        other = relatives.named or relatives.liked
        return _as_earlier(*other, options, is_previous=False) if other else None
    folder, previous = relatives.previous
    earlier = _as_earlier(folder, previous, options, is_previous=True)
    if not earlier.keeps_splits:
        before = _split_flags(previous.recipe["splits"] or {}, previous.recipe)
        now = _split_flags(dict(options.splits), vars(options))
        raise UsageError(
            f"{folder} was built with {before}, so {now} would move its samples to other splits. "
            f"To keep them, leave out --splits and the flags that go with it. {earlier.way_out}"
        )
    return earlier


def _as_earlier(folder: str, version: Manifest, options: Options, is_previous: bool) -> EarlierVersion:
    followed = _name_of(version)
    if followed[:2] == (options.name, options.version) and EARLIER_VERSION in version.recipe:
        followed = VersionName(**version.recipe[EARLIER_VERSION])  # It is made again.
    return EarlierVersion(
        folder=folder,
        classes={feature.name: feature.class_names() for feature in version.schema.features},
        supervised=tuple(feature.name for feature in version.schema.supervised),
        fixes=Fixes.from_recipe(version.recipe),
        is_previous=is_previous,
        keeps_indexes=_is_in_series(followed, options),
        keeps_splits=_divides_alike(version, options),
        way_out=f"To start afresh, give a new major number: --version {_major(options.version) + 1}.0.0",
    )


def naming_earlier_version(draft: Manifest, job: Job) -> Manifest:
    """With the version in its recipe without which that gives another result, if there is one."""
    if job.earlier is None or not job.needs_earlier():
        return draft
    earlier = manifest.load(job.earlier.folder)
    needed = _name_of(earlier)._asdict()
    if all(getattr(earlier, part) == getattr(draft, part) for part in ("name", "version", "shards")):
        needed = earlier.recipe.get(EARLIER_VERSION, needed)  # It is made again, and cannot need itself.
    return dataclasses.replace(draft, recipe={**draft.recipe, EARLIER_VERSION: needed})


def _divides_alike(version: Manifest, options: Options) -> bool:
    before, now = _shares_of(version), dict(options.splits)
    if before.keys() != now.keys() or any(
        version.recipe[name] != getattr(options, name) for name in record.GROUPINGS
    ):
        return False
    if options.resplit and not version.recipe["resplit"]:
        return False
    return all(math.isclose(before[split], now[split], abs_tol=1e-6) for split in now)


def _split_flags(shares: dict[str, Any], recipe: Mapping[str, Any]) -> str:
    if not shares:
        return "no --splits"
    flags = ["--splits " + ",".join(f"{name}={float(share):g}" for name, share in shares.items())]
    flags += [f"{flag_of(name)} {shlex.quote(recipe[name])}" for name in record.GROUPINGS if recipe[name]]
    return " ".join([*flags, "--resplit"] if recipe["resplit"] else flags)


def check_like_can_be_replayed(job: Job) -> None:
    """For a job that runs no transform of a user's. The version itself may be SOURCE: it has their work."""
    if job.options.like is None:
        return
    liked = manifest.load(job.options.like)
    if record.had_own_transforms(liked) and job.origin.sources != [liked.digest]:
        raise UsageError(
            f"{record.unrecorded_transforms(liked)} To build without them, save what "
            f"`shardwright recipe {shlex.quote(job.options.like)}` prints, and give it to --config "
            "in place of --like, with another --version."
        )


def what_like_lacks(job: Job) -> list[str]:
    """A warning, where `--like` has no flags to replay for the raw data that is read."""
    if job.options.like is None or all(job.origin.sources):
        return []
    liked = manifest.load(job.options.like)
    return [] if record.knows_raw_data(liked) or job.origin.options else [record.unrecorded_reading(liked)]


def changes_since_last_version(new: Manifest, job: Job) -> list[str]:
    """Warnings, for what a comparison with the version before would trip over."""
    if job.earlier is None or not job.earlier.is_previous:
        return []
    previous = manifest.load(job.earlier.folder)
    warnings = []
    if changed := _changed_options(previous, new):
        advice = "" if job.options.like else f"; --like {shlex.quote(job.earlier.folder)} keeps it"
        warnings.append(f"the recipe differs from that of {previous.version} ({', '.join(changed)}){advice}")
    if record.had_own_transforms(previous) and not record.had_own_transforms(new):
        warnings.append(f"{previous.version} was built with Beam transforms of your own, and this was not")
    if previous.splits.keys() != new.splits.keys():
        new_splits, old_splits = ", ".join(new.splits), ", ".join(previous.splits)
        warnings.append(f"the source's splits give {new_splits}, where {previous.version} has {old_splits}")
    before, now = job.earlier.supervised, tuple(feature.name for feature in new.schema.supervised)
    if before != now:
        warnings.append(
            f"samples have {', '.join(now) or 'no labels'}, where those of {previous.version} have "
            f"{', '.join(before) or 'none'}"
        )
    return warnings


def _changed_options(previous: Manifest, new: Manifest) -> list[str]:
    before, now = dict(previous.recipe), dict(new.recipe)
    if record.knows_raw_data(previous) and record.knows_raw_data(new):
        before |= _reading_of(previous)
        now |= _reading_of(new)
    if before["strip_metadata"] is None:  # It was no choice, so --like would not keep it.
        before["strip_metadata"] = now["strip_metadata"]
    return [
        f"{flag_of(name)} {_as_text(before.get(name))} -> {_as_text(now.get(name))}"
        for name in OPTIONS
        if before.get(name) != now.get(name) and name not in (*FIX_OPTIONS, EARLIER_VERSION)
    ]


def _reading_of(version: Manifest) -> dict[str, Any]:
    """The flags that said how to read SOURCE, but for those that name files, which may well be new."""
    given = version.origin.options if version.origin else {}
    return {
        name: given[name] for name, option in SOURCE_OPTIONS.items() if name in given and not option.names
    }


def _as_text(value: object) -> str:
    if value is None or value is False or value == []:
        return "none"
    return shorten(value if isinstance(value, str) else json.dumps(value))
