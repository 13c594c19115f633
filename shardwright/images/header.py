"""What an image's header says, and the limits that it is held to."""

import struct
from typing import NamedTuple

from PIL import Image

from shardwright.images.recipe import BadImage
from shardwright.limits import MAX_PIXELS

ORIENTATION_TAG = 0x0112


class Header(NamedTuple):
    width: int  # As stored, before any turn.
    height: int
    orientation: int  # EXIF's, from 1 to 8.
    portable: bool  # Every stock reader sees the same picture in these bytes, if they are sound.
    may_trip_pillow: bool = False  # It has metadata that Pillow parses as it opens a file, and can fail on.

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.width, self.height


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadImage(f"too large: {width:,} x {height:,} pixels is past the limit of 250 megapixels")
    if width * height == 0:
        raise BadImage("damaged image: it has no pixels")


def valid_orientation(value: object) -> int:
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def exif_orientation(block: bytes) -> int:
    try:
        exif = Image.Exif()
        exif.load(block)
        return valid_orientation(exif.get(ORIENTATION_TAG))
    except Exception:  # Pillow raises many kinds. A viewer shows a photo with broken EXIF as it is stored.
        return 1


def orientation_exif(orientation: int) -> bytes:
    """An EXIF block whose one tag is the orientation."""
    return b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, ORIENTATION_TAG, 3, 1, orientation, 0, 0)
