"""What the user said about the source, and the commands that say it otherwise."""

import dataclasses
import glob
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shardwright.errors import DataError
from shardwright.recipe.declare import Option
from shardwright.recipe.options import NO_MASKS as NO_MASKS
from shardwright.recipe.options import SOURCE_OPTIONS, SourceOptions
from shardwright.recipe.values import is_ending
from shardwright.text import plain, printable

NO_LABEL = "none"
"""As `--label-field`: build without labels."""

# The values of `--unannotated`.
SKIP = "skip"
BACKGROUND = "background"


@dataclass(frozen=True)
class Request(SourceOptions):
    """SOURCE, and the flags that say how to read it.

    Paths are absolute, or URLs. But a file of `labels` may be relative to SOURCE, and `masks` may say how
    the paths of some folders in SOURCE end.
    """

    path: str
    out: str = ""  # Skipped, should it lie inside the source.
    given_path: str = ""  # SOURCE as the user gave it, where `path` has become a folder inside that.

    # What `settle_labels` makes of the flags, once it has seen some records.
    label_columns: tuple[str, ...] = ()  # Fields of 0 and 1, whose names are the classes.
    multi_hot_width: int = 0  # Where the label is a list with a 0 or a 1 for each class, its length.
    object_class_field: str | None = None  # Among each object's own fields.
    label_names_objects: bool = False  # Whether objects have no such field, and take the record's label.

    @classmethod
    def of(cls, source: str, out: str, options: SourceOptions) -> "Request":
        return cls(source, out, **{name: getattr(options, name) for name in SOURCE_OPTIONS})

    @property
    def settled_classes(self) -> tuple[str, ...] | None:
        """The classes in order, where the form of the labels gives them."""
        return self.label_columns or tuple(map(str, range(self.multi_hot_width))) or None

    @property
    def hidden(self) -> tuple[str, ...]:
        """Globs for the files that no kind is to see: those ignored, and the partners of `--pair`."""
        places = [where for _, where in self.pair if not where.startswith("/")]
        return (*self.ignore, *("*" * is_ending(where) + glob.escape(where) for where in places))

    @property
    def asks_for_masks(self) -> bool:
        return self.masks != NO_MASKS and bool(self.masks or self.mask_classes)

    @property
    def wants_labels(self) -> bool:
        if self.target_field and self.label_field is None:
            return self.multi_label or self.label_pattern is not None
        return self.label_field not in (NO_LABEL, "")


def pair_column(name: str) -> str:
    """The companion as which a table gives the column of a `--pair`."""
    return f"pair_{name}"


def some(names: Iterable[str]) -> str:
    """The first few, for a message."""
    ordered = sorted(set(names))
    return printable(", ".join(ordered[:4])) + (" and others" if len(ordered) > 4 else "")


def build_command(request: Request, **changes: Any) -> str:
    """The user's command, with some of `Request`'s fields changed. It must end its line in a message.

    For example, `build_command(request, kind="folders")` is "shardwright build /in /out --kind folders".
    """
    changed = dataclasses.replace(request, **changes)
    source = changes.get("path") or request.given_path or request.path
    words = ["shardwright", "build", source, changed.out or "OUT"]
    for name, option in SOURCE_OPTIONS.items():
        if (value := getattr(changed, name)) != option.default:
            words += _flag_words(option, value)
    return printable(shlex.join(words))


def command_adding(request: Request, option: str, *values: Any, **changes: Any) -> str:
    """`build_command`, with further values for an option that may be repeated, such as `ignore`."""
    return build_command(request, **{option: (*(getattr(request, option) or ()), *values)}, **changes)


def in_doubt(request: Request, cause: str, commands: Mapping[str, str]) -> DataError:
    """The refusal of a SOURCE that has several readings. `commands` are as for `choices`."""
    return DataError(f"in {printable(request.path)}, {cause}.{choices(commands)}")


def choices(commands: Mapping[str, str]) -> str:
    """The lines that end an error: each key says what its command does, and completes "To ...:"."""
    return "".join(f"\nTo {plain(purpose)}:\n  {plain(command)}" for purpose, command in commands.items())


def _flag_words(option: Option, value: Any) -> Iterator[str]:
    flag = option.flag
    if isinstance(value, bool):
        yield flag if value else f"--no-{flag[2:]}"
        return
    if isinstance(value, tuple) and not option.repeats:
        value = ",".join(map(str, value))
    values = value if isinstance(value, tuple) else [value]
    for text in map(str, values):
        if text.startswith("-"):  # On its own, it would be taken for a flag.
            yield f"{flag}={text}"
        else:
            yield from (flag, text)
