"""Labels that are hardly classes: measurements, or several tags in one text. It takes all of them to tell."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from shardwright.errors import DataError
from shardwright.features.target import NO_NUMBER
from shardwright.sources.files.names import lower_with_spaces
from shardwright.sources.request import Request, build_command, choices
from shardwright.text import shorten

_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]{0,30})([.,][0-9]+)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_CLASS_WORDS = re.compile(r"\b(labels?|class(es)?|cls|category|id|idx|index|code|group|bin|type|y|target)\b")
_QUANTITY_WORDS = re.compile(
    r"\b((bone)?age|years?|months?|days?|price|cost|count|weight|height|length|mass|bmi|score|angle|"
    r"distance|speed|temperature|area|depth|calories)\b"
)
_FEW_CLASSES = 10
_SAMPLES_IN_A_REAL_CLASS = 3


def refuse_measurements(counts: Mapping[str, int], field: str, request: Request) -> None:
    """`counts` has the number of samples with each label, and `field` is where the labels were read."""
    texts = [label for label in counts if label.lower() not in NO_NUMBER]
    if len(texts) < 2 or not all(map(_NUMBER.fullmatch, texts)):
        return
    numbers = sorted({float(text.replace(",", ".")) for text in texts})
    are_rare = sum(counts.values()) < _SAMPLES_IN_A_REAL_CLASS * len(numbers)
    if all(number.is_integer() for number in numbers):
        is_doubtful = _are_whole_measurements(numbers, field, are_rare)
    else:
        are_grades = len(numbers) <= _FEW_CLASSES and all(round(number, 1) == number for number in numbers)
        is_doubtful = are_rare or not are_grades
    if is_doubtful:
        targets = (field.removeprefix("."), *request.target_field)  # A tar's `.cls` goes by `cls`.
        as_target = build_command(request, label_field=None, target_field=targets)
        raise DataError(
            f"the field {field!r} holds {len(numbers):,} different numbers, from {numbers[0]:g} to "
            f"{numbers[-1]:g}. As classes, they would be stored as their ranks."
            + _ways_out("predict the numbers", as_target, request)
        )


def _are_whole_measurements(numbers: list[float], field: str, are_rare: bool) -> bool:
    words = re.sub(r"[\W_]+", " ", lower_with_spaces(field))
    if _CLASS_WORDS.search(words):
        return False
    are_many = len(numbers) > _FEW_CLASSES
    are_indexes = numbers[0] in (0, 1) and numbers[-1] - numbers[0] < len(numbers)
    if _QUANTITY_WORDS.search(words):
        return are_many or not are_indexes
    return are_many and are_rare and not are_indexes


def refuse_joined_tags(labels: Collection[str], field: str, request: Request) -> None:
    for separator in ("|", ";", ",", " "):
        joined = sorted(label for label in labels if separator in label)
        if not joined:
            continue
        tag_lists = [[tag.strip() for tag in label.split(separator) if tag.strip()] for label in labels]
        # Unlike the others, a bar is in no ordinary name.
        if separator == "|" or _are_combinations(tag_lists):
            num_tags = len({tag for tags in tag_lists for tag in tags})
            as_tags = build_command(request, label_separator=separator)
            raise DataError(
                f"the field {field!r} holds {len(labels):,} different labels, such as "
                f"{shorten(joined[0])!r}, that are made of {num_tags:,} tags."
                + _ways_out("give each image several labels", as_tags, request)
            )


def _are_combinations(tag_lists: list[list[str]]) -> bool:
    """Tags recur in many labels, and in any place. Words of names, as in "red car", keep their place."""
    uses = Counter(tag for tags in tag_lists for tag in set(tags))
    recurring = sum(count > 1 for count in uses.values())
    if len(tag_lists) < 0.75 * len(uses) or recurring < 0.6 * len(uses):
        return False
    alone = {tags[0] for tags in tag_lists if len(tags) == 1}
    leading = {tags[0] for tags in tag_lists if len(tags) > 1}
    following = {tag for tags in tag_lists for tag in tags[1:]}
    return alone >= leading | following or len(leading & following) >= 0.15 * len(uses)


def _ways_out(purpose: str, command: str, request: Request) -> str:
    insisting = build_command(request, literal_labels=True)
    return choices({purpose: command, "keep each label as a class": insisting})
