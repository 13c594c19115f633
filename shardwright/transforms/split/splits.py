"""Split: divide `train` by a hash of each sample's id or group. The seed plays no part.

Samples that are tied go together, and those of the earlier version stay where they were.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.dataset.sample import Note, NoteKind, Sample
from shardwright.errors import DataError, UsageError
from shardwright.features import Feature
from shardwright.job import Job
from shardwright.recipe.options import Options
from shardwright.sources.fields.roles import field_key
from shardwright.sources.files import names
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.grouping import NO_SAMPLES, Regroup, bucket_count, bucket_of
from shardwright.transforms.split import strata
from shardwright.transforms.split.earlier_splits import EarlierSplits
from shardwright.transforms.split.strata import BucketCounts, SampleGroup, StrataPlan
from shardwright.transforms.split.ties import (
    FREE,
    HASH_BYTES,
    HashTable,
    Links,
    Placement,
    Ties,
    as_array,
    hash_of,
    in_buckets,
    links_in,
    ties_of,
)

DIVIDED = "train"
_TIES_PER_BUCKET = 250_000
_MOVED = Note(
    NoteKind.COUNTED_WARNING,
    "of the earlier version's samples or groups changed split, to join their copies",
)


class SplitPlan(NamedTuple):
    buckets: int
    feature: type[Feature] | None  # The one that --stratify goes by.
    counts: Counter[Any]  # Its tally.
    ties: Ties
    salt: str  # Empty, unless the hash may have chosen the samples that are to be divided.


def _keeps_splits(job: Job) -> bool:
    return job.earlier is not None and job.earlier.keeps_splits


def check_splits(census: Census, job: Job) -> Census:
    """Refuse shares that the source's own splits rule out."""
    present = census.split_sizes
    way_out = "Give --resplit to pool the source's splits, give the new split another name, or drop --splits."
    if job.options.resplit:
        way_out = "It has no annotations, so --resplit leaves it alone. Give the new split another name."
    if job.earlier and job.earlier.is_previous:
        way_out = f"{job.earlier.folder} was built with that --splits. {job.earlier.way_out}"
    elif DIVIDED not in present:
        way_out = "Drop it."
    if job.options.splits and present and DIVIDED not in present:
        raise UsageError(
            f"--splits divides 'train', and the source has only {', '.join(sorted(present))}. {way_out}"
        )
    if _keeps_splits(job) and job.source.is_built:
        return census  # Its samples stay in the splits that they have.
    for name, _ in job.options.splits:
        if name != DIVIDED and name in present:
            raise UsageError(f"--splits would add to {name!r}, which the source already has. {way_out}")
    return census


def _group_name(sample: Sample, options: Options) -> str:
    if options.group_by:
        return _field_of(sample, options.group_by)
    # The source of a sample in a container is that file and a place in it. Its id has the image's own name.
    path = sample.source if names.is_image(sample.source) else (sample.parent or sample).id
    found = re.search(options.group_pattern or "", path)
    if not found or not found[1]:
        raise DataError(
            f"--group-pattern finds no group in {path}. Give a pattern that every image's path has. "
            "To make each other image a group of its own, end it as in '(video[0-9]+|[^/]+$)'."
        )
    return found[1]


def _field_of(sample: Sample, field: str) -> str:
    fields = {"id": (sample.parent or sample).id, "label": sample.label, **json.loads(sample.meta or "{}")}
    if field in fields:
        value = fields[field]
    else:
        value = next((fields[name] for name in fields if field_key(name) == field_key(field)), None)
    if value is None or value == "":
        raise DataError(
            f"{sample.declared_in or sample.source} has no {field!r} for --group-by. Its fields are "
            f"{', '.join(fields)}. Give every sample one, or name another field."
        )
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)


def ungrouped_samples(chunk: Chunk, options: Options) -> Iterator[tuple[str, int]]:
    """If any samples that are to be divided lack the field: the error for the first, and how many do."""
    errors = []
    for sample in chunk.samples:
        if sample.split == DIVIDED:
            try:
                _group_name(sample, options)
            except DataError as error:
                errors.append(str(error))
    if errors:
        yield min(errors), len(errors)


def _takes_part(sample: Sample, options: Options) -> bool:
    """A built dataset's samples may be in the new splits already. They count as placed there."""
    return sample.split == DIVIDED or any(sample.split == split for split, _ in options.splits)


def _partition(chunk: Chunk, options: Options) -> tuple[list[Sample], Chunk]:
    """The samples that take part, and the rest of the chunk."""
    rest = chunk.with_samples(sample for sample in chunk.samples if not _takes_part(sample, options))
    return [sample for sample in chunk.samples if _takes_part(sample, options)], rest


def _key_of(sample: Sample, options: Options) -> bytes:
    return hash_of(_group_name(sample, options)) if options.has_groups else _own_key(sample)


