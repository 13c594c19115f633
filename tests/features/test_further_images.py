"""A companion of its image's size follows every turn, resize, crop and pad, and keeps its values."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from painted import as_stored, png
from PIL import Image
from support import cli, cli_json, encoded, picture, put

import shardwright as sw
from shardwright.features.spatial.further_images import describe_file, file_follower, follow_view
from shardwright.geometry import Turn, View
from shardwright.images import convert, deep, tiff
from shardwright.images.png import encode_deep_colour

THIRD = View.of((48, 36)).resized((16, 12))
DEPTH = np.random.default_rng(0).integers(1, 65536, (36, 48), np.uint16)


def opened(data):
    return Image.open(io.BytesIO(data))


@given(st.integers(1, 8), st.sampled_from([(), (1,), (3,)]), st.sampled_from(["u1", "u2", "f4"]))
def test_any_array_takes_the_value_under_each_centre(orientation, channels, dtype):
    upright = np.random.default_rng(orientation).integers(1, 256, (36, 48), np.uint8)
    stored = as_stored(upright, orientation)
    pixels = np.multiply.outer(stored, np.ones(channels)).astype(dtype)
    view = (
        View.of(stored.shape[::-1]).turned(Turn.from_exif(orientation)).resized((16, 12)).padded_to((16, 16))
    )
    moved = follow_view(pixels, view)
    expected = np.multiply.outer(np.pad(upright[1::3, 1::3], ((2, 2), (0, 0))), np.ones(channels))
    assert moved.dtype == dtype and np.array_equal(moved, expected)


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *(("PNG", mode) for mode in ("1", "L", "P", "LA", "RGB", "RGBA", "I;16")),
        *(("TIFF", mode) for mode in ("1", "P", "CMYK", "I;16", "I;16B", "I", "F")),
        *(("PPM", mode) for mode in ("1", "L", "I;16", "F")),
        *[("GIF", "P"), ("BMP", "P"), ("BMP", "RGB"), ("WEBP", "RGB"), ("JPEG2000", "I;16"), ("TGA", "RGBA")],
    ],
)
def test_a_file_keeps_its_format_and_its_values(format, mode):
    base = Image.fromarray(DEPTH) if mode[0] in "IF" else picture(0, (48, 36))
    data = encoded(base.convert(mode), format)
    assert describe_file(data, ()).size_wh == (48, 36)
    before, after = opened(data), opened(file_follower(data, (48, 36))(THIRD))
    assert (after.format, after.mode) == (format, before.mode)
    assert np.array_equal(after, np.asarray(before)[1::3, 1::3])
    assert np.array_equal(after.convert("RGB"), np.asarray(before.convert("RGB"))[1::3, 1::3])


@pytest.mark.parametrize("encode", [encode_deep_colour, tiff.encode_deep_colour])
@pytest.mark.parametrize("channels", [3, 4])
def test_colour_keeps_all_sixteen_bits(encode, channels):
    flow = np.random.default_rng(0).integers(0, 65536, (36, 48, channels), np.uint16)
    moved = file_follower(encode(flow), (48, 36))(THIRD)
    with convert.opened(moved) as image:
        assert np.array_equal(image, flow[1::3, 1::3] >> 8)
        assert np.array_equal(deep.colour_values(image, moved), flow[1::3, 1::3])


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_companions_follow_a_resize_unless_they_are_kept_or_have_another_size(tmp_path):
    files = {
        "depth.png": png(DEPTH),
        "normals.npy": npy(np.stack([DEPTH / 2] * 3)),
        "embedding.npy": npy(np.arange(48.0)),
        "logo.png": png(DEPTH[:5, :5]),
        "full.png": png(DEPTH),
    }
    put(tmp_path / "in/0.jpg", encoded(picture(0, (48, 36))))
    for extension, data in files.items():
        put(tmp_path / f"in/0.{extension}", data)
    flags = ("--companion", "depth.png,logo.png,full.png", "--keep-field", "full.png", "--resize", "12x12")
    built = cli_json("build", tmp_path / "in", tmp_path / "out", *flags)
    [sample] = sw.open(built["path"], fields=[name.replace(".", "_") for name in files])
    expected = DEPTH[1::3, 7:42:3]
    assert np.array_equal(opened(sample["depth_png"]), expected)
    assert np.array_equal(np.load(io.BytesIO(sample["normals_npy"])), np.stack([expected / 2] * 3))
    for extension in ("embedding.npy", "logo.png", "full.png"):
        assert sample[extension.replace(".", "_")] == files[extension]
    [warning] = built["warnings"]
    assert warning.startswith("1 companion images have another size")


WAYS = {
    "stored": lambda orientation: png(as_stored(DEPTH, orientation)),
    "upright": lambda orientation: png(DEPTH),
    "tagged": lambda orientation: png(as_stored(DEPTH, orientation), orientation),
}


def test_companions_follow_each_exif_turn_from_whichever_frame_they_lie_on(tmp_path):
    for orientation in range(1, 9):
        stored = as_stored(np.asarray(picture(orientation, (48, 36))), orientation)
        put(tmp_path / f"in/{orientation}.png", png(stored, orientation))
        for way, write in WAYS.items():
            put(tmp_path / f"in/{orientation}.{way}.png", write(orientation))
    flags = ("--companion", ",".join(f"{way}.png" for way in WAYS))
    built = cli_json("build", tmp_path / "in", tmp_path / "out", *flags)
    samples = list(sw.open(built["path"], fields=[f"{way}_png" for way in WAYS]))
    assert len(samples) == 8 and built["warnings"] == []
    for sample in samples:
        for way in WAYS:
            assert np.array_equal(opened(sample[f"{way}_png"]), DEPTH), (sample["id"], way)


def test_with_no_proof_a_companion_turns_with_its_image_unless_the_flag_says_upright(tmp_path):
    put(tmp_path / "in/0.png", png(np.asarray(picture(0, (48, 36))), orientation=3))
    put(tmp_path / "in/0.depth.png", png(DEPTH))
    for flags, expected in {(): DEPTH[::-1, ::-1], ("--annotations-on", "upright"): DEPTH}.items():
        built = cli_json(
            "build", tmp_path / "in", tmp_path / "out", "--overwrite", "--companion", "depth.png", *flags
        )
        assert np.array_equal(opened(sw.open(built["path"], fields=["depth_png"])[0]["depth_png"]), expected)


def test_a_companion_that_cannot_follow_is_refused_and_the_flag_keeps_it(tmp_path):
    put(tmp_path / "in/0.jpg", encoded(picture(0)))
    clip = encoded(picture(1), "GIF", save_all=True, append_images=[picture(2)])
    put(tmp_path / "in/0.clip.gif", clip)
    command = ("build", tmp_path / "in", tmp_path / "out", "--companion", "clip.gif", "--resize", 16)
    assert "--keep-field clip.gif" in cli(*command, status=1).stderr
    built = cli_json(*command, "--keep-field", "clip.gif")
    assert sw.open(built["path"], fields=["clip_gif"])[0]["clip_gif"] == clip
