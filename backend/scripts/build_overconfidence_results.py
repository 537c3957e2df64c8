"""Trains and evaluates the overconfidence lab's digit models. `make lab-overconfidence` runs this module."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import torch
import typer
from safetensors.torch import save
from torch import nn

from dynalens.backend.analysis.dataset_statistics.collector import analyse
from dynalens.backend.analysis.dataset_statistics.precomputed import (
    compute_weights_digest,
    load_precomputed_statistics,
)
from dynalens.backend.data.datasets import DatasetSplits
from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.data.sources import list_image_files
from dynalens.backend.files import write_atomically
from dynalens.backend.labs.common.seeding import create_generator
from dynalens.backend.labs.common.svhn import AUGMENTATION, read_digit_dataset
from dynalens.backend.labs.overconfidence.confidence import compute_confidences, summarize_confidences
from dynalens.backend.labs.overconfidence.ood_samples import (
    TRAINING_METHODS,
    create_ood_sampler,
    generate_noise_images,
)
from dynalens.backend.labs.overconfidence.pgd import attack_images, attack_with_restart
from dynalens.backend.labs.overconfidence.precomputed import (
    EVALUATION_SETS,
    OBJECT_MODEL_NAME,
    RESULTS_PATH,
    MethodResult,
    OODPredictions,
    OverconfidenceResults,
    create_untrained_digit_model,
    get_weights_path,
    load_digit_model,
)
from dynalens.backend.models.checkpoint import clone_state_dict
from dynalens.backend.models.evaluation import compute_correctness
from dynalens.backend.models.loading import load_model
from dynalens.backend.training.config import TrainingConfig
from dynalens.backend.training.loop import train_model

# AdamW: with the paper's SGD, a model this small reaches a low digit accuracy under ACET.
TRAINING_CONFIG = TrainingConfig(
    epochs=30,
    batch_size=64,
    learning_rate=0.002,
    weight_decay=0.05,
    augmentation=AUGMENTATION,
    label_smoothing=0,
    ood_loss_weight=0.3,
)
RADIUS_RAMP_FRACTION = 0.3  # the fraction of training over which ACET's radius grows
VALIDATION_STRIDE = 8  # every eighth training image is in the validation set, for tuning `TRAINING_CONFIG`
ATTACKED_IMAGE_COUNT = 500
EVALUATION_BATCH_SIZE = 25  # each batch of noise has one blur sigma
TOP_LABEL_COUNT = 5


def split_validation_set(splits: DatasetSplits) -> DatasetSplits:
    """Divide `splits.training` into a training set and a validation set, and drop the test set."""
    is_validation = torch.arange(len(splits.training)) % VALIDATION_STRIDE == 0
    return replace(
        splits,
        training=splits.training.select(~is_validation),
        validation=splits.training.select(is_validation),
    )


def train_digit_model(method: str, splits: DatasetSplits) -> nn.Module:
    """The initial weights and the batches are equal for every `method`."""
    model = create_untrained_digit_model()
    ramp_batch_count = math.ceil(
        RADIUS_RAMP_FRACTION * TRAINING_CONFIG.epochs * len(splits.training) / TRAINING_CONFIG.batch_size
    )
    train_model(
        model,
        splits.training,
        splits.validation,
        TRAINING_CONFIG,
        seed=0,
        ood_sampler=create_ood_sampler(
            method, model, create_generator(0, "training noise"), ramp_batch_count
        ),
        on_epoch_end=lambda metrics: print(
            f"{method}: epoch {metrics.epoch}, top-1 {metrics.top1:.1f}%", flush=True
        ),
    )
    return model


def evaluate_digit_model(
    model: nn.Module, digit_dataset: ImageDataset, ood_dataset: ImageDataset
) -> MethodResult:
    generator = create_generator(0, "test noise")
    # `digit_dataset` is sorted by class.
    shuffled_dataset = digit_dataset.select(torch.randperm(len(digit_dataset), generator=generator))
    digit_batches = [batch.gather_images() for batch in shuffled_dataset.split_batches(EVALUATION_BATCH_SIZE)]
    noise_batches = [generate_noise_images(images, generator) for images in digit_batches]
    batches_to_attack = noise_batches[: ATTACKED_IMAGE_COUNT // EVALUATION_BATCH_SIZE]
    batches_by_set = {
        "digits": digit_batches,
        "photos": [ood_dataset.subsample(len(digit_dataset)).gather_images()],
        "noise": noise_batches,
        "adversarial": [attack_with_restart(model, noise, generator) for noise in batches_to_attack],
        "digit_start": [
            attack_images(model, noise, generator, digit_images.float())
            for noise, digit_images in zip(batches_to_attack, digit_batches, strict=False)
        ],
    }
    confidences = {
        set_name: torch.cat([compute_confidences(model, images) for images in batches])
        for set_name, batches in batches_by_set.items()
    }
    return MethodResult(
        test_error=100 * int((~compute_correctness(model, digit_dataset)).sum()) / len(digit_dataset),
        confidences={
            set_name: summarize_confidences(
                confidences[set_name], None if set_name == "digits" else confidences["digits"]
            )
            for set_name in EVALUATION_SETS
        },
        digit_start_confidence=float(confidences["digit_start"].mean()),
    )


def compute_ood_predictions(digit_directory: Path) -> OODPredictions:
    rows = analyse(load_model(OBJECT_MODEL_NAME), list_image_files(digit_directory)).photos
    in_distribution_rows = load_precomputed_statistics(OBJECT_MODEL_NAME).photos
    in_distribution_confidences = [row.probability for row in in_distribution_rows]
    label_counts = Counter(row.prediction for row in rows).most_common(TOP_LABEL_COUNT)
    return OODPredictions(
        weights_digest=compute_weights_digest(OBJECT_MODEL_NAME),
        label_fractions={label: count / len(rows) for label, count in label_counts},
        ood_confidences=summarize_confidences([row.probability for row in rows], in_distribution_confidences),
        in_distribution_confidences=summarize_confidences(in_distribution_confidences),
    )


def main(
    digit_directory: Annotated[
        Path, typer.Argument(metavar="DIGITS", help="Contains train/ and val/, with directories 0 to 9.")
    ],
    ood_directory: Annotated[
        Path, typer.Argument(metavar="PHOTOS", help="Contains val/, with images that are not digits.")
    ],
    retrain: Annotated[
        bool,
        typer.Option("--retrain/--no-retrain", help="Train new digit models, or evaluate the bundled ones."),
    ] = True,
    validate: Annotated[
        bool, typer.Option("--validate/--no-validate", help="Print validation results, and write no files.")
    ] = False,
) -> None:
    splits = read_digit_dataset(digit_directory)
    ood_dataset = read_digit_dataset(ood_directory / "val").training
    tuning_splits = split_validation_set(splits)
    models = {
        method: train_digit_model(method, tuning_splits) if retrain else load_digit_model(method)
        for method in TRAINING_METHODS
    }
    if validate:
        for method, model in models.items():
            result = evaluate_digit_model(model, tuning_splits.validation, ood_dataset)
            means = ", ".join(
                f"{set_name} {statistics.mean:.3f}" for set_name, statistics in result.confidences.items()
            )
            print(f"{method}: error {result.test_error:.1f}%; mean confidence: {means}")
        return
    results = OverconfidenceResults(
        training_image_count=len(tuning_splits.training),
        test_image_count=len(splits.validation),
        methods={
            method: evaluate_digit_model(model, splits.validation, ood_dataset)
            for method, model in models.items()
        },
        ood_predictions=compute_ood_predictions(digit_directory / "val"),
    )
    for method, model in models.items():
        write_atomically(get_weights_path(method), save(clone_state_dict(model.state_dict())), force=True)
    write_atomically(RESULTS_PATH, results.model_dump_json() + "\n", force=True)


if __name__ == "__main__":
    typer.run(main)
