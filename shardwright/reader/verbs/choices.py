"""The verbs that choose which samples a loader has. They come before all others."""

import functools
import numbers
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shardwright.errors import UsageError
from shardwright.features.column import NO_CLASS
from shardwright.reader import arguments, queries
from shardwright.reader.choosing import picks
from shardwright.reader.choosing.picked import PickedData
from shardwright.reader.data.base import LoaderData
from shardwright.reader.settings import LoaderSettings
from shardwright.reader.verbs.base import Verbs
from shardwright.text import shorten

if TYPE_CHECKING:
    import pyarrow


class ChoiceVerbs(Verbs):
    @functools.cached_property
    def ids(self) -> np.ndarray:
        """Each sample's id, before any shuffling or sharding. No image is read."""
        return _read_only(self._settings.data.ids())

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """Each sample's class index, or -1, in the order of `ids`. No image is read.

        With several labels, objects or a mask, each sample has a float32 row instead: 1 for each class in it.
        """
        labels = self._settings.data.labels()
        return _read_only(labels if labels.ndim == 1 else labels.astype(np.float32))

    def table(self) -> "pyarrow.Table":
        """A row for each sample, in the order of `ids`, which is the one that `select` takes.

        No image is read, and no verb has a say but those that choose samples.

        Returns:
            The columns id, label (its name), width, height, original_width and original_height, and one
            for each field of meta. Where a sample may have several classes, labels lists them.

        Example:
            train.select(train.table().to_pandas().original_width >= 512)
        """
        from shardwright.reader.table import table_of

        return table_of(self._settings.data)

    def select(
        self,
        indexes: Any = None,
        *,
        ids: Iterable[str] | None = None,
        classes: Iterable[str] | None = None,
        fraction: float | None = None,
        seed: int = 0,
    ) -> Self:
        """Take some of the samples. `classes`, and then `fraction`, narrow what the others leave.

        Args:
            indexes: The samples' numbers, in the order wanted; or a slice; or a boolean for each sample,
                where a null is False. It may be a column of pandas, pyarrow or DuckDB.
            ids: The samples' ids, in the order wanted. It may be such a column too.
            classes: Keep the samples that have any of these classes, by name.
            fraction: Keep this share of each class, above 0 and up to 1.
            seed: Decides which samples `fraction` keeps.

        Returns:
            A loader of those samples. Its `classes`, and so the labels' numbers, are unchanged.

        Example:
            train.select(classes=["cat", "dog"], fraction=0.1)
        """
        data = data_with_no_verbs(self._settings, "select")
        if all(value is None for value in (indexes, ids, classes, fraction)):
            raise UsageError("select() needs indexes, ids=, classes= or fraction=.")
        if indexes is not None and ids is not None:
            raise UsageError("select() takes indexes or ids=, not both.")
        size = self._settings.order.size
        indexes = queries.plain_values(indexes, lambda: self.ids)
        ids = queries.plain_values(ids, lambda: self.ids)
        chosen = _checked_indexes(indexes, size) if ids is None else _indexes_of_ids(ids, self.ids)
        if classes is not None:
            chosen = chosen[_has_any_class(data, classes)[chosen]]
        if not len(chosen):
            raise UsageError(f"select() leaves none of the {size} samples. Choose at least one.")
        if fraction is not None:
            if isinstance(fraction, bool) or not isinstance(fraction, numbers.Real) or not 0 < fraction <= 1:
                raise UsageError(f"fraction must be above 0 and at most 1, not {fraction!r}.")
            own_classes = picks.one_class_each(data.labels()[chosen])
            chosen = chosen[picks.fraction_of(own_classes, float(fraction), _seed(seed))]
        return self._picking(chosen)

    def fold(self, index: int, of: int = 5, *, seed: int = 0) -> tuple[Self, Self]:
        """Hold out one fold for cross-validation. Each class is spread evenly over the folds.

        Args:
            index: Which fold, counted from 0.
            of: The number of folds.
            seed: Decides which samples each fold has. Give the same for all folds.

        Returns:
            Two loaders: the other folds together, and this one.

        Example:
            rest, held = train.fold(0, of=5)
        """
        data = data_with_no_verbs(self._settings, "fold")
        index = arguments.integer("fold's index", index, least=0)
        of = arguments.integer("of", of, least=2)
        if index >= of:
            raise UsageError(f"there is no fold {index} of {of}. Count them from 0 to {of - 1}.")
        if of > self._settings.order.size:
            raise UsageError(f"{self._settings.order.size} samples cannot fill {of} folds. Use fewer folds.")
        if data.has_repeats:
            raise UsageError(
                "these samples repeat, so one could be both trained on and held out. "
                "Call fold() first, and balance() or mix() what it gives."
            )
        is_held = picks.is_in_fold(picks.one_class_each(data.labels()), index, of, _seed(seed))
        return self._picking(np.flatnonzero(~is_held)), self._picking(np.flatnonzero(is_held))

    def balance(self, *, seed: int = 0) -> Self:
        """Repeat the samples of small classes, until each class comes as often as the largest.

        Args:
            seed: Decides which samples come once more, where a class does not divide the largest.

        Returns:
            A loader with a longer epoch, which has every sample. Each repeat has a crop of its own.

        Example:
            train.balance().shuffle().random_resized_crop(224).batch(64)
        """
        data = data_with_no_verbs(self._settings, "balance")
        classes = picks.one_class_each(data.labels())
        if (classes == NO_CLASS).all():
            raise UsageError(f"balance() needs classes, and no sample of {data.name} has one. Leave it out.")
        return self._picking(picks.balanced(classes, _seed(seed)))

    def _picking(self, indexes: np.ndarray) -> Self:
        data = PickedData(self._settings.data, indexes)
        return type(self)(LoaderSettings.for_data(data, self._settings.workers))


