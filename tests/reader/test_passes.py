"""Each whole pass moves on an epoch, alone and in every adapter. A look at the first batch does not."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import put, run_python

import shardwright as sw


def noisy(repeats=1):
    numbers = sw.from_arrays(np.arange(10), workers=1).shuffle()
    return numbers.random_map(lambda number, rng: number + rng.random()).batch(4).repeat(repeats)


def listed(batches):
    return [batch.tolist() for batch in batches]


@given(repeats=st.integers(1, 2), lengths=st.lists(st.integers(0, 7), max_size=6))
def test_only_whole_passes_move_on(repeats, lengths):
    loader, expected = noisy(repeats), listed(noisy(20))
    done = 0
    for length in lengths:
        taken = listed(itertools.islice(loader, length))
        assert taken == expected[done : done + min(length, len(loader))]
        done += len(loader) if length >= len(loader) else 0
        assert loader[1].tolist() == expected[1]


@given(passes=st.integers(0, 2), taken=st.integers(0, 3))
def test_a_state_of_any_pass_resumes_there_and_later_passes_follow(passes, taken):
    loader, expected = noisy(), listed(noisy(4))
    for _ in range(passes):
        list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, taken))
    for other in (noisy(), loader):
        resumed = iter(other)
        resumed.load_state_dict(json.loads(json.dumps(batches.state_dict())))
        assert listed(resumed) == expected[3 * passes + taken : 3 * passes + 3]
        assert listed(other) == expected[3 * passes + 3 : 3 * passes + 6]


def test_passes_side_by_side_are_one_epoch_and_a_new_chain_starts_at_the_first():
    loader, expected = noisy(), listed(noisy(2))
    assert [listed(pair) for pair in zip(loader, loader)] == [[step, step] for step in expected[:3]]
    assert listed(loader.prefetch(1)) == expected[:3]
    assert listed(loader) == expected[3:]


TORCH = """
import itertools, json, sys
import torch
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler
import shardwright as sw

def seen(batches):
    return [[list(b["id"]), b["image"].sum((1, 2, 3)).tolist()] for b in batches]

def passes(batches):
    found = []
    for _ in range(2):
        next(iter(batches))
        torch.manual_seed(0)  # New workers then have the seeds of the last ones.
        found += seen(itertools.islice(batches, len(batches)))
    return found + seen(batches)

def refusal(make):
    try:
        make()
    except sw.UsageError as error:
        return str(error)

def main():
    train = sw.open(sys.argv[1], workers=1)
    crops = train.crop(20, random=True)
    loader = crops.shuffle().batch(4)
    found = {"passes": {}}
    for name, options in {
        "no workers": {},
        "forked": {"num_workers": 2},
        "persistent": {"num_workers": 3, "persistent_workers": True},
        "spawned": {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "spawn"},
    }.items():
        found["passes"][f"to_torch, {name}"] = passes(DataLoader(loader.to_torch(), None, **options))
        if name != "spawned":
            found["passes"][f"to_dataloader, {name}"] = passes(loader.to_dataloader(**options))

    data = loader.to_torch()
    batches = DataLoader(data, None, num_workers=2)
    list(batches), list(batches)
    found["states"] = [data.epoch, data.state_after(2), data.state_after(13)]
    data.set_epoch(1)
    found["chosen"] = seen(batches)
    data.load_state_dict(data.state_after(12))
    found["resumed"] = seen(batches) + seen(batches)

    capped = loader.to_dataloader()
    found["capped"] = [seen(itertools.islice(capped, 6)) for _ in range(3)]
    found["starting over"] = [refusal(lambda: list(itertools.islice(data, 6))) for _ in range(3)]
    data.set_epoch(1)
    found["starting over"].append(seen(itertools.islice(data, 6)))

    found["map style"] = [
        [seen(batches), seen(batches)]
        for batches in (
            DataLoader(crops, 50),
            DataLoader(crops, 50, num_workers=1),
            DataLoader(crops.batch(50), None),
            DataLoader(ConcatDataset([crops]), 50),
        )
    ]
    half = train.crop(20).shard(2, 1)
    found["refused"] = [
        refusal(lambda: list(DataLoader(half, 4, sampler=DistributedSampler(half, 2, 1)))),
        refusal(lambda: list(DataLoader(half.batch(4), None, sampler=DistributedSampler(range(7), 2, 1)))),
        refusal(lambda: list(DataLoader(loader, None))),
    ]
    print(json.dumps(found))

if __name__ == "__main__":
    main()
"""


@pytest.fixture(scope="module")
def epochs(photos):
    loader = sw.open(photos).crop(20, random=True).shuffle().batch(4).repeat(3)
    steps = [[batch["id"].tolist(), batch["image"].sum((1, 2, 3)).tolist()] for batch in loader]
    return steps[:13], steps[13:26], steps[26:]


@pytest.fixture(scope="module")
def found(photos, tmp_path_factory):
    script = put(tmp_path_factory.mktemp("passes") / "script.py", TORCH)  # For spawned workers to import.
    return run_python(f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')", photos)


def test_pytorchs_adapters_move_on_with_any_workers(found, epochs):
    assert len(found["passes"]) == 7
    for name, steps in found["passes"].items():
        assert steps == [step for epoch in epochs for step in epoch], name


def test_epochs_and_states_follow_passes_that_ran_in_workers(found, epochs):
    epoch, within, at_the_end = found["states"]
    assert epoch == 1
    assert [(state["epoch"], state["offset"]) for state in (within, at_the_end)] == [(1, 8), (2, 0)]
    assert found["chosen"] == epochs[1]
    assert found["resumed"] == epochs[1][12:] + epochs[2]


def test_epochs_that_are_always_cut_short_do_not_repeat_in_silence(found, epochs):
    assert found["capped"] == [epoch[:6] for epoch in epochs]
    first, second, third, chosen = found["starting over"]
    assert first is second is None and "set_epoch()" in third
    assert chosen == epochs[1][:6]


def test_a_dataloader_over_the_loader_itself_gets_new_crops(found):
    for [(ids, sums)], [(later_ids, later_sums)] in found["map style"]:
        assert ids == later_ids and len(set(ids)) == 50
        assert sum(one != other for one, other in zip(sums, later_sums)) > 45


def test_a_dataloader_over_a_sharded_or_shuffled_loader_is_refused(found):
    of_samples, of_batches, shuffled = found["refused"]
    assert "sharded twice" in of_samples and of_batches == of_samples
    assert "to_dataloader()" in of_samples and "to_dataloader()" in shuffled


def test_tensorflow_moves_on_and_takes_views_of_several_sizes(photos, epochs):
    code = """
import json, sys
import shardwright as sw

train = sw.open(sys.argv[1])
data = train.crop(20, random=True).shuffle().batch(4).to_tf()
steps = []
for _ in range(3):
    next(iter(data))
    for batch in data.as_numpy_iterator():
        steps.append([[name.decode() for name in batch["id"]], batch["image"].sum((1, 2, 3)).tolist()])
views = train.transform(lambda image: [image.resize((8, 8)), image.resize((4, 4))]).batch(4).to_tf()
print(json.dumps([steps, [view.shape.as_list() for view in next(iter(views))["image"]]]))
"""
    steps, shapes = run_python(code, photos)
    assert steps == [step for epoch in epochs for step in epoch]
    assert shapes == [[4, 8, 8, 3], [4, 4, 4, 3]]
