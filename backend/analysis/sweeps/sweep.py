"""Runs one image through a model at several strengths of a perturbation, as one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dynalens.backend.analysis.curves import find_breakpoints, make_input_grid
from dynalens.backend.analysis.interventions.effects import compute_probabilities
from dynalens.backend.analysis.sweeps.perturbations import PERTURBATIONS, Perturbation, PerturbationInput
from dynalens.backend.array_types import FloatArray, IndexArray, UInt8Array
from dynalens.backend.data.decoding import ImageLike, to_srgb_image
from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.adapters.registry import get_adapter_by_kind
from dynalens.backend.instrumentation.interceptor import InterceptedCall
from dynalens.backend.instrumentation.transfer_buffer import HostTransferBuffer
from dynalens.backend.layers.dyrelu import dynamic_relu
from dynalens.backend.models.batching import preprocess_batch, run_batched
from dynalens.backend.models.logits import compute_logits
from dynalens.backend.models.metadata import get_model_metadata

DEFAULT_STEPS = 16
MAX_STEPS = 64


class LayerCoefficients(NamedTuple):
    name: str
    kind: str
    coefficients: FloatArray  # (steps, channels or 1, coefficients)
    ceiling: float | None

    @property
    def coefficient_type(self) -> str | None:
        """See `LayerAdapter.coefficient_type`."""
        return get_adapter_by_kind(self.kind).coefficient_type

    @property
    def channel_ranges(self) -> FloatArray:
        """For each channel, the largest range of one of its coefficients over the steps."""
        return np.ptp(self.coefficients, axis=0).max(axis=1)

    @property
    def ranking(self) -> IndexArray:
        """Channel indices, in descending order of `channel_ranges`."""
        return np.argsort(-self.channel_ranges, kind="stable")

    def compute_curves(
        self, channel: int, value_range: tuple[float, float]
    ) -> list[tuple[FloatArray, FloatArray]]:
        """The inputs and outputs of the curve of `channel` at each step. The inputs include breakpoints."""
        row = channel if self.coefficients.shape[1] > 1 else 0  # all channels may share one row
        lines = get_adapter_by_kind(self.kind).split_lines(torch.tensor(self.coefficients[:, row]))
        curves = []
        for slopes, intercepts in zip(*lines, strict=True):
            x = make_input_grid(value_range, [find_breakpoints(slopes.numpy(), intercepts.numpy())])
            y = dynamic_relu(
                torch.tensor(x)[None, None], slopes[None, None], intercepts[None, None], self.ceiling
            )
            curves.append((x, y[0, 0].numpy()))
        return curves


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The result of `sweep`.

    Attributes:
        perturbation: The entry of `PERTURBATIONS` that was applied.
        values: Its strength at each step, (steps,).
        pictures: The perturbed uint8 input images, (steps, height, width, 3).
        logits: (steps, classes).
        labels: The names of all classes.
        layers: The dynamic layers, whose `coefficients` are (steps, channels, coefficients).
    """

    perturbation: Perturbation
    values: FloatArray
    pictures: UInt8Array
    logits: FloatArray
    labels: tuple[str, ...]
    layers: tuple[LayerCoefficients, ...]

    @property
    def probabilities(self) -> FloatArray:
        return compute_probabilities(self.logits)

    @property
    def neutral_step(self) -> int:
        """The index of the step that is closest to the unperturbed image."""
        return int(np.abs(self.values - self.perturbation.neutral_value).argmin())

    @property
    def attention_layers(self) -> list[LayerCoefficients]:
        """The layers whose coefficients are branch weights."""
        return [layer for layer in self.layers if layer.coefficient_type == "attention"]

    @property
    def curve_layers(self) -> list[LayerCoefficients]:
        """The layers whose coefficients define an activation curve."""
        return [layer for layer in self.layers if layer.coefficient_type == "lines"]

    def __repr__(self) -> str:
        return f"Sweep({self.perturbation.label!r}, {len(self.values)} steps)"


