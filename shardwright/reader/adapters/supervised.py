"""`as_supervised`: a step as the image, and what there is to predict of it."""

from collections.abc import Mapping
from typing import Any

from shardwright.errors import UsageError
from shardwright.reader.settings import LoaderSettings


def target_name(settings: LoaderSettings, as_supervised: bool | str, fields: Any) -> str:
    """Which of a step's fields goes with its image."""
    if isinstance(as_supervised, str):
        candidates = [as_supervised]
    else:
        candidates = [settings.data.supervised_field, "label"]  # A map may have made a label of the first.
    if isinstance(fields, Mapping) and "image" in fields:
        for name in candidates:
            if name in fields:
                return name
    if reason := settings.data.lacking.get(candidates[0]):
        raise UsageError(f"{reason}, so there is no target. Leave as_supervised out, or open another split.")
    raise UsageError(
        f'as_supervised needs the fields "image" and "{candidates[0]}". '
        "Leave it out, or map to a tuple yourself."
    )
