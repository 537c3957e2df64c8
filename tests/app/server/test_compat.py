"""The private names of Streamlit and Starlette that the server uses still exist, and still have an effect."""

import asyncio
import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartParser
from streamlit import net_util
from streamlit.runtime import Runtime
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import ScriptRunContext
from streamlit.runtime.state import SafeSessionState, SessionState
from streamlit.runtime.uploaded_file_manager import UploadedFileRec
from streamlit.web.server import server, server_util

from dynalens import app
from dynalens.app.server import starlette_compat, streamlit_compat

PRIVATE_IMPORT_PATTERN = (
    r"(?m)^\s*(from streamlit(?!\.typing )|import streamlit\.|from starlette\.formparsers)"
)


def test_only_compat_modules_import_private_names():
    paths = Path(app.__file__).parent.rglob("*.py")
    importers = {path.name for path in paths if re.search(PRIVATE_IMPORT_PATTERN, path.read_text("utf-8"))}
    assert importers == {"starlette_compat.py", "streamlit_compat.py"}


def test_script_run_context_and_runtime_have_the_used_names():
    field_names = {field.name for field in dataclasses.fields(ScriptRunContext)}
    assert field_names >= {"session_id", "is_history_navigation", "fragment_ids_this_run"}
    assert set(dir(Runtime)) >= {"instance", "is_active_session", "close_session", "uploaded_file_mgr"}


def test_upload_path_pattern_matches_streamlit_upload_urls():
    [urls] = MemoryUploadedFileManager(server.UPLOAD_FILE_ENDPOINT).get_upload_urls("session", ["a.png"])
    match = streamlit_compat.UPLOAD_PATH_PATTERN.search(f"/base{urls.upload_url}")
    assert match.groupdict() == {"session_id": "session", "file_id": urls.file_id}


def test_release_uploaded_file_empties_it(monkeypatch):
    manager = MemoryUploadedFileManager("/upload")
    monkeypatch.setattr(Runtime, "instance", lambda: Mock(uploaded_file_mgr=manager))
    manager.add_file("session", UploadedFileRec("file", "a.png", "image/png", b"content"))
    streamlit_compat.release_uploaded_file("session", "file")
    assert [file.data for file in manager.get_files("session", ["file"])] == [b""]


def test_yield_to_pending_rerun_reaches_the_yield_callback(monkeypatch):
    state = SafeSessionState(SessionState(), yield_callback := Mock())
    monkeypatch.setattr("streamlit.runtime.state.session_state_proxy.get_session_state", lambda: state)
    streamlit_compat.yield_to_pending_rerun()
    yield_callback.assert_called()


def test_origin_check_makes_no_external_request(monkeypatch):
    monkeypatch.setattr(net_util, "get_external_ip", net_util.get_external_ip)  # restored after the test
    monkeypatch.setattr(net_util, "get_internal_ip", lambda: None)
    monkeypatch.setattr(net_util, "_make_blocking_http_get", http_get := Mock(return_value=None))
    server_util.is_url_from_allowed_origins("http://other.example")
    assert http_get.called  # the unpatched behavior
    http_get.reset_mock()
    streamlit_compat.disable_external_ip_lookup()
    assert not server_util.is_url_from_allowed_origins("http://other.example")
    assert not http_get.called


def test_large_upload_stays_in_memory(monkeypatch):
    async def stream_body():
        yield b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        yield bytes(3 * 2**20) + b"\r\n--x--\r\n"

    def is_parsed_in_memory():
        parser = MultiPartParser(Headers({"Content-Type": "multipart/form-data; boundary=x"}), stream_body())
        with ThreadPoolExecutor(1) as executor:  # Playwright may be running an event loop on this thread
            form = executor.submit(asyncio.run, parser.parse()).result()
        with form["file"].file as file:
            return file.name is None

    monkeypatch.setattr(MultiPartParser, "spool_max_size", MultiPartParser.spool_max_size)
    assert not is_parsed_in_memory()
    starlette_compat.keep_uploads_in_memory()
    assert is_parsed_in_memory()


@pytest.mark.parametrize(
    ("owner", "name", "apply_patch"),
    [
        (net_util, "get_external_ip", streamlit_compat.disable_external_ip_lookup),
        (MultiPartParser, "spool_max_size", starlette_compat.keep_uploads_in_memory),
    ],
)
def test_privacy_patch_raises_if_its_target_is_missing(owner, name, apply_patch, monkeypatch):
    monkeypatch.delattr(owner, name)
    with pytest.raises(RuntimeError, match=name):
        apply_patch()
