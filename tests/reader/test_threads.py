"""Maps, prefetch, and what is left behind."""

import contextlib
import gc
import itertools
import threading

import numpy as np
import psutil
import pytest
from support import run_python

import shardwright as sw


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("shardwright")]


@pytest.fixture(autouse=True)
def _collect_what_other_tests_left():
    gc.collect()


CHAINS = {
    "samples": lambda data, fn, workers: data.map(fn, workers),
    "before batch": lambda data, fn, workers: data.map(fn, workers).batch(4).prefetch(2),
    "small batch": lambda data, fn, workers: data.map(fn, workers).batch(1).prefetch(2),
    "after batch": lambda data, fn, workers: data.batch(2).map(fn, workers).prefetch(2),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_a_map_runs_on_several_threads_and_keeps_the_order(chain):
    together, calls = threading.Barrier(4, timeout=60), itertools.count()

    def double(x):
        if next(calls) < 4:
            together.wait()
        return 2 * x

    results = CHAINS[chain](sw.from_arrays(np.arange(16)), double, 4)
    assert np.hstack(list(results)).tolist() == list(range(0, 32, 2))


@pytest.mark.parametrize("chain", CHAINS)
def test_a_map_with_one_worker_is_called_in_order(chain):
    calls = []
    list(CHAINS[chain](sw.from_arrays(np.arange(200)), lambda x: calls.append(x) or x, 1))
    assert np.hstack(calls).tolist() == list(range(200))


@pytest.mark.parametrize("chain", CHAINS)
def test_an_error_in_a_map_reaches_the_caller_in_its_turn_and_can_be_retried(chain):
    failures = [KeyError("mine")]

    def fail_once(x):
        if np.any(x == 8) and failures:
            raise failures.pop()
        return x

    batches, seen = iter(CHAINS[chain](sw.from_arrays(np.arange(16)), fail_once, 3)), []
    with pytest.raises(KeyError, match=r"(?s)mine.*row 8"):
        seen.extend(batches)
    assert np.hstack(seen).tolist() == list(range(8))
    assert not our_threads()
    assert np.hstack(list(batches)).tolist() == list(range(8, 16))


@pytest.mark.parametrize("chain", CHAINS)
def test_stop_iteration_in_a_map_does_not_pass_for_the_end(chain):
    with pytest.raises(RuntimeError):
        list(CHAINS[chain](sw.from_arrays(np.arange(8)), lambda _: next(iter(())), 2))


def test_random_map_depends_on_seed_epoch_sample_and_verb_alone():
    def draws(loader):
        return dict(loader.random_map(lambda x, rng: (int(x), rng.random()), workers=3))

    data = sw.from_arrays(np.arange(12))
    plain = draws(data)
    assert len(set(plain.values())) == 12
    assert draws(data.shuffle(5)) == plain == draws(data.shard(2, 0)) | draws(data.map(abs).shard(2, 1))
    for other in (data.shuffle(seed=1), data.repeat(2), data.random_map(lambda x, rng: x)):
        assert not set(draws(other).values()) & set(plain.values())


def test_prefetch_works_ahead_of_the_caller_but_not_far():
    calls, ready = [], threading.Event()

    def note(x):
        calls.append(x)
        if len(calls) >= 4 * 5:
            ready.set()
        return x

    batches = iter(sw.from_arrays(np.arange(1000), workers=2).map(note).batch(5).prefetch(3))
    assert not our_threads()
    next(batches)
    assert ready.wait(60)
    assert batches.state_dict()["offset"] == 5
    batches.close()
    assert len(calls) <= 5 * 5


def test_iterators_are_independent_and_stay_ended(photos):
    train, val = (sw.open(photos, split).shuffle().crop(8).batch(4).prefetch(2) for split in ("train", "val"))
    first = iter(train)
    ids = [next(first)["id"].tolist()]
    for batch in first:
        assert sum(len(other["id"]) for other in val) == 7
        ids.append(batch["id"].tolist())
        assert (next(iter(train))["id"].tolist() == ids[0]) == (len(ids) < len(train))
    assert ids == [train[step]["id"].tolist() for step in range(len(train))]
    assert next(first, "ended") == next(first, "ended") == "ended"


def test_leaving_a_loop_early_leaks_no_thread_and_no_file(photos):
    loader = sw.open(photos).shuffle().repeat().crop(32).map(dict).batch(4).map(dict).prefetch(4)
    files = psutil.Process().num_fds()
    for _ in range(5):
        for _batch in loader:
            assert our_threads()
            break
        assert not our_threads()
    assert psutil.Process().num_fds() <= files


def test_an_iterator_collected_on_one_of_its_own_threads_ends_them():
    dropped = threading.Event()

    def collect(x):
        if x == 1:
            dropped.wait(60)
            gc.collect()
        return x

    cycle = [iter(sw.from_arrays(np.arange(99)).map(collect, 2).prefetch(2))]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    dropped.set()
    while threads := our_threads():
        with contextlib.suppress(RuntimeError):  # It is listed a moment before it has started.
            threads[0].join(60)
            assert not threads[0].is_alive()


def test_a_process_ends_with_an_iterator_live_having_loaded_no_framework(photos):
    code = """
import json, sys
import shardwright as sw
batches = iter(sw.open(sys.argv[1]).shard().shuffle().repeat().resize(32).crop(24).batch(4).prefetch(2))
next(batches)
print(json.dumps(sorted({name.split(".")[0] for name in sys.modules})))
"""
    loaded = set(run_python(code, photos))
    assert "simplejpeg" in loaded
    assert not loaded & {"apache_beam", "tensorflow", "tensorflow_datasets", "torch"}
