"""Recipe files: TOML whose keys are the keywords of `shardwright.build`."""

import difflib
import tomllib
from collections.abc import Mapping
from typing import Any

from shardwright.errors import UsageError
from shardwright.recipe.options import OPTIONS

KEYWORDS = (*OPTIONS, "no_strip_metadata")


def checked_keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set, by the names of `OPTIONS`. Refuses a keyword or a value that is wrong."""
    for name in given:
        if name not in KEYWORDS:
            similar = difflib.get_close_matches(name.lower(), KEYWORDS, n=1, cutoff=0.7)
            hint = f"Did you mean {similar[0]}?" if similar else f"The options are {', '.join(KEYWORDS)}."
            raise UsageError(f"there is no option {name!r}. {hint}")
    keywords = {name: value for name, value in given.items() if value is not None}
    if OPTIONS["strip_metadata"].parse(keywords.pop("no_strip_metadata", False)):
        if keywords.get("strip_metadata"):
            raise UsageError("strip_metadata and no_strip_metadata are opposites. Give one of them.")
        keywords["strip_metadata"] = False
    for name, value in keywords.items():
        if not OPTIONS[name].is_given_lines(value):
            OPTIONS[name].parse(value)
    return keywords


def from_toml(text: str) -> dict[str, Any]:
    """A recipe's checked keywords. A key may be spelt as its flag is."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f'this is not TOML: {error}. Write lines such as resize = 256 and name = "pets", with '
            "straight quotes around text, and single ones where it has a backslash."
        ) from None
    given: dict[str, Any] = {}
    for key, value in document.items():
        name = key.lstrip("-").replace("-", "_")
        if name in given:
            raise UsageError(f"{name} is given twice, once with - for _. Remove one.")
        if name in ("source", "out", "config", "verbose", "json"):
            raise UsageError(f"{name} is no part of a recipe. Remove it, and give it in the command.")
        given[name] = value
    return checked_keywords(given)


def to_toml(keywords: Mapping[str, Any]) -> str:
    import tomlkit

    document = tomlkit.document()
    for name, value in keywords.items():
        if isinstance(value, dict):  # A line that is added below a [table] would fall into it.
            table = tomlkit.inline_table()
            table.update(value)
            document[name] = table
        elif isinstance(value, list):
            array = tomlkit.array()
            array.extend(value)
            document[name] = array.multiline(OPTIONS[name].is_given_lines(value))
        else:
            document[name] = value
    return tomlkit.dumps(document)
