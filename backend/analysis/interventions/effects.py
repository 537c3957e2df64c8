"""Measures the effect of an intervention on the prediction and on later layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dynalens.backend.analysis.interventions.operations import Intervention
from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.backend.array_types import FloatArray
from dynalens.backend.instrumentation.interceptor import InterceptedCall, get_output
from dynalens.backend.models.batching import preprocess_batch, run_batched
from dynalens.backend.models.logits import compute_logits
from dynalens.backend.progress import ProgressWrapper


def mean_coefficients(traces: Sequence[Trace]) -> dict[str, FloatArray]:
    """Average each dynamic layer's coefficients over images.

    Args:
        traces: One or more traces of the same model.

    Returns:
        An array of (channels, coefficients) by layer name, as `UseCoefficients` takes it.

    Raises:
        ValueError: The traces differ in their number of layers.
    """
    return {
        records[0].name: np.mean([record.coefficients for record in records], axis=0)
        for records in zip(*(trace.layers for trace in traces), strict=True)
        if records[0].coefficients is not None
    }


def compute_probabilities(logits: FloatArray) -> FloatArray:
    return torch.tensor(logits, dtype=torch.float64).softmax(-1).numpy()


def compute_total_variation(logits_before: FloatArray, logits_after: FloatArray) -> FloatArray:
    """The total variation distance between the two softmax distributions, over the last axis."""
    return np.abs(compute_probabilities(logits_after) - compute_probabilities(logits_before)).sum(axis=-1) / 2


class ProbabilityChange(NamedTuple):
    label: str
    before: float
    after: float


@dataclass(frozen=True, eq=False)
class Effect:
    """Compares two traces of one image and one model.

    Args:
        before: The trace without the intervention.
        after: The trace with it.
    """

    before: Trace
    after: Trace

    @property
    def moved(self) -> float:
        """The total variation distance between the class probabilities, from 0 to 1."""
        return float(compute_total_variation(self.before.logits, self.after.logits))

    def shifts(self, top: int = 4) -> list[ProbabilityChange]:
        """Compare the probabilities of the most probable classes.

        Args:
            top: How many classes to take from each trace's `predictions`.

        Returns:
            The top classes of `before`, then those that are among the top classes only in `after`.
        """
        predictions = self.before.predictions[:top] + self.after.predictions[:top]
        labels = {prediction.index: prediction.label for prediction in predictions}
        before, after = compute_probabilities(self.before.logits), compute_probabilities(self.after.logits)
        return [
            ProbabilityChange(label, float(before[index]), float(after[index]))
            for index, label in labels.items()
        ]

    def find_most_changed_channel(self, layer_index: int) -> int:
        difference = self.after.layers[layer_index].output_maps - self.before.layers[layer_index].output_maps
        return int(np.square(difference).sum(axis=(1, 2)).argmax())

    @cached_property
    def layer_changes(self) -> list[float]:
        """For each layer, the L2 norm of the change in its output, relative to that of the original."""
        return [
            _compute_norm(after.output_maps - before.output_maps) / (_compute_norm(before.output_maps) or 1)
            for before, after in zip(self.before.layers, self.after.layers, strict=True)
        ]


def _compute_norm(maps: FloatArray) -> float:
    return float(np.sqrt(np.square(maps).sum()))


class LayerImportance(NamedTuple):
    name: str
    number: int  # the 1-based index in `Trace.layers`
    moved: float  # `Effect.moved`, averaged over the images
    changed: int  # the number of images whose top class changed


def rank_layers(
    model: nn.Module, traces: Sequence[Trace], intervention: Intervention, *, progress: ProgressWrapper = iter
) -> list[LayerImportance]:
    """Apply `intervention` to one layer at a time, and rank the layers by its effect.

    Args:
        model: The classifier that produced `traces`.
        traces: Supply the images. Effects are averaged over them.
        intervention: Applied to every layer whose kind it supports. Its `layer` and `channel` are ignored.
        progress: Wraps the loop over groups of layers, as `tqdm` does.

    Returns:
        One entry per supported layer, in descending order of `moved`.

    Raises:
        DynalensError: `model` is not a classifier, `intervention` has invalid values for a layer, or the
            device runs out of memory.
    """
    images = torch.from_numpy(np.stack([trace.picture for trace in traces]))
    targets = [
        (number, layer.name)
        for number, layer in enumerate(traces[0].layers, 1)
        if intervention.supports_kind(layer.kind)
    ]

    def measure_importances(batch_size: int) -> list[LayerImportance]:
        # Only timm models are known to keep the batch on the first axis of every layer.
        group_size = max(1, batch_size // len(traces)) if hasattr(model, "pretrained_cfg") else 1
        [baseline] = _compute_intervened_logits(model, images, intervention, [None])
        importances = []
        for group in progress(list(batched(targets, group_size))):
            group_logits = _compute_intervened_logits(
                model, images, intervention, [name for _, name in group]
            )
            for (number, name), logits in zip(group, group_logits, strict=True):
                total_variation = float(compute_total_variation(baseline, logits).mean())
                changed_count = int(np.count_nonzero(logits.argmax(axis=1) != baseline.argmax(axis=1)))
                importances.append(LayerImportance(name, number, total_variation, changed_count))
        return importances

    return sorted(run_batched(model, measure_importances), key=lambda importance: -importance.moved)


def _compute_intervened_logits(
    model: nn.Module, images: Tensor, intervention: Intervention, layer_names: Sequence[str | None]
) -> FloatArray:
    """(layer_names, images, classes), from one batch that has a copy of `images` per name.

    Each copy gets `intervention` at its layer only. For None, it gets no intervention.
    """
    copy_count = len(layer_names)

    def run_layer(name: str, call: InterceptedCall) -> Any:
        result = call.run()
        if name in layer_names:
            index = layer_names.index(name)
            output = get_output(result)
            merged = output.clone()  # the intervention may be in-place
            modified = get_output(replace(intervention, layer=name, channel=None).apply(name, call, result))
            merged.chunk(copy_count)[index].copy_(modified.chunk(copy_count)[index])
            output.copy_(merged)
        return result

    logits = compute_logits(model, preprocess_batch(model, images.repeat(copy_count, 1, 1, 1)), run_layer)
    return logits.unflatten(0, (copy_count, -1)).float().cpu().numpy()
