"""The text and table that compare the precomputed results with the paper's."""

from dynalens.backend.labs.overconfidence.ood_samples import TRAINING_METHODS
from dynalens.backend.labs.overconfidence.paper_results import (
    PAPER_METRICS,
    PAPER_TEST_ERRORS,
    compare_with_paper_claims,
)
from dynalens.backend.labs.overconfidence.precomputed import EVALUATION_SETS, OverconfidenceResults
from dynalens.components.html.tables import render_series_table
from dynalens.components.labs.overconfidence.styles import EVALUATION_SET_TITLES, METHOD_STYLES


def describe_paper_comparison(results: OverconfidenceResults) -> str:
    sentences = []
    for claim in compare_with_paper_claims(results):
        conclusion = "agrees with" if claim.is_reproduced else "does not reproduce"
        sentences.append(
            f"**Our {METHOD_STYLES[claim.method].label} {conclusion} the paper's:** it is "
            f"{claim.measured_confidence:.0%} sure of {EVALUATION_SET_TITLES[claim.set_name].lower()}, "
            f"against {claim.paper_confidence:.0%}."
        )
    digit_start_confidence = results.methods["acet"].digit_start_confidence
    sentences.append(
        "That is no guarantee: an attack that starts near a real digit makes it "
        f"{digit_start_confidence:.0%} sure."
    )
    return " ".join(sentences)


def render_metrics_table(results: OverconfidenceResults) -> str:
    header = ["Training", "Shown", "Mean confidence (MMC)", "AUROC", "FPR@95", "Test error"]
    rows = (
        (METHOD_STYLES[method], _format_metric_cells(results, set_name, method))
        for set_name in EVALUATION_SETS
        for method in TRAINING_METHODS
    )
    return render_series_table(header, rows)


def _format_metric_cells(results: OverconfidenceResults, set_name: str, method: str) -> list[str]:
    result = results.methods[method]
    statistics = result.confidences[set_name]
    measured_metrics = statistics.mean, statistics.auroc, statistics.fpr95
    cells = [EVALUATION_SET_TITLES[set_name]]
    for measured_value, paper_value in zip(measured_metrics, PAPER_METRICS[set_name][method], strict=False):
        cells.append(f"{measured_value:.3f} ({paper_value:.3f})")
    if set_name == "digits":  # the in-distribution set has a test error, but no AUROC or FPR@95
        return [*cells, "", "", f"{result.test_error:.1f}% ({PAPER_TEST_ERRORS[method]:.1f}%)"]
    return [*cells, ""]
