"""One session's state. Apart from this object, `st.session_state` holds only the values of widgets."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import streamlit as st

from dynalens.app.server import permissions
from dynalens.app.server.context import SERVER
from dynalens.app.server.job_queue import Job
from dynalens.app.server.sessions import Session
from dynalens.app.server.streamlit_compat import Page, get_session_id
from dynalens.backend import Trace
from dynalens.backend.models.registry import DEFAULT_MODEL

if TYPE_CHECKING:
    from dynalens.app.state.datasets import UploadedDataset
    from dynalens.app.state.images import DecodedImage
    from dynalens.app.state.model_registry import ModelSpec
    from dynalens.app.state.training_job import TrainingJob, TrainingUpload

SESSION_STATE_KEY = "dynalens"

type Query = dict[str, list[str]]  # URL parameter values by name


class Navigation(NamedTuple):
    path: str
    query: Query


class NamedFile(NamedTuple):
    name: str
    data: bytes


class ModelSelection(NamedTuple):
    model_name: str
    version: int  # increases with each selection, which resets every page's model selector


class JobRecord(NamedTuple):
    inputs: Hashable
    job: Job[Any]


@dataclass
class UrlState:
    path: str | None = None  # None before the first script run
    pending: Query = field(default_factory=dict)  # read from the URL, and not yet bound to a control
    bound: Query = field(default_factory=dict)  # the values of this run's controls
    warnings: list[str] = field(default_factory=list)


@dataclass
class ImageState:
    uploads: dict[str, DecodedImage | str] = field(
        default_factory=dict
    )  # by file ID; str is an error message
    uploader_file_ids: set[str] = field(default_factory=set)  # those that the uploader lists
    processed_file_ids: set[str] = field(default_factory=set)  # those already added to the selection
    pending_file: NamedFile | None = None  # to decode and select in the next run
    color_indices: dict[str, int] = field(default_factory=dict)  # by name, in the order of the selection


@dataclass
class SessionState:
    session: Session
    url: UrlState = field(default_factory=UrlState)
    pages: dict[str, Page] = field(default_factory=dict)  # by URL path
    pending_navigation: Navigation | None = None
    reset_keys: dict[str, object] = field(default_factory=dict)  # by widget key; see `bind_control`
    # The current page's traces, by model name and image name.
    page_traces: dict[tuple[str, str], Trace] = field(default_factory=dict)
    jobs: dict[str, JobRecord] = field(default_factory=dict)  # by name

    images: ImageState = field(default_factory=ImageState)
    dataset: UploadedDataset | None = None
    uploader_versions: dict[str, int] = field(default_factory=dict)  # by uploader name
    uploader_errors: dict[str, str] = field(default_factory=dict)  # by uploader name, until rendered

    models: dict[str, ModelSpec] = field(default_factory=dict)  # those that this session added, oldest first
    model_selection: ModelSelection = field(default=ModelSelection(DEFAULT_MODEL, 0))
    pending_checkpoint: NamedFile | None = None

    training_upload: TrainingUpload | None = None
    is_training_requested: bool = False
    training_job: TrainingJob | None = None
    timing_attempt: int = 0  # the separable convolution lab measures again when this changes


def begin_script_run() -> SessionState:
    """Create the state on a session's first run, register the session, and reset the per-run fields."""
    state: SessionState = st.session_state.setdefault(
        SESSION_STATE_KEY, SessionState(Session(get_session_id()))
    )
    SERVER.sessions[state.session.id] = state.session
    state.session.max_pending_bytes = permissions.get_upload_limit_megabytes() * 2**20
    state.page_traces = {}
    return state


def get_session_state() -> SessionState:
    """Raises Streamlit's stop exception in a superseded run, so call it again after slow work."""
    return st.session_state[SESSION_STATE_KEY]


def request_navigation(path: str, query: Query | None = None) -> None:
    """Switch to the page at `path` in the next script run."""
    get_session_state().pending_navigation = Navigation(path, query or {})
