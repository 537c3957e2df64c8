"""A session's training job. It continues on other pages, and its models are then added to the session."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

import streamlit as st

from dynalens.app.server.context import SERVER
from dynalens.app.server.job_queue import Job
from dynalens.app.server.training_process import (
    TrainingRequest,
    TrainingResult,
    TrainingStatus,
    TrainingUpdate,
    open_training_archive,
    run_training_process,
)
from dynalens.app.state.checkpoints import add_checkpoint
from dynalens.app.state.session_state import NamedFile, get_session_state
from dynalens.backend import DynalensError
from dynalens.backend.data.datasets import TrainingFiles, validate_training_files
from dynalens.backend.training.comparison.results import VariantResult

MAX_UPLOAD_TITLE_LENGTH = 30


class TrainingUpload(NamedTuple):
    file_name: str
    archive: bytes
    files: TrainingFiles

    @property
    def title(self) -> str:
        return PurePath(self.file_name).stem[:MAX_UPLOAD_TITLE_LENGTH]


@dataclass
class TrainingJob:
    """The job's thread writes it and the page's thread reads it, so fields are replaced, never mutated."""

    source: str
    epochs: int
    previous: TrainingJob | None  # the last finished job, retained until this one finishes
    job: Job[TrainingResult] = field(init=False)
    status: TrainingStatus = field(default=TrainingStatus("Opening the network", 0))
    partial_results: Sequence[VariantResult] = ()
    model_names: dict[str, str] | None = None  # by variant, once the models are added to the session
    checkpoint_errors: tuple[str, ...] = ()

    def apply_update(self, update: TrainingUpdate) -> None:
        if isinstance(update, TrainingStatus):
            self.status = update
        else:
            self.partial_results = update

    @property
    def is_running(self) -> bool:
        return not (self.job.future.done() or self.job.is_cancelled)

    @property
    def result(self) -> TrainingResult | None:
        future = self.job.future
        is_successful = future.done() and not future.cancelled() and not future.exception()
        return future.result() if is_successful else None


def set_training_upload(upload: NamedFile) -> None:
    """Replace the session's training archive, unless `upload` is invalid."""
    files = validate_training_files(open_training_archive(upload.name, upload.data))
    state = get_session_state()
    state.training_upload = TrainingUpload(upload.name, upload.data, files)
    state.session.retained_bytes_by_kind["training"] = len(upload.data)


def start_training_job(request: TrainingRequest) -> None:
    assert request.options.epochs is not None
    state = get_session_state()
    previous = state.training_job
    if previous and not previous.result:
        previous = previous.previous
    training = TrainingJob(request.source, request.options.epochs, previous)
    training.job = SERVER.training_queue.submit(
        lambda job: run_training_process(request, job, training.apply_update)
    )
    state.session.jobs.add(training.job)
    state.training_job = training


def register_trained_models() -> None:
    """Add the checkpoints of a newly finished job to the session's models."""
    training = get_session_state().training_job
    if not training or training.model_names is not None or not (result := training.result):
        return
    training.model_names, training.previous = {}, None
    for variant in result.comparison.scored_results:
        try:
            title = f"{variant.label} on {training.source}"
            training.model_names[variant.name] = add_checkpoint(title, result.checkpoints[variant.name])
        except DynalensError as error:
            training.checkpoint_errors += (str(error),)
    st.toast("Training has finished, and its networks are in your list.")
