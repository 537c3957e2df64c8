"""Cards that show a model's input image beside its top-5 predictions."""

from collections.abc import Sequence
from html import escape

from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.components.html.elements import encode_image_uri, render_badge
from dynalens.components.theme import SeriesStyle, with_opacity


def render_prediction_cards(styles: Sequence[SeriesStyle], traces: Sequence[Trace]) -> str:
    cards = "".join(map(_render_card, styles, traces, strict=True))
    return f'<div class="dl-cards">{cards}</div>'


def _render_card(style: SeriesStyle, trace: Trace) -> str:
    bar_color = with_opacity(style.color, 0.3)
    items = "".join(
        f'<li style="background: linear-gradient(90deg, {bar_color} {prediction.probability:.1%}, '
        f'transparent 0)"><span>{escape(prediction.label)}</span>'
        f"<span>{prediction.probability:.0%}</span></li>"
        for prediction in trace.predictions
    )
    return (
        f'<div class="dl-card"><img src="{encode_image_uri(trace.picture)}" '
        f'style="border-color: {style.color}" alt="{escape(style.label)}: the picture as the network saw it">'
        f"<div><b>{render_badge(style)}</b><ol>{items or '<li>No class scores</li>'}</ol></div></div>"
    )
