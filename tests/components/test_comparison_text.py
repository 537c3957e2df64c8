import pytest

from dynalens.backend.intervals import AccuracyDifference
from dynalens.backend.models.profiling import Timing
from dynalens.backend.training.comparison.results import Comparison, VariantResult
from dynalens.components.text.comparison import list_conclusions


def make_variant_result(label, cost, accuracy_difference=None):
    return VariantResult(
        name="",
        variant="",
        label=label,
        top1_by_seed=(1, 2),
        params=cost,
        latency=Timing(cost, cost, cost),
        accuracy_difference=accuracy_difference,
    )


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1, 5, "better than ReLU ("),
        (-5, -1, "worse than ReLU ("),
        (-1, 5, "no measurable difference from ReLU"),
    ],
)
def test_conclusion_follows_interval(low, high, expected):
    difference = AccuracyDifference(mean=(low + high) / 2, low=low, high=high)
    results = make_variant_result("ReLU", 2), make_variant_result("Mish", 3, difference)
    [conclusion] = list_conclusions(Comparison.model_construct(results=results))
    assert conclusion.startswith(f"Mish: {expected}")
    assert conclusion.endswith("1.5× the parameters and 1.5× the time.")
