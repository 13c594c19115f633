"""Images that pass through steps. The cache has, for each sample, all that the steps made of it.

An item that keeps all of its image's pixels has no image of its own there. It takes the one that a build
with no steps makes, so a step that reads no pixel causes no decoding once that is cached.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shardwright.dataset.sample import Annotation, Parent, Reject, Sample
from shardwright.features.arrays import Array, Arrays
from shardwright.features.meta import Meta
from shardwright.features.objects import Objects
from shardwright.features.segmentation import Segmentation
from shardwright.geometry import Box, View
from shardwright.images.recipe import BadImage
from shardwright.job import Job
from shardwright.recipe.steps import PackedStep, is_built_in
from shardwright.result import StepCounts
from shardwright.steps.chain import first_item, through
from shardwright.steps.item import Item
from shardwright.steps.photo import Account, Photo, StepSetting, seen_by_steps
from shardwright.storage import Blob
from shardwright.transforms.prepare import cache
from shardwright.transforms.prepare.cache import CacheEntry, CacheHit, PackWriter
from shardwright.transforms.prepare.whole_images import (
    MISSING_FILE,
    WholeImages,
    add_prepared,
    entry_of,
    whole_entry,
)
from shardwright.transforms.shared.census import Census
from shardwright.transforms.shared.chunks import Chunk
from shardwright.transforms.shared.class_lists import dataset_feature
from shardwright.transforms.shared.memory import read_each

# Raise it when `_StoredItem` changes, or what an `Item` shows or does.
_REVISION = 2


class _StoredItem(NamedTuple):
    """An item that came out of the last step, in JSON's types."""

    id: str
    label: str | None
    meta: str
    arrays: Sequence[Sequence[Any]]  # Of each: name, type, shape, offset in the pack, length and CRC.
    image: Sequence[Any] | None = None  # A `CacheEntry`. None where it keeps the whole image.
    window: Sequence[Sequence[Any]] | None = None  # The box and the size.
    pixels_hash: str = ""


class _Work:
    """One sample's way through the steps. It holds no pixels, so a batch's can all be kept."""

    def __init__(self, sample: Sample, whole: CacheHit | None) -> None:
        self.sample = sample
        self.whole = whole
        self.account = Account()
        self.items: list[_StoredItem] = []
        self.is_vouched_for = False
        self.file_hash = ""


def step_setting(census: Census, job: Job) -> StepSetting:
    tallied = census.tallied()
    features: dict[type, Any] = {
        kind: dataset_feature(kind, tallied, census.traits_of(kind), job)
        for kind in (Objects, Segmentation)
        if kind in tallied
    }
    mask_classes = features[Segmentation].classes if Segmentation in features else ()
    return StepSetting(features.get(Objects, Objects(())), mask_classes, job.options.annotations_on)


