"""The driver's side of `--runner DaskRunner`."""

import dataclasses

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.job import Job
from shardwright.runners.backend import Backend
from shardwright.runners.messages import UserNotice


class DaskBackend(Backend):
    def run(self, job: Job) -> bool:
        # Imported only here: Dask is an extra, and slow to load.
        from shardwright.runners.dask.runner import DaskRunner

        assert self.runner.dask is not None
        runner = DaskRunner(
            self.runner.dask, say=lambda text: self.launcher.send(UserNotice(text)), with_metrics=False
        )
        job = dataclasses.replace(job, workers=self.runner.workers or runner.count_threads())
        pipeline = beam.Pipeline(runner, PipelineOptions(list(self.runner.args), pipeline_type_check=False))
        self.add_steps(pipeline, job)
        pipeline.run()
        return True
