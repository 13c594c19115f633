"""A further image of a sample, such as a depth map, follows the view of the sample's own."""

import functools
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from shardwright.features.spatial.moving import move_mask
from shardwright.geometry import SizeWH, Turn, View
from shardwright.images import convert, deep, jpeg, png, tiff, tiff_pages
from shardwright.images.header import check_size
from shardwright.images.recipe import BadImage

ASSUMED_STORED = (
    "were turned as EXIF turns their image; if they were made from the upright photo, "
    "give --annotations-on upright"
)
"""Of further images whose size shows no frame. A camera writes its depth map as it writes its photo."""

_NPY_MAGIC = b"\x93NUMPY"
WRITER_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 3},
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
    "AVIF": {"quality": 100, "subsampling": "4:4:4", "max_threads": 1},
    "GIF": {"optimize": False},
    **{name: {} for name in ("TIFF", "BMP", "DIB", "PPM", "JPEG2000", "TGA", "PCX", "QOI")},
}


class FurtherImage(NamedTuple):
    """What a file's header says."""

    size_wh: SizeWH  # Once its own orientation is applied.
    has_orientation: bool = False


def follow_view(pixels: np.ndarray, view: View) -> np.ndarray:
    """A further image under a view. Each pixel takes the value under its centre, so no new value arises.

    Args:
        pixels: (H, W) or (H, W, C), of any type.
        view: Of an image of that size.

    Returns:
        A new array of the same type. Padding is 0.

    Example:
        follow_view(depth, View.of((640, 480)).resized((320, 240)))
    """
    if pixels.ndim == 2:
        return move_mask(pixels, view, fill=0)
    return np.ascontiguousarray(np.moveaxis(move_mask(np.moveaxis(pixels, -1, 0), view, fill=0), 0, -1))


def describe_file(data: bytes, sizes_wh: tuple[SizeWH, ...]) -> FurtherImage | None:
    """None for a file that is no image. An array is one only if its shape has one of these sizes."""
    if data.startswith(_NPY_MAGIC):
        shape = _array_shape(data)
        fitting = [(w, h) for w, h in sizes_wh if len(shape) in (2, 3) and (h, w) in (shape[:2], shape[-2:])]
        return FurtherImage(fitting[0]) if fitting else None
    try:
        if data.startswith(tiff_pages.MAGICS):  # Pillow does not open every layout.
            file = tiff_pages.TiffFile(data)
            size_wh, orientation = file.size_of(file.pages[0]), file.orientation()
        else:
            with convert.opened(data) as image:
                check_size(*image.size)
                size_wh, orientation = image.size, _orientation(image, data)
    except BadImage:
        return None
    return FurtherImage(Turn.from_exif(orientation).size_after(size_wh), orientation != 1)


def file_follower(data: bytes, size_wh: SizeWH) -> Callable[[View], bytes]:
    """Decodes a file of that size, for `follow_view` in the same format and depth. Raises `BadImage`."""
    if data.startswith(_NPY_MAGIC):
        try:
            return functools.partial(_array_in_view, np.load(io.BytesIO(data), allow_pickle=False), size_wh)
        except (ValueError, EOFError) as error:
            raise BadImage(f"a damaged array: {error}") from error
    if data.startswith(tiff_pages.MAGICS) and tiff_pages.TiffFile(data).stack_depth() > 1:
        raise BadImage("a TIFF stack")
    with convert.opened(data) as image:
        format = "JPEG" if image.format == "MPO" else image.format or ""
        if format not in WRITER_OPTIONS:
            raise BadImage(f"a {format} that cannot be written")
        values, _, _ = loaded_values(image, data)
        model = image.crop((0, 0, 1, 1))  # It has the mode, the palette and the profile.

    def follow(view: View) -> bytes:
        moved = follow_view(values, view)
        if moved.ndim == 3 and moved.dtype == np.uint16:
            return png.encode_deep_colour(moved) if format == "PNG" else tiff.encode_deep_colour(moved)
        try:
            return _encoded_like(model, moved, format)
        except (OSError, ValueError) as error:
            raise BadImage(f"a {format} that cannot be written: {error}") from error

    return follow


def loaded_values(image: ImageFile.ImageFile, data: bytes) -> tuple[np.ndarray, int | None, int]:
    """Its exact values set upright, its `deep.white_of`, and its own orientation. Raises `BadImage`."""
    if convert.is_animation(image):
        raise BadImage("an animation")
    check_size(*image.size)
    white = deep.white_of(image, data)
    is_tiff = image.format == "TIFF"  # It turns itself as it loads.
    convert.load(image)
    orientation = tiff_pages.TiffFile(data).orientation() if is_tiff else _orientation(image, data)
    values = _exact_values(image, data, white)
    if orientation != 1 and not is_tiff:
        height, width = values.shape[:2]
        values = follow_view(values, View.of((width, height)).turned(Turn.from_exif(orientation)))
    return values, white, orientation


def _orientation(image: ImageFile.ImageFile, data: bytes) -> int:
    if data.startswith(jpeg.MAGIC):
        return jpeg.read_header(data).orientation
    if data.startswith(png.MAGIC):
        return png.read_header(data).orientation
    image.info.pop("xmp", None)
    return convert.orientation_of(image)


def _exact_values(image: ImageFile.ImageFile, data: bytes, white: int | None) -> np.ndarray:
    """Raises `BadImage` where Pillow would read other values than the file has, or write others."""
    values: np.ndarray | None = np.asarray(image)
    if isinstance(image, TiffImageFile):
        samples = tiff.samples_of(image.tag_v2)
        is_misread = (samples.kind, samples.bits) in ((tiff.SIGNED, 8), (tiff.UNSIGNED, 32))
        if is_misread or (samples.white_is_zero and samples.bits > 8):
            values = None
    elif image.format in ("PPM", "JPEG2000") and white not in (None, 255, 65535):  # Pillow stretches them.
        values = None
    if values is not None and values.ndim == 3 and deep.is_deep(image, white):
        values = deep.colour_values(image, data)
    if values is None:
        raise BadImage(f"a {image.format} whose values cannot be written again as they are")
    return values


def _encoded_like(original: Image.Image, pixels: np.ndarray, format: str) -> bytes:
    if original.mode == "1":
        image = Image.fromarray(pixels)
    else:
        height, width = pixels.shape[:2]
        image = Image.frombytes(original.mode, (width, height), pixels.tobytes())
    if original.palette and original.mode in ("P", "PA"):
        image.putpalette(original.getpalette(None) or [], original.palette.mode)
    of_colours = {key: original.info[key] for key in ("transparency", "icc_profile") if key in original.info}
    buffer = io.BytesIO()
    image.save(buffer, format, **WRITER_OPTIONS[format], **of_colours)
    return buffer.getvalue()


def _array_shape(data: bytes) -> tuple[int, ...]:
    """Empty for a file that is no array of numbers."""
    file = io.BytesIO(data)
    try:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read(file)
    except Exception:  # NumPy raises many kinds for a broken header.
        return ()
    return shape if dtype.kind in "biufc" else ()


def _array_in_view(array: np.ndarray, size_wh: SizeWH, view: View) -> bytes:
    has_channels_first = array.shape[:2] != size_wh[::-1]
    buffer = io.BytesIO()
    np.save(buffer, move_mask(array, view, fill=0) if has_channels_first else follow_view(array, view))
    return buffer.getvalue()
