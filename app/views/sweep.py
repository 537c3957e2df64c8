"""The Sweep page: a model's response to a gradual perturbation, followed by SKNet's scale experiment."""

from collections.abc import Hashable, Sequence

import plotly.graph_objects as go
import streamlit as st

from dynalens.app.state.datasets import DatasetSource
from dynalens.app.state.images import DecodedImage, get_selected_images
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.query_params import Control
from dynalens.app.state.session_state import get_session_state
from dynalens.app.state.trace_cache import compute_cached, load_page_traces
from dynalens.app.widgets.bound_inputs import render_selectbox
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.dataset_selector import render_source_selector
from dynalens.app.widgets.graft_prompt import render_graft_prompt
from dynalens.app.widgets.image_selector import render_image_selectbox, render_other_image_selectbox
from dynalens.app.widgets.job_progress import run_background_job
from dynalens.app.widgets.layer_controls import render_channel_input, render_layer_slider
from dynalens.app.widgets.model_selector import (
    ModelSelector,
    get_model_styles,
    render_model_actions,
    render_model_selector,
    render_untrained_notice,
)
from dynalens.app.widgets.page_header import require_classifier
from dynalens.app.widgets.text import render_heading
from dynalens.backend import Trace, enlarge, sweep
from dynalens.backend.analysis.dataset_statistics.precomputed import (
    SCALE_EXPERIMENT_MODEL,
    load_precomputed_scale_experiment,
)
from dynalens.backend.analysis.distributions import compute_axis_range
from dynalens.backend.analysis.selection import find_widest_range_index
from dynalens.backend.analysis.sweeps.perturbations import PERTURBATIONS
from dynalens.backend.analysis.sweeps.scale_experiment import ScaleExperimentResult
from dynalens.backend.analysis.sweeps.sweep import LayerCoefficients, Sweep
from dynalens.backend.models.registry import list_bundled_models
from dynalens.components.charts.sweeps import (
    plot_attention_change_by_scale,
    plot_attention_difference_by_scale,
    plot_sweep_attention,
    plot_sweep_curves,
    plot_sweep_predictions,
    render_sweep_frames,
    render_sweep_player,
)
from dynalens.components.text.markdown import escape_markdown
from dynalens.components.theme import SeriesStyle

MODEL = ModelSelector(Control("sweep", "network"), lambda card: "dyrelu" in card.variant)
PERTURBATION = Control("sweep", "axis")
BLEND_IMAGE = Control("sweep", "into")
LAYER = Control("sweep", "layer")
CHANNEL = Control("sweep", "channel")
SCALE_SOURCE = Control("sweep", "over")


def render_page() -> None:
    st.title("Change the photo, and watch the network follow", anchor=False)
    with (controls := st.container(horizontal=True, vertical_alignment="bottom")):
        captions = {axis: perturbation.label for axis, perturbation in PERTURBATIONS.items()}
        axis = render_selectbox("Change", PERTURBATION, captions, "zoom")
        image, style = render_image_selectbox()
        blend_image = render_other_image_selectbox("Into", BLEND_IMAGE, image) if axis == "blend" else None
        model_name = render_model_selector(MODEL)
    render_model_actions([model_name])
    render_untrained_notice([model_name])

    # A bundled DY-ReLU model is paired with the Selective Kernel model of its family.
    model_names = [model_name]
    if card := list_bundled_models().get(model_name):
        model_names.append("imagenet_sk" if card.pretrained_base else "sk")
    [trace], *_ = (load_page_traces(name, [image]) for name in model_names)
    require_classifier(model_name, trace)
    models = [load_model_by_name(name) for name in model_names]
    inputs, other = (model_name, image, axis, blend_image), blend_image.image if blend_image else None
    sweeps = compute_cached(
        "sweeps", inputs, lambda: [sweep(model, image.image, axis, other=other) for model in models]
    )

    curve_figure = None
    if sweeps[0].curve_layers:
        with controls:
            layer, channel = _render_curve_selector(sweeps[0].curve_layers, trace, inputs)
        input_range = compute_axis_range([trace[layer.name].input_maps])
        curve_figure = plot_sweep_curves(sweeps[0], layer, channel, input_range, style)
    with st.container():  # the sticky player stays in view while this container does
        st.html(render_sweep_player(sweeps[0]))
        _render_panels(sweeps, model_names, curve_figure, style)
    if sweeps[-1].attention_layers:
        _render_scale_experiment(model_names[-1], image)


