"""A Beam pipeline for steps of your own."""

import argparse
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shardwright.runners.loopback import exempt_loopback_from_proxy, grpc_servers_on_loopback
from shardwright.runners.options import LOCAL, choose_runner

if TYPE_CHECKING:
    import apache_beam as beam


def new_pipeline(beam_args: Sequence[str] = ()) -> "beam.Pipeline":
    """An empty Beam pipeline, whose `--runner` has the names that `shardwright build` takes.

    Beam alone does not know this package's `DaskRunner`, and its `DirectRunner` tries to download Prism.

    Args:
        beam_args: `--runner` and its options, as on a command line. With none, it runs on this machine,
            on a worker for each core, or on as many as `--direct_num_workers` or the job's `workers` says.

    Returns:
        A `beam.Pipeline`. It runs when its `with` block ends. `pipeline.result` then has its metrics.

    Example:
        with new_pipeline(["--runner=DaskRunner", "--dask_client_address=tcp://host:8786"]) as pipeline:
            pipeline | ScanSource(job) | PrepareImages(job) | WriteDataset(job)
    """
    # Imported only here, since a build's launcher never loads Beam.
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--runner")
    parsed, others = parser.parse_known_args(beam_args)
    runner = choose_runner(parsed.runner, others, workers=None, verbose=False)
    options = PipelineOptions(list(runner.args))
    if runner.name == LOCAL:
        from shardwright.runners.local.runner import LocalRunner

        return beam.Pipeline(LocalRunner(runner), options)
    if runner.dask:
        from shardwright.runners.dask.runner import DaskRunner

        return beam.Pipeline(DaskRunner(runner.dask), options)

    exempt_loopback_from_proxy(os.environ)
    pipeline = beam.Pipeline(runner.name, options)
    # Only while it runs, since the caller's process may have gRPC servers of its own.
    pipeline.runner.run_pipeline = grpc_servers_on_loopback()(pipeline.runner.run_pipeline)
    return pipeline
