import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

from dynalens.backend import open_photo
from dynalens.backend.labs.common.mlp import run_optimizer_step
from dynalens.backend.labs.normalization.batch_dependence import OTHER_SAMPLE_COUNTS, measure_batch_dependence
from dynalens.backend.labs.normalization.epsilon import (
    MAP_SIZES,
    compare_epsilons,
    compute_transfer_curve,
    train_frn_mlp,
)
from dynalens.backend.labs.normalization.feature_batch import (
    CHANNEL_COUNT,
    MODEL_NAME,
    NORM_FUNCTIONS,
    load_other_samples,
    resize_input_image,
)
from dynalens.backend.labs.normalization.paper_claims import PaperClaim
from dynalens.backend.labs.normalization.precomputed import NormalizationResults, TrialConfig, TrialResult
from dynalens.backend.labs.normalization.reduction_sets import (
    measure_batch_reduction_sets,
    measure_reduction_set,
)
from dynalens.backend.labs.normalization.tlu_equivalence import (
    LEARNING_RATE,
    LOGIT_TOLERANCE,
    MOMENTUM,
    STEP_COUNT,
    convert_to_relu_model,
    create_thumbnail_batch,
    create_tlu_model,
    train_equivalent_models,
)
from dynalens.backend.samples import samples


@pytest.fixture(scope="module")
def model(get_model):
    return get_model(MODEL_NAME)


@pytest.mark.parametrize(("channel", "group_count"), [(0, 1), (3, 2), (5, 4), (7, 8)])
def test_reduction_sets_match_definitions(model, cat_image, channel, group_count):
    batch = measure_batch_reduction_sets(model, cat_image, channel, group_count)
    group_size = CHANNEL_COUNT // group_count
    first_channel = channel // group_size * group_size
    expected_slices = {
        "batchnorm": np.s_[:, channel],
        "layernorm": np.s_[0],
        "instancenorm": np.s_[0, channel],
        "groupnorm": np.s_[0, first_channel : first_channel + group_size],
        "frn": np.s_[0, channel],
    }
    for norm_name, reduction_set in batch.reduction_sets.items():
        values = batch.features[expected_slices[norm_name]]
        assert reduction_set.mask[expected_slices[norm_name]].all()
        assert reduction_set.mask.sum() == values.size
        center = 0 if norm_name == "frn" else values.mean()
        epsilon = 1e-6 if norm_name == "frn" else 1e-5
        assert reduction_set.center == pytest.approx(center, abs=1e-9)
        assert reduction_set.scale == pytest.approx(np.sqrt(np.mean((values - center) ** 2) + epsilon))


@pytest.mark.parametrize("variation", ["brightness", "number", "photos"])
def test_only_batchnorm_depends_on_other_samples(model, cat_image, variation):
    dependence = measure_batch_dependence(model, cat_image, variation, 3)
    assert all(np.array_equal(batch[0], resize_input_image(cat_image)) for batch in dependence.batches)
    for norm_name, outputs in dependence.outputs.items():
        output_range = np.ptp(outputs, axis=0).max()
        max_deviation = dependence.rms_deviations[norm_name].max()
        if norm_name == "batchnorm":
            assert min(output_range, max_deviation) > 0.3
        else:
            assert max(output_range, max_deviation) < 1e-12


def test_batchnorm_equals_instancenorm_at_batch_size_one(model, cat_image):
    dependence = measure_batch_dependence(model, cat_image, "number", 0)
    outputs = {norm_name: steps[0] for norm_name, steps in dependence.outputs.items()}
    np.testing.assert_allclose(outputs["batchnorm"], outputs["instancenorm"], atol=1e-12)
    assert np.abs(outputs["batchnorm"] - outputs["frn"]).max() > 0.3


def test_batchnorm_output_varies_more_at_small_batch_size(model, cat_image):
    small_batch_std, large_batch_std = (
        measure_batch_dependence(model, cat_image, "photos", count).outputs["batchnorm"].std(0).mean()
        for count in (3, 15)
    )
    assert small_batch_std > 1.3 * large_batch_std


def test_other_samples_exclude_input_image():
    input_image = resize_input_image(open_photo(samples()[2].path))
    other_samples = load_other_samples(input_image)
    assert len(other_samples) >= OTHER_SAMPLE_COUNTS[-1]
    assert not any(np.array_equal(input_image, sample) for sample in other_samples)


def test_constant_input_has_finite_statistics(model):
    batch = measure_batch_reduction_sets(model, Image.new("RGB", (1, 900)), 0, 2)
    zeros = torch.zeros(2, 4, 3, 3).double()
    reduction_sets = list(batch.reduction_sets.values())
    reduction_sets += [measure_reduction_set(norm_name, zeros, 0) for norm_name in NORM_FUNCTIONS]
    assert np.isfinite(
        [(reduction_set.center, reduction_set.scale) for reduction_set in reduction_sets]
    ).all()


@pytest.mark.parametrize("map_size", MAP_SIZES)
@pytest.mark.parametrize("epsilon", [1e-6, 0.1])
def test_transfer_curve_matches_formula(epsilon, map_size):
    x, output, slope = compute_transfer_curve(epsilon, map_size)
    constant_term = 1 - 1 / map_size**2 + epsilon
    np.testing.assert_allclose(output, x / np.sqrt(x**2 / map_size**2 + constant_term))
    np.testing.assert_allclose(slope, constant_term / (x**2 / map_size**2 + constant_term) ** 1.5, rtol=1e-6)


