"""Several datasets, or splits, laid end to end."""

import bisect
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright.errors import UsageError
from shardwright.features import Column
from shardwright.reader.choosing.classes import ClassRenumbering, joined_feature
from shardwright.reader.data.base import LoaderData, Slots
from shardwright.reader.data.metas import MetaColumns, end_to_end
from shardwright.reader.data.views import ViewVerb


class _RawOfPart(NamedTuple):
    part: int
    raw: Any


class JoinedData(LoaderData[_RawOfPart]):
    """The parts have the same fields. Their classes may differ, and are matched by name."""

    def __init__(self, parts: Sequence[LoaderData]) -> None:
        _require_same_fields(parts)
        self._parts = parts
        self._starts = list(itertools.accumulate((sum(part.shard_sizes) for part in parts), initial=0))
        self.describe_samples_as(parts[0])
        self._join_features()
        self._renumberings = [self._renumberings_for(part) for part in parts]

        identities = [part.identity for part in parts]
        self.identity = "joined " + hashlib.sha256("\n".join(identities).encode()).hexdigest()[:16]
        self.name = f"{len(parts)} datasets {self.identity}"
        self.shard_sizes = tuple(size for part in parts for size in part.shard_sizes)
        self.has_repeats = any(part.has_repeats for part in parts) or len(set(identities)) < len(parts)
        self.remote_sample_bytes = max(part.remote_sample_bytes for part in parts)
        if any(part.image_shape_hw != self.image_shape_hw for part in parts):
            self.image_shape_hw = None

    def read(self, indices: Sequence[int]) -> list[_RawOfPart]:
        places = [self._place_of(index) for index in indices]
        wanted = defaultdict(list)
        for part, index in places:
            wanted[part].append(index)
        raws = {part: iter(self._parts[part].read(own_indices)) for part, own_indices in wanted.items()}
        return [_RawOfPart(part, next(raws[part])) for part, _ in places]

    def decode(
        self, raws: Sequence[_RawOfPart], verbs: Sequence[ViewVerb], seeds: Sequence[int], outs: Slots
    ) -> list[Any]:
        by_part = defaultdict(list)
        for (part, raw), seed, out in zip(raws, seeds, outs):
            by_part[part].append((raw, seed, out))
        decoded = {}
        for part, own in by_part.items():
            own_raws, own_seeds, own_outs = zip(*own)
            decoded[part] = iter(self._parts[part].decode(own_raws, verbs, own_seeds, own_outs))
        return [self._renumbered(next(decoded[part]), part) for part, _ in raws]

    def describe(self, index: int) -> str:
        part, own_index = self._place_of(index)
        return f"{self._parts[part].describe(own_index)} of {self._parts[part].name}"

    def with_pixel_cache(self, budget: int) -> LoaderData:
        """Each part has its share of the budget, by its number of samples."""
        total = sum(self.shard_sizes)
        shares = [budget * sum(part.shard_sizes) // total for part in self._parts]
        return JoinedData([part.with_pixel_cache(share) for part, share in zip(self._parts, shares)])

    def for_a_crop(self, gives_masks: bool) -> LoaderData:
        return JoinedData([part.for_a_crop(gives_masks) for part in self._parts])

    def sizes(self) -> np.ndarray:
        return np.concatenate([part.sizes() for part in self._parts])

    def image_ids(self) -> np.ndarray:
        """A part keeps its own, unless an earlier one has any of them. Then they follow all so far."""
        joined = np.empty(0, np.int64)
        for own in (part.image_ids() for part in self._parts):
            if np.isin(own, joined).any():
                own = joined.max() + 1 + np.unique(own, return_inverse=True)[1]
            joined = np.concatenate([joined, own])
        return joined

    def metas(self) -> MetaColumns:
        return end_to_end([part.metas() for part in self._parts], np.diff(self._starts).tolist())

    def ids(self) -> np.ndarray:
        return np.concatenate([part.ids() for part in self._parts])

    def labels(self) -> np.ndarray:
        field = next((feature.name for feature in self.supervised_features if feature.has_classes), "")
        labels = []
        for part, renumberings in zip(self._parts, self._renumberings):
            own = part.labels()
            labels.append(renumberings[field].of_labels(own) if field in renumberings else own)
        return np.concatenate(labels)

    def _renumbered(self, sample: dict[str, Any], part: int) -> dict[str, Any]:
        for field, renumbering in self._renumberings[part].items():
            if field not in self.lacking:
                sample[field] = renumbering.of_field(sample[field])
        return sample

    def _place_of(self, index: int) -> tuple[int, int]:
        """The part that has a sample, and the sample's index there."""
        part = bisect.bisect_right(self._starts, index) - 1
        return part, index - self._starts[part]

    def _join_features(self) -> None:
        features_by_part = [part.supervised_features for part in self._parts]
        self.supervised_features = features = [joined_feature(same) for same in zip(*features_by_part)]
        self.classes = next((feature.class_names() for feature in features if feature.has_classes), ())
        columns = {column.name: column for feature in features for column in feature.field_columns()}
        self.field_columns = [columns.get(column.name, column) for column in self.field_columns]
        if self.spatial:  # More classes may need another value for "ignore".
            self.spatial = self.spatial.with_features(features)

    def _renumberings_for(self, part: LoaderData) -> dict[str, ClassRenumbering]:
        return {
            own.name: ClassRenumbering(own, joined.class_names())
            for own, joined in zip(part.supervised_features, self.supervised_features)
            if own.has_classes and own.class_names() != joined.class_names()
        }


def _require_same_fields(parts: Sequence[LoaderData]) -> None:
    first = parts[0]
    for part in parts[1:]:
        if _fields_of(part) != _fields_of(first):
            raise UsageError(
                f"cannot join {first.name}, which gives {_fields_of(first)}, with {part.name}, which gives "
                f"{_fields_of(part)}. Join datasets that have the same kind of label, and open them with "
                "the same fields and decode."
            )


def _described(column: Column) -> str:
    if column.is_further_image:
        return f"{column.name} ({column.array_type}, at {column.scale} times the image's size)"
    return f"{column.name} ({column.array_type})" if column.dtype else column.name


def _fields_of(data: LoaderData) -> str:
    if not data.field_columns:
        return "arrays"
    names = sorted(map(_described, data.field_columns))
    names += [f"no {feature.name}" for feature in data.supervised_features if feature.name in data.lacking]
    return ", ".join(names) + (" undecoded" if data.gives_encoded_images else "")
