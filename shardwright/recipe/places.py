"""The paths in options: as people give them, and as a manifest records them with no trace of the machine."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shardwright import storage
from shardwright.errors import UsageError
from shardwright.recipe.declare import Names, Option
from shardwright.recipe.label_files import LabelFile
from shardwright.recipe.options import NO_MASKS, OPTIONS
from shardwright.text import printable

_IN_SOURCE = "<SOURCE>/"  # A path from SOURCE on.
_FOUND = "<found>/"  # What was looked for in SOURCE, and is again.
_OUTSIDE = "<outside>/"  # Only a name, of what has to be given again.


def from_folder(given: Mapping[str, Any], folder: str) -> dict[str, Any]:
    """The options, with relative paths counted from an absolute `folder`."""

    def whole(path: str) -> str:
        is_whole = path.startswith(("/", "~")) or storage.is_url(path)
        return storage.absolute(path if is_whole else storage.join(folder, path))

    def place(option: Option, path: str) -> str:
        if path.startswith((_IN_SOURCE, _FOUND, _OUTSIDE)):
            return path
        if option.names in (Names.LINES, Names.AS_IT_IS) or whole(path) == path or storage.stat(whole(path)):
            return whole(path)
        return _FOUND + posixpath.normpath(path)

    def step_from_folder(step: Any) -> Any:
        return whole(step) if isinstance(step, str) and step.rpartition(":")[0].endswith(".py") else step

    placed = dict(given)
    for name, value in given.items():
        option = OPTIONS[name]
        if option.names is None or (isinstance(value, Mapping) and option.names is Names.AS_IT_IS):
            continue
        if option.names is Names.CODE:
            placed[name] = tuple(map(step_from_folder, option.parse(value)))
        elif not option.is_given_lines(value):
            parsed = option.parse(value)
            if parsed and option.names is Names.LABEL_FILES:  # A file's own name may have a `=`.
                parsed = tuple(whole(text) if storage.stat(whole(text)) else text for text in parsed)
            placed[name] = _with_each_path(option, parsed, place)
    return placed


def in_source(given: Mapping[str, Any], source: str) -> dict[str, Any]:
    """The options that `from_folder` or a manifest gave, with their paths as a build takes them."""

    def place(option: Option, path: str) -> str:
        if path.startswith(_OUTSIDE):
            raise UsageError(
                f"the recipe has a {option.flag} that lay outside SOURCE, and knows only its name, "
                f"{printable(path.removeprefix(_OUTSIDE))}. Give {option.flag} again."
            )
        if path.startswith(_IN_SOURCE):
            return storage.join(source, path.removeprefix(_IN_SOURCE)).rstrip("/")
        return path.removeprefix(_FOUND)

    return {name: _with_each_path(OPTIONS[name], value, place) for name, value in given.items()}


def recorded(option: Option, value: Any, sources: Sequence[str], lines_of: Callable[[str], list[str]]) -> Any:
    """A build's value of an option, as a manifest holds it. `lines_of` reads a short file."""

    def place(option: Option, path: str) -> Any:
        if len(sources) == 1 and f"{path}/".startswith(f"{sources[0]}/"):
            return _IN_SOURCE + path[len(sources[0]) + 1 :]
        if option.names is Names.LINES:
            return lines_of(path)
        if path.startswith("/") or storage.is_url(path):
            return _OUTSIDE + storage.name(path)
        return _FOUND + path

    return option.as_json(_with_each_path(option, value, place))


def _with_each_path(option: Option, value: Any, change: Callable[[Option, str], Any]) -> Any:
    if option.names is Names.LABEL_FILES and value:
        files = map(LabelFile.parse, value)
        return tuple(str(file._replace(path=change(option, file.path))) for file in files)
    if option.names is Names.PAIRS and value:
        return tuple(pair._replace(where=change(option, pair.where)) for pair in option.parse(value))
    is_path = option.names and isinstance(value, str) and (option.names, value) != (Names.FOLDER, NO_MASKS)
    return change(option, value) if is_path else value
