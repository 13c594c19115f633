"""`--resplit`: the source's splits become one, which `--splits` divides later."""

from typing import NamedTuple

import apache_beam as beam

from shardwright.job import Job
from shardwright.transforms.label.doubts import check_labels
from shardwright.transforms.label.readings import LabelReading, label_reading, with_labels_read
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.split.splits import DIVIDED


class Pool(NamedTuple):
    splits: set[str]
    reading: LabelReading


def plan_pool(census: Census, job: Job) -> Pool:
    """A split's placeholder labels show only while it is apart. One with no annotations stays so."""
    reading = label_reading(check_labels(census, job), job)
    annotated = {pair[1] for pair in census.tallies if pair[0].supervised and pair not in reading.unlabelled}
    return Pool(annotated or set(census.split_sizes), reading)


def pool_splits(chunk: Chunk, pool: Pool) -> Chunk:
    samples = []
    for sample in chunk.samples:
        sample = with_labels_read(sample, pool.reading)
        if sample.split in pool.splits and sample.split != DIVIDED:
            # An id is unique only in its split.
            parent = sample.parent and sample.parent._replace(id=f"{sample.split}/{sample.parent.id}")
            sample = sample._replace(id=f"{sample.split}/{sample.id}", split=DIVIDED, parent=parent)
        samples.append(sample)
    return chunk.with_samples(samples)


class PoolSplits(JobTransform):
    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        pool = chunks | TakeCensus() | beam.Map(plan_pool, self.job)
        return chunks | beam.Map(pool_splits, beam.pvalue.AsSingleton(pool))
