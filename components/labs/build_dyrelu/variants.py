"""The curves and costs of DY-ReLU's variants A, B and C."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.analysis.curves import make_input_grid
from dynalens.backend.instrumentation.layer_records import DyReLURecord
from dynalens.backend.labs.build_dyrelu.hyper_function import count_dynamic_values
from dynalens.backend.models.model_card import ModelCard
from dynalens.backend.models.profiling import Timing
from dynalens.components.charts.primitives import create_figure, hide_from_legend, make_axis, make_line_trace
from dynalens.components.curves import make_static_reference_trace
from dynalens.components.html.tables import render_series_table
from dynalens.components.theme import SeriesStyle, get_model_style, with_opacity

MAX_CURVE_COUNT = 24


def describe_variant_curves(layer: DyReLURecord) -> str:
    limit_note = f" ({MAX_CURVE_COUNT} curves shown)" if len(layer.slopes) > MAX_CURVE_COUNT else ""
    return f"{count_dynamic_values(layer):,} numbers a photo{limit_note}."


def plot_variant_curves(layer: DyReLURecord, style: SeriesStyle) -> go.Figure:
    """Plot up to `MAX_CURVE_COUNT` evenly spaced channels. Variant A has one curve for all channels."""
    x = make_input_grid((-1, 1))
    curves = layer.curve(x)
    curve_count = len(layer.slopes)
    channels = np.linspace(0, curve_count - 1, min(curve_count, MAX_CURVE_COUNT)).round().astype(int)
    if curve_count == 1:
        traces = [make_line_trace(x, curves[0], style.color, 3, **hide_from_legend("Every channel"))]
    else:
        color = with_opacity(style.color, 0.6)
        traces = [
            make_line_trace(x, curves[channel], color, 1.2, **hide_from_legend(f"Channel {channel}"))
            for channel in channels
        ]
    # Fixed unless a curve exceeds it, so that variants and images are comparable.
    y_range = [min(-0.6, float(curves[channels].min())), max(1.6, float(curves[channels].max()))]
    return create_figure(
        [*traces, make_static_reference_trace(x)],
        250,
        xaxis=make_axis("Input, close up"),
        yaxis=make_axis("Output" if layer.spatial is None else "Output ÷ π", range=y_range),
    )


def render_variant_cost_table(cards: Mapping[str, ModelCard], latencies: Mapping[str, Timing]) -> str:
    """The first of `cards` is the baseline for the percentages."""
    baseline_name = next(iter(cards))

    def format_cells(name: str) -> list[str]:
        card, latency = cards[name], latencies[name].median
        costs = (
            (f"{card.params / 1e6:.2f}M", card.params / cards[baseline_name].params),
            (f"{card.macs / 1e6:.1f}M", card.macs / cards[baseline_name].macs),
            (f"{latency:.1f} ms", latency / latencies[baseline_name].median),
        )
        return [text if name == baseline_name else f"{text} ({ratio - 1:+.0%})" for text, ratio in costs]

    header = ["Whole network", "Parameters", "Multiply-adds", "Time for one photo, measured here"]
    rows = ((get_model_style(card), format_cells(name)) for name, card in cards.items())
    return render_series_table(header, rows)
