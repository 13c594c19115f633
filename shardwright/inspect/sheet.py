"""A contact sheet: images in a grid, each over its caption."""

import io
import math
from collections.abc import Sequence

from PIL import Image, ImageDraw

from shardwright.dataset.manifest import Manifest
from shardwright.inspect.catalog import CatalogItem
from shardwright.inspect.fonts import fitted_line
from shardwright.inspect.overlay import map_pictures

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
MOST_SAMPLES = 1024

# In pixels.
_TILE = 192
_ANNOTATED_TILE = 384
_GAP = 16
_LINE = 18
_TITLE = 36

_MOST_LARGE_TILES = 100
_BACKGROUND = "#ffffff"
_TILE_BACKGROUND = "#eef0f3"
_TEXT = "#16191d"
_FAINT_TEXT = "#5b6470"


def draw(folder: str, dataset: Manifest, items: Sequence[CatalogItem], extension: str) -> bytes:
    tile = _ANNOTATED_TILE if dataset.schema.spatial and len(items) <= _MOST_LARGE_TILES else _TILE
    tile_width = tile * (1 + sum(column.is_further_image for column in dataset.schema.columns))
    columns = len(items) if len(items) <= 4 else math.ceil(math.sqrt(len(items)))
    columns = math.ceil(columns * math.sqrt(tile / tile_width))
    cell_width, cell_height = tile_width + _GAP, tile + 2 * _LINE + 6 + _GAP
    size = (columns * cell_width + _GAP, math.ceil(len(items) / columns) * cell_height + _GAP + _TITLE)
    sheet = Image.new("RGB", size, _BACKGROUND)
    pen = ImageDraw.Draw(sheet)
    _write(pen, (_GAP, _GAP), f"{dataset.name} {dataset.version}", 18, _TEXT, sheet.width - 2 * _GAP)
    pictures = map_pictures(lambda picture: picture, items, folder, dataset, tile, enlarge=True)
    for i, (item, image) in enumerate(zip(items, pictures)):
        left, top = _GAP + i % columns * cell_width, _GAP + _TITLE + i // columns * cell_height
        pen.rectangle((left, top, left + tile_width - 1, top + tile - 1), _TILE_BACKGROUND)
        sheet.paste(image, (left + (tile_width - image.width) // 2, top + (tile - image.height) // 2))
        lines = [(f"{item.split} · {item.id}", 12, _FAINT_TEXT)]
        if item.caption is not None:
            lines.insert(0, (item.caption, 14, _TEXT))
        for row, (words, points, colour) in enumerate(lines):
            _write(pen, (left, top + tile + 5 + row * _LINE), words, points, colour, tile_width)
    file = io.BytesIO()
    sheet.save(file, FORMATS[f".{extension.lower()}"], quality=90)
    return file.getvalue()


def _write(
    pen: ImageDraw.ImageDraw, corner: tuple[int, int], words: str, points: int, colour: str, width: int
) -> None:
    line, font = fitted_line(words, points, width)
    pen.text(corner, line, colour, font)
