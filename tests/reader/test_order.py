"""Order, sharding and batching, on arrays whose values are their own indices."""

import collections
import itertools

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import shardwright as sw
from shardwright.reader.order.epochs import Order


def numbers(size):
    return sw.from_arrays(np.arange(size), workers=1)


def real(batch, remainder):
    return (batch[0][batch[1]] if remainder == "pad" else batch).tolist()


@settings(max_examples=250)
@given(
    size=st.integers(1, 70),
    batch=st.integers(1, 9),
    world=st.integers(1, 5),
    window=st.none() | st.integers(1, 80),
    remainder=st.sampled_from(["keep", "drop", "pad"]),
    inner=st.integers(1, 2),
    outer=st.integers(1, 2),
)
@example(size=25, batch=4, world=3, window=None, remainder="keep", inner=1, outer=2)
@example(size=25, batch=4, world=3, window=None, remainder="pad", inner=1, outer=2)
def test_ranks_take_equal_steps_and_each_sample_once(size, batch, world, window, remainder, inner, outer):
    base = numbers(size).shuffle(window, seed=3)
    loaders = [base.shard(world, r).repeat(inner).batch(batch, remainder).repeat(outer) for r in range(world)]
    total = size * inner
    impossible = total < world or (batch == 1 and total % world != 0)
    if impossible and remainder == "keep":
        for loader in loaders:
            with pytest.raises(sw.UsageError, match="same number of steps"):
                iter(loader)
        return

    assume(remainder != "drop" or total >= batch * world)
    ranks = [list(loader) for loader in loaders]
    assert {len(steps) for steps in ranks} == {len(loader) for loader in loaders} == {len(ranks[0])}
    for one in itertools.chain(*ranks):
        assert len(real(one, remainder)) in range(0 if impossible else 1, batch + 1)
        assert remainder == "keep" or len(one[0] if remainder == "pad" else one) == batch

    seen = [value for step in zip(*ranks) for one in step for value in real(one, remainder)]
    stream = base.repeat(inner * outer).batch(total * outer)[0].tolist()
    for start in range(0, len(stream), size):
        assert sorted(stream[start : start + size]) == list(range(size))
    kept = total - total % (batch * world) if remainder == "drop" else total
    assert seen == [value for n in range(outer) for value in stream[n * total :][:kept]]


@settings(max_examples=40)
@given(
    shards=st.lists(st.integers(1, 3000), min_size=1, max_size=6),
    window=st.none() | st.integers(20, 9000),
    seed=st.integers(-(2**70), 2**70),
)
def test_every_epoch_is_a_permutation(shards, window, seed):
    order = Order(tuple(shards), True, window, seed)
    assert sorted(order.indices(range(order.size, 2 * order.size))) == list(range(order.size))


def test_the_order_is_the_same_in_every_release():
    def first(order, epoch=0, count=6):
        return order.indices(range(epoch * order.size, epoch * order.size + count))

    assert [batch.tolist() for batch in numbers(10).shuffle(seed=1).batch(10).repeat(2)] == [
        [1, 0, 7, 8, 4, 5, 2, 3, 6, 9],
        [5, 2, 7, 1, 3, 9, 4, 6, 8, 0],
    ]
    assert first(Order((10**7,), True, None, 7), epoch=2) == [
        8136073,
        8897527,
        258621,
        2797225,
        157622,
        5552020,
    ]
    assert first(Order((3, 3, 2, 2), True, 4, 2), count=10) == [6, 8, 7, 9, 2, 1, 3, 0, 4, 5]
    assert first(Order((9000, 9000, 8999), True, 5000, 2)) == [19891, 19311, 19136, 20247, 20692, 18666]


def test_random_crops_and_maps_are_the_same_in_every_release():
    grid = np.arange(100, dtype=np.uint8).reshape(1, 10, 10).repeat(4, axis=0)
    loader = sw.from_arrays(grid).shuffle(seed=1).crop((1, 2), random=True, flip=True)
    assert loader.batch(4)[0][:, 0].tolist() == [[97, 96], [68, 69], [78, 79], [33, 34]]
    assert list(loader.random_map(lambda _, rng: rng.bit_generator.random_raw() % 1000)) == [
        681,
        647,
        591,
        947,
    ]


