"""The header and the notes that every lab page has."""

from collections.abc import Mapping

import streamlit as st

from dynalens.app.state.query_params import Control
from dynalens.app.widgets.bound_inputs import render_segmented_control
from dynalens.app.widgets.image_selector import hide_image_selector


def render_lab_header(
    title: str,
    intro_text: str,
    part_control: Control,
    parts: Mapping[str, str],
    *,
    parts_with_image: tuple[str, ...] = (),
) -> str:
    """Render the title and the part selector, and return the selected key of `parts`.

    Args:
        parts: Maps each part's URL value to its caption. The first is the default.
        parts_with_image: The parts in which the image selector is visible.
    """
    st.title(title, anchor=False)
    st.markdown(intro_text)
    part = next(iter(parts))
    if len(parts) > 1:
        part = render_segmented_control("Part", part_control, parts, part, show_label=False)
    if part not in parts_with_image:
        hide_image_selector()
    return part


def render_lab_notes(
    explanation: str, formula: str, papers: Mapping[str, str], question: str, answer: str
) -> None:
    """`formula` is LaTeX, and `papers` maps each title to its arXiv ID."""
    explanation_column, exercise_column = st.columns([3, 2], border=True)
    with explanation_column:
        st.markdown(f"**How it works.** {explanation}")
        st.latex(formula)
        links = " · ".join(
            f"[{title}](https://arxiv.org/abs/{arxiv_id})" for title, arxiv_id in papers.items()
        )
        st.markdown(f"Papers: {links}" if len(papers) > 1 else f"Paper: {links}")
    with exercise_column:
        st.markdown(f"**Try this.** {question}")
        with st.expander("Answer"):
            st.markdown(answer)
