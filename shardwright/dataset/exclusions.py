"""The lines that `report --exclude-list` writes and `build --exclude` reads: `ID`, or `SPLIT<tab>ID`."""

import contextlib
import json
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from shardwright.dataset import layout


def quoted(text: str) -> str:
    """Text that a line could not hold as it is stands in quotes, as in JSON."""
    is_plain = text.isprintable() and text == text.strip() and not text.startswith('"')
    return text if is_plain else json.dumps(text)


def unquoted(written: str) -> str:
    written = written.strip()
    if written.startswith('"'):
        with contextlib.suppress(ValueError):
            return json.loads(written)
    return written


class Exclusion(NamedTuple):
    split: str  # Empty for every split.
    id: str

    @classmethod
    def parse(cls, line: str) -> "Exclusion":
        split, tab, sample_id = line.strip().partition("\t")
        split = split.strip().lower()
        if not tab or not layout.SPLIT.fullmatch(split):
            split, sample_id = "", line
        return cls(split, unquoted(sample_id))

    def line(self) -> str:
        return f"{self.split}\t{quoted(self.id)}" if self.split else quoted(self.id)

    def normalised(self) -> "Exclusion":
        """The same for the spellings that Windows, macOS and Linux give one file's name."""
        return Exclusion(self.split, unicodedata.normalize("NFC", self.id).replace("\\", "/"))


class ExclusionList:
    """An entry names a sample in any spelling, unless it is `literal`: some sample is spelled just so."""

    def __init__(self, entries: Iterable[Exclusion], literal: Collection[Exclusion] = ()) -> None:
        self._literal = literal
        self._by_normal_form: defaultdict[Exclusion, list[Exclusion]] = defaultdict(list)
        for entry in entries:
            self._by_normal_form[entry.normalised()].append(entry)

    def __bool__(self) -> bool:
        return bool(self._by_normal_form)

    def naming(self, sample: Exclusion) -> list[Exclusion]:
        """The entries for a sample's split and id."""
        entries = self._by_normal_form.get(sample.normalised(), ())
        return [entry for entry in entries if entry == sample or entry not in self._literal]
