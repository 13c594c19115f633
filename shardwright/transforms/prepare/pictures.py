"""Pictures that lie on an image, such as class masks, are prepared by the worker that has the image."""

import functools
import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from shardwright import storage
from shardwright.dataset.sample import Sample
from shardwright.errors import BadAnnotation
from shardwright.features import Feature
from shardwright.features.spatial.base import PictureFeature, PictureFile
from shardwright.features.spatial.frames import ImageFacts
from shardwright.images.prepare import BYTES_PER_PIXEL
from shardwright.images.recipe import BadImage
from shardwright.images.tiff_pages import refuse_stack
from shardwright.limits import MAX_IMAGE_BYTES
from shardwright.storage import Blob
from shardwright.transforms.prepare.cache import CacheEntry, CacheHit, PackCache, PackTask, images_path
from shardwright.transforms.shared.memory import ImageMemory

# Raise it when a change to a feature's `prepare` alters any byte, fact or reason.
_REVISION = 3


class PictureCache(NamedTuple):
    packs: PackCache
    memory: ImageMemory  # For the pictures that it lacks.
    first_frame: bool

    @classmethod
    def open(cls, images_folder: str, memory: ImageMemory, first_frame: bool) -> Self:
        return cls(PackCache.open(storage.join(images_folder, "masks")), memory, first_frame)


class PictureOutcome(NamedTuple):
    value: Any
    reason: str = ""  # Why there is none.
    warnings: Sequence[str] = ()


PictureOutcomes = dict[type[Feature], PictureOutcome]


class _PictureTask(NamedTuple):
    position: int  # Of its sample in the chunk.
    key: bytes
    feature: type[PictureFeature]
    picture: PictureFile
    image: ImageFacts

    @property
    def name(self) -> str:
        return f"the {self.feature.noun} {self.picture.declared_in}"


def prepare_pictures(
    samples: Sequence[Sample], images: Sequence[ImageFacts], cache: PictureCache
) -> list[PictureOutcomes]:
    """What became of each sample's pictures."""
    tasks = []
    for position, (sample, image) in enumerate(zip(samples, images)):
        for feature, value in sample.annotations:
            if issubclass(feature, PictureFeature):
                picture = feature.file_of(value, image, sample.source)
                key = _key_of(feature, picture, image, sample.pack)
                tasks.append(_PictureTask(position, key, feature, picture, image))

    hits = cache.packs.look_up([task.key for task in tasks])
    outcomes: list[PictureOutcomes] = [{} for _ in samples]
    missing = defaultdict(list)  # By the pack of their images, so that a pack of pictures has as many.
    for task in tasks:
        if task.key in hits:
            outcomes[task.position][task.feature] = _outcome(hits[task.key], task)
        elif isinstance(task.picture.file, Blob) and task.picture.file.length > MAX_IMAGE_BYTES:
            outcomes[task.position][task.feature] = PictureOutcome(None, f"{task.name} is past 512 MiB")
        else:
            missing[samples[task.position].pack].append(task)
    for batch in missing.values():
        work = [PackTask(one.key, one.picture.file, functools.partial(_prepare, one, cache)) for one in batch]
        for task, hit in zip(batch, cache.packs.fill(work)):
            outcomes[task.position][task.feature] = _outcome(hit, task)
    return outcomes


def _key_of(feature: type[Feature], picture: PictureFile, image: ImageFacts, image_pack: str) -> bytes:
    """It starts as the name of the image's pack does, so that neighbours are looked up together.

    That name is also hashed. So when a sample turns out stale and the pack is forgotten, its pictures are.
    """
    pack_name = storage.name(image_pack)
    if isinstance(picture.file, Blob):
        file = (picture.file.stamp or picture.file.path, picture.file.offset, picture.file.length)
    else:
        file = (hashlib.sha256(picture.file).hexdigest(), 0, len(picture.file))
    identity = (_REVISION, feature.name, pack_name, file, picture.declared_in, picture.settings, image)
    first_key, _, _ = pack_name.partition("-")
    return bytes.fromhex(first_key) + hashlib.blake2b(ascii(identity).encode(), digest_size=16).digest()


def _prepare(task: _PictureTask, cache: PictureCache, data: bytes) -> tuple[CacheEntry, bytes | None]:
    warnings: Counter[str] = Counter()
    size = math.prod(task.image.upright_wh) * BYTES_PER_PIXEL
    try:
        if not cache.first_frame:
            refuse_stack(data)
        with cache.memory.reserve(task.picture.declared_in, size):
            stored, facts = task.feature.prepare(data, task.picture.value, task.image, warnings)
    except BadImage as error:
        return CacheEntry(reason=f"{task.name}: {error}"), None
    except BadAnnotation as error:
        return CacheEntry(reason=str(error)), None
    return CacheEntry(warnings=list(warnings), facts=facts), stored


def _outcome(hit: CacheHit | None, task: _PictureTask) -> PictureOutcome:
    if hit is None:
        return PictureOutcome(None, f"{task.name} is missing")
    pack, entry = hit
    if entry.facts is None or entry.offset is None:
        return PictureOutcome(None, entry.reason)
    file = Blob(images_path(pack), entry.offset, entry.length)
    value = task.feature.prepared(task.picture.value, file, entry.facts)
    return PictureOutcome(value, warnings=entry.warnings)
