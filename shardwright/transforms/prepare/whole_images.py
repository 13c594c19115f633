"""Images that go into the dataset whole: from the source or the cache, to prepared samples."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import google_crc32c

from shardwright.dataset.sample import Note, NoteKind, Reject, Sample
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.to_source import matrix_back, packed
from shardwright.geometry import SizeWH, View
from shardwright.images import ranges
from shardwright.images.cuts import with_cuts
from shardwright.images.prepare import Prepared, SourceImage
from shardwright.images.recipe import BadImage, Recipe
from shardwright.storage import Blob
from shardwright.transforms.prepare import cache
from shardwright.transforms.prepare.cache import CacheEntry, CacheHit, PackCache, PackTask
from shardwright.transforms.shared.chunks import Chunk
from shardwright.transforms.shared.memory import ImageMemory

MISSING_FILE = "missing file"
_RANGE_NOT_APPLIED = Note(
    NoteKind.COUNTED_WARNING, "images were read as 8 bits a channel, so --pixel-range left them as they were"
)
_DARK = Note(NoteKind.COUNTED_WARNING, ranges.DARK)


class WholeImages(NamedTuple):
    recipe: Recipe
    packs: PackCache
    memory: ImageMemory

    def take_cached(self, samples: Sequence[Sample], done: Chunk) -> list[Sample]:
        """Add to `done` what the cache has, and give the rest."""
        keys = list(map(cache.key_of, samples))
        hits = self.packs.look_up(keys)
        for sample, key in zip(samples, keys):
            if key in hits:
                add_prepared(done, sample, hits[key], self.recipe)
        return [sample for sample, key in zip(samples, keys) if key not in hits]

    def prepare(self, samples: Sequence[Sample], done: Chunk) -> None:
        """Into one pack. A bad image is set aside; a storage error is raised, to be retried."""
        tasks = [PackTask([cache.key_of(one)], one.image, partial(self._entry_for, one)) for one in samples]
        for sample, hit in zip(samples, self.packs.fill(tasks)):
            if hit is None:
                done.rejects.append(Reject(sample.source, MISSING_FILE))
            else:
                add_prepared(done, sample, hit, self.recipe)

    def image_of(self, sample: Sample, data: bytes) -> SourceImage:
        return SourceImage(data, self.recipe, sample.raw, partial(self.memory.reserve, sample.source))

    def _entry_for(self, sample: Sample, data: bytes) -> list[tuple[CacheEntry, bytes | None]]:
        return [whole_entry(self.image_of(sample, data))]


def whole_entry(image: SourceImage) -> tuple[CacheEntry, bytes | None]:
    """With the bytes for the pack, unless the source's are kept."""
    try:
        prepared = image.prepared()
    except BadImage as error:
        return CacheEntry(reason=str(error)), None
    return entry_of(prepared, image.data), prepared.data


def entry_of(prepared: Prepared, data: bytes) -> CacheEntry:
    """`data` is the source's."""
    stored = with_cuts(data, prepared.cuts) if prepared.data is None else prepared.data
    width, height = prepared.size
    original_width, original_height = prepared.original_size
    return CacheEntry(
        length=len(data),
        sha256=hashlib.sha256(stored).hexdigest(),
        crc32c=google_crc32c.value(stored),
        width=width,
        height=height,
        original_width=original_width,
        original_height=original_height,
        orientation=prepared.orientation,
        optional_codec=prepared.optional_codec,
        warnings=prepared.warnings,
        value_range=prepared.value_range,
        cuts=prepared.cuts,
    )


def add_prepared(done: Chunk, sample: Sample, hit: CacheHit, recipe: Recipe) -> None:
    """Add a sample to `done`, pointing at its prepared image, or add its reject."""
    pack, entry = hit
    if entry.reason:
        done.rejects.append(Reject(sample.source, entry.reason))
        return
    if entry.offset is None:
        image = Blob(sample.image.path, sample.image.offset, entry.length)
    else:
        image = Blob(cache.images_path(pack), entry.offset, entry.length)
    done.samples.append(
        sample._replace(
            image=image,
            raw=None,
            sha256=bytes.fromhex(entry.sha256),
            crc32c=entry.crc32c,
            width=entry.width,
            height=entry.height,
            original_width=entry.original_width,
            original_height=entry.original_height,
            to_source=_way_back((entry.original_width, entry.original_height), sample.window, recipe),
            orientation=entry.orientation,
            pack=pack,
            cuts=entry.cuts,
        )
    )
    if entry.optional_codec:
        done.preparation.optional_codecs.add(entry.optional_codec)
    done.preparation.extreme_ranges.add_image(sample.source, entry.value_range)
    if entry.value_range and entry.value_range.is_dark:
        done.notes[_DARK] += 1
    if recipe.pixel_range and not entry.value_range and not sample.raw:
        done.notes[_RANGE_NOT_APPLIED] += 1
    for text in entry.warnings:
        done.notes[Note(NoteKind.COUNTED_WARNING, text)] += 1


@lru_cache(maxsize=4096)
def _way_back(upright_wh: SizeWH, window: View | None, recipe: Recipe) -> bytes:
    return packed(matrix_back(ImageFacts.of(upright_wh, 1, window, recipe, None).view))
