"""Searches for an activation, then reevaluates the finalists."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from dynalens.backend.labs.formulas.expression import Formula
from dynalens.backend.labs.search.curves import compute_curve
from dynalens.backend.labs.search.evaluation import Score, score_formulas
from dynalens.backend.labs.search.reevaluation import Reevaluation, reevaluate_formulas
from dynalens.backend.labs.search.space import Candidate
from dynalens.backend.progress import ProgressWrapper

GENERATION_SIZE = 8  # candidates that train in one batch
INITIAL_POPULATION_SIZE = 16  # random candidates before evolution starts to mutate
PARENT_COUNT = 4
FINALIST_COUNT = 3


class Trial(NamedTuple):
    number: int  # 1-based, in evaluation order
    candidate: Candidate
    formula: Formula
    score: Score
    parent_number: int | None  # the trial whose candidate was mutated; None for a random candidate


class SearchResult(NamedTuple):
    trials: list[Trial]
    reevaluation: Reevaluation


def rank_trials(trials: Sequence[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: trial.score.sort_key, reverse=True)


def run_search(
    method: str,
    unit_count: int,
    trial_count: int,
    dataset_name: str,
    seed: int,
    *,
    progress: ProgressWrapper = iter,
    on_partial_result: Callable[[list[Trial]], None] = lambda _: None,
) -> SearchResult:
    """Train every candidate on the same data, from the same initial weights.

    Args:
        method: "evolution" or "random".
        on_partial_result: Receives all trials so far, after each generation.
    """
    generator = Random(seed)
    fingerprints: set[bytes] = set()
    trials: list[Trial] = []
    sizes = [min(GENERATION_SIZE, remaining) for remaining in range(trial_count, 0, -GENERATION_SIZE)]
    # The final empty generation reserves one progress step for the reevaluation.
    for generation_size in progress([*sizes, 0]):
        if generation_size == 0:
            continue
        is_evolving = method == "evolution" and len(trials) >= INITIAL_POPULATION_SIZE
        parents = rank_trials(trials)[:PARENT_COUNT] if is_evolving else []
        proposals = [
            _propose_candidate(unit_count, parents, fingerprints, generator) for _ in range(generation_size)
        ]
        scores = score_formulas([formula for _, formula, _ in proposals], dataset_name, [seed])
        for (candidate, formula, parent_number), [score] in zip(proposals, scores, strict=True):
            trials.append(Trial(len(trials) + 1, candidate, formula, score, parent_number))
        on_partial_result(list(trials))
    return SearchResult(trials, _reevaluate_best_trials(trials, dataset_name, seed))


def _reevaluate_best_trials(trials: Sequence[Trial], dataset_name: str, seed: int) -> Reevaluation:
    best_trials = [trial for trial in rank_trials(trials)[:FINALIST_COUNT] if not trial.score.has_diverged]
    reevaluation = reevaluate_formulas([trial.formula for trial in best_trials], dataset_name, seed)
    # Rounding depends on the number of stacked models, and training can amplify the difference.
    # So report the score that selected each finalist, not the recomputed one.
    finalists = [
        finalist._replace(search_score=trial.score)
        for finalist, trial in zip(reevaluation.finalists, best_trials, strict=True)
    ]
    return reevaluation._replace(finalists=finalists)


def _propose_candidate(
    unit_count: int, parents: Sequence[Trial], fingerprints: set[bytes], generator: Random
) -> tuple[Candidate, Formula, int | None]:
    """Return a candidate whose fingerprint is new, and add it to `fingerprints`."""
    parent = generator.choice(parents) if parents else None
    if parent:
        candidate = parent.candidate.mutate_gene(generator)
    else:
        candidate = Candidate.sample_random(unit_count, generator)
    while (fingerprint := _compute_fingerprint(formula := candidate.formula)) in fingerprints:
        candidate = (
            candidate.mutate_gene(generator) if parent else Candidate.sample_random(unit_count, generator)
        )
    fingerprints.add(fingerprint)
    return candidate, formula, parent.number if parent else None


def _compute_fingerprint(formula: Formula) -> bytes:
    """Identify a function by its values, so that x*sin(x) and sin(x)*x are equal."""
    curve = compute_curve(formula, beta=0.7)  # with beta=1, beta*x would equal x
    values = np.nan_to_num(curve, nan=1e9).clip(-1e9, 1e9)
    return (values.round(7) + 0.0).tobytes()  # adding 0.0 converts −0.0 to 0.0
