"""Which rank `shard()` takes this process for, under each launcher's variables."""

import json
import os

import numpy as np
import pytest

import shardwright as sw


def tf_config(role, index):
    cluster = {"chief": ["a:1"], "worker": ["b:1", "c:1", "d:1"], "ps": ["e:1"]}
    return json.dumps({"cluster": cluster, "task": {"type": role, "index": index}})


def samples_under(monkeypatch, variables):
    monkeypatch.setattr(os, "environ", variables)
    return [int(sample) for sample in sw.from_arrays(np.arange(8)).shard()]


@pytest.mark.parametrize(
    ("variables", "world_size", "rank"),
    [
        ({}, 1, 0),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}, 4, 3),
        ({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, 1, 0),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1", "WORLD_SIZE": "8", "RANK": "5"}, 8, 5),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "2", "WORLD_SIZE": "4"}, 4, 2),
        ({"PMI_SIZE": "2", "PMI_RANK": "1"}, 2, 1),
        ({"WORLD_SIZE": "2", "NODE_RANK": "0", "LOCAL_RANK": "1"}, 2, 1),
        ({"WORLD_SIZE": "8", "NODE_RANK": "1", "LOCAL_RANK": "2"}, 8, 6),
        ({"TF_CONFIG": tf_config("chief", 0)}, 4, 0),
        ({"TF_CONFIG": tf_config("worker", 1)}, 4, 2),
        ({"TF_CONFIG": tf_config("evaluator", 0)}, 1, 0),
    ],
)
def test_a_launchers_variables_give_the_rank(monkeypatch, variables, world_size, rank):
    assert samples_under(monkeypatch, variables) == list(range(rank, 8, world_size))


@pytest.mark.parametrize(
    "variables",
    [{"WORLD_SIZE": "8", "NODE_RANK": "1", "LOCAL_RANK": "0"}, {"TF_CONFIG": "{"}, {"PMI_SIZE": "2"}],
)
def test_variables_that_do_not_tell_are_refused(monkeypatch, variables):
    with pytest.raises(sw.UsageError, match=r"shard\(world_size, rank\)"):
        samples_under(monkeypatch, variables)
