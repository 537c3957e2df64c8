"""The HTML report and the JSON export of a comparison of variants."""

import json
from collections.abc import Iterable
from html import escape

from dynalens.backend.training.comparison.results import Comparison
from dynalens.components.charts.training import (
    plot_accuracy_differences,
    plot_curves_by_epoch,
    plot_deviation_by_epoch,
    plot_metric_by_epoch,
)
from dynalens.components.html.comparison_table import render_comparison_table
from dynalens.components.reports.document import render_document
from dynalens.components.text.comparison import (
    describe_table_columns,
    list_caveats,
    list_conclusions,
    list_methods,
)


def render_comparison_report(comparison: Comparison) -> str:
    figures = {}
    if len(comparison.scored_results) > 1:
        figures["What each variant gains"] = plot_accuracy_differences(comparison)
    accuracy_title = f"Accuracy on {comparison.validation_subset_size:,} validation photos"
    figures[accuracy_title] = plot_metric_by_epoch(comparison.results, "top1", comparison.epochs)
    figures["Loss"] = plot_metric_by_epoch(comparison.results, "loss", comparison.epochs)
    for result in comparison.results:
        if result.has_curves:
            figures[f"{result.label} leaves ReLU"] = plot_deviation_by_epoch(result, comparison.epochs)
            history = result.histories[0]
            for layer_index in range(len(history[-1].curves)):
                figure, title = plot_curves_by_epoch(history, layer_index)
                figures[f"{result.label} at {title}"] = figure
    intro_html = (
        "".join(f"<p><b>{escape(conclusion)}</b></p>" for conclusion in list_conclusions(comparison))
        + render_comparison_table(comparison)
        + f"<p><small>{escape(describe_table_columns(comparison))}</small></p>"
        + f"<h2>How far to trust this</h2>{_render_list(list_caveats(comparison))}"
        + f"<details><summary>Method</summary>{_render_list(list_methods(comparison))}</details>"
    )
    if comparison.skipped:
        intro_html += f"<details><summary>{len(comparison.skipped):,} skipped</summary>"
        intro_html += f"{_render_list(comparison.skipped)}</details>"
    return render_document(f"Variants of {comparison.base} on {comparison.source}", intro_html, figures)


def _render_list(items: Iterable[str]) -> str:
    items_html = "".join(f"<li>{escape(item)}</li>" for item in items)
    return f"<ul>{items_html}</ul>"


def format_comparison_json(comparison: Comparison) -> str:
    """Return the content of results.json. Its keys are a public format."""
    return json.dumps(
        {
            "verdicts": list_conclusions(comparison),
            "table": [result.get_table_row() for result in comparison.scored_results],
            "notes": list_caveats(comparison),
            "details": comparison.model_dump(),
        }
    )
