"""`segmentation`: a class for each pixel.

A source gives a `spatial.mask_reading.MaskFile`, and the build makes a `PreparedMask` of it.
"""

import functools
import hashlib
import io
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from shardwright.errors import DataError, UsageError
from shardwright.features.base import FeatureWithClasses
from shardwright.features.class_changes import ClassChanges
from shardwright.features.column import Column, ColumnType, Values, ignore_value, mask_type
from shardwright.features.spatial import masks
from shardwright.features.spatial.base import Canvas, PictureFeature, PictureFile, PreparedPicture
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.mask_classes import BACKGROUND_NAMES
from shardwright.features.spatial.mask_pixels import decode_mask, distinct_values, encode_png
from shardwright.features.spatial.mask_reading import ALL_GROUND, MaskFile
from shardwright.features.spatial.masks import PreparedMask
from shardwright.features.spatial.moving import move_mask
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.geometry import SizeWH, View
from shardwright.images import png
from shardwright.images.recipe import BadImage
from shardwright.storage import Blob

_PIXELS = "segmentation/pixels"
_HASH = "segmentation/hash"
_MOST_CLASSES = 65535
_ROOM_FOR_A_FILE = 1200
_FACTS = (
    "size_wh",
    "classes",
    "pixel_counts",
    "content_hash",
    "codes",
    "png_sha256",
    "found",
    "proven_frame",
)


@dataclass(frozen=True)
class IndexedMask:
    """What the index knows of a mask."""

    classes: tuple[str, ...]
    pixel_counts: tuple[int, ...]
    content_hash: str


