"""Each channel's mean and deviation, as the reader's `normalize` takes them."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.inspect import pictures
from shardwright.inspect.catalog import Catalog, CatalogItem, map_images

_MOST_IMAGES = 1000


class ChannelFacts(NamedTuple):
    """Of red, green and blue, from 0 to 1, over every pixel of some images."""

    mean: list[float]
    std: list[float]
    split: str
    num_images: int  # The first of the split, whose order is a shuffle.


def channel_facts(catalog: Catalog) -> ChannelFacts:
    spans = catalog.spans()
    split = "train" if "train" in spans else next(iter(spans))
    numbers = spans[split][:_MOST_IMAGES]
    counts = sum(
        map_images(_histograms, map(catalog.__getitem__, numbers), catalog.folder), np.zeros((3, 256))
    )
    shares, levels = counts / counts.sum(1, keepdims=True), np.linspace(0, 1, 256)
    mean = shares @ levels
    std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1))
    return ChannelFacts(mean.round(4).tolist(), std.round(4).tolist(), split, len(numbers))


def _histograms(item: CatalogItem, data: bytes) -> np.ndarray:
    image = Image.fromarray(pictures.scaled(item, data, (item.width, item.height)))
    return np.reshape(image.histogram(), (3, 256))
