"""The Intervene page: override a layer's behavior, and show the effect on later layers and the prediction."""

from collections.abc import Hashable
from dataclasses import replace

import streamlit as st
from torch import nn

from dynalens.app.state.datasets import DatasetSource
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.query_params import Control
from dynalens.app.state.trace_cache import compute_cached, register_page_trace
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.graft_prompt import render_graft_prompt
from dynalens.app.widgets.intervention_selector import (
    INTERVENTION_OPTIONS,
    LAYER_INDEPENDENT_OPTIONS,
    SCOPE,
    TARGET_LAYER,
    InterventionSelection,
    list_supported_options,
    render_intervention_selectbox,
    render_target_selector,
)
from dynalens.app.widgets.job_progress import run_background_job
from dynalens.app.widgets.layer_controls import render_layer_slider
from dynalens.app.widgets.model_selector import ModelSelector
from dynalens.app.widgets.page_header import are_inputs_public, render_single_image_header, require_classifier
from dynalens.app.widgets.text import render_heading
from dynalens.backend import Effect, Trace, rank_layers, trace
from dynalens.backend.analysis.interventions.mean_coefficients import matches_trace_coefficients
from dynalens.backend.analysis.interventions.operations import Intervention
from dynalens.backend.analysis.selection import find_most_changed_layer_index
from dynalens.backend.instrumentation.layer_records import DyReLURecord, SelectiveKernelRecord
from dynalens.components.charts.interventions import (
    plot_changes_by_depth,
    plot_curve_change,
    plot_layer_ranking,
    plot_probability_changes,
)
from dynalens.components.html.feature_maps import render_intervention_maps
from dynalens.components.text.layers import describe_layer
from dynalens.components.text.markdown import escape_markdown
from dynalens.components.theme import SeriesStyle

MODEL = ModelSelector(Control("intervene", "network"))
INSPECTED_LAYER = Control("intervene", "look")


def render_page() -> None:
    model_name, image, style, before = render_single_image_header(
        "Change the network, and see what it costs", MODEL
    )
    require_classifier(model_name, before)
    if set(list_supported_options(before)) <= set(LAYER_INDEPENDENT_OPTIONS):
        reason = "has no dynamic layer, so it has no coefficients to freeze, borrow or set"
        render_graft_prompt(model_name, MODEL.control, "Only silencing works here", reason)
    with st.container(horizontal=True, gap="medium"):
        option_name = render_intervention_selectbox(before)
        target = render_target_selector(before, option_name)
        selection = INTERVENTION_OPTIONS[option_name].render_parameters(model_name, image)
    _render_description(option_name, selection, before)
    if selection is None:
        return

    intervention = replace(selection.intervention, layer=target.layer, channel=target.channel)
    model, inputs = load_model_by_name(model_name), (model_name, image, option_name, selection.cache_key)
    effect = compute_cached(
        "effect", (inputs, target), lambda: Effect(before, trace(model, image.image, [intervention]))
    )
    register_page_trace(model_name, f"{image.name}, after the change", effect.after)
    _render_effect(
        effect, style, find_most_changed_layer_index(effect, intervention) + 1, (model_name, target.layer)
    )
    if option_name != "none":
        has_public_coefficients = selection.cache_key in (
            None,
            DatasetSource.VALIDATION,
            DatasetSource.SAMPLES,
        )
        is_public = are_inputs_public([model_name], image) and has_public_coefficients
        _render_ranking(model, before, selection.intervention, inputs, is_public=is_public)


def _render_description(option_name: str, selection: InterventionSelection | None, before: Trace) -> None:
    if selection and matches_trace_coefficients(selection.intervention, before):
        st.warning(
            "These coefficients equal this photo's own, so nothing changes and nothing is tested. "
            "Choose other photos, or a network whose coefficients vary between photos."
        )
        return
    description = INTERVENTION_OPTIONS[option_name].description
    has_spatial_attention = any(layer.spatial is not None for layer in before.filter_layers(DyReLURecord))
    if has_spatial_attention and option_name not in LAYER_INDEPENDENT_OPTIONS:
        description += " Variant C's map π still follows the photo."
    st.caption(description)


def _render_effect(
    effect: Effect, style: SeriesStyle, default_layer_number: int, reset_key: Hashable
) -> None:
    overview_container, heading_container = st.container(), st.container()
    left, right = st.columns(2, gap="medium")
    with left:
        layer_count = len(effect.before.layers)
        layer_number = render_layer_slider(
            "Look at layer", INSPECTED_LAYER, layer_count, default_layer_number, reset_key
        )
    with overview_container:
        _render_overview(effect, layer_number)

    before, after = effect.before.layers[layer_number - 1], effect.after.layers[layer_number - 1]
    channel = effect.find_most_changed_channel(layer_number - 1)
    if effect.layer_changes[layer_number - 1]:
        description = f"Channel {channel} changed most."
    else:
        description = f"No channel changed; this is channel {channel}."
    with heading_container:
        render_heading(f"Layer {layer_number}, before and after", f"{describe_layer(before)} {description}")
    with left:
        if isinstance(before, SelectiveKernelRecord) and isinstance(after, SelectiveKernelRecord):
            old_weight, new_weight = before.attention[channel, -1], after.attention[channel, -1]
            st.markdown(
                escape_markdown(f"This channel's 5×5 weight was {old_weight:.1%}, and is {new_weight:.1%}.")
            )
        else:
            render_chart(plot_curve_change(before, after, channel), "curve_change", "This channel's curve")
    right.html(render_intervention_maps(before, after, channel, style))


def _render_overview(effect: Effect, layer_number: int) -> None:
    before, after = effect.before.predictions[0], effect.after.predictions[0]
    if before.index == after.index:
        title = f"The answer stays {before.label}"
    else:
        title = f"{before.label[:1].upper()}{before.label[1:]} becomes {after.label}"
    left, right = st.columns(2, gap="medium")
    with left:
        render_heading(title, f"{effect.moved:.1%} of the probability moves between classes.")
        render_chart(plot_probability_changes(effect), "prediction_shifts", "Predictions before and after")
    with right:
        render_heading(
            "How the change spreads", "A change can fade or grow on its way through. Click a layer."
        )
        figure = plot_changes_by_depth(effect)
        render_chart(
            figure,
            "changes_by_depth",
            "The change in each layer",
            INSPECTED_LAYER.set_value,
            selected=layer_number,
        )


def _render_ranking(
    model: nn.Module, before: Trace, intervention: Intervention, inputs: Hashable, *, is_public: bool
) -> None:
    render_heading(
        "Which layer matters most?",
        "The same change, to one whole layer at a time. A striped bar changes the answer. Click one.",
    )
    ranking = run_background_job(
        "ranking",
        inputs,
        "Trying each layer",
        lambda job: rank_layers(model, [before], intervention, progress=job.track_progress),
        shared=is_public,
    )
    if ranking:
        render_chart(
            plot_layer_ranking(ranking),
            "layer_ranking",
            "Layers by the cost of the change",
            _select_target_layer,
        )


def _select_target_layer(layer_number: int) -> None:
    SCOPE.set_value("layer")
    TARGET_LAYER.set_value(layer_number)
