"""The quotas of --stratify."""

from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright.transforms.split.strata import quotas, rounded_counts


def shares_of(*weights):
    return {f"s{i}": Fraction(weight, sum(weights)) for i, weight in enumerate(weights)}


def totals(by_stratum, shares):
    return [sum(counts[split] for counts in by_stratum.values()) for split in shares]


@pytest.mark.parametrize(
    ("weights", "classes", "size", "expected"),
    [((1,) * 5, 5, 8, [7, 7, 8, 9, 9]), ((4, 1), 50, 3, [31, 119]), ((4, 1), 50, 2, [19, 81])],
)
def test_many_small_classes_meet_the_totals(weights, classes, size, expected):
    shares = shares_of(*weights)
    found = sorted(totals(quotas(shares, {str(i): size for i in range(classes)}, {}), shares))
    assert (found[0], found[-1], sum(found)) == (expected[0], expected[-1], sum(expected))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=5), st.lists(st.integers(1, 12), min_size=1, max_size=40)
)
def test_classes_and_totals_are_met_and_a_sound_rounding_stays(weights, sizes):
    shares, free = shares_of(*weights), {str(i): size for i, size in enumerate(sizes)}
    found = quotas(shares, free, {})
    for name, size in free.items():
        assert found[name].total() == size
        assert all(abs(found[name][split] - share * size) < 1 for split, share in shares.items())

    def meets_totals(by_stratum):
        tolerance = max(1, Fraction(sum(sizes), 100))
        pairs = zip(totals(by_stratum, shares), shares.values())
        return all(abs(total - share * sum(sizes)) <= tolerance for total, share in pairs)

    rounded = {name: rounded_counts(shares, size) for name, size in free.items()}
    assert meets_totals(found)
    assert (found == rounded) == meets_totals(rounded)


def test_new_samples_go_where_the_old_ones_leave_room():
    placed = {"cat": Counter(s0=10), "dog": Counter(s0=2, s1=8)}
    assert quotas(shares_of(1, 1), {"cat": 4, "dog": 8}, placed) == {
        "cat": Counter(s1=4),
        "dog": Counter(s0=7, s1=1),  # That makes 9 and 9.
    }
