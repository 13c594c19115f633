"""Write: stream each shard's images into both formats, checking each against its hash."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.dataset import layout, storage
from shardwright.dataset.sample import Reject, Sample
from shardwright.dataset.shards import Record, write_shard
from shardwright.job import SHARDS, Job
from shardwright.transforms import cache
from shardwright.transforms.chunks import Chunk, JobTransform
from shardwright.transforms.grouping import ASIDE
from shardwright.transforms.order import order_key
from shardwright.transforms.plan import Plan
from shardwright.transforms.reading import read_samples

_BYTES_PER_MARK = 64 << 20


def _records(
    samples: list[Sample], classes: list[str], stale: list[Sample], job: Job, key: int
) -> Iterator[Record]:
    """The sound samples. The others go to `stale`, so that one pass finds them all."""
    indexes: dict[str | None, int | None] = {name: i for i, name in enumerate(classes)}
    indexes[None] = -1 if classes else None
    marked = size = 0
    for done, (sample, (image, *files)) in enumerate(read_samples(samples, companions=True), 1):
        companions = {
            extension: data
            for (extension, _, _, length), data in zip(sample.companions, files)
            if data is not None and len(data) == length
        }
        if image is None or hashlib.sha256(image).digest() != sample.sha256 or len(companions) < len(files):
            stale.append(sample)
        else:
            yield Record(sample, indexes[sample.label], image, companions)
        size += sample.length
        if size >= _BYTES_PER_MARK or done == len(samples):
            job.mark(SHARDS, f"{key}-{done}", done - marked)
            marked, size = done, 0


def write_shards(keyed: tuple[int, Chunk], plan: Plan, job: Job) -> dict[str, Any]:
    """Write one shard, or the rejects, into a folder that no other attempt shares."""
    key, chunk = keyed
    folder = storage.join(job.work, "shards", os.urandom(8).hex())
    if key == ASIDE:
        storage.write(storage.join(folder, layout.REJECTED), b"".join(map(_line, sorted(chunk.rejects))))
        return {"key": key, "folder": folder}
    options, (split, number) = job.options, plan.shard_at(key)
    samples = sorted(chunk.samples, key=lambda sample: order_key(sample, options.seed))
    paths = {
        kind: layout.shard_path(kind, options.name, split, number, plan.shards[split])
        for kind in (layout.INDEX, *options.formats)
    }
    stale: list[Sample] = []
    shard = write_shard(
        _records(samples, plan.overview.classes, stale, job, key), plan.overview.schema, folder, paths
    )
    for pack in {sample.pack for sample in stale}:
        cache.forget(pack)
    return {
        "key": key,
        "folder": folder,
        "split": split,
        "shard": dataclasses.asdict(shard),
        "kept": sum(sample.path != f"{sample.pack}.pack" for sample in samples),
        "stale": [sample.source for sample in stale[:5]],
    }


def _line(reject: Reject) -> bytes:
    return json.dumps(reject._asdict()).encode() + b"\n"


def _save(plan: Plan, written: list[dict[str, Any]], job: Job) -> None:
    by_key = {entry["key"]: entry for entry in written}  # A runner may hand over a shard that ran twice.
    rejects = by_key.pop(ASIDE, {}).get("folder")
    shards = [by_key[key] for key in range(sum(plan.shards.values()))]
    job.save_result({**plan.overview.to_json(), "rejects_folder": rejects, "shards": shards})


class WriteShards(JobTransform):
    """The end of a pipeline: writes the shards into the job's own folder, ready for `publish_job`."""

    def expand(self, planned: Any) -> beam.PCollection:
        written = planned["shards"] | beam.Map(write_shards, AsSingleton(planned["plan"]), self.job)
        return planned["plan"] | beam.Map(_save, AsList(written), self.job)
