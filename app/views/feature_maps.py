"""The Feature maps page: each activation's value distribution, and its maps over the image."""

from itertools import batched

import streamlit as st

from dynalens.app.state.query_params import Control, url_synced_fragment
from dynalens.app.state.trace_cache import compute_cached
from dynalens.app.widgets.bound_inputs import render_pagination, render_selectbox
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.layer_controls import render_channel_input, render_layer_slider, render_map_grid
from dynalens.app.widgets.model_selector import ModelSelector
from dynalens.app.widgets.page_header import SingleImageInputs, render_single_image_header
from dynalens.app.widgets.text import render_heading
from dynalens.backend.analysis.distributions import (
    DepthProfile,
    Sparsity,
    compute_activation_histograms,
    compute_sparsity,
    depth_profile,
    order_channels,
)
from dynalens.backend.analysis.selection import find_spatial_layer_index
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.components.distributions import plot_activation_histograms, plot_sparsity_by_depth, ridgeline
from dynalens.components.html.feature_maps import render_channel_overlay
from dynalens.components.text.layers import describe_layer

MODEL = ModelSelector(Control("feature_maps", "network"))
LAYER = Control("feature_maps", "layer")
CHANNEL = Control("feature_maps", "channel")
CHANNEL_ORDER = Control("feature_maps", "sort")
GRID_PAGE = Control("feature_maps", "maps")
ORDER_CAPTIONS = {
    "strongest": "Strongest",
    "most_contrast": "Most contrast",
    "sparsest": "Sparsest",
    "by_number": "By number",
}
MAPS_PER_PAGE = 12
DEFAULT_LAYER_INDEX = 2  # early feature maps still resemble the image


def render_page() -> None:
    inputs = render_single_image_header("What each activation lets through", MODEL, show_formula=True)
    profile = compute_cached(
        "depth_profile", (inputs.model_name, inputs.image), lambda: depth_profile(inputs.trace)
    )
    _render_layers(inputs, profile)


@url_synced_fragment
def _render_layers(inputs: SingleImageInputs, profile: DepthProfile) -> None:
    trace, overview_container = inputs.trace, st.container()
    with st.container(horizontal=True, gap="medium"):
        default_number = find_spatial_layer_index(trace, DEFAULT_LAYER_INDEX) + 1
        layer_number = render_layer_slider("Layer", LAYER, len(trace.layers), default_number)
        layer, reset_key = trace.layers[layer_number - 1], (inputs.model_name, layer_number)
        order = render_selectbox("Sort maps", CHANNEL_ORDER, ORDER_CAPTIONS, "strongest", width=180)
        ordered_channels = order_channels(layer, order).tolist()
        channel = render_channel_input(CHANNEL, layer.channels, ordered_channels[0], reset_key)
    with overview_container:
        _render_overview(profile, layer_number)

    left, right = st.columns(2, gap="medium")
    with left:
        description = _describe_sparsity(profile.sparsities[layer_number - 1])
        if isinstance(layer, SelectiveKernelRecord):
            description += " “Before” is both branches, ahead of the mix."
        render_heading(f"Layer {layer_number}", description)
        figure = plot_activation_histograms(compute_activation_histograms(layer), 300)
        render_chart(figure, "layer_histogram", "This layer's values")
    with right:
        inactive_count = layer.get_inactive_channel_mask().sum() or "none"
        render_heading(
            "Its feature maps",
            f"{describe_layer(layer)} Inactive for this photo: {inactive_count}. Click one.",
        )
        grid_container, pages = st.container(), list(batched(ordered_channels, MAPS_PER_PAGE, strict=False))
        page_number = render_pagination(GRID_PAGE, len(pages), (reset_key, order))
        with grid_container:
            render_map_grid(layer, pages[page_number - 1], CHANNEL, channel)

    left, right = st.columns(2, gap="medium")
    with left:
        render_heading(
            f"Channel {channel} of layer {layer_number}", _describe_sparsity(compute_sparsity(layer, channel))
        )
        figure = plot_activation_histograms(compute_activation_histograms(layer, channel=channel), 280)
        render_chart(figure, "channel_histogram", "This channel's values")
    with right:
        render_heading("Where it responds", "Bright yellow marks this channel's highest outputs.")
        st.html(render_channel_overlay(layer, channel, inputs.style, trace.picture))


def _render_overview(profile: DepthProfile, layer_number: int) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        render_heading(
            "Every layer at a glance", "Each ridge is one layer's values, around its activation. Click one."
        )
        render_chart(
            ridgeline(profile), "ridgeline", "Values by layer", LAYER.set_value, selected=layer_number
        )
    with right:
        render_heading(
            "Sparsity", "The lower branch is left of the kink. An inactive channel is all 0, or all TLU's τ."
        )
        figure = plot_sparsity_by_depth(profile)
        render_chart(figure, "sparsity", "Sparsity by layer", LAYER.set_value, selected=layer_number)


def _describe_sparsity(sparsity: Sparsity) -> str:
    return (
        f"{sparsity.lower_branch:.0%} of inputs are on the lower branch; "
        f"{sparsity.zero:.0%} of outputs are zero and {sparsity.negative:.0%} negative."
    )
