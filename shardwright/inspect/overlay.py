"""Small pictures of samples, with their boxes, masks and keypoints drawn on."""

import colorsys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from PIL import Image, ImageDraw

from shardwright.dataset.manifest import Manifest
from shardwright.errors import damage
from shardwright.geometry import SizeWH, View
from shardwright.inspect import pictures
from shardwright.inspect.catalog import CatalogItem, map_images, map_records
from shardwright.inspect.fonts import fitted_line
from shardwright.outputs.base import FetchedRecord

R = TypeVar("R")

_TINT = 115  # Of 255.
_POINTS = 11
_TAG_HEIGHT = 14
_LEAST_SIDE_FOR_NAMES = 160
_MOST_NAMES = 40
_GOLDEN_TURN = 0.618034  # Of the colour wheel: each hue is far from those just before it.


def class_colour(index: int) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb((0.14 + index * _GOLDEN_TURN) % 1, 0.75, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


class PictureCanvas:
    """The `Canvas` that features draw on. Names are written last, so that nothing covers them."""

    def __init__(self, picture: Image.Image, source_wh: SizeWH) -> None:
        self.source_wh = source_wh
        self.view = View.of(source_wh).resized(picture.size)
        self._picture = picture
        self._pen = ImageDraw.Draw(picture)
        self._is_large = max(picture.size) >= _LEAST_SIDE_FOR_NAMES
        self._thickness = 2 if self._is_large else 1
        self._names: list[tuple[float, float, int, str]] = []
        self._further: list[tuple[Image.Image, str]] = []

    def box(self, box_xyxy: Sequence[float], colour: int, name: str) -> None:
        left, top, right, bottom = box_xyxy
        corners = (left, top, max(left, right - 1), max(top, bottom - 1))
        self._pen.rectangle(corners, outline=class_colour(colour), width=self._thickness)
        self._names.append((left, top - _TAG_HEIGHT, colour, name))

    def outline(self, points_xy: Sequence[Sequence[float]], colour: int, name: str) -> None:
        points = [(x, y) for x, y in points_xy]
        self._pen.line([*points, points[0]], class_colour(colour), self._thickness)
        left, top = min(points, key=lambda point: point[1])
        self._names.append((left, top - _TAG_HEIGHT, colour, name))

    def tint(self, region: np.ndarray, colour: int, name: str = "") -> None:
        self._picture.paste(class_colour(colour), mask=Image.fromarray(region.astype(np.uint8) * _TINT))
        if name:
            # The middle of its fullest row is in the region, which its centre of mass need not be.
            row = int(region.sum(axis=1).argmax())
            columns = np.flatnonzero(region[row])
            self._names.append((int(columns[len(columns) // 2]), row, colour, name))

    def line(self, start_xy: tuple[float, float], end_xy: tuple[float, float], colour: int) -> None:
        self._pen.line((start_xy, end_xy), class_colour(colour), self._thickness)

    def dot(self, point_xy: tuple[float, float], colour: int) -> None:
        self._pen.circle(point_xy, self._thickness + 1, fill="white", outline="black")

    def beside(self, pixels: np.ndarray, name: str) -> None:
        if pixels.dtype != np.uint8:  # A depth map uses little of its range, and would be black.
            pixels = (pixels * (255 / max(int(pixels.max()), 1))).astype(np.uint8)
        self._further.append((Image.fromarray(pixels).resize(self._picture.size), name))

    def side_by_side(self) -> Image.Image:
        """The picture, and to its right each further image under its name."""
        width, height = self._picture.size
        row = Image.new("RGB", (width * (1 + len(self._further)), height))
        row.paste(self._picture)
        for place, (picture, name) in enumerate(self._further, 1):
            canvas = PictureCanvas(picture.convert("RGB"), self.source_wh)
            canvas._names.append((0, 0, 0, name))
            canvas.write_names()
            row.paste(canvas._picture, (place * width, 0))
        return row

    def write_names(self) -> None:
        names = self._names if self._is_large else []
        if (
            len(names) > _MOST_NAMES
        ):  # They would hide the picture. One of each class is a key to the colours.
            names = list({name: (x, y, colour, name) for x, y, colour, name in names}.values())
        width, height = self._picture.size
        for x, y, colour, name in names:
            line, font = fitted_line(name, _POINTS, width // 2)
            tag_width = font.getlength(line) + 4
            left = max(0, min(x, width - tag_width))
            top = max(0, min(y, height - _TAG_HEIGHT))
            self._pen.rectangle((left, top, left + tag_width, top + _TAG_HEIGHT), class_colour(colour))
            self._pen.text((left + 2, top), line, "black", font)


def map_pictures(
    function: Callable[[Image.Image], R],
    items: Iterable[CatalogItem],
    folder: str,
    dataset: Manifest,
    side: int,
    enlarge: bool = False,
) -> Iterator[R]:
    """`function` of each item's picture, within a square of `side` pixels; in parallel and in order.

    Each pair takes as much again, to the right.
    """

    def plain_picture(item: CatalogItem, image: bytes) -> Image.Image:
        picture = pictures.thumbnail(item, image, side)
        # By whole pixels, so that a tiny image shows what it really holds.
        zoom = side // max(picture.size) if enlarge else 1
        return picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)

    schema = dataset.schema
    if not schema.spatial:
        yield from map_images(lambda item, image: function(plain_picture(item, image)), items, folder)
        return

    def annotated_picture(item: CatalogItem, record: FetchedRecord) -> Image.Image:
        try:
            values = item.output.decode(record.data, schema)
            picture = plain_picture(item, record.image)
            canvas = PictureCanvas(picture, (item.width, item.height))
            for feature in reversed(schema.spatial):  # Class masks lie under boxes.
                feature.draw(values, canvas)
        except ValueError as error:
            raise damage(item.location.path, f"is damaged: the sample {item.id!r} {error}") from error
        canvas.write_names()
        return canvas.side_by_side()

    yield from map_records(lambda item, record: function(annotated_picture(item, record)), items, folder)
