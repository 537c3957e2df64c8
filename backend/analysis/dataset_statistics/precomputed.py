"""Reads and writes assets/dataset_statistics: the bundled models' results on their validation set.

`make surveys` rebuilds the files. The string keys and the column orders in this module are their format.
"""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dynalens.assets import DATASET_STATISTICS_DIRECTORY
from dynalens.backend.analysis.dataset_statistics.results import (
    DatasetStatistics,
    ImagePrediction,
    LayerStatistics,
)
from dynalens.backend.analysis.sweeps.scale_experiment import (
    ConfidenceInterval,
    ScaleExperimentResult,
)
from dynalens.backend.models.registry import get_bundled_model_path

PRECOMPUTED_MODELS = ("dyrelu_a", "dyrelu_b", "dyrelu_c", "frn_tlu", "relu", "sk")
SCALE_EXPERIMENT_MODEL = "sk"
DATASET_TITLE = "Imagenette and Imagewoof validation photos"
SCALE_EXPERIMENT_PATH = DATASET_STATISTICS_DIRECTORY / "scale_experiment.json"


def compute_weights_digest(model_name: str) -> str:
    """Saved with each result, so that a test detects statistics that are older than the weights."""
    return hashlib.sha256(get_bundled_model_path(model_name).read_bytes()).hexdigest()


def write_statistics(path: Path, statistics: DatasetStatistics, weights_digest: str) -> None:
    """Arrays that are only displayed are saved as 16-bit values."""
    header = {
        "weights": weights_digest,
        "classes": statistics.classes,
        "photos": [
            [image.name, image.label, image.prediction, round(image.probability, 3)]
            for image in statistics.photos
        ],
        "split": statistics.split,
        "layers": [
            [layer.name, layer.kind, layer.coefficient_names, layer.example_channel]
            for layer in statistics.layers
        ],
    }
    arrays: dict[str, Any] = {}
    for index, layer in enumerate(statistics.layers):
        arrays |= {
            f"{index}/pairs": layer.pairs.astype(np.float16),
            f"{index}/example_pairs": layer.example_pairs.astype(np.float16),
            f"{index}/never_fire": layer.dead_channels,
            f"{index}/drivers": layer.top_image_indices.astype(np.uint16),
            f"{index}/drives": layer.top_activations.astype(np.float16),
            f"{index}/mean": layer.mean,
            f"{index}/quantiles": layer.quantiles,
            f"{index}/variance": layer.variance,
        }
    np.savez_compressed(path, header=json.dumps(header).encode(), **arrays)


def read_statistics(path: Path) -> tuple[DatasetStatistics, str]:
    """Return the statistics and the digest of the weights that produced them."""
    with np.load(path) as file:
        header = json.loads(file["header"].item())
        layers = tuple(
            LayerStatistics(
                name=name,
                kind=kind,
                coefficient_names=tuple(coefficient_names),
                example_channel=example_channel,
                pairs=file[f"{index}/pairs"],
                example_pairs=file[f"{index}/example_pairs"],
                dead_channels=file[f"{index}/never_fire"],
                top_image_indices=file[f"{index}/drivers"],
                top_activations=file[f"{index}/drives"],
                mean=file[f"{index}/mean"],
                quantiles=file[f"{index}/quantiles"],
                variance=file[f"{index}/variance"],
            )
            for index, (name, kind, coefficient_names, example_channel) in enumerate(header["layers"])
        )
    predictions = tuple(
        ImagePrediction(name=name, label=label, prediction=prediction, probability=probability)
        for name, label, prediction, probability in header["photos"]
    )
    statistics = DatasetStatistics(
        photos=predictions, classes=tuple(header["classes"]), layers=layers, split=header["split"]
    )
    return statistics, header["weights"]


def write_scale_experiment(path: Path, result: ScaleExperimentResult, weights_digest: str) -> None:
    def serialize_interval(interval: ConfidenceInterval) -> list[Any]:
        return [interval.mean.round(7).tolist(), interval.margin.round(7).tolist()]

    fields = {
        "names": result.names,
        "image_count": result.image_count,
        "early_unit_count": result.early_unit_count,
        "difference": serialize_interval(result.difference),
        "change": serialize_interval(result.change),
        "early_change": serialize_interval(result.early_change),
        "skipped": result.skipped,
    }
    path.write_text(json.dumps({"weights": weights_digest, "result": fields}) + "\n", encoding="utf-8")


def read_scale_experiment(path: Path) -> tuple[ScaleExperimentResult, str]:
    """Return the result and the digest of the weights that produced it."""
    document = json.loads(path.read_text(encoding="utf-8"))
    fields = document["result"]
    result = ScaleExperimentResult(
        names=tuple(fields["names"]),
        image_count=fields["image_count"],
        early_unit_count=fields["early_unit_count"],
        difference=ConfidenceInterval(*np.array(fields["difference"])),
        change=ConfidenceInterval(*np.array(fields["change"])),
        early_change=ConfidenceInterval(*np.array(fields["early_change"])),
        skipped=tuple(fields.get("skipped", ())),
    )
    return result, document["weights"]


@cache
def load_precomputed_statistics(model_name: str) -> DatasetStatistics:
    statistics, _ = read_statistics(DATASET_STATISTICS_DIRECTORY / f"{model_name}.npz")
    return statistics


@cache
def load_precomputed_scale_experiment() -> ScaleExperimentResult:
    result, _ = read_scale_experiment(SCALE_EXPERIMENT_PATH)
    return result
