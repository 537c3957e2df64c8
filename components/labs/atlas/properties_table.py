"""The table of each activation's measured properties."""

import math
from collections.abc import Sequence

from dynalens.backend.labs.atlas.properties import ActivationProperties, PropertyReport
from dynalens.components.html.tables import render_series_table
from dynalens.components.labs.atlas.styles import get_activation_style

_PROPERTY_TITLES = (
    "Non-linear",
    "Saturates",
    "Bounded below",
    "Monotonic",
    "Smooth",
    "Negative outputs",
    "Output mean",
)
_SATURATION_LABELS = {
    (True, True): "✓ Both sides",
    (True, False): "✓ Left",
    (False, True): "✓ Right",
    (False, False): "No",
}
_SMOOTHNESS_LABELS = {None: "✓ Yes", 0: "No: f jumps", 1: "No: f′ jumps", 2: "Nearly: f″ jumps"}


def render_properties_table(reports: Sequence[PropertyReport]) -> str:
    """`reports` must include ReLU, which is the baseline for cost."""
    relu_nanoseconds = next(
        report.nanoseconds_per_element for report in reports if report.spec.name == "relu"
    )
    rows = (
        (
            get_activation_style(spec),
            [
                *_format_properties(properties),
                f"{nanoseconds / relu_nanoseconds:.1f}× ({nanoseconds:.1f} ns)",
            ],
        )
        for spec, properties, nanoseconds in reports
    )
    return render_series_table(["Function", *_PROPERTY_TITLES, "Cost against ReLU"], rows)


def _format_properties(properties: ActivationProperties | None) -> list[str]:
    if properties is None:
        return ["Undefined"] * len(_PROPERTY_TITLES)
    return [
        _format_boolean(properties.is_nonlinear),
        _SATURATION_LABELS[properties.saturation],
        f"✓ At {_format_number(properties.lower_bound)}" if math.isfinite(properties.lower_bound) else "No",
        _format_boolean(properties.is_monotonic),
        _SMOOTHNESS_LABELS[properties.discontinuity_order] if properties.is_finite else "No: has gaps",
        _format_boolean(properties.has_negative_outputs),
        _format_output_mean(properties),
    ]


def _format_output_mean(properties: ActivationProperties) -> str:
    if math.isnan(properties.output_mean):
        return "Unbounded"
    text = _format_number(properties.output_mean)
    return text if properties.is_finite else f"{text} where finite"


def _format_boolean(value: bool) -> str:
    return "✓ Yes" if value else "No"


def _format_number(value: float) -> str:
    return (f"{value:z.3f}" if abs(value) < 1000 else f"{value:.2g}").replace("-", "−")
