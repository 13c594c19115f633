"""Runs a Beam pipeline of the caller's own on forked workers."""

import dataclasses

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import PipelineResult, PipelineRunner

from shardwright.runners.launch import Driver
from shardwright.runners.local.forked import pickle_stages
from shardwright.runners.options import LOCAL, Runner
from shardwright.runners.stages.metrics import EndedPipeline
from shardwright.runners.stages.translate import translate


class LocalRunner(PipelineRunner):
    """`pipeline.run()` returns when the pipeline has ended, or raises what a step raised."""

    def __init__(self, choice: Runner) -> None:
        self._choice = choice

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> PipelineResult:
        stages, job = translate(pipeline)
        count = dataclasses.replace(self._choice, workers=job.options.workers if job else None).parallelism()
        with Driver(Runner(LOCAL, (), count), graph_function=None) as driver:
            ended = driver.run_stages(pickle_stages(stages))
        if ended.failure:
            raise ended.failure.original()
        return EndedPipeline(ended.metrics)
