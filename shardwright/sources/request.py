"""What the user said about the source, and the commands that say it otherwise."""

import dataclasses
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shardwright.images.recipe import PixelRange
from shardwright.text import printable

NO_LABEL = "none"
"""As `--label-field`: build without labels."""

NO_MASKS = "none"
"""As `--masks`: build without masks."""

# The values of `--unannotated`.
SKIP = "skip"
BACKGROUND = "background"
_NOT_FLAGS = (
    "path",
    "out",
    "given_path",
    "label_columns",
    "multi_hot_width",
    "object_class_field",
    "label_names_objects",
)
_LISTS_WITH_COMMAS = ("columns", "keep_field", "target_field", "pixel_range")


@dataclass(frozen=True)
class Request:
    """SOURCE, and the flags that say how to read it. Paths are absolute, or URLs."""

    path: str
    out: str = ""  # Skipped, should it lie inside the source.
    labels: tuple[str, ...] | str | None = None  # Each is FILE or SPLIT=FILE. FILE may be relative to SOURCE.
    classes: str | None = None  # The path of a list of class names.
    id_field: str | None = None
    image_field: str | None = None
    label_field: str | None = None
    split_field: str | None = None
    companion: tuple[str, ...] = ()
    kind: str | None = None
    columns: tuple[str, ...] = ()
    label_pattern: str | None = None
    multi_label: bool = False
    label_separator: str | None = None
    literal_labels: bool = False
    target_field: tuple[str, ...] = ()
    objects_field: str | None = None
    box_format: str | None = None
    masks: str | None = None  # A folder, or else how the paths of some folders in SOURCE end.
    mask_classes: str | None = None
    pixel_range: PixelRange | None = None
    keep_field: tuple[str, ...] = ()
    strip_metadata: bool = True
    encoding: str = "utf-8"
    ignore: tuple[str, ...] = ()
    unannotated: str | None = None
    given_path: str = ""  # SOURCE as the user gave it, where `path` has become a folder inside that.

    # What `settle_labels` makes of the flags, once it has seen some records.
    label_columns: tuple[str, ...] = ()  # Fields of 0 and 1, whose names are the classes.
    multi_hot_width: int = 0  # Where the label is a list with a 0 or a 1 for each class, its length.
    object_class_field: str | None = None  # Among each object's own fields.
    label_names_objects: bool = False  # Whether objects have no such field, and take the record's label.

    @property
    def settled_classes(self) -> tuple[str, ...] | None:
        """The classes in order, where the form of the labels gives them."""
        return self.label_columns or tuple(map(str, range(self.multi_hot_width))) or None

    @property
    def asks_for_masks(self) -> bool:
        return self.masks != NO_MASKS and bool(self.masks or self.mask_classes)

    @property
    def wants_labels(self) -> bool:
        if self.target_field and self.label_field is None:
            return self.multi_label or self.label_pattern is not None
        return self.label_field not in (NO_LABEL, "")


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
    for field in dataclasses.fields(changed):
        value = getattr(changed, field.name)
        if field.name not in _NOT_FLAGS and value != field.default:
            words += _flag_words(field.name, value)
    return printable(shlex.join(words))


def choices(commands: Mapping[str, str]) -> str:
    """The lines that end an error: each key says what its command does, and completes "To ...:"."""
    return "".join(f"\nTo {purpose}:\n  {command}" for purpose, command in commands.items())


def _flag_words(field: str, value: Any) -> Iterator[str]:
    flag = f"--{field.replace('_', '-')}"
    if isinstance(value, bool):
        yield flag if value else f"--no-{flag[2:]}"
        return
    if field in _LISTS_WITH_COMMAS:
        value = ",".join(map(str, value))
    values = value if isinstance(value, tuple) else [value]
    for text in map(str, values):
        if text.startswith("-"):  # On its own, it would be taken for a flag.
            yield f"{flag}={text}"
        else:
            yield from (flag, text)
