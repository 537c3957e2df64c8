"""Sentences about an attribution and its target."""

from dynalens.backend.analysis.attribution import MAX_COMPLETENESS_ERROR, MAX_STEPS, Completeness
from dynalens.backend.instrumentation.layer_records import LayerRecord
from dynalens.components.text.layers import describe_layer


def describe_coefficient(layer: LayerRecord, column: int, channel: int | None) -> str:
    """If `channel` is None, describe the mean over all channels."""
    assert layer.coefficients is not None
    values = layer.coefficients[:, column]
    if channel is None:
        scope = "Averaged over them"
        value = values.mean()
    else:
        scope = f"In channel {channel}"
        value = values[channel]
    label = layer.coefficient_specs[column].label
    return f"{describe_layer(layer)} {scope}, this photo sets “{label}” to {value:z.3f}."


def describe_completeness(completeness: Completeness) -> str:
    text = (
        f"Completeness error {completeness.error:.1%} at {completeness.steps} steps: the map adds up to "
        f"{completeness.total:.3g}; the real change is {completeness.change:.3g}."
    )
    if completeness.error > MAX_COMPLETENESS_ERROR and completeness.steps < MAX_STEPS:
        text += " More steps may lower it."
    return text
