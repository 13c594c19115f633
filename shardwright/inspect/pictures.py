"""Stored images at the small sizes that reports show and compare."""

import numpy as np
import simplejpeg
from PIL import Image

from shardwright.errors import DataError
from shardwright.geometry import SizeWH, View
from shardwright.images import stored
from shardwright.inspect.catalog import CatalogItem


def scaled(item: CatalogItem, data: bytes, size_wh: SizeWH) -> np.ndarray:
    """The whole image at exactly that size, as RGB."""
    stored_wh = (item.width, item.height)
    try:
        encoding = "jpeg" if simplejpeg.is_jpeg(data) else "png"
        return stored.decode_view(data, encoding, stored_wh, View.of(stored_wh).resized(size_wh))
    except stored.UNDECODABLE as error:
        raise DataError(
            f"the image of {item.id!r} in {item.location.path} does not decode ({error}). "
            "Run `shardwright verify --deep`."
        ) from error


def thumbnail(item: CatalogItem, data: bytes, side: int) -> Image.Image:
    """The image within a square of `side` pixels. A smaller one keeps its size."""
    factor = min(1, side / max(item.width, item.height))
    size_wh = (max(1, round(item.width * factor)), max(1, round(item.height * factor)))
    return Image.fromarray(scaled(item, data, size_wh))
