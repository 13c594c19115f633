"""The pixels of a pair's further image: read exactly, moved at their own scale, and stored."""

import io
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.features.spatial.further_images import WRITER_OPTIONS, follow_view, loaded_values
from shardwright.geometry import Box, Padding, SizeWH, View
from shardwright.images import convert, png
from shardwright.images.recipe import BadImage
from shardwright.images.resize import render_into

_MOST_PARTS_IN_A_SCALE = 64
_MODES_READ_AS_THEY_ARE = ("L", "RGB", "I;16")


class PartnerPixels(NamedTuple):
    values: np.ndarray  # Upright: (H, W) or (H, W, 3), of uint8 or uint16.
    has_orientation: bool
    format: str  # In lower case.
    plain_file: bytes | None  # The file, if every reader would give these values for it.

    @property
    def size_wh(self) -> SizeWH:
        height, width = self.values.shape[:2]
        return width, height

    @property
    def channels(self) -> int:
        return 1 if self.values.ndim == 2 else 3


def read_partner(data: bytes) -> PartnerPixels:
    """Raises `BadImage`."""
    with convert.opened(data) as image:
        values, white, orientation = loaded_values(image, data)
        is_plain = image.mode in _MODES_READ_AS_THEY_ARE and "transparency" not in image.info
        is_plain &= white in (255, 65535) and orientation == 1
        format = "jpeg" if image.format == "MPO" else str(image.format).lower()
        if image.mode == "1":
            values = values.astype(np.uint8) * 255
        elif image.mode == "P":
            values = _in_colours(values, image)
        elif image.mode in ("LA", "RGBA"):
            values = _without_alpha(values)
        elif image.mode.startswith("I") and white and values.min() >= 0:
            values = values.astype(np.uint16, copy=False)
        elif image.mode not in ("L", "RGB"):
            raise BadImage(
                f"its pixels are not grey or RGB of 8 or 16 bits (Pillow's mode {image.mode}): "
                "save it as a PNG, or store it as a file with --companion"
            )
    return PartnerPixels(values, orientation != 1, format, data if is_plain else None)


def _in_colours(indexes: np.ndarray, image: Image.Image) -> np.ndarray:
    palette = np.zeros((256, 3), np.uint8)
    listed = np.reshape(image.getpalette("RGB") or [], (-1, 3))
    palette[: len(listed)] = listed
    return palette[:, 0][indexes] if _is_grey(palette) else palette[indexes]


def _without_alpha(values: np.ndarray) -> np.ndarray:
    if values[..., -1].min() < np.iinfo(values.dtype).max:
        raise BadImage("its alpha channel would be lost: save it without one, or store it with --companion")
    return np.ascontiguousarray(values[..., 0] if values.shape[2] == 2 else values[..., :3])


def _is_grey(colours: np.ndarray) -> bool:
    return bool((colours == colours[..., :1]).all())


def with_channels(pixels: PartnerPixels, channels: int) -> PartnerPixels:
    """Raises `BadImage` where that would lose colours."""
    if pixels.channels == channels:
        return pixels
    if channels == 1 and not _is_grey(pixels.values):
        raise BadImage("it is in colour, and the others have one channel")
    values = pixels.values[..., 0] if channels == 1 else np.dstack([pixels.values] * 3)
    return pixels._replace(values=values, plain_file=None)


def has_scale(own_wh: SizeWH, image_wh: SizeWH, scale: Fraction) -> bool:
    """The smaller of the two may have been rounded either way."""
    return all(abs(own - side * scale) < max(scale, Fraction(1)) for own, side in zip(own_wh, image_wh))


def scale_between(own_wh: SizeWH, image_wh: SizeWH) -> Fraction | None:
    """The simplest that fits, however the two are turned. None if they differ in shape."""
    own_wh, image_wh = (max(own_wh), min(own_wh)), (max(image_wh), min(image_wh))
    exact = Fraction(own_wh[0], image_wh[0])
    for parts in range(1, _MOST_PARTS_IN_A_SCALE + 1):
        scale = exact.limit_denominator(parts) if exact > 1 else 1 / (1 / exact).limit_denominator(parts)
        if has_scale(own_wh, image_wh, scale):
            return scale
    return None


def scaled_side(side: int, scale: Fraction) -> int:
    return max(1, round(side * scale))


def partner_view(view: View, image_wh: SizeWH | None, own_wh: SizeWH, scale: Fraction) -> View:
    """What `view` does to an image, done to its partner. The scale stands in for an unknown `image_wh`."""
    own_width, own_height = own_wh
    width, height = image_wh or (own_width / scale, own_height / scale)
    left = min(view.box.left * own_width / width, own_width - 1)
    top = min(view.box.top * own_height / height, own_height - 1)
    box = Box(
        left,
        top,
        min(view.box.width * own_width / width, own_width - left),
        min(view.box.height * own_height / height, own_height - top),
    )
    if view == View.of(view.unturned_size_wh).turned(view.turn) and box == (0, 0, *own_wh):
        return View.of(own_wh).turned(view.turn)  # A size that was rounded is no reason to resample.
    new_width, new_height, padded_width, padded_height = (
        scaled_side(side, scale) for side in (*view.size_wh, *view.padded_size_wh)
    )
    spare_x, spare_y = padded_width - new_width, padded_height - new_height
    x = min(round(view.padding.left * scale), spare_x)
    y = min(round(view.padding.top * scale), spare_y)
    return View(box, (new_width, new_height), view.turn, Padding(x, y, spare_x - x, spare_y - y))


def partner_in_view(values: np.ndarray, view: View) -> np.ndarray:
    """A new array. One channel takes the nearest pixel, since a blend of two depths lies on no surface."""
    if values.ndim == 2:
        return follow_view(values, view)
    if values.dtype == np.uint8 or view.is_plain_crop:
        return render_into(values, view, None)
    left, top, width, height = view.box
    size_wh, box = view.unturned_size_wh, (left, top, left + width, top + height)
    planes = [
        Image.fromarray(plane.astype(np.float32)).resize(size_wh, Image.Resampling.LANCZOS, box)
        for plane in np.moveaxis(values, -1, 0)
    ]
    resized = np.dstack([np.asarray(plane) for plane in planes])
    if values.dtype == np.uint16:  # A map may have made floats of it.
        resized = resized.round().clip(0, 65535)
    return follow_view(resized.astype(values.dtype), view._replace(box=Box(0, 0, *size_wh)))


def encode_partner(values: np.ndarray, encoding: str) -> bytes:
    if values.ndim == 3 and values.dtype == np.uint16:
        return png.encode_deep_colour(values)
    buffer = io.BytesIO()
    Image.fromarray(values).save(buffer, encoding, **WRITER_OPTIONS[encoding.upper()])
    return buffer.getvalue()
