"""Write: stream each shard's images into every output, checking each against its checksum."""

import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import google_crc32c
from apache_beam.pvalue import AsList, AsSingleton

from shardwright import storage
from shardwright.dataset import cache_usage, layout
from shardwright.dataset.sample import Reject, Sample
from shardwright.dataset.schema import Schema
from shardwright.features import Feature
from shardwright.images.cuts import with_cuts
from shardwright.job import BuildStage, Job
from shardwright.outputs import Record
from shardwright.outputs.shards import make_record, write_shard
from shardwright.result import Result, WrittenShard
from shardwright.storage import Blob
from shardwright.transforms.prepare import cache
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.grouping import NO_SAMPLES
from shardwright.transforms.shared.memory import read_each
from shardwright.transforms.write.order import order_key
from shardwright.transforms.write.plan import ShardPlan

_BYTES_BETWEEN_REPORTS = 64 << 20
_STALE_NAMED = 5


def write_group(keyed: tuple[int, Chunk], plan: ShardPlan, job: Job) -> tuple[int, Any]:
    """Write a shard, or the rejects."""
    key, chunk = keyed
    if key == NO_SAMPLES:
        return key, _write_rejects(chunk.rejects, _new_folder(job))
    written = _write_samples(chunk.samples, _new_folder(job), key, plan, job)
    _begin_sync(written)
    return key, written


def _new_folder(job: Job) -> str:
    """One that no other attempt shares."""
    return storage.join(job.shards_folder, os.urandom(8).hex())


def _begin_sync(written: WrittenShard) -> None:
    for file in written.shard.files.values():
        storage.begin_sync(storage.join(written.folder, file.path))


def _write_rejects(rejects: list[Reject], folder: str) -> str:
    path = storage.join(folder, layout.REJECTED)
    storage.write(path, "".join(json.dumps(reject._asdict()) + "\n" for reject in sorted(rejects)).encode())
    return path


def _write_samples(samples: list[Sample], folder: str, key: int, plan: ShardPlan, job: Job) -> WrittenShard:
    split, number = plan.shard_at(key)
    schema = plan.overview.schema
    samples = sorted(samples, key=lambda sample: order_key(sample, job.options.seed))
    stale: list[Sample] = []

    def sound_records() -> Iterator[Record]:
        """The others go to `stale`, so that one pass finds them all."""
        num_reported = unreported_bytes = 0
        for done, (sample, record) in enumerate(zip(samples, _read_records(samples, schema)), 1):
            if record is None:
                stale.append(sample)
            else:
                yield record
            unreported_bytes += sample.image.length
            if unreported_bytes >= _BYTES_BETWEEN_REPORTS or done == len(samples):
                job.report_done(BuildStage.WRITING, f"{key}-{done}", done - num_reported)
                num_reported, unreported_bytes = done, 0

    count = plan.shard_counts[split]
    paths = {output: output.shard_path(job.options.name, split, number, count) for output in job.outputs}
    shard = write_shard(sound_records(), schema, folder, paths, layout.index_path(split, number))
    for pack in {pack for sample in stale for pack in _packs_of(sample, job)}:
        cache.forget(pack)
    num_kept = sum(sample.image.path != cache.images_path(sample.pack) for sample in samples)
    return WrittenShard(split, folder, shard, num_kept, [sample.source for sample in stale[:_STALE_NAMED]])


def _packs_of(sample: Sample, job: Job) -> Iterator[str]:
    """The packs in the cache that list its image, or hold any of its other bytes."""
    yield sample.pack
    for _, blob in _further_blobs(sample):
        if blob.path.startswith(f"{job.cache}/") and blob.path.endswith(cache_usage.IMAGES_ENDING):
            yield blob.path.removesuffix(cache_usage.IMAGES_ENDING)


def _read_records(samples: list[Sample], schema: Schema) -> Iterator[Record | None]:
    """Each sample's record, or None where its bytes are no longer those that were checked."""
    further = [_further_blobs(sample) for sample in samples]
    groups = [[sample.image, *(blob for _, blob in blobs)] for sample, blobs in zip(samples, further)]
    for sample, blobs, (whole_image, *files) in zip(samples, further, read_each(groups)):
        contents: dict[type[Feature], list[bytes]] = {}
        are_whole = True
        for (feature, blob), data in zip(blobs, files):
            are_whole &= data is not None and len(data) == blob.length
            contents.setdefault(feature, []).append(data or b"")
        for feature, value in sample.annotations:
            are_whole &= feature.is_intact(value, contents.get(feature, ()))
        image = whole_image and with_cuts(whole_image, sample.cuts)
        if are_whole and image is not None and _is_unchanged(image, sample):
            yield make_record(sample, schema, image, contents)
        else:
            yield None


def _is_unchanged(image: bytes, sample: Sample) -> bool:
    if sample.crc32c is None:  # A pipeline of the user's own has prepared it.
        return hashlib.sha256(image).digest() == sample.sha256
    return bool(google_crc32c.value(image) == sample.crc32c)


def _further_blobs(sample: Sample) -> list[tuple[type[Feature], Blob]]:
    return [(feature, blob) for feature, value in sample.features().items() for blob in feature.blobs(value)]


def save_result(plan: ShardPlan, written: list[tuple[int, Any]], job: Job) -> None:
    by_key = dict(written)  # A runner may hand over a shard that ran twice.
    shards = [by_key[key] for key in range(sum(plan.shard_counts.values()))]
    job.save_result(Result(plan.overview, shards, rejects_path=by_key.get(NO_SAMPLES)))


class WriteChunks(JobTransform):
    """The end of a pipeline: writes the shards into the job's own folder, ready for `publish_job`."""

    def expand(self, planned: Any) -> beam.PCollection:
        plan = AsSingleton(planned["plan"])
        written = planned["shards"] | beam.Map(write_group, plan, self.job)
        return planned["plan"] | beam.Map(save_result, AsList(written), self.job)
