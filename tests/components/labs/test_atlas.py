import numpy as np
import plotly.graph_objects as go
import pytest

from dynalens.backend.labs.atlas.activation_spec import ActivationSpec
from dynalens.backend.labs.atlas.derivatives import compute_derivative_curves
from dynalens.backend.labs.atlas.output_surface import compute_output_surface
from dynalens.backend.labs.atlas.properties import create_property_reports
from dynalens.backend.labs.atlas.signal_propagation import measure_signal_propagation
from dynalens.backend.labs.formulas.parser import parse_formula
from dynalens.backend.layers.activations import ACTIVATIONS
from dynalens.components.labs.atlas.derivatives import plot_derivative
from dynalens.components.labs.atlas.output_surface import render_output_surfaces
from dynalens.components.labs.atlas.properties_table import render_properties_table
from dynalens.components.labs.atlas.signal_propagation import plot_signal_propagation
from dynalens.components.labs.atlas.styles import get_activation_style
from tests.support.figure_assertions import assert_valid_figures


def plot_all_figures(specs):
    curves = [compute_derivative_curves(spec, 8) for spec in specs]
    propagations = measure_signal_propagation(specs, 2, 0)
    return [
        *(plot_derivative(curves, order, 8) for order in range(3)),
        *(plot_signal_propagation(propagations, quantity) for quantity in ("signal", "gradient")),
    ]


def test_plot_all_activations_with_distinct_styles():
    specs = [ActivationSpec(name) for name in ACTIVATIONS]
    assert_valid_figures(*plot_all_figures(specs))
    assert len({(style.color, style.symbol) for style in map(get_activation_style, specs)}) == len(specs)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["sqrt(x)", "1/x", "9^9^9^9", "exp(exp(x))", "0", "abs(x)"])
def test_render_edge_case_formula(text):
    spec = ActivationSpec(parse_formula(text))
    for figure in plot_all_figures([spec]):
        go.Figure(figure.to_dict())  # raises if the figure is invalid
        y_values = [y for y in (*figure.data[0].y, *figure.layout.yaxis.range) if y is not None]
        assert np.isfinite(y_values).all()
    assert "Your formula" in render_properties_table(create_property_reports([spec, ActivationSpec("relu")]))
    assert render_output_surfaces([compute_output_surface(spec, 0)]).count("<img") == 2
