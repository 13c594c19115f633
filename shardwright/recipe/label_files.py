"""The values of `--labels`: a file, or `SPLIT=FILE`."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

_WITH_SPLIT = re.compile(r"(?P<split>[A-Za-z][A-Za-z0-9_-]*)=(?P<path>.+)", re.DOTALL)


class LabelFile(NamedTuple):
    path: str
    split: str | None = None  # That of all its rows, if the user named one.

    @classmethod
    def parse(cls, text: str) -> Self:
        """By its form alone. A caller first asks whether the whole text is a file's path."""
        if found := _WITH_SPLIT.fullmatch(text):
            return cls(found["path"], found["split"].lower().replace("-", "_"))
        return cls(text)

    def __str__(self) -> str:
        return f"{self.split}={self.path}" if self.split else self.path


def paths_in(values: Iterable[str] | None) -> list[str]:
    """The paths in values of `--labels`."""
    return [LabelFile.parse(text).path for text in values or ()]
