from dynalens.backend.labs.separable.cost import (
    SWEEP_WIDTHS,
    ConvConfig,
    WidthSweep,
    count_costs,
    measure_latency,
)
from dynalens.components.labs.separable.cost import plot_relative_costs, plot_width_sweep, render_budget_bars
from tests.support.figure_assertions import assert_valid_figures


def test_cost_figures_without_reduction():
    config = ConvConfig(8, 1, map_size=7)  # the separable layer costs more than the standard one
    factors = [1.0] * len(SWEEP_WIDTHS)
    assert_valid_figures(
        plot_relative_costs(count_costs(config), measure_latency(config)),
        plot_width_sweep(WidthSweep(3, factors, factors, factors)),
    )
    assert not render_budget_bars(count_costs(config))
