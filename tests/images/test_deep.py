"""Images of more than 8 bits."""

import io
import random
import re
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import cli, cli_json, encoded, picture, put

import shardwright
from shardwright.images import ranges
from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import BadImage, PixelRange, Recipe
from shardwright.recipe.parsing import parse_options


def tiff(values, dtype, photometric=None, deflate=False, planar=False):
    """One row of pixels. Pillow cannot write most of these layouts."""
    row = np.array(values, dtype).reshape(len(values), -1)
    order = ">" if row.dtype.byteorder == ">" else "<"
    channels = row.shape[1]
    strips = [plane.tobytes() for plane in row.T] if planar else [row.tobytes()]
    strips = [zlib.compress(strip) if deflate else strip for strip in strips]
    lengths = [len(strip) for strip in strips]
    tags = {
        256: [len(row)],
        257: [1],
        258: [row.itemsize * 8] * channels,
        259: [8 if deflate else 1],
        262: [(1 if channels == 1 else 2) if photometric is None else photometric],
        273: [8 + sum(lengths[:index]) for index in range(len(strips))],
        277: [channels],
        278: [1],
        279: lengths,
        284: [2 if planar else 1],
        339: ["uif".index(row.dtype.kind) + 1] * channels,
    }
    body, entries = b"".join(strips), b""
    for tag, numbers in tags.items():
        field = struct.pack(f"{order}{len(numbers)}H", *numbers)
        if len(field) > 4:
            body, field = body + field, struct.pack(f"{order}I", 8 + len(body))
        entries += struct.pack(f"{order}HHI4s", tag, 3, len(numbers), field)
    head = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return head + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def colour_png(values):
    row = np.array(values, ">u2")
    header = struct.pack(">IIBBBBB", len(row), 1, 16, {2: 4, 3: 2, 4: 6}[row.shape[1]], 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(b"\0" + row.tobytes()), b"IEND"):
        data += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return data


def prepare(data, pixel_range=None):
    return SourceImage(
        data, Recipe(encoding="png", pixel_range=pixel_range and PixelRange(*pixel_range))
    ).prepared()


def colours(data, pixel_range=None):
    return np.asarray(Image.open(io.BytesIO(prepare(data, pixel_range).data)))[0].tolist()


def greys(data, pixel_range=None):
    return [red for red, _, _ in colours(data, pixel_range)]


def ranges_of(*files, first=0):
    found = ranges.DatasetRanges()
    for number, data in enumerate(files, first):
        found.add_image(f"{number}.tif", prepare(data).value_range)
    return found


def conflict(*files):
    return ranges.conflict(ranges_of(*files))


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize(
    ("dtype", "values"),
    [("<u2", [0, 16384, 65535]), (">u2", [0, 16384, 65535]), ("<f4", [0, 0.25, 1]), (">i4", [0, 64, 255])],
)
def test_white_may_be_zero(dtype, values, deflate):
    assert greys(tiff(values, dtype, photometric=0, deflate=deflate)) == [255, 191, 0]
    assert greys(tiff(values, dtype, photometric=1, deflate=deflate)) == [0, 64, 255]


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", "<i4", ">i4", "<f4", ">f4"])
def test_a_range_gives_negative_values_their_levels(dtype, deflate):
    data = tiff([-100, -50, 0, 50, 100], dtype, deflate=deflate)
    assert greys(data, (-100, 100)) == [0, 64, pytest.approx(127.5, abs=0.5), 191, 255]
    assert conflict(data).endswith("--pixel-range -100,100")


def test_the_top_bit_of_an_unsigned_value_is_no_sign():
    assert greys(tiff([0, 2**30, 2**32 - 1], "<u4")) == [0, 64, 255]
    assert greys(tiff([4e9, 4e9 + 1, 4e9 + 255], "<u4"), (4e9, 4e9 + 255)) == [0, 1, 255]


