import os
import time

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright.runners.dealing import DealingRunner, Deck


def pipeline(workers):
    options = PipelineOptions([], direct_running_mode="multi_threading", direct_num_workers=workers)
    return beam.Pipeline(DealingRunner(), options)


@settings(derandomize=True)
@given(st.integers(0, 300), st.integers(1, 70), st.integers(0, 1000))
def test_each_part_is_dealt_once_and_no_hand_is_past_an_even_share(count, workers, least):
    parts = [[b"%d" % number] for number in range(count)]
    deck = Deck(parts, workers)
    hands = list(iter(lambda: deck.draw(least), []))
    assert [part for hand in hands for part in hand] == parts
    assert all(len(hand) <= -(-count // workers) for hand in hands)


@pytest.mark.parametrize("keys", [0, 1, 500])
def test_each_key_comes_once_with_all_its_values(keys):
    with pipeline(3) as p:
        pairs = p | beam.Impulse() | beam.FlatMap(lambda _: [(k, v) for k in range(keys) for v in (1, 2)])
        sums = pairs | beam.GroupByKey() | beam.MapTuple(lambda key, values: (key, sum(values)))
        assert_that(sums, equal_to([(key, 3) for key in range(keys)]))


def test_a_free_worker_takes_on_the_share_of_a_stuck_one(tmp_path):
    def work(key, _):
        patience = time.monotonic() + 60
        while key == 0 and len(os.listdir(tmp_path)) < 28:
            assert time.monotonic() < patience, "the other worker stopped at its own half"
            time.sleep(0.01)
        (tmp_path / str(key)).touch()

    with pipeline(2) as p:
        pairs = p | beam.Impulse() | beam.FlatMap(lambda _: [(key, None) for key in range(40)])
        _ = pairs | beam.GroupByKey() | beam.MapTuple(work)
    assert len(os.listdir(tmp_path)) == 40
