"""The only module that uses Streamlit's private API. tests/app/server/test_compat.py checks each name."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st
from click import Abort
from streamlit import cli_util, delta_generator, net_util
from streamlit.navigation import page
from streamlit.runtime import Runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFileRec
from streamlit.web import cli
from streamlit.web.server import server, server_util

Container = delta_generator.DeltaGenerator
Page = page.Page

UPLOAD_PATH_PATTERN = re.compile(rf"{server.UPLOAD_FILE_ENDPOINT}/(?P<session_id>[^/]+)/(?P<file_id>[^/]+)$")


def run_streamlit(script_path: Path, options: list[str]) -> None:
    """Run `streamlit run` in this process, until Ctrl+C."""
    with suppress(Abort):
        cli.main(["run", str(script_path), *options], standalone_mode=False)


def get_session_id() -> str:
    """Return the ID of the session whose script runs on this thread, or "" outside a script."""
    context = get_script_run_ctx()
    return context.session_id if context else ""


def is_history_navigation() -> bool:
    """Whether the browser's Back or Forward button started this script run."""
    context = get_script_run_ctx()
    return bool(context and context.is_history_navigation)


def is_fragment_rerun() -> bool:
    context = get_script_run_ctx()
    return bool(context and context.fragment_ids_this_run)


def yield_to_pending_rerun() -> None:
    """End this script run if a newer one is requested. Streamlit checks on each session state access."""
    st.session_state.get("any key")


def is_session_connected(session_id: str) -> bool:
    return Runtime.instance().is_active_session(session_id)


def close_session(session_id: str) -> None:
    Runtime.instance().close_session(session_id)


def release_uploaded_file(session_id: str, file_id: str) -> None:
    """Replace Streamlit's copy of an upload with an empty file, which its uploader still lists."""
    file_manager: Any = Runtime.instance().uploaded_file_mgr
    file_manager.add_file(session_id, UploadedFileRec(file_id, "", "", b""))


def disable_external_ip_lookup() -> None:
    """Otherwise a cross-origin connection makes the server request its address from a web service."""
    if not hasattr(net_util, "get_external_ip"):  # an assignment alone would succeed, and have no effect
        raise RuntimeError(f"Streamlit {st.__version__} has no net_util.get_external_ip to disable.")
    net_util.get_external_ip = cache(lambda: None)


def get_server_urls() -> tuple[str, str | None]:
    """Return the URL for this machine, and for the local network if the server listens on all interfaces."""
    address = st.get_option("server.address") or "0.0.0.0"
    display_address = server_util.get_display_address(address)
    internal_ip = net_util.get_internal_ip() if address != display_address else None
    return server_util.get_url(display_address), server_util.get_url(internal_ip) if internal_ip else None


def open_browser(url: str) -> None:
    cli_util.open_browser(url)
