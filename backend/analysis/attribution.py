"""Attributes a class logit or a dynamic layer's coefficient to input pixels, using Captum."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageFilter
from torch import Tensor, nn

from dynalens.backend.analysis.sweeps.sweep import collect_coefficients
from dynalens.backend.analysis.tracing.token_grid import is_spatial, reshape_tokens_to_grid
from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.coefficients import extract_coefficients
from dynalens.backend.instrumentation.interceptor import InterceptedCall, get_output
from dynalens.backend.instrumentation.layer_matching import intercept_layers
from dynalens.backend.models.batching import preprocess_batch, run_batched
from dynalens.backend.models.logits import compute_logits
from dynalens.backend.progress import ProgressWrapper

METHODS = {"grad_cam": "Grad-CAM", "integrated_gradients": "Integrated Gradients", "occlusion": "Occlusion"}
MAX_STEPS = 256
AUTO_STEP_COUNTS = (32, 64, 128, MAX_STEPS)
MAX_COMPLETENESS_ERROR = 0.05
BLUR_SIGMA_FRACTION = 1 / 16  # σ of the baseline's Gaussian blur, as a fraction of the image height
OCCLUSION_WINDOWS_PER_AXIS = 5  # without overlap; the stride is half a window


@dataclass(frozen=True)
class ClassScore:
    """An attribution target: the logit of one class.

    Args:
        index: The class index.
    """

    index: int


@dataclass(frozen=True)
class LayerCoefficient:
    """An attribution target: one coefficient of a dynamic layer.

    Args:
        layer: The layer's name in the trace.
        column: The column of the layer's `coefficients`.
        channel: The row of the layer's `coefficients`, or None for the mean over all channels.
    """

    layer: str
    column: int = 0
    channel: int | None = None


type Target = ClassScore | LayerCoefficient


class Completeness(NamedTuple):
    """The completeness axiom of Integrated Gradients: `total` should equal `change`."""

    total: float  # the sum of all attributions
    change: float  # the target's value for the image, minus its value for the blurred baseline
    steps: int

    @property
    def error(self) -> float:
        """The error of `total`, relative to `change`."""
        return abs(self.total - self.change) / max(abs(self.change), 1e-6)


@dataclass(frozen=True, eq=False, repr=False)
class Attribution:
    """The result of `attribute`."""

    method: str
    input_image: UInt8Array
    values: FloatArray  # (height, width); positive where pixels increase the target
    completeness: Completeness | None = None  # only for Integrated Gradients


def attribute(
    model: nn.Module,
    trace: Trace,
    method: str,
    target: Target | None = None,
    *,
    steps: int | None = None,
    progress: ProgressWrapper = iter,
) -> Attribution:
    """Attribute `target` to the pixels of a traced image.

    Args:
        model: The model that produced `trace`.
        trace: Supplies the input image.
        method: "grad_cam", "integrated_gradients" or "occlusion".
        target: A `ClassScore` or a `LayerCoefficient`. Defaults to the logit of the top class.
        steps: The number of Integrated Gradients steps, from 2 to 256. By default it doubles from 32
            until the completeness error is at most 5%, or it reaches 256.
        progress: Wraps the loop over batches, as `tqdm` does.

    Returns:
        An `Attribution` with `values` of shape (height, width) and, for Integrated Gradients, `completeness`.

    Raises:
        DynalensError: If `method`, `steps` or `target` is invalid, if a class target is requested of a model
            that returns no logits, or if Grad-CAM does not support the layer's feature maps.
    """
    if method not in METHODS:
        raise DynalensError(f"method must be one of {', '.join(METHODS)}, got {method!r}.")
    if steps is not None and not 2 <= steps <= MAX_STEPS:
        raise DynalensError(f"steps must be from 2 to {MAX_STEPS}, got {steps!r}.")
    target = _resolve_target(target, trace)
    batch = _preprocess_image(model, trace.picture)
    completeness = None
    if method == "grad_cam":
        values = _compute_grad_cam(model, batch, target, trace)
    elif method == "occlusion":
        values = _compute_occlusion(model, batch, target, progress)
    else:
        # FRN is scale-invariant, so a path from a black baseline would be discontinuous at its first step.
        baseline = _preprocess_image(model, blur_image(trace.picture))
        step_counts = (steps,) if steps else AUTO_STEP_COUNTS
        for step_count in step_counts:
            values, completeness = _compute_integrated_gradients(
                model, batch, baseline, target, step_count, progress
            )
            if completeness.error <= MAX_COMPLETENESS_ERROR:
                break
    return Attribution(method, trace.picture, values.detach().float().cpu().numpy(), completeness)


def measure_blur_sensitivity(model: nn.Module, trace: Trace) -> dict[str, FloatArray]:
    """Return, by layer name, each coefficient's absolute difference between the image and its baseline."""
    _, layers = collect_coefficients(model, np.stack([trace.picture, blur_image(trace.picture)]))
    return {layer.name: np.ptp(layer.coefficients, axis=0) for layer in layers}


