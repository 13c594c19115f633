"""The little that a report keeps of each image, from one decode."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.images.metadata import has_location
from shardwright.inspect import likeness, pictures
from shardwright.inspect.catalog import CatalogItem
from shardwright.inspect.crop_search import SKETCH_SIDE


class ImageSummary(NamedTuple):
    colour_grid: np.ndarray
    is_blank: bool
    grey_thumbnail: np.ndarray
    sketch: np.ndarray
    has_location: bool


SUMMARY_TYPE = np.dtype(
    [
        ("colour_grid", np.uint8, likeness.GRID_VALUES),
        ("is_blank", bool),
        ("grey_thumbnail", np.uint8, (likeness.GREY_SIDE, likeness.GREY_SIDE)),
        ("sketch", np.uint8, (SKETCH_SIDE, SKETCH_SIDE, 3)),
        ("has_location", bool),
    ]
)
"""An `ImageSummary` as a row of an array."""


def summarise(item: CatalogItem, data: bytes) -> ImageSummary:
    small = Image.fromarray(pictures.scaled(item, data, (likeness.GREY_SIDE, likeness.GREY_SIDE)))
    grid, is_blank = likeness.colour_grid(np.asarray(small.reduce(2)))
    sketch = small.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BOX)
    return ImageSummary(
        grid, is_blank, np.asarray(small.convert("L")), np.asarray(sketch), has_location(data)
    )
