"""Users' text: in UTF-8, or as a byte-order mark or `--encoding` says, with any line ends."""

import codecs
import contextlib
import io
import json
import re
from collections.abc import Generator, Iterator
from typing import BinaryIO, NamedTuple, cast

from shardwright import storage
from shardwright.errors import DataError
from shardwright.limits import MAX_ROW_BYTES
from shardwright.text import printable, trim

_LINE_END = re.compile(r"\r\n|\r|\n")


class NotText(DataError):
    def __init__(self, name: str, error: UnicodeDecodeError, lines_before: int = 0) -> None:
        line = lines_before + error.object.count(b"\n", 0, error.start) + 1
        super().__init__(
            f"{printable(name)}, line {line}: this is not text in {error.encoding.upper()}. Save the file as "
            "UTF-8, or name its encoding, such as --encoding windows-1252."
        )

    def __reduce__(self) -> tuple[type[DataError], tuple[str]]:
        return DataError, (str(self),)


def _encoding_of(head: bytes, given: str) -> str:
    marked = json.detect_encoding(head)
    return given if marked == "utf-8" else marked


def decode(data: bytes, encoding: str, name: str) -> str:
    """A whole file's text. `name` is for the `NotText` that it may raise."""
    try:
        return data.decode(_encoding_of(data, encoding)).rstrip("\x1a")
    except UnicodeDecodeError as error:
        raise NotText(name, error) from None


def decode_loosely(data: bytes) -> str:
    """For text that is only looked at, or holds only numbers. What is no text becomes U+FFFD."""
    return data.decode(_encoding_of(data, "utf-8"), "replace").rstrip("\x1a")


def numbered_lines(data: bytes) -> Iterator[tuple[int, str]]:
    """The lines of `decode_loosely` that are not blank, trimmed, each after its number."""
    for number, line in enumerate(_LINE_END.split(decode_loosely(data)), 1):
        if line := line.strip("\ufeff").strip():
            yield number, line


class TextFile(NamedTuple):
    """Its methods raise `NotText`."""

    path: str
    encoding: str

    def read(self) -> str:
        return decode(storage.read(self.path), self.encoding, self.path)

    def head(self, size: int) -> str:
        """The start, for a look at a file that may be no text at all. It never raises `NotText`."""
        with self._open("replace") as stream:
            return stream.read(size)

    def lines(self, errors: str = "strict") -> Generator[tuple[int, str | None]]:
        """Each line after its number, as a stream. One that is past the limit comes as None."""
        number = 0
        with self._open(errors) as stream:
            try:
                while line := stream.readline(MAX_ROW_BYTES + 2):
                    is_too_long = len(line) > MAX_ROW_BYTES + 1
                    while is_too_long and line and not line.endswith("\n"):
                        line = stream.readline(1 << 20)
                    number += 1
                    # Files that were joined end to end keep their byte-order marks.
                    yield number, None if is_too_long else line.lstrip("\ufeff").rstrip("\x1a")
            except UnicodeDecodeError as error:
                raise NotText(self.path, error, number) from None

    def filled_lines(self) -> Iterator[str]:
        """Those that are not blank, trimmed."""
        return filter(None, (trim(line or "") for _, line in self.lines()))

    def check_encoding(self) -> None:
        for _ in self.lines():
            pass

    def as_utf8(self, size: int, start: int = 0) -> Iterator[bytes]:
        """The text as UTF-8 from that byte on, in pieces. A file in UTF-8 comes as it is, unchecked."""
        with self._open("strict") as stream:
            if codecs.lookup(stream.encoding).name.startswith("utf-8"):
                file = cast(BinaryIO, stream.buffer)
                file.seek(start)
                yield from iter(lambda: file.read(size), b"")
                return
            try:
                while piece := stream.read(size).encode():
                    if start < len(piece):
                        yield piece[start:]
                    start = max(0, start - len(piece))
            except UnicodeDecodeError:
                self.check_encoding()
                raise

    @contextlib.contextmanager
    def _open(self, errors: str) -> Iterator[io.TextIOWrapper]:
        with storage.open_read(self.path) as file:
            encoding = _encoding_of(file.read(4), self.encoding)
            file.seek(0)
            with io.TextIOWrapper(file, encoding, errors) as stream:
                yield stream
