"""Resizes, crops and flips. Together they make one `View` of an image, so its pixels are touched once."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright.errors import UsageError
from shardwright.geometry import ShapeHW, SizeWH, View
from shardwright.images.resize import Filter, render, render_into
from shardwright.reader.data import structure
from shardwright.reader.order.hashing import hashed

_CROP_ATTEMPTS = 10  # As in torchvision, whose distribution of areas and ratios depends on it.
_32_BITS = 1 << 32


class ResizeVerb(NamedTuple):
    side_or_shape_hw: int | ShapeHW  # One number is the shorter side.
    filter: Filter = "lanczos"
    pads: bool = False  # A shape is filled out with padding, and not by stretching.

    def shape_after(self, shape_hw: ShapeHW | None) -> ShapeHW | None:
        """The shape of the result. None, given or returned, is a shape that is not known."""
        if isinstance(self.side_or_shape_hw, tuple):
            return self.side_or_shape_hw
        return None if shape_hw is None else _with_shorter_side(shape_hw, self.side_or_shape_hw)

    def apply(self, view: View, seed: int) -> View:
        if isinstance(self.side_or_shape_hw, tuple):
            height, width = self.side_or_shape_hw
            if self.pads:
                return view.resized(_scaled_to(min, view.size_wh, (width, height))).padded_to((width, height))
            return view.resized((width, height))
        return view.resized(_with_shorter_side(view.size_wh, self.side_or_shape_hw))


class CropVerb(NamedTuple):
    shape_hw: ShapeHW
    random: bool
    flip: bool
    random_stream: int  # Keeps this verb's random numbers apart from those of the loader's other verbs.

    def shape_after(self, shape_hw: ShapeHW | None) -> ShapeHW | None:
        return self.shape_hw

    def apply(self, view: View, seed: int) -> View:
        height, width = self.shape_hw
        whole_width, whole_height = view.padded_size_wh
        spare_x = whole_width - width
        spare_y = whole_height - height
        if spare_x < 0 or spare_y < 0:
            raise UsageError(
                f"cannot crop {height}x{width} from an image of {whole_height}x{whole_width} "
                f"(height x width). Add resize({max(height, width)}) before crop(), or crop less."
            )
        # One hash gives all three choices: the flip, then y, then x. Every release must choose the same.
        bits = hashed(seed, self.random_stream) if self.random or self.flip else 0
        bits, coin = divmod(bits, 2)
        if self.random:
            bits, y = divmod(bits, spare_y + 1)
            x = bits % (spare_x + 1)
        else:
            x = spare_x // 2
            y = spare_y // 2
        if spare_x or spare_y:
            view = view.cropped(x, y, (width, height))
        return view.mirrored() if self.flip and coin == 1 else view


class FlipVerb(NamedTuple):
    random_stream: int

    def shape_after(self, shape_hw: ShapeHW | None) -> ShapeHW | None:
        return shape_hw

    def apply(self, view: View, seed: int) -> View:
        return view.mirrored() if hashed(seed, self.random_stream) % 2 else view


class RandomResizedCropVerb(NamedTuple):
    shape_hw: ShapeHW
    scale: tuple[float, float]  # The least and the most of the image's area.
    ratio: tuple[float, float]  # The least and the most of width over height.
    flip: bool
    filter: Filter
    random_stream: int

    def shape_after(self, shape_hw: ShapeHW | None) -> ShapeHW | None:
        return self.shape_hw

    def apply(self, view: View, seed: int) -> View:
        whole_width, whole_height = view.size_wh
        verb_seed = hashed(seed, self.random_stream)
        bits, coin = divmod(verb_seed, 2)
        if size_wh := self._random_size(view.size_wh, verb_seed):
            width, height = size_wh
            bits, y = divmod(bits, whole_height - height + 1)
            x = bits % (whole_width - width + 1)
        else:
            width, height = self._largest_size(view.size_wh)
            x = (whole_width - width) // 2
            y = (whole_height - height) // 2
        new_height, new_width = self.shape_hw
        view = view.cropped(x, y, (width, height), resized_to=(new_width, new_height))
        return view.mirrored() if self.flip and coin == 1 else view

    def _random_size(self, whole_wh: SizeWH, seed: int) -> SizeWH | None:
        """None if no attempt fits in the image. The area is uniform, and so is the ratio's logarithm."""
        whole_width, whole_height = whole_wh
        least_scale, most_scale = self.scale
        least_ratio, most_ratio = self.ratio
        for attempt in range(_CROP_ATTEMPTS):
            area_bits, ratio_bits = divmod(hashed(seed, attempt), _32_BITS)
            scale = least_scale + (most_scale - least_scale) * area_bits / _32_BITS
            ratio = least_ratio * (most_ratio / least_ratio) ** (ratio_bits / _32_BITS)
            area = whole_width * whole_height * scale
            width = round(math.sqrt(area * ratio))
            height = round(math.sqrt(area / ratio))
            if 0 < width <= whole_width and 0 < height <= whole_height:
                return width, height
        return None

    def _largest_size(self, whole_wh: SizeWH) -> SizeWH:
        """As much of the image as has an allowed ratio."""
        width, height = whole_wh
        least_ratio, most_ratio = self.ratio
        return max(1, min(width, round(height * most_ratio))), max(1, min(height, round(width / least_ratio)))


