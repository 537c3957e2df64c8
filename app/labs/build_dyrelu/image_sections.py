"""The sections of Build a DY-ReLU that run the bundled models on an image."""

import streamlit as st

from dynalens.app.labs.layout import render_lab_notes
from dynalens.app.state.images import get_selected_images
from dynalens.app.state.model_cache import load_model_by_name, measure_model_latencies
from dynalens.app.state.query_params import Control
from dynalens.app.state.trace_cache import compute_cached, load_page_traces
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.image_selector import render_image_selectbox
from dynalens.app.widgets.layer_controls import render_channel_input, render_layer_slider
from dynalens.app.widgets.text import render_heading
from dynalens.backend.analysis.curves import compare_photos
from dynalens.backend.instrumentation.layer_records import DyReLURecord
from dynalens.backend.labs.build_dyrelu.hyper_function import compute_intermediates
from dynalens.backend.models.registry import list_bundled_models
from dynalens.components.curves import plot_channel_curves
from dynalens.components.html.feature_maps import render_spatial_overlays
from dynalens.components.html.prediction_cards import render_prediction_cards
from dynalens.components.labs.build_dyrelu.hyper_function import (
    CHART_HEIGHT,
    plot_delta,
    plot_expanded,
    plot_pooled,
    plot_reduced,
    render_derivation_table,
    render_input_overlay,
)
from dynalens.components.labs.build_dyrelu.variants import (
    describe_variant_curves,
    plot_variant_curves,
    render_variant_cost_table,
)
from dynalens.components.text.layers import describe_layer
from dynalens.components.theme import get_model_style

LAYER = Control("build_dyrelu", "layer")
CHANNEL = Control("build_dyrelu", "channel")
DYRELU_PAPER = {"Dynamic ReLU": "2003.10027"}
MODEL_NAME = "dyrelu_b"
DEFAULT_LAYER_NUMBER = 33  # deep layers deviate most from ReLU
VARIANT_TITLES = {
    "dyrelu_a": "A: one shared curve",
    "dyrelu_b": "B: one for each channel",
    "dyrelu_c": "C: B times a map",
}


def render_hyper_function_section() -> None:
    images, styles = get_selected_images()
    traces = load_page_traces(MODEL_NAME, images)
    comparisons = compute_cached("build_dyrelu_curves", images, lambda: compare_photos(traces))
    with st.container(horizontal=True, vertical_alignment="top", gap="medium"):
        _, style = render_image_selectbox()
        image_index = styles.index(style)
        layer_number = render_layer_slider("Layer", LAYER, len(comparisons), DEFAULT_LAYER_NUMBER)
        comparison = comparisons[layer_number - 1]
        layer = comparison.layers[image_index]
        channel = render_channel_input(
            CHANNEL, layer.channels, int(comparison.ranking[0]), (images, layer_number)
        )
    intermediates = compute_intermediates(load_model_by_name(MODEL_NAME), layer)
    input_column, pool_column, reduce_column = st.columns(3, gap="medium")
    with input_column:
        render_heading("The layer's input", f"Trained DY-ReLU-B: {describe_layer(layer)}")
        st.html(render_input_overlay(layer, channel, style, traces[image_index].picture))
    with pool_column:
        render_heading(
            "1. Pool", f"Each map becomes its mean: {intermediates.pooled.size} numbers. Click one."
        )
        figure = plot_pooled(intermediates, channel, style)
        render_chart(figure, "pooled", "Each channel's mean", CHANNEL.set_value)
    with reduce_column:
        render_heading(
            "2. Linear layer, then ReLU", f"They are mixed into a summary of {intermediates.reduced.size}."
        )
        render_chart(plot_reduced(intermediates, style), "reduced", "The hyper-function's hidden units")
    expand_column, delta_column, curve_column = st.columns(3, gap="medium")
    with expand_column:
        render_heading(
            "3. Second linear layer",
            f"Four numbers z for each channel: {intermediates.expanded.size:,} in all.",
        )
        render_chart(plot_expanded(intermediates, channel), "expanded", "The second linear layer's outputs")
    with delta_column:
        render_heading("4. Squash", "Each z becomes a Δ between −1 and 1.")
        render_chart(plot_delta(intermediates, channel), "squashed", "Each z against its Δ")
    with curve_column:
        render_heading("5. Coefficients", f"Channel {channel}'s two lines, for each photo shown.")
        figure = plot_channel_curves(comparison, styles, channel).update_layout(height=CHART_HEIGHT)
        render_chart(figure, "walk_curve", "The channel's curve")
    st.html(render_derivation_table(intermediates, channel))
    render_lab_notes(
        "The *hyper-function* is a small network inside the activation. It reads a summary of the whole "
        "photo, and answers with a correction Δ to each of ReLU's four coefficients. Δ is not the slope: "
        "with every Δ at 0 the layer is exactly ReLU.",
        r"\begin{gathered} z = W_2\,\mathrm{ReLU}(W_1 \bar{x} + c_1) + c_2 \\ \Delta = 2\sigma(z) - 1 \\ "
        r"a = (1, 0) + \Delta_a, \quad b = 0.5\,\Delta_b \end{gathered}",
        DYRELU_PAPER,
        "Suppose the pixels of every map were shuffled before this layer. Which step would change?",
        "None. Pooling keeps only each map's mean, so the hyper-function knows what is in the photo but not "
        "where. That is why variant C adds a map over positions.",
    )


