"""Prints the manifest of a pipeline with Beam's own transforms. Arguments: SOURCE, OUT, Beam's flags."""

import json
import sys

import apache_beam as beam
import numpy as np

from shardwright import transforms as t
from shardwright.pipelines import new_pipeline, open_job, publish_job

raw, out, *flags = sys.argv[1:]


def is_wanted(sample: t.Sample) -> bool:
    return not sample.id.endswith("1.jpg")


def copies(sample: t.Sample) -> list[t.Sample]:
    return [sample._replace(id=f"{sample.id}-{number}") for number in range(2)]


def left_half(item):
    return item.crop((0, 0, item.width / 2, item.height))


def keyed(sample: t.Sample) -> tuple[str, t.Sample]:
    return sample.source, t.with_arrays(sample, {"total": t.pixels_of(sample).sum(dtype=np.int64)})


with open_job(raw, out, name="own", resize=16, max_errors=2, splits="train=0.5,held=0.5") as job:
    with new_pipeline(flags) as pipeline:
        chosen = (
            pipeline | t.ScanSource(job) | beam.Filter(is_wanted) | beam.Reshuffle() | beam.FlatMap(copies)
        )
        grouped = chosen | t.MapImages(job, left_half) | beam.Map(keyed) | beam.GroupByKey()
        _ = grouped | beam.FlatMapTuple(lambda _, samples: samples) | t.WriteDataset(job)
    print(json.dumps(publish_job(job)))
