"""Headings, lists and formulas."""

from collections.abc import Iterable, Sequence

import streamlit as st

from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.components.html.elements import render_heading_html
from dynalens.components.text.markdown import escape_markdown

_FORMULAS = {name: (variant.label, variant.formula) for name, variant in VARIANTS.items()} | {
    "se": ("SE gate", r"a^1_c(x)\, x_c,\quad 0 \le a^1_c \le 1"),
    "tlu": ("TLU", r"\max(x_c, \tau_c)"),
}


def render_heading(title: str, description: str) -> None:
    st.html(render_heading_html(title, description))


def render_bullet_list(items: Iterable[str]) -> None:
    st.markdown("\n".join(f"- {escape_markdown(item)}" for item in items))


def render_upload_error(message: str | None) -> None:
    if message:
        st.error(escape_markdown(message), icon=":material/broken_image:")


def render_formula_button(kinds: Sequence[str], explanation: str = "") -> None:
    """`kinds` holds variant names or layer kinds."""
    with st.popover("Formula", icon=":material/function:", type="tertiary"):
        for label, formula in dict.fromkeys(_FORMULAS[kind] for kind in kinds if kind in _FORMULAS):
            st.markdown(f"**{label}** &ensp; $y_c = {formula}$")
        if explanation:
            st.markdown(explanation)
