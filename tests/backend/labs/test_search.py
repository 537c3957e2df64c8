from random import Random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import erf, expit

from dynalens.app.server.job_queue import Job, JobCancelledError
from dynalens.backend.labs.formulas.parser import parse_formula
from dynalens.backend.labs.search.curves import CURVE_X, compute_curve
from dynalens.backend.labs.search.evaluation import (
    LEARNING_RATE,
    STEP_COUNT,
    TRAINING_SIZE,
    create_initial_weights,
    generate_task_data,
    score_formulas,
)
from dynalens.backend.labs.search.reevaluation import get_evaluation_seeds
from dynalens.backend.labs.search.search import (
    GENERATION_SIZE,
    INITIAL_POPULATION_SIZE,
    PARENT_COUNT,
    rank_trials,
    run_search,
)
from dynalens.backend.labs.search.space import BINARY_TEMPLATES, UNARY_TEMPLATES, Candidate

X = CURVE_X.double().numpy()
BETA = 0.7
EPS = 1e-6


@pytest.fixture(scope="module")
def search_run():
    """The result and the partial results of a search, which must not advance the global RNG."""
    partial_results = []
    rng_state = torch.get_rng_state()
    result = run_search("evolution", 1, 32, "spirals", 1, on_partial_result=partial_results.append)
    assert torch.equal(rng_state, torch.get_rng_state())
    return result, partial_results


@np.errstate(invalid="ignore")
def test_unary_templates_match_paper():
    elementary_functions = np.exp, np.sin, np.cos, np.sinh, np.cosh, np.tanh, np.arcsinh, np.arctan
    expected_curves = [
        *(X, -X, abs(X), X**2, X**3, np.sqrt(X), BETA * X, X + BETA, np.log(abs(X) + EPS)),
        *(function(X) for function in elementary_functions),
        *(np.sin(X) / X, X.clip(0), X.clip(None, 0), expit(X), np.logaddexp(0, X), np.exp(-(X**2))),
        *(erf(X), BETA),
    ]
    for name, expected in zip(UNARY_TEMPLATES, expected_curves, strict=True):
        formula = Candidate((name, "same", "product")).formula
        np.testing.assert_allclose(compute_curve(formula, BETA), expected * X)


def test_binary_templates_match_paper():
    a, b = X + BETA, -X
    expected_curves = [
        *(a + b, a * b, a - b, a / (b + EPS), np.maximum(a, b), np.minimum(a, b), expit(a) * b),
        *(np.exp(-BETA * (a - b) ** 2), np.exp(-BETA * abs(a - b)), BETA * a + (1 - BETA) * b),
    ]
    for name, expected in zip(BINARY_TEMPLATES, expected_curves, strict=True):
        formula = Candidate(("shifted", "negative", name)).formula
        np.testing.assert_allclose(compute_curve(formula, BETA), expected)


def test_second_unit_connections():
    first_output = np.sin(X) + X
    inputs = {"left": (first_output, X), "right": (X, first_output), "both": (first_output, first_output)}
    for connection, (a, b) in inputs.items():
        candidate = Candidate(("sin", "same", "sum", "square", "cos", "difference", connection))
        np.testing.assert_allclose(compute_curve(candidate.formula), a**2 - np.cos(b))


def test_candidate_formulas_round_trip_within_parser_limits():
    generator = Random(0)
    candidates = [Candidate(("log", "log", name, "log", "log", name, "both")) for name in BINARY_TEMPLATES]
    candidates += [Candidate.sample_random(2, generator) for _ in range(50)]
    for candidate in candidates:  # those with "log" have the longest formulas
        assert parse_formula(str(candidate.formula)) == candidate.formula


def test_batched_score_matches_single_model_training():
    inputs, labels = generate_task_data("spirals", 3)
    parameters = [
        tensor.requires_grad_() for tensor in (*create_initial_weights(3), torch.ones(12), torch.ones(12))
    ]
    w1, b1, w2, b2, w3, b3, beta1, beta2 = parameters

    def compute_loss(rows):
        x = inputs[rows] @ w1 + b1
        x = (x * (beta1 * x).sigmoid()) @ w2 + b2
        x = (x * (beta2 * x).sigmoid()) @ w3 + b3
        return F.binary_cross_entropy_with_logits(x[:, 0], labels[rows])

    optimizer = torch.optim.Adam(parameters, LEARNING_RATE)
    for _ in range(STEP_COUNT):
        optimizer.zero_grad()
        compute_loss(slice(TRAINING_SIZE)).backward()
        optimizer.step()
    expected_loss = compute_loss(slice(TRAINING_SIZE, None)).item()

    formulas = [parse_formula(text) for text in ("sqrt(x)", "x sigmoid(beta x)", "x", "beta")]
    sqrt, swish, linear, constant = (scores[1] for scores in score_formulas(formulas, "spirals", [2, 3]))
    assert swish.loss == pytest.approx(expected_loss, rel=0.01)
    assert swish.accuracy > 0.85
    assert linear.accuracy < 0.75
    assert sqrt.has_diverged
    assert sqrt.sort_key < constant.sort_key < linear.sort_key


def test_evolution_mutates_best_trials_without_duplicates(search_run):
    (trials, _), partial_results = search_run
    assert [len(partial_result) for partial_result in partial_results] == [8, 16, 24, 32]
    assert len({trial.formula for trial in trials}) == 32
    initial_trials = trials[:INITIAL_POPULATION_SIZE]
    assert not any(trial.parent_number for trial in initial_trials)
    best_numbers = {trial.number for trial in rank_trials(initial_trials)[:PARENT_COUNT]}
    next_generation = trials[INITIAL_POPULATION_SIZE : INITIAL_POPULATION_SIZE + GENERATION_SIZE]
    assert {trial.parent_number for trial in next_generation} <= best_numbers


def test_reevaluate_finalists_on_disjoint_seeds(search_run):
    (trials, reevaluation), _ = search_run
    finalists, baselines = reevaluation
    assert [(finalist.formula, finalist.search_score) for finalist in finalists] == [
        (trial.formula, trial.score) for trial in rank_trials(trials)[:3]
    ]
    assert [baseline.baseline_name for baseline in baselines] == ["relu", "swish", "mish"]
    assert {1, *get_evaluation_seeds(0)}.isdisjoint(get_evaluation_seeds(1))
    [swish_scores] = score_formulas([parse_formula("swish(x)")], "spirals", get_evaluation_seeds(1))
    expected_accuracies = [score.accuracy for score in swish_scores]
    assert baselines[1].evaluation_accuracies == pytest.approx(expected_accuracies, abs=0.01)
    # Selection bias: the improvement over ReLU is smaller on the evaluation seeds than on the search seed.
    search_accuracy = np.mean([finalist.search_score.accuracy for finalist in finalists])
    improvement = np.mean([reevaluation.compute_improvement(finalist).mean for finalist in finalists])
    assert improvement < search_accuracy - reevaluation.relu.search_score.accuracy


def test_canceled_search_has_deterministic_partial_result(search_run):
    _, partial_results = search_run
    job = Job()

    def cancel_job(trials):
        job.partial_result = trials
        job.is_cancelled = True

    with pytest.raises(JobCancelledError):
        run_search("random", 1, 640, "spirals", 1, progress=job.track_progress, on_partial_result=cancel_job)
    assert job.partial_result == partial_results[0]
