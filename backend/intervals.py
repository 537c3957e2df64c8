"""Confidence intervals for an accuracy, and for a paired difference of accuracies."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dynalens.backend.schema import FrozenSchema

CONFIDENCE_LEVEL = 0.95


class AccuracyDifference(FrozenSchema):
    """A mean difference and its confidence interval, in percentage points."""

    mean: float
    low: float
    high: float


def compute_paired_difference(
    is_correct: ArrayLike, baseline_is_correct: ArrayLike, comparison_count: int = 1
) -> AccuracyDifference:
    """A variant's accuracy minus the baseline's. The interval covers the sampling of images and of seeds.

    Args:
        is_correct: The correctness of each of the variant's predictions, (seeds, images).
        baseline_is_correct: The baseline's, with the same seeds and images.
        comparisons: The number of simultaneous intervals, for the Bonferroni correction.
    """
    from scipy.special import stdtrit  # imported here to keep SciPy out of the app's startup

    differences = np.asarray(is_correct, float) - np.asarray(baseline_is_correct, float)
    seed_count, image_count = differences.shape
    mean = differences.mean()
    # The 1 is a continuity correction: a pseudo-count of 0.5 for each of the two discordant outcomes.
    # Without it, two models that agree on ten images would get an interval of zero width.
    image_variance = (np.square(differences.mean(0) - mean).sum() + 1) / image_count**2
    seed_variance = differences.mean(1).var(ddof=1) / seed_count if seed_count > 1 else 0
    # Banerjee's interval: a t quantile for each variance. Welch's pooled degrees of freedom give a
    # false positive rate of 11% with two seeds, whose variance is often underestimated.
    quantile_level = 1 - (1 - CONFIDENCE_LEVEL) / 2 / comparison_count
    margin = math.hypot(
        stdtrit(max(image_count - 1, 1), quantile_level) * math.sqrt(image_variance),
        stdtrit(max(seed_count - 1, 1), quantile_level) * math.sqrt(seed_variance),
    )
    return AccuracyDifference(
        mean=100 * mean, low=100 * max(mean - margin, -1), high=100 * min(mean + margin, 1)
    )


def compute_accuracy_interval(top1: float, image_count: int) -> tuple[float, float]:
    """The 95% Wilson score interval of `top1`, in percent. It covers the sampling of images, not of seeds."""
    from scipy.stats import binomtest  # imported here to keep SciPy out of the app's startup

    correct_count = round(top1 / 100 * image_count)
    low, high = binomtest(correct_count, image_count).proportion_ci(CONFIDENCE_LEVEL, method="wilson")
    return 100 * float(low), 100 * float(high)
