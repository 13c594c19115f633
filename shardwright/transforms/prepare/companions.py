"""Companions meet their images: they lose personal metadata, and those of an image's size follow it."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from shardwright.dataset.sample import Sample
from shardwright.errors import BadAnnotation
from shardwright.features.companions import Companion
from shardwright.features.spatial.frames import DrawnOn, ImageFacts
from shardwright.features.spatial.further_images import (
    ASSUMED_STORED,
    FurtherImage,
    describe_file,
    file_follower,
)
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.geometry import View
from shardwright.images.prepare import BYTES_PER_PIXEL
from shardwright.images.recipe import BadImage
from shardwright.images.strip import stripped
from shardwright.transforms.prepare.frame_proofs import Proof, proven_frame
from shardwright.transforms.shared.memory import ImageMemory, read_each

_ONLY_METADATA = frozenset({"xmp", "exif", "iptc"})

_LEFT_OUT = "companions that hold only metadata, such as .xmp, were left out; --no-strip-metadata keeps them"
_OTHER_SIZE = "companion images have another size than their image, and were not resized or turned with it"


class CompanionPlan(NamedTuple):
    strip_metadata: bool
    kept: tuple[str, ...]  # `--keep-field`: these stay as they lie.
    memory: ImageMemory


class PreparedCompanions(NamedTuple):
    companions: tuple[Companion, ...]
    proofs: list[Proof]


class CompanionFiles(NamedTuple):
    """Those of one source image that may have to change. All its tiles share them."""

    contents: dict[Companion, bytes]
    followers: dict[Companion, Callable[[View], bytes]]  # Of those that have been decoded.


def read_companions(
    samples: Sequence[Sample], images: Sequence[ImageFacts], plan: CompanionPlan
) -> Iterator[CompanionFiles]:
    """For each sample. Neighbours that have the same companions get the same object."""
    wanted = [
        [companion for companion in sample.companions if _may_change(companion, image, plan)]
        for sample, image in zip(samples, images)
    ]
    runs = [(companions, len(list(run))) for companions, run in itertools.groupby(wanted)]
    for (companions, count), read in zip(runs, read_each([[one.blob for one in some] for some, _ in runs])):
        # One that has changed or gone since the scan stops the build when its shard is written.
        contents = {one: data for one, data in zip(companions, read) if data and len(data) == one.blob.length}
        yield from itertools.repeat(CompanionFiles(contents, {}), count)


def _may_change(companion: Companion, image: ImageFacts, plan: CompanionPlan) -> bool:
    return not companion.is_text and (plan.strip_metadata or not image.is_unchanged)


def prepare_companions(
    sample: Sample,
    files: CompanionFiles,
    image: ImageFacts,
    known: Collection[Proof],
    plan: CompanionPlan,
    spool: AnnotationSpool,
    warnings: Counter[str],
) -> PreparedCompanions:
    """Those that change are put into the spool. Raises `BadAnnotation`."""
    contents = files.contents
    companions, proofs = [], []
    for companion in sample.companions:
        if plan.strip_metadata and companion.ending in _ONLY_METADATA:
            warnings[_LEFT_OUT] += 1
            continue
        if companion not in contents:
            companions.append(companion)
            continue
        data = contents[companion]
        if further := _to_move(companion, data, image, plan, warnings):
            group = f"the companions {companion.extension}"
            by_size = _frame_by_size(further, image)
            if by_size and image.is_turned and not further.has_orientation:
                proofs.append(Proof(group, by_size))
            frame = by_size or _frame_by_others(group, image, known, warnings)
            with plan.memory.reserve(sample.source, math.prod(further.size_wh) * BYTES_PER_PIXEL):
                data = _moved(companion, files, further, image, frame)
        if plan.strip_metadata:
            data = _stripped(companion, data)
        is_same = data == contents[companion]
        companions.append(companion if is_same else companion._replace(blob=spool.add(data)))
    return PreparedCompanions(tuple(companions), proofs)


def _to_move(
    companion: Companion, data: bytes, image: ImageFacts, plan: CompanionPlan, warnings: Counter[str]
) -> FurtherImage | None:
    if image.is_unchanged or any(name.lower() in companion.names for name in plan.kept):
        return None
    further = describe_file(data, (image.upright_wh, image.stored_wh))
    if further is None:
        return None
    if further.size_wh == image.upright_wh or (
        further.size_wh == image.stored_wh and not further.has_orientation
    ):
        return further
    warnings[_OTHER_SIZE] += 1
    return None


def _frame_by_size(further: FurtherImage, image: ImageFacts) -> DrawnOn | None:
    if further.has_orientation or not image.is_turned:
        return "upright"
    if image.stored_wh == image.upright_wh:
        return None
    return "upright" if further.size_wh == image.upright_wh else "stored"


def _frame_by_others(group: str, image: ImageFacts, known: Collection[Proof], warnings: Counter[str]) -> str:
    if frame := image.annotations_on or proven_frame(group, known):
        return frame
    warnings[f"companion images {ASSUMED_STORED}"] += 1
    return "stored"


def _moved(
    companion: Companion, files: CompanionFiles, further: FurtherImage, image: ImageFacts, frame: str
) -> bytes:
    data = files.contents[companion]
    view = image.view if frame == "stored" else image.upright_view
    if view.shows_unchanged(further.size_wh) and not further.has_orientation:
        return data
    try:
        if companion not in files.followers:
            files.followers[companion] = file_follower(data, further.size_wh)
        return files.followers[companion](view)
    except BadImage as error:
        raise BadAnnotation(
            f"its companion {companion.extension} cannot be resized or turned with it ({error}): "
            f"save it as a PNG, or store it as it is with --keep-field {companion.extension}"
        ) from error


def _stripped(companion: Companion, data: bytes) -> bytes:
    try:
        return stripped(data, companion.ending)
    except BadImage as error:
        raise BadAnnotation(
            f"personal metadata cannot be taken out of its companion {companion.extension} ({error}): "
            "remove that file, or store it as it is with --no-strip-metadata"
        ) from error
