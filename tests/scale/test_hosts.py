"""One recipe with a user's steps gives one digest on every engine, and across hosts that share only S3."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import dask_cluster
import hosts
import pytest
import servers
from PIL import Image
from support import ROOT, class_folders, cli_json, command, encoded, put

import shardwright

STEPS = """
import numpy as np
import shardwright as sw

LEAST_CONTRAST = 10

def contrast(image):
    return image.std(axis=(0, 1)).max()

@sw.step
def not_blank(item):
    return item if contrast(item.image) > LEAST_CONTRAST else None

@sw.step
def halves(item):
    middle = item.width // 2
    yield item.crop((0, 0, middle, item.height))
    yield item.crop((middle, 0, item.width, item.height))

@sw.step
def mean_colour(item):
    return item.replace(arrays={"colour": item.image.mean(axis=(0, 1)).astype(np.float32)})
"""


class Recipe(NamedTuple):
    raw: Path
    steps_file: Path
    options: tuple
    digest: str


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    root = tmp_path_factory.mktemp("recipe")
    raw, steps_file = class_folders(root / "raw", 20), put(root / "my_steps.py", STEPS)
    put(raw / "cat/blank.jpg", encoded(Image.new("RGB", (48, 40), "gray")))
    options = ("--name", "pets", "--resize", 16, "--splits", "train=0.7,val=0.3", "--samples-per-shard", 12)
    for name in ("not_blank", "halves", "mean_colour"):
        options += ("--step", f"{steps_file}:{name}")
    digest = cli_json("build", raw, root / "out", *options)["digest"]

    samples = [
        sample
        for split in ("train", "val")
        for sample in shardwright.open(root / "out/pets", split=split, fields=["colour"])
    ]
    assert len(samples) == 80  # Two of each photo, and none of the blank one.
    assert {sample["colour"].shape for sample in samples} == {(3,)}
    return Recipe(raw, steps_file, options, digest)


class Cluster(NamedTuple):
    launcher: hosts.Host  # It has S3's credentials, and sees the tests' files.
    others: list[hosts.Host]  # The scheduler's, and each worker's.
    address: str


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """An S3 server, Dask's scheduler, two workers and a launcher, each on a host of its own."""
    logs, hidden = tmp_path_factory.mktemp("hosts"), tmp_path_factory.getbasetemp()
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(hosts.network())
        s3 = stack.enter_context(servers.s3(tmp_path_factory.mktemp("s3"), network.add_host()))
        scheduler, *workers = others = [network.add_host(hiding=hidden) for _ in range(3)]
        address, _ = stack.enter_context(dask_cluster.scheduler(logs, host=scheduler))
        for host in workers:
            stack.enter_context(dask_cluster.workers(address, logs, 1, s3, host=host))
        launcher = network.add_host().with_environment(s3)
        ask_dask(launcher, address, "client.wait_for_workers(2, timeout=120) or client.get_task_stream()")
        yield Cluster(launcher, others, address)


def ask_dask(host, address, expression):
    code = f"""
import distributed, json
client = distributed.Client({address!r})
print(json.dumps({expression}))
"""
    return json.loads(host.run(sys.executable, "-c", code))


def test_the_hosts_share_no_file_and_no_loopback(cluster, recipe):
    own_file = recipe.raw.parent.parent / "own"
    assert cluster.launcher.succeeds("test", "-e", recipe.steps_file)
    for host in cluster.others:
        assert not host.succeeds("test", "-e", recipe.steps_file)
        assert not host.succeeds("test", "-e", own_file)
        assert host.succeeds("touch", own_file)
        assert not host.succeeds("test", "-w", ROOT)
    everyone = [hosts.THIS_MACHINE, cluster.launcher, *cluster.others]
    assert len({host.run("readlink", "/proc/self/ns/net") for host in everyone}) == len(everyone)


def test_dask_across_hosts_gives_the_local_digest(cluster, recipe):
    launcher, source = cluster.launcher, "s3://data/raw"
    launcher.run(
        sys.executable, "-c", f"import s3fs; s3fs.S3FileSystem().put('{recipe.raw}', '{source}', True)"
    )
    flags = (*recipe.options, *dask_cluster.flags(cluster.address), "--json")
    summary = json.loads(launcher.run(*command("build", source, "s3://data/out", *flags)))
    assert (summary["digest"], summary["images_cached"]) == (recipe.digest, 0)

    working = ask_dask(launcher, cluster.address, "[task['worker'] for task in client.get_task_stream()]")
    assert {urlsplit(worker).hostname for worker in working} == {host.address for host in cluster.others[1:]}


def test_a_source_that_only_the_launcher_has_is_named(cluster, recipe):
    build = command("build", recipe.raw, "s3://data/other", *dask_cluster.flags(cluster.address))
    done = subprocess.run(cluster.launcher.command(*build), capture_output=True, text=True)
    assert done.returncode == 2 and f"cannot see {recipe.raw}" in done.stderr


def test_beams_own_runner_gives_the_local_digest(recipe, tmp_path):
    flags = ("--runner", "FnApiRunner", "--workers", 2)
    assert cli_json("build", recipe.raw, tmp_path, *recipe.options, *flags)["digest"] == recipe.digest


@pytest.mark.prism
def test_prism_gives_the_local_digest(recipe, prism, tmp_path):
    assert cli_json("build", recipe.raw, tmp_path, *recipe.options, *prism)["digest"] == recipe.digest
