"""Pictures that lie on an image, such as class masks, are prepared by the worker that has the image."""

import functools
import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from shardwright import storage
from shardwright.dataset.sample import Sample
from shardwright.errors import BadAnnotation
from shardwright.features import Feature
from shardwright.features.spatial.base import PictureFeature, PictureFile, PreparedPicture
from shardwright.features.spatial.frames import ImageFacts
from shardwright.images.prepare import BYTES_PER_PIXEL
from shardwright.images.recipe import BadImage
from shardwright.images.tiff_pages import refuse_stack
from shardwright.limits import MAX_IMAGE_BYTES
from shardwright.storage import Blob
from shardwright.transforms.prepare.cache import (
    CacheEntry,
    CacheHit,
    PackCache,
    PackTask,
    images_path,
)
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
                for picture in feature.files_of(value, image, sample.source):
                    key = _key_of(feature, picture, image, sample.pack)
                    tasks.append(_PictureTask(position, key, feature, picture, image))

    hits = cache.packs.look_up([task.key for task in tasks])
    missing = defaultdict(list)  # By the pack of their images, so that a pack of pictures has as many.
    for task in tasks:
        if isinstance(task.picture.file, Blob) and task.picture.file.length > MAX_IMAGE_BYTES:
            hits[task.key] = CacheHit("", CacheEntry(reason=f"{task.name} is past 512 MiB"))
        elif task.key not in hits:
            missing[samples[task.position].pack].append(task)
    for batch in missing.values():
        hits.update(_fill(batch, cache))

    of_features = defaultdict(list)
    for task in tasks:
        of_features[task.position, task.feature].append(task)
    outcomes: list[PictureOutcomes] = [{} for _ in samples]
    for (position, feature), own in of_features.items():
        outcomes[position][feature] = _outcome(own, hits)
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


def _fill(tasks: Sequence[_PictureTask], cache: PictureCache) -> dict[bytes, CacheHit]:
    """Into one new pack. Each file is read and decoded once, however many tiles its image has."""
    by_file = defaultdict(list)
    for task in tasks:
        by_file[task.feature, *task.picture[:3]].append(task)
    work = [
        PackTask([task.key for task in same], same[0].picture.file, functools.partial(_prepare, same, cache))
        for same in by_file.values()
    ]
    keys = (key for task in work for key in task.keys)
    return {key: hit for key, hit in zip(keys, cache.packs.fill(work)) if hit}


def _prepare(
    tasks: Sequence[_PictureTask], cache: PictureCache, data: bytes
) -> Iterator[tuple[CacheEntry, bytes | None]]:
    """For each task of one file."""
    first = tasks[0]
    size = math.prod(first.image.upright_wh) * BYTES_PER_PIXEL
    pixels = None
    of_file: Counter[str] = Counter()
    for task in tasks:
        warnings: Counter[str] = Counter()
        try:
            with cache.memory.reserve(first.picture.declared_in, size):
                if pixels is None:
                    if not cache.first_frame:
                        refuse_stack(data)
                    pixels = first.feature.read(data, first.picture.value, of_file)
                stored, facts = task.feature.prepare(pixels, task.picture.value, task.image, warnings)
        except BadImage as error:
            yield CacheEntry(reason=f"{task.name}: {error}"), None
        except BadAnnotation as error:
            yield CacheEntry(reason=str(error)), None
        else:
            yield CacheEntry(warnings=[*of_file, *warnings], facts=facts), stored


def _outcome(tasks: Sequence[_PictureTask], hits: dict[bytes, CacheHit]) -> PictureOutcome:
    """Of one sample's pictures of one feature."""
    pictures = []
    warnings: list[str] = []
    for task in tasks:
        if task.key not in hits:
            return PictureOutcome(None, f"{task.name} is missing")
        pack, entry = hits[task.key]
        if entry.facts is None or entry.offset is None:
            return PictureOutcome(None, entry.reason)
        file = Blob(images_path(pack), entry.offset, entry.length)
        pictures.append(PreparedPicture(task.picture.value, file, entry.facts))
        warnings += entry.warnings
    return PictureOutcome(tasks[0].feature.prepared(pictures), warnings=warnings)
