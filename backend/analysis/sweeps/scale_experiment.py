"""SKNet's scale experiment (Li et al., 2019): do larger objects shift attention to the larger kernel?

The paper enlarges each image's center 1.5 and 2 times, and measures D, the mean over a unit's channels of
the 5×5 weight minus the 3×3 weight. It finds that D increases slightly, except in the last stage.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import nn

from dynalens.backend.analysis.sweeps.perturbations import PerturbationInput, apply_zoom
from dynalens.backend.analysis.sweeps.sweep import collect_coefficients
from dynalens.backend.analysis.tracing.recorder import trace
from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.data.decoding import ImageLike, to_srgb_image
from dynalens.backend.data.loading import decode_batches
from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.models.batching import estimate_batch_size
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.progress import ProgressWrapper

SCALES = (1.0, 1.5, 2.0)
MIN_IMAGE_COUNT = 20  # with fewer images, the conclusion is about those images and not about the model


class ConfidenceInterval(NamedTuple):
    mean: FloatArray
    margin: FloatArray  # the half-width of the 95% Student's t interval

    @classmethod
    def from_samples(cls, samples: FloatArray) -> "ConfidenceInterval":
        """The interval of the mean over the first axis. One sample gives a margin of 0."""
        from scipy.special import stdtrit  # deferred, because importing SciPy slows the app's startup

        count = len(samples)
        if count < 2:
            return cls(samples[0], np.zeros_like(samples[0]))
        margin = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / count**0.5
        return cls(samples.mean(axis=0), margin)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScaleExperimentResult:
    """The result of `enlarge`. Intervals are over images; for one image, over channels or early units.

    Attributes:
        names: The names of the Selective Kernel units.
        image_count: The number of images that were decoded.
        early_unit_count: The number of units before the last stage, where the paper finds an increase.
        difference: D, of shape (scales, units).
        change: The paired difference between D and D at scale 1, (scales, units).
        early_change: The mean of `change` over the early units, (scales,).
        skipped: One message per file that could not be decoded.
    """

    names: tuple[str, ...]
    image_count: int
    early_unit_count: int
    difference: ConfidenceInterval
    change: ConfidenceInterval
    early_change: ConfidenceInterval
    skipped: Sequence[str] = ()

    def verdict(self) -> str:
        """Return a paragraph that compares the result with the paper's, at the paper's scale of 1.5."""
        scale_index = SCALES.index(1.5)
        mean = float(self.early_change.mean[scale_index])
        margin = float(self.early_change.margin[scale_index])
        unit_means = self.change.mean[scale_index, : self.early_unit_count]
        unit_margins = self.change.margin[scale_index, : self.early_unit_count]
        if self.image_count >= MIN_IMAGE_COUNT:
            subject = "our network"
        elif self.image_count == 1:
            subject = "this photo"
        else:
            subject = f"this set of {self.image_count} photos"
        if abs(mean) <= margin:
            conclusion = f"The paper's effect cannot be seen in {subject}."
        elif mean > 0:
            conclusion = f"On average {subject} agrees with the paper."
        else:
            conclusion = f"On average {subject} goes against the paper."
        sentences = [
            conclusion,
            f"Enlarged 1.5×, D changes by {mean:+.4f} (95% interval {mean - margin:+.4f} to "
            f"{mean + margin:+.4f}) over the {self.early_unit_count} units before the last stage: "
            f"it rises in {np.count_nonzero(unit_means > unit_margins)} "
            f"and falls in {np.count_nonzero(unit_means < -unit_margins)}.",
        ]
        if self.image_count < MIN_IMAGE_COUNT:
            sentences.append("That is too few photos to judge the network by.")
        if self.skipped:
            sentences.append(f"Unreadable files left out: {len(self.skipped)}.")
        return " ".join(sentences)


def enlarge(
    model: nn.Module,
    photos: Sequence[ImageLike | Callable[[], Image.Image]],
    *,
    progress: ProgressWrapper = iter,
) -> ScaleExperimentResult:
    """Measure how Selective Kernel attention changes when images are enlarged 1.5 and 2 times.

    Args:
        model: A classifier with at least one Selective Kernel unit.
        photos: Images, image files, or functions that return an image. Unreadable files are skipped.
        progress: Wraps the loop, as `tqdm` does.

    Returns:
        The attention difference D and its change with scale, with 95% confidence intervals.

    Raises:
        DynalensError: `model` has no Selective Kernel unit, or `photos` has no readable image.
    """
    preprocessing = get_model_metadata(model).preprocessing
    units = trace(model, Image.new("RGB", (1, 1))).filter_layers(SelectiveKernelRecord)
    if not units:
        raise DynalensError("enlarge requires a model with a Selective Kernel unit, but this one has none.")
    if not photos:
        raise DynalensError("enlarge requires at least one image, but photos is empty.")

    def load_scaled_images(item: Any) -> UInt8Array:
        source = PerturbationInput(item() if callable(item) else to_srgb_image(item), preprocessing)
        return np.stack([np.asarray(apply_zoom(source, scale)) for scale in SCALES])

    batch_differences = []
    skipped: list[str] = []
    images_per_batch = max(1, estimate_batch_size(model) // len(SCALES))
    for images, _ in decode_batches(photos, load_scaled_images, images_per_batch, skipped, progress):
        _, layers = collect_coefficients(model, images.flatten(0, 1).numpy())
        attentions = [layer.coefficients for layer in layers if layer.coefficient_type == "attention"]
        channel_differences = [  # one (images, scales, channels) array per unit
            (attention[..., -1] - attention[..., 0]).reshape(len(images), len(SCALES), -1)
            for attention in attentions
        ]
        unit_means = [values.mean(axis=2, dtype=float) for values in channel_differences]
        batch_differences.append(np.stack(unit_means, axis=2))
    differences = np.concatenate(batch_differences)  # (images, scales, units)

    map_sizes = [unit.output_maps.shape[-1] for unit in units]
    early_unit_count = map_sizes.index(map_sizes[-1]) or len(units)  # all units if there is one stage
    early_changes = (differences - differences[:, :1])[..., :early_unit_count]
    if len(differences) > 1:
        samples_by_unit = list(differences.transpose(2, 0, 1))
        early_samples = early_changes.mean(axis=2)
    else:
        samples_by_unit = [values[0].T for values in channel_differences]
        early_samples = early_changes[0].T
    return ScaleExperimentResult(
        names=tuple(unit.name for unit in units),
        image_count=len(differences),
        skipped=tuple(skipped),
        early_unit_count=early_unit_count,
        difference=_compute_unit_intervals(samples_by_unit),
        change=_compute_unit_intervals([samples - samples[:, :1] for samples in samples_by_unit]),
        early_change=ConfidenceInterval.from_samples(early_samples),
    )


def _compute_unit_intervals(samples_by_unit: Sequence[FloatArray]) -> ConfidenceInterval:
    """From one (samples, scales) array per unit to an interval of (scales, units)."""
    intervals = [ConfidenceInterval.from_samples(samples) for samples in samples_by_unit]
    return ConfidenceInterval(*np.stack(intervals, axis=2))