class SteppedImages(NamedTuple):
    whole: WholeImages
    steps: tuple[PackedStep, ...]
    setting: StepSetting

    def take_cached(self, samples: Sequence[Sample], done: Chunk) -> list[Sample]:
        """Add to `done` what the cache has, and give the rest."""
        self._start_counts(done)
        keys = list(map(self._key_of, samples))
        hits = self.whole.packs.look_up([*keys, *map(cache.key_of, samples)])
        missing = []
        for sample, key in zip(samples, keys):
            hit, whole = hits.get(key), hits.get(cache.key_of(sample))
            if hit and (whole or not _needs_whole_image(hit.entry)):
                self._add(done, sample, hit, whole)
            else:
                missing.append(sample)
        return missing

    def prepare(self, samples: Sequence[Sample], done: Chunk) -> None:
        """Into one pack, which takes each item as it comes."""
        self._start_counts(done)
        keys = list(map(cache.key_of, samples))
        hits = self.whole.packs.look_up(keys)
        works = [_Work(sample, hits.get(key)) for sample, key in zip(samples, keys)]
        by_account = {work.account: work for work in works}
        with PackWriter(self.whole.packs.folder, keys) as writer:
            for item in through(self.steps, self._first_items(works)):
                _store(item, by_account[item._photo.account], writer)
            entries = [self._entry_of(work) for work in works]
            for work, entry in zip(works, entries):
                if work.is_vouched_for and not work.account.is_fault_elsewhere:
                    writer.entries[self._key_of(work.sample)] = entry
        for work, entry in zip(works, entries):
            self._add(done, work.sample, CacheHit(writer.pack, entry), work.whole)

    @property
    def _is_blind_to_classes(self) -> bool:
        """Built-in steps read and change no label or annotation, so their results outlast a fix."""
        return all(map(is_built_in, self.steps))

    def _key_of(self, sample: Sample) -> bytes:
        """It starts as the image's key does, so the two are looked up together."""
        seen = sample
        if self._is_blind_to_classes:
            seen = sample.with_values(dict.fromkeys((Objects, Segmentation)))._replace(label=None)
        steps = [(step.name, step.fingerprint) for step in self.steps]
        identity = ascii((_REVISION, steps, seen_by_steps(seen, self.setting)))
        return cache.key_of(sample) + hashlib.blake2b(identity.encode(), digest_size=16).digest()

    def _first_items(self, works: Sequence[_Work]) -> Iterator[Item]:
        for work, [data] in zip(works, read_each([[work.sample.image] for work in works])):
            if data is None:
                work.account.fault = MISSING_FILE
            else:
                work.is_vouched_for = cache.is_vouched_for(work.sample.image, data)
                work.file_hash = hashlib.sha256(data).hexdigest()[:16]
                image = self.whole.image_of(work.sample, data)
                yield first_item(Photo(work.sample, image, self.setting, work.account))

    def _entry_of(self, work: _Work) -> CacheEntry:
        account = work.account
        # A generator may have given some items before it raised `Reject`.
        rejected = tuple(f"{item_id}#" for item_id, _ in account.rejects)
        facts = {
            "items": [item for item in work.items if not f"{item.id}#".startswith(rejected)],
            "rejects": account.rejects,
            "file_hash": work.file_hash,
            "counts": [(account.dropped[i], account.made[i]) for i in range(len(self.steps))],
        }
        return CacheEntry(reason=account.fault) if account.fault else CacheEntry(facts=facts)

    def _start_counts(self, done: Chunk) -> None:
        done.preparation.steps = [StepCounts(step.name, step.fingerprint) for step in self.steps]

    def _add(self, done: Chunk, sample: Sample, hit: CacheHit, whole: CacheHit | None) -> None:
        facts = hit.entry.facts
        if facts is None:
            done.rejects.append(Reject(sample.source, hit.entry.reason))
            return
        steps = done.preparation.steps
        done.preparation.steps = [step.plus(*counts) for step, counts in zip(steps, facts["counts"])]
        for item_id, reason in facts["rejects"]:
            done.rejects.append(Reject(sample.source + item_id.removeprefix(sample.id), reason))
        parent = Parent((sample.parent or sample).id, file_hash=bytes.fromhex(facts["file_hash"]))
        for item in map(_StoredItem._make, facts["items"]):
            image = CacheHit(hit.pack, cache.parse_entry(item.image)) if item.image else whole
            assert image is not None
            if self._is_blind_to_classes:
                item = item._replace(label=sample.label)
            add_prepared(done, _sample_of(item, sample, parent, hit.pack), image, self.whole.recipe)


def _needs_whole_image(entry: CacheEntry) -> bool:
    return any(_StoredItem._make(item).image is None for item in (entry.facts or {}).get("items", ()))


def _store(item: Item, work: _Work, writer: PackWriter) -> None:
    arrays = []
    for array in item._arrays:
        data = array.values().tobytes()
        arrays.append((array.name, array.dtype, array.shape, writer.append(data), len(data), array.crc32c))
    stored = _StoredItem(item.id, item.label, Meta.parse(item.meta), arrays)
    try:
        if item._pixels is None and item._window is None:
            _store_whole_image(item._photo, work, writer)
        else:
            stored = _with_own_image(stored, item, writer)
    except BadImage as error:
        work.account.fault = str(error)
    work.items.append(stored)


def _store_whole_image(photo: Photo, work: _Work, writer: PackWriter) -> None:
    if work.whole is None:
        work.whole = CacheHit(writer.pack, writer.stored(*whole_entry(photo.image)))
        if work.is_vouched_for:
            writer.entries[cache.key_of(work.sample)] = work.whole.entry
    if work.whole.entry.reason:
        raise BadImage(work.whole.entry.reason)


def _with_own_image(stored: _StoredItem, item: Item, writer: PackWriter) -> _StoredItem:
    source, window = item._photo.image, item._window
    prepared = source.prepared_from(item.image)
    stored = stored._replace(image=writer.stored(entry_of(prepared, source.data), prepared.data))
    if window is None:
        return stored
    return stored._replace(window=(window.box, window.size_wh), pixels_hash=item._photo.pixels_hash)


def _sample_of(item: _StoredItem, sample: Sample, parent: Parent, pack: str) -> Sample:
    """It has yet to be given its image."""
    if item.window:
        box, (width, height) = item.window
        window = View(Box(*box), (width, height))
        parent = parent._replace(window=window, pixels_hash=bytes.fromhex(item.pixels_hash))
    values = dict(sample.annotations)
    if item.arrays:
        values[Arrays] = tuple(
            Array(name, dtype, tuple(shape), Blob(cache.images_path(pack), offset, length), crc32c)
            for name, dtype, shape, offset, length, crc32c in item.arrays
        )
    annotations = tuple(Annotation(*pair) for pair in values.items())
    return sample._replace(
        id=item.id, label=item.label, meta=item.meta, annotations=annotations, parent=parent
    )
