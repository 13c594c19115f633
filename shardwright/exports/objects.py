"""A stored sample's objects, one by one, for the layouts that write them."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from shardwright.dataset.manifest import Manifest
from shardwright.errors import UsageError
from shardwright.exports.layout import StoredSample
from shardwright.features import objects
from shardwright.features.objects import Objects


class StoredObject(NamedTuple):
    label: int
    box_xyxy: list[float]
    area: float
    iscrowd: bool
    keypoints: list[list[float]]
    corners: list[list[float]]
    mask: Any  # As COCO has it.
    fields: dict[str, Any]


def objects_of(dataset: Manifest) -> Objects:
    for feature in dataset.schema.features:
        if isinstance(feature, Objects):
            return feature
    raise UsageError(
        f"{dataset.name} has no boxes, which this layout is for. With one label an image, give --as folders. "
        "Other datasets can be built again with --formats parquet."
    )


def objects_in(sample: StoredSample, skips_crowds: bool) -> Iterator[StoredObject]:
    values = sample.values
    for i, label in enumerate(values[objects.LABELS]):
        if not (skips_crowds and values[objects.ISCROWD][i]):
            yield StoredObject(
                label=label,
                box_xyxy=values[objects.BOXES][i],
                area=values[objects.AREA][i],
                iscrowd=values[objects.ISCROWD][i],
                keypoints=values[objects.KEYPOINTS][i] if objects.KEYPOINTS in values else [],
                corners=values[objects.CORNERS][i] if objects.CORNERS in values else [],
                mask=json.loads(values[objects.MASKS][i]) if objects.MASKS in values else [],
                fields=json.loads(values[objects.FIELDS][i]) if objects.FIELDS in values else {},
            )
