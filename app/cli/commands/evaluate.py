"""`dynalens evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from dynalens.app.cli.options import DeviceOption, JsonOption, ModelOption
from dynalens.app.cli.output import print_skipped, print_text, track_progress
from dynalens.backend.models.registry import DEFAULT_MODEL


def evaluate_model(
    data_directory: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER", help="One subdirectory a class, named as the model's classes or by WordNet ID."
        ),
    ],
    model_name: ModelOption = DEFAULT_MODEL,
    as_json: JsonOption = False,
    crop: Annotated[
        bool,
        typer.Option("--crop/--no-crop", help="Use --no-crop for images that are already center-cropped."),
    ] = True,
    device_name: DeviceOption = "auto",
) -> None:
    """Measure a model's top-1 accuracy on a directory of labeled images."""
    from dynalens.backend.data.class_names import describe_split_and_classes
    from dynalens.backend.intervals import compute_accuracy_interval
    from dynalens.backend.models.evaluation import evaluate_directory
    from dynalens.backend.models.user_factory import load_any_model

    model = load_any_model(model_name, device=device_name)
    result = evaluate_directory(model, data_directory, crop=crop, progress=track_progress)
    low, high = compute_accuracy_interval(result.top1, result.image_count)
    print_skipped(result.skipped)
    if as_json:
        output = {
            "top1": result.top1,
            "interval": [low, high],
            "images": result.image_count,
            "skipped": result.skipped,
            "split": result.split,
            "classes": result.classes,
        }
        print(json.dumps(output))
        return
    print(
        f"Top-1 {result.top1:.1f}% (95% interval {low:.1f}–{high:.1f}) on {result.image_count:,} photos; "
        f"{len(result.skipped)} skipped."
    )
    print_text(describe_split_and_classes(result.split, result.classes))
