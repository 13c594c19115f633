"""What a report says of boxes and masks. All of it comes from the indexes."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from shardwright.features.objects import IndexedObjects, Objects
from shardwright.features.segmentation import Segmentation
from shardwright.features.spatial.moving import box_areas
from shardwright.inspect.catalog import Catalog

_SAME_BOX = 0.95  # Intersection over union.
_TINY_SIDE = 2  # In pixels.
_SLIVER = 30  # The longer side over the shorter.
# Each bin's name, with its lower edge. COCO's "small" is under 32, and its "large" from 96.
_BOX_SIZES = {"under 8": 0, "8–16": 8, "16–32": 16, "32–96": 32, "96–256": 96, "256 or more": 256}


class _OddBoxes(NamedTuple):
    """Counts for one image. The names are those of the report's findings."""

    repeated_boxes: int  # They lie on another of their class.
    conflicting_boxes: int  # They lie on one of another class.
    slivers: int
    tiny_boxes: int


@dataclass
class ObjectFacts:
    class_counts: dict[str, Counter[str]] = field(default_factory=dict)  # Of objects: by split, then class.
    box_sizes: dict[str, int] = field(default_factory=dict)  # By the side of a square of the same area.
    empty: list[int] = field(default_factory=list)  # Samples with no object, in a split that has some.
    # By the kind of fault, then by sample: how many of its boxes have that.
    odd_boxes: dict[str, dict[int, int]] = field(
        default_factory=lambda: {kind: {} for kind in _OddBoxes._fields}
    )

    @property
    def class_totals(self) -> Counter[str]:
        return sum(self.class_counts.values(), Counter())

    def to_json(self, catalog: Catalog) -> dict[str, Any]:
        return {
            "objects_by_class": {split: dict(counts) for split, counts in self.class_counts.items()},
            "box_sizes": self.box_sizes,
            "empty_images": [catalog[number].reference() for number in self.empty],
            **{
                kind: [{**catalog[number].reference(), "count": count} for number, count in counts.items()]
                for kind, counts in self.odd_boxes.items()
            },
        }


@dataclass
class MaskFacts:
    pixel_shares: dict[str, float]  # By class, of all the pixels that have one.
    ignored_share: float  # Of all pixels.
    unmasked: list[int]  # Samples in which every pixel is ignored, in a split that has masks.

    def to_json(self, catalog: Catalog) -> dict[str, Any]:
        return {
            "pixel_shares": self.pixel_shares,
            "ignored_share": self.ignored_share,
            "empty_masks": [catalog[number].reference() for number in self.unmasked],
        }


def object_facts(catalog: Catalog) -> ObjectFacts | None:
    feature = next((one for one in catalog.manifest.schema.features if isinstance(one, Objects)), None)
    if feature is None:
        return None
    facts = ObjectFacts()
    size_counts = np.zeros(len(_BOX_SIZES), int)
    least_areas = np.square(list(_BOX_SIZES.values()))
    values = catalog.values(feature)
    for split, numbers in catalog.spans().items():
        counts = facts.class_counts[split] = Counter(dict.fromkeys(feature.classes, 0))
        empty = []
        for number, objects in zip(numbers, itertools.islice(values, len(numbers))):
            if not objects.classes:
                empty.append(number)
                continue
            counts.update(objects.classes)
            bins = np.digitize(box_areas(np.array(objects.boxes)), least_areas) - 1
            size_counts += np.bincount(bins, minlength=len(_BOX_SIZES))
            for kind, count in _odd_boxes(objects)._asdict().items():
                if count:
                    facts.odd_boxes[kind][number] = count
        if counts.total():  # A test set that was published without its boxes is no finding.
            facts.empty += empty
    facts.box_sizes = dict(zip(_BOX_SIZES, size_counts.tolist()))
    return facts


def mask_facts(catalog: Catalog) -> MaskFacts | None:
    feature = next((one for one in catalog.manifest.schema.features if isinstance(one, Segmentation)), None)
    if feature is None:
        return None
    pixels = dict.fromkeys(feature.classes, 0)
    unmasked = []
    values = catalog.values(feature)
    for numbers in catalog.spans().values():
        empty = []
        for number, mask in zip(numbers, itertools.islice(values, len(numbers))):
            if mask is None or not mask.classes:
                empty.append(number)
                continue
            for name, count in zip(mask.classes, mask.pixel_counts):
                pixels[name] += count
        if len(empty) < len(numbers):
            unmasked += empty
    classified = sum(pixels.values())
    total = int((catalog.column("width").astype(np.int64) * catalog.column("height")).sum())
    shares = {name: count / max(classified, 1) for name, count in pixels.items()}
    return MaskFacts(shares, 1 - classified / total, unmasked)


def _odd_boxes(objects: IndexedObjects) -> _OddBoxes:
    order = np.argsort([left for left, _, _, _ in objects.boxes], kind="stable")
    boxes, classes = np.array(objects.boxes)[order], np.array(objects.classes)[order]
    areas = box_areas(boxes)
    # A box's repeats start near its left edge. So a crowded image costs no square of its count.
    reach = boxes[:, 0] + (boxes[:, 2] - boxes[:, 0]) * (1 - _SAME_BOX) / _SAME_BOX
    ends = np.searchsorted(boxes[:, 0], reach, side="right").tolist()
    is_repeat, is_conflict = np.zeros((2, len(boxes)), bool)
    for first, end in enumerate(ends):
        if end <= first + 1 or is_repeat[first]:
            continue
        near = slice(first + 1, end)
        sides = np.minimum(boxes[near, 2:], boxes[first, 2:]) - np.maximum(boxes[near, :2], boxes[first, :2])
        shared = sides.clip(0).prod(axis=1)
        is_same = shared >= _SAME_BOX * (areas[near] + areas[first] - shared)
        is_repeat[near] |= is_same & (classes[near] == classes[first])
        is_conflict[near] |= is_same & (classes[near] != classes[first])
    shorter, longer = np.sort(boxes[:, 2:] - boxes[:, :2], axis=1).T
    is_tiny = longer <= _TINY_SIDE
    is_sliver = ~is_tiny & ((shorter <= _TINY_SIDE) | (longer >= _SLIVER * shorter))
    return _OddBoxes(*(int(some.sum()) for some in (is_repeat, is_conflict & ~is_repeat, is_sliver, is_tiny)))
