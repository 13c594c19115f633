"""What there is to say about an option. `options.py` says it once for each, and all else asks that."""

import dataclasses
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from shardwright.errors import UsageError
from shardwright.recipe import values


class Group(Enum):
    """The headings of `--help`, in order."""

    COMMON = "the common flags"
    VERSIONS = "versions and files"
    IMAGES = "images"
    READING = "reading SOURCE and its labels"
    SPATIAL = "boxes and masks"
    SPLITS = "splits"
    FIXES = "fixes, which leave the raw data alone"
    RUNNING = "running"


class Kept(Enum):
    """Where a manifest records an option. `--like` and `shardwright recipe` give back what is kept."""

    RECIPE = auto()  # It shapes what is stored, and is under the digest.
    ORIGIN = auto()  # It says how to read SOURCE. The digest covers only what came of that.
    NOWHERE = auto()


class Names(Enum):
    """What an option's path leads to."""

    LINES = auto()  # A short file, whose lines may be given in its place.
    LABEL_FILES = auto()  # Each is FILE or SPLIT=FILE, and may be looked for in SOURCE.
    FOLDER = auto()  # It may be looked for in SOURCE.
    PAIRS = auto()  # Each is NAME=WHERE, and WHERE may be a folder.
    CODE = auto()  # Each may be FILE.py:NAME.
    AS_IT_IS = auto()  # A dataset or a recipe.


@dataclasses.dataclass(frozen=True)
class Option:
    group: Group
    placeholder: str  # For its value in `--help`. A switch has none.
    help: str
    parser: Callable[[Any], Any] = values.truth
    expected: str = "true or false"  # What to give instead of a value that the parser refuses.
    kept: Kept = Kept.NOWHERE
    repeats: bool = False  # Its flag is given once for each item. Other lists have commas.
    names: Names | None = None
    as_json: Callable[[Any], Any] = values.as_json  # The parser takes what it gives.
    name: str = ""  # This and `default` are its field's.
    default: Any = None

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    def parse(self, value: Any) -> Any:
        try:
            return self.parser(value)
        except UsageError:
            raise
        except (ValueError, TypeError, ZeroDivisionError, KeyError, AttributeError) as error:
            raise UsageError(f"{self.flag} cannot be {value!r}. Give {self.expected}.") from error

    def is_given_lines(self, value: Any) -> bool:
        """Whether the value is a file's lines, and not its path."""
        is_list = self.names is Names.LINES and isinstance(value, list | tuple)
        return is_list and all(isinstance(line, str) and "\n" not in line for line in value)


def flag_of(name: str) -> str:
    return "--step" if name == "steps" else f"--{name.replace('_', '-')}"


def option(default: Any, *about: Any, **more: Any) -> Any:
    """A dataclass's field that is an option. The arguments after `default` are `Option`'s."""
    return dataclasses.field(default=default, metadata={"option": Option(*about, **more)})


def options_of(fields_class: type) -> dict[str, Option]:
    return {
        field.name: dataclasses.replace(field.metadata["option"], name=field.name, default=field.default)
        for field in dataclasses.fields(fields_class)
    }