def _own_key(sample: Sample) -> bytes:
    """All that steps made of one sample has that sample's."""
    own_id = (sample.parent or sample).id
    # An id is unique only in its split.
    return hash_of(own_id if sample.split == DIVIDED else f"{sample.split}\t{own_id}")


# Finding what goes together.


def _ties_by_bucket(chunk: Chunk, census: Census, options: Options) -> Iterator[tuple[int, bytes]]:
    rows = []
    for sample in chunk.samples:
        if not sample.sha256 and not options.dry_run:
            raise UsageError(
                "AssignSplits keeps equal images in one split, so it needs their hashes. "
                "Put it after PrepareImages."
            )
        takes_part = _takes_part(sample, options)
        key = _key_of(sample, options) if takes_part else bytes(HASH_BYTES)
        # Parts go by their whole image, or one blank tile in each would tie all images together.
        content = (sample.parent and sample.parent.pixels_hash) or sample.sha256
        ties = ties_of((sample.parent or sample).id, sample.source, content)
        if sample.parent and sample.parent.file_hash:
            ties.append(sample.parent.file_hash[:HASH_BYTES])
        if sample.parent and options.has_groups and takes_part:  # A step may have given them several groups.
            ties.append(_own_key(sample))
        rows += [(tie, key, takes_part) for tie in ties]
    return in_buckets(rows, 1 + census.num_samples // _TIES_PER_BUCKET)


def _earlier_splits(chunk: Chunk, earlier: EarlierSplits, options: Options) -> HashTable:
    """By key, for the samples that the earlier version has."""
    samples, _ = _partition(chunk, options)
    split_names = list(dict(options.splits))
    found = set()
    for sample, number in zip(samples, earlier.numbers_of(samples)):
        if sample.split != DIVIDED:
            found.add((_key_of(sample, options), split_names.index(sample.split)))
        elif number != FREE:
            found.add((_key_of(sample, options), number))
    numbers = np.array([number for _, number in found], earlier.number_type)
    return HashTable.of(as_array(key for key, _ in found), numbers)


def _plan_splits(
    census: Census, job: Job, links: Sequence[Links], earlier_splits: Sequence[HashTable] = ()
) -> SplitPlan:
    supervised = [feature for feature, split in census.tallies if split == DIVIDED and feature.supervised]
    feature = min(supervised, key=lambda feature: (feature.rank, feature.name), default=None)
    counts = census.tallies[feature, DIVIDED] if feature else Counter()
    buckets = bucket_count(census.num_samples, job.workers)
    # A built dataset's `train` may be those with the lowest hashes. By the same hash, few would leave it.
    was_divided = job.source.is_built and len(census.split_sizes) > 1
    salt = " ".join(sorted(census.split_sizes)) if was_divided else ""
    return SplitPlan(buckets, feature, counts, Ties.resolve(links, earlier_splits), salt)


def _placements(samples: Sequence[Sample], plan: SplitPlan, options: Options) -> list[Placement]:
    return plan.ties.place(as_array(_key_of(sample, options) for sample in samples))


def _fixed_split(placement: Placement, options: Options, afresh: bool) -> str | None:
    """None for a sample that is free. With `afresh`, the earlier version plays no part."""
    if placement.earlier_split != FREE and not afresh:
        split, _ = options.splits[placement.earlier_split]
        return split
    # The source has this leak already. In a new split, the sample would make a second.
    if placement.is_tied_outside and DIVIDED in dict(options.splits):
        return DIVIDED
    return None


def _in_split(sample: Sample, split: str) -> Sample:
    return sample if split == sample.split else sample._replace(split=split)


# Dividing by hash.


def divide(chunk: Chunk, plan: SplitPlan, options: Options, afresh: bool = False) -> Chunk:
    split_shares = dict(options.splits)
    counts = strata.rounded_counts(split_shares, 256**HASH_BYTES)
    samples, result = _partition(chunk, options)
    for sample, placement in zip(samples, _placements(samples, plan, options)):
        split = _fixed_split(placement, options, afresh)
        if split is None:
            place = hash_of(f"{placement.leader.hex()} {plan.salt}") if plan.salt else placement.leader
            split = strata.split_at(int.from_bytes(place), counts, split_shares)
        result.samples.append(_in_split(sample, split))
    return result


def _differs_afresh(chunk: Chunk, plan: SplitPlan, options: Options) -> bool:
    return divide(chunk, plan, options).samples != divide(chunk, plan, options, afresh=True).samples


# Dividing by strata.


def _by_leader(chunk: Chunk, plan: SplitPlan, options: Options) -> Iterator[tuple[int, Chunk]]:
    samples, rest = _partition(chunk, options)
    buckets: defaultdict[int, Chunk] = defaultdict(Chunk)
    for sample, placement in zip(samples, _placements(samples, plan, options)):
        buckets[bucket_of(placement.leader, plan.buckets)].samples.append(sample)
    for sample in rest.samples:  # They only pass through, in any bucket.
        buckets[bucket_of(sample.sha256, plan.buckets)].samples.append(sample)
    yield from buckets.items()
    yield NO_SAMPLES, rest.without_samples()


def _groups(
    samples: Sequence[Sample], plan: SplitPlan, options: Options, afresh: bool
) -> Iterator[tuple[SampleGroup, list[Sample]]]:
    """In the order of their hashes, each with its samples."""
    stratum_of_value = (plan.feature or Feature).stratifier(plan.counts)

    def stratum(sample: Sample) -> str:
        value = sample.features().get(plan.feature) if plan.feature else None
        return "" if value is None else stratum_of_value(value)

    by_placement = defaultdict(list)
    for sample, placement in zip(samples, _placements(samples, plan, options)):
        by_placement[placement].append(sample)
    for placement in sorted(by_placement):
        members = by_placement[placement]
        counts = Counter(sorted(map(stratum, members)))  # Sorted, for the sake of a draw.
        [(commonest, _)] = counts.most_common(1)
        size = len({sample.id for sample in members})
        yield SampleGroup(commonest, size, _fixed_split(placement, options, afresh)), members


def _count_strata(keyed: tuple[int, Chunk], plan: SplitPlan, options: Options, afresh: bool) -> BucketCounts:
    bucket, chunk = keyed
    samples, _ = _partition(chunk, options)
    return strata.count_strata(bucket, (group for group, _ in _groups(samples, plan, options, afresh)))


def stratify(
    keyed: tuple[int, Chunk], plan: SplitPlan, cuts: StrataPlan, options: Options, afresh: bool = False
) -> Chunk:
    bucket, chunk = keyed
    samples, result = _partition(chunk, options)
    groups = list(_groups(samples, plan, options, afresh))
    splits = strata.cut_strata(bucket, (group for group, _ in groups), cuts, dict(options.splits))
    for (_, members), split in zip(groups, splits):
        result.samples += [_in_split(sample, split) for sample in members]
    return result


def _strata_differ_afresh(
    keyed: tuple[int, Chunk], plan: SplitPlan, cuts: StrataPlan, fresh_cuts: StrataPlan, options: Options
) -> bool:
    afresh = stratify(keyed, plan, fresh_cuts, options, afresh=True)
    return stratify(keyed, plan, cuts, options).samples != afresh.samples


def _account_for_earlier(differs_afresh: bool, plan: SplitPlan, job: Job) -> Chunk:
    if differs_afresh:
        job.report_earlier_needed()
    return Chunk(notes=+Counter({_MOVED: plan.ties.num_moved}))


class SplitChunks(JobTransform):
    """Divides `train` as `splits=` says, with equal images in one split. Else it changes nothing."""

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        job, options = self.job, self.job.options
        if not options.splits:
            return chunks
        plan = self._plan(chunks)
        plan_input = AsSingleton(plan)
        if options.stratify:
            grouped = chunks | Regroup(lambda chunk, plan: _by_leader(chunk, plan, options), plan)
            cuts = self._cuts(grouped, plan, afresh=False)
            divided = grouped | beam.Map(stratify, plan_input, cuts, options)
        else:
            divided = chunks | beam.Map(divide, plan_input, options)
        if not _keeps_splits(job):
            return divided

        # The recipe names the earlier version only if the splits would be others without it.
        if options.stratify:
            fresh_cuts = self._cuts(grouped, plan, afresh=True)
            differs = grouped | beam.Map(_strata_differ_afresh, plan_input, cuts, fresh_cuts, options)
        else:
            differs = chunks | beam.Map(_differs_afresh, plan_input, options)
        notes = differs | beam.CombineGlobally(any) | beam.Map(_account_for_earlier, plan_input, job)
        return (divided, notes) | beam.Flatten()

    def _plan(self, chunks: beam.PCollection) -> beam.PCollection:
        job, options = self.job, self.job.options
        census = chunks | TakeCensus() | beam.Map(check_splits, job)
        ties = chunks | beam.FlatMap(_ties_by_bucket, AsSingleton(census), options)
        side_inputs = [AsList(ties | beam.GroupByKey() | beam.Values() | beam.Map(links_in))]
        if job.earlier and job.earlier.keeps_splits:
            folder, split_names = job.earlier.folder, list(dict(options.splits))
            earlier = census | "ReadEarlier" >> beam.Map(lambda _: EarlierSplits(folder, split_names))
            side_inputs.append(AsList(chunks | beam.Map(_earlier_splits, AsSingleton(earlier), options)))
        return census | beam.Map(_plan_splits, job, *side_inputs)

    def _cuts(self, grouped: beam.PCollection, plan: beam.PCollection, afresh: bool) -> AsSingleton:
        options, name = self.job.options, "FreshStrata" if afresh else "Strata"
        split_shares = dict(options.splits)
        counts = grouped | f"Count{name}" >> beam.Map(_count_strata, AsSingleton(plan), options, afresh)
        cut = beam.Map(lambda _, buckets: strata.plan_strata(buckets, split_shares), AsList(counts))
        return AsSingleton(plan | f"Plan{name}" >> cut)
