"""What the cache of prepared images holds, and pruning it. `transforms/prepare/cache.py` makes its packs."""

import json
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from shardwright import storage
from shardwright.images.recipe import Recipe

IMAGES_ENDING = ".pack"
LIST_ENDING = ".list"
_LAST_USE = "used.json"


class CachedRecipe(NamedTuple):
    """The folder of all that was prepared in one way."""

    last_used: float  # In seconds since 1970. It is 0 where that is unknown.
    flags: str
    folder: str
    file_sizes: dict[str, int]  # By path in the folder.

    @property
    def size(self) -> int:
        return sum(self.file_sizes.values())


def new_pack_id() -> str:
    """The last part of a pack's name. Older packs' sort first."""
    return f"{time.time_ns():016x}{os.urandom(4).hex()}"


def note_use(folder: str, recipe: Recipe) -> None:
    storage.write(storage.join(folder, _LAST_USE), json.dumps([time.time(), _flags_of(recipe)]).encode())


def _flags_of(recipe: Recipe) -> str:
    flags = []
    if isinstance(recipe.resize, tuple):
        width, height = recipe.resize
        flags.append(f"--resize {width}x{height} --fit {recipe.fit}")
    elif recipe.resize:
        flags.append(f"--resize {recipe.resize}")
    if recipe.filter != "lanczos":
        flags.append(f"--filter {recipe.filter}")
    flags.append(f"--format {recipe.encoding}")
    if recipe.encoding == "jpeg":
        flags.append(f"--quality {recipe.quality}")
    if recipe.pixel_range:
        flags.append(f"--pixel-range {recipe.pixel_range.low:g},{recipe.pixel_range.high:g}")
    if recipe.first_frame:
        flags.append("--first-frame")
    if not recipe.strip_metadata:
        flags.append("--no-strip-metadata")
    return " ".join(flags)


def list_recipes(cache: str) -> list[CachedRecipe]:
    """The least recently used comes first."""
    found = []
    for entry in storage.list_dir(cache):
        if entry.is_dir and not entry.is_link:
            folder = storage.join(cache, entry.name)
            if sizes := {path: max(file.size, 0) for path, file in storage.walk(folder)}:
                found.append(CachedRecipe(*_last_use(folder), folder, sizes))
    return sorted(found)


def _last_use(folder: str) -> tuple[float, str]:
    [note] = storage.read_if_there([storage.join(folder, _LAST_USE)])
    try:
        seconds, flags = json.loads(note or b"")
        return float(seconds), str(flags)
    except (ValueError, TypeError):  # An earlier release wrote no note, and a power cut may empty one.
        return 0, "unknown"


def prune(cache: str, limit: int) -> int:
    """Delete packs until the cache has at most `limit` bytes. Gives the number of bytes freed.

    The least recently used recipe goes first, and of one recipe the oldest packs.
    """
    recipes = list_recipes(cache)
    excess, freed = sum(recipe.size for recipe in recipes) - limit, 0
    for recipe in recipes:
        for paths in _packs_to_lose_first(recipe):
            if freed >= excess:
                return freed
            for path in paths:
                storage.remove(storage.join(recipe.folder, path))
                freed += recipe.file_sizes[path]
        storage.remove(recipe.folder)
    return freed


def _packs_to_lose_first(recipe: CachedRecipe) -> Iterator[list[str]]:
    """Each pack's files. Its list goes before its images, so that no list is left to promise them."""
    sizes = recipe.file_sizes
    listed = [path.removesuffix(LIST_ENDING) for path in sizes if path.endswith(LIST_ENDING)]
    listed.sort(key=lambda pack: pack.rpartition("-")[2])
    packs = [
        [path for path in (pack + LIST_ENDING, pack + IMAGES_ENDING) if path in sizes] for pack in listed
    ]
    in_use = {_LAST_USE, *(path for paths in packs for path in paths)}
    yield [path for path in sizes if path not in in_use]  # What killed builds left, and damaged packs.
    yield from packs
    if _LAST_USE in sizes:
        yield [_LAST_USE]
