import pytest
import streamlit as st

from dynalens.app.server.sessions import Session
from dynalens.app.state.query_params import Control, bind_control
from dynalens.app.state.session_state import SESSION_STATE_KEY, SessionState, UrlState


@pytest.mark.parametrize("selection", [[], ["none"], ["relu"], ["none", "relu"]])
def test_selection_round_trips_through_the_url(selection, monkeypatch):
    control, domain = Control("atlas", "functions"), ("relu", "mish", "none")

    def bind_in_new_session(query, default):
        state = SessionState(Session(""), url=UrlState(pending=query))
        monkeypatch.setattr(st, "session_state", {SESSION_STATE_KEY: state})
        return bind_control(control, domain, default, max_selections=3), state.url

    _, written_url = bind_in_new_session({}, selection)
    actual, read_url = bind_in_new_session(written_url.bound, ["mish"])
    assert (actual, read_url.warnings) == (selection, [])
