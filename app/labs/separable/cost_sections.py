"""The separable convolution lab's cost calculator and width sweep."""

from collections.abc import Callable

import streamlit as st

from dynalens.app.labs.layout import render_lab_notes
from dynalens.app.state.query_params import Control
from dynalens.app.state.session_state import get_session_state
from dynalens.app.widgets.bound_inputs import (
    render_integer_input,
    render_segmented_control,
    render_select_slider,
)
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.job_progress import run_background_job
from dynalens.app.widgets.text import render_heading
from dynalens.backend.labs.separable.cost import (
    BENCHMARK_ROUNDS,
    SWEEP_MAP_SIZE,
    SWEEP_WIDTHS,
    ConvConfig,
    LatencyResult,
    count_costs,
    measure_latency,
    sweep_widths,
)
from dynalens.components.labs.separable.cost import (
    describe_weight_shapes,
    format_square,
    plot_relative_costs,
    plot_width_sweep,
    render_budget_bars,
    render_cost_table,
    render_depth_table,
)

IN_CHANNELS = Control("separable", "inputs")
OUT_CHANNELS = Control("separable", "outputs")
KERNEL_SIZE = Control("separable", "kernel")
MAP_SIZE = Control("separable", "side")
DEPTH_MULTIPLIER = Control("separable", "multiplier")
SWEEP_KERNEL_SIZE = Control("separable", "kernel_size")

MOBILENET_PAPER = {"Howard et al., 2017": "1704.04861"}
CHANNEL_COUNTS = range(1, 1025)
KERNEL_SIZES = (3, 5, 7)
MAP_SIZES = (7, 14, 28, 56, 112, 224)
DEPTH_MULTIPLIERS = (1, 2, 3, 4)


def render_calculator_section() -> None:
    config = _render_config_controls()
    latency = _run_benchmark(measure_latency, config)
    if latency is not None:
        _render_costs(config, latency)
    render_lab_notes(
        "Every weight is used once at each position of the map, so weights and multiply-adds fall by the "
        "same ratio. Here *k* is the kernel's side, and the multiplier *m* is how many depthwise kernels "
        "each input gets. Time also pays for a second call, and for writing and reading the maps in "
        "between, which neither count includes.",
        r"\frac{\text{separable}}{\text{standard}} = m \left(\frac{1}{C_\text{out}} + \frac{1}{k^2}\right)",
        MOBILENET_PAPER,
        "39 is about a third of 108. Is it always a third? Try 256 channels in and out, then 1 channel out.",
        "No. At 256 channels it is 67,840 against 589,824, close to a ninth, and the standard layer's "
        "weights buy 8 separable layers. With one output there is nothing to share, and the separable "
        "layer is the larger.",
    )


def render_width_sweep_section() -> None:
    captions = {size: format_square(size) for size in KERNEL_SIZES}
    kernel_size = render_segmented_control("Kernel", SWEEP_KERNEL_SIZE, captions, 3)
    sweep = _run_benchmark(sweep_widths, kernel_size)
    if sweep is not None:
        render_heading(
            "Does the time follow the count?",
            f"At {SWEEP_WIDTHS[-1]} channels the separable layer does {sweep.mac_reductions[-1]:.1f} times "
            f"less arithmetic, and runs at {sweep.speedups[-1]:.1f} times the standard layer's speed "
            f"({sweep.channels_last_speedups[-1]:.1f} with channels last).",
        )
        render_chart(plot_width_sweep(sweep), "separable_widths", "The saving by the layer's width")
        st.caption(
            f"The best of {BENCHMARK_ROUNDS} passes on this machine's CPU, with random weights, on a "
            f"{format_square(SWEEP_MAP_SIZE)} map (smaller for the dearest layers). "
            "“Channels last” stores the same numbers in another order, so that torch runs other code."
        )
        _render_rerun_button()
    render_lab_notes(
        "The counted saving climbs towards *k*² as the layer widens. A processor, though, spends time "
        "fetching numbers as well as multiplying them. A standard convolution uses each value that it "
        "fetches for every output channel; a depthwise one uses it for just one. So fewer multiply-adds "
        "need not mean proportionally less time, and the only way to know is to measure.",
        r"\text{saving} = \frac{k^2\, C_\text{out}}{k^2 + C_\text{out}} < k^2",
        MOBILENET_PAPER | {"Ma et al., 2018": "1807.11164"},
        "How wide must a layer be to get half of its greatest saving, with a 3×3 kernel and with a 7×7?",
        "*k*² channels: 9 and 49. At that width the depthwise and pointwise steps cost the same. Beyond it, "
        "most of the arithmetic is in the pointwise step.",
    )


def _render_config_controls() -> ConvConfig:
    default = ConvConfig()
    with st.container(horizontal=True, gap="medium"):
        return ConvConfig(
            render_integer_input("Channels in", IN_CHANNELS, CHANNEL_COUNTS, default.in_channels),
            render_integer_input("Channels out", OUT_CHANNELS, CHANNEL_COUNTS, default.out_channels),
            render_select_slider("Kernel", KERNEL_SIZE, KERNEL_SIZES, default.kernel_size, format_square),
            render_select_slider("Map", MAP_SIZE, MAP_SIZES, default.map_size, format_square),
            render_select_slider("Multiplier", DEPTH_MULTIPLIER, DEPTH_MULTIPLIERS, default.depth_multiplier),
        )


def _render_costs(config: ConvConfig, latency: LatencyResult) -> None:
    costs = count_costs(config)
    table_column, chart_column, depth_column = st.columns([6, 5, 5], gap="medium")
    with table_column:
        render_heading(
            f"{costs.parameters.standard:,} weights against {costs.parameters.separable:,}",
            describe_weight_shapes(config),
        )
        st.html(render_cost_table(costs, latency, config.map_size))
        size_note = ""
        if latency.map_size < config.map_size:
            size_note = f", on a {format_square(latency.map_size)} map to keep it short"
        st.caption(
            f"The counts are torch's own. Times are the best of {BENCHMARK_ROUNDS} passes on this machine's "
            f"CPU, with random weights{size_note}."
        )
        _render_rerun_button()
    with chart_column:
        render_heading("Counted and measured", "Below the dashed line, the separable layer is cheaper.")
        figure = plot_relative_costs(costs, latency)
        render_chart(figure, "separable_costs", "The separable layer's relative cost")
    with depth_column:
        render_heading(
            "What the saving buys", "Separable layers in a row, for the cost of one standard layer."
        )
        st.html(render_budget_bars(costs) + render_depth_table(costs, latency, config.kernel_size))
        st.caption(
            f"The standard layer sees {format_square(config.kernel_size)}. "
            f"Later layers keep {config.out_channels} channels."
        )


def _run_benchmark[T](benchmark: Callable[..., T], argument: ConvConfig | int) -> T | None:
    """Unlike `run_lab`, cache per session, so that a measurement under load does not reach all users."""
    inputs = benchmark, argument, get_session_state().timing_attempt
    return run_background_job(
        "separable", inputs, "Timing the layers", lambda job: benchmark(argument, progress=job.track_progress)
    )


def _render_rerun_button() -> None:
    def invalidate_timing() -> None:
        get_session_state().timing_attempt += 1

    st.button("Time again", icon=":material/timer:", on_click=invalidate_timing)
