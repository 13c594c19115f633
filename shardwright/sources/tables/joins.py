"""Lists that add a column to a table: each row's label or split, looked up by an id or by the image."""

import functools
import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from shardwright import storage
from shardwright.errors import BadRow, DataError
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.text import TextFile
from shardwright.sources.tables import file_names
from shardwright.sources.tables.delimited import IMAGE_PATH_END, SEVERAL_NUMBERS
from shardwright.text import printable, shorten

_GAP = re.compile(r"[,;|\t]")
_AROUND_A_CELL = " \t\r\n,;|\"'"
_CONFLICT = "\0"
_PAIRS_TRIED = 100


def read_pairs(file: TextFile) -> Iterator[tuple[str, str]]:
    """Each line's first cell, and the rest of it. Titles and headers come too: no row asks for their keys."""
    for line in file.filled_lines():
        if path_end := IMAGE_PATH_END.search(line):
            cut = path_end.end()
        elif gap := _GAP.search(line):
            cut = gap.start()
        else:
            cut = len(line.partition(" ")[0])
        if key := line[:cut].strip(_AROUND_A_CELL):
            yield key, line[cut:].strip(_AROUND_A_CELL)


def first_pairs(file: TextFile) -> list[tuple[str, str]]:
    return list(itertools.islice(read_pairs(file), _PAIRS_TRIED))


def join_key(written: str) -> str:
    """One form for `a/1.jpg`, `a\\1.jpg` and `a/1`."""
    path = locate.with_forward_slashes(written)
    return names.stem(path) if names.is_image(path) else path


class InNoSplit(BadRow):
    """Split lists may choose among a table's rows, so a row in none is left out and is no bad sample."""


@dataclass
class JoinedList:
    """A column of values that lies in other files. They are held in memory once a row asks."""

    field: str  # The new column's name.
    key_field: str  # The table's column that holds the keys.
    paths: Sequence[str]
    pairs: Callable[[], Iterable[tuple[str, str]]]  # Each key and its value.
    codes: Mapping[str, str]  # If there are any, each value must be one, and stands for its name.
    absence: type[BadRow] = BadRow

    @classmethod
    def of_file(cls, field: str, key_field: str | None, file: TextFile, codes: Mapping[str, str]) -> Self:
        return cls(field, key_field or "", [file.path], functools.partial(read_pairs, file), codes)

    @property
    def name(self) -> str:
        return " or ".join(printable(storage.name(path)) for path in self.paths)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_values"}

    def value_for(self, written: str) -> str:
        """Raises BadRow."""
        key = join_key(written)
        value = self._values.get(key) or self._values.get(posixpath.basename(key))
        if not value:
            raise self.absence(f"has no {self.field}: {shorten(written)!r} is in no row of {self.name}")
        if value == _CONFLICT:
            raise BadRow(f"has no one {self.field}: rows of {self.name} disagree on {shorten(written)!r}")
        if self.codes and value not in self.codes:
            raise BadRow(f"has the {self.field} {shorten(value)!r} in {self.name}, which stands for none")
        return self.codes.get(value, value)

    @functools.cached_property
    def _values(self) -> dict[str, str]:
        values: dict[str, str] = {}
        for written, value in self.pairs():
            key = join_key(written)
            if values.setdefault(key, value) != value:
                values[key] = _CONFLICT
        return values


def split_codes(file: TextFile) -> dict[str, str] | None:
    """If a file gives each image's split, what its values stand for. Numbers go by two usual conventions."""
    path = file.path
    if not file_names.is_named_as_partition(path):
        return None
    values = (value for _, value in read_pairs(file))
    # A title may end in a year.
    counts = Counter(
        itertools.dropwhile(lambda value: len(value) != 1 and not meanings.is_split(value), values)
    )
    known = [value for value in counts if value.isdecimal() or meanings.is_split(value)]
    if not known or sum(counts[value] for value in known) * 2 < counts.total():
        return None
    numbers = {value for value in known if value.isdecimal()}
    if not numbers:
        return {value: value.lower() for value in known}
    if numbers <= {"0", "1"} and file_names.says_train_and_test(path):
        return {"1": "train", "0": "test"}
    if numbers == {"0", "1", "2"} or (
        numbers < {"0", "1", "2"} and "partition" in file_names.words_of_file(path)
    ):
        return {"0": "train", "1": "val", "2": "test"}
    raise DataError(
        f"{printable(path)} gives splits as numbers, such as {shorten(min(numbers))}, and nothing says which "
        "is which. Write train, val or test in their place."
    )


def refuse_several_values(file: TextFile) -> None:
    """The rest of a line is one value, so a list with more columns would give wrong labels."""
    pairs = first_pairs(file)
    wide = [value for _, value in pairs if _GAP.search(value) or SEVERAL_NUMBERS.fullmatch(value)]
    if len(wide) * 2 > len(pairs):
        raise DataError(
            f"{printable(file.path)} gives an id several values, such as {shorten(wide[-1])!r}. A list that "
            "is joined by id has two columns: the id and the label. Remove the others."
        )


def numbered_names(file: TextFile) -> dict[str, str]:
    """The lines of a list such as `1 gull`, `2 tern`."""
    return {key: name for key, name in read_pairs(file) if key.isdecimal() and name}
