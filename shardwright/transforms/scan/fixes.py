"""Fix: leave out the samples of `--exclude`, and apply `--rename` and `--only-classes`."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.dataset.exclusions import Exclusion, ExclusionList
from shardwright.dataset.sample import Note, NoteKind, Sample, parent_id
from shardwright.errors import UsageError
from shardwright.features import Feature
from shardwright.features.base import FeatureWithClasses
from shardwright.features.class_changes import ClassChanges
from shardwright.features.spatial.base import PictureFeature
from shardwright.job import Job
from shardwright.recipe.earlier import EarlierVersion
from shardwright.text import nearest, plural
from shardwright.transforms.label.readings import LabelReading, label_reading, with_labels_read
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.class_lists import source_classes
from shardwright.transforms.split.splits import DIVIDED

_NAMED = 10
_MASK_VALUE = re.compile(r"[0-9]+|#[0-9A-F]{6}")
_BY_EXCLUDE = Note(NoteKind.LEFT_OUT, "--exclude")
_BY_ONLY_CLASSES = Note(NoteKind.LEFT_OUT, "--only-classes")

ClassSets = dict[type[Feature], set[str]]


class FixPlan(NamedTuple):
    changes: dict[type[Feature], ClassChanges]
    excluded: ExclusionList
    reading: LabelReading


class Matches(NamedTuple):
    """The exclusions that name some sample."""

    exact: set[Exclusion]
    loose: set[Exclusion]  # With another Unicode form, or other slashes.


def previous_version(job: Job) -> EarlierVersion | None:
    return job.earlier if job.earlier and job.earlier.is_previous else None


def has_fixes_to_check(job: Job) -> bool:
    previous = previous_version(job)
    return bool(job.fixes or (previous and previous.fixes))


def _of_stage(excluded: Iterable[Exclusion], job: Job, after_steps: bool) -> set[Exclusion]:
    """An id such as `a.jpg#2` is there only once the steps have run."""
    has_steps = bool(job.options.steps) or job.is_own_pipeline  # Its scan cannot know of a `MapImages`.
    return {entry for entry in excluded if (has_steps and parent_id(entry.id) != entry.id) == after_steps}


def has_items_to_exclude(job: Job) -> bool:
    previous = previous_version(job)
    return bool(_of_stage([*job.fixes.excluded, *(previous.fixes.excluded if previous else ())], job, True))


def refuse_dropped_fix(what: str, previous: EarlierVersion) -> NoReturn:
    raise UsageError(
        f"{previous.folder} was built with {what}, and this version would undo that. "
        f"To keep its fixes, give --like {shlex.quote(previous.folder)}\n{previous.way_out}"
    )


# Classes.


def _class_changes(census: Census, job: Job) -> dict[type[Feature], ClassChanges]:
    classes = _classes_by_feature(census, job)
    if census.num_samples:
        # A built dataset also lists the classes that its fixes have emptied.
        in_use = census.tallied() if job.source.is_built else classes
        _check_class_changes(classes, in_use, job)
    by_feature = {feature: job.fixes.classes.for_classes(names) for feature, names in classes.items()}
    return {feature: own for feature, own in by_feature.items() if own}


def check_fixes_of_mask_values(census: Census, job: Job) -> None:
    """For the final census: with no list of classes, only the decoded masks tell which values they have."""
    with_classes = [feature for feature in census.tallied() if feature.has_classes]
    if len(with_classes) != 1 or source_classes(with_classes, job) or not has_fixes_to_check(job):
        return
    [feature] = with_classes
    if issubclass(feature, PictureFeature) and not job.options.dry_run:
        values: ClassSets = {
            feature: set(feature.for_dataset((), None, census.traits_of(feature), {}).class_names())
        }
        _check_class_changes(values, values, job)


def _check_class_changes(classes: ClassSets, in_use: ClassSets, job: Job) -> None:
    changes, asked = job.fixes.classes, job.new_fixes.classes
    known = {name for names in classes.values() for name in names}
    _refuse_unknown_classes("--rename", dict(asked.renames), known)
    new_names = set(filter(None, map(changes.new_name, known)))
    # Some of an inherited list may be gone, but not all.
    _refuse_unknown_classes("--only-classes", asked.kept if new_names else changes.kept, known | new_names)
    if previous := previous_version(job):
        for feature in sorted(classes, key=lambda feature: feature.name):
            _refuse_dropped_changes(in_use[feature], previous, job)


def _refuse_unknown_classes(flag: str, names: Iterable[str], known: set[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        advice = "The source has no classes: leave the flag out."
        if known:
            advice = (
                f"The nearest to {unknown[0]!r} is {nearest(unknown[0], known)!r}. "
                f"Choose from {_some(sorted(known))}."
            )
        count = plural(len(unknown), "class", "classes")
        raise UsageError(f"{flag} names {count} that the source lacks: {_some(unknown)}. {advice}")


def _refuse_dropped_changes(names: Collection[str], previous: EarlierVersion, job: Job) -> None:
    before, now = previous.fixes.classes.for_classes(names), job.fixes.classes
    renamed = dict(now.renames)
    made = {new for _, new in before.renames} if job.source.is_built else set()
    for old, new in before.renames:
        if old in names and old != new and old not in renamed and old not in made and now.new_name(old):
            refuse_dropped_fix(f"--rename {shlex.quote(f'{old}={new}')}", previous)
    if not now.kept and any(before.new_name(name) is None for name in names if name not in made):
        refuse_dropped_fix(f"--only-classes {shlex.quote(','.join(before.kept))}", previous)


def _classes_by_feature(census: Census, job: Job) -> ClassSets:
    """The classes before any change, with those that the source lists and no sample has."""
    classes = {feature: names for feature, names in census.tallied().items() if feature.has_classes}
    for feature, listed in source_classes(classes, job).items():
        classes[feature].update(listed)
    changes = job.fixes.classes
    for feature, names in classes.items():
        if issubclass(feature, FeatureWithClasses):
            names.update(feature.listed_classes(census.traits_of(feature)))
        if issubclass(feature, PictureFeature) and not names:
            # With no list, a mask's classes are its values, which are not known until it is decoded.
            names.update(filter(_MASK_VALUE.fullmatch, [*dict(changes.renames), *changes.kept]))
    return classes


def _with_classes_changed(sample: Sample, plan: FixPlan) -> Sample | None:
    changed: dict[type[Feature], Any] = {
        feature: feature.with_classes_changed(value, plan.changes[feature])
        for feature, value in sample.features().items()
        if feature in plan.changes and issubclass(feature, FeatureWithClasses)
    }
    return None if any(value is None for value in changed.values()) else sample.with_values(changed)


def _relabelled_into_kept_class(sample: Sample, plan: FixPlan, job: Job) -> Sample | None:
    """`--relabel` comes last, so this keeps a sample that `--only-classes` takes for one of its old class."""
    changes = job.fixes.classes
    for name in _names_of(sample, job):
        label = job.fixes.labels_by_sample.get(name.normalised())
        if label and label in (*changes.kept, *map(changes.new_name, changes.kept)):
            changed = _with_classes_changed(sample._replace(label=None), plan)
            return changed and changed._replace(label=label)
    return None


# Exclusions.


def _names_of(sample: Sample, job: Job) -> list[Exclusion]:
    """The lines that would name it. They give its split in the built dataset, which --splits may make."""
    splits = ["", sample.split]
    if sample.split == DIVIDED:
        splits += dict(job.options.splits)
    return [Exclusion(split, sample.id) for split in splits]


def _names_in(chunk: Chunk, job: Job) -> Iterator[Exclusion]:
    for sample in chunk.samples:
        yield from _names_of(sample, job)
    # A sample that is bad already has no id yet, but its file's name is the same for most sources.
    for reject in chunk.rejects:
        yield Exclusion("", reject.source)


def _matches(chunk: Chunk, listed: ExclusionList, job: Job) -> Matches:
    matches = Matches(set(), set())
    for name in _names_in(chunk, job) if listed else ():
        for entry in listed.naming(name):
            (matches.exact if entry == name else matches.loose).add(entry)
    return matches


def _all_matches(parts: Iterable[Matches]) -> Matches:
    whole = Matches(set(), set())
    for exact, loose in parts:
        whole.exact.update(exact)
        whole.loose.update(loose)
    return whole


def _unmatched(matches: Matches, asked: set[Exclusion]) -> list[Exclusion]:
    return sorted(asked - matches.exact - matches.loose)


def nearest_lines(chunk: Chunk, unmatched: Sequence[Exclusion], job: Job) -> Iterator[tuple[bool, str]]:
    """For the first unmatched entry, a chunk's nearest line, and whether the entry is that sample's file."""
    if not unmatched or not chunk.samples:
        return
    wanted = unmatched[0]
    by_file = [sample for sample in chunk.samples if sample.source == wanted.id]
    samples = by_file or chunk.samples
    sample_id = nearest(wanted.id, {sample.id for sample in samples})
    split = min(sample.split for sample in samples if sample.id == sample_id)
    yield bool(by_file), Exclusion(split if wanted.split or by_file else "", sample_id).line()


def refuse_unmatched(unmatched: Sequence[Exclusion], lines: Sequence[tuple[bool, str]], given: str) -> None:
    if not unmatched or not lines:  # With no samples at all, a later check says more.
        return
    first = unmatched[0].line()
    candidates = [line for is_its_file, line in lines if is_its_file] or [line for _, line in lines]
    best = Exclusion.parse(nearest(first, candidates))
    raise UsageError(
        f"{given} names {plural(len(unmatched), 'id')} that no sample has: "
        f"{_some(entry.line() for entry in unmatched)}. The nearest to {first!r} is {best.id!r}"
        f"{f', in {best.split}' if best.split else ''}. Correct those lines, or take them out."
    )


# Both.


def plan_exclusions(
    matches: Matches, lines: Sequence[tuple[bool, str]], listed: set[Exclusion], job: Job
) -> FixPlan:
    """Refuses one that matches nothing."""
    unmatched = _unmatched(matches, listed & job.new_fixes.excluded)
    refuse_unmatched(unmatched, lines, f"--exclude {job.options.exclude}")
    return FixPlan({}, ExclusionList(listed, literal=matches.exact), LabelReading())


def with_class_fixes(census: Census, plan: FixPlan, job: Job) -> FixPlan:
    """Refuses a fix that matches nothing, and the lack of one that the previous version has."""
    return plan._replace(changes=_class_changes(census, job), reading=label_reading(census, job))


def apply_fixes(chunk: Chunk, plan: FixPlan, dropped: ExclusionList, job: Job) -> Chunk:
    """`dropped` has the previous version's exclusions that this one lacks."""
    result, previous = chunk.without_samples(), previous_version(job)
    result.rejects = [
        reject for reject in chunk.rejects if not plan.excluded.naming(Exclusion("", reject.source))
    ]
    result.notes += Counter({_BY_EXCLUDE: len(chunk.rejects) - len(result.rejects)})
    for sample in chunk.samples:
        if plan.excluded and any(map(plan.excluded.naming, _names_of(sample, job))):
            result.notes[_BY_EXCLUDE] += 1
        elif changed := _with_classes_changed(with_labels_read(sample, plan.reading), plan):
            if previous and dropped and any(map(dropped.naming, _names_of(sample, job))):
                refuse_dropped_fix(f"an --exclude of {sample.id!r}", previous)
            result.samples.append(changed)
        elif kept := _relabelled_into_kept_class(with_labels_read(sample, plan.reading), plan, job):
            result.samples.append(kept)
        else:
            result.notes[_BY_ONLY_CLASSES] += 1
    return result


