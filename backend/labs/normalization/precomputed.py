"""Precomputed SVHN accuracies by norm, activation, batch size and warmup.

`scripts.build_normalization_results` writes them.
"""

from functools import cache
from statistics import fmean
from typing import NamedTuple

from dynalens.assets import LAB_RESULTS_DIRECTORY
from dynalens.backend.schema import FrozenSchema

RESULTS_PATH = LAB_RESULTS_DIRECTORY / "normalization.json"
STANDARD_PAIRS = ("BN", "ReLU"), ("GN", "ReLU"), ("FRN", "TLU")  # each norm with its paper's activation
ACTIVATION_NAMES = "ReLU", "PReLU", "TLU"
ACTIVATION_ABLATION_NORMS = "BN", "FRN"  # trained with each of `ACTIVATION_NAMES`
BATCH_SIZES = 1, 2, 4, 8, 16, 32
LEARNING_RATE_MULTIPLIERS = 1, 8  # each is trained with and without warmup
SEED_COUNT = 3


class TrialConfig(NamedTuple):
    norm: str
    activation: str
    batch_size: int = BATCH_SIZES[-1]
    warmup: bool = True
    learning_rate_multiplier: int = 1


class TrialResult(FrozenSchema):
    config: TrialConfig
    top1: tuple[float, ...]  # by seed, in percent; a failed run is evaluated with its last weights
    failure_count: int  # runs that diverged or stayed at chance level

    @property
    def mean_top1(self) -> float:
        return fmean(self.top1)


class NormalizationResults(FrozenSchema):
    epochs: int
    training_image_count: int
    test_image_count: int
    trials: tuple[TrialResult, ...]

    def __getitem__(self, config: TrialConfig) -> TrialResult:
        return next(trial for trial in self.trials if trial.config == config)

    @property
    def failure_count(self) -> int:
        return sum(trial.failure_count for trial in self.trials)


@cache
def load_normalization_results() -> NormalizationResults:
    return NormalizationResults.model_validate_json(RESULTS_PATH.read_bytes())
