"""Builds on a real Dask cluster: what they give, what they say, and what crosses the network."""

import os
import shutil
import subprocess
import sys

import dask_cluster
import numpy as np
import pytest
import servers
from PIL import Image
from support import ROOT, class_folders, cli, cli_json, encoded, files_of, put, sidecar_folders

import shardwright
from shardwright import UsageError
from shardwright.runners.options import choose_runner


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with dask_cluster.cluster(tmp_path_factory.mktemp("dask")) as address:
        yield address


@pytest.fixture(scope="module")
def empty_cluster(tmp_path_factory):
    with dask_cluster.scheduler(tmp_path_factory.mktemp("empty")) as (address, _):
        yield address


def test_the_tests_cluster_listens_only_on_loopback(address):
    seen = servers.listening_addresses(os.getpid())
    assert any(address.endswith(f":{each.port}") for each in seen)
    assert servers.beyond_loopback(seen) == []


@pytest.mark.parametrize("stratify", [(), ("--stratify",)])
def test_a_later_version_with_copies_and_fixes_has_the_digest_of_a_local_build(address, tmp_path, stratify):
    raw = class_folders(tmp_path / "pets", 12)
    flags = ("--splits", "train=0.6,val=0.4", *stratify, "--exclude", put(tmp_path / "x", "cat/0001.jpg"))
    cli("build", raw, tmp_path / "here", *flags)
    shutil.copytree(tmp_path / "here/pets", tmp_path / "there/pets")
    shutil.copytree(raw / "dog", raw / "ant")
    here = cli_json("build", raw, tmp_path / "here", *flags, "--version", "next", "--workers", 1)
    there = cli_json(
        "build", raw, tmp_path / "there", *flags, "--version", "next", *dask_cluster.flags(address)
    )
    assert here["digest"] == there["digest"] and "earlier_version" in there["recipe"]


def start_counting_received_bytes():
    from distributed.comm import tcp

    from_frames, tcp.received_bytes = tcp.from_frames, 0

    def counting(frames, *arguments, **keywords):
        tcp.received_bytes += sum(memoryview(frame).nbytes for frame in frames)
        return from_frames(frames, *arguments, **keywords)

    tcp.from_frames = counting


def received_bytes():
    from distributed.comm import tcp

    return tcp.received_bytes


def test_no_images_bytes_cross_the_scheduler_or_a_shuffle_and_progress_shows(address, tmp_path):
    """The images are noise, so nothing could make them smaller on the way."""
    import cloudpickle

    for i in range(24):
        noise = np.random.default_rng(i).integers(0, 256, (800, 800, 3), np.uint8)
        put(tmp_path / f"raw/{i % 2}/{i}.png", encoded(Image.fromarray(noise), "PNG", compress_level=0))
    image_bytes = (tmp_path / "raw/0/0.png").stat().st_size
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with dask_cluster.connect(address) as client:

        def total_received():
            return client.run_on_scheduler(received_bytes) + sum(client.run(received_bytes).values())

        client.run_on_scheduler(start_counting_received_bytes)
        client.run(start_counting_received_bytes)
        client.get_task_stream()  # The first call starts the record.
        flags = (*dask_cluster.flags(address), "--dask_npartitions", 2)
        done = cli("build", tmp_path / "raw", tmp_path / "out", "--resize", 790, *flags)
        in_the_build, tasks = total_received(), client.get_task_stream()
        client.scatter(noise.tobytes(), direct=False)
        assert total_received() - in_the_build > image_bytes  # The count does see such bytes.

    # The launcher's side talks to the scheduler alone, so all that it gets has been counted there.
    assert in_the_build < 24 * image_bytes / 8
    assert 0 < sum(task["nbytes"] for task in tasks) < image_bytes
    assert len({task["worker"] for task in tasks}) == 2
    assert "writing shards: 24 of 24" in done.stderr


