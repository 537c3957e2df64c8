"""The conclusions, caveats and methods of a comparison of variants, as sentences."""

from dynalens.backend.intervals import AccuracyDifference
from dynalens.backend.training.comparison.results import Comparison, VariantResult

SMALL_VALIDATION_COUNT = 500  # below this, only a large accuracy difference is significant


def format_signed(points: float) -> str:
    return f"{points:+z.1f}".replace("-", "−")


def format_interval(difference: AccuracyDifference) -> str:
    return f"{format_signed(difference.low)} to {format_signed(difference.high)}"


def list_conclusions(comparison: Comparison) -> list[str]:
    """Return one conclusion per variant, except for a baseline that others are compared with."""
    results = comparison.results
    scored_results = comparison.scored_results
    if len(scored_results) > 1:
        results = tuple(result for result in results if result.accuracy_difference or result.failure)
    return [_describe_result(result, scored_results[0]) for result in results]


def _describe_result(result: VariantResult, baseline: VariantResult) -> str:
    if result.failure:
        return f"{result.label} has no score. {result.failure}"
    difference = result.accuracy_difference
    if difference is None:
        return f"{result.label} scores {result.top1:.1f}%."
    conclusion = f"no measurable difference from {baseline.label}"
    if difference.low > 0 or difference.high < 0:
        conclusion = f"{'better' if difference.low > 0 else 'worse'} than {baseline.label}"
        if len(result.top1_by_seed) == 1:
            conclusion += " in this one run"
    cost = f"{result.params / baseline.params:.1f}× the parameters"
    if result.onnx_latency and baseline.onnx_latency:
        cost += f" and {result.onnx_latency.median / baseline.onnx_latency.median:.1f}× the time in ONNX"
    elif result.latency and baseline.latency:
        cost += f" and {result.latency.median / baseline.latency.median:.1f}× the time"
    points = f"{format_signed(difference.mean)} points, {format_interval(difference)}"
    return f"{result.label}: {conclusion} ({points}), for {cost}."


def list_caveats(comparison: Comparison) -> list[str]:
    caveats = []
    results = comparison.scored_results
    if len(results) > 1:
        caveats.append(_describe_intervals(len(results), seed_count=len(results[0].top1_by_seed)))
        if comparison.validation_count < SMALL_VALIDATION_COUNT:
            caveats.append(
                f"With {comparison.validation_count:,} validation photos, only a large gain can show."
            )
    if comparison.pretrained:
        caveats.append(
            "A trained base favours the variants that start as its own function. If it has seen these "
            "photos, as ImageNet networks have seen Imagenette's, every score is too high."
        )
    return caveats + [f"{result.label}: {note}" for result in results for note in result.notes]


def _describe_intervals(variant_count: int, seed_count: int) -> str:
    sources = f"photos and of {seed_count} seeds" if seed_count > 1 else "photos alone"
    text = f"Gains are paired, photo by photo, and their 95% intervals cover the choice of {sources}."
    if variant_count > 2:
        text += " They are widened so that all hold together (Bonferroni correction)."
    if seed_count == 1:
        text += " Another seed could change the verdict."
    return text


def list_methods(comparison: Comparison) -> list[str]:
    return [
        f"{comparison.data} Scores are on {comparison.scored_on}.",
        f"{comparison.epochs} epochs, with the same batches for every variant. {comparison.method}",
        *(result.graft for result in comparison.results if result.graft),
    ]


def describe_table_columns(comparison: Comparison) -> str:
    return (
        f"Times are medians for one photo: PyTorch on the {comparison.device}, ONNX Runtime on one thread. "
        "Variation is the median difference between two photos' slopes or kernel weights; 0 is static."
    )
