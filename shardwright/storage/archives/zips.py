"""A zip's members: `zipfile` lists them once, and workers fetch their bytes by offset, many in a request."""

import itertools
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from stat import S_ISLNK

from shardwright import limits, storage
from shardwright.errors import DataError, StorageError
from shardwright.storage.archives.index import (
    FOLDER,
    ArchiveMember,
    IndexBuilder,
    MemberPlace,
    Packing,
    check_count,
    check_expansion,
)
from shardwright.text import plain, printable, shorten

_HEADER = struct.Struct("<4s22xHH")
_HEADER_MARK = b"PK\3\4"
_RECORD_MARK = b"PK\1\2"
_UNICODE_PATH_TAG = b"up"
_ENCRYPTED_FLAG = 1
_UTF8_FLAG = 1 << 11
_UNIX_SYSTEMS = (3, 19)  # The second is macOS.
_PACKINGS = {zipfile.ZIP_STORED: Packing.STORED, zipfile.ZIP_DEFLATED: Packing.DEFLATED}
_OTHER_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "xz", 98: "PPMd"}
_LINKS_AT_ONCE = 1000
# A member's own header says how long it is. Fetching this much more saves asking first.
_USUAL_EXTRA_BYTES = 256
_BLOCK = 4 << 20


def list_members(path: str, size: int, builder: IndexBuilder) -> None:
    infos = _read_directory(path)
    check_count(path, len(infos))
    _check_layout(path, size, infos)
    check_expansion(path, size, sum(info.file_size for info in infos))
    for are_links, run in itertools.groupby(infos, _is_link):
        members = (_member(path, info) for info in run)
        if are_links:
            _add_links(members, builder)
        else:
            for _, name, place in members:
                builder.add(name, FOLDER if name.endswith("/") else place)


def _read_directory(path: str) -> list[zipfile.ZipInfo]:
    try:
        with storage.open_read(path) as file, zipfile.ZipFile(file) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        if isinstance(error.__context__, StorageError):  # `zipfile` takes a failed read for a bad file.
            raise error.__context__ from None
        raise DataError(
            f"{printable(path)} is cut short, is damaged, or is not a whole zip: its list of members cannot "
            f"be read ({plain(str(error))}). Download it again. If it is in several files, unpack it, and "
            "give the folder."
        ) from error


def _check_layout(path: str, size: int, infos: Sequence[zipfile.ZipInfo]) -> None:
    """What `zipfile` takes on trust."""
    if any(info.volume for info in infos):
        raise DataError(
            f"{printable(path)} is one part of a zip in several files. Unpack it, and give the folder."
        )
    end = 0
    for info in sorted(infos, key=lambda info: info.header_offset):
        start = info.header_offset
        if start < 0 or start + _HEADER.size + info.compress_size > size:
            raise _damaged(path, f"it places {plain(shorten(_name(info)))} outside itself")
        if start < end:
            raise _damaged(path, "its members overlap, as those of a zip bomb do")
        if _RECORD_MARK in info.comment or _RECORD_MARK.decode() in info.orig_filename:
            raise _damaged(path, "a record in its list of members runs into the next")
        end = start + _HEADER.size + info.compress_size
    if _is_in_another_zip(path, min((info.header_offset for info in infos), default=size)):
        raise DataError(
            f"{printable(path)} is cut short, or is several zips joined: the only list of members at its end "
            "is that of a zip inside it. Download it again, or unpack each zip and give the folder."
        )


def _is_in_another_zip(path: str, start: int) -> bool:
    """Whether the bytes before the first member are a zip's, and not a program that unpacks this one."""
    [before] = storage.read_ranges([(path, 0, min(start, _BLOCK))])
    before = before or b""
    if before.startswith(_HEADER_MARK):
        return True
    # A program may hold the mark too, so after one it counts only if its member's bytes are this zip.
    at = before.rfind(_HEADER_MARK, 0, max(0, len(before) - _HEADER.size + len(_HEADER_MARK)))
    if at < 0:
        return False
    _, name_length, extra_length = _HEADER.unpack_from(before, at)
    return at + _HEADER.size + name_length + extra_length == start


def _is_link(info: zipfile.ZipInfo) -> bool:
    is_short = info.file_size <= limits.MAX_ARCHIVE_NAME_BYTES
    return info.create_system in _UNIX_SYSTEMS and S_ISLNK(info.external_attr >> 16) and is_short


def _add_links(links: Iterator[ArchiveMember], builder: IndexBuilder) -> None:
    while batch := list(itertools.islice(links, _LINKS_AT_ONCE)):
        for link, target in zip(batch, read_whole(batch)):
            builder.add_link(link.name, target.decode("utf-8", "surrogateescape"))


