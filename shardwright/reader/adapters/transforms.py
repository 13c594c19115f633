"""Transforms of torchvision, timm and Albumentations, applied to a loader's samples."""

import contextlib
import random
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from shardwright.errors import UsageError
from shardwright.features.objects import KEYPOINTS, UNPAIRED_KEYPOINTS, Objects
from shardwright.features.spatial.moving import fit_to_masks
from shardwright.features.spatial.to_source import TO_SOURCE
from shardwright.reader.adapters import seeding
from shardwright.reader.adapters.for_albumentations import Transformed, own_copy, through_albumentations
from shardwright.reader.adapters.names import MASKS, OBJECTS, SEGMENTATION
from shardwright.reader.data import objects, structure
from shardwright.reader.data.left_behind import refuse_columns
from shardwright.reader.data.spatial import SpatialFields

_TAKE_PIL = ("ToTensor", "PILToTensor", "ToImage")
_MAY_DRAW_OUTSIDE_TORCH = ("Lambda", "RandomChoice", "RandomOrder")


class SeededTransform:
    """It takes a sample and the sample's own generator, as a function for `random_map` does."""

    def __init__(
        self, transform: Callable[..., Any], spatial: SpatialFields | None, always_gives_pil: bool = False
    ) -> None:
        if not callable(transform):
            raise UsageError(f"a transform must be a function or a Compose, not {transform!r:.80}.")
        self.transform = transform
        self._spatial = spatial
        self._always_gives_pil = always_gives_pil
        self._is_albumentations = _comes_from(transform, "albumentations.")
        self._is_v2 = _comes_from(transform, "torchvision.transforms.v2.")
        parts = list(_parts_of(transform))
        self._takes_pil = always_gives_pil or any(type(part).__name__ in _TAKE_PIL for part in parts)
        self._draws_only_from_torch = all(
            type(part).__module__.startswith("torchvision.")
            and type(part).__name__ not in _MAY_DRAW_OUTSIDE_TORCH
            for part in parts
        )
        self._thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return SeededTransform, (self.transform, self._spatial, self._always_gives_pil)

    def __call__(self, sample: Any, generator: np.random.Generator) -> Any:
        """The sample, with its image, or each view of it, as an array with channels last."""
        is_lone_image = not isinstance(sample, tuple | Mapping)
        transformed = self.apply({"image": sample} if is_lone_image else sample, generator)
        image = _as_arrays(structure.image_of(transformed))
        if is_lone_image and isinstance(image, np.ndarray):
            return image
        return structure.with_image(transformed, image)

    def apply(self, sample: Any, generator: np.random.Generator) -> Any:
        """The sample, with its image as the transform left it."""
        pixels = np.asarray(structure.image_of(sample))
        if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
            raise UsageError(
                f"a transform needs decoded pixels of uint8, and found {pixels.dtype} of shape "
                f"{pixels.shape}. Put it before normalize(), or let the transform normalize."
            )
        fields = sample if isinstance(sample, Mapping) else {}
        on_image = {name: fields[name] for name in (OBJECTS, SEGMENTATION) if name in fields}
        for name in (TO_SOURCE, *(self._spatial.names if self._spatial else ())):
            if name in fields and name not in on_image:
                raise UsageError(
                    f"{name} cannot follow a transform. Leave it out, or use resize() and crop()."
                )
        if on_image and not (self._is_albumentations or self._is_v2):
            raise UsageError(
                f"this transform sees only the image, so {' and '.join(on_image)} would not move with it. "
                "Use a Compose of torchvision.transforms.v2 or of Albumentations."
            )

        seed = int(generator.integers(2**63))
        if self._is_albumentations:
            result = through_albumentations(self._own_copy(seed), pixels, on_image)
        else:
            with self._seeded_outside_torch(seed), seeding.seeded_torch(seed):
                if self._is_v2:
                    result = _through_v2(self.transform, pixels, on_image, self._takes_pil)
                else:
                    result = Transformed(self.transform(as_pil_image(pixels)), {}, rows=None)
        if not on_image:
            return structure.with_image(sample, result.image)
        sample = {**sample, **_moved_fields(on_image, result), "image": result.image}
        return self._with_sides_exchanged(sample) if result.is_mirrored else sample

    def _with_sides_exchanged(self, sample: dict[str, Any]) -> dict[str, Any]:
        found = sample.get(OBJECTS, {})
        features = self._spatial.features if self._spatial else ()
        feature = next((feature for feature in features if isinstance(feature, Objects)), None)
        if feature is None or not feature.knows_sides:
            return refuse_columns({KEYPOINTS: UNPAIRED_KEYPOINTS}, sample)
        if "keypoints" not in found or not feature.flip_indexes:
            return sample
        return {**sample, OBJECTS: {**found, "keypoints": found["keypoints"][:, list(feature.flip_indexes)]}}

    def _seeded_outside_torch(self, seed: int) -> contextlib.AbstractContextManager[Any]:
        return (
            contextlib.nullcontext() if self._draws_only_from_torch else seeding.seeded_python_and_numpy(seed)
        )

    def _own_copy(self, seed: int) -> Any:
        """Albumentations keeps its generators, and each call's choices, in the transform."""
        if not hasattr(self._thread, "transform"):
            self._thread.transform = own_copy(self.transform)
        self._thread.transform.set_random_state(np.random.default_rng(seed), random.Random(seed))
        return self._thread.transform


