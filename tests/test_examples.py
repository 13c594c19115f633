"""Each example, run as its reader would run it, at a small size."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT, class_folders, cli_json, encoded, picture, put, run_python

import shardwright as sw

COLOURS = ("red", "green", "blue")


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Tinted pictures. Some held-out ones are in the wrong folder, so no model gets all of them right."""
    root = tmp_path_factory.mktemp("colours")
    for split, count in (("train", 48), ("val", 21)):
        for i in range(count):
            tint = np.eye(3)[(i + (split == "val" and i < 3)) % 3] * 127
            pixels = (np.asarray(picture([count, i])) // 2 + tint).astype(np.uint8)
            put(root / "colours" / split / COLOURS[i % 3] / f"{i}.jpg", encoded(Image.fromarray(pixels)))
    built = cli_json("build", root / "colours", root / "out", "--samples-per-shard", 20)
    return root / "out" / "colours" / "1.0.0", built["splits"]


def example(name, *arguments, launcher=()):
    done = subprocess.run(
        [sys.executable, *map(str, (*launcher, ROOT / "examples" / name, *arguments))],
        capture_output=True,
        text=True,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stdout


def torchrun():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    )


def test_keras_learns(colours):
    result, _ = example("train_keras.py", colours[0], "--epochs", 6, "--size", 16, "--batch", 8)
    assert result == {"samples": 21, "accuracy": pytest.approx(18 / 21)}


@pytest.mark.slow
def test_pytorch_resumes_on_two_processes_and_one_process_evaluates_alike(colours, tmp_path):
    call = ("train_torch.py", colours[0], "--checkpoint", tmp_path / "run.pt", "--epochs", 4, "--size", 16)
    call += ("--batch", 16)
    stopped, _ = example(*call, "--stop-at", 7, launcher=torchrun())
    finished, log = example(*call, "--workers", 1, launcher=torchrun())
    assert (stopped["step"], finished["step"], finished["samples"]) == (7, 12, 21)
    assert [line.split(":")[0] for line in log.splitlines()[:-1]] == ["epoch 3", "epoch 4"]
    assert 12 <= finished["right"] <= 18
    assert example(*call)[0] == finished


def test_stock_webdataset_reads_every_sample(colours):
    result, _ = example("read_webdataset.py", colours[1]["train"]["webdataset"], "--size", 16)
    assert result == {"image": [3, 16, 16], "label_counts": {"0": 16, "1": 16, "2": 16}}


@pytest.mark.slow
def test_stock_tfds_reads_every_sample(colours):
    result, _ = example("read_tfds.py", colours[0], "--split", "val", "--size", 16)
    assert result == {"image": [16, 16, 3], "class_counts": dict.fromkeys(COLOURS, 7)}


EMBED_BY_HAND = """
import json, sys, timm, torch
from PIL import Image
model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
as_input = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
with torch.inference_mode():
    print(json.dumps(model(torch.stack([as_input(Image.open(path)) for path in sys.argv[1:]])).tolist()))
"""


def test_embed_with_timm_stores_each_images_own_embedding(tmp_path):
    raw = class_folders(tmp_path / "raw", 3, extension="png")
    counts, _ = example("embed_with_timm.py", raw, tmp_path / "out")
    samples = list(sw.open(tmp_path / "out/embedded", split="train", fields=["embedding"]))
    expected = run_python(EMBED_BY_HAND, *(raw / sample["id"] for sample in samples))
    assert counts == {"train": 6}
    assert np.allclose([sample["embedding"] for sample in samples], expected, atol=1e-4)
    assert not np.allclose(expected[0], expected[1], atol=1e-2)