def _some(names: Iterable[str]) -> str:
    quoted = list(map(repr, names))
    rest = f" and {len(quoted) - _NAMED:,} more" if len(quoted) > _NAMED else ""
    return ", ".join(quoted[:_NAMED]) + rest


class ApplyFixes(JobTransform):
    """Comes before any image is read, so a sample that is left out is never decoded, and is no error."""

    _after_steps = False

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        job, previous = self.job, previous_version(self.job)
        listed = _of_stage(job.fixes.excluded, job, self._after_steps)
        undone = previous.fixes.excluded - job.fixes.excluded if previous else ()
        dropped = ExclusionList(_of_stage(undone, job, self._after_steps))
        matches = chunks | beam.Map(_matches, ExclusionList(listed), job) | beam.CombineGlobally(_all_matches)
        unmatched = matches | beam.Map(_unmatched, listed & job.new_fixes.excluded)
        lines = chunks | beam.FlatMap(nearest_lines, AsSingleton(unmatched), job)
        plan = matches | beam.Map(plan_exclusions, AsList(lines), listed, job)
        if not self._after_steps:
            plan = chunks | TakeCensus() | beam.Map(with_class_fixes, AsSingleton(plan), job)
        return chunks | beam.Map(apply_fixes, AsSingleton(plan), dropped, job)


class ExcludeItems(ApplyFixes):
    """Leaves out those of the steps' items that `--exclude` names."""

    _after_steps = True