def as_pil_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)


def _as_arrays(views: Any) -> Any:
    if isinstance(views, list | tuple):
        return tuple(map(_as_arrays, views))  # A batch has an array for each member of a tuple.
    if isinstance(views, Mapping):
        return {name: _as_arrays(view) for name, view in views.items()}
    is_tensor = hasattr(views, "movedim") and views.ndim >= 3
    return np.asarray(views.movedim(-3, -1) if is_tensor else views)


def _comes_from(transform: Any, package: str) -> bool:
    return any(base.__module__.startswith(package) for base in type(transform).__mro__)


def _parts_of(transform: Any) -> Iterator[Any]:
    yield transform
    for part in getattr(transform, "transforms", ()):
        yield from _parts_of(part)


def _through_v2(transform: Any, pixels: np.ndarray, on_image: dict[str, Any], takes_pil: bool) -> Transformed:
    import torch
    from torchvision import tv_tensors

    if takes_pil:
        image = as_pil_image(pixels)
    else:
        image = tv_tensors.Image(torch.tensor(np.atleast_3d(pixels)).movedim(-1, 0))
    if not on_image:
        return Transformed(transform(image), {}, rows=None)

    given = {"image": image}
    if SEGMENTATION in on_image:
        given[SEGMENTATION] = tv_tensors.Mask(on_image[SEGMENTATION].astype(np.int32))
    if OBJECTS in on_image:
        found = on_image[OBJECTS]
        given["boxes"] = tv_tensors.BoundingBoxes(found["boxes"], format="XYXY", canvas_size=pixels.shape[:2])
        given["labels"] = torch.arange(len(found["boxes"]))  # It tells which rows the transform has kept.
        if MASKS in found:
            given[MASKS] = tv_tensors.Mask(found[MASKS])
    result = transform(given)
    return Transformed(result["image"], result, rows=result.get("labels"))


def _moved_fields(before: dict[str, Any], result: Transformed) -> dict[str, Any]:
    """The fields on the image, in their own types again."""
    fields: dict[str, Any] = {}
    if SEGMENTATION in before:
        fields[SEGMENTATION] = np.asarray(result.moved[SEGMENTATION]).astype(before[SEGMENTATION].dtype)
    if OBJECTS in before:
        fields[OBJECTS] = _moved_objects(before[OBJECTS], result)
    return fields


def _moved_objects(found: dict[str, Any], result: Transformed) -> dict[str, Any]:
    kept = found | {name: found[name][np.asarray(result.rows)] for name in objects.row_members(found)}
    moved = {**kept, "boxes": np.asarray(result.moved["boxes"]).astype(np.float32)}
    if "keypoints" in result.moved:
        moved["keypoints"] = result.moved["keypoints"]
    elif "keypoints" in found and not np.allclose(moved["boxes"], kept["boxes"], atol=0.01):
        raise UsageError(
            "this transform moves the image, and keypoints cannot follow it. Use a Compose of Albumentations "
            'with keypoint_params=A.KeypointParams("xy"), or move them with resize(), crop() and flip().'
        )
    if "corners" in found and (
        result.is_mirrored or not np.allclose(moved["boxes"], kept["boxes"], atol=0.01)
    ):
        raise UsageError(
            "this transform moves the image, and rotated boxes cannot follow it. Move them with resize(), "
            "crop() and flip(), or take `corners` out of the objects in a map()."
        )
    if MASKS not in found:
        return moved

    moved[MASKS] = np.asarray(result.moved[MASKS]).astype(np.uint8)
    cut = np.flatnonzero(_may_be_cut(kept, moved))
    moved["boxes"][cut], is_left = fit_to_masks(moved["boxes"][cut], moved[MASKS][cut])
    return moved | {name: np.delete(moved[name], cut[~is_left], 0) for name in objects.row_members(moved)}


def _may_be_cut(before: dict[str, Any], after: dict[str, Any]) -> np.ndarray:
    """No transform says which objects it cuts. Their boxes lie at the edge, and their masks have changed."""
    height, width = after[MASKS].shape[1:]
    is_at_the_edge = np.isclose(after["boxes"], (0, 0, width, height), atol=0.01).any(axis=1)
    return is_at_the_edge & (before[MASKS].sum(axis=(1, 2)) != after[MASKS].sum(axis=(1, 2)))
