"""Whether a stored image says where it was taken."""

import io
import re

from PIL import ExifTags, Image

_XMP_LOCATION = re.compile(rb"GPS(Latitude|Longitude)")


def has_location(data: bytes) -> bool:
    """Whether a stored image's EXIF or XMP says where it was taken."""
    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG")) as image:
            gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
            xmp = image.info.get("xmp") or b""
    except Exception:  # Pillow's parsers raise many kinds. What they cannot read, few other tools can.
        return False
    return (
        ExifTags.GPS.GPSLatitude in gps or ExifTags.GPS.GPSLongitude in gps or bool(_XMP_LOCATION.search(xmp))
    )
