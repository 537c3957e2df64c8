"""The input-dependent values of a dynamic layer, as one tensor of (images, channels, coefficients).

Each adapter's module states what its coefficients are.
"""

from typing import Any, NamedTuple

from torch import Tensor

from dynalens.backend.instrumentation.adapters.registry import find_adapter_by_output_type
from dynalens.backend.layers.dyrelu import INTERCEPT_RANGE, SLOPE_RANGE

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class CoefficientSpec(NamedTuple):
    label: str
    low: float  # the range that the layer's formula allows
    high: float


def describe_dyrelu_coefficients(pieces: int) -> list[CoefficientSpec]:
    slopes, intercepts = [], []
    for index in range(pieces):
        superscript = str(index + 1).translate(_SUPERSCRIPTS)
        relu_slope = 1 if index == 0 else 0
        slopes.append(
            CoefficientSpec(f"Slope a{superscript}", relu_slope - SLOPE_RANGE, relu_slope + SLOPE_RANGE)
        )
        intercepts.append(CoefficientSpec(f"Intercept b{superscript}", -INTERCEPT_RANGE, INTERCEPT_RANGE))
    return slopes + intercepts


def extract_coefficients(result: Any) -> Tensor | None:
    """The coefficients in a layer's return value, or None for a static layer."""
    adapter = find_adapter_by_output_type(type(result))
    return None if adapter is None else adapter.extract_coefficients(result)