def blur_image(image: UInt8Array) -> UInt8Array:
    """Return the Integrated Gradients baseline for `image`."""
    blur_filter = ImageFilter.GaussianBlur(BLUR_SIGMA_FRACTION * len(image))
    return np.asarray(Image.fromarray(image).filter(blur_filter))


def _preprocess_image(model: nn.Module, image: UInt8Array) -> Tensor:
    return preprocess_batch(model, torch.tensor(image[None]))


def _resolve_target(target: Target | None, trace: Trace) -> Target:
    """Validate `target` against `trace`. None resolves to the top class."""
    if isinstance(target, LayerCoefficient):
        _validate_coefficient_target(target, trace)
        return target
    if not trace.predictions:
        raise DynalensError("A class target needs a classifier, but the model returns no row of logits.")
    if target and target.index not in range(len(trace.logits)):
        raise DynalensError(f"target.index must be from 0 to {len(trace.logits) - 1}, got {target.index!r}.")
    return target or ClassScore(trace.predictions[0].index)


def _validate_coefficient_target(target: LayerCoefficient, trace: Trace) -> None:
    coefficients = next((layer.coefficients for layer in trace.layers if layer.name == target.layer), None)
    if coefficients is None:
        raise DynalensError(f"target.layer must name a dynamic layer of the model, got {target.layer!r}.")
    channel_count, column_count = coefficients.shape
    if target.column not in range(column_count) or target.channel not in (None, *range(channel_count)):
        raise DynalensError(
            f"target.channel={target.channel!r} or target.column={target.column!r} is out of range: "
            f"layer {target.layer!r} has {channel_count} rows of {column_count} coefficients."
        )


class _EarlyExit(Exception):
    """Stops a forward pass at the target layer, since later layers cannot affect its coefficients."""


def _evaluate_target(
    model: nn.Module,
    batch: Tensor,
    target: Target,
    run_layer: Callable[[str, InterceptedCall], Any] = lambda _, call: call.run(),
) -> Tensor:
    """Return the value of `target` for each image in `batch`."""
    if isinstance(target, ClassScore):
        return compute_logits(model, batch, run_layer)[:, target.index]

    def run_until_target(layer_name: str, call: InterceptedCall) -> Any:
        result = run_layer(layer_name, call)
        if layer_name == target.layer:
            raise _EarlyExit(extract_coefficients(result))
        return result

    try:
        intercept_layers(model, batch, run_until_target)
    except _EarlyExit as early_exit:
        values = early_exit.args[0][..., target.column]
        return values.mean(1) if target.channel is None else values[:, target.channel]
    raise DynalensError(f"Layer {target.layer!r} did not run: trace was recorded from a different model.")


def _find_last_spatial_layer(trace: Trace) -> str | None:
    spatial_layers = [layer for layer in trace.layers if is_spatial(layer.output_maps)]
    if not spatial_layers:
        return None
    last_maps = spatial_layers[-1].output_maps
    if len(spatial_layers) > 1 and reshape_tokens_to_grid(last_maps).size < last_maps.size:
        # The head may read only the class token, which does not depend on the last block's patch tokens.
        return spatial_layers[-2].name
    return spatial_layers[-1].name


