"""Scan: list the source and read its labels, on workers."""

import pickle
from collections.abc import Iterable, Iterator

import apache_beam as beam

from shardwright import storage
from shardwright.dataset.sample import Note, Reject, Sample
from shardwright.job import Job
from shardwright.limits import MAX_COMPANION_BYTES, MAX_IMAGE_BYTES
from shardwright.sources.joined import JoinedSources
from shardwright.transforms.scan.fixes import ApplyFixes, has_fixes_to_check
from shardwright.transforms.scan.gather import GatherRows
from shardwright.transforms.scan.joins import JoinSources
from shardwright.transforms.scan.pooling import PoolSplits
from shardwright.transforms.shared.chunks import CHUNK_SIZE, Chunk, JobTransform

_NOTHING = b""  # A part and a task that give an empty chunk, so that even an empty source has one.


def scan_task(pickled_task: bytes, job: Job) -> Iterator[Chunk]:
    chunk = Chunk()
    scratch = storage.join(job.work, "scratch")
    for found in job.source.read(pickle.loads(pickled_task), scratch) if pickled_task else ():
        if isinstance(found, Note):
            chunk.notes[found] += 1
        elif isinstance(found, Reject):
            chunk.rejects.append(found)
        elif fault := _size_fault(found):
            chunk.rejects.append(Reject(found.source, fault))
        else:
            chunk.samples.append(found)
        if len(chunk.samples) + len(chunk.rejects) >= CHUNK_SIZE:
            yield chunk
            chunk = Chunk()
    yield chunk


def _size_fault(sample: Sample) -> str | None:
    if sample.image.length > MAX_IMAGE_BYTES:
        return "too large: the file is past the limit of 512 MiB"
    if sum(companion.blob.length for companion in sample.companions) > MAX_COMPANION_BYTES:
        return "too large: its companions are past the limit of 1 GiB"
    return None


def _pickled_parts(_impulse: bytes, job: Job) -> Iterator[bytes]:
    yield _NOTHING
    yield from map(pickle.dumps, job.source.parts())


def _pickled_tasks(pickled_part: bytes, job: Job) -> Iterable[bytes]:
    if pickled_part == _NOTHING:
        return [_NOTHING]
    # Beam would pickle each task at every step of the shuffle, just to measure it.
    return (pickle.dumps(task, protocol=5) for task in job.source.tasks(pickle.loads(pickled_part)))


def applies_fixes(job: Job) -> bool:
    # `ApplyFixes` also gives a class one spelling, which steps should see.
    return has_fixes_to_check(job) or bool(job.options.steps)


class ScanChunks(JobTransform):
    """The start of a pipeline: gives the source's samples, with no image decoded."""

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        # Without a shuffle after each listing, the worker that listed would do everything.
        rows = (
            start
            | beam.Impulse()
            | "ListParts" >> beam.FlatMap(_pickled_parts, self.job)
            | "SpreadParts" >> beam.Reshuffle()
            | "ListTasks" >> beam.FlatMap(_pickled_tasks, self.job)
            | "SpreadTasks" >> beam.Reshuffle()
            | "Scan" >> beam.FlatMap(scan_task, self.job)
        )
        options, source = self.job.options, self.job.source
        if isinstance(source.reader, JoinedSources):
            rows |= JoinSources(list(source.reader.plans), self.job.workers)
        if options.multi_label or options.objects_field or source.has_repeated_rows or source.caption_field:
            rows |= GatherRows(self.job)
        if options.resplit:
            rows |= PoolSplits(self.job)
        return rows | ApplyFixes(self.job) if applies_fixes(self.job) else rows
