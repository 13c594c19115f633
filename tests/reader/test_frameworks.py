"""The adapters. Each script runs once, in a process of its own, and the tests look at what it saw."""

import pytest
from support import put, run_python

import shardwright as sw

TORCH = """
import json, sys
import numpy as np, torch
from torch.utils.data import DataLoader
import shardwright as sw

def seen(batches):
    return [[b["id"], b["image"][:, :, 0, 1].tolist()] for b in batches]

def main():
    train = sw.open(sys.argv[1])
    loader = train.shard(2, 1).shuffle(seed=1).crop((20, 30), random=True, flip=True).batch(4).prefetch(2)
    data, found = loader.to_torch(), {}
    found["len"] = len(DataLoader(data, batch_size=None))
    found["types"] = {k: [str(v.dtype), list(v.shape)] for k, v in next(iter(data)).items() if k != "id"}
    for name, workers, start in (("main", 0, None), ("fork", 3, "fork"), ("spawn", 2, "spawn")):
        batches = DataLoader(
            data, None, num_workers=workers, multiprocessing_context=start, persistent_workers=workers > 0
        )
        data.set_epoch(0)
        passes = [seen(batches)]
        data.set_epoch(1)
        passes.append(seen(batches))
        state = json.loads(json.dumps(data.state_after(2)))
        data.set_epoch(0)
        data.load_state_dict(state)
        data.set_epoch(data.epoch)
        passes.append(seen(batches))
        found[name] = passes + [data.state_after(1)]
    mapped = DataLoader(train.resize((8, 6)), batch_size=16, shuffle=True, num_workers=2)
    found["map style"] = [[list(b["image"].shape), b["id"]] for b in mapped]
    arrays = sw.from_arrays((np.zeros((3, 5, 4, 1), np.float32), np.arange(3))).batch(2, "pad").to_torch()
    found["arrays"] = [[list(t.shape), str(t.dtype)] for t in next(iter(arrays))]
    print(json.dumps(found))

if __name__ == "__main__":
    main()
"""

TENSORFLOW = """
import json, sys
import numpy as np, tensorflow as tf
import shardwright as sw

def spec(dataset):
    return tf.nest.map_structure(lambda s: f"{s.dtype.name}{s.shape.as_list()}", dataset.element_spec)

def seen(dataset):
    batches = dataset.as_numpy_iterator()
    return [[[i.decode() for i in b["id"]], b["image"][:, 0, 1].tolist()] for b in batches]

train = sw.open(sys.argv[1])
loader = train.shard(2, 1).shuffle(seed=1).crop((20, 30), random=True, flip=True).batch(4).prefetch(2)
data, batches = loader.to_tf(), iter(loader)
next(batches), next(batches)
small = train.resize((8, 6))
datasets = {
    "batches": data,
    "samples": train.to_tf(),
    "padded": small.batch(4, "pad").to_tf(as_supervised=True),
    "endless": small.repeat().batch(4).to_tf(as_supervised=True),
    "mapped": small.map(lambda s: (s["image"] / np.float32(255), np.arange(s["label"]))).to_tf(),
}
print(json.dumps({
    "specs": {name: spec(dataset) for name, dataset in datasets.items()},
    "counts": {name: sum(1 for _ in datasets[name].take(60)) for name in list(datasets)[1:]},
    "cardinalities": [int(datasets[name].cardinality()) for name in ("batches", "endless")],
    "passes": [seen(data), seen(data), seen(loader.to_tf(state=batches.state_dict()))],
}))
"""


@pytest.fixture(scope="module")
def two_epochs(photos):
    loader = sw.open(photos).shard(2, 1).shuffle(seed=1).crop((20, 30), random=True, flip=True).batch(4)
    return [[batch["id"].tolist(), batch["image"][:, 0, 1].tolist()] for batch in loader.repeat(2)]


def test_pytorch_gets_the_loaders_own_batches_with_any_workers(photos, two_epochs, tmp_path):
    script = put(tmp_path / "script.py", TORCH)  # Spawned workers import the main module from its file.
    found = run_python(f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')", photos)
    assert found["len"] == 7
    assert found["types"] == {"image": ["torch.uint8", [4, 3, 20, 30]], "label": ["torch.int64", [4]]}
    for start in ("main", "fork", "spawn"):
        first, second, resumed, state = found[start]
        assert first + second == two_epochs, start
        assert resumed == second[2:], start
        assert (state["epoch"], state["offset"]) == (1, 24)
    assert [shape for shape, _ in found["map style"]] == [[16, 8, 6, 3]] * 3 + [[2, 8, 6, 3]]
    assert len({name for _, ids in found["map style"] for name in ids}) == 50
    assert found["arrays"] == [[[2, 1, 5, 4], "torch.float32"], [[2], "torch.int64"], [[2], "torch.bool"]]


def test_tensorflow_gets_the_loaders_own_batches_and_a_full_spec(photos, two_epochs):
    found = run_python(TENSORFLOW, photos)
    assert found["specs"] == {
        "batches": {"image": "uint8[None, 20, 30, 3]", "label": "int64[None]", "id": "string[None]"},
        "samples": {"image": "uint8[None, None, 3]", "label": "int64[]", "id": "string[]"},
        "padded": ["uint8[4, 8, 6, 3]", "int64[4]", "float32[4]"],
        "endless": ["uint8[4, 8, 6, 3]", "int64[4]"],
        "mapped": ["float32[8, 6, 3]", "int64[None]"],
    }
    assert found["counts"] == {"samples": 50, "padded": 13, "endless": 60, "mapped": 50}
    assert found["cardinalities"] == [7, -1]
    assert found["passes"] == [two_epochs[:7], two_epochs[7:], two_epochs[2:7]]


def test_a_dataset_is_a_grain_source_whose_checkpoints_survive_a_move(photos, copy):
    code = """
import json, sys
import grain
import shardwright as sw

def samples(path):
    source = sw.open(path, "val")
    sampler = grain.samplers.IndexSampler(len(source), grain.sharding.NoSharding(), True, 1, seed=0)
    return iter(grain.DataLoader(data_source=source, sampler=sampler))

first, second = samples(sys.argv[1]), samples(sys.argv[2])
ids = [next(first)["id"] for _ in range(3)]
second.set_state(first.get_state())
batched = grain.MapDataset.source(sw.open(sys.argv[1], "val").crop(8)).shuffle(0).batch(7)
print(json.dumps([ids + [sample["id"] for sample in second], batched[0]["image"].shape]))
"""
    ids, shape = run_python(code, photos, copy(photos))
    assert sorted(ids) == sorted(sample["id"] for sample in sw.open(photos, "val"))
    assert shape == [7, 8, 8, 3]