def _name(info: zipfile.ZipInfo) -> str:
    """Many tools write UTF-8 and do not flag it. Unix tools write a name's bytes, whatever they are."""
    is_unix = info.create_system in _UNIX_SYSTEMS
    raw = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8_FLAG else "cp437")
    raw = _unicode_path(info.extra, raw) or raw
    try:
        name = raw.decode("utf-8", "surrogateescape" if is_unix else "strict")
    except UnicodeDecodeError:
        name = raw.decode("cp437")
    # On Unix a backslash can be part of a name.
    return name if is_unix and "/" in name else name.replace("\\", "/")


def _unicode_path(extra: bytes, raw_name: bytes) -> bytes | None:
    """The name in Info-ZIP's extra field, which `zipfile` reads only from Python 3.12."""
    before, found, after = extra.partition(struct.pack("<BI", 1, zlib.crc32(raw_name)))
    if not found or before[-4:-2] != _UNICODE_PATH_TAG:
        return None
    return after[: int.from_bytes(before[-2:], "little") - len(found)]


def _member(path: str, info: zipfile.ZipInfo) -> ArchiveMember:
    name = _name(info)
    if info.flag_bits & _ENCRYPTED_FLAG:
        raise DataError(
            f"{printable(path)} is encrypted: {plain(shorten(name))} needs a password. "
            "Unpack it, and give the folder."
        )
    if info.compress_type not in _PACKINGS:
        method = _OTHER_METHODS.get(info.compress_type, f"method {info.compress_type}")
        raise DataError(
            f"{printable(path)} has {plain(shorten(name))} compressed with {method}, and only stored and "
            "deflated members can be read in place. Unpack it, and give the folder."
        )
    packing = _PACKINGS[info.compress_type]
    if packing == Packing.STORED and info.file_size != info.compress_size:
        raise _damaged(path, f"it gives two sizes for {plain(shorten(name))}")
    place = MemberPlace(packing, info.header_offset, info.file_size, info.compress_size, info.CRC)
    return ArchiveMember(path, name, place)


def _damaged(path: str, fault: str) -> DataError:
    return DataError(f"{printable(path)} is damaged: {fault}. Download it again.")


def _damaged_member(member: ArchiveMember, fault: str) -> DataError:
    return _damaged(member.archive, f"its member {plain(shorten(member.name, 300))} {fault}")


def _blocks(path: str, start: int, length: int, block_size: int) -> Iterator[bytes]:
    for offset in range(start, start + length, block_size):
        yield storage.read_ranges([(path, offset, min(block_size, start + length - offset))])[0] or b""


def read_whole(members: Sequence[ArchiveMember]) -> Iterator[bytes]:
    """Each member's bytes, from one batch of requests."""
    ranges = []
    for archive, name, place in members:
        ranges.append(
            (archive, place.offset, _HEADER.size + len(name) + _USUAL_EXTRA_BYTES + place.packed_size)
        )
    for member, data in zip(members, storage.read_ranges(ranges)):
        start = _header_length(member, data or b"")
        packed = memoryview(data or b"")[start : start + member.place.packed_size]
        is_all_there = len(packed) == member.place.packed_size
        yield b"".join(_checked(member, [packed]) if is_all_there else stream(member))


def stream(member: ArchiveMember, block_size: int = _BLOCK) -> Iterator[bytes | memoryview]:
    """A member's bytes in pieces. Damage may show only after the last."""
    return _checked(
        member, _blocks(member.archive, data_offset(member), member.place.packed_size, block_size)
    )


def data_offset(member: ArchiveMember) -> int:
    [header] = storage.read_ranges([(member.archive, member.place.offset, _HEADER.size)])
    return member.place.offset + _header_length(member, header or b"")


def _header_length(member: ArchiveMember, data: bytes) -> int:
    if len(data) < _HEADER.size or not data.startswith(_HEADER_MARK):
        raise _damaged_member(member, "has a wrong header")
    _, name_length, extra_length = _HEADER.unpack_from(data)
    return _HEADER.size + name_length + extra_length


def _checked(member: ArchiveMember, packed: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    place = member.place
    size = crc = 0
    for piece in _inflated(member, packed) if place.packing == Packing.DEFLATED else packed:
        size += len(piece)
        if size > place.size:
            raise _damaged_member(member, f"unpacks to more than its stated {place.size:,} bytes")
        crc = zlib.crc32(piece, crc)
        yield piece
    if size < place.size:
        raise _damaged_member(member, f"unpacks to less than its stated {place.size:,} bytes")
    if crc != place.crc:
        raise _damaged_member(member, "fails its CRC check")


def _inflated(member: ArchiveMember, packed: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        for block in packed:
            while not inflater.eof and (piece := inflater.decompress(block, _BLOCK)):
                yield piece
                block = inflater.unconsumed_tail
    except zlib.error as error:
        raise _damaged_member(member, "cannot be decompressed") from error
