"""What is done to each image, and by which codecs."""

import contextlib
import functools
from dataclasses import dataclass
from importlib import metadata, util
from typing import Literal, NamedTuple

Filter = Literal["lanczos", "bicubic", "bilinear"]

HEIF = "pillow-heif"
OPTIONAL_CODECS = frozenset({HEIF})
"""A manifest lists one of these only if some image needed it."""


class PixelRange(NamedTuple):
    """The values that become the levels 0 and 255."""

    low: float
    high: float


@dataclass(frozen=True)
class Recipe:
    resize: int | tuple[int, int] | None = None  # The shorter side's limit, or (width, height).
    fit: str = "crop"
    encoding: str = "jpeg"
    quality: int = 90
    pixel_range: PixelRange | None = None  # For images of more than 8 bits.
    strip_metadata: bool = False  # From kept images. One that is encoded anew has none.
    filter: Filter = "lanczos"
    first_frame: bool = False  # Whether a TIFF's first page may stand for a stack.


class BadImage(Exception):
    """The bytes are at fault. The message is the reason that goes into `rejected.jsonl`."""


@functools.cache
def codec_versions() -> dict[str, str]:
    """The installed libraries on which the stored bytes depend."""
    names = ["pillow", "simplejpeg", *(["cykooz-resizer"] if util.find_spec("cykooz_resizer") else [])]
    versions = {name: metadata.version(name) for name in names}
    with contextlib.suppress(metadata.PackageNotFoundError):
        versions[HEIF] = metadata.version(HEIF)
    return versions
