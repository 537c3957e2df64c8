"""The Dynamic curves page: the whole model, then one layer, then one channel."""

from collections.abc import Hashable, Sequence

import streamlit as st

from dynalens.app.state.query_params import Control, url_synced_fragment
from dynalens.app.state.trace_cache import compute_cached
from dynalens.app.widgets.bound_inputs import render_multiselect, render_toggle
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.graft_prompt import render_graft_prompt
from dynalens.app.widgets.layer_controls import (
    format_channel_ranking,
    render_channel_buttons,
    render_channel_input,
    render_layer_slider,
)
from dynalens.app.widgets.model_selector import ModelSelector
from dynalens.app.widgets.page_header import PageInputs, render_page_header
from dynalens.app.widgets.text import render_heading
from dynalens.backend.analysis.curves import LayerComparison, compare_photos
from dynalens.backend.analysis.selection import find_highest_score_index
from dynalens.components.curves import (
    EXTRA_CHANNEL_DASHES,
    layer_curves,
    plot_channel_curves,
    plot_relu_deviation,
    plot_shapes_by_depth,
)
from dynalens.components.html.feature_maps import render_input_output_maps, render_spatial_overlays
from dynalens.components.html.tables import render_coefficient_table
from dynalens.components.text.layers import describe_layer
from dynalens.components.theme import SeriesStyle

MODEL = ModelSelector(Control("curves", "network"), lambda card: "dyrelu" in card.variant)
LAYER = Control("curves", "layer")
CHANNEL = Control("curves", "channel")
EXTRA_CHANNELS = Control("curves", "also")
SUBTRACT_MEAN = Control("curves", "minus_mean")
RANKED_CHANNEL_COUNT = 10
INTRO_TEXT = "ReLU cuts off negative values. A Dynamic ReLU (DY-ReLU) reshapes that curve for each photo."
FORMULA_EXPLANATION = (
    "Each channel *c* keeps the higher of two lines. A tiny network reads the layer's averaged input and "
    "sets the slopes *a* and intercepts *b*, so they change with the photo. With a¹ = 1 and the rest 0 this "
    "is ReLU. Variant A shares one curve among all channels; C also scales each position by π. "
    "An SE gate is the case of one line through zero. "
    "The ImageNet network caps the output at 6, as the ReLU6 it was grafted onto does. "
    "[Chen et al., 2020](https://arxiv.org/abs/2003.10027)"
)


def render_page() -> None:
    inputs = render_page_header("Each photo gets its own curves", INTRO_TEXT, MODEL, FORMULA_EXPLANATION)
    comparisons = compute_cached("layer_comparisons", inputs.cache_key, lambda: compare_photos(inputs.traces))
    if not comparisons:
        reason = "has neither DY-ReLU nor SE gates: its activation functions are the same for every photo"
        render_graft_prompt(
            inputs.model_name, MODEL.control, "No curve follows the photo", reason, ("dyrelu_b",)
        )
        return
    _render_layers(comparisons, inputs)
    render_heading(
        "Curve shapes by depth",
        "Left of its kink, a ReLU-like curve is flat, a leaky one still rises and a V-shaped one falls. "
        "A nearly linear curve barely bends, and one that is shut off is flat throughout.",
    )
    render_chart(plot_shapes_by_depth(comparisons), "shapes", "The share of each curve shape in each layer")


@url_synced_fragment
def _render_layers(comparisons: Sequence[LayerComparison], inputs: PageInputs) -> None:
    styles = inputs.styles
    left, right = st.columns(2, gap="medium")
    with left:
        render_heading(
            "Where the curves bend", "The higher the line, the less a layer acts like ReLU. Click a layer."
        )
        chart_container = st.container()
        with st.container(horizontal=True, gap="medium"):
            default_number = find_highest_score_index(comparisons) + 1
            layer_number = render_layer_slider(
                "Layer", LAYER, len(comparisons), default_number, inputs.cache_key
            )
            layer, reset_key = comparisons[layer_number - 1], (inputs.cache_key, layer_number)
            channel = render_channel_input(
                CHANNEL, layer.layers[0].channels, int(layer.ranking[0]), reset_key
            )
        with chart_container:
            figure = plot_relu_deviation(comparisons, styles)
            render_chart(
                figure, "network_map", "Distance from ReLU by layer", LAYER.set_value, selected=layer_number
            )
        render_channel_buttons(
            "Channels where the photos differ most" if len(styles) > 1 else "Channels furthest from ReLU",
            "curves_ranking",
            format_channel_ranking(layer.ranking[:RANKED_CHANNEL_COUNT], layer.channel_scores),
            CHANNEL,
            channel,
        )
    with right:
        render_heading(
            f"Layer {layer_number}", f"{describe_layer(layer.layers[0])} Bold lines are channel {channel}."
        )
        _render_layer_curves(layer, channel, styles, reset_key)

    _render_channel(layer, layer_number, channel, styles)
    if layer.layers[0].spatial is not None:
        render_heading(
            "The spatial map π", "Variant C scales every channel by this map. An even one would be ⅓."
        )
        st.html(render_spatial_overlays(layer.layers, styles, [trace.picture for trace in inputs.traces]))


def _render_layer_curves(
    layer: LayerComparison, channel: int, styles: Sequence[SeriesStyle], reset_key: Hashable
) -> None:
    has_several_images = len(styles) > 1
    chart_container = st.container()
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        subtract_mean = render_toggle(
            "Subtract the photos' mean", SUBTRACT_MEAN, False, disabled=not has_several_images
        )
        with st.popover("More channels", type="tertiary"):
            extra_channels = render_multiselect(
                "Also draw",
                EXTRA_CHANNELS,
                {index: str(index) for index in range(layer.layers[0].channels)},
                layer.ranking[1:3].tolist() if len(styles) < 3 else [],
                reset_key,
                max_selections=len(EXTRA_CHANNEL_DASHES),
            )
    with chart_container:
        channels = list(dict.fromkeys([channel, *extra_channels]))
        figure = layer_curves(layer, styles, channels, subtract_mean=subtract_mean and has_several_images)
        render_chart(figure, "layer_curves", "This layer's curves and inputs", CHANNEL.set_value)


def _render_channel(
    layer: LayerComparison, layer_number: int, channel: int, styles: Sequence[SeriesStyle]
) -> None:
    if layer.layers[0].kind == "se":
        curve_description = (
            "An SE gate is DY-ReLU with K = 1: one line through zero, whose slope the photo sets."
        )
    else:
        curve_description = "Each curve is the higher of two dotted lines, which cross at the ring."
    render_heading(
        f"Channel {channel} of layer {layer_number}",
        f"{curve_description} Dots are real values from the photo; the maps show where in it they come from.",
    )
    left, right = st.columns([2, 3], gap="medium")
    with left:
        render_chart(plot_channel_curves(layer, styles, channel), "channel_detail", "This channel's curves")
    with right:
        st.html(render_coefficient_table(layer, styles, channel))
    with right if len(styles) <= 2 else st.container():
        st.html(render_input_output_maps(layer.layers, styles, channel))
