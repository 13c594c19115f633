"""Words for people, the same in the page and in the terminal."""

import re

# What a terminal would obey, what would reorder a line or hide in a name, and what cannot be encoded.
# The joiners U+200C and U+200D stay, since Persian and emoji are written with them.
_UNSEEN = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff]"
)


def plain(text: object) -> str:
    """`text` with its control characters spelled out. Whatever came from a user's files goes through this."""
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], str(text))


def plural(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
