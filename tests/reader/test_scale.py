"""Many samples and many shards, made by listing one real shard many times."""

import dataclasses
import os

import numpy as np
from support import run_python

import shardwright as sw
from shardwright.dataset import index, manifest
from shardwright.reader.data import locate

FIRST_BATCH = """
import json, re, resource, sys
import numpy as np, psutil
import shardwright as sw
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
batches = iter({}.shuffle().repeat().batch({}).prefetch(2))
batches.load_state_dict(batches.state_dict() | dict(epoch=90, offset=9_000))
batch = next(batches)
# On Linux, getrusage would count what the parent held before the exec.
status = open("/proc/self/status").read() if sys.platform == "linux" else ""
peak = int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) << 10 if status else psutil.Process().memory_info().rss
print(json.dumps([len(batch["image"]), peak]))
"""


def multiply(dataset, rows_times, shard_times):
    """Make train consist of links to its first shard, whose index lists each sample many times."""
    found = manifest.load(str(dataset))
    shard = found.shards["train"][0]
    held = index.load(str(dataset), shard)
    rows = [held[position] for position in range(len(held))] * rows_times
    data = index.encode(rows, ["tfrecord"])
    (dataset / "big.idx").write_bytes(data)
    shards = []
    for n in range(shard_times):
        files = {"index": manifest.describe("big.idx", data) if n == 0 else shards[0].files["index"]}
        files["tfrecord"] = dataclasses.replace(shard.files["tfrecord"], path=f"link-{n}")
        os.link(dataset / shard.files["tfrecord"].path, dataset / f"link-{n}")
        shards.append(manifest.Shard(len(rows), files))
    found = dataclasses.replace(found, shards={"train": shards})
    (dataset / "manifest.json").write_bytes(found.sealed().to_bytes())


def test_ten_million_samples_in_a_thousand_shards_take_little_memory_and_few_files(photos, copy):
    dataset = copy(photos)
    multiply(dataset, 1000, 1000)
    assert len(sw.open(dataset)) == 10_000_000
    size, peak = run_python(FIRST_BATCH.format("sw.open(sys.argv[1]).crop(8)", 512), dataset)
    assert size == 512 and peak < 500e6


def test_ten_million_mapped_rows_stay_on_disk(tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (10_000_000, 8, 8, 3))
    source = 'sw.from_arrays({"image": np.load(sys.argv[1], mmap_mode="r")})'
    size, peak = run_python(FIRST_BATCH.format(source, 8), tmp_path / "x.npy")
    assert size == 8 and peak < 500e6


def test_indexes_that_are_not_held_in_memory_give_the_same_samples(photos, monkeypatch):
    def samples():
        [batch] = sw.open(photos, decode=False).shuffle().batch(50)
        return [values.tolist() for values in batch.values()]

    expected = samples()
    monkeypatch.setattr(locate, "_BUDGET", 2 * (photos / "index" / "train-000000.idx").stat().st_size)
    assert samples() == expected
