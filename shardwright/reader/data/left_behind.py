"""The fields that cannot follow a verb. Each has a message, by the name of its column."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.errors import UsageError
from shardwright.features import Column
from shardwright.images import extensions

_PICTURES = extensions.IMAGES | {"exr", "hdr", "pfm", "flo"}  # With those of depth and optical flow.


def companion_images(columns: Sequence[Column]) -> dict[str, str]:
    return {
        column.name: (
            f"the companion image {column.name!r} is given as its stored bytes, so it would stay as it is "
            "while the image is resized, cropped, flipped or transformed. Leave it out of fields=, or "
            "move both in a map() of your own. If it need not follow, rename it in a map() first. "
            "To have it follow, build with --pair."
        )
        for column in columns
        if column.extension.rpartition(".")[2] in _PICTURES
    }


def refuse_columns(messages: Mapping[str, str], sample: Any) -> Any:
    """Raises the message of the first of these columns that the sample has."""
    for name, message in messages.items() if isinstance(sample, Mapping) else ():
        group, _, member = name.rpartition("/")
        if member in (sample.get(group, ()) if group else sample):
            raise UsageError(message)
    return sample
