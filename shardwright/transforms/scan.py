"""Scan: list the source and read its labels, on workers."""

import pickle
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from shardwright.dataset import storage
from shardwright.dataset.sample import Note, Reject
from shardwright.job import Job
from shardwright.limits import MAX_COMPANION_BYTES, MAX_IMAGE_BYTES
from shardwright.sources.base import Source
from shardwright.transforms.chunks import Chunk, JobTransform

_CHUNK = 5000


def scan_task(task: Any, job: Job) -> Iterator[Chunk]:
    chunk = Chunk()
    for found in job.source.read(task, storage.join(job.work, "scratch")):
        if isinstance(found, Note):
            chunk.notes[found] += 1
        elif isinstance(found, Reject):
            chunk.rejects.append(found)
        elif found.length > MAX_IMAGE_BYTES:
            chunk.rejects.append(Reject(found.source, "too large: the file is past the limit of 512 MiB"))
        elif found.companions and sum(file[3] for file in found.companions) > MAX_COMPANION_BYTES:
            chunk.rejects.append(
                Reject(found.source, "too large: its companions are past the limit of 1 GiB")
            )
        else:
            chunk.samples.append(found)
        if len(chunk.samples) + len(chunk.rejects) >= _CHUNK:
            yield chunk
            chunk = Chunk()
    yield chunk


def _packed_tasks(part: Any, source: Source) -> Iterator[bytes]:
    # Beam would pickle each task at every step of the shuffle, just to measure it.
    return (pickle.dumps(task, 5) for task in source.tasks(part))


class ScanSource(JobTransform):
    """The start of a pipeline: gives the source's samples, with no image decoded."""

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        # Without a shuffle after each listing, the worker that listed would do everything.
        return (
            start
            | beam.Impulse()
            | "ListParts" >> beam.FlatMap(lambda _, source: source.parts(), self.job.source)
            | "SpreadParts" >> beam.Reshuffle()
            | "ListTasks" >> beam.FlatMap(_packed_tasks, self.job.source)
            | "SpreadTasks" >> beam.Reshuffle()
            | "Scan" >> beam.FlatMap(lambda task, job: scan_task(pickle.loads(task), job), self.job)
        )
