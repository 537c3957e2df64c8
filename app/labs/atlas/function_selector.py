"""The controls that select the atlas's activations: built-in functions, a formula, and hyperparameters."""

import streamlit as st

from dynalens.app.state.query_params import Control
from dynalens.app.widgets.bound_inputs import render_multiselect, render_select_slider, render_text_input
from dynalens.backend import DynalensError
from dynalens.backend.labs.atlas.activation_spec import ActivationSpec
from dynalens.backend.labs.formulas.expression import Formula
from dynalens.backend.labs.formulas.parser import (
    FUNCTION_NAMES,
    MAX_FORMULA_DEPTH,
    MAX_FORMULA_LENGTH,
    parse_formula,
)
from dynalens.backend.layers.activations import ACTIVATIONS
from dynalens.components.labs.atlas.styles import get_activation_style
from dynalens.components.text.markdown import escape_markdown

FUNCTIONS = Control("atlas", "functions")
FORMULA = Control("atlas", "formula")
DEFAULT_FUNCTION_NAMES = "relu", "elu", "swish_beta", "mish", "sigmoid"
SLIDER_WIDTH = 160  # pixels; two sliders fit in a row on a phone
_HYPERPARAMETER_LABELS = {
    "slope": "slope below 0",
    "alpha": "α",
    "beta": "β",
    "lower": "least slope",
    "upper": "greatest slope",
    "ceiling": "ceiling",
}
_FORMULA_HELP = (
    "Use `x`, numbers, `+ - * / ^`, brackets, `|x|`, `e`, `pi` and `eps` (10⁻⁶); `2x` and `x**2` work too. "
    f"Write `beta` to get a slider. Functions: {', '.join(f'`{name}`' for name in FUNCTION_NAMES)}. "
    "PyTorch's spelling works, as in `F.leaky_relu(x, 0.1)`. "
    f"At most {MAX_FORMULA_LENGTH} characters, and {MAX_FORMULA_DEPTH} operations deep."
)


def render_function_selector() -> list[ActivationSpec]:
    """Return the selected built-in activations, followed by the formula if it is valid."""
    functions_column, formula_column = st.columns([3, 2])
    with functions_column:
        labels = {name: activation.label for name, activation in ACTIVATIONS.items()}
        names = render_multiselect(
            "Functions", FUNCTIONS, labels, DEFAULT_FUNCTION_NAMES, max_selections=len(labels)
        )
    with formula_column:
        formula = _render_formula_input()
    specs = [ActivationSpec(name) for name in names]
    if formula is not None:
        specs.append(ActivationSpec(formula))
    return specs


def _render_formula_input() -> Formula | None:
    text = render_text_input(
        "Your own formula",
        FORMULA,
        max_url_length=MAX_FORMULA_LENGTH,
        placeholder="Such as max(x, sigmoid(beta x))",
        help=_FORMULA_HELP,
    )
    if not text.strip():
        return None
    try:
        formula = parse_formula(text)
    except DynalensError as error:
        st.warning(escape_markdown(str(error)))
        return None
    st.caption(f"Read as `{formula}`")  # needs no escaping: the text comes from the tree, not the raw input
    return formula


def get_hyperparameter_control(activation_name: str, hyperparameter_name: str) -> Control:
    return Control("atlas", f"{activation_name}_{hyperparameter_name}")


def render_hyperparameter_sliders(spec: ActivationSpec) -> ActivationSpec:
    """Return `spec` with the sliders' values as its overrides."""
    overrides = []
    for attribute, (hyperparameter, default) in spec.find_hyperparameters().items():
        label = f"{get_activation_style(spec).label}: {_HYPERPARAMETER_LABELS[hyperparameter.name]}"
        control = get_hyperparameter_control(spec.name, hyperparameter.name)
        with st.container(width=SLIDER_WIDTH):
            value = render_select_slider(label, control, hyperparameter.values, default, "{:.3g}".format)
        overrides.append((attribute, value))
    return spec._replace(overrides=tuple(overrides))
