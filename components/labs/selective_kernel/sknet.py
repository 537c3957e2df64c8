"""SKNet's parameter and MAC counts, compared with ResNeXt's and with the published figures."""

from collections.abc import Mapping

import plotly.graph_objects as go

from dynalens.backend.labs.selective_kernel.sknet import PUBLISHED_RESULTS, ModelSize, SKNetConfig
from dynalens.components.charts.primitives import create_figure, make_axis, make_bar_trace, set_csv_columns
from dynalens.components.html.tables import render_text_table
from dynalens.components.theme import ACCENT_COLOR, GRAY


def describe_overhead(size: ModelSize, resnext_size: ModelSize) -> str:
    return (
        f"Selection adds {size.parameter_count / resnext_size.parameter_count - 1:.1%} to ResNeXt's "
        f"parameters, and {size.mac_count / resnext_size.mac_count - 1:.1%} to its multiply-adds."
    )


def render_size_table(sizes: Mapping[SKNetConfig, ModelSize]) -> str:
    header = ["Measure", *map(_format_model_name, sizes)]
    row_labels = "Parameters", "… the paper's", "Multiply-adds", "… the paper's", "Paper's error"
    columns = (_format_size_column(config, size) for config, size in sizes.items())
    return render_text_table(header, zip(row_labels, *columns, strict=True))


def plot_parameter_counts(size: ModelSize) -> go.Figure:
    counts = {
        f"{kernel_size}×{kernel_size} branches": count
        for kernel_size, count in size.branch_parameter_counts.items()
    }
    counts["Attention"] = size.attention_parameter_count
    colors = [ACCENT_COLOR] * len(counts) + [GRAY]
    counts["All the rest"] = size.parameter_count - size.unit_parameter_count
    positions = list(range(len(counts)))
    millions = [count / 1e6 for count in counts.values()]
    trace = make_bar_trace(
        millions,
        positions,
        colors,
        orientation="h",
        text=[f"{count:.2f}" for count in millions],
        textposition="outside",
        textfont={"color": GRAY, "size": 13},
        **set_csv_columns(["Parameters", "Part"], x=list(counts.values()), y=list(counts)),
    )
    return create_figure(
        [trace],
        230,
        xaxis=make_axis("Parameters, millions", range=[0, 1.25 * max(millions)]),
        yaxis=make_axis(
            tickvals=positions, ticktext=list(counts), autorange="reversed", showgrid=False, zeroline=False
        ),
        margin={"l": 100, "r": 6, "t": 6, "b": 44},
    )


def _format_model_name(config: SKNetConfig) -> str:
    if config.branch_count == 1:
        return f"ResNeXt-{config.depth}"
    name = f"SKNet-{config.depth}"
    if config.branch_count != 2:
        name += f", {config.branch_count} branches"
    if not config.dilated:
        name += ", full"
    return name


def _format_size_column(config: SKNetConfig, size: ModelSize) -> list[str]:
    published = PUBLISHED_RESULTS.get(config)
    return [
        f"{size.parameter_count:,}",
        f"{published.million_parameters:.1f}M" if published else "–",
        f"{size.mac_count / 1e9:.2f}G",
        f"{published.billion_macs:.2f}G" if published else "–",
        f"{published.top1_error:.2f}%" if published else "–",
    ]
