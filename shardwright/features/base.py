"""The interface of a feature. `spatial/base.py` has more, for those that lie on the image."""

import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

from shardwright.features.class_changes import ClassChanges
from shardwright.features.classes import sort_classes
from shardwright.features.column import Column, Values
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.storage import Blob

_ROOM_FOR_ONE_LETTER = 6  # Of a value's JSON: a short name may be stored as a long index.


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
    """True of a `SpatialFeature`. With one, a fixed size pads unless told otherwise."""

    empty_may_be_missing: ClassVar[bool] = False
    """Whether sources write "none" and "not known" alike. If so, a split with nothing to `tally` lacks it."""

    shows_absence: ClassVar[bool] = False
    """Whether its field has a value for "not known". If so, the reader gives it in a split that lacks it."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hasattr(cls, "follow") and not cls.is_spatial:
            raise TypeError(f"{cls.__name__} would never follow its image. Make it a SpatialFeature.")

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
    def unmoved_fields(value: Any) -> Mapping[str, Any]:
        """The source's fields that it stores as they are. A build stops where a resize leaves them behind."""
        return {}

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
        """Whether the bytes of its `blobs` are those that were stored, as far as the value can tell."""
        return True

    @staticmethod
    def spooled(value: Any, spool: AnnotationSpool) -> Any:
        """What `decode` gave, with whatever is too large for a shuffle put into the spool."""
        return value

    @classmethod
    def size_bound(cls, value: Any) -> int:
        """The most bytes that the value takes in a record, as JSON or in binary."""
        text = json.dumps(value, default=repr)
        return _ROOM_FOR_ONE_LETTER * len(text) + sum(blob.length for blob in cls.blobs(value))

    @staticmethod
    def array_columns(value: Any) -> Sequence[Column]:
        """The ARRAY columns that the value fills. Some outputs need more room for them than `size_bound`."""
        return ()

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
    def for_dataset(
        cls,
        tallied: Collection[Any],
        given_classes: Sequence[str] | None,
        traits: Collection[Any],
        settings: Mapping[str, Any],
    ) -> Self:
        """The feature, from all that `tally` and `traits` gave, and the source's `feature_settings`.

        `given_classes` are the user's, or the source's own.
        """
        return cls()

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
        """A value for each column. `value` is None for a sample that has none; `contents` are its `blobs`.

        Raises `BadRow` where nothing can stand for what the sample lacks. That stops the build.
        """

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

    def to_fields(self, stored: Values) -> dict[str, Any]:
        """What the reader gives a trainer, by field name."""
        return {name: stored[name] for name in self._column_names}

    def field_columns(self) -> list[Column]:
        """The name, type and shape of each of `to_fields`. Override it where those differ from the stored.

        FLOAT stands for float32, CLASS and INTEGER for int64, and ragged TEXT for a list of str.
        A group is one field, a dict of its members. A BOX is float32, and a MASK an array of `mask_type`.
        A FLOAT with classes has a number for each.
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

    @staticmethod
    @abstractmethod
    def with_classes_changed(value: Any, changes: ClassChanges) -> Any:
        """The value after `--rename` and `--only-classes`, or None if its sample is to be left out."""

    @staticmethod
    def listed_classes(traits: Collection[Any]) -> Sequence[str]:
        """The classes that the values themselves list, whether any sample has them or not."""
        return ()

    @classmethod
    def for_dataset(
        cls,
        tallied: Collection[str],
        given_classes: Sequence[str] | None,
        traits: Collection[Any],
        settings: Mapping[str, Any],
    ) -> Self:
        return cls(tuple(given_classes or sort_classes(tallied)))

    @classmethod
    def stratifier(cls, counts: Mapping[str, int]) -> Callable[[Any], str]:
        """A sample goes by its rarest class, which chance would divide worst."""

        def rarest_class(value: Any) -> str:
            return min(map(str, cls.tally(value)), key=lambda name: (counts[name], name), default="")

        return rarest_class

    def class_names(self) -> tuple[str, ...]:
        return self.classes

    def joined_with(self, others: Sequence[Self]) -> Self:
        """For datasets that are read as one. Its own classes keep their indexes."""
        names = dict.fromkeys(name for feature in (self, *others) for name in feature.classes)
        return dataclasses.replace(self, classes=tuple(names))

    @cached_property
    def class_indexes(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}
