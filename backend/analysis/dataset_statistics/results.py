"""The result of `analyse`, and its JSON format."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dynalens.backend.array_types import FloatArray, IndexArray
from dynalens.backend.data.sources import ImageFile

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
VARIANCE_SOURCES = ("channels", "classes", "photos")  # JSON keys of the components of a variance
IMAGE_COLUMNS = ("name", "label", "prediction", "probability")  # JSON and CSV keys of `ImagePrediction`


@dataclass(frozen=True, eq=False, kw_only=True)
class LayerStatistics:
    """`coefficient_names`, `mean`, `quantiles` and `variance` are empty for a static layer."""

    name: str
    kind: str
    pairs: FloatArray  # (points, 2): a uniform sample of the activation's inputs, each with its output
    example_pairs: FloatArray  # as `pairs`, but all from `example_channel`
    example_channel: int
    dead_channels: IndexArray  # channels that `find_active_channels` finds inactive in every image
    top_image_indices: IndexArray  # (channels, rank): the images with the highest mean output
    top_activations: FloatArray  # (channels, rank): those means
    coefficient_names: tuple[str, ...]
    mean: FloatArray  # (channels, coefficients)
    quantiles: FloatArray  # (coefficients, QUANTILES), over all images and channels
    variance: FloatArray  # (coefficients, VARIANCE_SOURCES); each row sums to the total variance

    @property
    def channels(self) -> int:
        return len(self.top_image_indices)

    @property
    def most_active_channel(self) -> int:
        return int(self.top_activations[:, 0].argmax())

    @property
    def variance_fractions(self) -> FloatArray:
        total = self.variance.sum(axis=1, keepdims=True)
        return self.variance / np.where(total > 0, total, 1)

    @property
    def pooled_variance_fractions(self) -> list[float]:
        """Each source's fraction of the variance summed over coefficients; empty if that is 0."""
        total = self.variance.sum()
        return (self.variance.sum(axis=0) / total).tolist() if total else []

    def as_json(self) -> dict[str, Any]:
        coefficients = [
            {
                "name": name,
                "mean": float(mean),
                "quantiles": dict(zip(map(str, QUANTILES), quantiles.tolist(), strict=True)),
                "variance": dict(zip(VARIANCE_SOURCES, variance.tolist(), strict=True)),
            }
            for name, mean, quantiles, variance in zip(
                self.coefficient_names, self.mean.mean(axis=0), self.quantiles, self.variance, strict=True
            )
        ]
        return {
            "name": self.name,
            "kind": self.kind,
            "channels": self.channels,
            "never_fire": self.dead_channels.tolist(),
            "drivers": self.top_image_indices.tolist(),
            "coefficients": coefficients,
        }


class ImagePrediction(NamedTuple):
    name: str
    label: str  # from its class directory; "" if it is in none
    prediction: str
    probability: float


class ConfusionMatrix(NamedTuple):
    """Counts only the images whose label is one of the model's classes."""

    labels: list[str]
    predictions: list[str]  # `labels`, then the other predicted classes in descending order of frequency
    counts: IndexArray  # (labels, predictions)

    @property
    def image_count(self) -> int:
        return int(self.counts.sum())

    @property
    def top1(self) -> float:
        """The accuracy, in percent."""
        return 100 * int(np.trace(self.counts)) / self.image_count

    def as_json(self) -> dict[str, Any]:
        return {"labels": self.labels, "predictions": self.predictions, "counts": self.counts.tolist()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DatasetStatistics:
    """The result of `analyse`.

    Attributes:
        photos: One prediction per decoded image, ordered by label.
        classes: The model's class names.
        layers: The statistics of each layer, in execution order.
        split: A description of the dataset split that was used.
        skipped: One message per file that could not be decoded.
        files: The file of each entry of `photos`, whose names need not be unique. Empty if precomputed.
    """

    photos: tuple[ImagePrediction, ...]
    classes: tuple[str, ...]
    layers: tuple[LayerStatistics, ...]
    split: str = ""
    skipped: tuple[str, ...] = ()
    files: tuple[ImageFile, ...] = ()

    @property
    def dynamic_layers(self) -> list[LayerStatistics]:
        return [layer for layer in self.layers if layer.coefficient_names]

    @property
    def coefficient_names(self) -> list[str]:
        """The distinct names over all layers, which may be of several kinds."""
        return list(dict.fromkeys(name for layer in self.layers for name in layer.coefficient_names))

    @property
    def mean_coefficients(self) -> dict[str, FloatArray]:
        """Each dynamic layer's mean over the images by layer name, as `UseCoefficients` takes it."""
        return {layer.name: layer.mean for layer in self.dynamic_layers}

    @property
    def channel_count(self) -> int:
        return sum(layer.channels for layer in self.layers)

    @property
    def dead_channel_count(self) -> int:
        return sum(len(layer.dead_channels) for layer in self.layers)

    @property
    def chance_class_variance_fraction(self) -> float:
        """The expected fraction of the between-image variance that lies between randomly assigned classes."""
        label_count = len({image.label for image in self.photos})
        return (label_count - 1) / max(len(self.photos) - 1, 1)

    @property
    def labels(self) -> list[str]:
        """The dataset's classes, whether or not the model has them."""
        return sorted({image.label for image in self.photos} - {""})

    def get_block_output_layers(self) -> list[LayerStatistics]:
        """Each numbered block's last activation: in MobileNetV2, the one after the depthwise convolution.

        Returns all layers if the model has no numbered blocks.
        """
        last_layer_by_block = {}
        for layer in self.layers:
            if match := re.match(r".*\.\d+(?=\.)", layer.name):
                last_layer_by_block[match[0]] = layer
        return list(last_layer_by_block.values()) or list(self.layers)

    def confusion(self) -> ConfusionMatrix | None:
        """Return the confusion matrix, or None if no image has a label that is one of `classes`."""
        model_classes = set(self.classes)
        images = [image for image in self.photos if image.label in model_classes]
        if not images:
            return None
        labels = sorted({image.label for image in images}, key=self.classes.index)
        predictions, frequencies = np.unique([image.prediction for image in images], return_counts=True)
        by_frequency = predictions[np.argsort(-frequencies, kind="stable")].tolist()
        columns = list(dict.fromkeys([*labels, *by_frequency]))
        indices = {name: index for index, name in enumerate(columns)}
        counts = np.zeros((len(labels), len(columns)), int)
        label_indices = [indices[image.label] for image in images]
        prediction_indices = [indices[image.prediction] for image in images]
        np.add.at(counts, (np.array(label_indices), np.array(prediction_indices)), 1)
        return ConfusionMatrix(labels, columns, counts)

    def as_json(self) -> dict[str, Any]:
        """Return what `dynalens analyse` prints. docs/command-line.md lists the keys."""
        confusion = self.confusion()
        return {
            "images": len(self.photos),
            "split": self.split,
            "classes": self.labels,
            "labelled": 0 if confusion is None else confusion.image_count,
            "top1": None if confusion is None else confusion.top1,
            "confusion": None if confusion is None else confusion.as_json(),
            "skipped": self.skipped,
            "photos": [dict(zip(IMAGE_COLUMNS, image, strict=True)) for image in self.photos],
            "layers": [layer.as_json() for layer in self.layers],
        }

    def __repr__(self) -> str:
        return f"DatasetStatistics({len(self.photos)} images, {len(self.layers)} layers)"
