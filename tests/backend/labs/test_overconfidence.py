import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from dynalens.backend import open_photo
from dynalens.backend.data.transforms import resize_and_crop
from dynalens.backend.labs.common.seeding import create_generator
from dynalens.backend.labs.common.svhn import PREPROCESSING, create_digit_model, make_sgd_config
from dynalens.backend.labs.overconfidence.confidence import compute_confidences, summarize_confidences
from dynalens.backend.labs.overconfidence.ood_samples import (
    TRAINING_METHODS,
    create_ood_sampler,
    generate_noise_images,
)
from dynalens.backend.labs.overconfidence.pgd import (
    ATTACK_RADIUS,
    attack_images,
    attack_with_restart,
    maximize_confidence,
)
from dynalens.backend.labs.overconfidence.precomputed import load_digit_model
from dynalens.backend.labs.overconfidence.predictions import (
    classify_synthetic_digits,
    compute_confidence_by_scale,
    predict_with_digit_models,
)
from dynalens.backend.labs.overconfidence.two_moons import train_two_moons
from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.samples import samples
from dynalens.backend.training.loop import train_model
from dynalens.backend.training.train_step import compute_log_odds
from tests.support.house_numbers import make_digit_dataset
from tests.support.synthetic_data import make_color_dataset

CONFIDENCE_NUMERATORS = st.lists(st.integers(1, 20), min_size=2, max_size=30)  # over a denominator of 20


def test_confidence_saturates_with_scale_unless_features_are_bounded(get_model, cat_image):
    models = {name: get_model(name) for name in ("relu", "swish", "frn_tlu")}
    models |= {method: load_digit_model(method) for method in TRAINING_METHODS}
    confidences = compute_confidence_by_scale(models, cat_image)
    frn_confidences = confidences.pop("frn_tlu")
    # The theorem's exception: on this ray, CEDA's last hidden layer is zero, so the logits are constant.
    ceda_model = models["ceda"]
    image = torch.from_numpy(resize_and_crop(cat_image, PREPROCESSING))
    assert not ceda_model[:-1](preprocess_batch(ceda_model, 1e6 * image[None])).any()
    assert confidences.pop("ceda")[-1] == pytest.approx(0.1, abs=0.01)
    assert all(values[0] < 0.99 and values[-1] > 0.9999 for values in confidences.values())
    assert frn_confidences[-1] == pytest.approx(frn_confidences[-2], abs=0.01)
    assert frn_confidences[-1] < 0.99


def test_two_moons_confidence_is_low_only_near_training_noise():
    result = train_two_moons(1.5, 0.05, 0)
    assert min(result.validation_accuracies.values()) > 0.95
    assert result.grids["plain"][0].mean_confidence > 0.95
    for method in ("ceda", "acet"):
        near_confidence, *_, far_confidence = (grid.mean_confidence for grid in result.grids[method])
        assert near_confidence < 0.65 < 0.95 < far_confidence


def test_pgd_finds_optimum_of_linear_model():
    weights = torch.tensor([1.0, -2, 3])
    inputs = torch.tensor([[0.9, 0.2, 0.5], [0.1, 0.9, 0.1]])

    def classify(x):  # the logits are so large that the confidence rounds to 1
        return torch.stack([100 * x @ weights, torch.zeros(len(x))], 1)

    actual = maximize_confidence(
        classify, inputs, create_generator(0), radius=0.15, step_count=8, step_size=0.05, value_range=(0, 1)
    )
    torch.testing.assert_close(actual, torch.tensor([[1, 0.05, 0.65], [0, 1, 0]]))


def test_pgd_returns_best_iterate():
    def classify(x):  # the confidence is maximal at 0.5, which large steps overshoot
        return torch.cat([5 - (x - 0.5).abs(), torch.zeros_like(x)], 1)

    inputs = torch.rand(50, 1)
    options = {"radius": 0.3, "step_size": 0.25, "value_range": (0, 1)}
    iterates = [
        maximize_confidence(classify, inputs, create_generator(0), step_count=step_count, **options)
        for step_count in range(4)
    ]
    distances = (torch.stack(iterates) - 0.5).abs()
    assert (distances.diff(dim=0) <= 0).all()
    assert distances[-1].mean() < distances[0].mean()


@pytest.mark.parametrize("image_count", [1, 6])
def test_noise_is_smooth_and_has_full_range(image_count):
    noise = generate_noise_images(make_digit_dataset(image_count).gather_images(), create_generator(0))
    assert noise.shape == (image_count, 32, 32, 3)
    torch.testing.assert_close(
        torch.stack(noise.flatten(1).aminmax(dim=1)).T, torch.tensor([[0.0, 255]] * image_count)
    )
    assert noise.diff(dim=1).abs().mean() < 25  # white noise has 85


