"""The Normalisation lab's section on the precomputed SVHN runs."""

import streamlit as st

from dynalens.app.labs.layout import render_lab_notes
from dynalens.app.labs.normalization.papers import FRN_PAPER
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.text import render_heading
from dynalens.backend.labs.normalization.precomputed import (
    BATCH_SIZES,
    SEED_COUNT,
    load_normalization_results,
)
from dynalens.components.labs.normalization.paper_claims import render_claim_table
from dynalens.components.labs.normalization.precomputed import (
    describe_batch_size_effect,
    describe_training,
    plot_accuracy_by_activation,
    plot_accuracy_by_batch_size,
    plot_accuracy_by_warmup,
)


def render_precomputed_section() -> None:
    results = load_normalization_results()
    batch_size_column, activation_column, warmup_column = st.columns([5, 4, 5], gap="medium")
    with batch_size_column:
        render_heading(
            "Batch size", f"Large marks are means of {SEED_COUNT} seeds, and small ones the seeds."
        )
        render_chart(plot_accuracy_by_batch_size(results), "runs_batch", "Accuracy against batch size")
    with activation_column:
        render_heading("Activation", f"Each norm with three activations, at batch size {BATCH_SIZES[-1]}.")
        figure = plot_accuracy_by_activation(results)
        render_chart(figure, "runs_activation", "Accuracy by norm and activation")
    with warmup_column:
        render_heading("Warm-up", "The learning rate rises from zero, or starts at its peak.")
        render_chart(plot_accuracy_by_warmup(results), "runs_warm_up", "Accuracy with and without warm-up")
    render_heading(
        "Beside the paper",
        "A verdict needs every seed of one side to beat every seed of the other. These runs are short and "
        "small, so they show how soon a network learns, more than where it ends.",
    )
    st.html(render_claim_table(results))
    render_lab_notes(
        describe_training(results),
        r"\text{peak learning rate} = 0.1 \times \text{batch size} / 256",
        FRN_PAPER,
        f"Which norm suffers most when the batch size shrinks from {BATCH_SIZES[-1]} to 1, and why?",
        f"{describe_batch_size_effect(results)} With one digit in a batch, BatchNorm trains on that digit's "
        "own statistics, and is then tested with averages that it never trained on. The other two never "
        "look at the batch.",
    )
