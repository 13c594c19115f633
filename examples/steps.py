"""Steps for `shardwright build`.

shardwright build photos out --step examples/steps.py:sharp --resize 256
shardwright build coco out --name private --step examples/steps.py:blur_people
shardwright build coco out --name crops --step examples/steps.py:each_object --resize 128x128
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageFilter

import shardwright as sw

LEAST_SHARPNESS = 20
SMALLEST_SIDE = 16


def sharpness(image: np.ndarray) -> float:
    """The variance of the green channel's Laplacian, which is low where a photo has no edges."""
    green = image[:, :, 1].astype(np.int16)
    neighbours = green[:-2, 1:-1] + green[2:, 1:-1] + green[1:-1, :-2] + green[1:-1, 2:]
    return float((neighbours - 4 * green[1:-1, 1:-1]).var(dtype=np.float32))


@sw.step
def sharp(item: sw.Item) -> sw.Item | None:
    """Drop blurry photos."""
    return item if sharpness(item.image) >= LEAST_SHARPNESS else None


@sw.step
def blur_people(item: sw.Item) -> sw.Item:
    """A photo with no person in it is never decoded for this, and keeps its bytes."""
    if item.objects is None or "person" not in item.objects["names"]:
        return item
    image = Image.fromarray(item.image)
    for box, name in zip(item.objects["boxes"], item.objects["names"]):
        if name == "person":
            left, top, right, bottom = map(round, box.tolist())
            region = image.crop((left, top, right, bottom))
            image.paste(region.filter(ImageFilter.GaussianBlur(max(region.size) / 10)), (left, top))
    return item.replace(image=image)


@sw.step
def each_object(item: sw.Item) -> Iterator[sw.Item]:
    """From a detection dataset to one for classification. The crops of one photo stay in one split."""
    if item.objects is None:
        return
    for box, name in zip(item.objects["boxes"], item.objects["names"]):
        crop = item.crop(box)
        if min(crop.width, crop.height) >= SMALLEST_SIDE:
            yield crop.replace(label=name)
