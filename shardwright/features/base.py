"""The interface of a feature."""

import dataclasses
import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from shardwright.errors import UsageError
from shardwright.features.class_changes import ClassChanges
from shardwright.features.classes import sort_classes
from shardwright.features.column import Column, Values
from shardwright.storage import Blob

if TYPE_CHECKING:
    import numpy as np

    from shardwright.features.spatial.frames import ImageFacts
    from shardwright.geometry import SizeWH, View

_ROOM_FOR_ONE_LETTER = 6  # Of a value's JSON: a short name may be stored as a long index.


class Canvas(Protocol):
    """A picture of a sample, for features to draw on. Each `colour` is a class's index."""

    source_wh: "SizeWH"  # Of the stored image.
    view: "View"  # From that to the picture, in whose pixels all coordinates are.

    def box(self, box_xyxy: Sequence[float], colour: int, name: str) -> None: ...

    def tint(self, region: "np.ndarray", colour: int, name: str = "") -> None: ...

    def line(self, start_xy: tuple[float, float], end_xy: tuple[float, float], colour: int) -> None: ...

    def dot(self, point_xy: tuple[float, float], colour: int) -> None: ...


@dataclasses.dataclass(frozen=True)
class Feature(ABC):
    """One thing that a sample has, such as a label.

    A sample's *value* is small and plain, such as a class's name. The static methods handle single
    values, while the rest of the dataset is unknown. An instance is the feature as one dataset has it,
    such as a label with all the classes. Its dataclass fields are saved in the manifest.
    """

    name: ClassVar[str]
    """Setting it is what makes a subclass known."""

    rank: ClassVar[int] = 50
    """A dataset's features are stored and listed by rank, then by name."""

    supervised: ClassVar[bool] = True
    """Whether models learn to predict it. If so, the reader gives it unasked, and a sample that lacks
    it is rejected where others in its split have it."""

    has_classes: ClassVar[bool] = False
    """True of a `FeatureWithClasses`."""

    has_one_right_value: ClassVar[bool] = True
    """If so, `report` calls it a conflict when copies of one picture have different values."""

    is_spatial: ClassVar[bool] = False
    """Whether it lies on the image. If so a fixed size pads unless told otherwise, the feature can `draw`
    itself, and the index has the summary that its `to_index` makes."""

    # One value.

    @staticmethod
    @abstractmethod
    def parse(raw: Any, where: str) -> Any:
        """The value in what a source holds, or None if that is empty. `where` names it in messages.

        Raises `BadRow` for a fault of this sample alone, and `DataError` for one that needs a flag.
        """

    @staticmethod
    def merge(values: Sequence[Any]) -> Any:
        """One value from those of several rows for the same image, or None if they contradict each other."""
        return values[0] if all(value == values[0] for value in values) else None

    @staticmethod
    def follow(value: Any, view: "View") -> Any:
        """The value once its image has been turned, cropped, resized and padded as `view` says."""
        return value

    @classmethod
    def fit_to_image(cls, value: Any, image: "ImageFacts", warnings: Counter[str]) -> Any:
        """The value in the dataset's image: `follow`, after any checks. Raises `BadAnnotation`.

        What it mends, it counts in `warnings`, under words that follow the count.
        """
        return cls.follow(value, image.view)

    @staticmethod
    def unmoved_fields(value: Any) -> Mapping[str, Any]:
        """The source's fields that it stores as they are. A build stops where a resize leaves them behind."""
        return {}

    @classmethod
    def with_classes_changed(cls, value: Any, changes: ClassChanges) -> Any:
        """The value after `--rename` and `--only-classes`, or None if its sample is to be left out."""
        raise UsageError(f"the classes of {cls.name!r} cannot be changed. Drop --rename and --only-classes.")

    @staticmethod
    def tally(value: Any) -> Iterable[Hashable]:
        """What to count over the whole dataset, such as the names of this value's classes."""
        return ()

    @staticmethod
    def traits(value: Any) -> Iterable[Hashable]:
        """What `for_dataset` must know besides the classes. A dataset has few different ones."""
        return ()

    @staticmethod
    def blobs(value: Any) -> Sequence[Blob]:
        """The bytes that the value only points at. They are read when its shard is written."""
        return ()

    @staticmethod
    def is_intact(value: Any, contents: Sequence[bytes]) -> bool:
        """Whether the bytes of its `blobs`, which have the right lengths, are those that it was made from."""
        return True

    @classmethod
    def size_bound(cls, value: Any) -> int:
        """The most bytes that the value takes in a record, as JSON or in binary."""
        text = json.dumps(value, default=repr)
        return _ROOM_FOR_ONE_LETTER * len(text) + sum(blob.length for blob in cls.blobs(value))

    @staticmethod
    def caption(value: Any) -> str:
        """The value for people: in tables, and under its image."""
        return str(value)

    @staticmethod
    def measures(value: Any) -> Iterable[tuple[str, float]]:
        """Numbers for the histograms in `report`, each after the title of its chart."""
        return ()

    # The whole dataset.

    @classmethod
    def from_tally(cls, tallied: Collection[Any], given_classes: Sequence[str] | None) -> Self:
        """The feature, from all that `tally` gave. `given_classes` are the user's, or the source's own."""
        return cls()

    @classmethod
    def for_dataset(
        cls,
        tallied: Collection[Any],
        given_classes: Sequence[str] | None,
        traits: Collection[Any],
        settings: Mapping[str, Any],
    ) -> Self:
        """`from_tally`, for a feature that also goes by its `traits` or the source's `feature_settings`."""
        return cls.from_tally(tallied, given_classes)

    @classmethod
    def stratifier(cls, counts: Mapping[Any, int]) -> Callable[[Any], str]:
        """For --stratify, a function from a value to its stratum. `counts` are of what `tally` gave."""
        return lambda value: ""

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> Self:
        return cls(**{key: _with_tuples(item) for key, item in settings.items()})

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(dataclasses.asdict(self)))

    def warnings(self) -> list[str]:
        """What the build's summary should say of it."""
        return []

    def class_names(self) -> tuple[str, ...]:
        """The classes in the order of their indexes; empty for a feature that has none."""
        return ()

    @abstractmethod
    def columns(self) -> list[Column]:
        """What each record holds for this feature."""

    @abstractmethod
    def encode(self, value: Any, contents: Sequence[bytes]) -> Values:
        """A value for each column. `value` is None for a sample that has none; `contents` are its `blobs`."""

    @abstractmethod
    def decode(self, stored: Values) -> Any:
        """The value that `encode` was given. Where that pointed at blobs, it holds their bytes."""

    def to_index(self, value: Any, stored: Values) -> Values:
        """What the index keeps of a value and its encoding, as JSON's types."""
        return {column.name: stored[column.name] for column in self.index_columns}

    def from_index(self, indexed: Values) -> Any:
        """The value, or a summary of it that `tally`, `caption` and `measures` take, and `diff` compares."""
        return self.decode(indexed)

    @cached_property
    def index_columns(self) -> list[Column]:
        return [column for column in self.columns() if column.in_index and not column.is_file]

    def draw(self, stored: Values, canvas: Canvas) -> None:  # noqa: B027
        """Show itself on its image, if it `is_spatial`."""

    def to_fields(self, stored: Values) -> dict[str, Any]:
        """What the reader gives a trainer, by field name."""
        return {name: stored[name] for name in self._column_names}

    def field_columns(self) -> list[Column]:
        """The name, type and shape of each of `to_fields`. Override it where those differ from the stored.

        FLOAT stands for float32, CLASS and INTEGER for int64, and ragged TEXT for a list of str.
        A group is one field, a dict of its members. A BOX is float32, and a MASK an array of `mask_type`.
        """
        return self.columns()

    @cached_property
    def _column_names(self) -> list[str]:
        return [column.name for column in self.columns()]


def _with_tuples(item: Any) -> Any:
    return tuple(map(_with_tuples, item)) if isinstance(item, list) else item


@dataclasses.dataclass(frozen=True)
class FeatureWithClasses(Feature):
    """A feature whose values name classes. Its `tally` gives those names."""

    has_classes = True

    classes: tuple[str, ...]

    @classmethod
    def from_tally(cls, tallied: Collection[str], given_classes: Sequence[str] | None) -> Self:
        return cls(tuple(given_classes or sort_classes(tallied)))

    @classmethod
    def stratifier(cls, counts: Mapping[str, int]) -> Callable[[Any], str]:
        """A sample goes by its rarest class, which chance would divide worst."""

        def rarest_class(value: Any) -> str:
            return min(map(str, cls.tally(value)), key=lambda name: (counts[name], name), default="")

        return rarest_class

    def class_names(self) -> tuple[str, ...]:
        return self.classes

    @cached_property
    def class_indexes(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}
