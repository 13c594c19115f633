"""Sources for the benchmarks, as class folders."""

import io
import itertools
import sys
from pathlib import Path

import numpy as np
from PIL import Image


def photos_in(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    return found or sys.exit(f"There is no JPEG under {folder}. Give a folder of photos.")


def _lay_out(target: Path, images: list[tuple[str, bytes]], count: int, ending: str) -> Path:
    for label in {label for label, _ in images}:
        (target / label).mkdir(parents=True)
    for number, (label, data) in zip(range(count), itertools.cycle(images)):
        (target / label / f"{number:07d}.{ending}").write_bytes(data)
    return target


def _spread(folder: Path, count: int) -> list[Path]:
    photos = photos_in(folder)
    return photos[:: max(1, len(photos) // count)][:count]


def repeated(folder: Path, target: Path, count: int) -> Path:
    """`count` copies of the photos, each a file of its own."""
    return _lay_out(target, [(p.parent.name, p.read_bytes()) for p in _spread(folder, count)], count, "jpg")


def rescaled(folder: Path, target: Path, count: int, size: tuple[int, int]) -> Path:
    """The photos at another size. Enlarged ones get grain, or they would be far too easy to decode."""
    images, chance = [], np.random.default_rng(0)
    for path in _spread(folder, 500 if size[0] < 500 else 10):
        image = Image.open(path).convert("RGB").resize(size, Image.Resampling.LANCZOS)
        if size[0] > 1000:
            grain = chance.integers(-6, 7, (size[1], size[0], 1), np.int16)
            image = Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))
        image.save(buffer := io.BytesIO(), "JPEG", quality=92)
        images.append((path.parent.name, buffer.getvalue()))
    return _lay_out(target, images, count, "jpg")
