"""The Build a DY-ReLU page: manual coefficients, a trained hyper-function, and training on 2D points."""

import streamlit as st

from dynalens.app.labs.build_dyrelu.image_sections import (
    DYRELU_PAPER,
    render_hyper_function_section,
    render_variants_section,
)
from dynalens.app.labs.layout import render_lab_header, render_lab_notes
from dynalens.app.labs.runner import run_lab
from dynalens.app.state.query_encoding import FloatRange
from dynalens.app.state.query_params import Control
from dynalens.app.widgets.bound_inputs import (
    render_float_slider,
    render_seed_input,
    render_segmented_control,
    render_select_slider,
    render_selectbox,
    render_toggle,
)
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.presets import render_preset_buttons
from dynalens.app.widgets.text import render_heading
from dynalens.backend.instrumentation.coefficients import CoefficientSpec, describe_dyrelu_coefficients
from dynalens.backend.labs.build_dyrelu.piecewise_linear import (
    MAX_PIECE_COUNT,
    PRESETS,
    LinearPieces,
    compute_linear_regions,
    compute_upper_envelope,
)
from dynalens.backend.labs.build_dyrelu.static_baseline import SNAPSHOT_STEPS, compare_with_static_baseline
from dynalens.components.labs.build_dyrelu.piecewise_linear import (
    describe_upper_envelope,
    plot_linear_regions,
    plot_upper_envelope,
)
from dynalens.components.labs.build_dyrelu.static_baseline import (
    plot_decision_boundary,
    plot_validation_accuracy,
    render_model_caption,
)
from dynalens.components.labs.common.decision_boundary import DATASET_TITLES
from dynalens.components.labs.common.training_animation import render_step_player

PIECE_NUMBERS = range(1, MAX_PIECE_COUNT + 1)
SECTION = Control("build_dyrelu", "part")
PIECE_COUNT = Control("build_dyrelu", "lines")
SLOPES = tuple(Control("build_dyrelu", f"a{number}") for number in PIECE_NUMBERS)
INTERCEPTS = tuple(Control("build_dyrelu", f"b{number}") for number in PIECE_NUMBERS)
MAXOUT = Control("build_dyrelu", "maxout")
DATASET = Control("build_dyrelu", "data")
WIDTH = Control("build_dyrelu", "width")
SEED = Control("build_dyrelu", "seed")

SECTION_TITLES = {
    "lines": "Move the lines",
    "hyper": "Follow a photo",
    "variants": "A, B and C",
    "boundaries": "Static against dynamic",
}
WIDTHS = (2, 3, 4, 6, 8)
DEFAULT_PIECES = PRESETS["Three lines"]
PRESET_NOTES = {
    "ReLU": "ReLU is y = x and y = 0, whatever the input.",
    "LeakyReLU": "LeakyReLU tilts the second line by a fixed 0.01, too little to see here.",
    "PReLU": "PReLU learns the second slope for each channel, from 0.25. After training it is fixed.",
    "SE": "An SE gate is one line through zero. The input sets its slope between 0 and 1; 0.6 is an example.",
    "Maxout": "Maxout is only an analogy. Each line has an input of its own, so no one curve describes it.",
}


def render_page() -> None:
    section = render_lab_header(
        "Build a DY-ReLU",
        "A Dynamic ReLU is the highest of a few straight lines, which a tiny network sets for each input.",
        SECTION,
        SECTION_TITLES,
        parts_with_image=("hyper", "variants"),
    )
    renderers = {
        "lines": _render_piecewise_linear_section,
        "hyper": render_hyper_function_section,
        "variants": render_variants_section,
        "boundaries": _render_static_baseline_section,
    }
    renderers[section]()


def _get_control_values(pieces: LinearPieces) -> dict[Control, float]:
    return {
        PIECE_COUNT: len(pieces.slopes),
        MAXOUT: pieces.is_maxout,
        **dict(zip(SLOPES, pieces.slopes, strict=False)),
        **dict(zip(INTERCEPTS, pieces.intercepts, strict=False)),
    }


def _render_coefficient_slider(control: Control, spec: CoefficientSpec) -> float:
    """The slider covers the range that a DY-ReLU layer can produce."""
    default = _get_control_values(DEFAULT_PIECES).get(control, 0.0)
    return render_float_slider(spec.label, control, FloatRange(spec.low, spec.high), default, step=0.01)


def _render_piece_controls() -> LinearPieces:
    captions = {number: str(number) for number in PIECE_NUMBERS}
    piece_count = render_segmented_control("Lines, K", PIECE_COUNT, captions, len(DEFAULT_PIECES.slopes))
    specs = describe_dyrelu_coefficients(piece_count)
    slopes, intercepts = [], []
    for index in range(piece_count):
        with st.container(horizontal=True, gap="medium", wrap=False):
            slopes.append(_render_coefficient_slider(SLOPES[index], specs[index]))
            intercepts.append(_render_coefficient_slider(INTERCEPTS[index], specs[piece_count + index]))
    is_maxout = render_toggle("Give each line its own weights", MAXOUT, False)
    return LinearPieces(tuple(slopes), tuple(intercepts), is_maxout)


