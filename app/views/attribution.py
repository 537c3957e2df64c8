"""The Attribution page: which pixels determine a class score, or a dynamic layer's coefficient."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from dynalens.app.server.job_queue import Job
from dynalens.app.state.images import DecodedImage
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.query_params import Control
from dynalens.app.state.trace_cache import compute_cached, load_page_traces
from dynalens.app.widgets.bound_inputs import render_segmented_control, render_selectbox
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.graft_prompt import render_graft_prompt
from dynalens.app.widgets.job_progress import run_background_job
from dynalens.app.widgets.layer_controls import render_layer_slider
from dynalens.app.widgets.model_selector import (
    IMAGENET_MODEL,
    IMAGENET_MODELS,
    ModelSelector,
    get_model_styles,
    render_model_selector,
    render_untrained_notice,
)
from dynalens.app.widgets.page_header import are_inputs_public, render_multi_model_header, require_classifier
from dynalens.app.widgets.text import render_heading
from dynalens.backend import ClassScore, DynalensError, LayerCoefficient, Trace, attribute
from dynalens.backend.analysis.attribution import (
    AUTO_STEP_COUNTS,
    METHODS,
    Attribution,
    Target,
    measure_blur_sensitivity,
)
from dynalens.backend.analysis.interventions.effects import compute_probabilities
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.models.registry import DEFAULT_MODEL
from dynalens.components.charts.attribution import CHART_SIZE, plot_attribution, render_attribution_colorbar
from dynalens.components.html.elements import render_badge
from dynalens.components.text.attribution import describe_coefficient, describe_completeness
from dynalens.components.text.markdown import escape_markdown

CLASS_MODELS = ModelSelector(
    Control("attribution", "networks"),
    family_defaults={DEFAULT_MODEL: ["relu", "dyrelu_b", "sk", "frn_tlu"], IMAGENET_MODEL: IMAGENET_MODELS},
)
COEFFICIENT_MODEL = ModelSelector(
    Control("attribution", "network"), lambda card: card.variant.startswith(("dyrelu", "sk"))
)
METHOD = Control("attribution", "method")
CLASS_LABEL = Control("attribution", "class")
STEP_COUNT = Control("attribution", "steps")
LAYER = Control("attribution", "layer")
COEFFICIENT = Control("attribution", "coefficient")
CHANNEL = Control("attribution", "channel")
STEP_CAPTIONS: dict[int | str, str] = {
    "auto": "Auto",
    **{count: str(count) for count in (16, *AUTO_STEP_COUNTS)},
}
DEFAULT_LAYER_NUMBER = 10
METHOD_DESCRIPTIONS = {
    "grad_cam": "Grad-CAM weighs the last feature maps by their pull on the class. It is quick and coarse.",
    "integrated_gradients": "Integrated Gradients shares out the score's rise from a blurred copy.",
    "occlusion": "Occlusion covers one patch at a time, and measures how far the score falls.",
}


class AttributionRequest(NamedTuple):
    model_name: str
    method: str
    target: Target


def render_page() -> None:
    model_names, image = render_multi_model_header(
        "Which pixels made the difference?", CLASS_MODELS, min_default_count=1
    )
    if not model_names:
        raise DynalensError("Choose one to six networks.")
    traces = {name: load_page_traces(name, [image])[0] for name in model_names}
    for name, trace in traces.items():
        require_classifier(name, trace)
    labels = dict.fromkeys(label for name, trace in traces.items() for label in _list_labels(name, trace))
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        method = render_segmented_control("Method", METHOD, METHODS, "grad_cam")
        captions = {label: label for label in sorted(labels, key=str.casefold)}
        top_label = traces[model_names[0]].predictions[0].label
        label = render_selectbox(
            "Class", CLASS_LABEL, captions, top_label, (image, model_names[0]), width=220
        )
        step_option = render_selectbox(
            "Integration steps",
            STEP_COUNT,
            STEP_CAPTIONS,
            "auto",
            help="For the Integrated Gradients maps only, here and below.",
            width=150,
        )
    step_count = step_option if isinstance(step_option, int) else None
    _render_class_attribution(traces, image, method, label, step_count)
    _render_coefficient_attribution(image, step_count, model_names)


def _list_labels(model_name: str, trace: Trace) -> tuple[str, ...]:
    return get_model_metadata(load_model_by_name(model_name)).get_labels(len(trace.logits))


def _render_class_attribution(
    traces: dict[str, Trace], image: DecodedImage, method: str, label: str, step_count: int | None
) -> None:
    render_heading(f"What speaks for “{label}”", METHOD_DESCRIPTIONS[method])
    titles = {}
    for (model_name, trace), style in zip(traces.items(), get_model_styles(list(traces)), strict=True):
        if label not in (labels := _list_labels(model_name, trace)):
            st.caption(escape_markdown(f"{style.label} does not know this class."))
            continue
        class_index = labels.index(label)
        request = AttributionRequest(model_name, method, ClassScore(class_index))
        titles[request] = (
            f"<b>{render_badge(style)}</b> {compute_probabilities(trace.logits)[class_index]:.0%}"
        )
    _render_attributions("class_map", titles, image, step_count, "the score")


def _render_coefficient_attribution(
    image: DecodedImage, step_count: int | None, class_model_names: Sequence[str]
) -> None:
    render_heading(
        "What sets a slope, or a kernel choice",
        "A dynamic layer reads the whole photo to set its coefficients. The same three methods show which "
        "parts it listens to.",
    )
    with (controls := st.container(horizontal=True, gap="medium")):
        model_name = render_model_selector(COEFFICIENT_MODEL)
    model, [trace] = load_model_by_name(model_name), load_page_traces(model_name, [image])
    layers = [(layer, layer.coefficients) for layer in trace.layers if layer.coefficients is not None]
    if not layers:
        reason = "has no dynamic layer, so the photo sets no coefficient"
        render_graft_prompt(model_name, COEFFICIENT_MODEL.control, "Nothing to explain", reason)
        return
    require_classifier(model_name, trace)
    if model_name not in class_model_names:  # for those, the page header has the notice
        render_untrained_notice([model_name])

    with controls:
        has_only_attention = all(layer.kind == "sk" for layer, _ in layers)
        slider_label, default_number = (
            "Unit" if has_only_attention else "Layer",
            min(DEFAULT_LAYER_NUMBER, len(layers)),
        )
        layer, coefficients = layers[
            render_layer_slider(slider_label, LAYER, len(layers), default_number) - 1
        ]
        labels = [spec.label for spec in layer.coefficient_specs]
        column = render_selectbox(
            "Coefficient", COEFFICIENT, dict(enumerate(labels)), min(1, len(labels) - 1), labels, width=160
        )
        captions: dict[int | str, str] = {"all": "All"}
        default_option: int | str = "all"
        if len(coefficients) > 1:
            captions |= {index: str(index) for index in range(len(coefficients))}
            if not has_only_attention:
                sensitivities = compute_cached(
                    "blur_sensitivity", (model_name, image), lambda: measure_blur_sensitivity(model, trace)
                )
                default_option = int(sensitivities[layer.name][:, column].argmax())
        option = render_selectbox(
            "Channel", CHANNEL, captions, default_option, (model_name, layer.name), width=110
        )
    channel = option if isinstance(option, int) else None
    st.caption(escape_markdown(describe_coefficient(layer, column, channel)))
    target = LayerCoefficient(layer.name, column, channel)
    titles = {
        AttributionRequest(model_name, method, target): f"<b>{title}</b>" for method, title in METHODS.items()
    }
    _render_attributions("coefficient_map", titles, image, step_count, "the value")


def _render_attributions(
    name: str,
    titles: dict[AttributionRequest, str],
    image: DecodedImage,
    step_count: int | None,
    target_description: str,
) -> None:
    """`titles` gives each request's HTML title. `name` identifies the job, and prefixes the chart keys."""
    requests = tuple(titles)
    models = [load_model_by_name(request.model_name) for request in requests]
    traces = [load_page_traces(request.model_name, [image])[0] for request in requests]

    def compute_attributions(job: Job[Any]) -> list[Attribution | str]:
        """A string is the error message of a method that does not support its model."""
        results: list[Attribution | str] = []
        for index, (request, model, trace) in enumerate(zip(requests, models, traces, strict=True)):
            progress = partial(job.track_progress, stage_index=index, stage_count=len(requests))
            try:
                results.append(
                    attribute(
                        model, trace, request.method, request.target, steps=step_count, progress=progress
                    )
                )
            except DynalensError as error:
                results.append(str(error))
        return results

    uses_step_count = any(request.method == "integrated_gradients" for request in requests)
    inputs = requests, image, step_count if uses_step_count else None
    is_public = are_inputs_public([request.model_name for request in requests], image)
    results = run_background_job(name, inputs, "Attributing", compute_attributions, shared=is_public)
    if not results:
        return
    with st.container(horizontal=True):
        for number, (result, title) in enumerate(zip(results, titles.values(), strict=True), 1):
            with st.container(width=CHART_SIZE, gap="xxsmall"):
                _render_attribution(result, f"{name}_{number}", title)
    is_signed = any(result.values.min() < 0 for result in results if isinstance(result, Attribution))
    st.html(render_attribution_colorbar(target_description, signed=is_signed))


def _render_attribution(result: Attribution | str, key: str, title: str) -> None:
    if isinstance(result, str):
        st.html(title)
        st.caption(escape_markdown(result))
        return
    render_chart(plot_attribution(result), key, f"{METHODS[result.method]} over the photo", title=title)
    if result.completeness:
        st.caption(describe_completeness(result.completeness))
