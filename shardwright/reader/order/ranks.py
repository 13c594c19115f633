"""What a framework or the launcher says about this process: its rank, and its share of the host's cores."""

import json
import os
import re
import sys
from typing import NamedTuple

from shardwright.common.machine import every_core
from shardwright.errors import UsageError


class RankInWorld(NamedTuple):
    world_size: int
    rank: int


class _RankVariables(NamedTuple):
    """The names of the environment variables that one launcher sets."""

    world_size: str
    rank: str
    ranks_on_host: str


_TORCHRUN = _RankVariables("WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE")
# SLURM is last, as the others run inside its steps. SLURM_NTASKS is set for a lone batch script too.
_LAUNCHERS = (
    _TORCHRUN,
    _RankVariables("HOROVOD_SIZE", "HOROVOD_RANK", "HOROVOD_LOCAL_SIZE"),
    _RankVariables("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    _RankVariables("PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS"),  # MPICH and Intel MPI
)
_SLURM = _RankVariables("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_TASKS_PER_NODE")
_MOST_THREADS = 16  # Past that, threads only queue for the GIL.
_WAY_OUT = "give the numbers yourself: shard(world_size, rank)"


def detect() -> RankInWorld:
    """From a running framework, or else from a launcher. With neither, this is the only rank."""
    return of_process_group() or _of_jax() or _of_environment() or RankInWorld(1, 0)


def of_process_group() -> RankInWorld | None:
    """What `torch.distributed` says, once it has started."""
    # A process that never imported PyTorch has no process group.
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return RankInWorld(distributed.get_world_size(), distributed.get_rank())
    return None


def _of_jax() -> RankInWorld | None:
    jax = sys.modules.get("jax")
    # To count processes JAX starts its devices, after which it can join no cluster.
    has_joined = getattr(getattr(jax, "distributed", None), "is_initialized", lambda: True)
    if jax and has_joined() and jax.process_count() > 1:
        return RankInWorld(jax.process_count(), jax.process_index())
    return None


def _of_environment() -> RankInWorld | None:
    if _TORCHRUN.world_size in os.environ and _TORCHRUN.rank not in os.environ:
        # Job scripts often export WORLD_SIZE, and leave the rank to srun or mpirun.
        for launcher in (*_LAUNCHERS[1:], _SLURM):
            if os.environ.get(launcher.world_size) == os.environ[_TORCHRUN.world_size]:
                return _of_launcher(launcher)
        if "LOCAL_RANK" in os.environ:
            return _of_lightning()
    for launcher in _LAUNCHERS:
        if launcher.world_size in os.environ:
            return _of_launcher(launcher)
    return _of_tf_config() or (_of_launcher(_SLURM) if _SLURM.world_size in os.environ else None)


def _of_launcher(launcher: _RankVariables) -> RankInWorld:
    world_size = _number_in(launcher.world_size)
    return RankInWorld(world_size, 0 if world_size == 1 else _number_in(launcher.rank))


def _of_lightning() -> RankInWorld:
    """Lightning names the host and the rank on it, but not how many ranks a host has."""
    world_size = _number_in("WORLD_SIZE")
    local_rank = _number_in("LOCAL_RANK")
    host = _number_in("NODE_RANK") if "NODE_RANK" in os.environ else 0
    host_sizes = [size for size in range(local_rank + 1, world_size + 1) if world_size % size == 0]
    if _TORCHRUN.ranks_on_host in os.environ:
        host_sizes = [_number_in(_TORCHRUN.ranks_on_host)]
    possible = {host * size + local_rank for size in host_sizes if host * size < world_size}
    if len(possible) != 1:
        raise UsageError(
            f"WORLD_SIZE={world_size}, NODE_RANK={host} and LOCAL_RANK={local_rank} do not tell this "
            f"process's rank. Set LOCAL_WORLD_SIZE to the number of devices on a host, or {_WAY_OUT}."
        )
    return RankInWorld(world_size, possible.pop())


def _of_tf_config() -> RankInWorld | None:
    """The chief comes first, and then the workers. An evaluator reads everything."""
    text = os.environ.get("TF_CONFIG") or "{}"
    try:
        config = json.loads(text)
        if not config.get("cluster"):
            return None
        trainers = [
            (role, index)
            for role in ("chief", "master", "worker")
            for index in range(len(config["cluster"].get(role, ())))
        ]
        role, index = config["task"]["type"], int(config["task"].get("index", 0))
        if role in ("evaluator", "ps"):
            return RankInWorld(1, 0)
        return RankInWorld(len(trainers), trainers.index((role, index)))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(
            f"TF_CONFIG should be JSON that names a cluster and a task in it, and is {text!r:.200}. "
            f"Correct it, or {_WAY_OUT}."
        ) from None


def default_threads() -> int:
    """This rank's share of the host's cores."""
    share = every_core() // _ranks_on_host()
    return max(1, min(share, _MOST_THREADS))


def _ranks_on_host() -> int:
    for launcher in _LAUNCHERS:
        if launcher.ranks_on_host in os.environ:
            return max(1, _number_in(launcher.ranks_on_host))
    # SLURM writes "4(x2),3" for three hosts. Where it binds a task to cores, those are its share already.
    on_first_host = re.match(r"[1-9][0-9]*", os.environ.get(_SLURM.ranks_on_host, ""))
    return int(on_first_host[0]) if on_first_host and every_core() == os.cpu_count() else 1


def _number_in(variable: str) -> int:
    text = os.environ.get(variable, "")
    if not text.strip().isdecimal():
        found = repr(text) if variable in os.environ else "not set"
        raise UsageError(
            f"the launcher's variable {variable} should be a number, and is {found}. Set it, or {_WAY_OUT}."
        )
    return int(text)
