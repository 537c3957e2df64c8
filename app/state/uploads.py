"""Moves files out of an uploader, since Streamlit retains its copies until the session ends.

A click can end a script run or callback at any session state access. So files are ingested in every run,
and Streamlit's copies are released only after that has finished.
"""

from collections.abc import Callable

import streamlit as st
from streamlit.typing import UploadedFile

from dynalens.app.state.session_state import NamedFile, get_session_state
from dynalens.backend import DynalensError


def get_uploader_key(uploader_name: str) -> str:
    """The widget key. It changes after each ingestion, which clears the uploader."""
    return f"{uploader_name}_{get_session_state().uploader_versions.get(uploader_name, 0)}"


def read_upload(file: UploadedFile) -> bytes:
    if error_message := get_session_state().session.upload_errors.get(file.file_id):
        raise DynalensError(error_message)
    return file.getvalue()


def ingest_uploads(uploader_name: str, ingest: Callable[[list[NamedFile]], None]) -> None:
    """Pass the uploader's files, if any, to `ingest`, and then clear the uploader.

    The message of a `DynalensError` is kept for `pop_uploader_error`.
    """
    value = st.session_state.get(get_uploader_key(uploader_name))
    if not value:
        return
    files = value if isinstance(value, list) else [value]
    try:
        ingest([NamedFile(file.name, read_upload(file)) for file in files])
    except DynalensError as error:
        get_session_state().uploader_errors[uploader_name] = str(error)
    except Exception:  # not `finally`: an interrupted run raises a BaseException, and must keep the files
        _clear_uploader(uploader_name, files)
        raise
    _clear_uploader(uploader_name, files)


def pop_uploader_error(uploader_name: str) -> str | None:
    return get_session_state().uploader_errors.pop(uploader_name, None)


def _clear_uploader(uploader_name: str, files: list[UploadedFile]) -> None:
    state = get_session_state()
    state.uploader_versions[uploader_name] = state.uploader_versions.get(uploader_name, 0) + 1
    for file in files:
        state.session.release_upload(file.file_id)
