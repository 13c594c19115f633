"""What a dataset's keypoints are called, which are joined, and which are each other's mirror image."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.errors import DataError, UsageError
from shardwright.text import printable, shorten

# A word, or a letter that stands for one: left_eye, LeftEye, eye.L, LShoulder, lwrist.
_SIDE_WORD = re.compile("left|right", re.IGNORECASE)
_SIDE_LETTER = re.compile(r"(?<![A-Za-z])[LlRr]|(?<=[a-z])[LR](?![a-z])")
_OPPOSITES = {"left": "right", "right": "left", "l": "r", "r": "l"}


def keypoint_settings(most_found: int, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Objects` that describe keypoints, from the source's settings, checked."""
    names = tuple(printable(str(name)) for name in settings.get("keypoint_names", ()))
    flip_indexes = tuple(settings.get("flip_indexes") or flip_indexes_from(names))
    count = len(names) or max(most_found, len(flip_indexes))
    if most_found > count:
        raise DataError(f"the source names {count} keypoints, and an object has {most_found}. Name them all.")
    if flip_indexes and (len(flip_indexes) != count or set(flip_indexes) != set(range(count))):
        raise DataError(
            f"the order of the keypoints after a flip is given as {shorten(str(list(flip_indexes)))}. "
            f"List each of 0 to {count - 1} once."
        )
    # A skeleton is only drawn, so a bad line in it is no reason to stop.
    skeleton = [tuple(pair) for pair in settings.get("skeleton", ())]
    sound = tuple(pair for pair in skeleton if len(pair) == 2 and set(pair) <= set(range(count)))
    return {"num_keypoints": count, "keypoint_names": names, "skeleton": sound, "flip_indexes": flip_indexes}


def flip_indexes_from(names: Sequence[str]) -> tuple[int, ...]:
    """For each keypoint, the index of the one whose name has the other side, or else its own.

    It is empty if no two names make a pair.
    """
    indexes = {name.lower(): index for index, name in enumerate(names)}
    partners = list(range(len(names)))
    for index, name in enumerate(names):
        for side in (*_SIDE_WORD.finditer(name), *_SIDE_LETTER.finditer(name)):
            other_name = name[: side.start()] + _OPPOSITES[side.group().lower()] + name[side.end() :]
            other = indexes.get(other_name.lower())
            if other is not None and partners[index] == index and partners[other] == other:
                partners[index] = other
                partners[other] = index
    return tuple(partners) if partners != sorted(partners) else ()


def flip_indexes_of_pairs(pairs: Any, names: Sequence[str], count: int) -> tuple[int, ...]:
    """The same, from a user's pairs of names or of indexes. With no pair, each keypoint keeps its place."""
    indexes: dict[Any, int] = {index: index for index in range(count)}
    indexes |= {name: index for index, name in enumerate(names)}
    try:
        index_pairs = [(indexes[one], indexes[other]) for one, other in pairs]
    except (KeyError, TypeError, ValueError):
        known = f" or of the names {shorten(str(list(names)), 200)}" if names else ""
        raise UsageError(
            f"keypoint_pairs must be a list of pairs of indexes from 0 to {count - 1}{known}, not {pairs!r}."
        ) from None
    if len({index for pair in index_pairs for index in pair}) < 2 * len(index_pairs):
        raise UsageError(f"keypoint_pairs names a keypoint twice: {pairs!r}. Name each in one pair at most.")
    partners = list(range(count))
    for one, other in index_pairs:
        partners[one] = other
        partners[other] = one
    return tuple(partners)
