"""The "Open another network" dialog, which adds a library model or an uploaded checkpoint."""

import streamlit as st

from dynalens.app.server import permissions
from dynalens.app.state.checkpoints import add_checkpoint
from dynalens.app.state.model_cache import load_model_with_spinner
from dynalens.app.state.model_registry import (
    add_model,
    list_allowed_library_models,
    resolve_library_model,
    select_model_on_all_pages,
)
from dynalens.app.state.session_state import NamedFile, get_session_state
from dynalens.app.state.uploads import get_uploader_key, ingest_uploads, pop_uploader_error
from dynalens.backend import DynalensError
from dynalens.components.text.markdown import escape_markdown

_UPLOADER = "checkpoint"


def render_open_model_button() -> None:
    if st.button("Open another network", icon=":material/add:", size="small"):
        _render_dialog()


@st.dialog("Open another network")
def _render_dialog() -> None:
    ingest_uploads(_UPLOADER, _set_pending_checkpoint)
    is_local, library_name = permissions.is_local(), None
    if allowed_names := list_allowed_library_models():
        library_name = st.selectbox(
            "**From timm or torchvision**",
            allowed_names,
            index=None,
            placeholder="Type a name, such as resnet18" if is_local else "Choose one that the host listed",
            accept_new_options=True,
            filter_mode="contains",
        )
    if is_local:
        st.caption(
            "Its trained weights are downloaded once. Try efficientnet_b0 for SE gates, skresnet18 for "
            "kernel attention, or vit_tiny_patch16_224 for a transformer."
        )
    st.file_uploader(
        "**A Dynalens checkpoint**",
        type="safetensors",
        max_upload_size=permissions.get_upload_limit_megabytes(),
        key=get_uploader_key(_UPLOADER),
    )
    st.caption("Only you will see it, and only until you close or reload this tab.")
    try:
        model_name = _add_requested_model(library_name)
    except DynalensError as error:
        st.error(escape_markdown(str(error)))
        return
    if model_name:
        select_model_on_all_pages(model_name)
        st.rerun()


def _set_pending_checkpoint(files: list[NamedFile]) -> None:
    [get_session_state().pending_checkpoint] = files


def _add_requested_model(library_name: str | None) -> str | None:
    if error_message := pop_uploader_error(_UPLOADER):
        raise DynalensError(error_message)
    state = get_session_state()
    if checkpoint := state.pending_checkpoint:
        state.pending_checkpoint = None
        with st.spinner("Reading the checkpoint."):
            return add_checkpoint(checkpoint.name.removesuffix(".safetensors"), checkpoint.data)
    if library_name:
        spec = resolve_library_model(library_name)
        load_model_with_spinner(spec)  # a model that fails to load is not added
        return add_model(spec)
    return None
