"""An attribution heatmap, overlaid on its input image."""

import numpy as np
import plotly.graph_objects as go
from PIL import Image

from dynalens.backend.analysis.attribution import Attribution
from dynalens.components.charts.primitives import create_figure, make_axis, round_to_list, set_csv_columns
from dynalens.components.html.elements import encode_image_uri
from dynalens.components.html.feature_maps import render_colorbar
from dynalens.components.theme import with_opacity

CHART_SIZE = 288  # in CSS pixels
MAX_CELLS_PER_AXIS = 32  # per-pixel gradients are too noisy to read
NEGATIVE_COLOR = "#0B6BE0"
POSITIVE_COLOR = "#F0330F"
HEATMAP_COLORS = (
    with_opacity(NEGATIVE_COLOR, 0.75),
    with_opacity(NEGATIVE_COLOR, 0),
    with_opacity(POSITIVE_COLOR, 0),
    with_opacity(POSITIVE_COLOR, 0.75),
)


def plot_attribution(attribution: Attribution) -> go.Figure:
    """Each cell is the mean of its pixels. The colors saturate at the 99.5th percentile of magnitude."""
    height, width = attribution.values.shape
    row_count, column_count = min(MAX_CELLS_PER_AXIS, height), min(MAX_CELLS_PER_AXIS, width)
    cells = np.asarray(
        Image.fromarray(attribution.values).resize((column_count, row_count), Image.Resampling.BOX)
    )
    color_limit = float(np.quantile(np.abs(cells), 0.995)) or float(np.abs(cells).max()) or 1.0
    heatmap = {
        "type": "heatmap",
        "x": round_to_list((np.arange(column_count) + 0.5) * width / column_count),
        "y": round_to_list((np.arange(row_count) + 0.5) * height / row_count),
        "z": [[float(f"{value:.4g}") for value in row] for row in cells.tolist()],
        "zmin": -color_limit,
        "zmax": color_limit,
        "zsmooth": "best",
        "colorscale": list(zip((0, 0.5, 0.5, 1), HEATMAP_COLORS, strict=True)),
        "showscale": False,
        "hovertemplate": "%{z:+.3g}<extra></extra>",
    } | set_csv_columns(["Pixel column", "Pixel row", "Attribution"])
    grayscale_image = np.asarray(
        Image.fromarray(attribution.input_image).convert("L").point(lambda level: 70 + level * 2 // 3)
    )
    background = {
        "source": encode_image_uri(grayscale_image, "jpeg"),
        "xref": "x",
        "yref": "y",
        "x": 0,
        "y": 0,
        "layer": "below",
        "sizex": width,
        "sizey": height,
        "sizing": "stretch",
    }
    return create_figure(
        [heatmap],
        CHART_SIZE,
        margin={"l": 0, "r": 0, "t": 0, "b": 0},
        xaxis=make_axis(visible=False, range=[0, width], constrain="domain"),
        yaxis=make_axis(visible=False, range=[height, 0], constrain="domain", scaleanchor="x"),
        images=[background],
    )


def render_attribution_colorbar(target_label: str, *, signed: bool) -> str:
    if not signed:
        return render_colorbar(HEATMAP_COLORS[2:], "No support", f"raises {target_label}")
    return render_colorbar(HEATMAP_COLORS, f"Lowers {target_label}", "raises it")
