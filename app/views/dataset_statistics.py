"""The Many photos page: one model's activation and coefficient statistics over a dataset."""

from pathlib import PurePosixPath

import numpy as np
import streamlit as st
from PIL import ImageOps

from dynalens.app.state.datasets import DatasetSource, UploadedDataset, get_sample_dataset
from dynalens.app.state.model_registry import list_models
from dynalens.app.state.query_params import Control, url_synced_fragment
from dynalens.app.state.session_state import NamedFile, get_session_state, request_navigation
from dynalens.app.state.trace_cache import compute_cached
from dynalens.app.widgets.bound_inputs import render_segmented_control
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.dataset_selector import (
    render_dataset_uploader,
    render_source_selector,
    run_dataset_analysis,
)
from dynalens.app.widgets.graft_prompt import render_graft_prompt
from dynalens.app.widgets.image_selector import hide_image_selector
from dynalens.app.widgets.layer_controls import render_channel_input, render_layer_slider
from dynalens.app.widgets.model_selector import (
    ModelSelector,
    render_model_actions,
    render_model_selector,
    render_untrained_notice,
)
from dynalens.app.widgets.share_menu import make_download_name
from dynalens.app.widgets.text import render_bullet_list, render_heading
from dynalens.backend.analysis.dataset_statistics.precomputed import (
    DATASET_TITLE,
    PRECOMPUTED_MODELS,
    load_precomputed_statistics,
)
from dynalens.backend.analysis.dataset_statistics.results import DatasetStatistics, LayerStatistics
from dynalens.backend.data.class_names import describe_split_and_classes
from dynalens.backend.data.sources import ImageFile
from dynalens.backend.models.registry import list_bundled_models
from dynalens.components.charts.dataset_statistics import (
    MAX_CONFUSION_CLASSES,
    group_coefficients,
    plot_block_input_output,
    plot_coefficients_by_depth,
    plot_confusion_matrix,
    plot_dead_channels,
    plot_layer_input_output,
    plot_variance_by_depth,
)
from dynalens.components.html.elements import encode_image_uri
from dynalens.components.reports.csv_export import format_predictions_csv
from dynalens.components.reports.dataset import render_dataset_report
from dynalens.components.text.dataset_statistics import describe_accuracy, describe_dead_channels
from dynalens.components.text.markdown import escape_markdown

MODEL = ModelSelector(Control("dataset", "network"))
SOURCE = Control("dataset", "over")
COEFFICIENT = Control("dataset", "coefficient")
LAYER = Control("dataset", "layer")
CHANNEL = Control("dataset", "channel")
DEFAULT_LAYER_NUMBER = 34  # deep channels respond to objects rather than colors
THUMBNAIL_SIZE = 160, 160
MAX_LISTED_CLASSES = 5  # more would wrap the download buttons


def render_page() -> None:
    hide_image_selector()
    left, right = st.columns(2, gap="medium")
    with left:
        st.title("Many photos, one network", anchor=False)
        with (controls := st.container(horizontal=True, vertical_alignment="bottom")):
            model_name = render_model_selector(MODEL)
    with right:
        render_dataset_uploader(list_models()[model_name].classes, SOURCE)
    with controls:
        if model_name in PRECOMPUTED_MODELS:
            source = render_source_selector("Photos", SOURCE, {DatasetSource.VALIDATION: "Validation set"})
        else:
            source = render_source_selector("Photos", SOURCE, {DatasetSource.SAMPLES: "Sample photos"})
    with left:
        render_model_actions([model_name])
    render_untrained_notice([model_name])

    dataset = {
        DatasetSource.UPLOAD: get_session_state().dataset,
        DatasetSource.SAMPLES: get_sample_dataset(),
    }.get(source)
    statistics = (
        run_dataset_analysis(model_name, dataset) if dataset else load_precomputed_statistics(model_name)
    )
    if statistics is None:
        return
    _render_summary(statistics, model_name, source)
    _render_coefficients(statistics, model_name)
    _render_channels(statistics, model_name, dataset)
    if confusion := statistics.confusion():
        description = "Each row is one class's photos. Off the diagonal lie the errors."
        if len(confusion.labels) > MAX_CONFUSION_CLASSES:
            description += f" The {MAX_CONFUSION_CLASSES} largest classes are drawn."
        render_heading("Confusion matrix", description)
        render_chart(plot_confusion_matrix(confusion), "confusion", "The confusion matrix")


def _render_summary(statistics: DatasetStatistics, model_name: str, source: DatasetSource) -> None:
    model_title, accuracy = list_models()[model_name].title, escape_markdown(describe_accuracy(statistics))
    if source == DatasetSource.VALIDATION:
        title, score = DATASET_TITLE, list_bundled_models()[model_name].score
        caveat = (
            " Its pretrained start had seen nearly all of them."
            if score and score.seen_in_pretraining
            else ""
        )
        st.markdown(f"**{title}, a stored run:** {accuracy}{caveat}")
    else:
        title = "The samples" if source == DatasetSource.SAMPLES else "Your upload"
        st.markdown(f"**{title}:** {accuracy}")
    with st.container(horizontal=True, vertical_alignment="center"):
        description = describe_split_and_classes(statistics.split, statistics.labels, MAX_LISTED_CLASSES)
        st.caption(escape_markdown(description), width="stretch")
        if statistics.skipped:
            with st.popover(f"{len(statistics.skipped)} skipped", type="tertiary"):
                render_bullet_list(statistics.skipped)
        downloads = {
            "Report": ("html", lambda: render_dataset_report(statistics, title, model_title)),
            "Predictions": ("csv", lambda: format_predictions_csv(statistics.photos)),
        }
        for label, (extension, create_content) in downloads.items():
            st.download_button(
                label,
                create_content,
                make_download_name(model_name, extension),
                f"text/{extension}",
                on_click="ignore",
                icon=":material/download:",
                size="small",
            )