def render_variants_section() -> None:
    with st.container(horizontal=True, vertical_alignment="top", gap="medium"):
        image, _ = render_image_selectbox()
        traces = [load_page_traces(name, [image])[0] for name in VARIANT_TITLES]
        layer_count = len(traces[0].filter_layers(DyReLURecord))
        layer_number = render_layer_slider("Layer", LAYER, layer_count, DEFAULT_LAYER_NUMBER)
    layers = [trace.filter_layers(DyReLURecord)[layer_number - 1] for trace in traces]
    cards = {name: list_bundled_models()[name] for name in ("relu", *VARIANT_TITLES)}
    styles = [get_model_style(cards[name]) for name in VARIANT_TITLES]
    *curve_columns, spatial_column = st.columns(4, gap="medium")
    for column, name, layer, style in zip(curve_columns, VARIANT_TITLES, layers, styles, strict=True):
        with column:
            render_heading(VARIANT_TITLES[name], describe_variant_curves(layer))
            render_chart(plot_variant_curves(layer, style), f"{name}_curves", f"{style.label}'s curves")
    with spatial_column:
        render_heading("C's map π", "It scales each position's output. An even map would be ⅓ everywhere.")
        st.html(render_spatial_overlays(layers[-1:], styles[-1:], [traces[-1].picture]))
    render_heading(
        "What each answers, and what it costs",
        "Three 20-class networks, from one short run each. Multiply-adds count convolutions and linear "
        "layers only; time counts everything. The paper reports about 5% more operations for MobileNetV2.",
    )
    st.html(render_prediction_cards(styles, traces))
    st.html(render_variant_cost_table(cards, measure_model_latencies(tuple(cards))))
    render_lab_notes(
        "The variants differ in how widely a curve is shared. With K lines, C channels and H×W positions, "
        "the photo sets 2K numbers in A, 2KC in B and 2KC + HW in C. The paper chooses B for classification "
        "and C for finding keypoints. The map π comes from scores *s*, a 1×1 convolution of the input.",
        r"\begin{gathered} y_{c,h,w} = \pi_{h,w} \max_k\,(a^k_c\, x_{c,h,w} + b^k_c) \\ "
        r"\pi = \min\!\big(\tfrac{HW}{3}\,\mathrm{softmax}(s / 10),\ 1\big) \end{gathered}",
        DYRELU_PAPER,
        "B has three times ReLU's parameters. Why does it need only 5% more multiply-adds?",
        "A convolution uses each weight at every position. The hyper-function works on pooled means, so it "
        "uses each weight once a photo. The time grows by more than 5%, as each layer now makes several "
        "passes over its maps.",
    )
