"""Widgets that select models, and switch all pages between the 20-class and the ImageNet models."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import streamlit as st

from dynalens.app.state.model_registry import (
    GRAFT_DESCRIPTIONS,
    add_linked_model,
    list_models,
    select_model_on_all_pages,
)
from dynalens.app.state.query_params import Control, get_query_values
from dynalens.app.state.session_state import get_session_state
from dynalens.app.widgets.bound_inputs import render_multiselect, render_selectbox
from dynalens.app.widgets.graft_prompt import render_train_link
from dynalens.app.widgets.model_dialog import render_open_model_button
from dynalens.backend.models.model_card import ModelCard
from dynalens.backend.models.registry import DEFAULT_MODEL
from dynalens.components.text.markdown import escape_markdown
from dynalens.components.theme import SeriesStyle, find_unused_style, get_model_style

MAX_COMPARED_MODELS = 6
MAX_LISTED_CLASSES = 100
IMAGENET_MODEL = "imagenet_dyrelu_b"
IMAGENET_MODELS = ["imagenet_relu6", IMAGENET_MODEL, "imagenet_sk"]


class ModelSelector(NamedTuple):
    control: Control
    supports_card: Callable[[ModelCard], bool] = lambda card: True  # filters only the bundled models
    # The default names while all pages are set to `DEFAULT_MODEL` or `IMAGENET_MODEL`, if not that model.
    family_defaults: Mapping[str, list[str]] = {}


def render_model_selector(selector: ModelSelector) -> str:
    titles, default_names, version = _prepare_options(selector)
    return render_selectbox("Network", selector.control, titles, default_names[0], version)


def render_model_multiselect(selector: ModelSelector, *, min_default_count: int) -> list[str]:
    titles, default_names, version = _prepare_options(selector)
    if len(default_names) < min_default_count:
        default_names = [*default_names, DEFAULT_MODEL]
    return render_multiselect(
        "Networks", selector.control, titles, default_names, version, max_selections=MAX_COMPARED_MODELS
    )


def _prepare_options(selector: ModelSelector) -> tuple[dict[str, str], list[str], int]:
    """Add the models that the URL names. Return the titles by name, the default names and the reset key."""
    for name in get_query_values(selector.control)[:MAX_COMPARED_MODELS]:
        add_linked_model(name)
    titles = {
        spec.name: spec.title
        for spec in sorted(list_models().values(), key=lambda spec: spec.is_bundled)
        if not (spec.is_bundled and spec.card) or selector.supports_card(spec.card)
    }
    model_name, version = get_session_state().model_selection
    default_names = selector.family_defaults.get(model_name, [model_name])
    if default_names[0] not in titles:
        default_names = selector.family_defaults.get(DEFAULT_MODEL, [DEFAULT_MODEL])
    return titles, default_names, version


def get_model_styles(model_names: Sequence[str]) -> list[SeriesStyle]:
    """Each model has its variant's style, except a non-bundled model whose color is already in use."""
    styles: dict[str, SeriesStyle] = {}
    specs = [list_models()[name] for name in model_names]
    for spec in sorted(specs, key=lambda spec: (not spec.is_bundled, not spec.card)):
        style = get_model_style(spec.card) if spec.card else None
        used_colors = {used_style.color for used_style in styles.values()}
        if not style or (not spec.is_bundled and style.color in used_colors):
            style = find_unused_style(spec.title, styles.values())
        styles[spec.name] = style
    return [styles[name] for name in model_names]


def render_model_actions(model_names: Sequence[str]) -> None:
    """Render the class list, and the buttons that select other models."""
    specs = [list_models()[name] for name in model_names]
    has_20_class_model = any(
        spec.is_bundled and spec.card and not spec.card.pretrained_base for spec in specs
    )
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if classes := next(
            (spec.classes for spec in specs if 0 < len(spec.classes) <= MAX_LISTED_CLASSES), None
        ):
            with st.popover(f"{len(classes)} classes", type="tertiary"):
                class_list = escape_markdown(", ".join(sorted(classes, key=str.casefold)))
                st.markdown(f"Whatever the photo shows, the answer is one of these: {class_list}.")
        st.button(
            "Use ImageNet's 1,000" if has_20_class_model else "Back to the 20-class networks",
            icon=":material/swap_horiz:",
            size="small",
            on_click=select_model_on_all_pages,
            args=(IMAGENET_MODEL if has_20_class_model else DEFAULT_MODEL,),
        )
        render_open_model_button()


def render_untrained_notice(model_names: Sequence[str]) -> None:
    specs = [list_models()[name] for name in model_names]
    if descriptions := dict.fromkeys(GRAFT_DESCRIPTIONS[spec.variant] for spec in specs if spec.base):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.info(f"**This graft is untrained.** {' '.join(descriptions)}", icon=":material/science:")
            render_train_link("Train one")
