"""Compares finalists with baseline activations on seeds that were not used to select them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dynalens.backend.analysis.sweeps.scale_experiment import ConfidenceInterval
from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.formulas.expression import Formula
from dynalens.backend.labs.formulas.parser import parse_formula
from dynalens.backend.labs.search.evaluation import Score, score_formulas

EVALUATION_SEED_COUNT = 8
BASELINE_NAMES = "relu", "swish", "mish"


class ActivationScores(NamedTuple):
    formula: Formula
    baseline_name: str | None  # a key of `ACTIVATIONS`; None for a finalist
    search_score: Score  # on the search seed
    evaluation_scores: list[Score]  # one per evaluation seed

    @property
    def evaluation_accuracies(self) -> FloatArray:
        return np.array([score.accuracy for score in self.evaluation_scores])

    @property
    def diverged_count(self) -> int:
        return sum(score.has_diverged for score in self.evaluation_scores)


class Reevaluation(NamedTuple):
    finalists: list[ActivationScores]
    baselines: list[ActivationScores]

    @property
    def activations(self) -> list[ActivationScores]:
        return self.finalists + self.baselines

    @property
    def relu(self) -> ActivationScores:
        return self.baselines[0]

    def compute_improvement(self, activation: ActivationScores) -> ConfidenceInterval:
        """Return the accuracy of `activation` minus that of ReLU, paired by evaluation seed."""
        differences = activation.evaluation_accuracies - self.relu.evaluation_accuracies
        return ConfidenceInterval.from_samples(differences)


def get_evaluation_seeds(search_seed: int) -> range:
    """Return seeds that differ for each `search_seed`, and lie far above any that the page offers."""
    first_seed = 1_000_000 + EVALUATION_SEED_COUNT * search_seed
    return range(first_seed, first_seed + EVALUATION_SEED_COUNT)


def reevaluate_formulas(formulas: Sequence[Formula], dataset_name: str, search_seed: int) -> Reevaluation:
    all_formulas = [*formulas, *(parse_formula(f"{name}(x)") for name in BASELINE_NAMES)]
    baseline_names = [None] * len(formulas) + list(BASELINE_NAMES)
    all_scores = score_formulas(all_formulas, dataset_name, [search_seed, *get_evaluation_seeds(search_seed)])
    activations = [
        ActivationScores(formula, name, scores[0], scores[1:])
        for formula, name, scores in zip(all_formulas, baseline_names, all_scores, strict=True)
    ]
    return Reevaluation(activations[: len(formulas)], activations[len(formulas) :])


def compute_mean_accuracy_change(activations: Sequence[ActivationScores]) -> float:
    """Return the mean change in accuracy from the search seed to the evaluation seeds."""
    changes = [
        activation.evaluation_accuracies.mean() - activation.search_score.accuracy
        for activation in activations
    ]
    return float(np.mean(changes))
