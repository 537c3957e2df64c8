"""Keeps every control's value in the URL, so that a link reopens the same view."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import streamlit as st

from dynalens.app.server.streamlit_compat import is_fragment_rerun, is_history_navigation
from dynalens.app.state.query_encoding import (
    EMPTY_SELECTION,
    MAX_QUOTED_LENGTH,
    ValueDomain,
    parse_query_values,
    serialize_selection,
    serialize_value,
)
from dynalens.app.state.session_state import Query, get_session_state

MAX_WARNING_COUNT = 6


class Control(NamedTuple):
    """Identifies an input widget and its URL parameter."""

    scope: str  # usually the page; equal parameters in different scopes have separate values
    parameter: str  # public: saved links contain it

    @property
    def key(self) -> str:
        """The widget's key in `st.session_state`."""
        return f"{self.scope}__{self.parameter}"

    def set_value(self, value: object) -> None:
        """Streamlit allows this only in a callback, or before the run creates the widget."""
        st.session_state[self.key] = value

    def request_reset(self) -> None:
        """Make the next `bind_control` restore the default, if it has a `reset_key`."""
        get_session_state().reset_keys.pop(self.key, None)


def bind_control(
    control: Control, domain: ValueDomain, default: Any, reset_key: object = None, *, max_selections: int = 0
) -> Any:
    """Initialize the control's value from the URL, record it for `write_url`, and return it.

    Pages use the functions of `widgets.bound_inputs`, which call this and then create the widget.

    Args:
        domain: The valid values. An invalid value falls back to `default`.
        reset_key: The value resets to `default` when this changes.
        max_selections: If positive, the value is a list of at most this length.
    """
    state, key = get_session_state(), control.key

    def list_values() -> list[Any]:
        return st.session_state[key] if max_selections else [st.session_state[key]]

    is_stale = key not in st.session_state or state.reset_keys.get(key) != reset_key
    if is_stale or not all(value in domain for value in list_values()):
        control.set_value(default)
        state.reset_keys[key] = reset_key
    if (texts := state.url.pending.get(control.parameter)) is not None:
        values, warnings = parse_query_values(control.parameter, texts, domain, max_selections or 1)
        if max_selections and texts == [EMPTY_SELECTION]:
            control.set_value([])
        elif values:
            control.set_value(values if max_selections else values[0])
        else:
            control.set_value(default)
        state.url.pending.pop(control.parameter, None)
        state.url.warnings += warnings
    value = st.session_state[key]
    texts = serialize_selection(value, domain) if max_selections else [serialize_value(value, domain)]
    state.url.bound[control.parameter] = texts
    return value


def get_query_values(control: Control) -> list[str]:
    """Return the URL's unparsed values for a control that is not yet bound."""
    return get_session_state().url.pending.get(control.parameter, [])


def omit_from_url(control: Control) -> None:
    get_session_state().url.bound.pop(control.parameter, None)


def read_url(path: str) -> None:
    """Read the URL in a session's first run and after Back or Forward. Otherwise the widgets are newer."""
    url = get_session_state().url
    if url.path is None or is_history_navigation():
        queue_query_params(path, _get_browser_query())
    elif url.path != path:
        queue_query_params(path, {})
    url.bound = {}


def queue_query_params(path: str, query: Query) -> None:
    """Hold each parameter until the page at `path` binds its control, which defines the valid values."""
    url = get_session_state().url
    url.path, url.pending, url.warnings = path, dict(query), []


def write_url() -> None:
    query = get_session_state().url.bound
    if query != _get_browser_query():
        st.query_params.from_dict(query)


def discard_unbound_params() -> None:
    """Add a warning for each URL parameter that no control of the page has bound."""
    url = get_session_state().url
    url.warnings += [
        f"The link's “{parameter[:MAX_QUOTED_LENGTH]}” is no setting of this view, so it was left out."
        for parameter in url.pending
    ]
    url.pending = {}


def pop_url_warnings() -> list[str]:
    url = get_session_state().url
    warnings, url.warnings = url.warnings, []
    return list(dict.fromkeys(warnings))[:MAX_WARNING_COUNT]


def url_synced_fragment[**P](render: Callable[P, None]) -> Callable[P, None]:
    """Like `st.fragment`, but also updates the URL when the fragment reruns alone."""

    @functools.wraps(render)
    def render_and_write_url(*args: P.args, **kwargs: P.kwargs) -> None:
        render(*args, **kwargs)
        if is_fragment_rerun():
            write_url()

    return st.fragment(render_and_write_url)


def _get_browser_query() -> Query:
    return {parameter: st.query_params.get_all(parameter) for parameter in st.query_params}
