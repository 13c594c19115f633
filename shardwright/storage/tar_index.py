"""Where each file of a tar lies.

`tarfile` takes ten times as long over a header, and ends in silence at one that is damaged.
"""

import os
import posixpath
import re
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from shardwright.errors import DataError
from shardwright.storage.compression import MOST_STRAY_BYTES, opener_for

BLOCK = 512

_ZEROS = bytes(BLOCK)
_LONGEST_EXTENSION = 1 << 20
_LARGEST = 1 << 56
_PAX_RECORD = re.compile(rb"(?P<length>\d{1,9}) (?P<key>[^=]+)=")
_LARGE_MEMBER = 1 << 30
# A header's name and mode, the end of a tar, or the start of a zip.
_PART_OF_AN_ARCHIVE = re.compile(rb"\A.{100}[0-7 ]{6}[0-7 \0][ \0]|\0{1024}|\APK\x03\x04", re.DOTALL)

# A header's fields.
_NAME = slice(0, 100)
_SIZE = slice(124, 136)
_CHECKSUM = slice(148, 156)
_TYPE = slice(156, 157)
_LINK_TARGET = slice(157, 257)
_MAGIC = slice(257, 263)
_NAME_PREFIX = slice(345, 500)

# The types of member.
_FILES = (b"0", b"\0", b"7")
HARD_LINK = b"1"
SYMBOLIC_LINK = b"2"
FOLDER = b"5"
_LINKS = (HARD_LINK, SYMBOLIC_LINK)
_LISTED = (*_FILES, *_LINKS, FOLDER)
_WITHOUT_DATA = (*_LINKS, b"3", b"4", FOLDER, b"6")
_SPARSE = b"S"
_GNU_LONG_NAMES = {b"L": b"path", b"K": b"linkpath"}
_EXTENSIONS = (b"x", b"X", *_GNU_LONG_NAMES)  # They describe the member that follows.


class TarHeader(NamedTuple):
    name: str
    member_type: bytes
    offset: int
    size: int
    target: str  # Of a link.


class Member(NamedTuple):
    name: str  # Only ever a name: it is never opened, nor joined to a folder.
    offset: int
    size: int
    link: str | None = None  # The member that has its bytes.


def _number(field: bytes) -> int:
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    digits = field.partition(b"\0")[0].strip() or b"0"
    if not digits.isdigit():
        raise ValueError(digits)
    return int(digits, 8)


def is_header(block: bytes) -> bool:
    if len(block) < BLOCK:
        return False
    # The low half of Adler-32 is 1 + the sum of the bytes, for up to 256 of them.
    first_half = block[: _CHECKSUM.start] + b"        " + block[_CHECKSUM.stop : 256]
    total = (zlib.adler32(first_half) & 0xFFFF) + (zlib.adler32(block[256:BLOCK]) & 0xFFFF) - 2
    try:
        return _number(block[_CHECKSUM]) == total
    except ValueError:
        return False


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("utf-8", "surrogateescape")


def _pax_fields(data: bytes) -> dict[bytes, bytes]:
    fields = {}
    start = 0
    while start < len(data) and data[start]:
        record = _PAX_RECORD.match(data, start)
        end = start + int(record["length"]) if record else 0
        if record is None or end <= record.end() or data[end - 1 : end] != b"\n":
            raise ValueError(data)
        fields[record["key"]] = data[record.end() : end - 1]
        start = end
    return fields


def _read_extension(file: IO[bytes], member_type: bytes, size: int) -> dict[bytes, bytes]:
    if size > _LONGEST_EXTENSION:
        raise ValueError(size)
    data = file.read(size)
    return {_GNU_LONG_NAMES[member_type]: data} if member_type in _GNU_LONG_NAMES else _pax_fields(data)


def _normal(name: str) -> str:
    return posixpath.normpath(name).lstrip("/") if "/" in name else name


def _parse_header(header: bytes, extended: dict[bytes, bytes], offset: int, size: int) -> TarHeader:
    member_type = header[_TYPE]
    name = _text(extended.get(b"path", header[_NAME]))
    if header[_NAME_PREFIX.start] and header[_MAGIC] == b"ustar\0" and b"path" not in extended:
        name = f"{_text(header[_NAME_PREFIX])}/{name}"
    if member_type in _FILES and name.endswith("/"):
        member_type = FOLDER
    target = _text(extended.get(b"linkpath", header[_LINK_TARGET])) if member_type in _LINKS else ""
    return TarHeader(name, member_type, offset, size, target)


def _is_stray(rest: bytes) -> bool:
    """Whether what follows a tar's end holds no files. A hole in a download looks like an end too."""
    return len(rest) <= MOST_STRAY_BYTES and not _PART_OF_AN_ARCHIVE.search(rest) and not opener_for(rest)


def members(file: IO[bytes], tar: str) -> Iterator[Member]:
    """The files and links, in order. The caller may read from `file` between two of them."""
    for name, member_type, offset, size, target in headers(file, tar):
        if member_type in _FILES:
            yield Member(_normal(name), offset, size)
        elif member_type in _LINKS:
            folder = posixpath.dirname(name) if member_type == SYMBOLIC_LINK else ""
            yield Member(_normal(name), offset, 0, link=_normal(posixpath.join(folder, target)))


def headers(file: IO[bytes], tar: str) -> Iterator[TarHeader]:
    """As `members`, but with the folders, and with names as they are written."""
    offset = 0
    zero_blocks = 0
    extended: dict[bytes, bytes] = {}

    def damaged(fault: str) -> DataError:
        return DataError(f"{tar} is damaged, or is not a tar: at byte {offset} it {fault}. Restore the file.")

    while True:
        file.seek(offset)
        header = file.read(BLOCK)
        if header == _ZEROS:  # Reading on finds the tars that `cat` has joined to this one.
            offset += BLOCK
            zero_blocks += 1
            continue
        if zero_blocks and not extended and not header.strip(b"\0"):
            return
        if zero_blocks == 1 or not is_header(header):
            if zero_blocks > 1 and not extended and _is_stray(header + file.read(MOST_STRAY_BYTES)):
                return
            raise damaged("is cut short" if len(header) < BLOCK else "has a wrong header")
        zero_blocks = 0
        member_type = header[_TYPE]
        try:
            size = _number(header[_SIZE])
            if member_type in _EXTENSIONS:
                extended |= _read_extension(file, member_type, size)
            else:
                size = 0 if member_type in _WITHOUT_DATA else int(extended.get(b"size", size))
            if not 0 <= size < _LARGEST:
                raise ValueError(size)
        except ValueError:
            raise damaged("has a wrong header") from None
        if member_type not in _EXTENSIONS:
            if member_type == _SPARSE or (
                extended and any(key.startswith(b"GNU.sparse") for key in extended)
            ):
                raise DataError(f"{tar} holds a sparse file. Make the tar again without --sparse.")
            if member_type in _LISTED:
                yield _parse_header(header, extended, offset + BLOCK, size)
            extended = {}
        padding = -size % BLOCK
        offset += BLOCK + size + padding
        # Seeking far past a file's end is an error on some file systems.
        if size > _LARGE_MEMBER and file.seekable() and file.seek(0, os.SEEK_END) < offset:
            raise damaged("is cut short")
