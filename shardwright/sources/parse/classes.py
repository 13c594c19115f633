"""Lists of class names: the file of `--classes`, and those that containers bring."""

import re
from collections.abc import Iterable, Sequence

from shardwright import storage
from shardwright.errors import BadRow, DataError, UsageError
from shardwright.features.classes import clean_label
from shardwright.limits import MAX_CLASSES
from shardwright.sources.files.names import IMAGES
from shardwright.sources.files.text import TextFile
from shardwright.text import printable

_NUMBERED = re.compile(r"(?P<index>[0-9]{1,6}) *[:\t](?P<name>.*)")
_LABELLED_IMAGE = re.compile(rf".+\.({'|'.join(sorted(IMAGES))})[\s,;]", re.IGNORECASE)


def read_classes(path: str, encoding: str = "utf-8") -> tuple[str, ...]:
    """The names in a file that has one a line. Blank lines do not count."""
    path = storage.absolute(path)
    entry = storage.stat(path)
    if entry is None or entry.is_dir:
        raise UsageError(f"--classes {path}: no such file. Give a text file with one class name a line.")
    lines: dict[str, int] = {}
    for number, name in enumerate(_lines(TextFile(path, encoding)), 1):
        if name and lines.setdefault(name, number) != number:
            raise DataError(
                f"{path} names the class {name!r} twice, on lines {lines[name]} and {number}. Remove one."
            )
    if not lines:
        raise DataError(f"{path} names no class. Write one class name a line.")
    return tuple(lines)


def container_classes(
    file: TextFile, *, numbered: bool = False, has_blank_names: bool = False
) -> tuple[str, ...] | None:
    """The names that a container's indexes stand for, if the file is there and is no list of images.

    With `numbered`, the lines may give their own indexes, as TF-Slim's `0:daisy` does.
    """
    entry = storage.stat(file.path)
    if entry is None or entry.is_dir:
        return None
    names = _lines(file)
    while names and not names[-1]:
        names.pop()
    if names and all(_LABELLED_IMAGE.match(name) for name in names[-3:]):
        return None
    if numbered:
        matches = [_NUMBERED.fullmatch(name) for name in names if name]
        by_index = {int(match["index"]): match["name"] for match in matches if match}
        if matches and len(by_index) == len(matches):
            names = [by_index.get(index, str(index)) for index in range(max(by_index) + 1)]
    if not has_blank_names:
        if not names:
            raise DataError(f"{printable(file.path)} is empty. Write one class name a line, or delete it.")
        refuse_blank_lines(names, file.path)
    return distinct(names) or None


def refuse_blank_lines(lines: Sequence[str], path: str) -> None:
    """In a list whose lines stand for indexes, one tool counts a blank line and another does not."""
    if "" in lines:
        raise DataError(
            f"{printable(path)}, line {lines.index('') + 1}: a blank line stands among the classes, so their "
            "numbers are in doubt. Delete it, or write a name there if it stands for a class."
        )


def one_class_list(lists: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """The names that all these files give."""
    first, classes = next(iter(lists.items()))
    for other in lists:
        if lists[other] != classes:
            raise DataError(
                f"{printable(first)} and {printable(other)} name different classes, or in another "
                "order. Make them the same, or build each part by itself."
            )
    return classes


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """A name for each index. A blank or repeated one (ImageNet has two cranes) gets its index added."""
    found: dict[str, None] = {}
    for index, raw in enumerate(names):
        name = " ".join(clean_label(raw).splitlines())
        while not name or name in found:
            name = f"{name} ({index})".lstrip()
        found[name] = None
    return tuple(found)


def _lines(file: TextFile) -> list[str]:
    content = file.read()
    if "\0" in content:
        raise DataError(f"{file.path} is not text. Save it as UTF-8, with one class name a line.")
    names = [clean_label(line) for line in content.splitlines()]
    if len(names) - names.count("") > MAX_CLASSES:
        raise DataError(f"{file.path} names more than {MAX_CLASSES:,} classes, which is the limit.")
    return names


class LooseClasses(tuple[str, ...]):
    """Names from a list that merely lies beside the labels, and does not say where their numbers start."""


def class_name(index: int, classes: Sequence[str] | None) -> str | None:
    """The label that a container's index stands for. As in TFDS, -1 is none."""
    if index == -1:
        return None
    if classes and not 0 <= index < len(classes):
        if index == len(classes) and isinstance(classes, LooseClasses):
            raise DataError(
                f"a sample has the label {index}, and the list of classes has {len(classes)} names. If "
                "labels start at 1, every class would be off by one: put a name such as 'background' first "
                "in the list. If the list is not theirs, leave it out with --ignore."
            )
        raise BadRow(f"has the label {index}, and the classes are numbered 0 to {len(classes) - 1}")
    return classes[index] if classes else str(index)
