"""The ASGI app that `streamlit run` serves."""

from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from dynalens.app.error_handler import handle_script_error
from dynalens.app.server.lifespan import manage_lifespan
from dynalens.app.server.middleware import add_content_security_policy, limit_upload_size
from dynalens.app.server.static_routes import create_static_routes

app = st.App(
    Path(__file__).with_name("streamlit_script.py"),
    lifespan=manage_lifespan,
    routes=create_static_routes(),
    middleware=[Middleware(add_content_security_policy), Middleware(limit_upload_size)],
    on_script_error=handle_script_error,
)
