"""Split: divide `train` by a hash of each sample's id or group. The seed plays no part."""

import hashlib
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction

import apache_beam as beam

from shardwright.dataset.sample import Sample
from shardwright.errors import DataError, UsageError
from shardwright.job import Job
from shardwright.options import Options
from shardwright.sources.fields import field_key
from shardwright.transforms.census import Census, TakeCensus
from shardwright.transforms.chunks import Chunk, JobTransform
from shardwright.transforms.grouping import ASIDE, Regroup, bucket_count, bucket_of, by_bucket

_DIVIDED = "train"
Strata = dict[str, int]


def check_splits(census: Census, job: Job) -> int:
    """Refuse shares that the source's own splits rule out. Gives the number of buckets to stratify in."""
    present = census.splits()
    if job.options.splits and present and _DIVIDED not in present:
        raise UsageError(
            f"--splits divides 'train', and the source has only {', '.join(sorted(present))}. Drop it."
        )
    for name, _ in job.options.splits:
        if name != _DIVIDED and name in present:
            raise UsageError(
                f"--splits would add to {name!r}, which the source already has. "
                "Give the new split another name, or drop --splits."
            )
    return bucket_count(census.samples, job.workers)


def _group(sample: Sample, field: str) -> str:
    fields = {"id": sample.id, "label": sample.label, **json.loads(sample.meta or "{}")}
    value = fields.get(
        field, next((v for name, v in fields.items() if field_key(name) == field_key(field)), None)
    )
    if value is None or value == "":
        raise DataError(
            f"{sample.declared_in or sample.source} has no {field!r} for --group-by. Its fields are "
            f"{', '.join(fields)}. Give every sample one, or name another field."
        )
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _hash(sample: Sample, options: Options) -> bytes:
    unit = _group(sample, options.group_by) if options.group_by else sample.id
    return hashlib.blake2b(unit.encode(), digest_size=16, person=b"split").digest()


def _bounds(options: Options, total: int) -> list[tuple[int, str]]:
    """Each split with the end of its stretch of 0..total."""
    ends = itertools.accumulate(share for _, share in options.splits)
    return [(int(end * total + Fraction(1, 2)), name) for end, (name, _) in zip(ends, options.splits)]


def _moved(sample: Sample, position: int, bounds: list[tuple[int, str]]) -> Sample:
    split = next(name for end, name in bounds if position < end)
    return sample if split == sample.split else sample._replace(split=split)


def assign_splits(chunk: Chunk, options: Options) -> Chunk:
    bounds = _bounds(options, 1 << 64)
    return chunk.with_samples(
        _moved(sample, int.from_bytes(_hash(sample, options)[:8]), bounds)
        if sample.split == _DIVIDED
        else sample
        for sample in chunk.samples
    )


def _units(chunk: Chunk, options: Options) -> Iterator[tuple[str, int, list[Sample]]]:
    """The groups that must stay whole, in hash order, each with its class and its size."""
    groups = defaultdict(list)
    for sample in chunk.samples:
        if sample.split == _DIVIDED:
            groups[_hash(sample, options)].append(sample)
    for _, samples in sorted(groups.items()):
        labels = Counter(sorted(sample.label or "" for sample in samples))
        yield labels.most_common(1)[0][0], len({sample.id for sample in samples}), samples


def _count_strata(keyed: tuple[int, Chunk], options: Options) -> tuple[int, Strata]:
    counts: Counter[str] = Counter()
    for stratum, size, _ in _units(keyed[1], options):
        counts[stratum] += size
    return keyed[0], counts


def stratify(keyed: tuple[int, Chunk], strata: dict[int, Strata], options: Options) -> Chunk:
    """Cut each class, in hash order over all buckets, at its exact shares."""
    bucket, chunk = keyed
    totals: Counter[str] = Counter()
    before: Counter[str] = Counter()
    for other, counts in strata.items():
        totals.update(counts)
        if other < bucket:
            before.update(counts)
    bounds = {stratum: _bounds(options, totals[stratum]) for stratum in strata.get(bucket, ())}
    result = chunk.with_samples(sample for sample in chunk.samples if sample.split != _DIVIDED)
    for stratum, size, samples in _units(chunk, options):
        result.samples += [_moved(sample, before[stratum] + size // 2, bounds[stratum]) for sample in samples]
        before[stratum] += size
    return result


class AssignSplits(JobTransform):
    """Divides `train` as `splits=` says. Without that option it changes nothing."""

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        options = self.job.options
        if not options.splits:
            return chunks
        buckets = chunks | TakeCensus() | beam.Map(check_splits, self.job)
        if not options.stratify:
            checked = beam.pvalue.AsSingleton(buckets)
            return chunks | "Divide" >> beam.Map(lambda chunk, _: assign_splits(chunk, options), checked)

        def route(chunk: Chunk, count: int) -> Iterator[tuple[int, Chunk]]:
            divided = Chunk([sample for sample in chunk.samples if sample.split == _DIVIDED])
            yield from by_bucket(divided, lambda sample: bucket_of(_hash(sample, options), count))
            rest = chunk.with_samples(sample for sample in chunk.samples if sample.split != _DIVIDED)
            yield from by_bucket(rest, lambda sample: ASIDE - 1 - bucket_of(sample.sha256, count))

        grouped = chunks | Regroup(route, buckets)  # (bucket, Chunk)
        strata = grouped | beam.Map(_count_strata, options)  # (bucket, Strata)
        return grouped | beam.Map(stratify, beam.pvalue.AsDict(strata), options)
