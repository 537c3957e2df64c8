"""The lower half of the Train page: a running job's progress, or a finished comparison."""

import json
from collections.abc import Callable, Sequence
from functools import cache, partial
from html import escape
from typing import Any

import streamlit as st

from dynalens.app.server.context import SERVER
from dynalens.app.server.training_process import TrainingResult
from dynalens.app.state.model_registry import list_models, select_model_on_all_pages
from dynalens.app.state.session_state import request_navigation
from dynalens.app.state.training_job import TrainingJob
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.job_progress import describe_job
from dynalens.app.widgets.text import render_bullet_list, render_heading
from dynalens.assets import EXAMPLE_COMPARISON_PATH
from dynalens.backend import DynalensError
from dynalens.backend.training.comparison.results import Comparison, VariantResult
from dynalens.components.charts.training import (
    is_near_relu,
    plot_accuracy_differences,
    plot_curves_by_epoch,
    plot_deviation_by_epoch,
    plot_metric_by_epoch,
)
from dynalens.components.html.comparison_table import render_comparison_table
from dynalens.components.reports.comparison import render_comparison_report
from dynalens.components.reports.csv_export import format_comparison_csv
from dynalens.components.text.comparison import (
    describe_table_columns,
    list_caveats,
    list_conclusions,
    list_methods,
)
from dynalens.components.text.markdown import escape_markdown

POLL_INTERVAL_SECONDS = 1
MAX_LISTED_SKIPPED_FILES = 30


@cache
def _load_example_comparison() -> Comparison:
    return Comparison.model_validate(json.loads(EXAMPLE_COMPARISON_PATH.read_bytes())["details"])


def render_example_comparison() -> None:
    comparison = _load_example_comparison()
    render_heading(
        "An example: house numbers",
        f"A stored run on digits from SVHN (Netzer et al.), {comparison.epochs} epochs from scratch. "
        "Upload a zip to get the same for your photos.",
    )
    _render_conclusions(comparison)
    _render_details(comparison)


def render_training_job(training: TrainingJob) -> None:
    if training.is_running:
        _render_progress(training)
        return
    if result := training.result:
        render_heading(f"Result on {result.comparison.source}", result.comparison.data)
        _render_conclusions(result.comparison)
        _render_actions(training, result)
        _render_details(result.comparison)
        return
    error = None if training.job.is_cancelled else training.job.future.exception()
    if error is None:
        st.info("You stopped this run, so no network was kept.")
    elif isinstance(error, DynalensError):
        st.error(escape_markdown(str(error)))
    else:
        raise error
    if training.previous:
        render_training_job(training.previous)
    else:
        _render_learning_curves(training.partial_results, training.epochs)


@st.fragment(run_every=POLL_INTERVAL_SECONDS)
def _render_progress(training: TrainingJob) -> None:
    if not training.is_running:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        label, fraction = training.status
        st.progress(fraction, describe_job(SERVER.training_queue, training.job, label))
        st.button("Stop", on_click=training.job.cancel, icon=":material/stop:")
    st.caption("Training goes on while you visit other pages. Reloading or closing this tab loses it.")
    _render_learning_curves(training.partial_results, training.epochs)


def _render_conclusions(comparison: Comparison) -> None:
    left, right = st.columns([3, 2], gap="medium", vertical_alignment="center")
    left.markdown(
        "\n\n".join(f"**{escape_markdown(conclusion)}**" for conclusion in list_conclusions(comparison))
    )
    if len(comparison.scored_results) > 1:
        with right:
            render_chart(
                plot_accuracy_differences(comparison),
                "train_gains",
                "Each variant's gain, with its 95% interval",
            )
    st.html(render_comparison_table(comparison))
    st.caption(escape_markdown(describe_table_columns(comparison)))


