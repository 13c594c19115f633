"""Items stream through the steps, so that no more are in memory than the steps' batches hold."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

from shardwright.common.batching import batches_by_size
from shardwright.dataset.sample import item_id
from shardwright.errors import DataError, ShardwrightError
from shardwright.features.arrays import Arrays
from shardwright.features.meta import as_strict_json
from shardwright.recipe.steps import PackedStep
from shardwright.steps.base import Reject
from shardwright.steps.item import Item
from shardwright.steps.packing import USERS_ERRORS, described, ready
from shardwright.steps.photo import Photo
from shardwright.text import shorten


def first_item(photo: Photo) -> Item:
    sample = photo.sample
    meta, arrays = json.loads(sample.meta or "{}"), dict(sample.annotations).get(Arrays, ())
    return Item(sample.id, sample.split, sample.label, meta, photo, _arrays=arrays)


def through(steps: Sequence[PackedStep], items: Iterable[Item]) -> Iterator[Item]:
    """What comes out of the last step. What became of the rest is written into each photo's `account`."""
    for position, step in enumerate(steps):
        items = _Link(position, step).run(items)
    return iter(items)


class _Link:
    def __init__(self, position: int, packed: PackedStep) -> None:
        self._position = position
        self._name = packed.name
        self._step = ready(packed)

    def run(self, items: Iterable[Item]) -> Iterator[Item]:
        sound = (item for item in items if not item._photo.account.fault)
        for batch in batches_by_size(sound, lambda _: 1, self._step.batch_size):
            for item, outcome in self._outcomes(batch):
                yield from self._items_in(outcome, item)

    def _outcomes(self, batch: Sequence[Item]) -> list[tuple[Item, Any]]:
        """For those that are not set aside. A batch that raises is tried again, an item at a time."""
        try:
            # A copy each time, so that a second try sees no change that the first made to `meta`.
            outcomes = self._step.process([item.replace() for item in batch])
            outcomes = list(outcomes) if isinstance(outcomes, Iterable) else None
        except USERS_ERRORS as error:
            if len(batch) == 1:
                self._settle(error, batch[0])
                return []
            singly = [pair for item in batch for pair in self._outcomes([item])]
            if len(singly) == len(batch):
                self._fail(f"{described(error)}, in a batch of {len(batch)}", batch[0], error)
            return singly
        if outcomes is None or len(outcomes) != len(batch):
            given = "no list" if outcomes is None else f"{len(outcomes)} results"
            advice = "Give a result for each item, with None for one that is dropped"
            self._fail(f"`process` took {len(batch)} items and gave {given}. {advice}", batch[0])
        return list(zip(batch, outcomes))

    def _items_in(self, outcome: Any, taken: Item) -> Iterator[Item]:
        count = 0
        try:
            if outcome is not None and not isinstance(outcome, list | tuple | Iterator):
                yield self._checked(outcome, taken, taken.id)
                return
            for made in outcome or ():
                if made is not None:
                    yield self._checked(made, taken, item_id(taken.id, count))
                    count += 1
        except USERS_ERRORS as error:
            self._settle(error, taken)
            return
        account = taken._photo.account
        account.made[self._position] += count
        account.dropped[self._position] += not count

    def _checked(self, given: Any, taken: Item, new_id: str) -> Item:
        if not isinstance(given, Item):
            advice = "Give an item, None, or several. `item.replace(image=...)` makes one of pixels"
            self._fail(f"it gave {type(given).__name__} {shorten(repr(given))}. {advice}", taken)
        if given._photo is not taken._photo or given.id != taken.id:
            self._fail(f"it gave an item made from {given.id}. Keep the results in the items' order", taken)
        return dataclasses.replace(given, id=new_id, meta=as_strict_json(given.meta))

    def _settle(self, error: BaseException, item: Item) -> None:
        """Set the item aside, or fail the build."""
        if isinstance(error, Reject):
            reason = " ".join(str(error).split()) or "no reason given"
            item._photo.account.rejects.append((item.id, f"{self._name}: {reason}"))
        elif isinstance(error, ShardwrightError | MemoryError) and not item._photo.account.fault:
            raise error
        elif not item._photo.account.fault:
            self._fail(described(error), item, error)

    def _fail(self, what: str, item: Item, cause: BaseException | None = None) -> NoReturn:
        advice = "Mend the step, or have it raise shardwright.Reject to set such a sample aside."
        if "read-only" in what or isinstance(cause, dataclasses.FrozenInstanceError):
            advice = "An item never changes: work on a copy, and give item.replace(...)."
        source = item._photo.sample.source
        sample = source if item.id == source else f"{item.id} ({source})"
        raise DataError(
            f"the step {self._name} failed on {sample}: {what}. {advice} Nothing was published."
        ) from cause
