"""HTML tables: generic builders, and the tables of coefficients, leaderboards and costs."""

from collections.abc import Iterable, Sequence
from html import escape

from dynalens.backend.analysis.curves import LayerComparison, compute_channel_curve
from dynalens.backend.analysis.leaderboard import LeaderboardEntry, PaperComparison
from dynalens.backend.instrumentation.coefficients import describe_dyrelu_coefficients
from dynalens.backend.models.profiling import Timing
from dynalens.components.html.elements import render_badge
from dynalens.components.theme import SeriesStyle, StyleResolver, get_model_style

_COST_TITLES = ("Parameters", "Multiply-adds", "Latency")


def render_html_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells of `rows` are HTML and are not escaped. The first cell of each row is its row header."""
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in header)
    body = "".join(
        f'<tr><th scope="row">{row_header}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
        for row_header, *cells in rows
    )
    return (
        f'<div class="dl-scroll" tabindex="0" role="group" aria-label="Table: {escape(", ".join(header))}">'
        f'<table class="dl-table"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def render_text_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return render_html_table(header, ([*map(escape, row)] for row in rows))


def render_series_table(header: Sequence[str], rows: Iterable[tuple[SeriesStyle, Sequence[str]]]) -> str:
    return render_html_table(header, ([render_badge(style), *map(escape, cells)] for style, cells in rows))


def render_coefficient_table(layer: LayerComparison, styles: Sequence[SeriesStyle], channel: int) -> str:
    curves = [compute_channel_curve(record, channel) for record in layer.layers]
    coefficient_labels = [spec.label for spec in describe_dyrelu_coefficients(len(curves[0].slopes))]
    rows = (
        [
            *(f"{value:z.3f}" for value in (*curve.slopes, *curve.intercepts)),
            ", ".join(f"{x:z.3f}" for x in curve.breakpoints[:, 0]) or "none",
            curve.shape,
        ]
        for curve in curves
    )
    header = ["Photo", *coefficient_labels, "Kink at", "Shape"]
    return render_series_table(header, zip(styles, rows, strict=True))


def render_leaderboard_table(
    leaderboard: Sequence[LeaderboardEntry], get_style: StyleResolver = get_model_style
) -> str:
    has_multiple_seeds = any(len(entry.score.top1_by_seed) > 1 for entry in leaderboard)
    header = ["Network", "Top-1", "Interval"]
    if has_multiple_seeds:
        header.append("Seeds")
    rows = []
    for entry in leaderboard:
        low, high = entry.confidence_interval
        cells = [f"{entry.top1:.1f}%", f"{low:.1f}–{high:.1f}"]
        if has_multiple_seeds:
            top1_by_seed = entry.score.top1_by_seed
            cells.append(f"{min(top1_by_seed):.1f}–{max(top1_by_seed):.1f} ({len(top1_by_seed)})")
        cells += _format_cost_cells(entry.card.params, entry.card.macs, entry.latency)
        rows.append((get_style(entry.card), cells))
    return render_series_table([*header, *_COST_TITLES], rows)


def render_cost_table(styles: Sequence[SeriesStyle], costs: Sequence[tuple[int, int, Timing]]) -> str:
    """Each of `costs` is a model's parameter count, multiply-add count and latency."""
    rows = (_format_cost_cells(*cost) for cost in costs)
    return render_series_table(["Network", *_COST_TITLES], zip(styles, rows, strict=True))


def _format_cost_cells(parameter_count: int, mac_count: int, latency: Timing) -> list[str]:
    return [f"{parameter_count / 1e6:.2f}M", f"{mac_count / 1e6:,.1f}M", f"{latency.median:.1f} ms"]


def render_paper_table(comparisons: Sequence[PaperComparison]) -> str:
    rows = []
    for comparison in comparisons:
        measured_result = f"{comparison.accuracy_difference:+.1f} over {comparison.baseline.card.title}"
        cells = [measured_result, comparison.claim.result, comparison.claim.setting]
        rows.append((get_model_style(comparison.entry.card), cells))
    return render_series_table(["Variant", "Ours", "The paper's", "The paper's setting"], rows)
