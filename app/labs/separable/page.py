"""The Separable convolution page: its steps on an image, a cost calculator, and a width sweep."""

from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

from dynalens.app.labs.layout import render_lab_header, render_lab_notes
from dynalens.app.labs.separable.cost_sections import (
    MOBILENET_PAPER,
    render_calculator_section,
    render_width_sweep_section,
)
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.query_params import Control
from dynalens.app.widgets.bound_inputs import render_seed_input, render_segmented_control, render_selectbox
from dynalens.app.widgets.image_selector import render_image_selectbox
from dynalens.app.widgets.text import render_heading
from dynalens.backend.labs.separable.factorization import (
    FilterSource,
    SeparableIntermediates,
    compute_intermediates,
)
from dynalens.components.labs.separable.steps import (
    render_comparison_step,
    render_depthwise_step,
    render_pointwise_step,
    render_standard_step,
    render_weight_table,
)


class StepView(NamedTuple):
    label: str
    title: str
    description: str
    render_html: Callable[[SeparableIntermediates], str]


SECTION = Control("separable", "part")
FILTER_SOURCE = Control("separable", "filters")
SEED = Control("separable", "seed")
STEP = Control("separable", "step")

SECTION_TITLES = {"steps": "On your photo", "cost": "Calculator", "width": "Wider layers"}
STEP_VIEWS = {
    "standard": StepView(
        "Standard",
        "Standard: a kernel for every pair",
        "Each column filters all three colours, each with its own kernel, and adds the results.",
        render_standard_step,
    ),
    "depthwise": StepView(
        "Depthwise",
        "Depthwise: one kernel for each colour",
        "Each colour is filtered alone. Nothing is added across channels.",
        render_depthwise_step,
    ),
    "pointwise": StepView(
        "Pointwise",
        "Pointwise: one number for every pair",
        "Each column scales the three filtered maps and adds them. No pixel looks at its neighbours.",
        render_pointwise_step,
    ),
    "compare": StepView(
        "Compare",
        "Do two cheap steps match the costly one?",
        "All twelve maps share one colour scale, so a blank last row is a match.",
        render_comparison_step,
    ),
}
SOURCE_LABELS: dict[FilterSource, str] = {"designed": "Designed", "trained": "Trained", "random": "Random"}
_FIT_NOTE = "The separable pair is not trained: it is the closest fit to them, by least squares."
SOURCE_DESCRIPTIONS = {
    "designed": "**Chosen by design**, not trained: two Sobel edge filters, a sharpening filter and four "
    "mixes. The standard kernels are their products, so the two layers agree by construction.",
    "trained": "**Trained**: the standard filters are the four largest in the first layer of the shipped "
    f"ReLU network, run here at stride 1. {_FIT_NOTE}",
    "random": f"**Random**: the standard filters are drawn from a normal distribution. {_FIT_NOTE}",
}


def render_page() -> None:
    section = render_lab_header(
        "Separable convolution",
        "Filter each channel alone, then mix the channels: two small steps in place of one large one.",
        SECTION,
        SECTION_TITLES,
        parts_with_image=("steps",),
    )
    renderers = {
        "steps": _render_steps_section,
        "cost": render_calculator_section,
        "width": render_width_sweep_section,
    }
    renderers[section]()


def _render_steps_section() -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        with st.container(horizontal=True):
            decoded_image, _ = render_image_selectbox()
            source = render_selectbox("Filters", FILTER_SOURCE, SOURCE_LABELS, "designed")
            seed = render_seed_input(SEED) if source == "random" else 0
        st.markdown(SOURCE_DESCRIPTIONS[source])
        intermediates = compute_intermediates(decoded_image.image, load_model_by_name("relu"), source, seed)
        st.html(render_weight_table(intermediates))
        st.caption("The photo is first scaled as for a network, so that its dark pixels are negative.")
        st.markdown(
            f"On this photo the two layers' outputs differ by **{intermediates.relative_error:.1%}** "
            "of their size."
        )
    with right:
        captions = {name: view.label for name, view in STEP_VIEWS.items()}
        view = STEP_VIEWS[render_segmented_control("Step", STEP, captions, "standard")]
        render_heading(view.title, view.description)
        st.html(view.render_html(intermediates))
    render_lab_notes(
        "A standard convolution does two jobs at once: it looks at neighbouring pixels, and it mixes "
        "channels. The separable one does them in turn, with a kernel *D* for each input *c* and then a "
        "number *P* for each output *o* and input. With nothing between the steps, that is exactly a "
        "standard convolution in which all the kernels for one input are multiples of one pattern. "
        "MobileNet adds BatchNorm and ReLU after each step.",
        r"W_{o,c} = P_{o,c}\, D_c",
        MOBILENET_PAPER | {"Chollet, 2017": "1610.02357"},
        "Under **Standard**, read along a row of the designed kernels, then of the random ones. "
        "Which of them can a separable layer copy?",
        "Only the designed ones, where each row repeats one pattern at different strengths. Four random "
        "kernels have four patterns, and the depthwise step can keep just one. **Compare** shows the loss. "
        "A separable network is trained within this limit from the start, and is not fitted afterwards.",
    )
