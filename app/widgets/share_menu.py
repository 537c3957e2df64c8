"""The Share menu, which downloads a report or the arrays of one of the page's traces."""

import re
from collections.abc import Mapping

import streamlit as st

from dynalens.app.state.model_registry import list_models
from dynalens.backend import Trace
from dynalens.components.reports.trace import render_trace_report


def make_download_name(model_name: str, extension: str) -> str:
    spec = list_models()[model_name]
    stem = re.sub(r"\W+", "-", model_name if spec.is_bundled else spec.title).strip("-")
    return f"dynalens-{stem}.{extension}"


def render_share_menu(traces: Mapping[tuple[str, str], Trace]) -> None:
    """`traces` is keyed by model name and image name."""
    with st.popover("Share", icon=":material/share:"):
        st.markdown(
            "**Link.** The page's address holds every setting. Photos that you uploaded are not in it."
        )
        if not traces:
            return
        titles = {name: spec.title for name, spec in list_models().items()}
        model_name, image_name = st.selectbox(
            "**Files** for", list(traces), format_func=lambda names: f"{names[1]} · {titles[names[0]]}"
        )
        trace = traces[model_name, image_name]
        st.download_button(
            "Interactive report (HTML)",
            lambda: render_trace_report(trace, image_name, titles[model_name]),
            make_download_name(model_name, "html"),
            "text/html",
            on_click="ignore",
            width="stretch",
        )
        st.download_button(
            "Every number of the trace (NPZ)",
            trace.as_npz,
            make_download_name(model_name, "npz"),
            on_click="ignore",
            width="stretch",
        )
