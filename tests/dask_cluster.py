"""A Dask cluster of real processes on loopback or on the tests' own hosts, with no dashboard."""

import contextlib
import os
import signal
import subprocess
import sys

import distributed
import servers
from hosts import THIS_MACHINE

DASK = (sys.executable, "-m", "dask")


def listening_on(host):
    # Dask serves a status page even with no dashboard, and by default on every interface.
    return "--host", host.address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def flags(address):
    return "--runner", "DaskRunner", "--dask_client_address", address


@contextlib.contextmanager
def scheduler(folder, options=(), host=THIS_MACHINE):
    """Gives its address and its process."""
    [port] = servers.free_ports()
    command = [*DASK, "scheduler", "--port", port, *listening_on(host), *options]
    with servers.running(command, port, folder, host) as process:
        yield f"tcp://{host.address}:{port}", process


def workers(address, folder, count=2, env=None, options=(), host=THIS_MACHINE):
    """Workers of one thread each. Gives the process that starts them, and starts them again when they die."""
    command = [*DASK, "worker", address, "--nworkers", count, "--nthreads", 1, *listening_on(host)]
    return process_group(host.command(*command, "--local-directory", folder, *options), folder, env)


@contextlib.contextmanager
def process_group(command, folder, env=None):
    with (folder / "workers.log").open("a") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=log,
            stderr=log,
            cwd=folder,
            env=os.environ | (env or {}),
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def connect(address):
    return distributed.Client(address, set_as_default=False)


def wait_for_workers(address, count):
    with connect(address) as client:
        client.wait_for_workers(count, timeout=120)


@contextlib.contextmanager
def cluster(folder, env=None):
    """A scheduler with two workers. Gives its address."""
    with scheduler(folder) as (address, _), workers(address, folder, env=env):
        wait_for_workers(address, 2)
        yield address
