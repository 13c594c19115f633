"""`bucket` and `resize(fit="crop")`."""

import itertools
import json
import math
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import ROOT, cli_json, encoded, picture, psnr, put, run_python

import shardwright as sw

SHAPES = [(16, 16), (12, 20), (20, 12), (4, 64)]  # No image is near the last.
SIZES_WH = [(40, 40)] * 17 + [(42, 39)] * 6 + [(60, 36), (48, 32)] * 6 + [(32, 56)] * 5


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    raw = tmp_path_factory.mktemp("buckets") / "raw"
    for number, size in enumerate(SIZES_WH):
        put(raw / f"{number}.png", encoded(picture(number, size), "PNG"))
        put(raw / f"{number}.txt", f"picture {number}")
    return cli_json("build", raw, raw.parent / "out", "--samples-per-shard", 9)["path"]


def nearest(sample_id):
    width, height = SIZES_WH[int(sample_id.partition(".")[0])]
    return min(SHAPES, key=lambda shape: abs(math.log(shape[1] / shape[0] * height / width)))


def real_ids(batch):
    return list(batch["id"][batch["mask"]] if "mask" in batch else batch["id"])


def run_ranks(chain, ranks, batch_size, remainder, state=None, most_steps=None):
    """The ids of each step over all ranks, and the state after them. It checks each step's shape."""
    loaders = [chain.shard(ranks, rank).batch(batch_size, remainder).repeat(2) for rank in range(ranks)]
    iterators = [iter(loader) for loader in loaders]
    for iterator in iterators if state else ():
        iterator.load_state_dict(json.loads(json.dumps(state)))
    steps = []
    together = zip(*iterators, strict=True)
    while len(steps) != most_steps and (batches := next(together, None)):
        ids = [name for batch in batches for name in real_ids(batch)]
        shapes = {batch["image"].shape[1:3] for batch in batches}
        assert shapes == {nearest(name) for name in ids} and len(shapes) == 1
        steps.append(ids)
    states = [iterator.state_dict() for iterator in iterators]
    assert all(one == states[0] for one in states)
    if state is None and most_steps is None:
        assert {len(loader) for loader in loaders} == {len(steps)} == {2 * loaders[0].steps_per_epoch}
    return steps, states[0]


SHARING = st.tuples(st.integers(1, 4), st.integers(1, 6))
SHUFFLES = st.sampled_from([None, {}, {"seed": 3}, {"buffer_size": 7}, {"run": 4}])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(SHARING, SHARING, st.sampled_from(["keep", "pad"]), SHUFFLES, st.integers(0, 25))
def test_each_sample_comes_once_an_epoch_however_it_is_shared_and_resumed(
    dataset, before, after, remainder, shuffle, taken
):
    data = sw.open(dataset, workers=1)
    chain = data.bucket(SHAPES) if shuffle is None else data.bucket(SHAPES).shuffle(**shuffle)
    try:
        whole, _ = run_ranks(chain, *before, remainder)
        first, state = run_ranks(chain, *before, remainder, most_steps=taken)
        same, _ = run_ranks(chain, *before, remainder, state)
        other, _ = run_ranks(chain, *after, remainder, state)
    except sw.UsageError as error:
        assert remainder == "keep" and "in the bucket" in str(error)
        assume(False)
    assert first + same == whole
    for steps in (whole, first + other):
        ids = [name for step in steps for name in step]
        assert sorted(ids[:40]) == sorted(ids[40:]) == sorted(data.ids)


def test_dropping_loses_only_each_buckets_short_batch(dataset):
    chain = sw.open(dataset).shuffle().bucket(SHAPES)
    steps, state = run_ranks(chain, 2, 3, "drop")
    assert Counter(nearest(step[0]) for step in steps) == {(16, 16): 2 * 3, (12, 20): 2 * 2}
    assert {len(set(step)) for step in steps} == {6} and (state["epoch"], state["offset"]) == (2, [0, 0, 0])
    first, state = run_ranks(chain, 2, 3, "drop", most_steps=3)
    assert first + run_ranks(chain, 2, 3, "drop", state)[0] == steps


def test_shapes_are_mixed_through_the_epoch_and_anew_in_each(dataset):
    loader = sw.open(dataset).shuffle().bucket(SHAPES).batch(2)
    first, second = ([batch["image"].shape[1:3] for batch in loader] for _ in range(2))
    assert first != second
    assert sum(one != other for one, other in itertools.pairwise(first)) > 6


def test_an_endless_loader_and_steps_by_number_agree_with_passes(dataset):
    chain = sw.open(dataset).shuffle().bucket(SHAPES, random=True, flip=True)
    loader = chain.batch(4)
    passes = [batch for _ in range(3) for batch in loader]
    endless = chain.repeat().batch(4)
    for number, (batch, again) in enumerate(zip(passes, endless)):
        assert (batch["image"] == again["image"]).all() and list(endless[number]["id"]) == list(batch["id"])


def test_chosen_and_joined_samples_keep_their_shapes(dataset):
    data = sw.open(dataset, fields=["txt"])
    joined = sw.concat([data.select(slice(None, None, -3)), data.select([0, 1])])
    batches = list(joined.bucket(SHAPES).batch(3))
    assert sorted(name for batch in batches for name in batch["id"]) == sorted(joined.ids)
    for batch in batches:
        assert {nearest(name) for name in batch["id"]} == {batch["image"].shape[1:3]}
        assert list(batch["txt"]) == [f"picture {name.partition('.')[0]}" for name in batch["id"]]


