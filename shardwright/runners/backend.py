"""What the driver needs of each kind of runner."""

import pkgutil
from abc import ABC, abstractmethod
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.errors import UsageError
from shardwright.job import Job
from shardwright.runners.messages import MessageSender
from shardwright.runners.options import FN_API, LOCAL, Runner


class Backend(ABC):
    """Runs jobs on one kind of runner, from the driver process."""

    def __init__(self, runner: Runner, graph_function: str | None, launcher: MessageSender) -> None:
        self.runner = runner
        # Imported now, so that forked workers have it.
        self._graph_function = pkgutil.resolve_name(graph_function) if graph_function else None
        self.launcher = launcher

    def start(self) -> None:  # noqa: B027
        """Called once, before the first job and before the driver has any thread."""

    @abstractmethod
    def run(self, job: Job) -> bool:
        """Run a job to its end. False if Beam's options asked only to write it down."""

    def stop(self) -> None:  # noqa: B027
        """Called once as the driver ends, perhaps while another thread is in `run`."""

    def add_steps(self, pipeline: beam.Pipeline, job: Job) -> None:
        assert self._graph_function is not None
        self._graph_function(pipeline, job)

    def make_pipeline(self, job: Job, **defaults: Any) -> beam.Pipeline:
        """The job's pipeline. `defaults` are Beam options: the user's own win, and None is left out."""
        settings = {}
        for name, value in {"save_main_session": False, **defaults}.items():
            if value is not None and self.runner.option(name) is None:
                settings[name] = value
        # Beam knows no LocalRunner. That only reads the graph, which is the same.
        name = FN_API if self.runner.name == LOCAL else self.runner.name
        options = PipelineOptions(list(self.runner.args), runner=name, **settings)
        try:
            pipeline = beam.Pipeline(options=options)
        except ValueError as error:
            raise UsageError(f"Beam refuses the options. {error}") from error
        self.add_steps(pipeline, job)
        return pipeline