TWELVE_BITS = [0, 1028, 4095]
GREY = Image.fromarray(np.array([TWELVE_BITS], np.uint16))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM", "JPEG2000"])
def test_twelve_bits_in_a_file_of_sixteen_are_dark_until_a_range_is_given(format):
    data = encoded(GREY, format)
    assert greys(data) == [0, 4, 16]
    assert "--pixel-range 0,4095" in conflict(data)
    assert greys(data, (0, 4095)) == [0, 64, 255]
    assert prepare(data, (0, 4095)).warnings == ()


def test_a_range_is_in_the_files_own_units():
    data = b"P5 3 1 4095\n" + np.array(TWELVE_BITS, ">u2").tobytes()
    assert greys(data) == [0, 64, 255]
    assert greys(data, (0, 1028)) == [0, 255, 255]
    assert "outside --pixel-range" in prepare(data, (0, 1028)).warnings[0]


def test_signed_jpeg_2000_keeps_its_sign():
    # The stream holds each value less 32,768, so setting the header's sign bit gives those values.
    data = bytearray(
        encoded(Image.fromarray(np.array([[32668, 32768, 33068]], np.uint16)), "JPEG2000", no_jp2=True)
    )
    data[42] |= 128
    assert conflict(bytes(data)).endswith("--pixel-range -100,300")


@pytest.mark.parametrize(
    "data",
    [
        colour_png([TWELVE_BITS]),
        colour_png([[*TWELVE_BITS, 65535]]),
        *(
            tiff([TWELVE_BITS], dtype, deflate=deflate)
            for dtype in ("<u2", ">u2")
            for deflate in (False, True)
        ),
        *(tiff([TWELVE_BITS] * 2, dtype, planar=True) for dtype in ("<u2", ">u2")),
    ],
    ids=lambda _: "",
)
def test_a_range_applies_to_sixteen_bit_colour(data):
    assert colours(data)[0] == [0, 4, 15]
    assert "--pixel-range 0,4095" in conflict(data)
    assert colours(data, (0, 4095))[0] == [0, 64, 255]


@pytest.mark.parametrize(
    "data",
    [
        colour_png([[1028, 65535]]),
        tiff([TWELVE_BITS], "<u2", deflate=True, planar=True),
        b"P6 1 1 65535\n" + np.array(TWELVE_BITS, ">u2").tobytes(),
    ],
    ids=["grey with alpha", "compressed planes", "PPM"],
)
def test_a_range_is_never_skipped_in_silence(data):
    assert colours(data)[0][1] == 4
    with pytest.raises(BadImage, match="--pixel-range cannot be applied"):
        prepare(data, (0, 4095))


@pytest.mark.parametrize(
    ("data", "layout"),
    [(tiff([[0, 0.5, 1]], "<f4"), "3 x 32-bit floating-point"), (tiff([0, 1], ">f8"), "1 x 64-bit floating")],
    ids=["RGB", "float64"],
)
@pytest.mark.filterwarnings("ignore:::PIL")
def test_a_tiff_that_is_not_read_gets_the_true_reason(data, layout):
    with pytest.raises(BadImage, match=layout):
        prepare(data)
    with pytest.raises(BadImage, match="not an image"):
        prepare(data[:12])


def floats(*values):
    return tiff(values, "<f4")


def test_values_that_are_not_finite_set_no_range():
    data = floats(np.nan, -np.inf, 0.25, np.inf)
    assert greys(data) == [0, 0, 64, 255]
    assert conflict(data, floats(0, 1)) is None
    assert greys(floats(np.nan), (-1, 1)) == [0]


