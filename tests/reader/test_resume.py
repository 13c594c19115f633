import itertools
import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import run_python

import shardwright as sw

CHAIN = (
    "sw.open(path).shard(world, rank).shuffle(seed=4).repeat(3).crop(64, random=True, flip=True)"
    ".random_map(lambda s, rng: {**s, 'noise': rng.random()}).batch(12 // world).prefetch(3)"
)


def chain(path, world=1, rank=0):
    return eval(CHAIN, {"sw": sw, "path": path, "world": world, "rank": rank})


def summary(batch):
    return list(
        map(list, zip(batch["id"], batch["image"].sum((1, 3))[:, 0].tolist(), batch["noise"].tolist()))
    )


def resumed(loader, state):
    batches = iter(loader)
    batches.load_state_dict(json.loads(json.dumps(state)))
    return batches


def test_a_state_under_prefetch_resumes_in_a_new_process_on_other_ranks(photos):
    batches = iter(chain(photos, 2, 1))
    for _ in range(5):
        next(batches)
    code = f"""
import json, sys
import shardwright as sw
path, world, ranks = sys.argv[1], 3, []
for rank in range(world):
    batches = iter({CHAIN})
    batches.load_state_dict(json.loads(sys.argv[2]))
    ranks.append([
        list(zip(b["id"], b["image"].sum((1, 3))[:, 0].tolist(), b["noise"].tolist())) for b in batches
    ])
print(json.dumps([sum(step, []) for step in zip(*ranks)]))
"""
    rest = [summary(batch) for batch in chain(photos)][5:]
    assert len(rest) == 8
    assert run_python(code, photos, json.dumps(batches.state_dict())) == rest


@given(
    size=st.integers(4, 40),
    before=st.tuples(st.integers(1, 4), st.integers(2, 5)),
    after=st.tuples(st.integers(1, 4), st.integers(1, 5)),
    taken=st.integers(0, 12),
)
def test_any_other_ranks_and_batch_get_exactly_what_is_left(size, before, after, taken):
    base = sw.from_arrays(np.arange(size), workers=1).shuffle(7)

    def ranks(world, batch):
        return [base.shard(world, rank).batch(batch, "pad").repeat(2) for rank in range(world)]

    def values(iterators, steps=None):
        return [x for step in itertools.islice(zip(*iterators), steps) for b, mask in step for x in b[mask]]

    old = [iter(loader) for loader in ranks(*before)]
    seen = values(old, taken)
    assert all(batches.state_dict() == old[0].state_dict() for batches in old)
    seen += values([resumed(loader, old[-1].state_dict()) for loader in ranks(*after)])
    assert seen == base.repeat(2).batch(2 * size)[0].tolist()


@given(
    size=st.integers(3, 30),
    remainder=st.sampled_from(["keep", "drop"]),
    inner=st.integers(1, 2),
    taken=st.integers(0, 20),
)
def test_the_same_chain_resumes_with_the_same_batches(size, remainder, inner, taken):
    assume(remainder == "keep" or size >= 6)
    loader = sw.from_arrays(np.arange(size)).shard(3, 2).shuffle().repeat(inner).batch(2, remainder).repeat(3)
    batches = iter(loader)
    list(itertools.islice(batches, taken))
    rest = [loader[step].tolist() for step in range(taken, len(loader))]
    assert [b.tolist() for b in resumed(loader, batches.state_dict())] == rest


def test_resuming_reads_nothing_that_it_skips(photos, copy):
    dataset = copy(photos)
    loader = sw.open(dataset).resize((8, 8)).batch(10).prefetch(2)
    batches = iter(loader)
    list(itertools.islice(batches, 3))
    state, rest = batches.state_dict(), [batch["id"].tolist() for batch in batches]
    for path in dataset.glob("*-train.tfrecord-0000[012]-*"):
        path.unlink()
    assert [batch["id"].tolist() for batch in resumed(loader, state)] == rest != []


def test_a_state_can_be_loaded_into_an_iterator_that_is_running_or_spent():
    batches = iter(sw.from_arrays(np.arange(6)).prefetch(2))
    next(batches)
    state = batches.state_dict()
    next(batches)
    for _ in range(2):
        batches.load_state_dict(state)
        assert list(batches) == [1, 2, 3, 4, 5]


def test_a_state_of_the_first_release_still_loads():
    state = {
        "version": 1,
        "dataset": "31af2ea6e66472e9",
        "shuffle": True,
        "window": 4,
        "seed": 2,
        "epoch": 1,
        "offset": 2,
    }
    loader = sw.from_arrays(np.arange(10, dtype="<i8")).shuffle(4, seed=2).repeat(2).batch(3)
    assert [batch.tolist() for batch in resumed(loader, state)] == [[0, 2, 5], [7, 6, 4], [9, 8]]


def test_a_state_names_its_dataset_by_digest_and_split(photos, copy):
    digest = json.loads((photos / "manifest.json").read_text())["digest"]
    assert iter(sw.open(copy(photos), "val")).state_dict()["dataset"] == f"{digest[:16]}/val"


def test_a_state_of_other_data_or_another_order_is_refused(photos):
    train = sw.open(photos)
    state = iter(train.shuffle(seed=1)).state_dict()
    for loader, change, message in [
        (sw.open(photos, "val").shuffle(seed=1), {}, "saved with dataset"),
        (train.shuffle(seed=2), {}, "seed 1, and this loader has seed 2"),
        (train.shuffle(10, seed=1), {}, "window"),
        (train, {}, "shuffle True"),
        (train.shuffle(seed=1), {"version": 2}, "Upgrade"),
        (train.shuffle(seed=1), {"offset": 50}, "not a loader's state"),
        (train.shuffle(seed=1), {"epoch": "1"}, "not a loader's state"),
        (train.shuffle(seed=1), {"epoch": 3}, "higher count"),
    ]:
        with pytest.raises(sw.UsageError, match=message):
            resumed(loader, state | change)
    with pytest.raises(sw.UsageError, match="saved with dataset"):
        resumed(sw.from_arrays(np.ones(5)), iter(sw.from_arrays(np.zeros(5))).state_dict())
