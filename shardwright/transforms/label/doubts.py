"""Labels that a build stops at, since they are hardly what they seem. It takes all of them to tell."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from shardwright.dataset.layout import split_rank, usual_split
from shardwright.dataset.sample import Note, NoteKind
from shardwright.errors import DataError
from shardwright.features import Feature
from shardwright.features.label import Label
from shardwright.features.labels import Labels
from shardwright.features.objects import Objects
from shardwright.features.spatial.fitting import NO_AREA
from shardwright.features.target import NO_NUMBER, Target
from shardwright.job import Job
from shardwright.sources.files.names import lower_with_spaces
from shardwright.sources.request import NO_LABEL, Request, build_command, choices
from shardwright.text import plural, printable, shorten
from shardwright.transforms.label.readings import label_reading
from shardwright.transforms.shared.census import Census

_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]{0,30})([.,][0-9]+)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_CLASS_WORDS = re.compile(r"\b(labels?|class(es)?|cls|category|id|idx|index|code|group|bin|type|y|target)\b")
_QUANTITY_WORDS = re.compile(
    r"\b((bone)?age|years?|months?|days?|price|cost|count|weight|height|length|mass|bmi|score|angle|"
    r"distance|speed|temperature|area|depth|calories)\b"
)
_FEW_CLASSES = 10
_SAMPLES_IN_A_REAL_CLASS = 3
_TOO_MANY_FOR_CHANCE = 8  # Test samples that all have one of train's classes.


def check_labels(census: Census, job: Job) -> Census:
    """Refuses flags that came to nothing, and labels that seem to be no classes."""
    options = job.options
    tallied = census.tallied()
    # With no samples, or with rejects that may have had the values, the rejects say more.
    if census.num_samples > census.num_rejects:
        if options.target_field and Target not in tallied:
            raise DataError(
                f"--target-field {','.join(options.target_field)}: no sample has a number there, in SOURCE "
                f"read as {job.source.kind}. Choose another field, or leave the flag out."
            )
        if options.objects_field not in (None, NO_LABEL) and Objects not in tallied:
            raise DataError(
                f"--objects-field {options.objects_field}: no sample has that field, in SOURCE read as "
                f"{job.source.kind}. Choose another field, or leave the flag out."
            )
        if options.multi_label and not tallied.get(Labels) and not job.classes:
            raise DataError(
                f"several labels an image were asked for, and no sample has any, in SOURCE read as "
                f"{job.source.kind}. Choose their field with --label-field, or leave the flag out."
            )
    _refuse_flat_boxes(census, job)
    _refuse_constant_targets(census, job)
    fields = [note.text for note in census.notes if note.kind == NoteKind.FIELD and note.role == Label.name]
    if fields:
        _refuse_placeholders(census, min(fields), job)
    # Folders' names and lists of classes were chosen to be classes.
    if fields and job.classes is None and not options.literal_labels:
        counts: Counter[str] = Counter()
        for (feature, _), of_split in census.tallies.items():
            if feature in (Label, Labels):
                counts.update(of_split)
        if Label in tallied:
            refuse_measurements(counts, min(fields), job.request)
        if options.label_separator is None:
            refuse_joined_tags(counts, min(fields), job.request)
    return census


def unshared_class_warnings(census: Census) -> Iterator[str]:
    """One for each split that shares no label with the first."""
    splits = sorted((split for feature, split in census.tallies if feature is Label), key=split_rank)
    for split in splits[1:]:
        labels = census.tallies[Label, split]
        if labels.keys().isdisjoint(census.tallies[Label, splits[0]]):
            yield f"{split} shares no class with {splits[0]}: it has others, such as {min(labels)!r}"


def _refuse_flat_boxes(census: Census, job: Job) -> None:
    count = census.notes[Note(NoteKind.COUNTED_WARNING, NO_AREA)]
    if count and not census.tallied().get(Objects):
        advice = "Correct their numbers: each needs a width and a height above 0, inside its image."
        if job.options.objects_field:
            advice = "If their numbers mean something else, say what with --box-format."
        raise DataError(
            f"every box in {printable(job.request.path)} has no area in its image "
            f"({plural(count, 'box', 'boxes')}), so the dataset would have no objects. {advice}"
        )


def _constant_test_splits(feature: type[Feature], census: Census, job: Job) -> Iterator[tuple[str, Any, int]]:
    """Each test split whose samples all have one value, though train's vary, with that value and its size."""
    if (
        job.options.literal_labels
        or job.source.is_built
        or len(census.tallies.get((feature, "train"), ())) < 2
    ):
        return
    unlabelled = label_reading(census, job).unlabelled
    for split, size in sorted(census.split_sizes.items()):
        is_own_test = usual_split(split).startswith("test") and split not in dict(job.options.splits)
        counts = census.tallies.get((feature, split), Counter())
        if (
            is_own_test
            and (feature, split) not in unlabelled
            and list(counts.values()) == [size]
            and size > 1
        ):
            yield split, next(iter(counts)), size


def _refuse_placeholders(census: Census, field: str, job: Job) -> None:
    zero = job.classes[0] if job.classes else "0"
    for feature in (Label, Labels):
        for split, label, size in _constant_test_splits(feature, census, job):
            if label == zero or label not in census.tallies[feature, "train"] or size >= _TOO_MANY_FOR_CHANCE:
                raise _placeholder_error(
                    f"the label {shorten(label)!r} in the field {field!r}", split, size, job
                )


def _refuse_constant_targets(census: Census, job: Job) -> None:
    for split, (names, number), size in _constant_test_splits(Target, census, job):
        if len(names) == 1 and (number in (0, -1) or size >= _TOO_MANY_FOR_CHANCE):
            raise _placeholder_error(f"the target {number:g} in the field {names[0]!r}", split, size, job)


def _placeholder_error(value: str, split: str, size: int, job: Job) -> DataError:
    return DataError(
        f"all {size:,} samples of {split} have {value}, while those of train differ. That looks like a "
        f"placeholder, as in a sample submission. To build {split} with no labels, empty that field there."
        + choices({"keep them as real labels": build_command(job.request, literal_labels=True)})
    )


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
