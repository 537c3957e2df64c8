"""Input widgets whose values are kept in the URL. Each binds its `Control`, and returns the value.

`default` and `reset_key` are as for `bind_control`. Further keyword arguments go to the Streamlit widget.
`spellings` maps each option to its text in the URL, where that is not the option itself.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

from dynalens.app.state.query_encoding import BoundedText, FloatRange
from dynalens.app.state.query_params import Control, bind_control, omit_from_url

SEEDS = range(1000)


def _get_widget_options(control: Control) -> dict[str, Any]:
    # `persist_state` also resends the value until the widget has mounted, which otherwise mounts empty.
    return {"key": control.key, "persist_state": "session"}


def render_selectbox[T](
    label: str,
    control: Control,
    captions: Mapping[T, str],
    default: T,
    reset_key: object = None,
    *,
    spellings: Mapping[T, str] | None = None,
    **options: Any,
) -> T:
    value: T = bind_control(control, spellings or captions.keys(), default, reset_key)
    st.selectbox(
        label, list(captions), format_func=captions.__getitem__, **_get_widget_options(control), **options
    )
    return value


def render_multiselect[T](
    label: str,
    control: Control,
    captions: Mapping[T, str],
    default: Sequence[T],
    reset_key: object = None,
    *,
    max_selections: int,
    spellings: Mapping[T, str] | None = None,
) -> list[T]:
    domain = spellings or captions.keys()
    values: list[T] = bind_control(control, domain, list(default), reset_key, max_selections=max_selections)
    st.multiselect(
        label,
        list(captions),
        format_func=captions.__getitem__,
        max_selections=max_selections,
        select_all=False,
        wrap=True,
        **_get_widget_options(control),
    )
    return values


def render_segmented_control[T](
    label: str,
    control: Control,
    captions: Mapping[T, str],
    default: T,
    reset_key: object = None,
    *,
    spellings: Mapping[T, str] | None = None,
    show_label: bool = True,
) -> T:
    value: T = bind_control(control, spellings or captions.keys(), default, reset_key)
    st.segmented_control(
        label,
        list(captions),
        format_func=captions.__getitem__,
        required=True,
        label_visibility="visible" if show_label else "collapsed",
        wrap=True,
        **_get_widget_options(control),
    )
    return value


def render_select_slider[T](
    label: str,
    control: Control,
    values: Sequence[T],
    default: T,
    format_value: Callable[[T], str] = "{:g}".format,
    **options: Any,
) -> T:
    value: T = bind_control(control, values, default)
    if len(values) > 1:  # Streamlit rejects a slider with one value
        st.select_slider(label, values, format_func=format_value, **_get_widget_options(control), **options)
    return value


def render_float_slider(
    label: str, control: Control, value_range: FloatRange, default: float, *, step: float, **options: Any
) -> float:
    value: float = bind_control(control, value_range, default)
    st.slider(label, value_range.low, value_range.high, step=step, **_get_widget_options(control), **options)
    return value


def render_integer_slider(
    label: str, control: Control, values: range, default: int, reset_key: object = None
) -> int:
    value: int = bind_control(control, values, default, reset_key)
    if len(values) > 1:
        st.slider(label, values[0], values[-1], **_get_widget_options(control))
    return value


def render_integer_input(
    label: str, control: Control, values: range, default: int, reset_key: object = None, *, width: int = 130
) -> int:
    value: int = bind_control(control, values, default, reset_key)
    st.number_input(label, values[0], values[-1], width=width, **_get_widget_options(control))
    return value


def render_seed_input(control: Control) -> int:
    return render_integer_input("Seed", control, SEEDS, 0)


def render_toggle(
    label: str, control: Control, default: bool, reset_key: object = None, **options: Any
) -> bool:
    value: bool = bind_control(control, (False, True), default, reset_key)
    st.toggle(label, **_get_widget_options(control), **options)
    return value


def render_text_input(label: str, control: Control, *, max_url_length: int, **options: Any) -> str:
    """Any text is returned, but the URL omits one that is empty or longer than `max_url_length`."""
    text: str = bind_control(control, BoundedText(sys.maxsize), "")
    st.text_input(label, **_get_widget_options(control), **options)
    if not 0 < len(text) <= max_url_length:
        omit_from_url(control)
    return text


def render_pagination(control: Control, page_count: int, reset_key: object) -> int:
    """Return the 1-based page number."""
    page_number: int = bind_control(control, range(1, page_count + 1), 1, reset_key)
    st.pagination(page_count, **_get_widget_options(control))
    return page_number
