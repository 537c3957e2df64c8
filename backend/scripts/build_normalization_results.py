"""Trains and evaluates the normalization lab's SVHN models. `make lab-normalisation` runs this module."""

from pathlib import Path
from typing import Annotated

import typer
from torch import nn

from dynalens.backend.data.datasets import DatasetSplits
from dynalens.backend.files import write_atomically
from dynalens.backend.labs.common.svhn import (
    LayerFactory,
    create_digit_model,
    make_sgd_config,
    read_digit_dataset,
)
from dynalens.backend.labs.normalization.precomputed import (
    ACTIVATION_ABLATION_NORMS,
    ACTIVATION_NAMES,
    BATCH_SIZES,
    LEARNING_RATE_MULTIPLIERS,
    RESULTS_PATH,
    SEED_COUNT,
    STANDARD_PAIRS,
    NormalizationResults,
    TrialConfig,
    TrialResult,
)
from dynalens.backend.layers.frn import TLU, FilterResponseNorm
from dynalens.backend.models.evaluation import compute_correctness
from dynalens.backend.models.graft.variants import CHANNELS_PER_GROUP
from dynalens.backend.training.loop import TrainingError, train_model

NORM_FACTORIES: dict[str, LayerFactory] = {
    "BN": nn.BatchNorm2d,
    "GN": lambda channel_count: nn.GroupNorm(channel_count // CHANNELS_PER_GROUP, channel_count),
    "FRN": FilterResponseNorm,
}
ACTIVATION_FACTORIES: dict[str, LayerFactory] = {"ReLU": lambda _: nn.ReLU(), "PReLU": nn.PReLU, "TLU": TLU}
EPOCHS = 3
WARMUP_FRACTION = 0.1


def list_trial_configs() -> list[TrialConfig]:
    """Return the configurations of the activation, warmup and batch size ablations, without duplicates."""
    configs = [
        TrialConfig(norm, activation) for norm in ACTIVATION_ABLATION_NORMS for activation in ACTIVATION_NAMES
    ]
    configs += [
        TrialConfig(*pair, warmup=warmup, learning_rate_multiplier=multiplier)
        for pair in STANDARD_PAIRS
        for multiplier in LEARNING_RATE_MULTIPLIERS
        for warmup in (True, False)
    ]
    configs += [
        TrialConfig(*pair, batch_size=batch_size)
        for batch_size in reversed(BATCH_SIZES)
        for pair in STANDARD_PAIRS
    ]
    return list(dict.fromkeys(configs))


def run_trial(config: TrialConfig, splits: DatasetSplits, epochs: int, seed_count: int) -> TrialResult:
    training_config = make_sgd_config(
        epochs=epochs,
        batch_size=config.batch_size,
        learning_rate_multiplier=config.learning_rate_multiplier,
        warmup_fraction=WARMUP_FRACTION if config.warmup else 0,
    )
    accuracies = []
    failure_count = 0
    for seed in range(seed_count):
        model = create_digit_model(seed, NORM_FACTORIES[config.norm], ACTIVATION_FACTORIES[config.activation])
        try:
            train_model(
                model, splits.training, splits.validation, training_config, seed=seed, eval_interval=epochs
            )
        except TrainingError:
            failure_count += 1
        correct_count = int(compute_correctness(model.eval(), splits.validation).sum())
        accuracies.append(100 * correct_count / len(splits.validation))
    return TrialResult(config=config, top1=tuple(accuracies), failure_count=failure_count)


def main(
    digit_directory: Annotated[
        Path, typer.Argument(metavar="DIGITS", help="Contains train/ and val/, with directories 0 to 9.")
    ],
) -> None:
    splits = read_digit_dataset(digit_directory)
    trials = []
    for config in list_trial_configs():
        trials.append(run_trial(config, splits, EPOCHS, SEED_COUNT))
        print(trials[-1], flush=True)
    results = NormalizationResults(
        epochs=EPOCHS,
        training_image_count=len(splits.training),
        test_image_count=len(splits.validation),
        trials=tuple(trials),
    )
    write_atomically(RESULTS_PATH, results.model_dump_json() + "\n", force=True)


if __name__ == "__main__":
    typer.run(main)
