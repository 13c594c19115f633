"""A build's arguments, made absolute and checked before any source is opened."""

import dataclasses
import itertools
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.dataset import manifest
from shardwright.errors import DataError, UsageError
from shardwright.features.arrays import EMBEDDING
from shardwright.recipe import config, places, record, steps
from shardwright.recipe.earlier import EARLIER_VERSION
from shardwright.recipe.fixes import FIX_OPTIONS
from shardwright.recipe.options import OPTIONS, SOURCE_OPTIONS, Options
from shardwright.recipe.parsing import parse_options
from shardwright.text import printable

# The options that a built dataset, as SOURCE, must not go through a second time.
_DONE_ONCE = (("steps",), ("tile", "overlap", "min_visible"), ("resplit",), ("embed",))

PathLike = str | os.PathLike[str]


class BuildArguments(NamedTuple):
    sources: tuple[str, ...]
    out: str
    options: Options
    is_named: bool  # If not, an archive's dataset will be named as its folder's would be.
    lines: dict[str, Sequence[str]]  # Of the options that were given a file's lines in place of its path.


def resolve(source: PathLike | Sequence[PathLike], out: PathLike, given: dict[str, Any]) -> BuildArguments:
    """`given` has the options by their keywords. They override `config`'s, and those override `like`'s."""
    sources = _absolute_paths("SOURCE", [source] if isinstance(source, str | os.PathLike) else source)
    [out] = _absolute_paths("OUT", [out])
    given = places.from_folder(config.checked_keywords(given), storage.absolute("."))
    recipes = {}
    if "config" in given:
        recipes[f"--config {printable(given['config'])}"] = from_file = _read_config(given["config"])
        given = record.overridden(from_file, given)
    if "like" in given:
        given["like"], liked = manifest.find(given["like"])
        recipes[f"{liked.name} {liked.version}"] = from_liked = _taken_from(liked, sources, given)
        given = record.overridden(from_liked, given)
    if "steps" in given:
        given["steps"] = _packed_steps(given["steps"], recipes)
    given = places.in_source(given, sources[0])
    lines = {name: given.pop(name) for name in list(given) if OPTIONS[name].is_given_lines(given[name])}
    options = _with_embedding(_with_tiles(parse_options(sources[0], given)))
    sources = [
        _highest_version(path) if path == storage.join(out, options.name) else path for path in sources
    ]
    if repeated := [path for path in sources if sources.count(path) > 1]:
        raise UsageError(f"{repeated[0]} is given twice as SOURCE. Give it once.")
    protect_sources(sources, out, options)
    _refuse_whole_globs(options.ignore, sources)
    if options.tile and not options.embed:
        _refuse_tiling_embedded(sources)
    return BuildArguments(tuple(sources), out, options, "name" in given, lines)


def _packed_steps(given: Any, recipes: Mapping[str, Mapping[str, Any]]) -> tuple[steps.PackedStep, ...]:
    from shardwright.steps.packing import pack

    packed = tuple(pack(step) for step in steps.listed(given) if not isinstance(step, Mapping))
    for where, recipe in {**recipes, "steps=": {"steps": given}}.items():
        steps.check_given_again(steps.recorded_in(recipe.get("steps")), packed, where)
    return packed


def _with_tiles(options: Options) -> Options:
    if options.tile is None:
        return options
    from shardwright.steps.packing import pack
    from shardwright.steps.tiles import Tiles

    tiles = pack(Tiles(options.tile, options.overlap or 0))._replace(name=OPTIONS["tile"].flag)
    return dataclasses.replace(options, steps=(*options.steps, tiles))


def _with_embedding(options: Options) -> Options:
    """`embed` then has the model's revision."""
    if options.embed is None:
        return options
    from shardwright.steps.embedding import Embed
    from shardwright.steps.models import ModelFiles
    from shardwright.steps.packing import pack

    step = Embed(ModelFiles.find(options.embed))
    packed = pack(step)._replace(name=OPTIONS["embed"].flag, fingerprint=step.fingerprint())
    return dataclasses.replace(options, embed=step.files.recorded, steps=(*options.steps, packed))


def _read_config(path: str) -> dict[str, Any]:
    from shardwright.sources.files.text import NotText, TextFile

    where = f"--config {printable(path)}"
    entry = storage.stat(path)
    if entry is None or entry.is_dir:
        raise UsageError(f"{where}: there is no such file. `shardwright recipe DATASET` prints one.")
    try:
        given = config.from_toml(TextFile(path, "utf-8").read())
        if "embed" in given and os.path.isdir(model := os.path.join(storage.parent(path), given["embed"])):
            given["embed"] = model
        return places.from_folder(given, storage.parent(path))
    except NotText:
        raise UsageError(f"{where}: this is not text in UTF-8. Save it as that.") from None
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None


def _taken_from(liked: manifest.Manifest, sources: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """What `--like` replays. Its fixes are not among them, since they add to those that are given."""
    not_taken = {"version", EARLIER_VERSION, *FIX_OPTIONS}
    built = list(map(_built_at, sources))
    if liked.origin and record.knows_raw_data(liked) and all(built):
        not_taken |= liked.origin.options.keys() & SOURCE_OPTIONS.keys()  # They have done their work.
    for names in _DONE_ONCE:
        if all(source and source.recipe[name] == liked.recipe[name] for source in built for name in names):
            not_taken.update(names)
    if "steps" in given or "tile" in given:  # They make other images than those that were embedded.
        not_taken.discard("embed")
    return {name: value for name, value in record.keywords_of(liked).items() if name not in not_taken}


def _built_at(source: str) -> manifest.Manifest | None:
    entry = storage.stat(source)
    if entry is None or not entry.is_dir:
        return None
    try:
        return manifest.find(source)[1]
    except (UsageError, DataError):
        return None


def _refuse_tiling_embedded(sources: Sequence[str]) -> None:
    for built in filter(None, map(_built_at, sources)):
        if any(column.name == EMBEDDING for column in built.schema.array_columns):
            raise UsageError(
                f"{built.name} {built.version} has embeddings, and each tile would keep that of its whole "
                "image. Give --embed MODEL too, or the raw data as SOURCE."
            )


def _refuse_whole_globs(globs: Sequence[str], sources: Sequence[str]) -> None:
    for glob, source in itertools.product(globs, sources):
        if glob.startswith(f"{source}/"):
            inner = shlex.quote(glob.removeprefix(f"{source}/"))
            raise UsageError(
                printable(f"--ignore counts from SOURCE, so {glob} matches nothing. Give --ignore {inner}")
            )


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


def _highest_version(folder: str) -> str:
    """A dataset may be a source of its own next version. Any other folder comes back as it is."""
    return storage.join(folder, manifest.highest_version(folder) or "")
