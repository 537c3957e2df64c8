from dynalens.backend.labs.overconfidence.precomputed import load_overconfidence_results
from dynalens.backend.labs.overconfidence.predictions import PIXEL_SCALES
from dynalens.components.labs.overconfidence.charts import (
    plot_confidence_by_scale,
    plot_method_confidences,
    plot_ood_confidences,
    plot_predicted_labels,
)
from dynalens.components.labs.overconfidence.paper_comparison import render_metrics_table
from dynalens.components.labs.overconfidence.styles import METHOD_STYLES
from tests.support.figure_assertions import assert_valid_figures


def test_confidence_figures_are_valid():
    results = load_overconfidence_results()
    assert_valid_figures(
        plot_ood_confidences(results.ood_predictions),
        plot_predicted_labels(results.ood_predictions),
        plot_method_confidences(results, "noise"),
        plot_confidence_by_scale([METHOD_STYLES["acet"]], [[0.5] * len(PIXEL_SCALES)]),
    )


def test_metrics_table_includes_paper_values():
    results = load_overconfidence_results()
    auroc = results.methods["ceda"].confidences["photos"].auroc
    assert f"{auroc:.3f} (0.960)" in render_metrics_table(results)
