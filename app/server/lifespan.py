"""Server startup, periodic cleanup and shutdown. It imports no torch, so the server listens immediately."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st

from dynalens.app.server.context import SERVER
from dynalens.app.server.preload import start_page_imports
from dynalens.app.server.sessions import expire_sessions
from dynalens.app.server.starlette_compat import keep_uploads_in_memory
from dynalens.app.server.streamlit_compat import disable_external_ip_lookup, get_server_urls, open_browser

CLEANUP_INTERVAL_SECONDS = 2


@asynccontextmanager
async def manage_lifespan(app: st.App) -> AsyncIterator[None]:
    keep_uploads_in_memory()
    disable_external_ip_lookup()
    start_page_imports()
    _announce_server_url()
    cleanup_task = asyncio.create_task(_run_cleanup_loop())
    yield
    cleanup_task.cancel()
    for session in SERVER.sessions.values():  # otherwise the process waits for their jobs before it exits
        session.cancel_jobs()


def _announce_server_url() -> None:
    local_url, network_url = get_server_urls()
    print(f"Dynalens is at {local_url}", flush=True)
    if network_url:
        print(f"From other devices on your network: {network_url}", flush=True)
    if not st.get_option("server.headless"):
        open_browser(local_url)


async def _run_cleanup_loop() -> None:
    while True:
        await asyncio.sleep(CLEANUP_INTERVAL_SECONDS)
        expired_ids = expire_sessions(SERVER.sessions, time.monotonic())
        SERVER.result_cache.evict_sessions(expired_ids)
        SERVER.job_result_cache.evict_sessions(expired_ids)
