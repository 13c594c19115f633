"""What a step takes and gives."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from shardwright.errors import BadRow
from shardwright.features.arrays import Array, packed_array
from shardwright.features.label import Label
from shardwright.geometry import SizeWH, Turn, View
from shardwright.images.header import check_size
from shardwright.images.recipe import BadImage
from shardwright.images.resize import render
from shardwright.steps.photo import ClassMask, Photo, read_only

_AS_IT_IS: Any = object()


@dataclasses.dataclass(frozen=True, eq=False)
class Item:
    """One image, or a part of one, and what is known about it. `replace` and `crop` give changed copies.

    Attributes:
        id: The sample's. Where a step gives several items for it, they are `ID#0`, `ID#1` and so on.
        split: The source's own. `--splits` divides `train` later.
        label: The class's name, or None.
        meta: Further fields.
    """

    id: str
    split: str
    label: str | None
    meta: dict[str, Any]
    _photo: Photo = dataclasses.field(repr=False)
    _window: View | None = dataclasses.field(default=None, repr=False)  # From the upright photo to `image`.
    _pixels: np.ndarray | None = dataclasses.field(default=None, repr=False)  # Where a step replaced them.
    _arrays: tuple[Array, ...] = dataclasses.field(default=(), repr=False)

    @property
    def image(self) -> np.ndarray:
        """Upright RGB `uint8` (H, W, 3), before `--resize`, and read-only. It is decoded when asked for."""
        if self._pixels is not None:
            return self._pixels
        pixels = self._photo.pixels()
        return pixels if self._window is None else render(pixels, self._window)

    @property
    def width(self) -> int:
        return self._size_wh[0]

    @property
    def height(self) -> int:
        return self._size_wh[1]

    @cached_property
    def objects(self) -> Mapping[str, Any] | None:
        """As the reader gives them, in `image`'s pixels, with `names`. None if the sample has none."""
        return self._photo.objects_in(self._window)

    @cached_property
    def segmentation(self) -> ClassMask | None:
        """A class for each of `image`'s pixels: an index into its `.names`. None if there is no mask."""
        return self._photo.mask_in(self._window)

    @property
    def arrays(self) -> Mapping[str, np.ndarray]:
        """Those that earlier steps gave it."""
        return MappingProxyType({array.name: array.values() for array in self._arrays})

    def replace(
        self,
        *,
        image: Any = None,
        label: str | None = _AS_IT_IS,
        meta: Mapping[str, Any] | None = None,
        arrays: Mapping[str, Any] | None = None,
    ) -> "Item":
        """A copy with some things changed.

        Args:
            image: A `uint8` array (H, W, 3) or (H, W), or a Pillow image in RGB or L. One of another size
                stands for the same picture, resized. That is refused where annotations would be left behind.
            label: A class's name, or None for no label.
            meta: All of its further fields. To add one, give `{**item.meta, "blur": 0.3}`.
            arrays: Typed arrays by name, such as an embedding. They join those that it has.

        Example:
            item.replace(label="cat", arrays={"score": np.float32(0.9)})
        """
        changed = dataclasses.replace(self, meta=copy.deepcopy(self.meta if meta is None else dict(meta)))
        if label is not _AS_IT_IS:
            changed = dataclasses.replace(changed, label=_as_label(label))
        if arrays:
            by_name = {array.name: array for array in self._arrays}
            by_name |= {name: packed_array(name, values) for name, values in arrays.items()}
            changed = dataclasses.replace(changed, _arrays=tuple(by_name[name] for name in sorted(by_name)))
        return changed if image is None else changed._with_pixels(_as_pixels(image))

    def crop(self, box: Sequence[float]) -> "Item":
        """The part within (left, top, right, bottom). Annotations follow, and nothing is decoded yet.

        The box is rounded to whole pixels, and clipped to the image.

        Example:
            [item.crop(box) for box in item.objects["boxes"]]
        """
        left, top, right, bottom = map(float, box)
        x, width = _span(left, right, self.width)
        y, height = _span(top, bottom, self.height)
        if not width or not height:
            raise ValueError(
                f"the box ({left:g}, {top:g}, {right:g}, {bottom:g}) holds nothing of an image of "
                f"{self.width}x{self.height}. Give (left, top, right, bottom) in pixels"
            )
        if (width, height) == self._size_wh:
            return self.replace()
        return dataclasses.replace(
            self.replace(),
            _window=self._view.cropped(x, y, (width, height)),
            _pixels=None if self._pixels is None else self._pixels[y : y + height, x : x + width],
        )

    @property
    def _view(self) -> View:
        return self._window or View.of(self._photo.size_wh())

    @property
    def _size_wh(self) -> SizeWH:
        return self._view.size_wh

    def _with_pixels(self, pixels: np.ndarray) -> "Item":
        height, width, _ = pixels.shape
        attached = self._photo.attached()
        if (width, height) == self._size_wh:
            if attached and _is_turned(pixels, self.image):
                raise ValueError(
                    f"a flipped or turned image would leave its {' and '.join(attached)} behind. "
                    "Leave that to the reader, whose flip() moves them too"
                )
            return dataclasses.replace(self, _pixels=pixels)
        if attached:
            raise ValueError(
                f"an image of {width}x{height} in place of one of {self.width}x{self.height} would leave its "
                f"{' and '.join(attached)} behind. Use item.crop to cut, and --resize to resize"
            )
        return dataclasses.replace(self, _pixels=pixels, _window=self._view.resized((width, height)))


def _span(start: float, stop: float, limit: int) -> tuple[int, int]:
    """The first pixel, and how many. A span that has any part of the image keeps at least one."""
    if not max(start, 0) < min(stop, limit):
        return 0, 0
    first = min(round(max(start, 0)), limit - 1)
    return first, max(round(min(stop, limit)) - first, 1)


def _is_turned(new: np.ndarray, old: np.ndarray) -> bool:
    """Whether it is exactly the old one in a mirror, or turned. Most differ in their first row."""
    height, width, _ = old.shape
    whole = View.of((width, height))
    turned = (render(old, whole.turned(Turn.from_exif(orientation))) for orientation in range(2, 9))
    is_one = any(np.array_equal(new[0], other[0]) and np.array_equal(new, other) for other in turned)
    return is_one and not np.array_equal(new, old)


def _as_label(label: Any) -> str | None:
    if label is not None and not isinstance(label, str):
        raise TypeError(f"a label is a class's name as text, or None, and not {type(label).__name__}")
    try:
        return Label.parse(label and str(label), "the item")
    except BadRow as error:
        raise ValueError(f"the item {error}") from None


def _as_pixels(image: Any) -> np.ndarray:
    """A copy, since a step may fill the same memory again."""
    if getattr(image, "mode", "RGB") not in ("RGB", "L") and hasattr(image, "getbands"):
        raise ValueError(f'the Pillow image has the mode {image.mode}. Give image.convert("RGB")')
    pixels = np.array(image, order="C")
    if pixels.ndim == 2:
        pixels = np.dstack([pixels] * 3)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3:
        raise ValueError(f"an image is uint8 (H, W, 3), and this is {pixels.dtype} {pixels.shape}")
    try:
        check_size(pixels.shape[1], pixels.shape[0])
    except BadImage as error:
        raise ValueError(f"the new image cannot be stored ({error})") from None
    return read_only(pixels)
