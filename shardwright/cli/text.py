"""Text for a terminal. Whatever came from a user's files goes through `plain`."""

import json
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

_REORDERING = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\u2028\u2029")


def plain(text: object, *, lines: bool = False) -> str:
    """`text` with control characters spelled out, so that a terminal shows them and obeys none."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_control(c) and not (lines and c == "\n") else c for c in text)


def _is_control(character: str) -> bool:
    return character in _REORDERING or unicodedata.category(character) in ("Cc", "Cs")


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]], indent: str = "  ") -> str:
    """Aligned columns. Those of whole numbers are set to the right."""
    numeric = [bool(rows) and all(isinstance(row[i], int) for row in rows) for i in range(len(header))]
    cells = [
        [f"{cell:,}" if isinstance(cell, int) else plain(cell) for cell in row] for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    aligned = [
        [
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric)
        ]
        for row in cells
    ]
    return "\n".join(indent + "  ".join(row).rstrip() for row in aligned)


def say(text: str) -> None:
    """A line of progress, a warning or an error, on standard error."""
    print(plain(text, lines=True), file=sys.stderr, flush=True)


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2))
