"""Offers a graft when the selected model has none of the layers that a page analyzes."""

from collections.abc import Collection

import streamlit as st

from dynalens.app.server import permissions
from dynalens.app.state.model_cache import can_load_model
from dynalens.app.state.model_registry import (
    GRAFT_DESCRIPTIONS,
    ModelSpec,
    add_model,
    list_models,
    make_untrained_graft,
)
from dynalens.app.state.query_params import Control
from dynalens.app.state.session_state import get_session_state
from dynalens.app.widgets.text import render_heading
from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.components.text.markdown import escape_markdown


def render_graft_prompt(
    model_name: str, control: Control, title: str, reason: str, variants: Collection[str] = GRAFT_DESCRIPTIONS
) -> None:
    """`reason` is a predicate whose subject is the model. A click sets the model selector `control`."""
    spec = list_models()[model_name]
    with st.container(border=True, gap="xsmall"):
        render_heading(title, f"{spec.title} {reason}.")
        candidates = [make_untrained_graft(spec.base or spec, variant) for variant in variants]
        graft_specs = [candidate for candidate in candidates if can_load_model(candidate)]
        if graft_specs:
            st.caption("A graft adds such layers to a copy of the network. They start untrained.")
        else:
            labels = " or ".join(VARIANTS[variant].label for variant in variants)
            st.caption(f"It has no place for {labels} either.")
        with st.container(horizontal=True, vertical_alignment="center"):
            for graft_spec in graft_specs:
                st.button(
                    escape_markdown(f"Graft {VARIANTS[graft_spec.variant].label}"),
                    key=f"graft_{control.key}_{graft_spec.variant}",
                    type="primary" if graft_spec is graft_specs[0] else "secondary",
                    on_click=_select_graft,
                    args=(graft_spec, control),
                )
            if graft_specs:
                render_train_link("Train one on your photos")


def render_train_link(label: str) -> None:
    if (page := get_session_state().pages.get("train")) and permissions.can_train():
        st.page_link(page, label=label, icon=":material/arrow_forward:", icon_position="right")


def _select_graft(spec: ModelSpec, control: Control) -> None:
    control.set_value(add_model(spec))
