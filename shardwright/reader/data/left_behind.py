"""The fields that cannot follow a verb. Each check takes a sample, and raises if it has such a field."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.errors import UsageError
from shardwright.features import Column
from shardwright.images import extensions

_PICTURES = extensions.IMAGES | {"exr", "hdr", "pfm", "flo"}  # With those of depth and optical flow.


def companion_images(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns if column.extension.rpartition(".")[2] in _PICTURES]


def refuse_companion_images(names: Sequence[str], sample: Any) -> Any:
    if isinstance(sample, Mapping) and (found := [name for name in names if name in sample]):
        raise UsageError(
            f"the companion image {found[0]!r} is given as its stored bytes, so it would stay as it is "
            "while the image is resized, cropped, flipped or transformed. Leave it out of fields=, or "
            "move both in a map() of your own. If it need not follow, rename it in a map() first."
        )
    return sample


def refuse_unpaired_keypoints(sample: Any) -> Any:
    if isinstance(sample, Mapping) and "keypoints" in sample.get("objects", ()):
        raise UsageError(
            "a flip must exchange left and right keypoints, and this dataset does not say which they are. "
            "Give their names or indexes to sw.open, as in keypoint_pairs=[(1, 2), (3, 4)], or "
            "keypoint_pairs=[] if they need no exchange. Or do not flip: crops take flip=False."
        )
    return sample
