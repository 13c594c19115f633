"""Runs a Beam pipeline on a Dask cluster, and turns Dask's failures into errors that a user can act on."""

import asyncio
import contextlib
import logging
import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import apache_beam as beam
import cloudpickle
import distributed
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import PipelineResult, PipelineRunner
from distributed.comm import CommClosedError

from shardwright import storage
from shardwright.errors import ShardwrightError, UsageError
from shardwright.job import Job
from shardwright.runners.dask import checks
from shardwright.runners.dask.blocks import read_elements
from shardwright.runners.dask.graph import make_graph
from shardwright.runners.dask.instances import tear_down_stages
from shardwright.runners.dask.options import DaskSettings
from shardwright.runners.dask.tasks import DaskRun, check_worker
from shardwright.runners.stages.metrics import EndedPipeline, MetricValues, add_metrics
from shardwright.runners.stages.stage import Stage
from shardwright.runners.stages.translate import translate

# Several, so that a thread that is done can take over another's waiting partition.
_PARTITIONS_PER_THREAD = 4
_SECONDS_BETWEEN_POLLS = 2
_RESUME = "Nothing was published. The same command reuses finished work."
_log = logging.getLogger("shardwright")


class DaskRunner(PipelineRunner):
    """`pipeline.run()` returns when the pipeline has ended. Gathering metrics takes a task a partition."""

    def __init__(
        self, settings: DaskSettings, say: Callable[[str], None] = _log.warning, with_metrics: bool = True
    ) -> None:
        self._with_metrics = with_metrics
        self._settings = settings
        self._say = say

    def count_threads(self) -> int:
        with _connection(self._settings) as client:
            return sum(client.nthreads().values()) or 1

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> PipelineResult:
        stages, job = translate(pipeline)
        if job is None:
            raise UsageError(
                "this DaskRunner keeps its tasks' results under a job's OUT, and the pipeline has no job. "
                "Start it with ScanSource(job), or leave out --runner to run it on this machine."
            )
        with _connection(self._settings) as client:
            # More workers may be on their way, if the user has said so.
            threads = max(sum(client.nthreads().values()), job.options.workers or 1)
            run = _start_run(client.id, job, self._settings.partitions or threads * _PARTITIONS_PER_THREAD)
            _check_cluster(client, run, stages)
            _tear_down_abandoned_runs(client)
            futures = client.compute(make_graph(stages, run, self._with_metrics), optimize_graph=False)
            try:
                metrics = self._wait(client, futures)
            except Exception:
                with contextlib.suppress(Exception):  # The first error is the one to tell.
                    client.cancel(futures)
                    _tear_down(client, lambda client_id: client_id == run.client_id)
                raise
            if errors := _tear_down(client, lambda client_id: client_id == run.client_id):
                raise errors[0]
        return EndedPipeline(metrics)

    def _wait(self, client: distributed.Client, futures: list[distributed.Future]) -> MetricValues:
        metrics: MetricValues = {}
        had_workers = True
        while futures:
            try:
                done, waiting = distributed.wait(futures, _SECONDS_BETWEEN_POLLS, "FIRST_COMPLETED")
            except TimeoutError:
                has_workers = bool(client.nthreads())
                if had_workers and not has_workers:
                    self._say("The Dask cluster has lost all its workers. The build goes on when one joins.")
                had_workers = has_workers
            else:
                for blocks in client.gather(list(done)):  # This raises their errors.
                    for more in read_elements(blocks):
                        add_metrics(metrics, more)
                futures = list(waiting)
        return metrics


def _tear_down(client: distributed.Client, has_ended: Callable[[str], bool]) -> list[Exception]:
    """Have each worker tear down the stages of some clients. Gives the errors of their DoFns."""

    async def on_worker() -> None:
        await asyncio.to_thread(tear_down_stages, has_ended)

    return list(_errors_on_workers(client, on_worker).values())


def _tear_down_abandoned_runs(client: distributed.Client) -> None:
    """A launcher that was killed has left its models in the workers' memory."""
    connected = client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.clients))
    _tear_down(client, lambda client_id: client_id not in connected)


def _errors_on_workers(client: distributed.Client, function: Callable[..., Any]) -> dict[str, Exception]:
    """By the worker's address. One that has just died is Dask's to replace, and has none."""
    return {
        address: error
        for address, error in client.run(function, on_error="return").items()
        if error is not None and not isinstance(error, CommClosedError | ConnectionError)
    }


@contextlib.contextmanager
def _connection(settings: DaskSettings) -> Iterator[distributed.Client]:
    """A client of a cluster that has a worker. Closing it cancels all that it submitted."""
    address, seconds = settings.address, settings.timeout_seconds
    try:
        client = distributed.Client(address, timeout=seconds, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(
            f"cannot reach a Dask scheduler at {address}: {error}. "
            "Give --dask_client_address the address that `dask scheduler` printed, as tcp://HOST:PORT."
        ) from error
    try:
        with client.as_current():
            _wait_for_a_worker(client, settings)
            yield client
    except distributed.KilledWorker as error:
        raise ShardwrightError(
            f"{error.allowed_failures + 1} Dask workers died in the task {error.task}. If memory ran out, "
            f"raise their --memory-limit, or give a larger --dask_npartitions. {_RESUME}"
        ) from error
    except Exception as error:
        if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
            raise ShardwrightError(f"lost the Dask scheduler at {address}. {_RESUME}") from error
        raise
    finally:
        client.close()


def _wait_for_a_worker(client: distributed.Client, settings: DaskSettings) -> None:
    try:
        client.wait_for_workers(1, timeout=settings.timeout_seconds)
    except TimeoutError:
        raise UsageError(
            f"the Dask cluster at {settings.address} had no worker in {settings.timeout_seconds} s. "
            f"Start one with `dask worker {settings.address}`, or raise --dask_connection_timeout."
        ) from None


def _start_run(client_id: str, job: Job, num_partitions: int) -> DaskRun:
    folder = storage.join(job.work, "dask", os.urandom(8).hex())
    marker = storage.join(folder, "started")
    storage.write(marker, b"")
    expected = checks.expectations_for(job, marker)
    return DaskRun(client_id, job.work, folder, marker, os.urandom(32), expected, num_partitions)


def _check_cluster(client: distributed.Client, run: DaskRun, stages: list[Stage]) -> None:
    # Unpickled only inside the check, where a failure to import can be put into words.
    checks_pickle = cloudpickle.dumps((checks.check_versions, check_worker, run.expected))
    stages_pickle = cloudpickle.dumps(stages)

    # These are nested so that they travel as code, and run where there is no shardwright.
    def check_scheduler() -> None:
        check_versions, _, expected = pickle.loads(checks_pickle)
        check_versions(expected, "the Dask scheduler")

    async def check_one_worker(dask_worker: Any) -> None:
        def check() -> None:
            _, check_worker, expected = pickle.loads(checks_pickle)
            check_worker(expected, dask_worker.address)
            pickle.loads(stages_pickle)  # A user's own steps may import more.

        await asyncio.to_thread(check)  # Meanwhile the worker must answer the scheduler.

    for address, error in _errors_on_workers(client, check_one_worker).items():
        raise _install_error(f"the Dask worker {address}", error)
    try:
        client.run_on_scheduler(check_scheduler)
    except (ImportError, AttributeError) as error:
        raise _install_error("the Dask scheduler", error) from error


def _install_error(who: str, error: Exception) -> ShardwrightError:
    if isinstance(error, ShardwrightError):
        return error
    return UsageError(
        f"{who} cannot load the pipeline: {error}. {checks.SAME_INSTALL} "
        "Workers also need each module that your own steps import."
    )