def test_tiny_epsilon_gives_sign_function():
    x, output, slope = compute_transfer_curve(1e-6)
    is_saturated = np.abs(x) > 0.2
    np.testing.assert_allclose(output[is_saturated], np.sign(x[is_saturated]), atol=1e-4)
    assert slope[is_saturated].max() < 1e-3


def test_mlp_converges_with_larger_or_learned_epsilon():
    runs = compare_epsilons(0.1, "adam", 0)
    assert runs["paper"].losses[-1] > 0.2
    assert min(runs["selected"].validation_accuracy, runs["learned"].validation_accuracy) > 0.93
    assert runs["learned"].epsilons[0] == pytest.approx(1e-4 + 1e-6)


def test_learned_epsilon_overshoots_with_sgd():
    learned_run, fixed_run = (train_frn_mlp(epsilon, "sgd", 0) for epsilon in (None, 0.01))
    assert learned_run.epsilons[-1].min() > 0.3
    assert fixed_run.validation_accuracy > learned_run.validation_accuracy + 0.15


@pytest.mark.parametrize(
    ("next_layer", "is_equivalent"), [("bias", True), ("batchnorm", True), ("no_bias", False)]
)
def test_relu_conversion_is_exact_only_with_bias_or_batchnorm(next_layer, is_equivalent):
    tlu_model = create_tlu_model(next_layer, 0, 0)
    x, _ = create_thumbnail_batch()
    nn.init.uniform_(tlu_model.act.tau, -1, 1)
    relu_model = convert_to_relu_model(tlu_model)
    assert torch.allclose(tlu_model(x), relu_model(x), atol=LOGIT_TOLERANCE) == is_equivalent


def test_relu_conversion_is_inexact_with_zero_padding():
    tlu_model = create_tlu_model("bias", -0.5, 0)
    x, _ = create_thumbnail_batch()
    tlu_model.second.padding = (1, 1)
    difference = (tlu_model[:4](x) - convert_to_relu_model(tlu_model)[:4](x)).abs()
    assert difference[..., 1:-1, 1:-1].max() < LOGIT_TOLERANCE < 0.01 < difference.max()


def test_tlu_training_matches_shifted_relu_and_diverges_from_relu():
    differences = train_equivalent_models("bias", -0.5, 0).logit_differences
    assert max(differences["shifted"].max(), differences["relu"][0]) < LOGIT_TOLERANCE
    assert differences["relu"][1:].min() > 0.01


def test_tlu_and_relu_gradients_differ_by_two_terms():
    """The terms are τ's gradient, and the effect of the +τ in the next layer's input on its weights."""
    tlu_model = create_tlu_model("bias", -0.5, 0)
    relu_model = convert_to_relu_model(tlu_model)
    x, labels = create_thumbnail_batch()
    y = tlu_model[:2](x)
    z = tlu_model.act(y)
    z.retain_grad()
    F.cross_entropy(tlu_model[3:](z), labels).backward()
    F.cross_entropy(relu_model(x), labels).backward()
    torch.testing.assert_close(tlu_model.act.tau.grad, (z.grad * (y < -0.5)).sum((0, 2, 3)))
    torch.testing.assert_close(tlu_model.norm.bias.grad, (z.grad * (y > -0.5)).sum((0, 2, 3)))
    for name, parameter in relu_model.named_parameters():
        tau_term = -0.5 * relu_model.second.bias.grad.view(-1, 1, 1, 1) if name == "second.weight" else 0
        torch.testing.assert_close(tlu_model.get_parameter(name).grad, parameter.grad + tau_term)


def test_tlu_before_batchnorm_equals_relu_with_doubled_beta_learning_rate():
    result = train_equivalent_models("batchnorm", -0.5, 0)
    np.testing.assert_allclose(result.tau_gradient, -result.beta_gradient, atol=1e-12)
    relu_model = convert_to_relu_model(create_tlu_model("batchnorm", -0.5, 0))
    param_groups = [
        {"params": parameter, "lr": LEARNING_RATE * (2 if name == "norm.bias" else 1)}
        for name, parameter in relu_model.named_parameters()
    ]
    optimizer = torch.optim.SGD(param_groups, momentum=MOMENTUM)
    x, labels = create_thumbnail_batch()
    losses = [
        run_optimizer_step(optimizer, F.cross_entropy(relu_model(x), labels)) for _ in range(STEP_COUNT)
    ]
    np.testing.assert_allclose(losses, result.losses["tlu"], atol=1e-10)
    assert not np.allclose(losses, result.losses["relu"], atol=1e-6)


@pytest.mark.parametrize(
    ("top1", "expected"), [((5, 6), "agrees"), ((3.5, 9), "unclear"), ((1, 2), "contradicts")]
)
def test_claim_conclusion_requires_all_seeds(top1, expected):
    claim = PaperClaim(TrialConfig("FRN", "TLU"), TrialConfig("BN", "ReLU"))
    trials = (
        TrialResult(config=claim.better, top1=top1, failure_count=0),
        TrialResult(config=claim.worse, top1=(3, 4), failure_count=0),
    )
    results = NormalizationResults(epochs=1, training_image_count=1, test_image_count=1, trials=trials)
    assert claim.determine_conclusion(results) == expected
