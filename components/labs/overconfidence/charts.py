"""Charts of confidence: its distribution on each evaluation set, and its dependence on the pixel scale."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from dynalens.backend.labs.overconfidence.confidence import BIN_EDGES, ConfidenceStatistics
from dynalens.backend.labs.overconfidence.precomputed import OODPredictions, OverconfidenceResults
from dynalens.backend.labs.overconfidence.predictions import PIXEL_SCALES, is_saturated
from dynalens.components.charts.primitives import (
    PlotlySpec,
    create_figure,
    make_axis,
    make_bar_trace,
    make_marker_trace,
)
from dynalens.components.labs.overconfidence.styles import METHOD_STYLES
from dynalens.components.theme import ACCENT_COLOR, GRAY, SeriesStyle, escape_chart_text, with_opacity


def plot_ood_confidences(predictions: OODPredictions) -> go.Figure:
    series = {
        SeriesStyle("Its own test photos", GRAY, "circle"): predictions.in_distribution_confidences,
        SeriesStyle("House numbers", ACCENT_COLOR, "diamond"): predictions.ood_confidences,
    }
    return _plot_confidence_histograms(series, 260)


def plot_method_confidences(results: OverconfidenceResults, set_name: str) -> go.Figure:
    series = {
        METHOD_STYLES[method]: result.confidences[set_name] for method, result in results.methods.items()
    }
    return _plot_confidence_histograms(series, 220)


def plot_predicted_labels(predictions: OODPredictions) -> go.Figure:
    labels = list(map(escape_chart_text, predictions.label_fractions))
    fractions = list(predictions.label_fractions.values())
    positions = list(range(len(labels)))
    trace = make_bar_trace(fractions, positions, ACCENT_COLOR, orientation="h", hovertemplate="%{x:.1%}")
    return create_figure(
        [trace | {"meta": {"csv": {"y": labels, "titles": ["Share of house numbers", "Answer"]}}}],
        260,
        xaxis=make_axis("Share of house numbers", tickformat=".0%"),
        yaxis=make_axis(
            tickvals=positions, ticktext=labels, autorange="reversed", showgrid=False, zeroline=False
        ),
        margin={"l": 130, "r": 10, "t": 10, "b": 48},
    )


def plot_confidence_by_scale(
    styles: Sequence[SeriesStyle], confidence_curves: Sequence[Sequence[float]]
) -> go.Figure:
    """With more series than training methods, saturated ones are dimmed to emphasize the exceptions."""
    traces: list[PlotlySpec] = []
    for style, confidences in zip(styles, confidence_curves, strict=True):
        is_dimmed = len(styles) > len(METHOD_STYLES) and is_saturated(confidences)
        line = {"color": with_opacity(style.color, 0.45 if is_dimmed else 1), "width": 1 if is_dimmed else 3}
        hover_template = f"{style.legend}: %{{y:.1%}} at α = %{{x:,}}"
        traces.append(
            make_marker_trace(PIXEL_SCALES, confidences, style, hovertemplate=hover_template, line=line)
        )
    return create_figure(
        traces,
        340,
        xaxis=make_axis("α, which multiplies every pixel", type="log", exponentformat="power", dtick=1),
        yaxis=make_axis("Confidence", range=[0, 1.03], tickformat=".0%"),
    )


def _plot_confidence_histograms(series: Mapping[SeriesStyle, ConfidenceStatistics], height: int) -> go.Figure:
    bin_centers = (BIN_EDGES[1:] + BIN_EDGES[:-1]) / 2
    hover_template = "%{y:.1%} of the pictures"
    traces = [
        make_marker_trace(bin_centers, statistics.bin_fractions, style, hovertemplate=hover_template)
        for style, statistics in series.items()
    ]
    return create_figure(
        traces,
        height,
        xaxis=make_axis("Confidence", range=[0, 1.02], tickformat=".0%", dtick=0.25),
        yaxis=make_axis("Share of pictures", tickformat=".0%", rangemode="tozero"),
        margin={"l": 62, "r": 18, "t": 10, "b": 48},
    )