@pytest.mark.parametrize("size", [3000, 50_000])
def test_a_shuffle_leaves_no_trace_of_the_stored_order(size):
    first, second = numbers(size).shuffle().batch(size).repeat(2)
    for a, b in ((first, np.arange(size)), (first, second), (first[1:], first[:-1])):
        assert abs(np.corrcoef(a, b)[0, 1]) < 4 / size**0.5


def test_all_orders_of_a_tiny_split_are_as_likely():
    epochs = numbers(3).shuffle().repeat(1200).batch(3600)[0].reshape(-1, 3)
    counts = collections.Counter(map(tuple, epochs.tolist()))
    assert len(counts) == 6 and min(counts.values()) > 150


def test_a_window_mixes_neighbours_of_shuffled_shards():
    order = Order((40,) * 8, True, 10, 0)
    windows = np.array(order.indices(range(320))).reshape(8, 4, 10)
    starts = windows.min(axis=2)
    assert (np.sort(windows) == starts[..., None] + np.arange(10)).all()
    assert (np.diff(starts) == 10).all()
    assert (np.diff(starts[:, 0]) < 0).any() and (np.diff(windows) < 0).any(axis=2).all()


def test_the_place_of_shard_and_shuffle_makes_no_difference():
    early = numbers(23).shard(2, 1).shuffle(seed=5).map(lambda x: x * 2).batch(4)
    late = numbers(23).map(lambda x: x * 2).batch(4).shuffle(seed=5).shard(2, 1)
    assert [b.tolist() for b in early] == [b.tolist() for b in late]


def test_repeat_before_batch_runs_across_epochs_and_after_it_does_not():
    assert [len(b) for b in numbers(5).repeat(2).batch(4)] == [4, 4, 2]
    assert [len(b) for b in numbers(5).batch(4).repeat(2)] == [4, 1, 4, 1]
    assert list(numbers(5).repeat(0).batch(2).repeat()) == list(numbers(5).repeat().repeat(0)) == []


def test_an_endless_loader_has_steps_per_epoch_and_no_len():
    loader = numbers(10).shard(2, 0).batch(2).repeat()
    assert loader.steps_per_epoch == 3
    assert [b.tolist() for b in itertools.islice(loader, 4)] == [[0, 1], [4, 5], [8], [0, 1]]
    assert numbers(10).repeat().batch(4)[10**12 + 2].tolist() == [8, 9, 0, 1]
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(loader)


def test_dropping_every_sample_is_never_silent():
    loader = numbers(3).batch(4, "drop")
    with pytest.raises(sw.UsageError, match="leaves no batch"):
        iter(loader)
    with pytest.raises(sw.UsageError, match="leaves no batch"):
        iter(loader.repeat())


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"WORLD_SIZE": "3", "RANK": "1"}, [1, 4]),
        ({"HOROVOD_SIZE": "2", "HOROVOD_RANK": "1"}, [1, 3, 5]),
        ({"OMPI_COMM_WORLD_SIZE": "6", "OMPI_COMM_WORLD_RANK": "2"}, [2]),
    ],
)
def test_shard_asks_the_launcher(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert list(numbers(6).shard()) == expected


def test_a_launcher_that_gives_no_rank_is_an_error(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(sw.UsageError, match=r"RANK .* is not set"):
        numbers(6).shard()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.batch(0), "at least 1, not 0"),
        (lambda d: d.batch(2.0), "whole number"),
        (lambda d: d.batch(2, True), '"keep", "drop" or "pad"'),
        (lambda d: d.batch(2).batch(2), "already has a batch"),
        (lambda d: d.shuffle().shuffle(), "already has a shuffle"),
        (lambda d: d.shard(2, 0).shard(2, 0), "already has a shard"),
        (lambda d: d.shard(2, 2), "rank 2 is not among 2"),
        (lambda d: d.shard(2), "rank must be"),
        (lambda d: d.shuffle(seed=None), "seed must be"),
        (lambda d: d.repeat(-1), "at least 0"),
        (lambda d: d.resize((1, 2, 3)), r"\(height, width\)"),
        (lambda d: d.map(3), "needs a function"),
        (lambda d: d.batch(2).map(abs).crop(2), "before the map"),
        (lambda d: d.crop(2)[0], "need an image"),
    ],
)
def test_a_wrong_call_says_what_is_right(call, message):
    with pytest.raises(sw.UsageError, match=message):
        call(numbers(4))
