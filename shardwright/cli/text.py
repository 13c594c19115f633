"""Text for a terminal."""

import json
import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

from shardwright.text import plain

_OFFERED_COMMANDS = re.compile(r"(\nTo .*:\n  shardwright .*)+\Z")


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def table(header: Sequence[str], rows: Sequence[Sequence[object]], indent: str = "  ") -> str:
    """Aligned columns. Those of whole numbers are set to the right."""
    numeric = [bool(rows) and all(isinstance(row[i], int) for row in rows) for i in range(len(header))]
    cells = [
        [f"{cell:,}" if isinstance(cell, int) else plain(cell) for cell in row] for row in (header, *rows)
    ]
    widths = [max(map(_width, column)) for column in zip(*cells)]

    def padded(cell: str, width: int, right: bool) -> str:
        room = " " * (width - _width(cell))
        return room + cell if right else cell + room

    return "\n".join(indent + "  ".join(map(padded, row, widths, numeric)).rstrip() for row in cells)


def _width(cell: str) -> int:
    """In a terminal's columns: two for a Chinese letter, and none for an accent."""
    if cell.isascii():
        return len(cell)
    shown = (letter for letter in cell if unicodedata.category(letter) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in shown)


def say(text: str) -> None:
    """A line of progress, a warning or an error, on standard error."""
    print("\n".join(map(plain, text.split("\n"))), file=sys.stderr, flush=True)


def warn(warning: str) -> None:
    """One line, whatever names it holds, and then the lines of the commands that it offers."""
    commands = found[0] if (found := _OFFERED_COMMANDS.search(warning)) else ""
    say(f"warning: {plain(warning.removesuffix(commands))}{commands}")


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2))