def test_among_shapes_of_one_ratio_the_area_decides(dataset):
    squares = sw.open(dataset).select(ids=["0.png"])
    assert squares.bucket([(8, 8), (32, 32), (128, 128)])[0]["image"].shape == (32, 32, 3)


@pytest.mark.parametrize("shape", [(16, 16), (12, 24), (72, 48)])
def test_a_crop_to_fit_is_pillows(dataset, shape):
    data = sw.open(dataset).select(ids=["24.png"])  # 48 x 32, which each shape cuts at whole pixels.
    expected = ImageOps.fit(Image.fromarray(data[0]["image"]), shape[::-1], Image.Resampling.LANCZOS)
    assert psnr(data.resize(shape, fit="crop")[0]["image"], np.asarray(expected)) > 45
    assert psnr(data.bucket([shape])[0]["image"], np.asarray(expected)) > 45


@pytest.mark.parametrize(
    ("chain", "said"),
    [
        (lambda data: data.bucket([]), "list of"),
        (lambda data: data.bucket((256, 256)), "list of"),
        (lambda data: data.bucket([(256, 0)]), "list of"),
        (lambda data: data.resize(8).bucket(SHAPES), "before any resize"),
        (lambda data: data.map(dict).bucket(SHAPES), "before any resize"),
        (lambda data: data.bucket(SHAPES).bucket(SHAPES), "once"),
        (lambda data: iter(data.shard(6, 0).bucket(SHAPES).batch(2)), r'\(20, 12\), 5 samples.*"pad"'),
        (lambda data: iter(data.bucket(SHAPES).batch(30, "drop")), "largest bucket has 23"),
        (lambda data: sw.from_arrays(np.zeros((2, 4, 4, 3), np.uint8)).bucket(SHAPES), "Build it"),
    ],
)
def test_what_cannot_work_is_refused(dataset, chain, said):
    with pytest.raises(sw.UsageError, match=said):
        chain(sw.open(dataset))


def test_a_state_fits_only_the_same_buckets(dataset):
    data = sw.open(dataset)
    loaders = [data, data.bucket(SHAPES), data.bucket(SHAPES[:2])]
    for saved in loaders:
        for other in (one for one in loaders if one is not saved):
            with pytest.raises(sw.UsageError, match="saved with buckets"):
                iter(other).load_state_dict(iter(saved).state_dict())
    for offset in (3, [1, 1], [0, 0, 6], [0, 0, "1"]):
        with pytest.raises(sw.UsageError, match="not a loader's state"):
            iter(loaders[1]).load_state_dict({**iter(loaders[1]).state_dict(), "offset": offset})


# So many shapes that a position has more than 64 bits.
MANY = """
import json, sys
import shardwright as sw
data = sw.open(sys.argv[1])
data = data.select([*range(40)] * 2000)
loader = data.shard(2, 1).shuffle().bucket([(8, 8), (13, 14), (6, 10), (8, 12), (14, 8)]).batch(3)
"""

TORCH = """
from itertools import islice
from torch.utils.data import DataLoader
def ids(batches, count):
    return [list(batch["id"]) for batch in islice(batches, count)]
found = {"plain": ids(loader.repeat(2), 12)}
batches = loader.to_dataloader(2)
first = ids(batches, 5)
state = json.loads(json.dumps(batches.state_dict()))
resumed = loader.to_dataloader()
resumed.load_state_dict(state)
found["to_dataloader"] = first + ids(resumed, 7)
dataset = loader.to_torch()
dataset.load_state_dict(state)
found["to_torch"] = first + ids(DataLoader(dataset, None, num_workers=2), 7)
dataset.set_epoch(1)
print(json.dumps([found, ids(dataset, 1), list(loader.repeat(2)[len(loader)]["id"])]))
"""

TENSORFLOW = """
small = sw.open(sys.argv[1]).bucket([(8, 8), (6, 10), (14, 8)])
found = []
for chain in (small, small.map(lambda sample: {"image": sample["image"]})):
    found.append([list(batch["image"].shape) for batch in chain.batch(4).to_tf()])
print(json.dumps([*found, [list(batch["image"].shape) for batch in small.batch(4)]]))
"""


def test_pytorchs_adapters_give_the_same_steps_and_resume(dataset):
    found, second_epoch, expected = run_python(MANY + TORCH, dataset)
    assert found["plain"] == found["to_dataloader"] == found["to_torch"]
    assert second_epoch == [expected]


def test_tensorflow_takes_every_shape(dataset):
    plain, mapped, expected = run_python(MANY + TENSORFLOW, dataset)
    assert plain == mapped == expected and len({tuple(shape[1:]) for shape in expected}) == 3


def test_the_example_with_captions_learns(dataset):
    command = [sys.executable, ROOT / "examples/train_text_to_image.py", dataset, "--size", "32"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert sum(result["samples"].values()) == 3 * 40 and len(result["samples"]) >= 3
    assert result["last_loss"] < result["first_loss"] / 2
