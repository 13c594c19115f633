"""A build's arguments, made absolute and checked before any source is opened."""

import dataclasses
import os
import posixpath
from collections.abc import Sequence
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.dataset import layout, manifest
from shardwright.errors import UsageError
from shardwright.recipe.label_files import LabelFile
from shardwright.recipe.like import with_recipe_of
from shardwright.recipe.options import Options, parse_options

PathLike = str | os.PathLike[str]

KEYWORDS = (*Options.__annotations__, "no_strip_metadata")
"""One for each flag."""


class BuildArguments(NamedTuple):
    sources: tuple[str, ...]
    out: str
    options: Options
    is_named: bool  # If not, an archive's dataset will be named as its folder's would be.


def resolve(source: PathLike | Sequence[PathLike], out: PathLike, given: dict[str, Any]) -> BuildArguments:
    """`given` has the options by their `KEYWORDS`."""
    sources = _absolute_paths("SOURCE", [source] if isinstance(source, str | os.PathLike) else source)
    [out] = _absolute_paths("OUT", [out])
    if unknown := given.keys() - set(KEYWORDS):
        raise UsageError(f"there is no option {min(unknown)!r}. The options are {', '.join(KEYWORDS)}.")
    given = dict(given)
    if given.pop("no_strip_metadata", None):
        if given.get("strip_metadata"):
            raise UsageError("strip_metadata and no_strip_metadata are opposites. Give one of them.")
        given["strip_metadata"] = False
    if given.get("like") is not None:
        folder, version = manifest.find(given["like"])
        given = with_recipe_of(version, given) | {"like": folder}
    options = parse_options(sources[0], given)
    sources = [
        _highest_version(path) if path == storage.join(out, options.name) else path for path in sources
    ]
    if repeated := [path for path in sources if sources.count(path) > 1]:
        raise UsageError(f"{repeated[0]} is given twice as SOURCE. Give it once.")
    protect_sources(sources, out, options)
    options = dataclasses.replace(
        options,
        labels=tuple(map(_from_current_folder, options.labels)),
        classes=options.classes and storage.absolute(options.classes),
        exclude=options.exclude and storage.absolute(options.exclude),
        masks=options.masks and _masks_folder(options.masks),
        mask_classes=options.mask_classes and storage.absolute(options.mask_classes),
    )
    return BuildArguments(tuple(sources), out, options, is_named=given.get("name") is not None)


def protect_sources(sources: Sequence[str], out: str, options: Options) -> None:
    for source in sources:
        if (source + "/").startswith(storage.join(out, options.name, options.version) + "/"):
            raise UsageError(
                f"the build would write over its own source, {source}. Give another --version or OUT."
            )
        if source in (out, storage.join(out, options.name)) and not options.dry_run:
            raise UsageError(
                f"the dataset would be written into its source, {source}. Give another OUT or --name."
            )


def _absolute_paths(role: str, paths: Sequence[PathLike]) -> list[str]:
    if not paths or not all(map(os.fspath, paths)):
        raise UsageError("SOURCE and OUT cannot be empty. Give . for the current folder.")
    absolute = [storage.absolute(path) for path in paths]
    for path in absolute:
        if path.startswith(("http://", "https://")):
            raise UsageError(
                f"{role} cannot be {path}: HTTP is for reading datasets. Use a folder, s3:// or gs://."
            )
    return absolute


def _from_current_folder(text: str) -> str:
    """A value of --labels, made absolute if its file is there. Otherwise it is looked for in SOURCE."""
    for file in (LabelFile(text), LabelFile.parse(text)):
        path = storage.absolute(file.path)
        if storage.stat(path):
            return str(file._replace(path=path))
    return text


def _masks_folder(text: str) -> str:
    """A value of --masks, made absolute if it is there. Otherwise it names folders in SOURCE."""
    path = storage.absolute(text)
    return path if path == text or storage.stat(path) else posixpath.normpath(text)


def _highest_version(folder: str) -> str:
    """A dataset may be a source of its own next version. Any other folder comes back as it is."""
    versions = (storage.join(folder, version) for version in manifest.versions(folder))
    return next((path for path in versions if storage.stat(storage.join(path, layout.MANIFEST))), folder)
