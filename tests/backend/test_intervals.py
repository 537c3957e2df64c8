import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from dynalens.backend.intervals import compute_accuracy_interval


@given(st.integers(1, 10_000), st.floats(0, 1))
def test_accuracy_interval_matches_wilson(image_count, correct_fraction):
    correct_count = round(correct_fraction * image_count)
    expected = binomtest(correct_count, image_count).proportion_ci(method="wilson")
    interval = compute_accuracy_interval(100 * correct_count / image_count, image_count)
    assert interval == pytest.approx((100 * expected.low, 100 * expected.high), abs=1e-4)
