"""The datasets that a session can analyze: the samples, and its one upload, which all pages share."""

from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from typing import NamedTuple
from uuid import uuid4

from dynalens.app.state.query_encoding import UPLOAD
from dynalens.app.state.session_state import NamedFile, get_session_state
from dynalens.backend.data.directory_layout import select_scored_files
from dynalens.backend.data.sources import ImageFile, ImageFiles, list_uploaded_files, require_readable_image
from dynalens.backend.samples import samples


class DatasetSource(StrEnum):
    """The values are public: links contain them."""

    VALIDATION = "test"
    SAMPLES = "samples"
    SELECTED_IMAGES = "shown"
    CURRENT_IMAGE = "photo"
    UPLOAD = UPLOAD


class UploadedDataset(NamedTuple):
    id: str
    files: ImageFiles


@cache
def get_sample_dataset() -> UploadedDataset:
    files = [ImageFile(sample.path.name, sample.path.read_bytes) for sample in samples()]
    return UploadedDataset(DatasetSource.SAMPLES, files)


def set_uploaded_dataset(uploads: Sequence[NamedFile], classes: Sequence[str]) -> None:
    """Replace the session's dataset, unless a model with `classes` cannot analyze `uploads`."""
    files = list_uploaded_files(uploads)
    require_readable_image([labeled.file for labeled in select_scored_files(files, classes).files])
    state = get_session_state()
    state.dataset = UploadedDataset(uuid4().hex, files)
    state.session.retained_bytes_by_kind["dataset"] = sum(len(upload.data) for upload in uploads)
