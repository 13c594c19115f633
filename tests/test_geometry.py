"""`View` and `Turn`, against painted pixels and against Pillow."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from shardwright.geometry import MIRROR, Turn, View
from shardwright.images.resize import render, render_into
from shardwright.images.scratch import DECODED

ORIENTATIONS = range(1, 9)
EXIF_ORIENTATION = 0x0112
NOISE = np.random.default_rng(0).integers(0, 256, (23, 31, 3), np.uint8)

turns = st.sampled_from(ORIENTATIONS).map(Turn.from_exif)


def upright_by_pillow(pixels, orientation):
    image = Image.fromarray(np.ascontiguousarray(pixels))
    image.getexif()[EXIF_ORIENTATION] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize(("first", "second"), list(itertools.product(ORIENTATIONS, ORIENTATIONS)))
def test_two_turns_equal_pillows_transposes(first, second):
    view = View.of((31, 23)).turned(Turn.from_exif(first)).turned(Turn.from_exif(second))
    expected = upright_by_pillow(upright_by_pillow(NOISE, first), second)
    assert np.array_equal(render(NOISE, view), expected)
    assert view.size_wh == expected.shape[1::-1]
    assert view.shows_unchanged((31, 23)) == np.array_equal(expected, NOISE)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data())
def test_turns_and_crops_in_one_view_equal_the_same_steps_one_by_one(data):
    view = View.of((31, 23))
    expected = NOISE
    for orientation in data.draw(st.lists(st.sampled_from(ORIENTATIONS), min_size=1, max_size=3)):
        expected = upright_by_pillow(expected, orientation)
        whole_height, whole_width, _ = expected.shape
        width = data.draw(st.integers(1, whole_width))
        height = data.draw(st.integers(1, whole_height))
        x = data.draw(st.integers(0, whole_width - width))
        y = data.draw(st.integers(0, whole_height - height))
        expected = expected[y : y + height, x : x + width]
        view = view.turned(Turn.from_exif(orientation)).cropped(x, y, (width, height))
    copy = render_into(NOISE, view, None)
    assert view.is_plain_crop
    assert np.array_equal(copy, expected) and not np.shares_memory(copy, NOISE)


def painted_spot(size_wh, centre_xy):
    width, height = size_wh
    centre_x, centre_y = centre_xy
    y, x = np.mgrid[:height, :width] + 0.5
    brightness = 250 * np.exp(-((x - centre_x) ** 2 + (y - centre_y) ** 2) / (2 * 3**2))
    return np.dstack([brightness.round().astype(np.uint8)] * 3)


def centre_of_brightness(pixels):
    weights = pixels[:, :, 0].astype(float)
    y, x = np.indices(weights.shape) + 0.5
    return np.average(x, weights=weights), np.average(y, weights=weights)


def crop_that_keeps(data, view, points_xy):
    mapped = view.map_points(points_xy)
    least_x, least_y = np.maximum(0, mapped.min(axis=0)).astype(int).tolist()
    most_x, most_y = np.minimum(view.size_wh, np.ceil(mapped.max(axis=0))).astype(int).tolist()
    width, height = view.size_wh
    left = data.draw(st.integers(0, least_x))
    top = data.draw(st.integers(0, least_y))
    right = data.draw(st.integers(most_x, width))
    bottom = data.draw(st.integers(most_y, height))
    return view.cropped(left, top, (right - left, bottom - top))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data(), turns, st.lists(st.sampled_from(["resize", "crop", "mirror", "turn"]), max_size=5))
def test_a_painted_spot_is_where_map_points_says(data, first_turn, steps):
    source_wh = (90, 70)
    centre = np.array([data.draw(st.floats(14, 76)), data.draw(st.floats(14, 56))])
    around_spot = np.array([centre - 13, centre + 13])
    view = View.of(source_wh).turned(first_turn)
    for step in steps:
        if step == "resize":
            view = view.resized((data.draw(st.integers(45, 150)), data.draw(st.integers(45, 150))))
        elif step == "crop":
            view = crop_that_keeps(data, view, around_spot)
        else:
            view = view.turned(MIRROR if step == "mirror" else data.draw(turns))
    width, height = view.size_wh
    assume(view.box.width / 2 <= view.unturned_size_wh[0] and view.box.height / 2 <= view.unturned_size_wh[1])
    view = view.padded_to((width + data.draw(st.integers(0, 9)), height + data.draw(st.integers(0, 9))))

    pixels = render(painted_spot(source_wh, centre), view)
    assert pixels.shape[1::-1] == view.padded_size_wh
    assert centre_of_brightness(pixels) == pytest.approx(tuple(view.map_points(centre)), abs=0.15)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_shrunk_source_shows_the_spot_in_the_same_place(orientation):
    centre = (41.3, 36.8)
    view = View.of((90, 70)).turned(Turn.from_exif(orientation)).resized((44, 40)).cropped(3, 2, (38, 36))
    shrunk = np.asarray(Image.fromarray(painted_spot((90, 70), centre)).reduce(2))
    pixels = render(shrunk, view.of_shrunk_source(2))
    assert centre_of_brightness(pixels) == pytest.approx(tuple(view.map_points(centre)), abs=0.1)


def test_no_step_can_follow_padding():
    with pytest.raises(ValueError, match="last step"):
        View.of((4, 4)).padded_to((6, 6)).turned(MIRROR)


def test_reused_memory_gives_the_pixels_of_new_memory_over_many_shapes():
    chance = np.random.default_rng(0)
    for _ in range(1500):  # More shapes than are kept, and many of them again.
        source_wh, size_wh = map(tuple, chance.integers(2, 22, (2, 2)).tolist())
        canvas = DECODED.surface(source_wh, 4).pixels
        canvas[:] = chance.integers(0, 256, canvas.shape)
        view = View.of(source_wh).resized(size_wh)
        assert np.array_equal(render(canvas, view)[..., :3], render(canvas[..., :3].copy(), view))
