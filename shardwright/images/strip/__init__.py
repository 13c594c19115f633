"""Personal metadata out of an image file, with no change to a pixel.

Each format has a list of the parts that make its picture, and all else goes. So a kind of tag that is
unknown here goes too. Colour profiles stay, and so does an orientation.
"""

import struct

from shardwright.images import jpeg, png, tiff_pages
from shardwright.images.cuts import with_cuts
from shardwright.images.extensions import IMAGES
from shardwright.images.recipe import BadImage
from shardwright.images.strip import boxes, gif, simple, tiff, webp

# Their tags are needed to develop them, or lie where only their makers know.
_CAMERA_RAW = frozenset(
    {
        "3fr",
        "arw",
        "cr2",
        "cr3",
        "crw",
        "dng",
        "erf",
        "iiq",
        "nef",
        "nrw",
        "orf",
        "pef",
        "raf",
        "rw2",
        "srw",
        "x3f",
    }
)
_NOT_TAKEN_APART = frozenset({"psd", "psb", "xcf", "jxl", "exr", "dcm", "dicom"})


def stripped(data: bytes, ending: str) -> bytes:
    """A file with no personal metadata. One that is no image comes back as it is.

    Args:
        data: The file. Its first bytes tell its format.
        ending: Of its name, such as "tga", for the formats that have no signature or a weak one.

    Returns:
        The new bytes. Raises `BadImage` where the file is damaged, or cannot be taken apart.
    """
    try:
        return _by_format(data, ending)
    except (struct.error, IndexError, OverflowError) as error:
        raise BadImage("damaged or truncated image") from error


def _by_format(data: bytes, ending: str) -> bytes:
    if data.startswith(jpeg.MAGIC):
        return with_cuts(data, jpeg.personal_cuts(data, jpeg.read_header(data).orientation))
    if data.startswith(png.MAGIC):
        return with_cuts(data, png.personal_cuts(data, png.read_header(data).orientation))
    if ending in _CAMERA_RAW:
        raise BadImage("a camera's raw file")
    if ending in _NOT_TAKEN_APART:
        raise BadImage("a format that is not taken apart")
    if data.startswith(tiff_pages.MAGICS):
        return tiff.stripped(data)
    if webp.is_webp(data):
        return webp.stripped(data)
    if data.startswith(gif.MAGICS):
        return gif.stripped(data)
    if boxes.is_heif(data):
        return boxes.stripped_heif(data)
    if data.startswith(boxes.JPEG_2000_MAGICS):
        return boxes.stripped_jpeg_2000(data)
    return simple.stripped(data) if ending in IMAGES else data