def test_ceda_training_lowers_confidence_on_noise():
    dataset = make_color_dataset(96, 0)
    noise = generate_noise_images(make_digit_dataset(40).gather_images(), create_generator(1))
    mean_confidences = {}
    for method in ("plain", "ceda"):
        model = create_digit_model(0)
        train_model(
            model,
            dataset,
            dataset,
            make_sgd_config(epochs=6, batch_size=16, learning_rate_multiplier=2),
            seed=0,
            ood_sampler=create_ood_sampler(method, model, create_generator(0)),
            eval_interval=6,
        )
        mean_confidences[method] = compute_confidences(model, noise).mean()
    assert mean_confidences["ceda"] < 0.4 < 0.6 < mean_confidences["plain"]


def test_acet_sampler_preserves_model_state():
    model = create_digit_model(0).train()
    images = make_digit_dataset(4).gather_images()
    initial_state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    noise, adversarial_noise = (
        create_ood_sampler(method, model, create_generator(0))(images) for method in ("ceda", "acet")
    )
    assert (adversarial_noise - noise).abs().max() == pytest.approx(255 * ATTACK_RADIUS, abs=0.01)
    assert all(module.training for module in model.modules() if isinstance(module, nn.BatchNorm2d))
    assert all(parameter.grad is None for parameter in model.parameters())
    torch.testing.assert_close(model.state_dict(), initial_state)
    assert (compute_confidences(model.eval(), adversarial_noise) > compute_confidences(model, noise)).all()


@given(CONFIDENCE_NUMERATORS, CONFIDENCE_NUMERATORS)
def test_confidence_statistics_match_definitions(in_distribution_values, ood_values):
    statistics = summarize_confidences(np.array(ood_values) / 20, np.array(in_distribution_values) / 20)
    pair_scores = [
        (positive > negative) + (positive == negative) / 2
        for positive in in_distribution_values
        for negative in ood_values
    ]
    assert statistics.auroc == pytest.approx(sum(pair_scores) / len(pair_scores))
    assert sum(statistics.bin_fractions) == pytest.approx(1, abs=1e-3)
    expected_fraction = np.mean(np.array(ood_values) >= 10)
    assert statistics.compute_fraction_above(0.5) == pytest.approx(expected_fraction, abs=1e-3)


def test_fpr95_counts_ood_samples_above_fifth_percentile():
    assert summarize_confidences([0.01, 0.04, 0.06, 0.9], np.linspace(0, 1, 101)).fpr95 == 0.5


def test_ood_loss_has_gradient_at_confidence_one():
    logits = torch.tensor([[200.0, 0, 0], [1, 2, 0]], requires_grad=True)
    log_odds = compute_log_odds(logits)
    log_odds.sum().backward()
    torch.testing.assert_close(log_odds[1], logits[1].softmax(0)[1].logit())
    torch.testing.assert_close(logits.grad[0], torch.tensor([1, -0.5, -0.5]))


def test_attack_restart_overcomes_zero_gradient_on_noise():
    model = load_digit_model("ceda")
    noise = generate_noise_images(make_digit_dataset(12).gather_images(), create_generator(0))
    adversarial_noise = attack_with_restart(model, noise, create_generator(0))
    assert (adversarial_noise - noise).abs().max() <= 255 * ATTACK_RADIUS + 0.01
    confidences = compute_confidences(model, adversarial_noise)
    baseline_confidences = compute_confidences(model, attack_images(model, noise, create_generator(0)))
    assert (confidences >= baseline_confidences).all()
    assert (confidences > 0.9).sum() > (baseline_confidences > 0.9).sum()


def test_acet_is_least_confident_on_default_adversarial_noise():
    predictions = predict_with_digit_models(open_photo(samples()[0].path), 0)
    confidences = {method: predictions[method][-1].confidence for method in TRAINING_METHODS}
    assert confidences["acet"] < 0.3 < 0.9 < confidences["plain"]
    assert confidences["acet"] <= confidences["ceda"]


def test_live_predictions_depend_only_on_seed(get_model, cat_image):
    def compute_predictions(seed):
        predictions = classify_synthetic_digits(get_model("relu"), seed)
        predictions += predict_with_digit_models(cat_image, seed)["acet"]
        return [(prediction.label, prediction.confidence) for prediction in predictions]

    assert compute_predictions(1) == compute_predictions(1) != compute_predictions(2)
