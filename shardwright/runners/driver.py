"""The driver process: loads Beam, checks its options, and runs each job that the launcher sends."""

import contextlib
import gc
import logging
import os
import queue
import threading
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

from shardwright.job import Job
from shardwright.runners.backend import Backend
from shardwright.runners.beam_options import check_beam_options
from shardwright.runners.cluster import ClusterBackend
from shardwright.runners.dask.backend import DaskBackend
from shardwright.runners.dataflow import DataflowBackend
from shardwright.runners.failures import error_from_exception
from shardwright.runners.fn_api import FnApiBackend
from shardwright.runners.local.backend import LocalBackend
from shardwright.runners.loopback import grpc_servers_on_loopback
from shardwright.runners.messages import DriverReady, JobEnded, MessageSender, PickledStages
from shardwright.runners.options import DASK, DATAFLOW, FLINK, FN_API, LOCAL, PORTABLE
from shardwright.runners.process_group import end_process_group

BACKENDS: dict[str, type[Backend]] = {
    LOCAL: LocalBackend,
    FN_API: FnApiBackend,
    DASK: DaskBackend,
    FLINK: ClusterBackend,
    PORTABLE: ClusterBackend,
    DATAFLOW: DataflowBackend,
}

_exit_lock = threading.Lock()


@grpc_servers_on_loopback()
def main(jobs_descriptor: int, messages_descriptor: int) -> NoReturn:
    from_launcher = Connection(jobs_descriptor, writable=False)
    launcher = MessageSender(Connection(messages_descriptor, readable=False))
    runner, graph_function = from_launcher.recv()
    if graph_function:
        logging.basicConfig(level=logging.INFO if runner.verbose else logging.ERROR)
    backend = BACKENDS[runner.name](runner, graph_function, launcher)
    try:
        check_beam_options(runner.args)
        _enable_garbage_collection()
        backend.start()
        jobs: queue.Queue[Job | PickledStages] = queue.Queue()
        threading.Thread(target=_receive_jobs, args=(from_launcher, jobs, backend), daemon=True).start()
        launcher.send(DriverReady())
        while True:
            job = jobs.get()
            if isinstance(job, PickledStages):
                assert isinstance(backend, LocalBackend)
                launcher.send(backend.run_stages(job))
            else:
                launcher.send(JobEnded(backend.run(job)))
    except BaseException as exception:
        traceback.print_exc()
        launcher.send(error_from_exception(exception))
    finally:
        _exit(backend)


def _enable_garbage_collection() -> None:
    """It was off for the imports."""
    gc.freeze()  # No collection looks at the libraries again, so forked workers keep sharing their pages.
    gc.set_threshold(50_000, 20, 100)
    gc.enable()


def _receive_jobs(
    from_launcher: Connection, jobs: queue.Queue[Job | PickledStages], backend: Backend
) -> NoReturn:
    """Queue each job. End the process once the launcher has gone, even in the middle of a job."""
    try:
        with contextlib.suppress(EOFError):
            while True:
                jobs.put(from_launcher.recv())
    except Exception as exception:
        backend.launcher.send(error_from_exception(exception))
    finally:
        _exit(backend)


def _exit(backend: Backend) -> NoReturn:
    with _exit_lock:
        try:
            backend.stop()
        finally:
            end_process_group(os.getpid())
            os._exit(0)  # A normal exit would wait for Beam's threads.
