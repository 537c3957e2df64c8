"""The image selector that all pages share: samples, uploads and the camera."""

from functools import partial

import streamlit as st

from dynalens.app.server.result_cache import estimate_size_bytes
from dynalens.app.server.streamlit_compat import Container
from dynalens.app.state.images import (
    MAX_SELECTED_IMAGES,
    DecodedImage,
    add_uploaded_image,
    get_default_image_names,
    get_selected_images,
    get_url_spellings,
    list_available_images,
    set_selected_images,
)
from dynalens.app.state.query_params import Control
from dynalens.app.state.session_state import get_session_state
from dynalens.app.state.uploads import read_upload
from dynalens.app.widgets.bound_inputs import render_multiselect, render_selectbox
from dynalens.app.widgets.text import render_upload_error
from dynalens.backend.data.decoding import MAX_FILE_MEGABYTES
from dynalens.components.theme import SeriesStyle

SELECTED_IMAGES = Control("images", "photos")
CURRENT_IMAGE = Control("images", "photo")
_UPLOADER_KEY, _CAMERA_KEY = "uploads", "snapshot"
_PENDING_FILE_ID = "pending"  # constant, so that each `ImageState.pending_file` replaces the previous one


def render_image_selector() -> Container:
    """Return the row's last container, which has space for a button."""
    _ingest_image_uploads()
    left, right = st.container(key="image_selector").columns(2, vertical_alignment="top")
    toolbar = right.container(horizontal=True, vertical_alignment="bottom", wrap=False)
    with left, st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        st.file_uploader(
            "**Try your own photos**",
            accept_multiple_files=True,
            max_upload_size=MAX_FILE_MEGABYTES,
            key=_UPLOADER_KEY,
            on_change=_drop_removed_uploads,
        )
        camera = st.popover("Camera", icon=":material/photo_camera:", key="camera", on_change="rerun")
    if camera.open:  # the browser asks for permission when the widget mounts
        with camera:
            st.camera_input("Take a photo", key=_CAMERA_KEY, width=320)
            st.caption("Browsers allow the camera only on localhost or over HTTPS.")
    with toolbar:
        available_names = list(list_available_images())
        selected_names = render_multiselect(
            "Photos shown",
            SELECTED_IMAGES,
            {name: name for name in available_names},
            get_default_image_names(),
            max_selections=MAX_SELECTED_IMAGES,
            spellings=get_url_spellings(available_names),
        )
    set_selected_images(selected_names)
    with st.container():
        for upload in dict.fromkeys(get_session_state().images.uploads.values()):
            if isinstance(upload, str):
                render_upload_error(upload)
    return toolbar


def hide_image_selector() -> None:
    """Hide it with CSS, since an uploader that is not rendered loses its files."""
    st.html("<style>div:has(> .st-key-image_selector) { display: none }</style>")


def render_image_selectbox() -> tuple[DecodedImage, SeriesStyle]:
    """Select one of the selected images, for a page that analyzes a single image."""
    images, styles = get_selected_images()
    names = [image.name for image in images]
    index = names.index(_render_name_selectbox("Photo", CURRENT_IMAGE, names, reset_key=names))
    return images[index], styles[index]


def render_other_image_selectbox(label: str, control: Control, excluded: DecodedImage) -> DecodedImage:
    """Select any available image but `excluded`. The selected images are listed first."""
    available_images = list_available_images()
    names = dict.fromkeys([*(image.name for image in get_selected_images()[0]), *available_images])
    other_names = [name for name in names if name != excluded.name]
    return available_images[_render_name_selectbox(label, control, other_names)]


def _render_name_selectbox(label: str, control: Control, names: list[str], reset_key: object = None) -> str:
    captions = {name: name for name in names}
    return render_selectbox(label, control, captions, names[0], reset_key, spellings=get_url_spellings(names))


def _ingest_image_uploads() -> None:
    """Idempotent, since a click can interrupt the run at any point; see `state.uploads`."""
    state = get_session_state()
    images = state.images
    files = st.session_state.get(_UPLOADER_KEY) or []
    images.uploader_file_ids.update(file.file_id for file in files)
    named_files = [(file.name, file) for file in files]
    if snapshot := st.session_state.get(_CAMERA_KEY):
        named_files.append(("Camera", snapshot))
    for name, file in named_files:
        add_uploaded_image(file.file_id, name, partial(read_upload, file))
        state.session.release_upload(file.file_id)
    if pending_file := get_session_state().images.pending_file:
        images.uploads.pop(_PENDING_FILE_ID, None)
        images.processed_file_ids.discard(_PENDING_FILE_ID)
        add_uploaded_image(_PENDING_FILE_ID, pending_file.name, lambda: pending_file.data)
        CURRENT_IMAGE.request_reset()
        images.pending_file = None
    state.session.retained_bytes_by_kind["images"] = (
        estimate_size_bytes(images.uploads) if images.uploads else 0
    )
    if images.uploads.keys() != images.processed_file_ids:
        new_uploads = [
            upload for key, upload in images.uploads.items() if key not in images.processed_file_ids
        ]
        _select_new_images([upload.name for upload in new_uploads if isinstance(upload, DecodedImage)])
        images.processed_file_ids = set(images.uploads)


def _drop_removed_uploads() -> None:
    """A callback, not part of each run: the uploader's value is briefly empty during a page switch."""
    images = get_session_state().images
    for file_id in images.uploader_file_ids - {file.file_id for file in st.session_state[_UPLOADER_KEY]}:
        images.uploads.pop(file_id, None)
        images.uploader_file_ids.discard(file_id)


def _select_new_images(new_names: list[str]) -> None:
    """Put `new_names` first in the selection. They replace the default samples."""
    retained_names = [
        name
        for name in st.session_state.get(SELECTED_IMAGES.key, ())
        if name in list_available_images() and name not in new_names
    ]
    if new_names and retained_names == get_default_image_names():
        retained_names = retained_names[
            : max(0, 2 - len(new_names))
        ]  # a single upload keeps one to compare with
    names = new_names + retained_names
    if len(names) > MAX_SELECTED_IMAGES:
        st.toast("Six photos can be shown at once. The others are in the **Photos shown** list.")
    SELECTED_IMAGES.set_value(names[:MAX_SELECTED_IMAGES] or get_default_image_names())
