"""The Train page: compares variants on an uploaded dataset."""

from collections.abc import Sequence

import streamlit as st

from dynalens.app.server import permissions
from dynalens.app.server.training_process import MAX_IMAGE_COUNT, TrainingRequest
from dynalens.app.state.model_cache import get_device
from dynalens.app.state.model_registry import list_allowed_library_models, list_models
from dynalens.app.state.query_params import Control
from dynalens.app.state.session_state import get_session_state
from dynalens.app.state.training_job import TrainingUpload, set_training_upload, start_training_job
from dynalens.app.state.uploads import get_uploader_key, ingest_uploads, pop_uploader_error
from dynalens.app.views.train.results import render_example_comparison, render_training_job
from dynalens.app.widgets.bound_inputs import (
    render_integer_input,
    render_multiselect,
    render_segmented_control,
    render_selectbox,
    render_toggle,
)
from dynalens.app.widgets.image_selector import hide_image_selector
from dynalens.app.widgets.text import render_upload_error
from dynalens.backend.data.class_names import describe_split_and_classes
from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.backend.training.config import FINE_TUNING_CONFIG, FROM_SCRATCH_CONFIG
from dynalens.backend.training.options import TrainingOptions
from dynalens.components.text.markdown import escape_markdown

VARIANT_NAMES = Control("train", "variants")
BASE_MODEL = Control("train", "base")
EPOCH_COUNT = Control("train", "epochs")
SEED_COUNT = Control("train", "seeds")
TRAINABLE_WEIGHTS = Control("train", "weights")
HORIZONTAL_FLIP = Control("train", "flip")
MAX_VARIANTS = 4
MAX_EPOCHS = 50
SEED_COUNTS = 1, 2, 3
FROM_SCRATCH = "scratch"
BASE_CAPTIONS = {
    "imagenet_relu6": "ImageNet MobileNetV2",
    "relu": "20-class ReLU network",
    FROM_SCRATCH: "Scratch (small MobileNetV2)",
}
_UPLOADER = "training_archive"


def render_page() -> None:
    hide_image_selector()
    st.title("Is a variant worth it on your photos?", anchor=False)
    training = get_session_state().training_job
    with st.container(border=True):
        _render_form(is_training=bool(training and training.is_running))
    if training:
        render_training_job(training)
    else:
        render_example_comparison()


def _render_form(*, is_training: bool) -> None:
    left, right = st.columns([2, 3], gap="medium")
    with left, st.container(key="dataset_uploader"):
        upload = _render_uploader()
    with right:
        options, variants, seed_count = _render_options(upload.files.classes if upload else ())
    is_ready = not is_training and bool(upload and variants)
    # The callback only sets a flag: a closure would hold the previous run's option values.
    st.button("Train", type="primary", disabled=not is_ready, on_click=_request_training)
    state = get_session_state()
    is_requested, state.is_training_requested = state.is_training_requested, False
    if is_requested and upload and is_ready:
        start_training_job(
            TrainingRequest(
                upload.file_name, upload.archive, upload.title, options, variants, seed_count, get_device()
            )
        )
        st.rerun()  # disables the button


def _request_training() -> None:
    get_session_state().is_training_requested = True


def _render_uploader() -> TrainingUpload | None:
    ingest_uploads(_UPLOADER, lambda files: set_training_upload(files[0]))
    st.file_uploader(
        f"A zip with one folder for each class, of up to {MAX_IMAGE_COUNT:,} photos",
        max_upload_size=permissions.get_upload_limit_megabytes(),
        key=get_uploader_key(_UPLOADER),
    )
    render_upload_error(pop_uploader_error(_UPLOADER))
    if upload := get_session_state().training_upload:
        file_count, classes, split = upload.files
        st.markdown(f"**{escape_markdown(upload.title)}**: {file_count:,} files in {len(classes):,} classes")
        st.caption(escape_markdown(describe_split_and_classes(split, classes)))
    else:
        st.caption("A fifth of each class is the validation set, unless the zip has train/ and val/.")
    return upload


def _render_options(classes: Sequence[str]) -> tuple[TrainingOptions, list[str], int]:
    """Return the options, the variant names and the seed count."""
    variants = render_multiselect(
        "Variants; the first is the baseline",
        VARIANT_NAMES,
        {name: variant.label for name, variant in VARIANTS.items()},
        ["relu", "dyrelu_b"],
        max_selections=MAX_VARIANTS,
    )
    library_names = sorted(list_models().keys() & list_allowed_library_models())
    base_captions = BASE_CAPTIONS | {name: name for name in library_names}
    with st.container(horizontal=True):
        base = render_selectbox("Start from", BASE_MODEL, base_captions, next(iter(base_captions)))
        is_from_scratch = base == FROM_SCRATCH
        default_epochs = (FROM_SCRATCH_CONFIG if is_from_scratch else FINE_TUNING_CONFIG).epochs
        epochs = render_integer_input(
            "Epochs", EPOCH_COUNT, range(1, MAX_EPOCHS + 1), default_epochs, is_from_scratch, width=120
        )
        seed_count = render_segmented_control(
            "Seeds", SEED_COUNT, {count: str(count) for count in SEED_COUNTS}, 1
        )
        freeze_base = False
        if not is_from_scratch:
            captions = {"all": "All", "graft": "Graft alone"}
            freeze_base = (
                render_segmented_control("Weights to train", TRAINABLE_WEIGHTS, captions, "all") == "graft"
            )
    are_characters = bool(classes) and all(len(name) == 1 for name in classes)
    flip = render_toggle(
        "Horizontal flip",
        HORIZONTAL_FLIP,
        not are_characters,
        are_characters,
        help="Mirrors training photos left to right at random. Turn it off for digits, letters and signs.",
    )
    options = TrainingOptions(
        base=None if is_from_scratch else base, epochs=epochs, freeze_base=freeze_base, flip=flip
    )
    return options, variants, seed_count