def find_top_classes(sweeps: Sequence[Sweep], count: int) -> list[int]:
    """The unperturbed image's top class, then the others by their maximum probability in `sweeps`."""
    max_probabilities = np.concatenate([result.probabilities for result in sweeps]).max(axis=0)
    neutral_class = int(sweeps[0].logits[sweeps[0].neutral_step].argmax())
    ranking = np.argsort(-max_probabilities, kind="stable").tolist()
    return list(dict.fromkeys([neutral_class, *ranking]))[:count]


def sweep(
    model: nn.Module,
    image: ImageLike,
    axis: str,
    values: Sequence[float] | None = None,
    *,
    other: ImageLike | None = None,
) -> Sweep:
    """Perturb `image` at several strengths, and record the logits and the dynamic layers' coefficients.

    Args:
        model: A classifier.
        image: A Pillow image or an image file.
        axis: "zoom", "brightness", "contrast", "blur", "noise", "rotation", "hue" or "blend".
        values: 1 to 64 non-negative strengths. By default, 16 evenly spaced ones.
        other: The image that "blend" interpolates toward.

    Returns:
        The images, logits and coefficients, with one row per value.

    Raises:
        DynalensError: `axis` or `values` is invalid, "blend" has no `other`, an image cannot be decoded,
            or `model` is not a classifier.
    """
    if axis not in PERTURBATIONS:
        raise DynalensError(f"axis must be one of {', '.join(PERTURBATIONS)}, got {axis!r}.")
    perturbation = PERTURBATIONS[axis]
    metadata = get_model_metadata(model)
    if values is None:
        strengths = np.linspace(perturbation.min_value, perturbation.max_value, DEFAULT_STEPS).round(6)
    else:
        strengths = np.array(values, float)
    if not 1 <= len(strengths) <= MAX_STEPS or not (np.isfinite(strengths) & (strengths >= 0)).all():
        raise DynalensError(
            f"values must contain 1 to {MAX_STEPS} finite, non-negative numbers, got {values!r}."
        )
    source = PerturbationInput(
        to_srgb_image(image), metadata.preprocessing, None if other is None else to_srgb_image(other)
    )
    images = np.stack([np.asarray(perturbation.apply(source, strength)) for strength in strengths.tolist()])
    logits, layers = collect_coefficients(model, images)
    return Sweep(perturbation, strengths, images, logits, metadata.get_labels(logits.shape[1]), layers)


def collect_coefficients(
    model: nn.Module, images: UInt8Array
) -> tuple[FloatArray, tuple[LayerCoefficients, ...]]:
    """The logits and the dynamic layers' coefficients for any number of images. No feature map is stored."""

    def collect_batches(batch_size: int) -> list[tuple[FloatArray, tuple[LayerCoefficients, ...]]]:
        return [_collect_batch(model, batch) for batch in torch.from_numpy(images).split(batch_size)]

    logits, layers_by_batch = zip(*run_batched(model, collect_batches), strict=True)
    return np.concatenate(logits), tuple(
        chunks[0]._replace(coefficients=np.concatenate([chunk.coefficients for chunk in chunks]))
        for chunks in zip(*layers_by_batch, strict=True)
    )


def _collect_batch(model: nn.Module, images: Tensor) -> tuple[FloatArray, tuple[LayerCoefficients, ...]]:
    buffer = HostTransferBuffer()
    pending_layers = []

    def record_layer(name: str, call: InterceptedCall) -> Any:
        result = call.run()
        if (coefficients := call.adapter.extract_coefficients(result)) is not None:
            ceiling = call.adapter.get_settings(call).get("ceiling")
            pending_layers.append((name, str(call.kind), buffer.add_tensor(coefficients), ceiling))
        return result

    get_logits = buffer.add_tensor(compute_logits(model, preprocess_batch(model, images), record_layer))
    buffer.copy_to_host()
    return get_logits(), tuple(
        LayerCoefficients(name, kind, get_coefficients(), ceiling)
        for name, kind, get_coefficients, ceiling in pending_layers
    )