class CoverVerb(NamedTuple):
    """Resizes an image to cover the nearest of some shapes, and crops it to that."""

    shapes_hw: tuple[ShapeHW, ...]
    filter: Filter
    random: bool = False
    flip: bool = False
    random_stream: int = 0

    def shape_after(self, shape_hw: ShapeHW | None) -> ShapeHW | None:
        if shape_hw:
            return self.shapes_hw[nearest_shape(self.shapes_hw, shape_hw[::-1])]
        return self.shapes_hw[0] if len(self.shapes_hw) == 1 else None

    def apply(self, view: View, seed: int) -> View:
        height, width = shape_hw = self.shapes_hw[nearest_shape(self.shapes_hw, view.size_wh)]
        covering = view.resized(_scaled_to(max, view.size_wh, (width, height)))
        return CropVerb(shape_hw, self.random, self.flip, self.random_stream).apply(covering, seed)


ViewVerb = ResizeVerb | CropVerb | FlipVerb | RandomResizedCropVerb | CoverVerb


@functools.lru_cache(maxsize=4096)
def nearest_shape(shapes_hw: tuple[ShapeHW, ...], size_wh: SizeWH) -> int:
    """Which of the shapes is nearest to an image's: by the ratio of the sides, and among equals by area."""
    width, height = size_wh

    def distance(number: int) -> tuple[float, float]:
        its_height, its_width = shapes_hw[number]
        in_ratio = _times_apart(width * its_height, height * its_width)
        return in_ratio, _times_apart(width * height, its_width * its_height)

    return min(range(len(shapes_hw)), key=distance)


def _times_apart(first: int, second: int) -> float:
    """One division, which unlike a logarithm gives the same on every rank's machine."""
    return max(first, second) / min(first, second)


def can_join(verbs: Sequence[ViewVerb], verb: ViewVerb) -> bool:
    """Whether one view can take this verb too. Once padded, a view can only be mirrored."""
    if not any(isinstance(earlier, ResizeVerb) and earlier.pads for earlier in verbs):
        return True
    cuts_nothing = isinstance(verb, CropVerb) and verb.shape_hw == common_shape(verbs, None)
    return cuts_nothing or isinstance(verb, FlipVerb)


def crops(verb: ViewVerb) -> bool:
    return isinstance(verb, CropVerb | RandomResizedCropVerb | CoverVerb)


def flips(verb: ViewVerb) -> bool:
    return isinstance(verb, FlipVerb) or (not isinstance(verb, ResizeVerb) and verb.flip)


def filter_of(verbs: Sequence[ViewVerb]) -> Filter:
    """Pixels are resampled once, so the last verb that resizes them chooses how."""
    for verb in reversed(verbs):
        if isinstance(verb, ResizeVerb | RandomResizedCropVerb | CoverVerb):
            return verb.filter
    return "lanczos"


def view_for(verbs: Sequence[ViewVerb], size_wh: SizeWH, seed: int) -> View:
    """What the verbs make of an image of this size. `seed` is the sample's own."""
    view = View.of(size_wh)
    for verb in verbs:
        view = verb.apply(view, seed)
    return view


def common_shape(verbs: Sequence[ViewVerb], stored_shape_hw: ShapeHW | None) -> ShapeHW | None:
    """The shape that all results share, if any, given the one that all stored images share, if any."""
    shape_hw = stored_shape_hw
    for verb in verbs:
        shape_hw = verb.shape_after(shape_hw)
    return shape_hw


def apply_to_image(verbs: Sequence[ViewVerb], sample: Any, seed: int) -> tuple[Any, View]:
    """Resize and crop a sample's image that is already decoded. Gives the sample, and the view taken."""
    pixels = np.asarray(structure.image_of(sample))
    if pixels.ndim not in (2, 3):
        raise UsageError(
            'resize() and crop() need an image of (height, width[, channels]) as the field "image", as the '
            f"first value of a tuple or as the sample itself, and found a value of shape {pixels.shape}."
        )
    height, width = pixels.shape[:2]
    view = view_for(verbs, (width, height), seed)
    return structure.with_image(sample, _render_any_pixels(pixels, view, filter_of(verbs))), view


def _render_any_pixels(pixels: np.ndarray, view: View, filter: Filter) -> np.ndarray:
    """Anything can be cropped, but the resizer takes only RGB of uint8."""
    channels = pixels.shape[2:]
    if view.is_plain_crop or (pixels.dtype == np.uint8 and channels == (3,)):
        return render_into(pixels, view, None, filter)
    if pixels.dtype != np.uint8 or channels not in ((), (1,)):
        raise UsageError(
            f"resize() needs grey or RGB pixels of uint8, and found {pixels.dtype} of shape {pixels.shape}. "
            "Resize before you convert them."
        )
    rgb = render(np.dstack([pixels, pixels, pixels]), view, filter)
    grey = rgb[:, :, :1] if channels else rgb[:, :, 0]
    return grey.copy()


def _scaled_to(choose: Callable[[float, float], float], size_wh: SizeWH, frame_wh: SizeWH) -> SizeWH:
    """Both sides scaled alike: with `min` to fit within a frame, and with `max` to cover it."""
    (width, height), (frame_width, frame_height) = size_wh, frame_wh
    scale = choose(frame_width / width, frame_height / height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _with_shorter_side(sides: tuple[int, int], shorter_side: int) -> tuple[int, int]:
    """Both sides scaled alike. Halves round up, in integers, which no float error can tip."""
    first, second = sides
    shorter = min(first, second)
    half = shorter // 2
    return (first * shorter_side + half) // shorter, (second * shorter_side + half) // shorter