def _render_actions(training: TrainingJob, result: TrainingResult) -> None:
    comparison, checkpoints = result
    for error_message in training.checkpoint_errors:
        st.warning(escape_markdown(error_message))
    with st.container(horizontal=True):
        for variant in comparison.scored_results:
            if (model_name := (training.model_names or {}).get(variant.name)) in list_models():
                st.button(
                    escape_markdown(f"Open {variant.label}"),
                    key=f"open_{variant.name}",
                    type="primary" if variant is comparison.scored_results[-1] else "secondary",
                    on_click=_open_trained_model,
                    args=(model_name, variant),
                )
        downloads: list[tuple[str, str, Callable[[], Any]]] = [
            ("Report", "report.html", lambda: render_comparison_report(comparison)),
            ("Table", "table.csv", lambda: format_comparison_csv(comparison)),
            *(
                (
                    f"{variant.label} checkpoint",
                    f"{variant.name}.safetensors",
                    partial(checkpoints.get, variant.name),
                )
                for variant in comparison.scored_results
            ),
        ]
        for label, file_name, create_content in downloads:
            st.download_button(
                escape_markdown(label),
                create_content,
                file_name,
                on_click="ignore",
                icon=":material/download:",
            )


def _open_trained_model(model_name: str, variant: VariantResult) -> None:
    select_model_on_all_pages(model_name)
    if variant.has_curves:
        request_navigation("")  # Dynamic curves
    else:
        request_navigation("attention" if variant.variant == "sk" else "feature-maps")


def _render_details(comparison: Comparison) -> None:
    _render_learning_curves(comparison.results, comparison.epochs, comparison.validation_subset_size)
    st.subheader("How far to trust this", anchor=False)
    render_bullet_list(
        list_caveats(comparison) or ["One variant was trained, so there is nothing to compare it with."]
    )
    with st.expander("Method"):
        render_bullet_list(list_methods(comparison))
    if skipped := comparison.skipped:
        messages = list(skipped[:MAX_LISTED_SKIPPED_FILES])
        if len(skipped) > MAX_LISTED_SKIPPED_FILES:
            messages.append("The report lists them all.")
        with st.expander(f"{len(skipped):,} skipped"):
            render_bullet_list(messages)


def _render_learning_curves(
    results: Sequence[VariantResult], epochs: int, validation_subset_size: int | None = None
) -> None:
    if not any(history for result in results for history in result.histories):
        return
    count_text = f"{validation_subset_size:,} " if validation_subset_size else ""
    description = f"On {count_text}validation photos, after each epoch."
    if any(len(result.histories) > 1 for result in results):
        description += " Faint lines are single seeds."
    left, right = st.columns(2, gap="medium")
    with left:
        render_heading("Accuracy", description)
        render_chart(plot_metric_by_epoch(results, "top1", epochs), "train_top1", "Accuracy after each epoch")
    with right:
        render_heading("Loss", "On the training photos. Lower is better.")
        render_chart(plot_metric_by_epoch(results, "loss", epochs), "train_loss", "Loss in each epoch")
    for result in results:
        if result.has_curves:
            _render_relu_deviation(result, epochs)


def _render_relu_deviation(result: VariantResult, epochs: int) -> None:
    history = result.histories[0]
    description = (
        f"An early, a middle and a late layer after epoch {history[-1].epoch}, for three validation photos. "
        "Faint lines are the first photo's curve at earlier epochs."
    )
    if is_near_relu(history):
        description += " The curves are still so close to ReLU that only the difference is drawn."
    render_heading(f"{result.label} leaves ReLU", description)
    *layer_columns, summary_column = st.columns(len(history[-1].curves) + 1)
    for index, column in enumerate(layer_columns):
        figure, title = plot_curves_by_epoch(history, index)
        with column:
            render_chart(
                figure,
                f"train_{result.name}_{index}",
                f"Curves of {title}",
                title=f"<b class=dl-panel-title>{escape(title)}</b>",
            )
    with summary_column:
        render_chart(
            plot_deviation_by_epoch(result, epochs),
            f"train_{result.name}_bend",
            "Change of slopes by epoch",
            title="<b class=dl-panel-title>All layers</b>",
        )
