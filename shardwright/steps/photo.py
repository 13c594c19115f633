"""The sample that items come from: its pixels and annotations, each worked out only when a step asks."""

import contextlib
import dataclasses
import functools
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from shardwright.dataset.sample import Sample
from shardwright.errors import BadAnnotation, UsageError
from shardwright.features.arrays import Arrays
from shardwright.features.objects import Objects
from shardwright.features.segmentation import Segmentation
from shardwright.features.spatial import masks
from shardwright.features.spatial.fitting import details_of
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.mask_reading import ALL_GROUND
from shardwright.features.spatial.packed import NO_ID
from shardwright.geometry import SizeWH, View
from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import BadImage, Recipe
from shardwright.storage import Blob


class StepSetting(NamedTuple):
    """What the build knows of all samples' annotations before the steps."""

    objects: Objects = Objects(())
    mask_classes: tuple[str, ...] = ()
    annotations_on: str | None = None


@dataclasses.dataclass(eq=False)
class Account:
    """What became of a sample's items, but for those that came out of the last step."""

    fault: str = ""  # Why the sample itself is bad. It is noted, since a step may catch the exception.
    is_fault_elsewhere: bool = False  # In an annotation. Its words name lines and files, which no key covers.
    rejects: list[tuple[str, str]] = dataclasses.field(default_factory=list)  # An item's id, and the reason.
    dropped: Counter[int] = dataclasses.field(default_factory=Counter)  # By the step's position.
    made: Counter[int] = dataclasses.field(default_factory=Counter)


class ClassMask(np.ndarray):
    """An array of class indexes. `names[index]` is the class, and a value past the names is "ignore"."""

    names: tuple[str, ...] = ()

    def __array_finalize__(self, source: Any) -> None:
        self.names = getattr(source, "names", ())

    def __array_wrap__(self, result: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else result.view(np.ndarray)


def read_only(array: np.ndarray) -> np.ndarray:
    """A change in place would be lost, or reach other items, so it must fail."""
    array.flags.writeable = False
    return array


class Photo:
    def __init__(self, sample: Sample, image: SourceImage, setting: StepSetting, account: Account) -> None:
        self.sample = sample
        self.image = image
        self.account = account
        self._setting = setting
        self._values = dict(sample.annotations)
        self._mask: masks.CodedMask | None = None

    def pixels(self) -> np.ndarray:
        with self._noting_fault():
            return read_only(self.image.upright_pixels())

    @functools.cached_property
    def pixels_hash(self) -> str:
        return hashlib.sha256(self.pixels().data).hexdigest()[:16]

    def size_wh(self) -> SizeWH:
        with self._noting_fault():
            return self.image.upright_wh()

    def attached(self) -> list[str]:
        """The names of what may lie on the image."""
        return _attached_to(self.sample)

    def objects_in(self, window: View | None) -> Mapping[str, Any] | None:
        if Objects not in self._values:
            return None
        with self._noting_fault():
            value = self._values[Objects]
            image = self._facts(window, value.drawn_on if value.classes else "upright")
            fitted = Objects.fit_to_image(value, image, Counter())
        return _ObjectsOfItem(
            _with_classes(self._setting.objects, fitted.classes), fitted, image.view.size_wh
        )

    def mask_in(self, window: View | None) -> ClassMask | None:
        if Segmentation not in self._values:
            return None
        with self._noting_fault():
            value = self._values[Segmentation].as_file()
            image = self._facts(window, "upright" if value.file == ALL_GROUND else value.drawn_on)
            [picture] = Segmentation.files_of(value, image, self.sample.source)
            if self._mask is None:
                self._mask = masks.read_mask(picture.contents("mask"), picture.value, Counter())
            prepared = masks.mask_in_view(self._mask, picture.value, image, Counter())
        # With no list of classes, each value is its own index.
        highest = max((int(name) for name in prepared.found if name.isdecimal()), default=-1)
        names = self._setting.mask_classes or map(str, range(highest + 1))
        feature = Segmentation(tuple(dict.fromkeys([*names, *prepared.classes])))
        mask = feature.to_fields(feature.encode(prepared, ()))[feature.name].view(ClassMask)
        mask.names = feature.classes
        read_only(mask)
        return mask

    def _facts(self, window: View | None, drawn_on: str | None) -> ImageFacts:
        flag = self._setting.annotations_on
        image = ImageFacts.of(self.image.upright_wh(), self.image.orientation(), window, Recipe(), flag)
        if image.hides_its_frame and drawn_on is None:
            raise UsageError(
                f"EXIF turns {self.sample.source}, and its size cannot tell a step whether its annotations "
                "lie on the upright photo or on its stored pixels. Give --annotations-on upright or stored."
            )
        return image

    @contextlib.contextmanager
    def _noting_fault(self) -> Iterator[None]:
        try:
            yield
        except (BadImage, BadAnnotation) as error:
            self.account.fault = self.account.fault or str(error)
            self.account.is_fault_elsewhere |= isinstance(error, BadAnnotation)
            raise


def seen_by_steps(sample: Sample, setting: StepSetting) -> tuple[Any, ...]:
    """All but the pixels that a step can learn of a sample. A box's line in its file is no part of it."""
    seen: list[Any] = [sample.id, sample.split, sample.label, sample.meta, _attached_to(sample)]
    values = dict(sample.annotations)
    seen += [array._replace(data=b"") for array in values.get(Arrays, ())]
    if (objects := values.get(Objects)) is not None:
        table = objects.table.copy()
        table["line"], table["id"] = 0, NO_ID
        bare = dataclasses.replace(objects, rows=table.tobytes(), details=b"", declared_in="")
        feature = _with_classes(setting.objects, objects.classes)
        seen += [bare, [feature.class_indexes[name] for name in objects.classes], setting.annotations_on]
        seen += [feature.has_masks, feature.has_corners, feature.num_keypoints, feature.flip_indexes]
    if (mask := values.get(Segmentation)) is not None:
        mask = mask.as_file()
        if isinstance(mask.file, Blob) and mask.file.stamp:
            mask = mask._replace(file=mask.file._replace(path=""))
        seen += [mask, setting.mask_classes, setting.annotations_on]
    return tuple(seen)


def _attached_to(sample: Sample) -> list[str]:
    spatial = [feature.name for feature, _ in sample.annotations if feature.is_spatial]
    return spatial + [companion.extension for companion in sample.companions if not companion.is_text]


def _with_classes(feature: Objects, names: tuple[str, ...]) -> Objects:
    """An object of a class that is not listed is refused later, if its sample gets that far."""
    unlisted = sorted(set(names).difference(feature.class_indexes))
    return dataclasses.replace(feature, classes=(*feature.classes, *unlisted)) if unlisted else feature


class _ObjectsOfItem(Mapping[str, Any]):
    """Instance masks are large, so they are drawn only when asked for."""

    def __init__(self, feature: Objects, fitted: Any, size_wh: SizeWH) -> None:
        self._feature, self._size_wh = feature, size_wh
        self._stored = feature.encode(fitted, [details_of(fitted)])
        self._members: dict[str, Any] = {**self._arrays(with_masks=False), "names": fitted.classes}
        further = [column.member for columns in feature.further_fields().values() for column in columns]
        self._names = [*self._members, *further]

    def _arrays(self, with_masks: bool) -> dict[str, np.ndarray]:
        arrays = self._feature.in_view(self._stored, self._size_wh, View.of(self._size_wh), with_masks)
        return {name: read_only(array) for name, array in arrays.items()}

    def __getitem__(self, name: str) -> Any:
        if name in self._names and name not in self._members:
            self._members |= self._arrays(with_masks=True)
        return self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
