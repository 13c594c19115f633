"""What a loader needs of its data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Generic, TypeVar

import numpy as np

from shardwright.dataset.index import SIZES
from shardwright.errors import UsageError
from shardwright.features import Column, ColumnType, Feature
from shardwright.features.column import NO_CLASS
from shardwright.geometry import ShapeHW
from shardwright.reader.data.metas import MetaColumns
from shardwright.reader.data.spatial import SpatialFields
from shardwright.reader.data.views import ViewVerb

Raw = TypeVar("Raw")
"""One sample as it has been read, before it is decoded."""

Slots = Sequence[np.ndarray | None]
"""For each sample, its image's place in a batch, if any. Only data that `decodes_images` is given places."""


class LoaderData(ABC, Generic[Raw]):
    """Samples by their index. `read` does all of the waiting, and `decode` all of the computing."""

    name: str  # For people, and the same in every process.
    identity: str  # Stays when the data moves, and differs for other data. Saved states hold it.
    shard_sizes: tuple[int, ...]
    has_repeats: bool = False  # Some sample may be there more than once.
    classes: Sequence[str] = ()
    supervised_features: Sequence[Feature] = ()

    field_columns: Sequence[Column] = ()  # Each field of a sample, where a schema states them.
    supervised_field: str = "label"  # What `as_supervised` pairs with the image.
    lacking: Mapping[str, str] = MappingProxyType({})  # Why each field is absent that other splits have.
    spatial: SpatialFields | None = None  # If any field moves with the image.

    decodes_images: bool = False  # `decode` makes RGB pixels, and can put them straight into a batch.
    gives_encoded_images: bool = False
    image_shape_hw: ShapeHW | None = None  # Where all stored images are known to have the same.

    remote_sample_bytes: int = 0  # A sample's mean size if reads are remote, and so made ahead; else 0.

    @property
    def has_objects(self) -> bool:
        """Whether the dataset has boxes, even if this split lacks them."""
        columns = (column for feature in self.supervised_features for column in feature.field_columns())
        return any(column.type is ColumnType.BOX for column in columns)

    @abstractmethod
    def read(self, indices: Sequence[int]) -> list[Raw]:
        """The samples at these indices, ready for `decode`."""

    @abstractmethod
    def decode(
        self, raws: Sequence[Raw], verbs: Sequence[ViewVerb], seeds: Sequence[int], outs: Slots
    ) -> list[Any]:
        """The samples, each resized and cropped by `verbs` with its own seed."""

    @abstractmethod
    def describe(self, index: int) -> str:
        """A sample's name, for messages."""

    @abstractmethod
    def ids(self) -> np.ndarray:
        """Every sample's id, with no image read."""

    def labels(self) -> np.ndarray:
        """Every sample's class index or NO_CLASS; where one may have several, a boolean for each class."""
        return np.full(sum(self.shard_sizes), NO_CLASS, np.int64)

    def sizes(self) -> np.ndarray:
        """A row of `SIZES` for every sample; zeros where they are not known."""
        return np.zeros((sum(self.shard_sizes), len(SIZES)), np.int64)

    def metas(self) -> MetaColumns:
        """Every sample's further fields, with no image read."""
        return {}

    def image_ids(self) -> np.ndarray:
        """For every sample, a number that no other image has."""
        return np.arange(1, sum(self.shard_sizes) + 1)

    def describe_samples_as(self, source: "LoaderData") -> None:
        """For data that is made of other data: say of its samples what `source` says of its own."""
        self.classes = source.classes
        self.supervised_features = source.supervised_features
        self.field_columns = source.field_columns
        self.supervised_field = source.supervised_field
        self.lacking = dict(source.lacking)
        self.spatial = source.spatial
        self.decodes_images = source.decodes_images
        self.gives_encoded_images = source.gives_encoded_images
        self.image_shape_hw = source.image_shape_hw
        self.remote_sample_bytes = source.remote_sample_bytes

    def with_pixel_cache(self, budget: int) -> "LoaderData":
        """The same data, which keeps up to `budget` bytes of the images that it decodes."""
        raise UsageError(f"cache() is for built datasets, and not for {self.name}. Leave it out.")

    def for_a_crop(self, gives_masks: bool) -> "LoaderData":
        """The same data, which reads further fields, such as instance masks, even if unasked."""
        return self

    def read_batch(self, indices: Sequence[int]) -> Any | None:
        """Unchanged samples as one batch, or None if there is no faster way than stacking them."""
        return None