def _render_piecewise_linear_section() -> None:
    preset_container = st.container(horizontal=True, vertical_alignment="bottom", gap="medium")
    control_column, curve_column, region_column = st.columns([3, 4, 3], gap="medium")
    with control_column:
        pieces = _render_piece_controls()
    with preset_container:
        presets = {name: _get_control_values(preset) for name, preset in PRESETS.items()}
        preset_name = render_preset_buttons(
            "Start from", "build_dyrelu_preset", presets, _get_control_values(pieces)
        )
        if preset_name in PRESET_NOTES:
            st.markdown(PRESET_NOTES[preset_name])
    envelope = compute_upper_envelope(pieces)
    with curve_column:
        if pieces.is_maxout:
            render_heading(
                "If they shared an input", "This is the DY-ReLU with the same lines, not the Maxout unit."
            )
        else:
            render_heading("The highest line wins", describe_upper_envelope(envelope))
        render_chart(plot_upper_envelope(envelope), "lines", "The lines and their maximum")
    with region_column:
        if pieces.is_maxout:
            render_heading("Maxout, on two inputs", "A weighted sum each: creases at any angle.")
        else:
            render_heading("A unit with two inputs", "One weighted sum for all: parallel creases.")
        figure = plot_linear_regions(compute_linear_regions(pieces))
        render_chart(figure, "line_on_top", "The highest line, over two inputs")
    render_lab_notes(
        "ReLU keeps the higher of two lines. DY-ReLU keeps the highest of K, and lets the input choose their "
        "slopes *a* and intercepts *b* within the ranges of these sliders. Here you choose them. ReLU, "
        "LeakyReLU, PReLU and SE are special cases. Maxout is not: it takes the highest of K separate "
        "convolutions, where DY-ReLU computes one and bends it.",
        r"y = \max_{1 \le k \le K}\,(a^k x + b^k)",
        DYRELU_PAPER | {"Maxout": "1302.4389", "Squeeze-and-Excitation": "1709.01507"},
        "Can you make |x|? Can you make ReLU6, which levels off at the top?",
        "|x| is two lines with slopes 1 and −1. ReLU6 is out of reach for any K: a maximum of lines is "
        "convex, so its slope can only grow from left to right.",
    )


def _render_static_baseline_section() -> None:
    with st.container(horizontal=True, vertical_alignment="top", gap="medium"):
        dataset_name = render_selectbox("Data", DATASET, DATASET_TITLES, "spirals")
        width = render_select_slider("Units in each of two hidden layers", WIDTH, WIDTHS, 4)
        seed = render_seed_input(SEED)
    comparison = run_lab("Training three networks", compare_with_static_baseline, dataset_name, width, seed)
    if comparison is None:
        return
    with st.container():  # the player is sticky within this container
        render_heading(
            "Watch the boundaries form",
            "The first two start as the very same function. DY-ReLU has more weights, so the third is a "
            "plain network with at least as many. The shading is each one's answer. Press Play.",
        )
        st.html(render_step_player(SNAPSHOT_STEPS))
        for column, name in zip(st.columns(3, gap="medium"), comparison.results, strict=True):
            with column:
                st.html(render_model_caption(comparison, name))
                figure = plot_decision_boundary(comparison, name)
                render_chart(figure, f"boundary_{name}", f"The {name} network's boundary")
        render_heading(
            "Is it the dynamics, or the extra weights?", "The fair match is DY-ReLU against the wider ReLU."
        )
        figure = plot_validation_accuracy(comparison)
        render_chart(figure, "contest_accuracy", "Validation accuracy over training")
    render_lab_notes(
        "A ReLU network can only join straight pieces, and few units give few pieces. DY-ReLU multiplies "
        "each value by a slope that itself depends on the input, so even a narrow network can draw curves. "
        "A point has no positions to pool, so here the hyper-function sees all of its layer's input. Each "
        "network takes 300 steps of Adam on 300 points, and its accuracy is on a validation set of 1,000.",
        r"y_c = \max_k\,(a^k_c(x)\, x_c + b^k_c(x))",
        DYRELU_PAPER,
        "On the spirals, with 4 units, try seeds 0 to 4. Does DY-ReLU beat both of the others?",
        "It clearly beats the narrow ReLU each time, but not the wider one, which wins on some seeds and "
        "loses on others. On this toy, the same number of plain weights does about as well.",
    )