def _compute_grad_cam(model: nn.Module, batch: Tensor, target: Target, trace: Trace) -> Tensor:
    """A class is attributed at the last spatial output, with a ReLU; a coefficient, at its layer's input."""
    from captum.attr import LayerGradCam

    is_class_target = isinstance(target, ClassScore)
    cam_layer_name = _find_last_spatial_layer(trace) if isinstance(target, ClassScore) else target.layer
    if not (cam_layer_name and is_spatial(trace[cam_layer_name].input_maps)):
        raise DynalensError(
            f"Grad-CAM needs spatial feature maps, and there are none for {target}; try another method."
        )
    probe = nn.Identity()  # Captum hooks this private module, never the model that other threads share

    def run_with_probe(layer_name: str, call: InterceptedCall) -> Any:
        if layer_name != cam_layer_name:
            return call.run()
        if not is_class_target:
            if call.channels_last:
                raise DynalensError(
                    f"Grad-CAM cannot read the channels-last layout of {layer_name!r}; try another method."
                )
            # Only identifies the tensor to Captum: a third-party layer has already consumed it.
            probe(call.input)
            return call.run()
        result = call.run()
        maps = probe(call.to_channels_first(get_output(result)))
        if call.channels_last:
            maps = maps.movedim(1, -1)
        return maps if isinstance(result, Tensor) else result._replace(output=maps)

    grad_cam = LayerGradCam(lambda x: _evaluate_target(model, x, target, run_with_probe), probe)
    coarse_map = grad_cam.attribute(
        batch.requires_grad_(), relu_attributions=is_class_target, grad_kwargs={"materialize_grads": True}
    )
    if len(coarse_map) > 1:
        raise DynalensError(
            f"Grad-CAM cannot map the {len(coarse_map)} windows of {cam_layer_name!r} onto the image; "
            "try another method."
        )
    if coarse_map.dim() == 3:
        coarse_map = reshape_tokens_to_grid(coarse_map[:, :, None])
    return F.interpolate(coarse_map, batch.shape[2:], mode="bilinear")[0, 0]


def _make_forward_with_progress(
    model: nn.Module, target: Target, call_count: int, progress: ProgressWrapper
) -> Callable[[Tensor], Tensor]:
    """Captum owns the loop, so each forward call advances `progress`, which may raise to cancel it."""
    progress_iterator = iter(progress(range(call_count)))

    def forward(batch: Tensor) -> Tensor:
        next(progress_iterator, None)
        return _evaluate_target(model, batch, target)

    return forward


def _compute_integrated_gradients(
    model: nn.Module, batch: Tensor, baseline: Tensor, target: Target, steps: int, progress: ProgressWrapper
) -> tuple[Tensor, Completeness]:
    from captum.attr import IntegratedGradients

    def integrate_gradients(batch_size: int) -> Tensor:
        call_count = math.ceil(steps / batch_size)
        method = IntegratedGradients(_make_forward_with_progress(model, target, call_count, progress))
        inputs = batch.clone().requires_grad_()
        return method.attribute(inputs, baseline, n_steps=steps, internal_batch_size=min(batch_size, steps))

    values = run_batched(model, integrate_gradients, with_gradients=True)
    image_value, baseline_value = _evaluate_target(model, torch.cat([batch, baseline]), target).tolist()
    return values[0].sum(0), Completeness(values.sum().item(), image_value - baseline_value, steps)


def _compute_occlusion(model: nn.Module, batch: Tensor, target: Target, progress: ProgressWrapper) -> Tensor:
    """Windows are filled with zero, which after normalization is the mean color."""
    from captum.attr import Occlusion

    image_size = batch.shape[2:]
    strides = [max(1, math.ceil(length / (2 * OCCLUSION_WINDOWS_PER_AXIS))) for length in image_size]
    window_size = [min(length, 2 * stride) for length, stride in zip(image_size, strides, strict=True)]
    window_count = (2 * OCCLUSION_WINDOWS_PER_AXIS - 1) ** 2

    def occlude_windows(batch_size: int) -> Tensor:
        call_count = 2 + window_count // batch_size
        method = Occlusion(_make_forward_with_progress(model, target, call_count, progress))
        return method.attribute(batch, (3, *window_size), (3, *strides), perturbations_per_eval=batch_size)

    return run_batched(model, occlude_windows)[0, 0]
