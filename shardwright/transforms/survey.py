"""The end of a dry run: what a build would hold, with no image decoded."""

from collections import Counter

import apache_beam as beam

from shardwright.job import Job
from shardwright.transforms.census import Census, TakeCensus
from shardwright.transforms.chunks import JobTransform
from shardwright.transforms.overview import check_whole, overview_of
from shardwright.transforms.plan import OrderSamples


def survey(census: Census, job: Job) -> None:
    check_whole(census, job)
    job.save_result(overview_of(census, Counter(), job).to_json())


class Survey(JobTransform):
    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        splits = chunks | "Count" >> TakeCensus() | beam.Map(Census.splits)
        return (
            chunks
            | OrderSamples(self.job, splits)
            | beam.Values()
            | TakeCensus()
            | beam.Map(survey, self.job)
        )