def data_with_no_verbs(settings: LoaderSettings, verb: str) -> LoaderData:
    """A loader's data. Raises `UsageError` if it has verbs, which choosing from the data would lose."""
    fresh = LoaderSettings.for_data(settings.data, settings.workers)
    if settings.order.shuffled or replace(settings, order=fresh.order) != fresh:
        raise UsageError(
            f"{verb}() chooses samples, so it comes before shard(), shuffle(), resize(), batch() and the "
            f"other verbs. Call those on what {verb}() gives."
        )
    return settings.data


def _checked_indexes(indexes: Any, size: int) -> np.ndarray:
    if indexes is None or isinstance(indexes, slice):
        return np.arange(size)[indexes or slice(None)]
    is_plain_iterable = isinstance(indexes, Iterable) and not hasattr(indexes, "__array__")
    array = np.asarray(list(indexes) if is_plain_iterable else indexes)
    if array.dtype == bool and array.shape == (size,):
        return np.flatnonzero(array)
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
        raise UsageError(
            f"select() takes a list of whole numbers, or {size} booleans, not {shorten(repr(indexes))}. "
            "Give names as ids= or classes=, and a share as fraction=."
        )
    outside = array[(array < -size) | (array >= size)]
    if len(outside):
        raise UsageError(f"there is no sample {outside[0]} among {size}. Count them from 0 to {size - 1}.")
    return array.astype(np.int64) % size


def _indexes_of_ids(wanted: Iterable[str], all_ids: np.ndarray) -> np.ndarray:
    """Joined datasets may have an id more than once, and then it stands for all of those samples."""
    indexes_by_id = defaultdict(list)
    for index, sample_id in enumerate(all_ids.tolist()):
        indexes_by_id[sample_id].append(index)
    wanted = _as_list(wanted)
    if unknown := [sample_id for sample_id in wanted if sample_id not in indexes_by_id]:
        raise UsageError(
            f"no sample has the id {unknown[0]!r} ({len(unknown)} of the {len(wanted)} given are unknown). "
            f"The loader's `ids` lists them all, as in {all_ids[0]!r}."
        )
    return np.array([index for sample_id in wanted for index in indexes_by_id[sample_id]], np.int64)


def _has_any_class(data: LoaderData, names: Iterable[str]) -> np.ndarray:
    class_indexes = {name: index for index, name in enumerate(data.classes)}
    wanted = []
    for name in _as_list(names):
        if name not in class_indexes:
            known = shorten(repr(list(data.classes)), 200)
            raise UsageError(
                f"there is no class named {name!r}. Choose from the loader's `classes`: {known}."
            )
        wanted.append(class_indexes[name])
    labels = data.labels()
    return np.isin(labels, wanted) if labels.ndim == 1 else labels[:, wanted].sum(axis=1) > 0


def _as_list(names: Iterable[str]) -> Sequence[str]:
    if isinstance(names, (set, frozenset)):  # Each rank would go through a set in another order.
        return sorted(names)
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _seed(seed: Any) -> int:
    return arguments.integer("seed", seed, least=None)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