def test_a_workers_error_is_our_own_message(address, tmp_path):
    raw = sidecar_folders(tmp_path / "pets")
    put(raw / "train/000001.jpg", b"")
    with pytest.raises(shardwright.DataError, match=r"(?s)^1 of 16 samples are bad.*--max-errors 1\.$"):
        shardwright.build(raw, tmp_path / "out", runner="DaskRunner", dask_client_address=address)
    assert list((tmp_path / "out/.shardwright/runs").iterdir()) == []


def test_the_example_of_a_pipeline_of_your_own_gives_one_dataset_here_and_on_dask(address, tmp_path):
    example = [sys.executable, ROOT / "examples/custom_pipeline.py", class_folders(tmp_path / "raw", 3)]
    subprocess.run([*example, tmp_path / "here"], check=True)
    subprocess.run([*example, tmp_path / "there", *dask_cluster.flags(address)], check=True)
    assert files_of(tmp_path / "here/landscapes") == files_of(tmp_path / "there/landscapes") != {}


def refusal(address, folder, source=None, **worker):
    """What a build says of a cluster with one such worker. It must have done no work."""
    raw, home = sidecar_folders(folder / "pets"), folder / "worker"
    (home / "pets").mkdir(parents=True)  # As a share that is not mounted leaves it.
    with dask_cluster.workers(address, home, 1, **worker):
        flags = (*dask_cluster.flags(address), "--dask_connection_timeout", 120)
        message = cli("build", source or raw, folder / "out", *flags, status=2, cwd=folder).stderr
    assert files_of(folder / "out") == {}
    assert "error: the Dask worker tcp://127.0.0.1:" in message
    return message


def test_a_worker_that_lacks_the_package_is_named(empty_cluster, tmp_path):
    hide = put(tmp_path / "hide.py", "import sys; sys.modules['shardwright'] = None")
    message = refusal(empty_cluster, tmp_path, options=("--no-nanny", "--preload", hide))
    assert "cannot load the pipeline" in message and "Install the launcher's shardwright" in message


def test_a_worker_with_other_code_is_named(empty_cluster, tmp_path):
    package = shutil.copytree(ROOT / "shardwright", tmp_path / "other/shardwright")
    with (package / "__init__.py").open("a") as file:
        file.write("__version__ = '0.0.1'\n")
    message = refusal(
        empty_cluster, tmp_path, env={"PYTHONPATH": str(package.parent)}, options=["--no-nanny"]
    )
    assert "has shardwright 0.0.1" in message and f"the launcher has {shardwright.__version__}" in message


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_worker_that_cannot_see_the_source_is_named(empty_cluster, tmp_path):
    """This path is another folder in each process."""
    message = refusal(empty_cluster, tmp_path, "/proc/self/cwd/pets", options=["--no-nanny"])
    assert "cannot see /proc/self/cwd/pets/" in message and "shared file system" in message


def test_no_scheduler_and_no_worker_are_errors_and_no_hang(empty_cluster):
    from shardwright.runners.dask.options import DaskSettings
    from shardwright.runners.dask.runner import DaskRunner

    [closed_port] = servers.free_ports()
    with pytest.raises(UsageError, match="cannot reach a Dask scheduler"):
        DaskRunner(DaskSettings(f"tcp://127.0.0.1:{closed_port}", 1, None)).count_threads()
    with pytest.raises(UsageError, match="had no worker in 3 s"):
        DaskRunner(DaskSettings(empty_cluster, 3, None)).count_threads()


@pytest.mark.parametrize(
    ("runner", "arguments", "said"),
    [
        ("DaskRunner", [], "Add --dask_client_address"),
        (None, ["--dask_client_address=tcp://127.0.0.1:1"], "Add --runner DaskRunner"),
        (None, ["--dask_npartitions=4"], "Add --runner DaskRunner"),
        ("dask", ["--dask_client_address=tcp://127.0.0.1:1", "--dask_npartitions=0"], "above 0"),
        ("dask", ["--dask_client_address=tcp://127.0.0.1:1", "--dask_partition_size=9"], "no option"),
    ],
)
def test_wrong_options_are_refused(runner, arguments, said):
    with pytest.raises(UsageError, match=said):
        choose_runner(runner, arguments, None, False)
