"""The verbs that work on pixels. Those that move them also move whatever lies on the image."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Literal, Self

import numpy as np

from shardwright.common.machine import memory_limit
from shardwright.errors import UsageError
from shardwright.images.resize import FILTER_RADII, Filter
from shardwright.reader import arguments
from shardwright.reader.data import views
from shardwright.reader.order.buckets import bucketed
from shardwright.reader.run.stages import NormalizeStage, ViewStage
from shardwright.reader.verbs.base import Verbs

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class ImageVerbs(Verbs):
    def resize(
        self,
        size: int | tuple[int, int],
        filter: Filter = "lanczos",
        fit: Literal["stretch", "pad", "crop"] | None = None,
    ) -> Self:
        """Scale each image.

        Args:
            size: The exact length of the shorter side, or a (height, width).
            filter: "lanczos", "bicubic" or "bilinear". Each is antialiased, as Pillow's is.
            fit: How an image comes to a (height, width): "stretch"; "pad", which keeps its shape and
                centres it on black; or "crop", which covers the size and keeps the middle. The default is
                "pad" for a dataset with objects, and else "stretch". With "pad" or "crop", one number is
                the side of a square.

        Returns:
            A loader of the resized images.

        Example:
            val.resize(256, filter="bicubic").crop(224)
        """
        arguments.one_of("filter", filter, tuple(FILTER_RADII))
        if fit is not None:
            arguments.one_of("fit", fit, ("stretch", "pad", "crop"))
        size = arguments.side_or_shape("resize's size", size)
        if fit == "crop":
            return self._with_view_verb(views.CoverVerb((arguments.shape("resize's size", size),), filter))
        if fit == "pad" or (fit is None and isinstance(size, tuple) and self._settings.data.has_objects):
            return self._with_view_verb(
                views.ResizeVerb(arguments.shape("resize's size", size), filter, pads=True)
            )
        return self._with_view_verb(views.ResizeVerb(size, filter))

    def crop(self, size: int | tuple[int, int], random: bool = False, flip: bool = False) -> Self:
        """Cut a part out of each image.

        Args:
            size: The side of a square, or (height, width).
            random: Cut anywhere, and not at the centre. The seed, the epoch and the sample decide where.
            flip: Mirror half of the images, left to right.

        Returns:
            A loader of the cropped images.

        Example:
            train.resize(256).crop(224, random=True, flip=True)
        """
        shape_hw = arguments.shape("crop's size", size)
        verb = views.CropVerb(shape_hw, random, flip, random_stream=self._settings.random_verbs)
        loader = self._with_view_verb(verb)
        return loader._counting_random_verb() if random or flip else loader

    def flip(self) -> Self:
        """Mirror half of the images, left to right. The seed, the epoch and the sample decide which.

        Returns:
            A loader of images of the same sizes.

        Example:
            train.resize((320, 320), fit="pad").flip()
        """
        return self._with_view_verb(views.FlipVerb(self._settings.random_verbs))._counting_random_verb()

    def random_resized_crop(
        self,
        size: int | tuple[int, int],
        scale: tuple[float, float] = (0.08, 1),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        flip: bool = True,
        filter: Filter = "bilinear",
    ) -> Self:
        """Cut a part of random size and shape out of each image, as torchvision does, and resize it.

        Args:
            size: Of the result: the side of a square, or (height, width).
            scale: The least and the most of the image's area that the part has.
            ratio: The least and the most of its width over its height.
            flip: Mirror half of the images, left to right.
            filter: As for `resize`.

        Returns:
            A loader of the parts. The seed, the epoch and the sample decide each.

        Example:
            train.shuffle().random_resized_crop(224).normalize("imagenet").batch(64)
        """
        arguments.one_of("filter", filter, tuple(FILTER_RADII))
        verb = views.RandomResizedCropVerb(
            arguments.shape("random_resized_crop's size", size),
            arguments.interval("scale", scale),
            arguments.interval("ratio", ratio),
            flip,
            filter,
            random_stream=self._settings.random_verbs,
        )
        return self._with_view_verb(verb)._counting_random_verb()

    def bucket(
        self,
        shapes: Iterable[tuple[int, int]],
        random: bool = False,
        flip: bool = False,
        filter: Filter = "lanczos",
    ) -> Self:
        """Bring each image to the shape that is nearest to its own, and make each step of one shape.

        The image is resized to cover the shape, and cropped. At a step, all ranks have the same shape.

        Args:
            shapes: Each is a (height, width). The nearest is that with the nearest ratio of its sides, and
                among those with one ratio, the nearest in area.
            random: Crop anywhere, and not at the centre.
            flip: Mirror half of the images, left to right.
            filter: As for `resize`.

        Returns:
            A loader of the same samples. Each shape has its own last batch in each epoch.

        Example:
            train.shard().shuffle().bucket([(256, 256), (224, 288), (288, 224)]).batch(32)
        """
        arguments.one_of("filter", filter, tuple(FILTER_RADII))
        shapes_hw = arguments.shapes("bucket's shapes", shapes)
        settings = self._settings
        if settings.stages or not all(isinstance(verb, views.FlipVerb) for verb in settings.view_verbs):
            raise UsageError(
                "bucket() sorts images by their stored sizes, so it comes once, and before any resize(), "
                "crop(), map() or transform()."
            )
        verb = views.CoverVerb(shapes_hw, filter, random, flip, random_stream=settings.random_verbs)
        loader = self._with_view_verb(verb)
        sizes_wh, size_numbers = np.unique(settings.data.sizes()[:, :2], axis=0, return_inverse=True)
        if not sizes_wh.all():
            raise UsageError(
                f"bucket() needs the sizes that a build records, which {settings.data.name} lacks. Build it."
            )
        shape_numbers = np.array([views.nearest_shape(shapes_hw, tuple(size)) for size in sizes_wh.tolist()])
        order, plan = bucketed(settings.order, settings.plan, shapes_hw, shape_numbers[size_numbers.ravel()])
        loader = loader._with(order=order, plan=plan)
        return loader._counting_random_verb() if random or flip else loader

    def normalize(
        self, mean: str | float | Sequence[float] = "imagenet", std: float | Sequence[float] | None = None
    ) -> Self:
        """Turn each pixel into `(pixel / 255 - mean) / std`.

        Args:
            mean: From 0 to 1: one for each channel, or one for all. "imagenet" is ImageNet's mean and std.
            std: Likewise.

        Returns:
            A loader whose images are float32.

        Example:
            val.resize(256).crop(224).normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25))
        """
        self._require_pixels("normalize() needs")
        if isinstance(mean, str) and mean == "imagenet" and std is None:
            return self._with_stage(NormalizeStage(_IMAGENET_MEAN, _IMAGENET_STD))
        means = arguments.numbers(mean)
        stds = arguments.numbers(std)
        channels = max(len(means), len(stds))
        if not means or not stds or not {len(means), len(stds)} <= {1, channels}:
            raise UsageError(
                'normalize() takes "imagenet", or a mean and a std, each one number or one for each '
                f"channel, not {mean!r} and {std!r}."
            )
        if not all(0 <= number <= 1 for number in means + stds) or 0 in stds:
            raise UsageError(
                f"normalize() takes a mean from 0 to 1 and a std above 0, up to 1, not {mean!r} and {std!r}. "
                "Divide those that are for pixels from 0 to 255 by 255."
            )
        return self._with_stage(
            NormalizeStage(means * (channels // len(means)), stds * (channels // len(stds)))
        )

    def cache(self, budget: int | str | None = None) -> Self:
        """Keep decoded images in memory, which the workers and ranks of a machine share.

        It changes no pixel, and crops are new in each epoch, wherever it stands in the chain.

        Args:
            budget: The most memory to take, in bytes or as in "8GB". The default is a third of the
                machine's. A pixel takes four bytes. Images that do not fit are decoded each time.

        Returns:
            A loader of the same steps, whose later epochs read and decode nothing.

        Example:
            train.cache("8GB").shuffle().random_resized_crop(224).batch(64)
        """
        if self._settings.data.gives_encoded_images:
            raise UsageError("cache() keeps pixels. Open the dataset without decode=False.")
        budget_bytes = None if budget is None else arguments.size_in_bytes("cache's budget", budget)
        if sys.platform != "linux":
            warnings.warn("cache() needs Linux, so every epoch decodes its images.", stacklevel=2)
            return self
        memory = memory_limit().size
        if budget_bytes and budget_bytes > memory:
            raise UsageError(
                f"cache's budget of {budget!r} is more than the {memory / 1e9:.1f} GB of memory that this "
                "process may use. Give less, or leave it out."
            )
        return self._with(data=self._settings.data.with_pixel_cache(budget_bytes or memory // 3))

    def _with_view_verb(self, verb: views.ViewVerb) -> Self:
        settings = self._settings
        if settings.batch_stages:
            raise UsageError(
                "resize() and crop() work on samples. Put them before the map() or normalize() of batches."
            )
        self._require_pixels("resize() and crop() need")
        loader = self._moving_pixels()
        spatial = settings.data.spatial
        if spatial and views.flips(verb):
            loader = loader._refusing(spatial.unmirrorable)

        lacks_masks = views.crops(verb) and spatial is not None and spatial.has_unasked_fields
        if not settings.sample_stages and views.can_join(settings.view_verbs, verb):
            data = settings.data.for_a_crop(gives_masks=False) if lacks_masks else settings.data
            return loader._with(data=data, view_verbs=(*settings.view_verbs, verb))
        if lacks_masks and not settings.has_map:  # A map may move the image, and not masks that it never saw.
            return loader._with_masks_lent_to(verb)
        return loader._with_stage(ViewStage(verb, settings.data.spatial))

    def _with_masks_lent_to(self, crop: views.ViewVerb) -> Self:
        """For a crop that comes after the decode. The masks go along as far as the last such crop."""
        settings = self._settings
        earlier = [
            stage._replace(drops_masks=False) if isinstance(stage, ViewStage) else stage
            for stage in settings.sample_stages
        ]
        stages = (*earlier, ViewStage(crop, settings.data.spatial, drops_masks=True))
        return self._with(data=settings.data.for_a_crop(gives_masks=True), sample_stages=stages)

    def _require_pixels(self, who_needs: str) -> None:
        if self._settings.data.gives_encoded_images and not self._settings.has_map:
            raise UsageError(f"{who_needs} pixels. Open the dataset without decode=False.")
