"""What every contender of `build_steps.py` does to a photo's pixels, and the same as shardwright's steps."""

import numpy as np
from PIL import Image, ImageFilter

LEAST_SHARPNESS = 800


def is_sharp(pixels: np.ndarray) -> bool:
    green = pixels[::2, ::2, 1].astype(np.int16)
    neighbours = green[:-2, 1:-1] + green[2:, 1:-1] + green[1:-1, :-2] + green[1:-1, 2:]
    return bool((neighbours - 4 * green[1:-1, 1:-1]).var(dtype=np.float32) >= LEAST_SHARPNESS)


def with_middle_blurred(pixels: np.ndarray) -> np.ndarray:
    height, width, _ = pixels.shape
    middle = np.s_[height // 3 : 2 * height // 3, width // 3 : 2 * width // 3]
    blurred = pixels.copy()
    blurred[middle] = Image.fromarray(pixels[middle]).filter(ImageFilter.GaussianBlur(8))
    return blurred


def drop_blurry(item):
    return item if is_sharp(item.image) else None


def blur_middle(item):
    return item.replace(image=with_middle_blurred(item.image))
