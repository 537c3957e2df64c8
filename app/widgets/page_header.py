"""The top of a page: its title, the model and image selectors, and each image's top-5 predictions."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import streamlit as st

from dynalens.app.state.images import DecodedImage, get_selected_images, is_sample_image
from dynalens.app.state.model_registry import list_models
from dynalens.app.state.trace_cache import load_page_traces
from dynalens.app.widgets.image_selector import render_image_selectbox
from dynalens.app.widgets.model_selector import (
    ModelSelector,
    render_model_actions,
    render_model_multiselect,
    render_model_selector,
    render_untrained_notice,
)
from dynalens.app.widgets.text import render_formula_button
from dynalens.backend import DynalensError, Trace
from dynalens.components.html.prediction_cards import render_prediction_cards
from dynalens.components.theme import SeriesStyle


class PageInputs(NamedTuple):
    model_name: str
    images: tuple[DecodedImage, ...]
    styles: list[SeriesStyle]
    traces: list[Trace]

    @property
    def cache_key(self) -> Hashable:
        return self.model_name, self.images


class SingleImageInputs(NamedTuple):
    model_name: str
    image: DecodedImage
    style: SeriesStyle
    trace: Trace


def render_page_header(title: str, intro_text: str, selector: ModelSelector, explanation: str) -> PageInputs:
    """For one model and all selected images. `explanation` follows the formulas."""
    images, styles = get_selected_images()
    intro, cards = st.columns([2, 3], gap="medium") if len(images) <= 2 else (st.container(), st.container())
    with intro:
        st.title(title, anchor=False)
        st.markdown(intro_text)
        with (controls := st.container(horizontal=True, vertical_alignment="bottom")):
            model_name = render_model_selector(selector)
        render_model_actions([model_name])
    with cards:
        traces = load_page_traces(model_name, images)
        st.html(render_prediction_cards(styles, traces))
    with controls:
        render_formula_button(list_formula_kinds([model_name], traces[:1]), explanation)
    render_untrained_notice([model_name])
    return PageInputs(model_name, images, styles, traces)


def render_single_image_header(
    title: str, selector: ModelSelector, *, show_formula: bool = False
) -> SingleImageInputs:
    intro, card = st.columns([3, 2], gap="medium")
    with intro:
        st.title(title, anchor=False)
        with (controls := st.container(horizontal=True, vertical_alignment="bottom")):
            model_name = render_model_selector(selector)
            image, style = render_image_selectbox()
        render_model_actions([model_name])
    with card:
        [trace] = load_page_traces(model_name, [image])
        st.html(render_prediction_cards([style], [trace]))
    if show_formula:
        with controls:
            render_formula_button(list_formula_kinds([model_name], [trace]))
    render_untrained_notice([model_name])
    return SingleImageInputs(model_name, image, style, trace)


def render_multi_model_header(
    title: str, selector: ModelSelector, *, min_default_count: int
) -> tuple[list[str], DecodedImage]:
    """Return the model names and the image."""
    st.title(title, anchor=False)
    left, right = st.columns([3, 1])
    with left:
        model_names = render_model_multiselect(selector, min_default_count=min_default_count)
    with right:
        image, _ = render_image_selectbox()
    render_model_actions(model_names)
    render_untrained_notice(model_names)
    return model_names, image


def list_formula_kinds(model_names: Sequence[str], traces: Sequence[Trace]) -> list[str]:
    """The variant of each bundled model, and the kind of every layer of the other models."""
    kinds = []
    for model_name, trace in zip(model_names, traces, strict=True):
        spec = list_models()[model_name]
        kinds += (
            [spec.card.variant] if spec.is_bundled and spec.card else [layer.kind for layer in trace.layers]
        )
    return kinds


def are_inputs_public(model_names: Sequence[str], image: DecodedImage) -> bool:
    """Whether a result of these inputs holds no private data, and may be cached for all sessions."""
    return is_sample_image(image) and all(list_models()[name].is_bundled for name in model_names)


def require_classifier(model_name: str, trace: Trace) -> None:
    if not trace.predictions:
        raise DynalensError(
            f"This page follows class scores, and {list_models()[model_name].title} gives none."
        )