@dataclass(frozen=True)
class Segmentation(PictureFeature, FeatureWithClasses):
    name = "segmentation"
    rank = 40
    noun = "mask"
    stand_in_warning = 'images have no class mask, and got one in which every pixel is "ignore"'
    has_one_right_value = False

    @staticmethod
    def parse(raw: MaskFile, where: str) -> MaskFile:
        return raw

    @staticmethod
    def files_of(value: MaskFile | PreparedMask, image: ImageFacts, source: str) -> list[PictureFile]:
        mask = value.as_file(f"of {source}")
        if mask.file == ALL_GROUND:
            zeros = _zeros_as_png(image.upright_wh, mask.reading.by_colour)
            mask = mask._replace(file=zeros, drawn_on="upright")
        settings = (_hash_of(mask.reading), _hash_of(mask.class_changes), mask.drawn_on)
        return [PictureFile(mask.file, mask.declared_in, settings, mask)]

    @staticmethod
    def read(data: bytes, value: MaskFile, warnings: Counter[str]) -> masks.CodedMask:
        return masks.read_mask(data, value, warnings)

    @staticmethod
    def prepare(
        pixels: masks.CodedMask, value: MaskFile, image: ImageFacts, warnings: Counter[str]
    ) -> tuple[bytes, Values]:
        mask = masks.mask_in_view(pixels, value, image, warnings)
        assert isinstance(mask.png, bytes)
        return mask.png, {name: getattr(mask, name) for name in _FACTS}

    @staticmethod
    def prepared(pictures: Sequence[PreparedPicture]) -> PreparedMask:
        [(value, file, facts)] = pictures
        own: Values = {name: tuple(fact) if isinstance(fact, list) else fact for name, fact in facts.items()}
        return PreparedMask(png=file, listed=value.reading.classes, **own)

    @staticmethod
    def stand_in(size_wh: SizeWH) -> PreparedMask:
        return masks.blank_mask(size_wh)

    @staticmethod
    def is_stand_in(value: MaskFile | PreparedMask) -> bool:
        return isinstance(value, PreparedMask) and value.png is None

    @staticmethod
    def spooled(value: PreparedMask, spool: AnnotationSpool) -> PreparedMask:
        return value.spooled(spool)

    @staticmethod
    def with_classes_changed(value: MaskFile | PreparedMask, changes: ClassChanges) -> MaskFile:
        """The pixels of a class that is left out become "ignore", as the mask is prepared."""
        return value.as_file()._replace(class_changes=changes)

    @staticmethod
    def tally(value: MaskFile | PreparedMask | IndexedMask) -> Iterable[str]:
        return () if isinstance(value, MaskFile) else value.classes

    @staticmethod
    def traits(value: MaskFile | PreparedMask) -> Iterable[Hashable]:
        """The source's list of classes, as a tuple, and each class that was found without a list."""
        if isinstance(value, MaskFile):
            return [value.reading.classes]
        return [value.listed, *value.found]

    @staticmethod
    def listed_classes(traits: Collection[Any]) -> Sequence[str]:
        lists = sorted(trait for trait in traits if isinstance(trait, tuple))
        return [name for names in lists for name in names]

    @staticmethod
    def blobs(value: MaskFile | PreparedMask) -> Sequence[Blob]:
        return [value.png] if isinstance(value, PreparedMask) and isinstance(value.png, Blob) else []

    @staticmethod
    def is_intact(value: PreparedMask, contents: Sequence[bytes]) -> bool:
        return all(hashlib.sha256(data).hexdigest() == value.png_sha256 for data in contents)

    @classmethod
    def size_bound(cls, value: MaskFile | PreparedMask) -> int:
        if isinstance(value, MaskFile):
            raise UsageError(f"the mask {value.declared_in} came after PrepareImages. Add it before that.")
        if value.png is None:
            return _ROOM_FOR_A_FILE + len(masks.blank_png(value.size_wh, _MOST_CLASSES))
        # With other indexes, or 16 bits, the PNG is made again and may be larger.
        return _ROOM_FOR_A_FILE + 3 * (value.png.length if isinstance(value.png, Blob) else len(value.png))

    @staticmethod
    def caption(value: PreparedMask | IndexedMask) -> str:
        total = sum(value.pixel_counts)
        largest_first = sorted(zip(value.pixel_counts, value.classes), reverse=True)
        return ", ".join(f"{name} {count / total:.0%}" for count, name in largest_first) or "no mask"

    @staticmethod
    def measures(value: PreparedMask | IndexedMask) -> Iterable[tuple[str, float]]:
        return [("Classes a mask", len(value.classes))]

    @classmethod
    def for_dataset(
        cls,
        tallied: Collection[str],
        given_classes: Sequence[str] | None,
        traits: Collection[Any],
        settings: Mapping[str, Any],
    ) -> Self:
        listed = cls.listed_classes(traits)
        found = {trait for trait in traits if isinstance(trait, str)}
        classes = tuple(given_classes or dict.fromkeys([*listed, *_classes_from(found)]))
        if len(classes) > _MOST_CLASSES:
            raise DataError(f"a mask can have {_MOST_CLASSES:,} classes, not {len(classes):,}. List fewer.")
        return cls(classes)

    @property
    def ignore(self) -> int:
        """The value of a pixel that has no class: 255, or 65535 past 255 classes."""
        return ignore_value(len(self.classes))

    @property
    def dtype(self) -> np.dtype:
        return mask_type(len(self.classes))

    def columns(self) -> list[Column]:
        return [Column(self.name, ColumnType.MASK, classes=self.classes, extension="segmentation.png")]

    def encode(self, value: PreparedMask | None, contents: Sequence[bytes]) -> Values:
        if value is None:
            return {self.name: None}
        if value.png is None:
            return {self.name: masks.blank_png(value.size_wh, len(self.classes))}
        data = value.png if isinstance(value.png, bytes) else contents[0]
        indexes = tuple(self.class_indexes[name] for name in value.classes)
        if indexes == value.codes and data[png.BIT_DEPTH_OFFSET] == 8 * self.dtype.itemsize:
            return {self.name: data}
        index_of_code = np.full(1 << 16, self.ignore, self.dtype)
        index_of_code[list(value.codes)] = indexes
        return {self.name: encode_png(index_of_code[decode_mask(data).values])}

    def decode(self, stored: Values) -> PreparedMask | None:
        """A value that another build can store again."""
        if stored[self.name] is None:
            return None
        described = masks.describe_mask(self._array(stored), dict(enumerate(self.classes)))
        return masks.with_png(described, stored[self.name], listed=self.classes, found=())

    def to_index(self, value: PreparedMask | None, stored: Values) -> Values:
        if value is None:
            return {}
        pixels = [[self.class_indexes[name], count] for name, count in zip(value.classes, value.pixel_counts)]
        return {_PIXELS: pixels, _HASH: value.content_hash}

    def from_index(self, indexed: Values) -> IndexedMask | None:
        if _HASH not in indexed:
            return None
        classes = tuple(self.classes[index] for index, _ in indexed[_PIXELS])
        return IndexedMask(classes, tuple(count for _, count in indexed[_PIXELS]), indexed[_HASH])

    def to_fields(self, stored: Values) -> dict[str, Any]:
        return {self.name: self._array(stored).copy() if stored[self.name] else None}

    def field_columns(self) -> list[Column]:
        return [Column(self.name, ColumnType.MASK, (None, None), classes=self.classes)]

    def in_view(self, stored: Values, size_wh: SizeWH, view: View, with_further: bool = False) -> np.ndarray:
        """Class indexes, (H, W) of `dtype`. Padding is `ignore`, and so is all of a sample with no mask."""
        if stored[self.name]:
            return self.move(self._array(stored), view)
        width, height = view.padded_size_wh
        return np.full((height, width), self.ignore, self.dtype)

    def move(self, field: Any, view: View) -> np.ndarray:
        return move_mask(np.asarray(field), view, fill=self.ignore)

    def draw(self, stored: Values, canvas: Canvas) -> None:
        mask = self.in_view(stored, canvas.source_wh, canvas.view)
        for index in distinct_values(mask):
            if index < len(self.classes) and self.classes[index].lower() not in BACKGROUND_NAMES:
                canvas.tint(mask == index, index, self.classes[index])

    def _array(self, stored: Values) -> np.ndarray:
        try:
            values = decode_mask(stored[self.name] or b"").values
        except BadImage as error:
            raise ValueError(f"has a mask that does not decode ({error})") from error
        if values.dtype != self.dtype:
            raise ValueError("has a mask of the wrong depth")
        return values


@functools.lru_cache(maxsize=64)
def _zeros_as_png(size_wh: SizeWH, in_colour: bool) -> bytes:
    buffer = io.BytesIO()
    Image.new("RGB" if in_colour else "L", size_wh).save(buffer, "PNG")
    return buffer.getvalue()


@functools.lru_cache(maxsize=8)
def _hash_of(settings: Hashable) -> str:
    return hashlib.sha256(ascii(settings).encode()).hexdigest()


def _classes_from(found: set[str]) -> list[str]:
    """A value stays its own index, so the values below the highest are classes too. Colours are sorted."""
    colours = sorted(name for name in found if name.startswith("#"))
    values = [int(name) for name in found if not name.startswith("#")]
    if len(colours) > masks.MOST_FOUND_COLOURS:
        raise DataError(
            f"the masks have {len(colours):,} colours, which cannot all be classes. "
            "Give --mask-classes a file with a line of `#RRGGBB name` for each class."
        )
    if values == [0] and not colours:
        raise DataError(
            'the masks have no value but 0 and "ignore". If 255 marks the object, give --mask-classes a '
            "file with the lines `0 background` and `255 object`."
        )
    return [*map(str, range(max(values, default=-1) + 1)), *colours]
