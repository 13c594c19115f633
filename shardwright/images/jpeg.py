"""JPEG by simplejpeg, whose strict mode finds damage that Pillow passes."""

import io
import math
import re
import struct
from collections.abc import Iterator

import numpy as np
import PIL.Image
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from shardwright.images.cuts import Cut
from shardwright.images.header import Header, check_size, exif_orientation, orientation_exif
from shardwright.images.recipe import BadImage

MAGIC = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]..", re.DOTALL)  # With its segment's length.
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_FRAME_HEADER = struct.Struct(">BHHB")  # Bits a sample, height, width, colour components.
_SCAN = 0xDA
_APP0, _APP1, _APP2, _APP13, _APP14 = 0xE0, 0xE1, 0xE2, 0xED, 0xEE  # From APP0 on, markers hold metadata.
# The bytes of fixed fields in JFIF's, an ICC profile's and Adobe's segments. Pillow reads them unchecked.
_FIXED_LENGTHS = {_APP0: 14, _APP2: 14, _APP14: 12}
_JFIF_WITH_DPI = re.compile(rb"JFIF...[\1\2]", re.DOTALL)
_MARKER_AFTER_SCAN = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
_DAMAGE = re.compile("premature end|bad huffman|bad arithmetic|instead of rst", re.IGNORECASE)
_STRAY = re.compile(r"(?P<count>\d+) extraneous bytes before marker 0x(?P<marker>..)")
_FEW_STRAY_BYTES = 64
_TRUNCATED = "truncated JPEG: the file ends before the image does"


class NeedsPillow(Exception):
    """A JPEG that shows no damage, but that only Pillow's leniency can read."""


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment's content, up to the first scan's. Stray bytes are passed."""
    marker, end = 0, 2
    while marker != _SCAN:
        match = _MARKER.search(data, end)
        if match is None:
            raise BadImage(_TRUNCATED)
        start = match.end()
        marker = data[start - 3]
        length = int.from_bytes(data[start - 2 : start])  # It counts its own two bytes.
        end = start - 2 + length
        yield marker, start, end


def read_header(data: bytes) -> Header:
    frame_marker, frame, orientation, is_single_image = 0, b"", 0, True
    has_dpi = is_odd = False
    previous_end = 2
    for marker, start, end in _segments(data):
        if start != previous_end + 4:  # Stray bytes, or a marker that has no segment.
            is_odd = True
        previous_end = end
        if marker < _APP0:
            if marker in _FRAMES and not frame_marker:
                frame_marker, frame = marker, data[start : start + _FRAME_HEADER.size]
        elif marker == _APP1 and not orientation and data.startswith(b"Exif\0", start):
            orientation = exif_orientation(data[start:end])
        elif marker == _APP2 and data.startswith(b"MPF\0", start):
            is_single_image = False
        elif marker == _APP13 or end - start < _FIXED_LENGTHS.get(marker, 0):
            is_odd = True
        elif marker == _APP0 and _JFIF_WITH_DPI.match(data, start):
            has_dpi = True
    if len(frame) < _FRAME_HEADER.size:
        raise BadImage("damaged JPEG: it has no frame header")
    bits, height, width, components = _FRAME_HEADER.unpack(frame)
    check_size(width, height)
    if data.rfind(_END, end) < 0:
        raise BadImage(_TRUNCATED)
    is_common = frame_marker in _HUFFMAN_FRAMES and bits == 8 and components in (1, 3)
    portable = is_common and is_single_image and data.endswith(_END)
    pillow_parses_exif = orientation != 0 and not has_dpi  # It looks there for a resolution.
    return Header(width, height, orientation or 1, portable, is_odd or pillow_parses_exif)


def pillow_opens(data: bytes) -> bool:
    """WebDataset and most PyTorch code decode with Pillow, which gives up on some broken metadata."""
    try:
        JpegImageFile(io.BytesIO(data))
    except MemoryError:
        raise
    except Exception:  # Its parsers raise many kinds.
        return False
    return True


def without_metadata(data: bytes) -> bytes:
    """The same picture, with only the metadata that says how its colours are coded."""
    pieces = [data[:2]]
    for marker, start, end in _segments(data):
        tells_colours = marker in (_APP0, _APP14) and end - start >= _FIXED_LENGTHS[marker]
        if marker < _APP0 or tells_colours:
            pieces.append(data[start - 4 : end])
    return b"".join((*pieces, data[end:]))


def personal_cuts(data: bytes, orientation: int = 1) -> list[Cut]:
    """What leaves the first image's scans and tables, its colour profile, and the given orientation."""
    cuts = []
    previous_end = 2
    for marker, start, end in _segments(data):
        if start - 4 > previous_end:  # Stray bytes.
            cuts.append(Cut(previous_end, start - 4))
        if orientation != 1 and marker == _APP1 and data.startswith(b"Exif\0", start):
            cuts.append(Cut(start - 4, end, _segment(_APP1, b"Exif\0\0" + orientation_exif(orientation))))
        else:
            cuts += _cuts_of_segment(data, marker, start, end)
        previous_end = max(start, end)
    # Metadata may also lie between the scans of a progressive file.
    while (match := _MARKER_AFTER_SCAN.search(data, previous_end)) and match.group() != _END:
        start = match.end() + 2
        previous_end = match.end() + max(2, int.from_bytes(data[match.end() : start]))
        cuts += _cuts_of_segment(data, match.group()[1], start, previous_end)
    if match and match.end() < len(data):
        cuts.append(Cut(match.end(), len(data)))
    return cuts


