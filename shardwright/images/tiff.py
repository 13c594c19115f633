"""What a TIFF's tags say about its samples, and the layouts that Pillow needs help with."""

import io
from typing import NamedTuple

import numpy as np
from PIL import TiffImagePlugin as tags
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

UNSIGNED, SIGNED, FLOAT = 1, 2, 3  # The values of the SampleFormat tag.
_KIND_NAMES = {UNSIGNED: "unsigned integer", SIGNED: "signed integer", FLOAT: "floating-point"}
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_PLAIN_ALPHA = 2
_BIG_TIFF = 43
# libtiff gives samples in this machine's byte order, and Pillow would swap these as if it did not.
_NATIVE_RAW_MODES = {
    "I;16S": "I;16NS",
    "I;16BS": "I;16NS",
    "I;32S": "I;32NS",
    "I;32BS": "I;32NS",
    "F;32F": "F;32NF",
    "F;32BF": "F;32NF",
}


class Samples(NamedTuple):
    channels: int
    bits: int
    kind: int
    white_is_zero: bool
    planar: bool


def samples_of(directory: ImageFileDirectory_v2) -> Samples:
    return Samples(
        channels=directory.get(tags.SAMPLESPERPIXEL, 1),
        bits=directory.get(tags.BITSPERSAMPLE, (1,))[0],
        kind=directory.get(tags.SAMPLEFORMAT, (UNSIGNED,))[0],
        white_is_zero=directory.get(tags.PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO,
        planar=directory.get(tags.PLANAR_CONFIGURATION) == 2,
    )


def register_white_is_zero() -> None:
    """Let Pillow open all deep grey where white is zero as it does some: with the values as they are."""
    for (order, photometric, kind, fill, bits, extra), modes in list(tags.OPEN_INFO.items()):
        if photometric == _BLACK_IS_ZERO and max(bits) > 8:
            tags.OPEN_INFO.setdefault((order, _WHITE_IS_ZERO, kind, fill, bits, extra), modes)


def correct_raw_modes(image: TiffImageFile) -> None:
    """Before `load`: mend the layouts that Pillow would turn into noise with no complaint."""
    samples = samples_of(image.tag_v2)
    for index, tile in enumerate(image.tile):
        assert isinstance(tile.args, tuple)
        raw_mode, *rest = tile.args
        if tile.codec_name == "libtiff":
            raw_mode = _NATIVE_RAW_MODES.get(raw_mode, raw_mode)
        elif samples.planar and samples.channels > 1 and samples.bits == 16:  # Taken for planes of 8 bits.
            raw_mode += ";16B" if image.tag_v2.prefix == tags.MM else ";16L"
        image.tile[index] = tile._replace(args=(raw_mode, *rest))


def unreadable_layout(data: bytes) -> str | None:
    """For bytes that Pillow does not open: the reason, if they are a TIFF with a whole directory."""
    if not data.startswith(tuple(tags.PREFIXES)):
        return None
    try:
        directory = ImageFileDirectory_v2(data[: 16 if data[2] == _BIG_TIFF else 8])
        file = io.BytesIO(data)
        file.seek(directory.next)
        directory.load(file)
        samples = samples_of(directory)
        layout = f"{samples.channels:d} x {samples.bits:d}-bit {_KIND_NAMES[samples.kind]}"
    except Exception:  # Pillow raises many kinds for a broken directory.
        return None
    has_pixels = tags.STRIPOFFSETS in directory or tags.TILEOFFSETS in directory
    if not has_pixels or tags.IMAGEWIDTH not in directory:
        return None
    return (
        f"a TIFF whose pixels are {layout} values, a layout that is not read: "
        "save it as grey or RGB of 8 or 16 bits, or as 32-bit grey"
    )


def encode_deep_colour(values: np.ndarray) -> bytes:
    """RGB or RGBA of 16 bits a channel, which Pillow cannot write."""
    height, width, channels = values.shape
    pixels = values.astype("<u2").tobytes()
    directory = ImageFileDirectory_v2(prefix=tags.II)
    directory.update(
        {
            tags.IMAGEWIDTH: width,
            tags.IMAGELENGTH: height,
            tags.BITSPERSAMPLE: (16,) * channels,
            tags.PHOTOMETRIC_INTERPRETATION: _RGB,
            tags.SAMPLESPERPIXEL: channels,
            tags.ROWSPERSTRIP: height,
            tags.STRIPOFFSETS: 0,  # Pillow counts it from the directory's end.
            tags.STRIPBYTECOUNTS: len(pixels),
        }
    )
    if channels == 4:
        directory[tags.EXTRASAMPLES] = _PLAIN_ALPHA
    buffer = io.BytesIO()
    directory.save(buffer)
    return buffer.getvalue() + pixels
