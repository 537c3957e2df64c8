"""The script that Streamlit runs. It sends the static files first, so Plotly loads during the imports."""

import streamlit as st

from dynalens.app.server.preload import start_page_imports
from dynalens.components.static import CHART_SCRIPT, SCRIPT, STYLE

st.set_page_config(layout="wide")
st.html(STYLE)
with st.container(key="script"):
    st.html(CHART_SCRIPT + SCRIPT, unsafe_allow_javascript=True)
with st.spinner("Starting PyTorch…"):
    start_page_imports().result()  # two threads that import the same modules can deadlock

from dynalens.app.router import render_app  # noqa: E402

render_app()
