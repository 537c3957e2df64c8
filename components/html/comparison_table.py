"""The results table of a comparison of variants, as text cells and as HTML."""

from dynalens.backend.models.profiling import Timing
from dynalens.backend.training.comparison.results import Comparison, VariantResult
from dynalens.components.charts.training import get_result_style
from dynalens.components.html.tables import render_series_table
from dynalens.components.text.comparison import format_interval, format_signed

_EMPTY_CELL = "–"


def format_comparison_cells(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """Return the column titles, and one row per scored variant. Columns with no value are omitted."""
    rows = [_format_result_row(result) for result in comparison.scored_results]
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    return titles, [[row[title] or _EMPTY_CELL for title in titles] for row in rows]


def _format_result_row(result: VariantResult) -> dict[str, str | None]:
    top1_by_seed = result.top1_by_seed
    difference = result.accuracy_difference
    return {
        "Top-1": f"{result.top1:.1f}%",
        "Seeds": f"{min(top1_by_seed):.1f}–{max(top1_by_seed):.1f}" if len(top1_by_seed) > 1 else None,
        "Gain": format_signed(difference.mean) if difference else None,
        "95% interval": format_interval(difference) if difference else None,
        "Parameters": f"{result.params / 1e6:.2f}M",
        "Multiply-adds": f"{result.macs / 1e6:,.1f}M",
        "PyTorch": _format_latency(result.latency),
        "ONNX, 1 thread": _format_latency(result.onnx_latency),
        "ONNX file": f"{result.onnx_bytes / 1e6:.1f} MB" if result.onnx_bytes else None,
        "Variation": None if result.variation is None else f"{result.variation:.3f}",
    }


def _format_latency(latency: Timing | None) -> str | None:
    return f"{latency.median:.1f} ms" if latency else None


def render_comparison_table(comparison: Comparison) -> str:
    titles, rows = format_comparison_cells(comparison)
    styles = map(get_result_style, comparison.scored_results)
    return render_series_table(["Variant", *titles], zip(styles, rows, strict=True))
