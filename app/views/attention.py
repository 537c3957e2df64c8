"""The Kernel attention page: how each Selective Kernel unit weights its 3×3 and 5×5 branches."""

from collections.abc import Hashable, Sequence

import streamlit as st

from dynalens.app.state.query_params import Control, url_synced_fragment
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.graft_prompt import render_graft_prompt
from dynalens.app.widgets.layer_controls import (
    format_channel_ranking,
    render_channel_buttons,
    render_channel_input,
    render_layer_slider,
)
from dynalens.app.widgets.model_selector import IMAGENET_MODEL, ModelSelector
from dynalens.app.widgets.page_header import render_page_header
from dynalens.app.widgets.text import render_heading
from dynalens.backend.analysis.attention import UnitComparison, compare_attention
from dynalens.backend.analysis.selection import find_highest_score_index
from dynalens.backend.models.registry import DEFAULT_MODEL
from dynalens.components.charts.attention import plot_attention_by_channel, plot_attention_by_unit
from dynalens.components.html.feature_maps import render_branch_maps
from dynalens.components.text.layers import describe_layer
from dynalens.components.theme import SeriesStyle

MODEL = ModelSelector(
    Control("attention", "network"),
    lambda card: card.variant == "sk",
    {DEFAULT_MODEL: ["sk"], IMAGENET_MODEL: ["imagenet_sk"]},
)
UNIT = Control("attention", "unit")
CHANNEL = Control("attention", "channel")
RANKED_CHANNEL_COUNT = 5
INTRO_TEXT = (
    "A Selective Kernel unit looks through a small window and a large one. The photo sets how it mixes them."
)
FORMULA_EXPLANATION = (
    "Two convolutions of fixed size give the maps *U*. A tiny network reads their average and sets the "
    "weights *w*, which sum to 1 in each channel *c*. No kernel changes size; only the mix does. "
    "[Li et al., 2019](https://arxiv.org/abs/1903.06586)"
)


def render_page() -> None:
    inputs = render_page_header("Each photo picks its kernel mix", INTRO_TEXT, MODEL, FORMULA_EXPLANATION)
    if units := compare_attention(inputs.traces):
        _render_units(units, inputs.styles, inputs.cache_key)
    else:
        reason = "has no Selective Kernel unit: each of its convolutions has one fixed size"
        render_graft_prompt(inputs.model_name, MODEL.control, "No kernels to choose between", reason, ("sk",))


@url_synced_fragment
def _render_units(
    units: Sequence[UnitComparison], styles: Sequence[SeriesStyle], reset_key: Hashable
) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        render_heading(
            "3×3 against 5×5", "Above the dashed line, a unit leans on the wider kernel. Click a unit."
        )
        chart_container = st.container()
        with st.container(horizontal=True, gap="medium"):
            default_number = find_highest_score_index(units) + 1
            unit_number = render_layer_slider("Unit", UNIT, len(units), default_number, reset_key)
            unit = units[unit_number - 1]
            channel = render_channel_input(
                CHANNEL, unit.layers[0].channels, int(unit.ranking[0]), (reset_key, unit_number)
            )
        with chart_container:
            figure = plot_attention_by_unit(units, styles)
            render_chart(
                figure, "attention_by_unit", "The 5×5 weight by unit", UNIT.set_value, selected=unit_number
            )
        render_channel_buttons(
            "Channels where the photos differ most" if len(styles) > 1 else "Channels furthest from even",
            "attention_ranking",
            format_channel_ranking(unit.ranking[:RANKED_CHANNEL_COUNT], unit.channel_scores),
            CHANNEL,
            channel,
        )
    with right:
        render_heading(
            f"Unit {unit_number}", f"{describe_layer(unit.layers[0])} Each has its own mix. Click one."
        )
        figure = plot_attention_by_channel(unit, styles, channel)
        render_chart(figure, "attention_by_channel", "The 5×5 weight by channel", CHANNEL.set_value)

    render_heading(
        f"Channel {channel} of unit {unit_number}", "The fused map is the branches' maps, weighted and added."
    )
    st.html(render_branch_maps(unit.layers, styles, channel))
