"""The fields that lie on the image, and so move with it: `objects`, `segmentation` and `to_source`."""

import copy
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from shardwright.dataset.index import SampleLocation
from shardwright.dataset.manifest import Manifest
from shardwright.errors import UsageError
from shardwright.features import Column, ColumnType, Values
from shardwright.features.spatial.moving import move_mask, move_objects
from shardwright.geometry import View

if TYPE_CHECKING:
    from shardwright.features.objects import Objects
    from shardwright.features.segmentation import Segmentation

OBJECTS = "objects"
SEGMENTATION = "segmentation"
MASKS = "masks"
HAS_MASK = "has_mask"
TO_SOURCE = "to_source"


class SpatialFields:
    """Those that one loader gives. `further_names` are those asked for, of what `offered_by` lists."""

    def __init__(self, dataset: Manifest, further_names: Collection[str], keypoint_pairs: Any) -> None:
        features = {feature.name: feature for feature in dataset.schema.spatial}
        self.objects = cast("Objects | None", features.get(OBJECTS))
        self.segmentation = cast("Segmentation | None", features.get(SEGMENTATION))
        if keypoint_pairs is not None:
            if self.objects is None or not self.objects.num_keypoints:
                raise UsageError(f"{dataset.name} has no keypoints. Leave keypoint_pairs out.")
            self.objects = self.objects.with_keypoint_pairs(keypoint_pairs)
        self._recipe = dataset.recipe
        self.were_masks_asked_for = self._gives_masks = MASKS in further_names
        self.names = [name for name in (OBJECTS, SEGMENTATION) if name in features]
        if TO_SOURCE in further_names:
            self.names.append(TO_SOURCE)
        self.needs_record = self._gives_masks or self.segmentation is not None

    @staticmethod
    def offered_by(dataset: Manifest) -> dict[str, list[Column]]:
        """What `fields=` can ask for."""
        offered = {TO_SOURCE: [Column(TO_SOURCE, ColumnType.FLOAT, (2, 3))]}
        if any(getattr(feature, "has_masks", False) for feature in dataset.schema.spatial):
            offered[MASKS] = [
                Column(f"{OBJECTS}/{MASKS}", ColumnType.MASK, (None, None), ragged=True),
                Column(f"{OBJECTS}/{HAS_MASK}", ColumnType.BOOLEAN, ragged=True),
            ]
        return offered

    def for_a_crop(self, gives_masks: bool) -> "SpatialFields":
        """The same with any instance masks read, since a crop judges objects by them."""
        changed = copy.copy(self)
        if self.objects and self.objects.has_masks:
            changed.needs_record = True
            changed._gives_masks |= gives_masks
        return changed

    def in_view(self, stored: Values, location: SampleLocation, view: View) -> dict[str, Any]:
        """A sample's fields in a view of its stored image. Damage is a `ValueError`."""
        fields: dict[str, Any] = {}
        if self.objects:
            stored_wh = (location.width, location.height)
            fields[OBJECTS] = self.objects.in_view(stored, stored_wh, view, masks=self._gives_masks)
        if self.segmentation and stored[SEGMENTATION]:
            fields[SEGMENTATION] = self.segmentation.in_view(stored, view)
        elif self.segmentation:  # Its split has no masks, as a test split may not.
            width, height = view.padded_size_wh
            fields[SEGMENTATION] = np.full((height, width), self.segmentation.ignore, self.segmentation.dtype)
        if TO_SOURCE in self.names:
            from shardwright.features.spatial.to_source import to_source  # It loads the build's decoders.

            original_wh = (location.original_width, location.original_height)
            fields[TO_SOURCE] = to_source(self._recipe, original_wh, stored, view)
        return fields

    def move(self, sample: Any, view: View) -> Any:
        """A decoded sample, with those of these fields that it still has under a further view."""
        if isinstance(sample, tuple) and any(map(_may_lie_on_the_image, sample[1:])):
            raise UsageError(
                f"a map has made tuples of the samples, so {' and '.join(self.names)} cannot be found to "
                "move with the image. Resize, crop and flip before that map."
            )
        if not isinstance(sample, Mapping):
            return sample
        moved = dict(sample)
        if self.objects and OBJECTS in sample:
            objects = {name: np.asarray(rows) for name, rows in sample[OBJECTS].items()}
            moved[OBJECTS] = move_objects(objects, view, self.objects.flip_indexes)
        if self.segmentation and SEGMENTATION in sample:
            moved[SEGMENTATION] = move_mask(np.asarray(sample[SEGMENTATION]), view, self.segmentation.ignore)
        if TO_SOURCE in self.names and TO_SOURCE in sample:
            from shardwright.features.spatial.to_source import matrix_back

            step_back = np.vstack([matrix_back(view), (0, 0, 1)])
            moved[TO_SOURCE] = (sample[TO_SOURCE] @ step_back).astype(np.float32)
        return moved


def without_masks(sample: dict[str, Any]) -> dict[str, Any]:
    objects = {name: rows for name, rows in sample[OBJECTS].items() if name not in (MASKS, HAS_MASK)}
    return {**sample, OBJECTS: objects}


def _may_lie_on_the_image(value: Any) -> bool:
    return isinstance(value, Mapping) or getattr(value, "ndim", 0) >= 2
