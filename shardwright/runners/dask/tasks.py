"""What Dask runs on a worker: one stage over one partition.

When a worker dies, Dask runs again the tasks whose results it held, and takes them to give what they gave
before. Beam's steps need not: a listing or a look-up in the cache may find more the second time, and half of
one answer with half of another would lose samples. So each task saves its result in the job's folder, and a
second run gives that. It also spares the work.
"""

import functools
import hmac
import pickle
from typing import NamedTuple

from distributed import Reschedule, get_worker

from shardwright import storage
from shardwright.dataset import workspace
from shardwright.errors import StorageError
from shardwright.runners.dask.blocks import Block
from shardwright.runners.dask.checks import Expectations, check_files, check_versions

_SIGNATURE_BYTES = 32


class DaskRun(NamedTuple):
    """One run of a pipeline."""

    client_id: str
    job_folder: str
    folder: str  # For its tasks' results.
    marker: str  # A file that is there until the job ends.
    secret: bytes  # Signs the results, so that who can write to OUT cannot have workers unpickle anything.
    expected: Expectations
    num_partitions: int


class StageTask(NamedTuple):
    run: DaskRun
    name: str
    pickled_stage: bytes  # Which the scheduler need not understand.
    num_sources: int


@functools.lru_cache(maxsize=16)
def check_worker(expected: Expectations, address: str) -> None:
    check_versions(expected, f"the Dask worker {address}")
    check_files(expected, f"the Dask worker {address}")


def run_stage(partition: list[int], task: StageTask, *inputs: list[Block]) -> list[Block]:
    """`partition` holds just its own number. `inputs` are the stage's sources, and then its side inputs."""
    [number] = partition
    blocks = [block for source in inputs[: task.num_sources] for block in source]
    if task.num_sources and not blocks:
        return []
    run, worker = task.run, get_worker()
    check_worker(run.expected, worker.address)  # It may have joined since the run began.
    path = storage.join(run.folder, f"{task.name}-{number}")
    [saved] = storage.read_if_there([path])
    if saved is not None:
        return _verified(saved, path, run.secret)

    dask_task = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled() -> None:
        # Dask cannot interrupt a task, and a partition may take many minutes.
        if dask_task.state == "cancelled":
            raise Reschedule

    try:
        # Imported only here, since they load Beam and the scheduler imports this file.
        from shardwright.runners.dask.instances import borrowed_stage
        from shardwright.runners.dask.partitions import run_partition

        side_blocks = inputs[task.num_sources :]
        with borrowed_stage(run.client_id, task.name, task.pickled_stage) as stage:
            result = run_partition(stage, blocks, side_blocks, number, run.num_partitions, stop_if_cancelled)
        storage.write(path, _signed(result, run.secret))
        return result
    finally:
        if dask_task.state == "cancelled" and storage.stat(run.marker) is None:
            workspace.discard(run.job_folder)  # The job has ended, and this task has made its folder again.


def _signed(blocks: list[Block], secret: bytes) -> bytes:
    data = pickle.dumps(blocks)
    return hmac.digest(secret, data, "sha256") + data


def _verified(saved: bytes, path: str, secret: bytes) -> list[Block]:
    signature, data = saved[:_SIGNATURE_BYTES], saved[_SIGNATURE_BYTES:]
    if not hmac.compare_digest(signature, hmac.digest(secret, data, "sha256")):
        raise StorageError(f"{path} is not as a worker wrote it. Run the same command again.")
    blocks: list[Block] = pickle.loads(data)
    return blocks
