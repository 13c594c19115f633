import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import encoded, picture, real_data, run_python

from shardwright.geometry import Box, View
from shardwright.images import resize
from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import BadImage, Recipe

PNG = Recipe(encoding="png")
LANCZOS = Image.Resampling.LANCZOS


def stored(data, recipe=PNG, raw=None):
    prepared = SourceImage(data, recipe, raw).prepared()
    image = Image.open(io.BytesIO(prepared.data or data))
    assert (image.format.lower(), image.size) == (recipe.encoding, prepared.size)
    return np.asarray(image.convert("RGB")).astype(int)


def noisy_jpeg(seed=0):
    return encoded(Image.fromarray(np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)))


def with_orientation(image, orientation, format="JPEG", **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(image, format, exif=exif, **options)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_every_orientation_comes_out_upright(orientation, format):
    data = with_orientation(picture(0), orientation, format)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert np.array_equal(stored(data), expected)
    assert SourceImage(data, PNG).prepared().original_size == expected.size


@settings(max_examples=60)
@given(
    size=st.tuples(st.integers(1, 700), st.integers(1, 700)),
    target=st.tuples(st.integers(1, 60), st.integers(1, 60)),
    fit=st.sampled_from(["crop", "pad", "stretch", None]),
    orientation=st.integers(1, 8),
)
def test_any_size_is_resized_as_pillow_would(size, target, fit, orientation):
    data = with_orientation(picture(1, (400, 400)).convert("L").resize(size), orientation, quality=98)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    got = stored(data, Recipe(target if fit else target[0], fit or "crop", "png"))
    if fit is None:
        assert min(got.shape[:2]) == min(target[0], *size)
        assert max(got.shape[:2]) == round(max(size) * min(got.shape[:2]) / min(size))
    else:
        assert got.shape[1::-1] == target
    if fit == "pad":
        scale = min(target[0] / upright.width, target[1] / upright.height)
        width, height = (max(1, round(side * scale)) for side in upright.size)
        expected = Image.new("RGB", target)
        expected.paste(
            upright.resize((width, height), LANCZOS), ((target[0] - width) // 2, (target[1] - height) // 2)
        )
    elif fit == "crop":
        expected = ImageOps.fit(upright, target, LANCZOS)
    else:
        expected = upright.resize(got.shape[1::-1], LANCZOS)
    assert np.abs(got - np.asarray(expected)).mean() < 2


@pytest.mark.parametrize("box", [(0, 0, 53, 41), (3.5, 2.25, 40, 30)])
def test_resizing_in_place_gives_the_bytes_of_resizing_copies(monkeypatch, box):
    pixels = np.random.default_rng(0).integers(0, 256, (41, 53, 4), np.uint8)
    in_place = resize.render(pixels, View(Box(*box), (30, 20))).copy()
    assert np.array_equal(in_place[..., :3], resize.render(pixels[..., :3], View(Box(*box), (30, 20))))
    monkeypatch.setattr(resize, "_RESIZER_KNOWS_PILLOW", False)
    assert np.array_equal(in_place, resize.render(pixels, View(Box(*box), (30, 20))))


def test_pillow_stands_in_where_there_is_no_simd_resizer(monkeypatch):
    pixels, box = np.asarray(picture(0, (90, 70))), (3.5, 2, 60, 50.25)
    fast = resize.render(pixels, View(Box(*box), (30, 20)))
    monkeypatch.setattr(resize, "simd", None)
    assert np.abs(resize.render(pixels, View(Box(*box), (30, 20))).astype(int) - fast).max() <= 1


@pytest.mark.parametrize(
    ("data", "recipe", "kept"),
    [
        (encoded(picture(0)), Recipe(), True),
        (encoded(picture(0).convert("L"), progressive=True), Recipe(40), True),
        (encoded(picture(0)), Recipe((48, 40)), True),
        (encoded(picture(0), "PNG"), PNG, True),
        (encoded(picture(0).convert("L"), "PNG", dpi=(72, 72)), PNG, True),
        (encoded(picture(0)), Recipe(39), False),
        (encoded(picture(0)), Recipe((48, 50), "pad"), False),
        (encoded(picture(0)), PNG, False),
        (encoded(picture(0)) + b"trailer", Recipe(), False),
        (encoded(picture(0).convert("CMYK")), Recipe(), False),
        (encoded(picture(0), "MPO", save_all=True, append_images=[picture(1)]), Recipe(), False),
        (with_orientation(picture(0), 3), Recipe(), False),
        (encoded(picture(0), "GIF"), Recipe(), False),
        (encoded(picture(0), "PNG"), Recipe(), False),
        (encoded(picture(0).convert("P"), "PNG"), PNG, False),
        (encoded(picture(0), "PNG", transparency=(1, 2, 3)), PNG, False),
        (encoded(picture(0), "PNG", save_all=True, append_images=[picture(1)]), PNG, False),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_bytes_are_kept_only_where_every_reader_agrees(data, recipe, kept):
    assert (SourceImage(data, recipe).prepared().data is None) == kept
    assert stored(data, recipe).shape[2] == 3


def test_a_rare_subsampling_is_resized_like_any_other():
    # Four luma blocks a unit, as in 4:2:0, declared as one column: a 4:4:1 image, as rotating 4:1:1 gives.
    data = bytearray(encoded(Image.new("RGB", (32, 32), (200, 30, 90))))
    data[data.index(b"\xff\xc0") + 11] = 0x14
    assert np.abs(stored(bytes(data), Recipe(16)) - (200, 30, 90)).max() <= 4


def test_stray_bytes_in_a_good_jpeg_are_cleaned_away():
    good = encoded(picture(0), quality=95)
    tables = good.index(b"\xff\xdb")
    for data in (
        good[:tables] + b"\1\2\3" + good[tables:],
        good[:-2] + b"stray bytes here" + good[-2:],
        good[:-2] + bytes(900) + good[-2:],
    ):
        assert SourceImage(data, Recipe()).prepared().data is not None
        assert np.array_equal(stored(data), stored(good))


@pytest.mark.parametrize("recipe", [Recipe(), Recipe(16), PNG])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP"])
def test_every_truncation_is_refused(format, recipe):
    data = encoded(picture(0, (24, 24)), format)
    for length in range(0, len(data) - 1, 7):
        with pytest.raises(BadImage):
            SourceImage(data[:length], recipe).prepared()


def test_a_jpeg_with_a_hole_is_refused_even_behind_stray_bytes():
    data = noisy_jpeg()
    holed = data[:1000] + data[2000:]
    tables = data.index(b"\xff\xdb")
    for bad in (holed, holed[:tables] + b"\1\2\3" + holed[tables:], data[:-2]):
        with pytest.raises(BadImage, match="truncated"):
            SourceImage(bad, Recipe()).prepared()


def test_nearly_every_zeroed_block_in_real_photos_is_caught():
    photos, caught = sorted(real_data("photos").glob("*/*.jpg"))[::5], 0
    for path in photos:
        data = path.read_bytes()
        middle = len(data) * 2 // 3
        try:
            SourceImage(data[:middle] + bytes(4096) + data[middle + 4096 :], Recipe()).prepared()
        except BadImage:
            caught += 1
    assert caught >= 0.9 * len(photos)


@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP", "BMP"]), st.integers(0, 10**6), st.integers(1, 255))
def test_a_flipped_byte_gives_a_picture_or_a_reason(format, place, flip):
    data = bytearray(encoded(picture(0, (16, 16)), format))
    data[place % len(data)] ^= flip
    try:
        assert stored(bytes(data), Recipe(8)).size
    except BadImage as error:
        assert str(error) and "0x7f" not in str(error)
    else:
        assert format != "PNG"


def test_transparency_lies_on_white():
    logo = np.zeros((1, 3, 4), np.uint8)
    logo[0, 1:] = [(200, 0, 0, 255), (0, 0, 0, 128)]
    assert stored(encoded(Image.fromarray(logo), "PNG")).tolist() == [[[255] * 3, [200, 0, 0], [127] * 3]]
    palette = Image.new("P", (2, 2))
    assert (stored(encoded(palette, "GIF", transparency=0)) == 255).all()


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_and_a_dark_range_is_noted(format):
    scan = encoded(Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16)), format)
    assert stored(scan)[0, :, 0].tolist() == [0, 100, 255]
    assert not SourceImage(scan, PNG).prepared().value_range.is_dark
    dark = encoded(Image.fromarray(np.array([[4095]], np.uint16)), format)
    assert SourceImage(dark, PNG).prepared().value_range.is_dark


@pytest.mark.parametrize(
    ("mode", "ground", "shape", "options"),
    [
        ("RGBA", (0, 0, 0, 0), (255, 255, 255, 255), {}),
        ("RGBA", (255, 255, 255, 0), (250, 248, 252, 255), {}),
        ("LA", (255, 0), (255, 255), {}),
        ("RGB", (255, 0, 255), (255, 255, 255), {"transparency": (255, 0, 255)}),
        ("L", 7, 255, {"transparency": 7}),
        ("I;16", 7, 65535, {"transparency": 7}),
    ],
)
def test_a_white_shape_on_a_transparent_ground_is_laid_on_black(mode, ground, shape, options):
    image = Image.new(mode, (4, 1), ground)
    image.putpixel((1, 0), shape)
    pixels = stored(encoded(image, "PNG", **options))
    assert pixels[0, 1].min() >= 248 and pixels[0, [0, 2, 3]].max() == 0


def test_bare_pixels_are_stored_unchanged():
    pixels = np.asarray(picture(0))
    assert np.array_equal(stored(pixels.tobytes(), raw=(40, 48, 3, False)), pixels)
    assert np.array_equal(stored(pixels.transpose(2, 0, 1).tobytes(), raw=(40, 48, 3, True)), pixels)


def test_a_declared_size_past_the_limit_is_refused_before_any_pixel():
    png = bytearray(encoded(picture(0), "PNG"))
    png[16:24] = struct.pack(">II", 100_000, 100_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    jpeg = bytearray(encoded(picture(0)))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = struct.pack(">HH", 60_000, 60_000)
    bmp = bytearray(encoded(picture(0), "BMP"))
    bmp[18:26] = struct.pack("<II", 100_000, 100_000)
    reasons, peak = run_python(
        """
import json, sys
from shardwright.images.prepare import SourceImage, BadImage, Recipe
reasons = []
for data in sys.argv[1:]:
    try: SourceImage(bytes.fromhex(data), Recipe()).prepared()
    except BadImage as error: reasons.append(str(error))
import psutil
print(json.dumps([reasons, psutil.Process().memory_info().rss]))
""",
        png.hex(),
        jpeg.hex(),
        bmp.hex(),
    )
    assert ["250 megapixels" in reason for reason in reasons] == [True] * 3
    assert peak < 200e6
