"""Widgets that upload a dataset, and select the images that an analysis runs on."""

from collections.abc import Sequence

import streamlit as st

from dynalens.app.server import permissions
from dynalens.app.state.datasets import DatasetSource, UploadedDataset, set_uploaded_dataset
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.query_params import Control
from dynalens.app.state.session_state import NamedFile, get_session_state
from dynalens.app.state.uploads import get_uploader_key, ingest_uploads, pop_uploader_error
from dynalens.app.widgets.bound_inputs import render_segmented_control
from dynalens.app.widgets.job_progress import run_background_job
from dynalens.app.widgets.text import render_upload_error
from dynalens.backend import analyse
from dynalens.backend.analysis.dataset_statistics.results import DatasetStatistics
from dynalens.backend.data.decoding import MAX_FILE_MEGABYTES
from dynalens.backend.data.sources import MAX_UPLOADED_IMAGES

_FILE_UPLOADER, _DIRECTORY_UPLOADER = "dataset_files", "dataset_directory"


def render_dataset_uploader(classes: Sequence[str], source_control: Control) -> None:
    """A valid upload for a model with `classes` replaces the session's dataset, and sets `source_control`."""

    def ingest_dataset(uploads: list[NamedFile]) -> None:
        set_uploaded_dataset(uploads, classes)
        source_control.set_value(DatasetSource.UPLOAD)

    for uploader_name in _FILE_UPLOADER, _DIRECTORY_UPLOADER:
        ingest_uploads(uploader_name, ingest_dataset)
    with st.container(key="dataset_uploader"):
        st.markdown(f"**Study your own photos**: up to {MAX_UPLOADED_IMAGES}. Sub-folders are classes.")
        left, right = st.columns(2)
        left.file_uploader(
            "Files or a zip",
            accept_multiple_files=True,
            max_upload_size=permissions.get_upload_limit_megabytes(),
            key=get_uploader_key(_FILE_UPLOADER),
        )
        right.file_uploader(
            "A folder",
            max_upload_size=MAX_FILE_MEGABYTES,
            accept_multiple_files="directory",
            key=get_uploader_key(_DIRECTORY_UPLOADER),
        )
        for uploader_name in _FILE_UPLOADER, _DIRECTORY_UPLOADER:
            render_upload_error(pop_uploader_error(uploader_name))


def render_source_selector(label: str, control: Control, captions: dict[DatasetSource, str]) -> DatasetSource:
    """Select one of `captions`, or the session's uploaded dataset if it has one."""
    if get_session_state().dataset:
        captions = captions | {DatasetSource.UPLOAD: "Your upload"}
    return render_segmented_control(label, control, captions, next(iter(captions)))


def run_dataset_analysis(model_name: str, dataset: UploadedDataset) -> DatasetStatistics | None:
    """Return None if the user has canceled the job."""
    model = load_model_by_name(model_name)
    return run_background_job(
        "dataset_statistics",
        (model_name, dataset.id),
        f"Reading {len(dataset.files)} files",
        lambda job: analyse(model, dataset.files, progress=job.track_progress),
    )
