"""What some turned photos prove of an annotation file, a folder of masks or a companion holds for the rest.

A quarter turn exchanges a photo's sides, so an annotation's size shows whether it lies on the upright photo
or on its stored pixels. After a half turn or a mirror, or on a square photo, it shows nothing.
"""

import dataclasses
import posixpath
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from shardwright.dataset.sample import Annotation, Sample
from shardwright.errors import BadAnnotation
from shardwright.features.pairs import Partner
from shardwright.features.spatial.frames import DrawnOn, ImageFacts, frame_proven_by
from shardwright.features.spatial.mask_reading import MaskFile
from shardwright.features.spatial.packed import PackedObjects

_PLACE_IN_A_FILE = re.compile(r"(:|, line )[0-9]+$")


class Proof(NamedTuple):
    group: str  # What was drawn with one tool, in words for a message.
    frame: DrawnOn


def must_wait(sample: Sample, image: ImageFacts) -> bool:
    """Whether only other photos can show which frame its annotations and companions lie on."""
    return image.hides_its_frame and bool(sample.annotations or sample.companions)


def proofs_of(sample: Sample, image: ImageFacts, fitted: Sample) -> list[Proof]:
    """`sample` has the source's annotations. In `fitted`, a mask says what it proved as it was prepared."""
    proofs = [
        Proof(f"the pairs {partner.name}", partner.drawn_on)
        for _, value in fitted.annotations
        for partner in _partners_in(value)
        if partner.drawn_on
    ]
    for feature, value in sample.annotations:
        if group := _group_of(value, sample):
            if isinstance(value, MaskFile):
                frame = dict(fitted.annotations)[feature].proven_frame
            else:
                frame = frame_proven_by(value.stated_wh or value.rle_wh, image)
            if frame:
                proofs.append(Proof(group, frame))
    return proofs


def with_proven_frames(sample: Sample, proofs: Collection[Proof]) -> Sample:
    """The sample, with annotations that say what they were drawn on. Raises `BadAnnotation`."""
    annotations = []
    for feature, value in sample.annotations:
        group = _group_of(value, sample)
        frame = proven_frame(group, proofs) if group else None
        if partners := _partners_in(value):
            proven = (
                one._replace(drawn_on=proven_frame(f"the pairs {one.name}", proofs)) for one in partners
            )
            annotations.append(Annotation(feature, tuple(proven)))
        elif frame and isinstance(value, MaskFile):
            annotations.append(Annotation(feature, value._replace(drawn_on=frame)))
        elif frame:
            annotations.append(Annotation(feature, dataclasses.replace(value, drawn_on=frame)))
        else:
            annotations.append(Annotation(feature, value))
    return sample._replace(annotations=tuple(annotations))


def proven_frame(group: str, proofs: Collection[Proof]) -> DrawnOn | None:
    """Raises `BadAnnotation` where the group has both."""
    is_upright, is_stored = Proof(group, "upright") in proofs, Proof(group, "stored") in proofs
    if is_upright and is_stored:
        raise BadAnnotation(
            f"EXIF turns it, and its size cannot tell whether {group} lie on the upright photo or on its "
            "stored pixels, while other photos show both: save it with no EXIF turn, as it was annotated"
        )
    if is_upright:
        return "upright"
    return "stored" if is_stored else None


def _group_of(value: Any, sample: Sample) -> str | None:
    """None for a value that is on no frame, or knows its own."""
    if isinstance(value, MaskFile) and value.drawn_on is None:
        return f"the masks in {posixpath.dirname(value.declared_in) or '.'}/"
    if isinstance(value, PackedObjects) and value.drawn_on is None and value.classes:
        file = _PLACE_IN_A_FILE.sub("", value.declared_in)
        # Where each image has a file of its own, the folder's files go together.
        if _stem(file) == _stem(sample.source) and file == value.declared_in:
            return f"the objects in {posixpath.dirname(file) or '.'}/"
        return f"the objects in {file}"
    return None


def _partners_in(value: Any) -> list[Partner]:
    return [item for item in value if isinstance(item, Partner)] if isinstance(value, tuple) else []


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]