def _cuts_of_segment(data: bytes, marker: int, start: int, end: int) -> list[Cut]:
    if marker < _APP0 or (marker == _APP2 and data.startswith(b"ICC_PROFILE\0", start)):
        return []
    content = data[start : min(end, start + _FIXED_LENGTHS.get(marker, 0))]
    is_whole = len(content) == _FIXED_LENGTHS.get(marker)
    bare = b""
    # These two say how the colours are coded.
    if is_whole and marker == _APP0 and content.startswith(b"JFIF\0"):
        bare = _segment(marker, content[:-2] + b"\0\0")  # With a thumbnail of no pixels.
    elif is_whole and marker == _APP14 and content.startswith(b"Adobe"):
        bare = _segment(marker, content)
    is_bare = bare and data.startswith(bare, start - 4)
    return [] if is_bare else [Cut(start - 4, max(start, end), bare)]


def _segment(marker: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def is_plainly_sound(data: bytes) -> bool:
    """Whether it decodes to the end with no complaint, as cheaply as can be: grey, at an eighth of the size.

    False is no verdict: `decode` gives that.
    """
    try:
        simplejpeg.decode_jpeg(data, "gray", min_width=1, min_height=1, strict=True)
    except ValueError as error:
        _raise_if_out_of_memory(error)
        return False
    return True


def _raise_if_out_of_memory(error: ValueError) -> None:
    if "insufficient memory" in str(error).lower():
        raise MemoryError(str(error)) from None


def decode(data: bytes, header: Header, shrink: int) -> np.ndarray:
    """RGBX pixels at 1/`shrink` of the size, rounded up. `shrink` is 1, 2, 4 or 8."""
    try:
        colours = simplejpeg.decode_jpeg_header(data)[2]
    except (ValueError, KeyError):  # KeyError: a subsampling that it has no name for, such as 4:4:1.
        colours = ""
    if colours in ("CMYK", "YCCK"):
        _strictly(data, "cmyk", min_width=1, min_height=1)
        raise NeedsPillow
    if shrink == 1:
        return _strictly(data, "rgbx")
    width, height = math.ceil(header.width / shrink), math.ceil(header.height / shrink)
    return _strictly(data, "rgbx", min_width=width, min_height=height)


def _strictly(data: bytes, colours: str, **scale: int) -> np.ndarray:
    try:
        return simplejpeg.decode_jpeg(data, colours, strict=True, **scale)
    except ValueError as error:
        _raise_if_out_of_memory(error)
    # Strict mode stops at the first complaint. A harmless one about the header must not hide damage.
    segments = list(_segments(data))
    tables = [data[start - 4 : end] for marker, start, end in segments if marker < _APP0]
    _, _, scan_start = segments[-1]
    bare = b"".join((data[:2], *tables, data[scan_start:]))
    try:
        simplejpeg.decode_jpeg(bare, colours, strict=True, min_width=1, min_height=1)
    except ValueError as error:
        _raise_if_out_of_memory(error)
        if _DAMAGE.search(str(error)) or _data_left_over(bare, str(error)):
            raise BadImage(f"damaged or truncated JPEG: {error}") from None
    raise NeedsPillow


def _data_left_over(data: bytes, complaint: str) -> bool:
    """Whether the decoder lost its place and finished early. Cameras' padding is short, or all one byte."""
    stray = _STRAY.search(complaint)
    if stray is None or stray["marker"] != "d9" or int(stray["count"]) <= _FEW_STRAY_BYTES:
        return False
    end = _end_of_first_image(data)
    return len(set(data[end - int(stray["count"]) : end])) > 1


def _end_of_first_image(data: bytes) -> int:
    """Where its end marker is. A preview or a depth map may follow, with an end marker of its own."""
    position = 2
    while match := _MARKER_AFTER_SCAN.search(data, position):
        if match.group() == _END:
            return match.start()
        position = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
    return len(data)


def encode(pixels: np.ndarray, quality: int, marks_blocks: bool = False) -> bytes:
    """From RGB or RGBX. With `marks_blocks`, `jpeg_parts` can take a part of it."""
    if max(pixels.shape) > 65_500:
        raise BadImage("too long for JPEG, which holds 65,500 pixels a side: use --resize or --format png")
    height, width, channels = pixels.shape
    mode = "RGBX"[:channels]
    if not marks_blocks:
        return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, mode, "420", fastdct=False)
    # simplejpeg is the faster, but writes no restart markers.
    image = PIL.Image.frombuffer(mode, (width, height), np.ascontiguousarray(pixels), "raw", mode, 0, 1)
    image.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling="4:2:0", restart_marker_blocks=1)
    return file.getvalue()
