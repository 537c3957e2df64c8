from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from dynalens.backend.data.augmentation import RANDOM_VALUE_COUNT
from dynalens.backend.data.datasets import DatasetSplits
from dynalens.backend.labs.common.svhn import create_digit_model, make_sgd_config
from dynalens.backend.labs.normalization.precomputed import TrialConfig, load_normalization_results
from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.scripts.build_normalization_results import EPOCHS, list_trial_configs, run_trial
from dynalens.backend.training.train_step import TrainStep
from tests.support.synthetic_data import COLORS, make_color_dataset


@pytest.fixture(scope="module")
def splits():
    return DatasetSplits(make_color_dataset(96, 0), make_color_dataset(96, 1), COLORS, (), 0, "")


def test_precomputed_results_cover_every_config():
    results = load_normalization_results()
    assert [trial.config for trial in results.trials] == list_trial_configs()
    assert {len(trial.top1) for trial in results.trials} == {3}
    assert results.epochs == EPOCHS


def test_frn_trial_converges_deterministically_at_batch_size_one(splits):
    config = TrialConfig("FRN", "TLU", batch_size=1, learning_rate_multiplier=4)
    first_trial, second_trial = (run_trial(config, splits, epochs=1, seed_count=1) for _ in range(2))
    assert first_trial == second_trial
    assert first_trial.mean_top1 > 80


def test_diverged_run_is_counted_and_evaluated(splits):
    config = TrialConfig("GN", "ReLU", learning_rate_multiplier=10**12)
    trial = run_trial(config, splits, epochs=1, seed_count=2)
    assert trial.failure_count == 2
    assert trial.mean_top1 < 40


def test_sgd_step_matches_formula(splits):
    model = create_digit_model(0).train()
    batch = splits.training.subsample(8)
    random_values = torch.rand(8, RANDOM_VALUE_COUNT)
    config = replace(
        make_sgd_config(epochs=1, batch_size=8, learning_rate_multiplier=32, warmup_fraction=0),
        mixed_precision=False,
    )
    logits = model(preprocess_batch(model, config.augmentation(batch.gather_images(), random_values)))
    weight = model[0].weight
    [gradient] = torch.autograd.grad(F.cross_entropy(logits, batch.labels), weight)
    expected = weight - 0.1 * (gradient + 5e-4 * weight)
    TrainStep(model, config, 10)(batch.gather_images(), batch.labels, random_values)
    torch.testing.assert_close(weight, expected)
