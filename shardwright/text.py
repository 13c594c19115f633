"""Text from users' files, made safe for datasets, messages, terminals and pages."""

import difflib
import re
from collections.abc import Iterable

# What a terminal would obey, what would reorder a line or hide in a name, and what cannot be encoded.
# The joiners U+200C and U+200D stay, since Persian and emoji are written with them.
_UNSEEN = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff]"
)
_BLANK_EDGES = re.compile(r"^[\s\ufeff\u200b]+|(?<![\s\ufeff\u200b])[\s\ufeff\u200b]+$")


def plain(text: object) -> str:
    """`text` with its control characters spelled out. All that is shown to people goes through this."""
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], str(text))


def printable(text: str) -> str:
    """Text that encodes as UTF-8, which a file's name need not. Stray bytes become `\\xe9`."""
    if text.isascii():
        return text
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace").decode()


def shorten(text: str, length: int = 80) -> str:
    """`printable` text of at most `length` letters."""
    return printable(text if len(text) <= length else f"{text[: length - 3]}...")


def trim(text: str) -> str:
    """`str.strip`, which also removes byte-order marks and spaces of no width."""
    return text.strip() if text.isascii() else _BLANK_EDGES.sub("", text)


def nearest(wanted: str, names: Iterable[str]) -> str:
    """The name that is most like `wanted`, whatever its case. Of equals, the first in sorted order."""
    matcher = difflib.SequenceMatcher(b=wanted.casefold(), autojunk=False)
    best, best_ratio = "", -1.0
    for name in sorted(names):
        matcher.set_seq1(name.casefold())
        if matcher.quick_ratio() > best_ratio and (ratio := matcher.ratio()) > best_ratio:
            best, best_ratio = name, ratio
    return best


def plural(count: int, one: str, many: str = "") -> str:
    """A count and its noun, as in "1 class" or "2,000 classes"."""
    noun = one if count == 1 else many or f"{one}s"
    return f"{count:,} {noun}"
