"""The metrics of an epoch: its scores, and how input-dependent the model's layers are."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.instrumentation.adapters.registry import get_layer_functions
from dynalens.backend.instrumentation.interceptor import InterceptedCall, intercept_calls
from dynalens.backend.layers.dyrelu import dynamic_relu
from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.models.model_card import EpochSummary
from dynalens.backend.schema import FrozenSchema

VARIATION_IMAGE_COUNT = 20
EXPLOSION_RATIO = 50  # ordinary images reach about 15 in the bundled models
CURVE_IMAGE_COUNT = 3
CURVE_CHANNEL_COUNT = 8

type LineCoefficients = list[list[list[float]]]  # (images, channels, pieces)


class LayerCurves(FrozenSchema):
    """A DY-ReLU layer's lines for `CURVE_IMAGE_COUNT` validation images, in its first channels."""

    layer: str
    ceiling: float | None
    slopes: LineCoefficients
    intercepts: LineCoefficients

    def compute_outputs(self, x: NDArray[np.floating]) -> NDArray[np.floating]:
        """The curves at the points `x`: (images, channels, points)."""
        slopes, intercepts = torch.tensor(self.slopes), torch.tensor(self.intercepts)
        return dynamic_relu(torch.tensor(x)[None, None], slopes, intercepts, self.ceiling).numpy()


class EpochMetrics(EpochSummary):
    variation: float | None = None  # see `compute_variation`
    # The mean absolute difference between DY-ReLU's slopes and ReLU's.
    relu_deviation: Annotated[float | None, Field(alias="bend")] = None
    curves: tuple[LayerCurves, ...] = ()  # of the first, the middle and the last DY-ReLU layer
    explosion: str = ""  # see `describe_explosion`


@torch.inference_mode()
def compute_dynamic_metrics(model: nn.Module, dataset: ImageDataset) -> dict[str, Any]:
    """The fields that `EpochMetrics` adds to `EpochSummary`, without those that do not apply to `model`."""
    batch = preprocess_batch(model, dataset.subsample(VARIATION_IMAGE_COUNT).gather_images())
    coefficients: list[Tensor] = []
    relu_deviations: list[Tensor] = []
    layer_lines: list[tuple[str, float | None, Tensor, Tensor]] = []
    max_inputs: dict[str, Tensor] = {}

    def record_layer(call: InterceptedCall) -> Any:
        if len(call.input) == len(batch):  # false in windowed attention, whose first axis is windows
            max_inputs[call.path] = call.input.reshape(len(batch), -1).abs().amax(1)
        result = call.run()
        adapter = call.adapter
        if (values := adapter.get_variation_coefficients(result)) is not None:
            coefficients.append(values)
        if (relu_deviation := adapter.compute_relu_deviation(call, result)) is not None:
            relu_deviations.append(relu_deviation)
            line_coefficients = adapter.extract_coefficients(result)
            assert line_coefficients is not None
            ceiling = adapter.get_settings(call).get("ceiling")
            layer_lines.append((call.path, ceiling, *adapter.split_lines(line_coefficients)))
        return result

    # Not `intercept_layers`: third-party SE gates exist in every variant, and must not count as variation.
    intercept_calls(model, batch, record_layer, get_layer_functions())
    metrics: dict[str, Any] = {}
    if coefficients and len(batch) > 1:
        metrics["variation"] = compute_variation(coefficients)
    if explosion := describe_explosion(max_inputs):
        metrics["explosion"] = explosion
    if layer_lines:
        metrics["relu_deviation"] = float(torch.stack(relu_deviations).mean())
        indices = sorted({0, len(layer_lines) // 2, len(layer_lines) - 1})
        metrics["curves"] = tuple(_subsample_curves(*layer_lines[index]) for index in indices)
    return metrics


def compute_variation(coefficients: Sequence[Tensor]) -> float:
    """The median, over pairs of images, of the mean absolute difference between their coefficients.

    `coefficients` has one (images, ...) tensor per layer, and layers count equally. With a mean over pairs,
    one outlier image would make a static model appear dynamic.
    """
    distances = [torch.pdist(layer.flatten(1).cpu(), 1) / layer[0].numel() for layer in coefficients]
    return float(torch.stack(distances).mean(0).nanmedian())


def describe_explosion(max_inputs: Mapping[str, Tensor]) -> str:
    """A warning if an image's activations far exceed the others', else "".

    `max_inputs` maps each layer's path to the largest absolute input of each image.
    """
    if not max_inputs:
        return ""
    values = torch.stack(list(max_inputs.values())).cpu().nan_to_num(torch.inf, torch.inf)
    is_exploding = values > EXPLOSION_RATIO * values.median(1, keepdim=True).values.clamp(min=1)
    if not is_exploding.any():
        return ""
    first_layer = list(max_inputs)[int(is_exploding.any(1).nonzero()[0])]
    return (
        f"Activations explode on {int(is_exploding.any(0).sum())} of {values.shape[1]} sampled validation "
        f"images: from layer {first_layer} on, they exceed {EXPLOSION_RATIO} times the median image's. "
        "Predictions for such images are unreliable; try more epochs or a lower learning rate."
    )


def _subsample_curves(path: str, ceiling: float | None, slopes: Tensor, intercepts: Tensor) -> LayerCurves:
    def subsample_values(values: Tensor) -> LineCoefficients:
        stride = max(len(values) // CURVE_IMAGE_COUNT, 1)
        subset = values[::stride][:CURVE_IMAGE_COUNT, :CURVE_CHANNEL_COUNT]
        return subset.cpu().double().round(decimals=5).tolist()

    return LayerCurves(
        layer=path, ceiling=ceiling, slopes=subsample_values(slopes), intercepts=subsample_values(intercepts)
    )
