"""Broken metadata, XMP, several JPEGs in one file, and the rarer formats."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from support import encoded, picture

from shardwright.images import jpeg
from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import BadImage, Recipe

PNG = Recipe(encoding="png")
GOOD = encoded(picture(0))
XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
NOT_AN_IMAGE = "^not an image: no JPEG, PNG, WebP, BMP, TIFF, GIF, AVIF or HEIC header$"

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")


def stored(data, recipe=PNG):
    """As stock WebDataset decodes it."""
    return np.asarray(
        Image.open(io.BytesIO(SourceImage(data, recipe).prepared().data or data)).convert("RGB")
    )


def segment(marker, content):
    return bytes([0xFF, marker]) + struct.pack(">H", len(content) + 2) + content


def with_segment(data, extra):
    tables = data.index(b"\xff\xdb")
    return data[:tables] + extra + data[tables:]


def exif_with_resolution(kind, count, value):
    entries = struct.pack("<HHI4s", 0x011A, kind, count, value) + struct.pack("<HHII", 0x0128, 3, 1, 2)
    return b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4)


BROKEN = {
    "cut APP13": segment(0xED, b"Photoshop 3.0\x008BIM\x04\x04"),
    "short ICC": segment(0xE2, b"ICC_PROFILE\0\1"),
    "resolution of one byte": segment(0xE1, exif_with_resolution(7, 1, b"H")),
    "short Adobe": segment(0xEE, b"Adobe"),
    "short JFIF": segment(0xE0, b"JFIF\0"),
    "TEM marker": b"\xff\x01",
}


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize("fault", BROKEN)
def test_a_jpeg_that_pillow_cannot_open_is_stored_so_that_it_can(fault, mode):
    good = encoded(picture(0).convert(mode))
    data = with_segment(good, BROKEN[fault])
    with pytest.raises(OSError):
        Image.open(io.BytesIO(data))
    assert stored(data, Recipe()).shape == (40, 48, 3)
    assert np.array_equal(stored(data), stored(good))


SOUND = [
    (0xE0, b"JFIF\0\1\1\1\0H\0H\0\0"),
    (0xE1, exif_with_resolution(3, 1, b"H")),
    (0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP),
    (0xE2, b"ICC_PROFILE\0\1\1profile"),
    (0xED, b"Photoshop 3.0\x008BIM\x03\xed\0\0\0\0\0\x10" + bytes(16)),
    (0xEE, b"Adobe\0d\0\0\0\0\1"),
    (0xFE, b"a comment"),
]


@settings(max_examples=400)
@given(st.lists(st.tuples(st.sampled_from(SOUND), st.integers(0, 60), st.binary(max_size=2)), max_size=3))
def test_a_jpeg_is_kept_exactly_when_pillow_opens_it(changes):
    extra = b"".join(segment(marker, content[:length] + tail) for (marker, content), length, tail in changes)
    data = with_segment(GOOD, extra)
    try:
        Image.open(io.BytesIO(data))
        opens = True
    except Exception:
        opens = False
    assert (SourceImage(data, Recipe()).prepared().data is None) == (opens and jpeg.is_plainly_sound(data))


def test_the_usual_jpeg_is_kept_without_asking_pillow():
    data = encoded(picture(0), dpi=(72, 72), exif=exif_with_resolution(3, 1, b"H"), icc_profile=bytes(200))
    assert not jpeg.read_header(data).may_trip_pillow
    assert not jpeg.read_header(GOOD).may_trip_pillow


def png_with_xmp():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    return encoded(picture(0), "PNG", pnginfo=text)


@pytest.mark.parametrize("recipe", [Recipe(), PNG])
@pytest.mark.parametrize(
    "data",
    [
        encoded(picture(0), xmp=XMP),
        with_segment(encoded(picture(0), xmp=XMP), b"stray"),
        encoded(picture(0).convert("CMYK"), xmp=XMP, exif=exif_with_resolution(3, 1, b"H")),
        png_with_xmp(),
        encoded(picture(0), "WEBP", xmp=XMP),
        encoded(picture(0), "AVIF", xmp=XMP),
        encoded(picture(0), "TIFF", tiffinfo={700: XMP}),
        encoded(picture(0), "TIFF", tiffinfo={700: XMP}, compression="tiff_lzw"),
    ],
    ids=["JPEG", "stray bytes", "CMYK", "PNG", "WebP", "AVIF", "TIFF", "LZW"],
)
def test_an_orientation_in_xmp_turns_nothing(data, recipe):
    assert Image.open(io.BytesIO(data)).getexif()[0x0112] == 6
    assert np.abs(stored(data, recipe).astype(int) - picture(0)).mean() < 10


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_of_two_jpegs_with_padding_the_first_is_read(options):
    first, second = encoded(picture(0), **options), encoded(picture(1))
    for data in (first[:-2] + bytes(900) + first[-2:] + second, first + bytes(900) + second):
        assert np.array_equal(stored(data), stored(first))
    for damaged in (first[:-40] + second, first[:-2] + bytes(range(200)) + first[-2:] + second):
        with pytest.raises(BadImage):
            stored(damaged)


def psd(image):
    header = b"8BPS\0\1" + bytes(6) + struct.pack(">HIIHH", 3, image.height, image.width, 8, 3)
    return header + bytes(14) + np.asarray(image).transpose(2, 0, 1).tobytes()


RARE = {
    **{
        name: encoded(picture(0), name)
        for name in ("PPM", "TGA", "PCX", "JPEG2000", "QOI", "SGI", "DDS", "DIB")
    },
    "ICO": encoded(picture(0), "ICO", sizes=[(48, 40)]),
    "PSD": psd(picture(0)),
}


@pytest.mark.parametrize("format", RARE)
def test_a_rarer_format_is_read_whole_or_not_at_all(format):
    data = RARE[format]
    assert np.array_equal(stored(data), picture(0))
    for length in range(1, len(data) * 3 // 4, 97):
        with pytest.raises(BadImage):
            stored(data[:length])


@given(st.sampled_from(sorted(RARE)), st.integers(0, 130), st.integers(1, 3))
def test_a_flipped_bit_in_a_rarer_header_gives_a_picture_or_a_reason(format, place, flip):
    data = bytearray(RARE[format])
    data[place] ^= flip
    try:
        assert stored(bytes(data), Recipe((4, 4))).shape == (4, 4, 3)
    except BadImage as error:
        assert str(error) and "0x7f" not in str(error)


@pytest.mark.parametrize(
    "data",
    [encoded(picture(0), "EPS"), b"P1 is not found", b"<html>404</html>", bytes(500), b"\n\0\1"],
    ids=lambda _: "",
)
def test_postscript_and_junk_are_no_images(data):
    with pytest.raises(BadImage, match=NOT_AN_IMAGE):
        stored(data)


def test_the_size_limit_holds_inside_an_icon():
    data = bytearray(RARE["ICO"])
    header = data.index(b"IHDR")
    data[header + 4 : header + 12] = struct.pack(">II", 20_000, 20_000)
    data[header + 17 : header + 21] = struct.pack(">I", zlib.crc32(data[header : header + 17]))
    with pytest.raises(BadImage, match="250 megapixels"):
        stored(bytes(data))


def test_a_decoder_that_lacks_memory_gives_no_verdict(monkeypatch):
    def fail(*_, **__):
        raise ValueError("Insufficient memory (case 4)")

    monkeypatch.setattr("simplejpeg.decode_jpeg", fail)
    with pytest.raises(MemoryError):
        SourceImage(GOOD, Recipe()).prepared()