def _render_coefficients(statistics: DatasetStatistics, model_name: str) -> None:
    is_dynamic = bool(statistics.dynamic_layers)
    left, right = st.columns(2, gap="medium") if is_dynamic else (st.container(), st.container())
    with left:
        render_heading(
            "Input against output",
            "Each dot is one value from one photo; the dashed line is y = x. One channel draws a line if its "
            "activation is fixed, and a band if it is dynamic. Fixed channels can differ, as in PReLU.",
        )
        render_chart(
            plot_block_input_output(statistics), "block_scatters", "Input against output in nine blocks"
        )
    if not is_dynamic:
        reason = "has no dynamic layer, so it has no coefficients that could vary between photos"
        render_graft_prompt(model_name, MODEL.control, "No coefficients to follow", reason)
        return
    with right:
        render_heading(
            "Coefficients by depth",
            "The median over photos and channels, with the middle half and the middle 90%.",
        )
        for group in group_coefficients(statistics):
            key_prefix = group.lower().replace("×", "x").replace(" ", "_")
            render_chart(
                plot_coefficients_by_depth(statistics, group), f"{key_prefix}_by_depth", f"{group} by depth"
            )

    description = (
        "The lowest part is fixed, as a static layer's could be. The rest follows the photo: between "
        "classes, or between photos of one class."
    )
    if chance_fraction := statistics.chance_class_variance_fraction:
        description += f" Random classes would take {chance_fraction:.1%} of that part."
    render_heading("How much follows the photo?", description)
    names = statistics.coefficient_names
    column = render_segmented_control(
        "Coefficient", COEFFICIENT, dict(enumerate(names)), min(1, len(names) - 1), names, show_label=False
    )
    render_chart(
        plot_variance_by_depth(statistics, column), "variance", "The sources of a coefficient's variance"
    )


@url_synced_fragment
def _render_channels(statistics: DatasetStatistics, model_name: str, dataset: UploadedDataset | None) -> None:
    layer_count = len(statistics.layers)
    left, right = st.columns(2, gap="medium")
    with left:
        render_heading(
            "Dead channels",
            f"{statistics.dead_channel_count:,} of {statistics.channel_count:,} stay at or below zero "
            "(or τ), or flat, for every photo. Click a layer.",
        )
        chart_container = st.container()
        with st.container(horizontal=True, gap="medium"):
            layer_number = render_layer_slider(
                "Layer", LAYER, layer_count, min(DEFAULT_LAYER_NUMBER, layer_count)
            )
            layer = statistics.layers[layer_number - 1]
            channel = render_channel_input(
                CHANNEL, layer.channels, layer.most_active_channel, (model_name, layer_number)
            )
        with chart_container:
            figure = plot_dead_channels(statistics)
            render_chart(
                figure, "never_firing", "Dead channels by layer", LAYER.set_value, selected=layer_number
            )
    with right:
        render_heading(f"Layer {layer_number}", describe_dead_channels(layer))
        render_chart(plot_layer_input_output(layer), "layer_scatter", "This layer's input against its output")

    advice = (
        "Click one to see where it responds."
        if dataset
        else "They are not shipped; upload your own to open them."
    )
    render_heading(
        f"What drives channel {channel} of layer {layer_number}",
        f"The photos with its highest mean output. {advice}",
    )
    if clicked_file := _render_top_images(statistics, layer, channel, dataset):
        get_session_state().images.pending_file = NamedFile(
            PurePosixPath(clicked_file.name).name, clicked_file.read()
        )
        request_navigation(
            "feature-maps", {"network": [model_name], "layer": [str(layer_number)], "channel": [str(channel)]}
        )
        st.rerun()


def _render_top_images(
    statistics: DatasetStatistics, layer: LayerStatistics, channel: int, dataset: UploadedDataset | None
) -> ImageFile | None:
    """Render a card for each image, with a button if `dataset` has its file. Return the clicked file."""
    clicked_file = None
    top_images = zip(layer.top_image_indices[channel], layer.top_activations[channel], strict=True)
    with st.container(horizontal=True, key="top_images"):
        for rank, (image_index, activation) in enumerate(top_images, 1):
            prediction = statistics.photos[image_index]
            with st.container(width=170, gap="xxsmall", border=not dataset):
                if dataset:
                    file = statistics.files[image_index]
                    label = f"![Open photo {rank}]({_encode_thumbnail(file, dataset)})"
                    if st.button(label, key=f"top_image_{rank}", width="stretch"):
                        clicked_file = file
                st.markdown(f"**{activation:.2f}** {escape_markdown(prediction.label)}", wrap=False)
                st.caption(escape_markdown(PurePosixPath(prediction.name).name), wrap=False)
    return clicked_file


def _encode_thumbnail(file: ImageFile, dataset: UploadedDataset) -> str:
    uris: dict[ImageFile, str] = compute_cached("thumbnails", dataset.id, dict)
    if file not in uris:
        uris[file] = encode_image_uri(np.asarray(ImageOps.fit(file.open(), THUMBNAIL_SIZE)), "jpeg")
    return uris[file]
