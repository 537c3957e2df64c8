"""The mean coefficients that `UseCoefficients` freezes a layer to."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from dynalens.backend.analysis.interventions.effects import mean_coefficients
from dynalens.backend.analysis.interventions.operations import Intervention, UseCoefficients
from dynalens.backend.analysis.tracing.recorder import trace
from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.backend.array_types import FloatArray
from dynalens.backend.data.decoding import ImageLike


def compute_mean_coefficients(model: nn.Module, images: Sequence[ImageLike]) -> dict[str, FloatArray]:
    """Like `mean_coefficients`, but holds only one image's trace in memory at a time."""
    by_image = [mean_coefficients([trace(model, image)]) for image in images]
    return {name: np.mean([coefficients[name] for coefficients in by_image], axis=0) for name in by_image[0]}


def matches_trace_coefficients(intervention: Intervention, image_trace: Trace) -> bool:
    """Whether `intervention` replaces the coefficients of `image_trace` with the same values."""
    return isinstance(intervention, UseCoefficients) and all(
        np.allclose(intervention.by_layer[name], coefficients, atol=1e-5)
        for name, coefficients in mean_coefficients([image_trace]).items()
    )
