"""`View`: which part of an image is wanted, and how. The build and the reader both describe their work by it.

Coordinates are in pixels and their fractions, from the top left corner: the first pixel spans 0 to 1.
"""

import functools
from typing import NamedTuple

import numpy as np

SizeWH = tuple[int, int]
"""(width, height)."""

ShapeHW = tuple[int, int]
"""(height, width), as an array has them."""


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Padding(NamedTuple):
    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


class Turn(NamedTuple):
    """One of the eight ways to turn and mirror an image. The steps are taken in the order of the fields."""

    swaps_axes: bool = False
    mirrors_x: bool = False
    mirrors_y: bool = False

    @staticmethod
    def from_exif(orientation: int) -> "Turn":
        """The turn that sets an image of this EXIF orientation, 1 to 8, upright."""
        return Turn(
            swaps_axes=orientation in (5, 6, 7, 8),
            mirrors_x=orientation in (2, 3, 6, 7),
            mirrors_y=orientation in (3, 4, 7, 8),
        )

    @functools.cache  # noqa: B019 (there are only eight turns to keep)
    def then(self, other: "Turn") -> "Turn":
        """The one turn that does this and then `other`."""
        mirrors_x, mirrors_y = self.mirrors_x, self.mirrors_y
        if other.swaps_axes:
            mirrors_x, mirrors_y = mirrors_y, mirrors_x
        swaps_axes = self.swaps_axes != other.swaps_axes
        return Turn(swaps_axes, mirrors_x != other.mirrors_x, mirrors_y != other.mirrors_y)

    def size_after(self, size_wh: SizeWH) -> SizeWH:
        """An image's size once turned. It is also the way back."""
        width, height = size_wh
        return (height, width) if self.swaps_axes else (width, height)


NO_TURN = Turn()
MIRROR = Turn(mirrors_x=True)
NO_PADDING = Padding()


class View(NamedTuple):
    """A box of the source image, resized, then turned, then padded.

    Start with `View.of`, and add steps. However many there are, the pixels are resampled once.
    """

    box: Box  # In the source as it is stored, before any turn.
    size_wh: SizeWH  # Of the box once it is resized and turned, without padding.
    turn: Turn = NO_TURN
    padding: Padding = NO_PADDING

    @staticmethod
    def of(source_wh: SizeWH) -> "View":
        """The whole of an image, unchanged."""
        return View(Box(0, 0, *source_wh), source_wh)

    @property
    def padded_size_wh(self) -> SizeWH:
        width, height = self.size_wh
        return self.padding.left + width + self.padding.right, self.padding.top + height + self.padding.bottom

    @property
    def unturned_size_wh(self) -> SizeWH:
        """The size that the box is resized to."""
        return self.turn.size_after(self.size_wh)

    @property
    def is_plain_crop(self) -> bool:
        """Whether the box is whole pixels of the source at their own size, so that nothing is resampled."""
        left, top, width, height = self.box
        box_wh = (height, width) if self.turn.swaps_axes else (width, height)
        return box_wh == self.size_wh and left % 1 == 0 and top % 1 == 0

    def shows_unchanged(self, source_wh: SizeWH) -> bool:
        """Whether this is the whole of a source of that size, just as it is."""
        is_whole = self.size_wh == source_wh and self.box == (0, 0, *source_wh)
        return is_whole and self.turn == NO_TURN and self.padding == NO_PADDING

    def resized(self, size_wh: SizeWH) -> "View":
        self._require_no_padding()
        return View(self.box, size_wh, self.turn)

    def turned(self, turn: Turn) -> "View":
        self._require_no_padding()
        return View(self.box, turn.size_after(self.size_wh), self.turn.then(turn))

    def mirrored(self) -> "View":
        """Left and right exchanged, with any padding."""
        left, top, right, bottom = self.padding
        padding = self.padding if left == right else Padding(right, top, left, bottom)
        return View(self.box, self.size_wh, self.turn.then(MIRROR), padding)

    def cropped(self, x: int, y: int, size_wh: SizeWH, resized_to: SizeWH | None = None) -> "View":
        """The part of the result so far whose top left corner is at (x, y)."""
        return View(self._in_source(x, y, *size_wh), resized_to or size_wh, self.turn)

    def _in_source(self, x: float, y: float, width: float, height: float) -> Box:
        self._require_no_padding()
        whole_width, whole_height = self.size_wh
        # Undo the turn, to find the same part of the box.
        if self.turn.mirrors_x:
            x = whole_width - width - x
        if self.turn.mirrors_y:
            y = whole_height - height - y
        if self.turn.swaps_axes:
            x, y = y, x
            width, height = height, width
            whole_width, whole_height = whole_height, whole_width
        left, top, box_width, box_height = self.box
        scale_x = box_width / whole_width
        scale_y = box_height / whole_height
        return Box(left + x * scale_x, top + y * scale_y, width * scale_x, height * scale_y)

    def then(self, other: "View") -> "View":
        """The one view that shows what `other`, which turns nothing, shows of this one's result."""
        return View(self._in_source(*other.box), other.size_wh, self.turn, other.padding)

    def padded_to(self, size_wh: SizeWH) -> "View":
        """The result so far in the middle of a larger image. Only `mirrored` can follow."""
        padded_width, padded_height = size_wh
        width, height = self.size_wh
        spare_x = padded_width - width
        spare_y = padded_height - height
        left = spare_x // 2
        top = spare_y // 2
        return self._replace(padding=Padding(left, top, spare_x - left, spare_y - top))

    def of_shrunk_source(self, factor: int) -> "View":
        """The same picture, from a copy of the source that is `factor` times smaller each way."""
        if factor == 1:
            return self
        left, top, width, height = self.box
        box = Box(left / factor, top / factor, width / factor, height / factor)
        return View(box, self.size_wh, self.turn, self.padding)

    def of_source_from(self, x: int, y: int) -> "View":
        """The same picture, from a part of the source whose top left corner is at (x, y)."""
        left, top, width, height = self.box
        return View(Box(left - x, top - y, width, height), self.size_wh, self.turn, self.padding)

    def map_points(self, points_xy: np.ndarray) -> np.ndarray:
        """Where points of the stored source, as rows of (x, y), lie in the result."""
        left, top, box_width, box_height = self.box
        width, height = self.unturned_size_wh
        points = np.subtract(points_xy, (left, top), dtype=float)
        points *= (width / box_width, height / box_height)
        if self.turn.swaps_axes:
            points = points[..., ::-1].copy()
        for axis, is_mirrored in enumerate((self.turn.mirrors_x, self.turn.mirrors_y)):
            if is_mirrored:
                points[..., axis] = self.size_wh[axis] - points[..., axis]
        points += (float(self.padding.left), float(self.padding.top))
        return points

    def _require_no_padding(self) -> None:
        if self.padding != NO_PADDING:
            raise ValueError("padding is a view's last step")
