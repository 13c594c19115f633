"""Order: each split is sorted by a hash of (seed, id). That also brings equal ids together."""

import hashlib
import itertools
from collections.abc import Iterator

import apache_beam as beam

from shardwright.dataset.sample import Note, NoteKind, Sample
from shardwright.errors import DataError
from shardwright.job import Job
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.grouping import Regroup, bucket_count, bucket_of, by_bucket

_REPEATED = Note(
    NoteKind.COUNTED_WARNING,
    "samples are listed again with the same id, image and fields, and are stored once",
)


def order_key(sample: Sample, seed: int) -> bytes:
    return hashlib.sha256(f"{seed}:{sample.id}".encode()).digest()


def put_in_order(chunk: Chunk, seed: int) -> Chunk:
    """Sorted by split and then by hash, with each id once in its split."""
    ordered = sorted(chunk.samples, key=lambda sample: (sample.split, order_key(sample, seed)))
    result = chunk.without_samples()
    for _, group in itertools.groupby(ordered, key=lambda sample: (sample.split, sample.id)):
        first, *repeats = group
        if repeats:
            first, *repeats = sorted(
                [first, *repeats], key=lambda sample: (sample.source, sample.declared_in)
            )
            for repeat in repeats:
                if not _are_the_same(first, repeat):
                    raise _id_clash(first, repeat)
            result.notes[_REPEATED] += len(repeats)
        result.samples.append(first)
    return result


def _are_the_same(first: Sample, second: Sample) -> bool:
    # A dry run has no hashes.
    same_image = first.sha256 == second.sha256 if first.sha256 else first.image == second.image
    return same_image and first.source == second.source and first.features() == second.features()


def _id_clash(first: Sample, second: Sample) -> DataError:
    lines = [f"two samples in split {first.split!r} have the id {first.id!r}:"]
    for sample in (first, second):
        place = sample.source
        if sample.declared_in not in ("", sample.source):
            place = f"{sample.declared_in}: {place}"
        lines.append(f"  {place}" if sample.label is None else f"  {place} ({sample.label})")
    if first.source == second.source and first.label != second.label:
        lines.append("If an image has a row for each of its labels, add --multi-label.")
    if ".tar" in first.source or ".tgz" in first.source:
        lines.append("For tars whose keys repeat, give --id-field shard/key.")
    if ".parquet:" in first.source:
        lines.append("For Parquet rows whose ids or paths repeat, give --id-field file/row.")
    lines.append('Give each a different "id", or choose another field with --id-field.')
    return DataError("\n".join(lines))


class OrderSamples(JobTransform):
    """Chunks in, (bucket, Chunk) out: each bucket is a sorted part of every split's order.

    `split_sizes` is what `CountSplits` gives.
    """

    def __init__(self, job: Job, split_sizes: beam.PCollection) -> None:
        super().__init__(job)
        self._split_sizes = split_sizes

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        seed, workers = self.job.options.seed, self.job.workers

        def route(chunk: Chunk, split_sizes: dict[str, int]) -> Iterator[tuple[int, Chunk]]:
            buckets = bucket_count(sum(split_sizes.values()), workers)
            return by_bucket(chunk, lambda sample: bucket_of(order_key(sample, seed), buckets))

        grouped = chunks | Regroup(route, self._split_sizes)
        return grouped | "Sort" >> beam.MapTuple(lambda bucket, chunk: (bucket, put_in_order(chunk, seed)))
