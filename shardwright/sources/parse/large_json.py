"""JSON that is too large to load: a list, or an object of lists, read item by item.

A first pass looks only at brackets and quotes. It finds where each list lies and holds the file to the
limits, several times faster than parsing would. Only the lists that are asked for are then parsed, a block
at a time.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson

from shardwright.errors import DataError
from shardwright.limits import MAX_NESTING, MAX_ROW_BYTES
from shardwright.sources.files.text import TextFile
from shardwright.sources.parse.strict_json import TOO_DEEP, TOO_LARGE
from shardwright.text import printable, shorten

WHOLE_FILE = ""
"""The key of the list that a file is."""

_CHUNK_BYTES = 1 << 18
_KEY_ROOM = 200
_KEY_BEFORE_A_LIST = re.compile(rb'"(\w+)"\s*:\s*\Z')
_BEFORE_AN_ITEM = re.compile(r"\s*[\[,]\s*")
_IS_MARK = bytes(byte in b'"[]{}' for byte in range(256))
_DEPTH_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)])
_STRING_OR_NON_NUMBER = re.compile(rb'("(?:[^"\\]|\\.)*+")|NaN|-?Infinity')


class _Marks(NamedTuple):
    """The brackets of one chunk that lie outside strings."""

    offsets: np.ndarray  # In the file.
    steps: np.ndarray  # 1 opens, and -1 closes.
    depths: np.ndarray  # After each.
    text: bytes  # The chunk, after the last bytes of the one before.
    end: int  # Of the chunk, in the file.


class LargeJson:
    """Every method raises DataError for a file that is not sound.

    Args:
        file: The file.
        name: What messages call it.
        keys: The top-level lists to find, or `WHOLE_FILE` alone.
    """

    def __init__(self, file: TextFile, name: str, keys: Collection[str]) -> None:
        self.file = file
        self._outer_depth = int(WHOLE_FILE in keys)  # Such a list counts as lying in an object.
        self.name = printable(name)
        # For each list: where it starts, some places between its items, and where it ends.
        self._cuts: dict[str, list[int]] = {}
        self._outline(keys)

    def __contains__(self, key: str) -> bool:
        return key in self._cuts

    def blocks(self, key: str) -> Iterator[bytes]:
        """A list's text, in pieces that end between items. A list that is absent has none."""
        cuts = self._cuts.get(key)
        if not cuts:
            return
        chunks = self.file.as_utf8(_CHUNK_BYTES, start=cuts[0])
        waiting = b""
        for start, end in itertools.pairwise(cuts):
            while len(waiting) < end - start and (chunk := next(chunks, b"")):
                waiting += chunk
            yield waiting[: end - start]
            waiting = waiting[end - start :]

    def items(self, key: str) -> Iterator[Any]:
        """A list's items. NaN and Infinity, which Python writes and JSON lacks, come as None."""
        last_block = len(self._cuts.get(key, ())) - 1
        count = 0
        for number, block in enumerate(self.blocks(key), 1):
            if b"NaN" in block or b"Infinity" in block:
                block = _STRING_OR_NON_NUMBER.sub(lambda found: found.group(1) or b"null", block)
            # A later block starts with a comma, so a filler item goes before it.
            num_fillers = 0 if number == 1 else 1
            text = b"[0" * num_fillers + block + (b"" if number == last_block else b"]")
            try:
                items = orjson.loads(text)[num_fillers:]
            except orjson.JSONDecodeError as error:
                self.file.check_encoding()
                place = f"item {count + _count_sound_items(text, error) - num_fillers + 1}"
                place += f' of "{key}"' if key else ""
                raise self._fault(f"is not valid JSON, at {place} ({shorten(error.msg)})") from None
            yield from items
            count += len(items)

    def _outline(self, keys: Collection[str]) -> None:
        cuts: list[int] = []  # Of the top-level value that is open.
        last_boundary = 0
        depth = None
        for marks in self._marks():
            if len(marks.depths):
                depth = marks.depths[-1]
                if marks.depths.max() > MAX_NESTING:
                    raise self._fault(TOO_DEEP)
            outer_depths = marks.depths - (marks.steps > 0)
            boundaries = marks.offsets[outer_depths <= 2]
            if (boundaries[0] if len(boundaries) else marks.end) - last_boundary > MAX_ROW_BYTES:
                raise self._fault(f"holds one value that {TOO_LARGE}")
            if len(boundaries):
                last_boundary = boundaries[-1]

            is_top = outer_depths == 1
            for offset, step in zip(marks.offsets[is_top].tolist(), marks.steps[is_top].tolist()):
                if step < 0:
                    cuts.append(offset + 1)
                    continue
                cuts = [offset]
                key = _key_of_list(marks.text, len(marks.text) - (marks.end - offset))
                if key == WHOLE_FILE and key in self._cuts:
                    raise self._fault("goes on after the end of its JSON list")
                if key in self._cuts:
                    raise self._fault(f'has "{key}" twice')
                if key in keys:
                    self._cuts[key] = cuts
            item_ends = marks.offsets[(marks.depths == 2) & (marks.steps < 0)]
            if cuts and len(item_ends) and item_ends[-1] > cuts[-1]:
                cuts.append(int(item_ends[-1]) + 1)
        if depth != self._outer_depth:
            raise self._fault("is not valid JSON: it is cut short, or its brackets or quotes do not pair up")

    def _marks(self) -> Iterator[_Marks]:
        offset = num_quotes = 0
        depth = self._outer_depth
        before = b""
        for chunk in self.file.as_utf8(_CHUNK_BYTES):
            if before.endswith(b"\\"):
                chunk = b" " + chunk[1:]
            if b"\\" in chunk:  # An escaped quote ends no string.
                chunk = chunk.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
            places = np.flatnonzero(np.frombuffer(chunk.translate(_IS_MARK), bool))
            steps = _DEPTH_STEP[np.frombuffer(chunk, np.uint8)[places]]
            is_quote = steps == 0
            is_bracket = ~is_quote & ((num_quotes + is_quote.cumsum()) % 2 == 0)
            steps = steps[is_bracket]
            end = offset + len(chunk)
            yield _Marks(offset + places[is_bracket], steps, depth + steps.cumsum(), before + chunk, end)
            offset = end
            depth += int(steps.sum())
            num_quotes += int(is_quote.sum())
            before = (before + chunk)[-_KEY_ROOM:]

    def _fault(self, fault: str) -> DataError:
        return DataError(f"{self.name} {fault}. Mend it, or export it again.")


def _key_of_list(text: bytes, position: int) -> str:
    """The key whose value starts at this position, or "" if that value is no list."""
    found = _KEY_BEFORE_A_LIST.search(text[max(position - _KEY_ROOM, 0) : position])
    return found.group(1).decode() if found and text[position] == ord("[") else ""


def _count_sound_items(list_text: bytes, error: orjson.JSONDecodeError) -> int:
    """How many of a list's items come before its fault."""
    text = list_text.decode(errors="replace")[: error.pos]
    count = end = 0
    with contextlib.suppress(ValueError):
        while gap := _BEFORE_AN_ITEM.match(text, end):
            _, end = json.JSONDecoder().raw_decode(text, gap.end())
            count += 1
    return count
