"""Widgets that select an intervention, its parameters, and the layer and channel that it applies to."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import streamlit as st

from dynalens.app.state.datasets import DatasetSource
from dynalens.app.state.images import DecodedImage, get_selected_images, load_sample_images
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.query_encoding import FloatRange
from dynalens.app.state.query_params import Control
from dynalens.app.state.session_state import get_session_state
from dynalens.app.state.trace_cache import compute_cached, load_page_traces
from dynalens.app.widgets.bound_inputs import (
    render_float_slider,
    render_segmented_control,
    render_select_slider,
    render_selectbox,
)
from dynalens.app.widgets.dataset_selector import render_source_selector, run_dataset_analysis
from dynalens.app.widgets.image_selector import render_other_image_selectbox
from dynalens.app.widgets.layer_controls import render_channel_input
from dynalens.backend import (
    ForceBranch,
    FreezeToReLU,
    SetGates,
    SetLines,
    SetThreshold,
    Silence,
    Trace,
    UseCoefficients,
    mean_coefficients,
)
from dynalens.backend.analysis.dataset_statistics.precomputed import (
    PRECOMPUTED_MODELS,
    load_precomputed_statistics,
)
from dynalens.backend.analysis.distributions import order_channels
from dynalens.backend.analysis.interventions.mean_coefficients import compute_mean_coefficients
from dynalens.backend.analysis.interventions.operations import Intervention, NoChange
from dynalens.backend.instrumentation.coefficients import describe_dyrelu_coefficients

INTERVENTION = Control("intervene", "change")
SCOPE = Control("intervene", "scope")
TARGET_LAYER = Control("intervene", "layer")
TARGET_CHANNEL = Control("intervene", "channel")
MEAN_SOURCE = Control("intervene", "over")
DONOR_IMAGE = Control("intervene", "donor")
COEFFICIENTS = [Control("intervene", parameter) for parameter in ("a1", "a2", "b1", "b2")]
SCOPE_CAPTIONS = {"all": "All layers", "layer": "One layer", "channel": "One channel"}


class InterventionSelection(NamedTuple):
    intervention: Intervention
    cache_key: Hashable = None  # identifies the intervention's arrays, which are not hashable


class InterventionOption(NamedTuple):
    label: str
    intervention_type: type[Intervention]
    # Receives the model name and the image. Returns None if the user has canceled a job that it needs.
    render_parameters: Callable[[str, DecodedImage], InterventionSelection | None]
    description: str


class InterventionTarget(NamedTuple):
    layer: str | None = None
    channel: int | None = None


def _render_mean_source(model_name: str, image: DecodedImage) -> InterventionSelection | None:
    captions = {DatasetSource.SAMPLES: "Other samples", DatasetSource.SELECTED_IMAGES: "Photos shown"}
    if model_name in PRECOMPUTED_MODELS:
        image_count = len(load_precomputed_statistics(model_name).photos)
        captions = {DatasetSource.VALIDATION: f"{image_count:,} validation photos"} | captions
    source = render_source_selector("Mean over", MEAN_SOURCE, captions)
    if source == DatasetSource.VALIDATION:
        return InterventionSelection(
            UseCoefficients(load_precomputed_statistics(model_name).mean_coefficients), source
        )
    if source == DatasetSource.UPLOAD and (dataset := get_session_state().dataset):
        if (statistics := run_dataset_analysis(model_name, dataset)) is None:
            return None
        return InterventionSelection(UseCoefficients(statistics.mean_coefficients), dataset.id)
    if source == DatasetSource.SAMPLES:
        other_images = [
            sample.image for sample in load_sample_images().values() if sample.digest != image.digest
        ]
        means = compute_cached(
            "sample_mean",
            (model_name, image),
            lambda: compute_mean_coefficients(load_model_by_name(model_name), other_images),
        )
        return InterventionSelection(UseCoefficients(means), source)
    return _select_coefficients_of(model_name, get_selected_images()[0])


def _render_donor_selectbox(model_name: str, image: DecodedImage) -> InterventionSelection:
    return _select_coefficients_of(model_name, (render_other_image_selectbox("From", DONOR_IMAGE, image),))


def _select_coefficients_of(model_name: str, images: tuple[DecodedImage, ...]) -> InterventionSelection:
    return InterventionSelection(
        UseCoefficients(mean_coefficients(load_page_traces(model_name, images))), images
    )


def _render_coefficient_sliders(model_name: str, image: DecodedImage) -> InterventionSelection:
    with st.container(horizontal=True, gap="medium", width=700):
        values = [
            render_float_slider(label, control, FloatRange(low, high), (low + high) / 2, step=0.05, width=140)
            for control, (label, low, high) in zip(COEFFICIENTS, describe_dyrelu_coefficients(2), strict=True)
        ]
    return InterventionSelection(SetLines(values[:2], values[2:]), tuple(values))


def _make_fixed_option(label: str, intervention: Intervention, description: str) -> InterventionOption:
    return InterventionOption(
        label, type(intervention), lambda *_: InterventionSelection(intervention), description
    )


# The keys are public: links contain them.
INTERVENTION_OPTIONS = {
    "none": _make_fixed_option(
        "No change", NoChange(), "The control: the same network runs twice on the same photo."
    ),
    "mean": InterventionOption(
        "Freeze to the mean of many photos",
        UseCoefficients,
        _render_mean_source,
        "The layer keeps what it learned, but no longer follows the photo: the fair test of being dynamic.",
    ),
    "relu": _make_fixed_option(
        "Freeze to plain ReLU",
        FreezeToReLU(),
        "This also takes away the curve's learned shape, so it overstates what being dynamic is worth.",
    ),
    "borrow": InterventionOption(
        "Use another photo's coefficients",
        UseCoefficients,
        _render_donor_selectbox,
        "The layer acts as it would for the other photo.",
    ),
    "hand": InterventionOption(
        "Set slopes and intercepts by hand",
        SetLines,
        _render_coefficient_sliders,
        "The curve is the higher of a¹x + b¹ and a²x + b².",
    ),
    "open": _make_fixed_option(
        "Open the SE gates", SetGates(), "With every gate at 1, each channel passes unchanged."
    ),
    "narrow": _make_fixed_option(
        "Use only the 3×3 kernel", ForceBranch(0), "All the weight goes to the narrow branch."
    ),
    "wide": _make_fixed_option(
        "Use only the 5×5 kernel", ForceBranch(1), "All the weight goes to the wide branch."
    ),
    "even": _make_fixed_option(
        "Mix the kernels evenly", ForceBranch(None), "Each branch gets half, whatever the photo."
    ),
    "no_threshold": _make_fixed_option(
        "Remove the threshold", SetThreshold(), "With no τ, TLU lets every value through."
    ),
    "zero_threshold": _make_fixed_option(
        "Move the threshold to zero", SetThreshold(0), "With τ = 0, TLU is plain ReLU."
    ),
    "silence": _make_fixed_option("Silence", Silence(), "The output is set to zero."),
}
LAYER_INDEPENDENT_OPTIONS = "none", "silence"


def list_supported_options(trace: Trace) -> list[str]:
    """The keys of `INTERVENTION_OPTIONS` that apply to at least one layer of `trace`."""
    return [name for name in INTERVENTION_OPTIONS if _list_supported_layer_numbers(trace, name)]


def render_intervention_selectbox(trace: Trace) -> str:
    names = list_supported_options(trace)
    captions = {name: INTERVENTION_OPTIONS[name].label for name in names}
    return render_selectbox(
        "Change", INTERVENTION, captions, names[1], names, width=300
    )  # names[0] is "none"


def render_target_selector(trace: Trace, option_name: str) -> InterventionTarget:
    if option_name == "none":
        return InterventionTarget()
    is_silence = option_name == "silence"  # silencing a whole layer would leave nothing to inspect
    scope = render_segmented_control(
        "Where", SCOPE, SCOPE_CAPTIONS, "channel" if is_silence else "all", is_silence
    )
    if scope == "all":
        return InterventionTarget()
    layer_numbers = _list_supported_layer_numbers(trace, option_name)
    layer_number = render_select_slider("Layer", TARGET_LAYER, layer_numbers, layer_numbers[0], width=240)
    layer = trace.layers[layer_number - 1]
    if scope == "layer":
        return InterventionTarget(layer.name)
    default_channel = int(order_channels(layer, "most_contrast")[0])
    return InterventionTarget(
        layer.name, render_channel_input(TARGET_CHANNEL, layer.channels, default_channel, layer_number)
    )


def _list_supported_layer_numbers(trace: Trace, option_name: str) -> list[int]:
    intervention_type = INTERVENTION_OPTIONS[option_name].intervention_type
    return [
        number for number, layer in enumerate(trace.layers, 1) if intervention_type.supports_kind(layer.kind)
    ]