@pytest.mark.parametrize(
    ("files", "flag"),
    [
        ([floats(0, 0.3), floats(0.5, 1)], None),
        ([floats(0, 30), floats(0, 255), floats(0, 0)], None),
        ([floats(0, 300), tiff([0, 60000], "<i4"), tiff([0, 50000], "<u2"), tiff([0, 9], "<i2")], None),
        ([floats(-1e-7, 1), tiff([0, 60000], "<u2")], None),
        ([floats(0, 0.5, 1), floats(0, 0.5, 1.02)], "0,1.02"),
        ([floats(0, 70000), floats(5, 80000)], "0,80000"),
        ([tiff([0, 200], "<i4"), tiff([0, 4000], "<u2")], "0,4000"),
        ([floats(-0.25, 0.5), floats(0, 1)], "-0.25,1"),
        ([floats(-5, -5)], "-5,0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_dataset_needs_a_range_only_where_guessing_fails(files, flag):
    found = conflict(*files)
    assert (found and found.rpartition("--pixel-range ")[2]) == flag


@given(
    st.lists(
        st.tuples(st.sampled_from([-3, 0, 1]), st.sampled_from([1, 7, 300]), st.sampled_from(["<f4", "<i2"])),
        min_size=1,
        max_size=9,
    ),
    st.integers(0, 99),
)
def test_the_verdict_is_the_same_however_the_work_is_divided(images, seed):
    files = [tiff([low, high], dtype) for low, high, dtype in images]
    parts, chance = [ranges_of(file, first=number) for number, file in enumerate(files)], random.Random(seed)
    while len(parts) > 1:
        chance.shuffle(parts)
        parts[0].add(parts.pop())
    assert ranges.conflict(parts[0]) == conflict(*files)


def test_a_build_stops_where_most_images_are_dark_and_offers_both_ranges(tmp_path):
    raw = tmp_path / "scans"
    for number, high in enumerate((4000, 900, 2100)):
        put(raw / f"{number}.png", encoded(Image.fromarray(np.array([[0, high]], np.uint16)), "PNG"))
    put(raw / "logo.png", encoded(picture(0), "PNG"))
    message = cli("build", raw, tmp_path / "out", status=1).stderr
    assert "3 of 4 images" in message and "0.png holds 0 to 4000" in message
    brightest = []
    for offered in re.findall(r"--pixel-range (\S+)", message):
        built = cli_json("build", raw, tmp_path / offered, "--pixel-range", offered)
        brightest += [s["image"].max() for s in shardwright.open(built["path"]) if s["id"] == "0.png"]
    assert brightest == [249, 16]


@pytest.mark.parametrize("bright", [tiff([0, 60000], "<u2"), encoded(picture(0), "PNG")], ids=["16", "8"])
def test_one_dark_image_among_bright_ones_needs_no_range(bright):
    assert conflict(bright, tiff([0, 900], "<u2"), bright) is None


def test_the_build_stops_warm_or_cold_and_its_flag_gives_one_range(tmp_path):
    raw, out = tmp_path / "scans", tmp_path / "out"
    for name, values in {"a": (-1, -0.5, 0.25), "b": (-0.5, 0.25, 1.5), "c": (0.25, 0.25, 1)}.items():
        put(raw / f"{name}.tif", floats(*values))
    put(raw / "d.png", encoded(picture(0), "PNG"))
    cold, warm = (
        cli("build", raw, out, "--max-errors", "100%", "--workers", workers, status=1).stderr
        for workers in (2, 1)
    )
    message = cold[cold.index("error:") :]
    assert warm.endswith(message) and not (out / "scans").exists()
    assert "a.tif holds -1 to 0.25" in message and "b.tif holds -0.5 to 1.5" in message

    summary = cli_json("build", raw, out, *re.search(r"--pixel-range \S+", message).group().split())
    assert summary["recipe"]["pixel_range"] == [-1, 1.5] and summary["images_cached"] == 0
    assert [warning for warning in summary["warnings"] if warning.startswith("1 images were read as 8 bits")]
    rows = {sample["id"]: sample["image"][0, :, 0].tolist() for sample in shardwright.open(out / "scans")}
    assert [rows[name] for name in sorted(rows)[:3]] == [[0, 51, 128], [51, 128, 255], [128, 128, 204]]


def test_the_flag_takes_text_or_a_pair():
    for value in ("-1,1", " -1.0, 1e0", (-1, 1), [-1.0, np.float32(1)]):
        assert parse_options("raw", {"pixel_range": value}).pixel_range == (-1, 1)
    for value in ("1,1", "1,0", "4095", "0,1,2", "0,inf", "nan,1", "a,b", 255):
        with pytest.raises(shardwright.UsageError, match="--pixel-range cannot be"):
            parse_options("raw", {"pixel_range": value})
