"""Class masks are prepared by the worker that has their images, and cached in packs of their own."""

import functools
import hashlib
import io
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from shardwright import storage
from shardwright.dataset.sample import Sample
from shardwright.errors import BadAnnotation
from shardwright.features.class_changes import ClassChanges
from shardwright.features.segmentation import Segmentation
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.mask_reading import ALL_GROUND, MaskFile
from shardwright.features.spatial.masks import PreparedMask, prepare_mask
from shardwright.geometry import SizeWH
from shardwright.images.prepare import BYTES_PER_PIXEL
from shardwright.images.recipe import BadImage
from shardwright.images.tiff_pages import refuse_stack
from shardwright.limits import MAX_IMAGE_BYTES
from shardwright.storage import Blob
from shardwright.transforms.prepare import cache
from shardwright.transforms.prepare.cache import CacheEntry, CacheHit, PackCache, PackTask
from shardwright.transforms.shared.memory import ImageMemory

# Raise it when a change to the mask code alters any byte, count or reason.
_REVISION = 2
_FACTS = ("classes", "pixel_counts", "content_hash", "codes", "found", "proven_frame")


class MaskCache(NamedTuple):
    packs: PackCache
    memory: ImageMemory  # For the masks that it lacks.
    first_frame: bool


class MaskOutcome(NamedTuple):
    prepared: PreparedMask | None
    reason: str = ""  # Why there is none.
    warnings: Sequence[str] = ()


class _MaskTask(NamedTuple):
    position: int  # Of its sample in the chunk.
    key: bytes
    mask: MaskFile
    image: ImageFacts


def open_mask_cache(images_folder: str, memory: ImageMemory, first_frame: bool) -> MaskCache:
    folder = storage.join(images_folder, "masks")
    return MaskCache(PackCache.open(folder), memory, first_frame)


def prepare_masks(
    samples: Sequence[Sample], images: Sequence[ImageFacts], masks: MaskCache
) -> dict[int, MaskOutcome]:
    """What became of each sample's mask, by the sample's position."""
    tasks = []
    for position, (sample, image) in enumerate(zip(samples, images)):
        mask = dict(sample.annotations).get(Segmentation)
        if isinstance(mask, PreparedMask):
            mask = mask.as_file(f"of {sample.source}")
        elif mask is not None and mask.file == ALL_GROUND:
            mask = mask._replace(
                file=_zeros_as_png(image.upright_wh, mask.reading.by_colour), drawn_on="upright"
            )
        if mask is not None:
            tasks.append(_MaskTask(position, _key_of(mask, image, sample.pack), mask, image))

    hits = masks.packs.look_up([task.key for task in tasks])
    outcomes = {}
    missing = defaultdict(list)  # By the pack of their images, so that a pack of masks has as many.
    for task in tasks:
        if task.key in hits:
            outcomes[task.position] = _outcome(hits[task.key], task.mask)
        elif isinstance(task.mask.file, Blob) and task.mask.file.length > MAX_IMAGE_BYTES:
            outcomes[task.position] = MaskOutcome(None, f"the mask {task.mask.declared_in} is past 512 MiB")
        else:
            missing[samples[task.position].pack].append(task)
    for batch in missing.values():
        outcomes |= _prepare_batch(batch, masks)
    return outcomes


@functools.lru_cache(maxsize=64)
def _zeros_as_png(size_wh: SizeWH, in_colour: bool) -> bytes:
    buffer = io.BytesIO()
    Image.new("RGB" if in_colour else "L", size_wh).save(buffer, "PNG")
    return buffer.getvalue()


def _key_of(mask: MaskFile, image: ImageFacts, image_pack: str) -> bytes:
    """It starts as the name of the image's pack does, so that neighbours are looked up together.

    That name is also hashed. So when a sample turns out stale and the pack is forgotten, its mask is too.
    """
    pack_name = storage.name(image_pack)
    if isinstance(mask.file, Blob):
        file = (mask.file.stamp or mask.file.path, mask.file.offset, mask.file.length)
    else:
        file = (hashlib.sha256(mask.file).hexdigest(), 0, len(mask.file))
    identity: tuple[object, ...]
    identity = (_REVISION, pack_name, file, _hash_of(mask.reading), mask.declared_in, mask.drawn_on, image)
    if mask.class_changes:
        identity += (_hash_of(mask.class_changes),)
    first_key, _, _ = pack_name.partition("-")
    return bytes.fromhex(first_key) + hashlib.blake2b(ascii(identity).encode(), digest_size=16).digest()


@functools.lru_cache(maxsize=8)
def _hash_of(settings: MaskReading | ClassChanges) -> str:
    return hashlib.sha256(ascii(settings).encode()).hexdigest()


def _prepare_batch(batch: list[_MaskTask], masks: MaskCache) -> dict[int, MaskOutcome]:
    tasks = [PackTask(task.key, task.mask.file, functools.partial(_prepare, task, masks)) for task in batch]
    return {task.position: _outcome(hit, task.mask) for task, hit in zip(batch, masks.packs.fill(tasks))}


def _prepare(task: _MaskTask, masks: MaskCache, data: bytes) -> tuple[CacheEntry, bytes | None]:
    warnings: Counter[str] = Counter()
    try:
        if not masks.first_frame:
            refuse_stack(data)
        with masks.memory.reserve(task.mask.declared_in, math.prod(task.image.upright_wh) * BYTES_PER_PIXEL):
            mask = prepare_mask(data, task.mask, task.image, warnings)
    except BadImage as error:
        return CacheEntry(reason=f"the mask {task.mask.declared_in}: {error}"), None
    except BadAnnotation as error:
        return CacheEntry(reason=str(error)), None
    assert isinstance(mask.png, bytes)
    width, height = mask.size_wh
    facts = {name: getattr(mask, name) for name in _FACTS}
    entry = CacheEntry(
        sha256=mask.png_sha256,
        width=width,
        height=height,
        warnings=list(warnings),
        facts=facts,
    )
    return entry, mask.png


def _outcome(hit: CacheHit | None, mask: MaskFile) -> MaskOutcome:
    if hit is None:
        return MaskOutcome(None, f"the mask {mask.declared_in} is missing")
    pack, entry = hit
    if entry.facts is None or entry.offset is None:
        return MaskOutcome(None, entry.reason)
    facts = entry.facts
    prepared = PreparedMask(
        size_wh=(entry.width, entry.height),
        classes=tuple(facts["classes"]),
        pixel_counts=tuple(facts["pixel_counts"]),
        content_hash=facts["content_hash"],
        codes=tuple(facts["codes"]),
        png=Blob(cache.images_path(pack), entry.offset, entry.length),
        png_sha256=entry.sha256,
        listed=mask.reading.classes,
        found=tuple(facts["found"]),
        proven_frame=facts["proven_frame"],
    )
    return MaskOutcome(prepared, warnings=entry.warnings)
