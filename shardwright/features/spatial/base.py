"""The interfaces of the features that lie on the image, and so follow it in the build and in the reader."""

import dataclasses
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from shardwright import storage
from shardwright.errors import BadAnnotation
from shardwright.features.base import Feature
from shardwright.features.column import Column, Values
from shardwright.features.spatial.frames import ImageFacts
from shardwright.geometry import SizeWH, View
from shardwright.storage import Blob


class Canvas(Protocol):
    """A picture of a sample, for features to draw on. Each `colour` is a class's index."""

    source_wh: SizeWH  # Of the stored image.
    view: View  # From that to the picture, in whose pixels all coordinates are.

    def box(self, box_xyxy: Sequence[float], colour: int, name: str) -> None: ...

    def outline(self, points_xy: Sequence[Sequence[float]], colour: int, name: str) -> None: ...

    def tint(self, region: np.ndarray, colour: int, name: str = "") -> None: ...

    def line(self, start_xy: tuple[float, float], end_xy: tuple[float, float], colour: int) -> None: ...

    def dot(self, point_xy: tuple[float, float], colour: int) -> None: ...

    def beside(self, pixels: np.ndarray, name: str) -> None: ...


@dataclasses.dataclass(frozen=True)
class SpatialFeature(Feature):
    """The reader gives it as one field, of its name, unless it has other `field_names`.

    For an array of coordinates, `follow` is enough.
    """

    is_spatial = True

    # In the build.

    @staticmethod
    @abstractmethod
    def follow(value: Any, view: View) -> Any:
        """The value once its image has been turned, cropped, resized and padded as `view` says."""

    @classmethod
    def fit_to_image(cls, value: Any, image: ImageFacts, warnings: Counter[str]) -> Any:
        """The value in the dataset's image: `follow`, after any checks. Raises `BadAnnotation`.

        What it mends, it counts in `warnings`, under words that follow the count.
        """
        return cls.follow(value, image.view)

    @staticmethod
    def own_view(fitted: Any) -> View | None:
        """The view that it followed, if `to_source` is to lead there and not to the upright original."""
        return None

    @staticmethod
    def gaps(fitted: Any, traits: Collection[Any], split: str) -> Mapping[str, int]:
        """Counted warnings of what it lacks, and other samples have. `traits` are the whole source's."""
        return {}

    # In the reader.

    def in_view(self, stored: Values, size_wh: SizeWH, view: View, with_further: bool = False) -> Any:
        """Its field in a view of the stored image, which has `size_wh`. Damage is a `ValueError`."""
        return self.move(self.to_fields(stored)[self.name], view)

    def move(self, field: Any, view: View) -> Any:
        """A field that `in_view` gave, under a further view."""
        array = np.asarray(field)
        return np.asarray(self.follow(array.tolist(), view), array.dtype)

    def field_names(self) -> list[str]:
        return [self.name]

    def fields_in_view(self, stored: Values, size_wh: SizeWH, view: View, with_further: bool) -> Values:
        """`in_view`, by the name of each field."""
        return {self.name: self.in_view(stored, size_wh, view, with_further)}

    def moved_fields(self, sample: Mapping[str, Any], view: View) -> Values:
        """`move`, for those of its fields that the sample still has."""
        return {self.name: self.move(sample[self.name], view)} if self.name in sample else {}

    def further_fields(self) -> dict[str, list[Column]]:
        """Costly members of its field, by the name that `fields=` asks for. A crop judges by them."""
        return {}

    def unmirrorable(self) -> dict[str, str]:
        """The columns that cannot follow a flip, each with the message that says what to do."""
        return {}

    def with_keypoint_pairs(self, pairs: Any) -> Self | None:
        """With the user's word on which of its points a flip exchanges. None if it has no such points."""
        return None

    def draw(self, stored: Values, canvas: Canvas) -> None:
        """Show itself on its image."""


class PictureFile(NamedTuple):
    file: Blob | bytes
    declared_in: str
    settings: Hashable  # All else that decides the result. Its `ascii` is part of the cache's key.
    value: Any  # For `read`, `prepare` and `prepared`.

    def contents(self, noun: str) -> bytes:
        """Raises `BadAnnotation` if the file has gone."""
        [data] = [self.file] if isinstance(self.file, bytes) else storage.read_blobs([self.file])
        if data is None:
            raise BadAnnotation(f"the {noun} {self.declared_in} is missing")
        return data


class PreparedPicture(NamedTuple):
    value: Any  # Its `PictureFile`'s.
    file: Blob
    facts: Values


@dataclasses.dataclass(frozen=True)
class PictureFeature(SpatialFeature):
    """Its value is one or more pictures, which the build decodes and caches as it does the image."""

    noun: ClassVar[str]
    """What messages call one file, such as "mask"."""

    stand_in_warning: ClassVar[str]
    """It follows the count of the samples that got a `stand_in` among others that have a picture."""

    @staticmethod
    def follow(value: Any, view: View) -> Any:
        return value  # It is `prepare` that moves a picture.

    @staticmethod
    @abstractmethod
    def files_of(value: Any, image: ImageFacts, source: str) -> list[PictureFile]:
        """`source` is the name of its image."""

    @staticmethod
    @abstractmethod
    def read(data: bytes, value: Any, warnings: Counter[str]) -> Any:
        """One file's pixels, which all the tiles of its image share. Raises `BadImage`."""

    @staticmethod
    @abstractmethod
    def prepare(pixels: Any, value: Any, image: ImageFacts, warnings: Counter[str]) -> tuple[bytes, Values]:
        """The file to store, and facts of it in JSON's types. Both are cached. Raises `BadAnnotation`."""

    @staticmethod
    @abstractmethod
    def prepared(pictures: Sequence[PreparedPicture]) -> Any:
        """The sample's value from then on."""

    @staticmethod
    @abstractmethod
    def is_intact(value: Any, contents: Sequence[bytes]) -> bool:
        """Whether the bytes of its `blobs`, which have the right lengths, are those that `prepare` gave."""

    @staticmethod
    @abstractmethod
    def stand_in(size_wh: SizeWH) -> Any:
        """The value of a sample that has none. Stock readers need a picture in every record."""

    @staticmethod
    @abstractmethod
    def is_stand_in(value: Any) -> bool: ...
