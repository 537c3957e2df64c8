"""The label, color, symbol and line width of each activation in the atlas."""

from dynalens.backend.labs.atlas.activation_spec import FORMULA_NAME, ActivationSpec
from dynalens.backend.layers.activations import ACTIVATIONS
from dynalens.components.theme import ACCENT_COLOR, SeriesStyle, get_variant_style


def get_activation_style(spec: ActivationSpec) -> SeriesStyle:
    if spec.name == FORMULA_NAME:
        return SeriesStyle("Your formula", ACCENT_COLOR, "square-open")
    # ReLU6 has the same color as ReLU, so `imagenet` gives it a different symbol.
    return get_variant_style(ACTIVATIONS[spec.name].label, spec.name, imagenet=spec.name == "relu6")


def get_line_width(spec: ActivationSpec) -> float:
    return 3.5 if spec.name == FORMULA_NAME else 2