def _render_curve_selector(
    layers: Sequence[LayerCoefficients], trace: Trace, reset_key: Hashable
) -> tuple[LayerCoefficients, int]:
    layer = layers[
        render_layer_slider("Layer", LAYER, len(layers), find_widest_range_index(layers) + 1, reset_key) - 1
    ]
    channel_count = trace[layer.name].channels
    return layer, render_channel_input(CHANNEL, channel_count, int(layer.ranking[0]), (reset_key, layer.name))


def _render_panels(
    sweeps: Sequence[Sweep],
    model_names: Sequence[str],
    curve_figure: go.Figure | None,
    image_style: SeriesStyle,
) -> None:
    model_styles, is_paired = get_model_styles(model_names), len(model_names) == 2
    image_column, prediction_column, curve_column, attention_column = st.columns([4, 6, 5, 5], gap="small")
    with image_column:
        render_heading("Picture", "What both networks see." if is_paired else "What the network sees.")
        st.html(render_sweep_frames(sweeps, model_styles))
    with prediction_column:
        render_heading(
            "Prediction",
            "Solid for DY-ReLU, dotted for Selective Kernel." if is_paired else "The leading classes.",
        )
        render_chart(
            plot_sweep_predictions(sweeps, model_styles),
            "sweep_prediction",
            "Class probabilities along the sweep",
        )
    with curve_column:
        if curve_figure:
            render_heading("Curve", "The layer sets it anew at each step.")
            render_chart(curve_figure, "sweep_curve", "One channel's curve along the sweep")
        else:
            reason = "has neither DY-ReLU nor SE gates, so its curves never move"
            render_graft_prompt(model_names[0], MODEL.control, "No curve", reason, ("dyrelu_b",))
    with attention_column:
        if sweeps[-1].attention_layers:
            render_heading("Attention", "Up is towards the wider kernel.")
            render_chart(
                plot_sweep_attention(sweeps[-1], image_style),
                "sweep_attention",
                "Kernel attention along the sweep",
            )
        else:
            reason = "has no Selective Kernel unit to follow, here or in SKNet's enlargement experiment"
            render_graft_prompt(model_names[0], MODEL.control, "No attention", reason, ("sk",))


def _render_scale_experiment(model_name: str, image: DecodedImage) -> None:
    render_heading(
        "Does a larger object get a wider kernel?",
        "SKNet's authors enlarged each photo's centre 1.5 and 2 times. They followed D, the 5×5 weight "
        "minus the 3×3 weight, and found that it rose a little (by about 0.004 and 0.016 in two units, at "
        "1.5×), except in the last stage. Here is the same experiment on this network. Enlarging a small "
        "photo also softens it, and the network may answer to that instead.",
    )
    captions = {DatasetSource.SELECTED_IMAGES: "Photos shown", DatasetSource.CURRENT_IMAGE: "This photo"}
    if model_name == SCALE_EXPERIMENT_MODEL:
        image_count = load_precomputed_scale_experiment().image_count
        captions = {DatasetSource.VALIDATION: f"{image_count:,} validation photos"} | captions
    source = render_source_selector("Over", SCALE_SOURCE, captions)
    if (result := _run_scale_experiment(model_name, source, image)) is None:
        return
    conclusion, _, details = result.verdict().partition(". ")
    st.markdown(f"**{conclusion}.** {escape_markdown(details)}")
    sample_noun = "photos" if result.image_count > 1 else "channels"
    left, right = st.columns(2, gap="medium")
    with left:
        render_heading(
            "Each unit's lean",
            f"Above zero it prefers 5×5. Whiskers, often tiny, are 95% intervals over {sample_noun}.",
        )
        render_chart(
            plot_attention_difference_by_scale(result), "enlargement", "The 5×5 minus 3×3 weight by unit"
        )
    with right:
        render_heading(
            "What enlarging changes", "Left of the shading, the paper would expect points above zero."
        )
        render_chart(
            plot_attention_change_by_scale(result), "enlargement_change", "The change on enlarging, by unit"
        )


def _run_scale_experiment(
    model_name: str, source: DatasetSource, image: DecodedImage
) -> ScaleExperimentResult | None:
    if source == DatasetSource.VALIDATION:
        return load_precomputed_scale_experiment()
    model = load_model_by_name(model_name)
    if source == DatasetSource.UPLOAD and (dataset := get_session_state().dataset):
        image_loaders = [file.open for file in dataset.files]
        return run_background_job(
            "scale_experiment",
            (model_name, dataset.id),
            "Enlarging",
            lambda job: enlarge(model, image_loaders, progress=job.track_progress),
        )
    images = get_selected_images()[0] if source == DatasetSource.SELECTED_IMAGES else (image,)
    return compute_cached(
        "scale_experiment",
        (model_name, images),
        lambda: enlarge(model, [decoded.image for decoded in images]),
    )
