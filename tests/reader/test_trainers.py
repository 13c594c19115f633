"""Real trainers on two ranks. Each of 24 images has a class of its own, so a label tells the sample."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from servers import free_ports
from support import class_folders

import shardwright as sw

SCRIPTS = Path(__file__).parent / "trainers"
RESUMED = ["loop", "lightning", "accelerate", "stateful 0", "stateful 2", "torchdata"]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """By framework, each rank's steps: the epoch, the labels, and the sum of each image's pixels."""
    root = tmp_path_factory.mktemp("trainers")
    class_folders(root / "raw", 1, [f"{number:02d}" for number in range(24)], size=(96, 80))
    sw.build(root / "raw", root / "out", workers=1)
    [port] = free_ports()
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    two_ranks = [
        {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "RANK": rank, "LOCAL_RANK": rank} for rank in "01"
    ]
    found = {}
    for script, environments in (("with_lightning", [{}]), ("with_ranks", two_ranks), ("with_keras", [{}])):
        folder = tmp_path_factory.mktemp(script)
        command = [sys.executable, SCRIPTS / f"{script}.py", root / "out/raw", folder]
        with (folder / "log").open("w") as log:
            processes = [
                subprocess.Popen(command, env=os.environ | shared | own, stdout=log, stderr=log, cwd=folder)
                for own in environments
            ]
        try:
            assert not any(process.wait(300) for process in processes), (folder / "log").read_text()[-5000:]
        finally:
            for process in processes:
                process.kill()
        ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]
        found |= {name: [rank.get(name) for rank in ranks] for name in ranks[0]}
    return found


@pytest.mark.parametrize("name", [*RESUMED, "trainer", "timm", "keras"])
def test_each_sample_comes_once_an_epoch_in_a_new_order_and_with_a_new_crop(seen, name):
    assert [len(steps) for steps in seen[name]] == [9, 9]
    orders, crops = set(), set()
    for epoch in range(3):
        steps = [step for rank in seen[name] for step in rank if step[0] == epoch]
        order = tuple(label for _, labels, _ in steps for label in labels)
        assert sorted(order) == list(range(24))
        orders.add(order)
        crops |= {crop for _, labels, sums in steps for crop in zip(labels, sums)}
    assert len(orders) == 3 and len(crops) >= 3 * 24 - 2  # A crop that finds no box takes the whole image.


@pytest.mark.parametrize("name", [*RESUMED, "endless"])
def test_a_resume_in_mid_epoch_goes_on_exactly(seen, name):
    assert seen[f"{name} resumed"] == [steps[4:] for steps in seen[name]]


def test_the_trainer_resumes_with_the_same_samples(seen):
    for whole, resumed in zip(seen["trainer"], seen["trainer resumed"]):
        assert [labels for _, labels, _ in resumed] == [labels for _, labels, _ in whole[4:]]


@pytest.mark.parametrize("name", ["stateful 0", "stateful 2"])
def test_accelerates_state_at_the_end_of_an_epoch_goes_on_with_the_next(seen, name):
    assert seen[f"{name} resumed at the end"] == [steps[6:] for steps in seen[name]]


def test_an_epoch_that_is_set_once_accelerates_workers_have_begun_is_refused(seen):
    assert all("before prepare()" in message for message in seen["set too late"])
    assert seen["set in time"] == [steps[6:] for steps in seen["accelerate"]]


def test_lightning_shares_a_loader_with_no_shard_among_its_ranks(seen):
    first, second = seen["validated"]
    assert sorted(first + second) == list(range(24))


def test_data_that_is_sharded_twice_or_not_at_all_is_refused(seen):
    assert all("sharded twice" in message for message in seen["sharded twice"])
    assert all("shard(1, 0)" in message for messages in seen["not sharded"] for message in messages)
    assert seen["steps"] == [[6, 6, 3, 3]] * 2
