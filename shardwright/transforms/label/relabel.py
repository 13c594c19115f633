"""Relabel: give single samples the labels of `--relabel`.

It comes after the steps and the splits, so it names samples as a report does, and changes nothing else.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.dataset.exclusions import Exclusion, ExclusionList
from shardwright.dataset.sample import Note, NoteKind, Sample, parent_id
from shardwright.errors import UsageError
from shardwright.features.label import Label
from shardwright.job import Job
from shardwright.text import nearest
from shardwright.transforms.scan import fixes
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.class_lists import allowed_classes, source_classes
from shardwright.transforms.split.splits import DIVIDED

_GONE = Note(NoteKind.COUNTED_WARNING, "of the earlier version's --relabel lines name no sample any more")


class RelabelCandidate(NamedTuple):
    """A sample, in any split, whose id some line has."""

    names: tuple[Exclusion, ...]  # Its own, and then that of the image of which steps made it.
    label: str | None


class RelabelPlan(NamedTuple):
    labels: dict[Exclusion, str]  # By the samples' own splits and ids.
    unmatched: list[Exclusion]  # The lines that stop the build.
    num_gone: int


def _earlier_lines(job: Job) -> dict[Exclusion, str]:
    previous = fixes.previous_version(job)
    return dict(previous.fixes.relabelled if previous else ())


def _candidates(chunk: Chunk, ids: ExclusionList) -> Iterator[RelabelCandidate]:
    for sample in chunk.samples:
        own_ids = dict.fromkeys([sample.id, (sample.parent or sample).id])
        if any(ids.naming(Exclusion("", own)) for own in own_ids):
            yield RelabelCandidate(tuple(Exclusion(sample.split, own) for own in own_ids), sample.label)


def _plan(census: Census, candidates: Sequence[RelabelCandidate], job: Job) -> RelabelPlan:
    lines, earlier_lines = dict(job.fixes.relabelled), _earlier_lines(job)
    literal = {name for candidate in candidates for name in candidate.names}
    listed, earlier_listed = ExclusionList(lines, literal), ExclusionList(earlier_lines, literal)
    labels: dict[Exclusion, str] = {}
    unused, unnamed_ids = set(lines), set[str]()
    for names, old_label in sorted(candidates, key=lambda candidate: candidate.names):
        if naming := list(filter(None, map(listed.naming, names))):
            unused.difference_update(*naming)
            labels[names[0]] = _one_label(names[0], old_label, {lines[entry] for entry in naming[0]})
        else:
            unnamed_ids.update(name.normalised().id for name in names)
            if earlier := [entry for name in names for entry in earlier_listed.naming(name)]:
                _refuse_undoing(names[0], old_label, earlier_lines[earlier[0]], job)
    _check_classes(set(labels.values()), census, job)
    lost, new = _not_excluded(unused, job), dict(job.new_fixes.relabelled)
    # An earlier line's sample may be gone. One that has only changed split must not lose its fix.
    unmatched = [entry for entry in lost if entry in new or entry.normalised().id in unnamed_ids]
    return RelabelPlan(labels, unmatched, len(lost))


def _not_excluded(entries: Collection[Exclusion], job: Job) -> list[Exclusion]:
    excluded, divided = ExclusionList(job.fixes.excluded), dict(job.options.splits)

    def is_excluded(split: str, sample_id: str) -> bool:
        splits = ["", *([DIVIDED, *divided] if split in divided else [split])]
        ids = [sample_id, parent_id(sample_id)]
        return any(excluded.naming(Exclusion(*name)) for name in itertools.product(splits, ids))

    return sorted(entry for entry in entries if not is_excluded(*entry))


def _one_label(sample: Exclusion, old_label: str | None, labels: Collection[str]) -> str:
    if old_label is None:
        raise UsageError(
            f"--relabel names {sample.id!r} in {sample.split}, which has no `label` to change. It mends no "
            "boxes, masks or tags, and labels no unlabelled split. Take that line out."
        )
    if len(labels) > 1:
        raise UsageError(
            f"--relabel spells {sample.id!r} in several ways, as {sorted(labels)}. Keep one line."
        )
    return min(labels)


def _refuse_undoing(sample: Exclusion, label: str | None, earlier_label: str, job: Job) -> None:
    previous = fixes.previous_version(job)
    if previous and label not in (earlier_label, job.fixes.classes.new_name(earlier_label)):
        fixes.refuse_dropped_fix(f"a --relabel of {sample.id!r}", previous)


def _check_classes(labels: set[str], census: Census, job: Job) -> None:
    """A slip of the keyboard must not make a class."""
    tallied, changes = census.tallied(), job.fixes.classes
    if allowed := allowed_classes(tallied, job).get(Label):
        classes = set(allowed)
    else:
        classes = {
            *tallied.get(Label, ()),
            *changes.changed_list(source_classes(tallied, job).get(Label, ())),
        }
        if job.earlier and not labels <= classes:  # A class may have no other sample left.
            classes.update(changes.changed_list(job.earlier.classes.get(Label.name, ())))
            job.report_earlier_needed()
    if unknown := sorted(labels - classes):
        raise UsageError(
            f"--relabel gives the label {unknown[0]!r}, which is no class of this dataset. The nearest is "
            f"{nearest(unknown[0], classes)!r}. Correct it, or list its samples for --exclude. "
            "To add a class, give --classes a file with all classes, the new one last."
        )


def _checked(plan: RelabelPlan, nearest_lines: Sequence[tuple[bool, str]], job: Job) -> RelabelPlan:
    if plan.unmatched and plan.unmatched[0] not in dict(job.new_fixes.relabelled):
        split, sample_id = plan.unmatched[0]
        raise UsageError(
            f"an earlier --relabel names {sample_id!r} in {split}, and only another split has that id now. "
            "Give --relabel a line for each such sample in its new split, or keep the splits as they were."
        )
    fixes.refuse_unmatched(plan.unmatched, nearest_lines, f"--relabel {job.options.relabel}")
    return plan


def _relabelled(chunk: Chunk, plan: RelabelPlan) -> Chunk:
    def with_new_label(sample: Sample) -> Sample:
        label = plan.labels.get(Exclusion(sample.split, sample.id))
        return sample if label is None else sample._replace(label=label)

    return chunk.with_samples(map(with_new_label, chunk.samples))


class RelabelChunks(JobTransform):
    """Refuses a line that names no sample or no class, and the lack of one that the previous version has."""

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        job = self.job
        named = [*dict(job.fixes.relabelled), *_earlier_lines(job)]
        if not named:
            return chunks
        ids = ExclusionList(Exclusion("", sample.id) for sample in named)
        plan = chunks | TakeCensus() | beam.Map(_plan, AsList(chunks | beam.FlatMap(_candidates, ids)), job)
        unmatched = plan | "Unmatched" >> beam.Map(lambda plan: plan.unmatched)
        nearest_lines = chunks | beam.FlatMap(fixes.nearest_lines, AsSingleton(unmatched), job)
        plan |= beam.Map(_checked, AsList(nearest_lines), job)
        notes = plan | "Gone" >> beam.Map(lambda plan: Chunk(notes=+Counter({_GONE: plan.num_gone})))
        return (chunks | beam.Map(_relabelled, AsSingleton(plan)), notes) | beam.Flatten()
