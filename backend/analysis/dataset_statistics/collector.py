"""Streams any number of images through a model, and accumulates `DatasetStatistics`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dynalens.backend.analysis.dataset_statistics.accumulators import (
    RunningHistograms,
    RunningMoments,
    RunningTopK,
)
from dynalens.backend.analysis.dataset_statistics.layer_sampling import (
    LayerBatchStatistics,
    SamplePoints,
    measure_layer,
)
from dynalens.backend.analysis.dataset_statistics.results import (
    QUANTILES,
    VARIANCE_SOURCES,
    DatasetStatistics,
    ImagePrediction,
    LayerStatistics,
)
from dynalens.backend.array_types import FloatArray
from dynalens.backend.data.directory_layout import select_scored_files
from dynalens.backend.data.loading import decode_batches, make_image_loader
from dynalens.backend.data.sources import ImageFile, ImageFiles, list_image_files
from dynalens.backend.device import copy_to_device
from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.interceptor import InterceptedCall
from dynalens.backend.models.batching import preprocess_batch, run_batched
from dynalens.backend.models.logits import compute_logits
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.progress import ProgressWrapper

TARGET_PAIR_COUNT = 1000  # the approximate number of (input, output) pairs that are sampled per layer
TOP_IMAGE_COUNT = 6  # per channel


def analyse(
    model: nn.Module, photos: ImageFiles | str | PathLike[str], *, progress: ProgressWrapper = iter
) -> DatasetStatistics:
    """Compute predictions, activation statistics and coefficient statistics over a dataset.

    Args:
        model: A classifier.
        photos: A directory, or a list of image files. Subdirectories are classes. If the dataset has
            splits, only the validation split is used. Unreadable files are listed in `skipped`.
        progress: Wraps the loop, as `tqdm` does.

    Returns:
        One prediction per image, and statistics per layer.

    Raises:
        DynalensError: `photos` has no readable image, `model` is not a classifier or has no activation,
            or its output is not finite.
    """
    image_files = list_image_files(Path(photos)) if isinstance(photos, str | PathLike) else photos
    metadata = get_model_metadata(model)
    labeled_files, split = select_scored_files(image_files, metadata.classes)
    labeled_files.sort(key=lambda labeled_file: labeled_file.label)

    def collect_statistics(batch_size: int) -> DatasetStatistics:
        collector = StatisticsCollector(model, len(labeled_files))
        skipped: list[str] = []
        decoded_files: list[ImageFile] = []
        load_image = make_image_loader(metadata.preprocessing)
        for images, items in decode_batches(labeled_files, load_image, batch_size, skipped, progress):
            collector.add_batch(images, [(item.file.name, item.label) for item in items])
            decoded_files += [item.file for item in items]
        return replace(
            collector.compute_statistics(), split=split, skipped=tuple(skipped), files=tuple(decoded_files)
        )

    return run_batched(model, collect_statistics)


class _CoefficientSummary(NamedTuple):
    """See the fields of `LayerStatistics` with the same names."""

    mean: FloatArray
    quantiles: FloatArray
    variance: FloatArray


class StatisticsCollector:
    """Accumulates decoded batches. The images of a class must be consecutive.

    `expected_image_count` sets the sampling rate of the (input, output) pairs, and may be approximate.
    """

    def __init__(self, model: nn.Module, expected_image_count: int) -> None:
        self.model = model
        self.metadata = get_model_metadata(model)
        self.image_stride = max(1, expected_image_count // TARGET_PAIR_COUNT)
        self.pairs_per_image = math.ceil(TARGET_PAIR_COUNT / expected_image_count)
        self.generator = np.random.default_rng(0)
        self.predictions: list[ImagePrediction] = []
        self.pair_batches: list[FloatArray] = []
        self.first_batch_layers: list[LayerBatchStatistics] = []
        self.fully_active_masks: dict[str, Tensor] = {}  # of the layers that have no dead channel
        self.top_images = RunningTopK(TOP_IMAGE_COUNT)
        self.moments = RunningMoments()

    def add_batch(self, images: Tensor, names_and_labels: Sequence[tuple[str, str]]) -> None:
        """`images` is uint8 of shape (N, H, W, 3)."""
        batch = preprocess_batch(self.model, images)
        points = self._sample_points(batch)
        layers: list[LayerBatchStatistics] = []

        def record_layer(name: str, call: InterceptedCall) -> Any:
            channel = (
                self.first_batch_layers[len(layers)].example_channel if self.first_batch_layers else None
            )
            result, layer = measure_layer(name, call, points, self.fully_active_masks.get(name), channel)
            layers.append(layer)
            return result

        logits = compute_logits(self.model, batch, record_layer)
        if not layers:
            raise DynalensError("This network has no activation layer to compute statistics for.")
        self._update_accumulators(layers, [label for _, label in names_and_labels])
        probabilities, class_indices = logits.float().softmax(1).max(1)
        if not probabilities.isfinite().all():
            raise DynalensError("The network's output is not finite, so its weights are probably broken.")
        for (name, label), class_index, probability in zip(
            names_and_labels, class_indices.tolist(), probabilities.tolist(), strict=True
        ):
            prediction = self.metadata.get_label(class_index, logits.shape[1])
            self.predictions.append(ImagePrediction(name, label, prediction, probability))

    def _sample_points(self, batch: Tensor) -> SamplePoints:
        dataset_indices = len(self.predictions) + np.arange(len(batch))
        image_indices = np.flatnonzero(dataset_indices % self.image_stride == 0).repeat(self.pairs_per_image)
        random_integers = self.generator.integers(2**40, size=len(image_indices))
        return SamplePoints(
            len(batch),
            copy_to_device(torch.from_numpy(image_indices), batch.device),
            copy_to_device(torch.from_numpy(random_integers), batch.device),
        )

    def _update_accumulators(self, layers: list[LayerBatchStatistics], labels: list[str]) -> None:
        is_active = torch.cat([layer.is_active for layer in layers])
        if not self.first_batch_layers:
            self.first_batch_layers = layers
            self.is_active = is_active
        self.is_active |= is_active
        masks = self.is_active.split([len(layer.is_active) for layer in layers])
        fully_active_flags = torch.stack([mask.all() for mask in masks]).tolist()
        self.fully_active_masks = {
            layer.name: mask
            for layer, mask, is_fully_active in zip(layers, masks, fully_active_flags, strict=True)
            if is_fully_active
        }
        self.top_images.add_batch(torch.cat([layer.mean_outputs for layer in layers], 1))
        if len(layers[0].pairs):
            self.pair_batches.append(torch.stack([layer.pairs for layer in layers]).float().cpu().numpy())
        if columns := [layer.coefficients.flatten(1) for layer in layers if layer.coefficients is not None]:
            coefficients = torch.cat(columns, 1).float()
            if not self.moments.row_count:
                self.histograms = _create_histograms(layers)
            self.moments.add_batch(coefficients, labels)
            self.histograms.add_batch(coefficients)

    def compute_statistics(self) -> DatasetStatistics:
        channel_counts = [len(layer.is_active) for layer in self.first_batch_layers]
        active_masks = self.is_active.cpu().split(channel_counts)
        top_image_indices = self.top_images.row_indices.cpu().split(channel_counts)
        top_activations = self.top_images.values.cpu().split(channel_counts)
        pairs = np.concatenate(self.pair_batches, axis=1)
        summaries = list(self._summarize_coefficients())
        layers = tuple(
            LayerStatistics(
                name=layer.name,
                kind=layer.kind,
                pairs=pairs[index, :, :2],
                example_pairs=pairs[index, :, 2:],
                example_channel=int(layer.example_channel),
                dead_channels=np.flatnonzero(~active_masks[index].numpy()),
                top_image_indices=top_image_indices[index].numpy(),
                top_activations=top_activations[index].numpy(),
                coefficient_names=tuple(spec.label for spec in layer.coefficient_specs),
                mean=summaries[index].mean,
                quantiles=summaries[index].quantiles,
                variance=summaries[index].variance,
            )
            for index, layer in enumerate(self.first_batch_layers)
        )
        return DatasetStatistics(photos=tuple(self.predictions), classes=self.metadata.classes, layers=layers)

    def _summarize_coefficients(self) -> Iterator[_CoefficientSummary]:
        """One summary per layer. A static layer's arrays are empty."""
        if self.moments.row_count:
            remaining_moments = self.moments.compute_moments().numpy()
            remaining_quantiles = self.histograms.compute_quantiles(QUANTILES)
        for layer in self.first_batch_layers:
            if layer.coefficients is None:
                yield _CoefficientSummary(
                    np.empty((1, 0)), np.empty((0, len(QUANTILES))), np.empty((0, len(VARIANCE_SOURCES)))
                )
                continue
            _, channel_count, coefficient_count = layer.coefficients.shape
            moments, remaining_moments = np.split(
                remaining_moments, [channel_count * coefficient_count], axis=1
            )
            quantiles, remaining_quantiles = np.split(remaining_quantiles, [coefficient_count])
            mean, between_classes, within_classes = moments.reshape(3, channel_count, coefficient_count)
            variance = np.stack(
                [mean.var(axis=0), between_classes.mean(axis=0), within_classes.mean(axis=0)], axis=1
            )
            yield _CoefficientSummary(mean.astype(np.float32), quantiles, variance)


def _create_histograms(layers: Sequence[LayerBatchStatistics]) -> RunningHistograms:
    """One histogram per coefficient of each dynamic layer, pooled over its channels."""
    value_ranges: list[tuple[float, float]] = []
    range_indices = []
    for layer in layers:
        if layer.coefficients is not None:
            layer_indices = len(value_ranges) + torch.arange(len(layer.coefficient_specs))
            range_indices.append(layer_indices.repeat(layer.coefficients.shape[1]))
            value_ranges += [(spec.low, spec.high) for spec in layer.coefficient_specs]
    return RunningHistograms(value_ranges, torch.cat(range_indices).to(layers[0].mean_outputs.device))
