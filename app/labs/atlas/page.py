"""The Activation atlas page: each function's curves, properties, and effect inside an MLP."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from dynalens.app.labs.atlas.function_selector import (
    SLIDER_WIDTH,
    render_function_selector,
    render_hyperparameter_sliders,
)
from dynalens.app.labs.layout import render_lab_header, render_lab_notes
from dynalens.app.server.job_queue import Job
from dynalens.app.server.streamlit_compat import Container
from dynalens.app.state.query_params import Control
from dynalens.app.state.trace_cache import compute_cached
from dynalens.app.widgets.bound_inputs import render_seed_input, render_select_slider
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.job_progress import run_background_job
from dynalens.app.widgets.text import render_heading
from dynalens.backend.labs.atlas.activation_spec import ActivationSpec, list_all_specs
from dynalens.backend.labs.atlas.derivatives import compute_derivative_curves
from dynalens.backend.labs.atlas.output_surface import (
    SURFACE_AXIS_LIMIT,
    SURFACE_MLP_WIDTHS,
    OutputSurface,
    compute_output_surface,
)
from dynalens.backend.labs.atlas.properties import (
    DENSE_GRID_LIMIT,
    TIMED_ELEMENT_COUNT,
    create_property_reports,
)
from dynalens.backend.labs.atlas.signal_propagation import (
    LAYER_COUNT,
    LAYER_WIDTH,
    measure_signal_propagation,
)
from dynalens.backend.layers.activations import ACTIVATIONS
from dynalens.components.labs.atlas.derivatives import (
    DERIVATIVE_LABELS,
    describe_non_finite_ranges,
    plot_derivative,
)
from dynalens.components.labs.atlas.output_surface import render_output_surfaces
from dynalens.components.labs.atlas.properties_table import render_properties_table
from dynalens.components.labs.atlas.signal_propagation import (
    EXPLODING_THRESHOLD,
    VANISHING_THRESHOLD,
    plot_signal_propagation,
    render_propagation_table,
)

PART = Control("atlas", "part")
AXIS_LIMIT = Control("atlas", "reach")
VARIANCE_SCALE = Control("atlas", "variance")
SEED = Control("atlas", "seed")
PARTS = {
    "curves": "Curves",
    "scorecard": "Scorecard",
    "depth": f"{LAYER_COUNT} layers",
    "landscapes": "Landscapes",
}
INTRO_TEXT = "Compare activation functions, or type your own and see how it measures up."
SWISH_PAPER = {"Swish": "1710.05941"}
MISH_PAPER = {"Mish": "1908.08681"}
SELU_PAPER = {"SELU": "1706.02515"}
_DERIVATIVE_HEADINGS = (
    ("Function", "What a unit passes on."),
    ("First derivative", "What it multiplies the gradient by. A step is a kink in f."),
    ("Second derivative", "Where it bends. A kink's bend is too sharp to draw."),
)
_VARIANCE_LABELS = {0.5: "0.5", 1.0: "1 (LeCun)", 1.5: "1.5", 2.0: "2 (He)", 2.5: "2.5", 3.0: "3", 4.0: "4"}


def render_page() -> None:
    part = render_lab_header("Activation atlas", INTRO_TEXT, PART, PARTS)
    selected_specs = render_function_selector()
    controls_row = st.container(horizontal=True, gap="medium")
    with controls_row:
        specs = [render_hyperparameter_sliders(spec) for spec in selected_specs]
    if part == "scorecard":
        _render_properties_part(specs)
    elif part == "landscapes":
        _render_output_surface_part(specs, controls_row)
    elif not specs:
        st.info("Choose a function, or type a formula.")
    elif part == "curves":
        _render_derivatives_part(specs, controls_row)
    else:
        _render_signal_propagation_part(specs, controls_row)


def _render_derivatives_part(specs: Sequence[ActivationSpec], controls_row: Container) -> None:
    with controls_row, st.container(width=SLIDER_WIDTH):
        axis_limit = render_select_slider("Range of x", AXIS_LIMIT, (1, 2, 4, 8, 16), 4, "±{}".format)
    curves = [compute_derivative_curves(spec, axis_limit) for spec in specs]
    for order, column in enumerate(st.columns(3, gap="medium")):
        with column:
            render_heading(*_DERIVATIVE_HEADINGS[order])
            figure = plot_derivative(curves, order, axis_limit)
            render_chart(figure, f"atlas_order_{order}", f"{DERIVATIVE_LABELS[order]} against x")
    if caption := describe_non_finite_ranges(curves):
        st.caption(caption)
    with st.popover("Formulas, with default parameters", icon=":material/function:", type="tertiary"):
        for activation in ACTIVATIONS.values():
            st.markdown(f"**{activation.label}** &ensp; ${activation.formula}$")
    render_lab_notes(
        "Going backwards, each unit multiplies the gradient by f′ at its input, so where f′ is 0 nothing is "
        "learnt through it. ReLU has no break at 0: only its slope jumps. Swish and Mish round that corner "
        "off, and dip below zero before it. The derivatives here come from autograd. RReLU is shown as it "
        "is at test time, with the mean of its random slopes.",
        r"\frac{\partial L}{\partial x} = f'(x)\, \frac{\partial L}{\partial f}",
        SWISH_PAPER | MISH_PAPER,
        "Move Swish-β's β from 0 to 10. Which two functions does it run between?",
        "At β = 0 it is the straight line x/2. As β grows it closes in on ReLU, and its bend gathers into a "
        "spike of height β/2 in the second derivative.",
    )


def _render_properties_part(selected_specs: Sequence[ActivationSpec]) -> None:
    render_heading(
        "Every function, measured",
        "Each entry is computed. The functions chosen above follow their sliders; the rest keep their "
        "defaults.",
    )
    specs = tuple(list_all_specs(selected_specs))
    reports = compute_cached("atlas_properties", specs, lambda: create_property_reports(specs))
    st.html(render_properties_table(reports))
    render_lab_notes(
        f"Each entry comes from probing the function, closely within ±{DENSE_GRID_LIMIT} and sparsely out "
        "to ±10⁶. It *saturates* where it levels off, which stops the gradient. It is *smooth* if neither it "
        "nor its first two derivatives jump. The *output mean* is for a standard normal input; far from 0, "
        "it shifts every unit of the next layer. *Cost* is the time for each value, forward and backward, "
        f"over {TIMED_ELEMENT_COUNT:,} values on this processor. A typed formula runs one operation at a "
        "time, which is usually slower than a built-in function.",
        r"\text{output mean} = \mathbb{E}\, f(x), \quad x \sim \mathcal{N}(0, 1)",
        {"ELU": "1511.07289"} | SELU_PAPER | SWISH_PAPER,
        "ELU's first derivative has no jump. Is that so for every α?",
        "Only for α = 1. Just left of 0 its slope is α, and just right of it 1, so any other α leaves a "
        "kink.",
    )


def _render_signal_propagation_part(specs: Sequence[ActivationSpec], controls_row: Container) -> None:
    with controls_row:
        with st.container(width=SLIDER_WIDTH):
            variance_scale = render_select_slider(
                "Weight variance × width",
                VARIANCE_SCALE,
                list(_VARIANCE_LABELS),
                2.0,
                _VARIANCE_LABELS.__getitem__,
            )
        seed = render_seed_input(SEED)
    inputs = tuple(specs), variance_scale, seed
    propagations = compute_cached("atlas_propagations", inputs, lambda: measure_signal_propagation(*inputs))
    signal_column, gradient_column = st.columns(2, gap="medium")
    with signal_column:
        render_heading(
            "The signal, going forward", "Read left to right. A level line keeps its size through the stack."
        )
        figure = plot_signal_propagation(propagations, "signal")
        render_chart(figure, "atlas_signal", "The signal's size by layer")
    with gradient_column:
        render_heading(
            "The gradient, coming back", "Read right to left. The first layers learn only from what arrives."
        )
        figure = plot_signal_propagation(propagations, "gradient")
        render_chart(figure, "atlas_gradient", "The gradient's size by layer")
    st.html(render_propagation_table(propagations))
    st.caption(
        "Random weights, the same for each function. A size starts at 1, and holds if it ends between "
        f"{VANISHING_THRESHOLD:g} and {EXPLODING_THRESHOLD:g}. Size is not information: if a signal holds "
        "but its gradient vanishes, the output barely depends on the input."
    )
    render_lab_notes(
        f"Random inputs pass through {LAYER_COUNT} untrained layers of {LAYER_WIDTH} units, with no bias, "
        "normalisation or shortcut. Each layer scales the signal and the gradient by some factor, and the "
        "factors multiply: 0.8 a layer leaves 0.00001. ReLU zeroes half of its inputs, and He's variance of "
        "2 makes up for exactly that, on average.",
        r"\begin{gathered} h_l = f(W_l\, h_{l-1}) \\ "
        r"W_{ij} \sim \mathcal{N}(0,\ \text{variance} / \text{width}) \end{gathered}",
        {"He initialisation": "1502.01852"} | SELU_PAPER,
        "Lower the variance to 1. What becomes of ReLU's signal? Now add SELU.",
        "ReLU's signal shrinks by √2 a layer, to less than a millionth. SELU holds it near 1: its two "
        "constants were chosen for just this variance.",
    )


def _render_output_surface_part(selected_specs: Sequence[ActivationSpec], controls_row: Container) -> None:
    with controls_row:
        seed = render_seed_input(SEED)
    specs = tuple(dict.fromkeys([ActivationSpec("none"), *selected_specs]))

    def run_job(job: Job[list[OutputSurface]]) -> list[OutputSurface]:
        track_progress = partial(job.track_progress, stage_count=len(specs))
        return [
            compute_output_surface(spec, seed, partial(track_progress, stage_index=index))
            for index, spec in enumerate(specs)
        ]

    # A background job, because a long formula can take several seconds.
    surfaces = run_background_job("atlas_landscapes", (specs, seed), "Drawing the landscapes", run_job)
    if surfaces is None:
        return
    render_heading(
        "One random network, under each activation",
        f"Across is the input x₁ and up is x₂, each from −{SURFACE_AXIS_LIMIT} to {SURFACE_AXIS_LIMIT}. With "
        "no activation the output is a plane: straight bands, and one steepness everywhere.",
    )
    st.html(render_output_surfaces(surfaces))
    render_lab_notes(
        f"An untrained network of {' → '.join(map(str, SURFACE_MLP_WIDTHS))} units gives a height to each "
        "point of the plane. Every picture has the same weights and a linear last layer, so only the "
        "activation differs. Without one, the layers multiply out into a single linear map, however many "
        "there are. ReLU folds the plane into flat facets, which the steepness shows as patches; smooth "
        "functions bend it.",
        r"W_2 (W_1 x + b_1) + b_2 = (W_2 W_1)\, x + (W_2 b_1 + b_2)",
        MISH_PAPER,
        "Type `3x + 1`, and then `abs(x)`. Which of them gets the network past a plane?",
        "Only `abs(x)`. A straight line is one more linear step, so a plane still fits 100%. One kink is "
        "enough.",
    )
