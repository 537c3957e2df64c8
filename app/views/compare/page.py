"""The Compare page: several models on one image at the same depth, followed by the leaderboard."""

from collections.abc import Sequence

import streamlit as st

from dynalens.app.state.query_params import Control, url_synced_fragment
from dynalens.app.state.trace_cache import compute_cached, load_page_traces
from dynalens.app.views.compare.leaderboard import render_leaderboards
from dynalens.app.widgets.bound_inputs import render_segmented_control
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.layer_controls import render_layer_slider
from dynalens.app.widgets.model_selector import (
    IMAGENET_MODEL,
    IMAGENET_MODELS,
    ModelSelector,
    get_model_styles,
)
from dynalens.app.widgets.page_header import list_formula_kinds, render_multi_model_header
from dynalens.app.widgets.text import render_formula_button, render_heading
from dynalens.backend import DynalensError, Trace
from dynalens.backend.analysis.distributions import Sparsity
from dynalens.backend.analysis.model_comparison import (
    AlignedLayers,
    compare_aligned_layers,
    compute_aligned_sparsities,
)
from dynalens.backend.analysis.selection import find_spatial_layer_index
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.models.registry import DEFAULT_MODEL
from dynalens.components.charts.model_comparison import plot_model_curves, plot_model_distributions
from dynalens.components.distributions import SPARSITY_STYLES, plot_fractions_by_depth
from dynalens.components.html.prediction_cards import render_prediction_cards
from dynalens.components.text.markdown import escape_markdown
from dynalens.components.theme import SeriesStyle

MODELS = ModelSelector(
    Control("compare", "networks"),
    family_defaults={
        DEFAULT_MODEL: ["relu", "swish", "dyrelu_b", "frn_tlu"],
        IMAGENET_MODEL: IMAGENET_MODELS,
    },
)
LAYER = Control("compare", "layer")
SPARSITY_METRIC = Control("compare", "measure")
# Each field of `Sparsity`, with its public spelling in the URL.
METRIC_SPELLINGS = {
    "lower_branch": "lower_branch",
    "zero": "zero",
    "negative": "negative",
    "inactive_channels": "silent",
}
DEFAULT_LAYER_INDEX = 30  # learned curves differ most in deep layers


def render_page() -> None:
    model_names, image = render_multi_model_header("One photo, several variants", MODELS, min_default_count=2)
    if len(model_names) < 2:
        raise DynalensError("Choose two to six networks to compare.")
    styles = get_model_styles(model_names)
    with st.container():
        traces = [load_page_traces(name, [image])[0] for name in model_names]
        st.html(render_prediction_cards(styles, traces))
    sparsities = compute_cached(
        "aligned_sparsities", (tuple(model_names), image), lambda: compute_aligned_sparsities(traces)
    )
    _render_layers(model_names, styles, traces, sparsities)
    render_leaderboards(model_names)


@url_synced_fragment
def _render_layers(
    model_names: Sequence[str],
    styles: Sequence[SeriesStyle],
    traces: Sequence[Trace],
    sparsities: Sequence[Sequence[Sparsity]],
) -> None:
    layer_names = [layer.name for layer in traces[0].layers]
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        default_number = find_spatial_layer_index(traces[0], DEFAULT_LAYER_INDEX) + 1
        layer_number = render_layer_slider("Layer", LAYER, len(layer_names), default_number)
        render_formula_button(list_formula_kinds(model_names, traces))
    aligned = compare_aligned_layers(traces, layer_number - 1)
    if any(len(trace.layers) != len(layer_names) for trace in traces):
        matches = (
            f"{style.label} at {summary.layer.name}"
            for style, summary in zip(styles, aligned.summaries, strict=True)
        )
        st.caption(
            escape_markdown(
                "These networks differ in depth. Layer numbers are the first one's, and the others are read "
                f"at the same share of their depth: {'; '.join(matches)}."
            )
        )
    _render_aligned_layers(aligned, layer_number, styles)

    render_heading(
        "Sparsity by depth",
        "Inputs left of the kink are on the lower branch; only some variants make them zero. Click a layer.",
    )
    captions = {metric: style.label for metric, style in SPARSITY_STYLES.items()}
    metric = render_segmented_control(
        "Measure", SPARSITY_METRIC, captions, "lower_branch", spellings=METRIC_SPELLINGS, show_label=False
    )
    fractions = [[getattr(sparsity, metric) for sparsity in by_layer] for by_layer in sparsities]
    figure = plot_fractions_by_depth(layer_names, styles, fractions, captions[metric], 280)
    render_chart(figure, "sparsity_by_variant", "Sparsity by layer", LAYER.set_value, selected=layer_number)


def _render_aligned_layers(aligned: AlignedLayers, layer_number: int, styles: Sequence[SeriesStyle]) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        render_heading(
            f"Curves in layer {layer_number}",
            "Each network's median channel, in a band that holds 90% of its channels. "
            "Channels of different networks need not correspond, so none are paired.",
        )
        render_chart(plot_model_curves(aligned, styles), "variant_curves", "Each network's curves")
    with right:
        description = (
            "Dotted is before the activation and filled is after it. Outputs cut to zero, or to TLU's "
            "threshold τ, are counted beside each row."
        )
        if any(isinstance(summary.layer, SelectiveKernelRecord) for summary in aligned.summaries):
            description += " For Selective Kernel, “after” is the branches' mix."
        render_heading(f"Values in layer {layer_number}", description)
        render_chart(plot_model_distributions(aligned, styles), "variant_values", "Each network's values")
