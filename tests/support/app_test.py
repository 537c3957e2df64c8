"""Runs the app's script in the test's own process."""

from pathlib import Path
from uuid import uuid4

from streamlit.testing.v1 import AppTest

from dynalens import app
from dynalens.app.server.sessions import Session
from dynalens.app.state.session_state import SESSION_STATE_KEY, Navigation, SessionState


def create_app_test(path, query):
    """`AppTest` can open only pages that are files, so this requests the navigation through the state."""
    app_test = AppTest.from_file(Path(app.__file__).with_name("streamlit_script.py"), default_timeout=120)
    app_test.session_state[SESSION_STATE_KEY] = SessionState(
        Session(uuid4().hex), pending_navigation=Navigation(path, query)
    )
    return app_test
