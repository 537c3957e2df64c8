"""Selects the page for the URL, and renders what all pages share around it."""

import streamlit as st

from dynalens.app.labs import LABS, create_page_renderer
from dynalens.app.server import permissions
from dynalens.app.server.streamlit_compat import Container, Page
from dynalens.app.state.model_cache import get_device
from dynalens.app.state.query_params import (
    discard_unbound_params,
    pop_url_warnings,
    queue_query_params,
    read_url,
    write_url,
)
from dynalens.app.state.session_state import begin_script_run, get_session_state
from dynalens.app.state.training_job import register_trained_models
from dynalens.app.views import (
    attention,
    attribution,
    curves,
    dataset_statistics,
    feature_maps,
    intervene,
    sweep,
)
from dynalens.app.views.compare import page as compare
from dynalens.app.views.train import page as train
from dynalens.app.widgets.image_selector import render_image_selector
from dynalens.app.widgets.job_progress import cancel_queued_jobs
from dynalens.app.widgets.share_menu import render_share_menu
from dynalens.assets import ICON_PATH, LOGO_PATH
from dynalens.backend import DynalensError
from dynalens.backend.device import describe_device
from dynalens.backend.samples import LICENSE_URLS, samples
from dynalens.components.text.markdown import escape_markdown


def render_app() -> None:
    state = begin_script_run()
    main_pages, lab_pages = _create_main_pages(), _create_lab_pages()
    page = st.navigation({"": main_pages, "Learn": lab_pages}, position="top")
    state.pages = {page.url_path: page for page in main_pages + lab_pages}
    if state.url.path != page.url_path:
        cancel_queued_jobs()
    read_url(page.url_path)
    st.set_page_config(page_title=f"{page.title} · Dynalens", page_icon=str(ICON_PATH))
    st.logo(str(LOGO_PATH), size="large")

    # On every run, and before a page switch: an uploader that is not rendered loses its files.
    toolbar = render_image_selector()
    if navigation := state.pending_navigation:
        state.pending_navigation = None
        queue_query_params(navigation.path, navigation.query)
        st.switch_page(state.pages[navigation.path])
    register_trained_models()
    _render_page(page, toolbar)


def _render_page(page: Page, toolbar: Container) -> None:
    warning_placeholder = st.empty()
    try:
        page.run()
        device_description = describe_device(get_device())
    except DynalensError as error:
        st.warning(escape_markdown(str(error)))
        _render_url_warnings(warning_placeholder)  # an unavailable parameter value may be the cause
        return
    write_url()
    discard_unbound_params()
    _render_url_warnings(warning_placeholder)
    state = get_session_state()
    state.session.trace_bytes = sum(trace.nbytes for trace in state.page_traces.values())
    with toolbar:
        render_share_menu(state.page_traces)
    _render_footer(device_description)


def _create_main_pages() -> list[Page]:
    # No Material icons: Streamlit would use the page's as the favicon, and fetch it from Google.
    pages = [
        st.Page(curves.render_page, title="Dynamic curves", default=True),
        st.Page(attention.render_page, title="Kernel attention", url_path="attention"),
        st.Page(feature_maps.render_page, title="Feature maps", url_path="feature-maps"),
        st.Page(compare.render_page, title="Compare", url_path="compare"),
        st.Page(sweep.render_page, title="Sweep", url_path="sweep"),
        st.Page(intervene.render_page, title="Intervene", url_path="intervene"),
        st.Page(attribution.render_page, title="Attribution", url_path="attribution"),
        st.Page(dataset_statistics.render_page, title="Many photos", url_path="many-photos"),
    ]
    if permissions.can_train():
        pages.append(st.Page(train.render_page, title="Train", url_path="train"))
    return pages


def _create_lab_pages() -> list[Page]:
    return [st.Page(create_page_renderer(lab), title=lab.title, url_path=lab.url_path) for lab in LABS]


def _render_url_warnings(placeholder: Container) -> None:
    if warnings := pop_url_warnings():
        placeholder.info("  \n".join(map(escape_markdown, warnings)), icon=":material/link:")


def _render_footer(device_description: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            f"Dynalens is running on the {device_description}. "
            "Your photos stay in memory, and are never saved."
        )
        with st.popover("Photo credits", type="tertiary"):
            credits = (
                f"- [{sample.title}]({sample.source}) by {escape_markdown(sample.author)}, "
                f"[{sample.license}]({LICENSE_URLS[sample.license]})"
                for sample in samples()
            )
            st.markdown("\n".join(credits) + "\n\nThe CC BY photos are cropped and resized.")
