"""Sizes as people write them."""

import re
from fractions import Fraction

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}


def bytes_in(text: str) -> int:
    """The bytes in "512", "64MB" or "1.5 GiB". Anything else is a `ValueError`."""
    try:
        number, unit = re.split(r"(?<=\d)\s*(?=[a-z]*$)", text.strip().lower(), maxsplit=1)
        return int(Fraction(number) * _UNITS[unit.removesuffix("b")])
    except (KeyError, ZeroDivisionError):
        raise ValueError(f"{text!r} is not a size") from None
