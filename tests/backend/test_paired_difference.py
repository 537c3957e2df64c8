import numpy as np
import pytest
from scipy import stats

from dynalens.backend.intervals import compute_paired_difference


def test_single_seed_matches_paired_t_interval():
    accuracies = np.array([0.8, 0.7])[:, None, None]
    variant, baseline = np.random.default_rng(0).random((2, 1, 2000)) < accuracies
    expected = stats.ttest_rel(100.0 * variant[0], 100.0 * baseline[0]).confidence_interval()
    difference = compute_paired_difference(variant, baseline)
    assert (difference.low, difference.high) == pytest.approx(expected, abs=0.01)
    assert compute_paired_difference(variant, baseline, comparison_count=3).low < difference.low
    # Identical predictions on 10 images must not give a narrow interval.
    assert compute_paired_difference(variant[:, :10], variant[:, :10]).high > 10


def simulate_significant_fraction(seed_count, seed_std, true_difference=0, variant_count=2, trial_count=2000):
    """The fraction of trials in which any variant's interval excludes zero."""
    generator = np.random.default_rng(0)
    significant_count = 0
    for _ in range(trial_count):
        seed_effects = seed_std * generator.normal(size=(variant_count, seed_count, 1))
        probabilities = generator.uniform(0.3, 0.7, 600) + seed_effects
        probabilities[1:] += true_difference
        baseline, *variants = generator.random(probabilities.shape) < probabilities
        differences = [compute_paired_difference(variant, baseline, len(variants)) for variant in variants]
        significant_count += any(difference.low > 0 or difference.high < 0 for difference in differences)
    return significant_count / trial_count


@pytest.mark.parametrize("seed_std", [0, 0.03, 0.1])
@pytest.mark.parametrize("seed_count", [2, 3, 4, 5])
def test_false_positive_rate_is_at_most_five_percent(seed_count, seed_std):
    assert simulate_significant_fraction(seed_count, seed_std) <= 0.05


def test_false_positive_rate_holds_for_several_variants():
    assert simulate_significant_fraction(3, 0.1, variant_count=4) <= 0.05


def test_large_difference_is_detected_with_three_seeds():
    assert simulate_significant_fraction(3, 0.01, true_difference=0.15, trial_count=200) > 0.9
