"""The HTML report of one image's trace through one model."""

import plotly.graph_objects as go

from dynalens.backend.analysis.attention import compare_attention
from dynalens.backend.analysis.curves import compare_photos
from dynalens.backend.analysis.distributions import depth_profile
from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.components.charts.attention import plot_attention_by_unit
from dynalens.components.curves import (
    layer_curves,
    plot_channel_curves,
    plot_relu_deviation,
    plot_shapes_by_depth,
)
from dynalens.components.distributions import plot_sparsity_by_depth, ridgeline
from dynalens.components.html.prediction_cards import render_prediction_cards
from dynalens.components.reports.document import render_document
from dynalens.components.theme import photo_series


def render_trace_report(trace: Trace, image_name: str, model_name: str) -> str:
    styles = [photo_series(image_name)]
    figures: dict[str, go.Figure] = {}
    if comparisons := compare_photos([trace]):
        layer = max(comparisons, key=lambda comparison: comparison.score)
        channel = int(layer.ranking[0])
        figures["Where this photo bends the curves"] = plot_relu_deviation(comparisons, styles)
        figures[f"The most bent layer, {layer.name}"] = layer_curves(layer, styles, [channel])
        figures[f"Its most bent channel, {channel}"] = plot_channel_curves(layer, styles, channel)
        figures["Curve shapes by depth"] = plot_shapes_by_depth(comparisons)
    if units := compare_attention([trace]):
        figures["Kernel attention by unit"] = plot_attention_by_unit(units, styles)
    if trace.layers:
        profile = depth_profile(trace)
        figures["Values before and after each activation"] = ridgeline(profile)
        figures["Sparsity by depth"] = plot_sparsity_by_depth(profile)
    intro_html = render_prediction_cards(styles, [trace])
    return render_document(f"{image_name} through {model_name}", intro_html, figures)
