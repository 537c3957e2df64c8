"""Recomputes assets/dataset_statistics for the bundled models. `make surveys` runs this module."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dynalens.assets import DATASET_STATISTICS_DIRECTORY
from dynalens.backend.analysis.dataset_statistics.collector import analyse
from dynalens.backend.analysis.dataset_statistics.precomputed import (
    PRECOMPUTED_MODELS,
    SCALE_EXPERIMENT_MODEL,
    SCALE_EXPERIMENT_PATH,
    compute_weights_digest,
    write_scale_experiment,
    write_statistics,
)
from dynalens.backend.analysis.sweeps.scale_experiment import enlarge
from dynalens.backend.data.sources import list_image_files
from dynalens.backend.errors import DynalensError
from dynalens.backend.models.loading import load_model
from dynalens.backend.models.registry import list_bundled_models


def main(
    data_directory: Annotated[
        Path, typer.Argument(metavar="PHOTOS", help="The directory that contains val/.")
    ],
    device: Annotated[str, typer.Option("--device")] = "auto",
) -> None:
    validation_directory = data_directory / "val"
    image_files = list_image_files(validation_directory)
    for model_name in PRECOMPUTED_MODELS:
        model = load_model(model_name, device=device)
        statistics = replace(analyse(model, image_files), split="val/")
        score = list_bundled_models()[model_name].score
        confusion = statistics.confusion()
        if not (score and confusion and score.images == confusion.image_count):
            raise DynalensError(
                f"{validation_directory} is not the validation set that model {model_name!r} was scored on."
            )
        weights_digest = compute_weights_digest(model_name)
        write_statistics(DATASET_STATISTICS_DIRECTORY / f"{model_name}.npz", statistics, weights_digest)
        print(f"{model_name}: top-1 {confusion.top1:.2f}%", flush=True)
        if model_name == SCALE_EXPERIMENT_MODEL:
            result = enlarge(model, [image_file.open for image_file in image_files])
            write_scale_experiment(SCALE_EXPERIMENT_PATH, result, weights_digest)
            print(result.verdict())


if __name__ == "__main__":
    try:
        typer.run(main)
    except DynalensError as error:
        raise SystemExit(str(error)) from None
