"""The HTML report of one model's statistics over a dataset."""

from html import escape

from dynalens.backend.analysis.dataset_statistics.results import DatasetStatistics
from dynalens.components.charts.dataset_statistics import (
    group_coefficients,
    plot_block_input_output,
    plot_coefficients_by_depth,
    plot_confusion_matrix,
    plot_dead_channels,
    plot_variance_by_depth,
)
from dynalens.components.reports.document import render_document
from dynalens.components.text.dataset_statistics import summarize_statistics


def render_dataset_report(statistics: DatasetStatistics, dataset_name: str, model_name: str) -> str:
    figures = {"Input against output, block by block": plot_block_input_output(statistics)}
    for group, coefficient_indices in group_coefficients(statistics).items():
        figures[f"{group} by depth"] = plot_coefficients_by_depth(statistics, group)
        for index in coefficient_indices:
            name = statistics.coefficient_names[index]
            figures[f"{name}: where its variance lies"] = plot_variance_by_depth(statistics, index)
    figures["Dead channels"] = plot_dead_channels(statistics)
    if matrix := statistics.confusion():
        figures["Confusion matrix"] = plot_confusion_matrix(matrix)
    intro_html = f"<p>{escape(summarize_statistics(statistics))}</p>"
    return render_document(f"{dataset_name} through {model_name}", intro_html, figures)
