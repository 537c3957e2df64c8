"""Each intervention is compared with an equivalent model whose weights or modules were changed instead."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from dynalens.backend import (
    TLU,
    DynalensError,
    DyReLU,
    Effect,
    ForceBranch,
    FreezeToReLU,
    SelectiveKernel,
    SetLines,
    SetThreshold,
    Silence,
    UseCoefficients,
    graft,
    mean_coefficients,
    rank_layers,
    trace,
)
from dynalens.backend.samples import samples

IMAGE_PATH = samples()[0].path
LAYER_NAME = "blocks.2.0.bn1.act"
SK_UNIT_NAME = "blocks.2.0.conv_dw"


def assert_matches_equivalent_model(model, intervention, equivalent_model, baseline):
    """Also asserts that `intervention` changes the logits of the trace `baseline`."""
    logits = trace(model, IMAGE_PATH, [intervention]).logits
    np.testing.assert_allclose(logits, trace(equivalent_model, IMAGE_PATH).logits, atol=1e-4)
    assert np.abs(logits - baseline.logits).max() > 1e-3


@pytest.mark.parametrize(
    ("model_name", "intervention"),
    [("relu", Silence()), ("dyrelu_c", FreezeToReLU()), ("frn_tlu", SetThreshold())],
)
def test_rank_layers_isolates_batched_layers(model_name, intervention, get_model, get_trace):
    model = get_model(model_name)
    baseline = get_trace(model_name)
    for importance in rank_layers(model, [baseline], intervention)[::8]:
        modified = trace(model, IMAGE_PATH, [type(intervention)(layer=importance.name)])
        before, after = (torch.tensor(result.logits).softmax(0) for result in (baseline, modified))
        assert importance.moved == pytest.approx((before - after).relu().sum().item(), abs=1e-3)


@pytest.mark.parametrize("model_name", ["dyrelu_a", "dyrelu_b", "dyrelu_c", "sk"])
def test_coefficients_of_same_image_are_identity(model_name, get_model, get_trace):
    baseline = get_trace(model_name)
    result = trace(get_model(model_name), IMAGE_PATH, [UseCoefficients(mean_coefficients([baseline]))])
    np.testing.assert_array_equal(result.logits, baseline.logits)


@pytest.mark.parametrize("model_name", ["dyrelu_a", "dyrelu_b"])
def test_freeze_to_relu_matches_relu_graft(model_name, get_model, get_trace):
    model = get_model(model_name)
    assert_matches_equivalent_model(model, FreezeToReLU(), graft(model, "relu"), get_trace(model_name))


def test_set_lines_matches_leaky_relu(get_model, get_trace):
    model = get_model("dyrelu_b")
    equivalent_model = copy.deepcopy(model)
    equivalent_model.set_submodule(LAYER_NAME, nn.LeakyReLU(0.3))
    intervention = SetLines((1, 0.3), (0, 0), layer=LAYER_NAME)
    assert_matches_equivalent_model(model, intervention, equivalent_model, get_trace("dyrelu_b"))


def test_mean_coefficients_match_static_model(get_model, get_trace):
    model = get_model("dyrelu_b")
    traces = [get_trace("dyrelu_b", index) for index in range(3)]
    equivalent_model = copy.deepcopy(model).requires_grad_(False)
    for name, module in equivalent_model.named_modules():
        if isinstance(module, DyReLU):
            slopes = np.mean([result[name].slopes for result in traces], axis=0)
            intercepts = np.mean([result[name].intercepts for result in traces], axis=0)
            deltas = np.hstack([slopes - [1, 0], 2 * intercepts])
            module.expand.weight.zero_()
            module.expand.bias.copy_(2 * torch.tensor(deltas.T.ravel()).atanh())
    intervention = UseCoefficients(mean_coefficients(traces))
    assert_matches_equivalent_model(model, intervention, equivalent_model, traces[0])


@pytest.mark.parametrize(("branch", "weights"), [(0, (1, 0)), (1, (0, 1)), (None, (0.5, 0.5))])
def test_force_branch_matches_constant_weights(branch, weights, get_model, get_trace):
    class ConstantAttention(nn.Module):
        def __init__(self, unit):
            super().__init__()
            self.unit = unit

        def forward(self, x):
            branches = zip(weights, self.unit.convs, self.unit.norms, strict=True)
            return sum(weight * norm(conv(x)).relu() for weight, conv, norm in branches)

    model = get_model("sk")
    equivalent_model = copy.deepcopy(model)
    unit = equivalent_model.get_submodule(SK_UNIT_NAME)
    assert isinstance(unit, SelectiveKernel)
    equivalent_model.set_submodule(SK_UNIT_NAME, ConstantAttention(unit))
    intervention = ForceBranch(branch, layer=SK_UNIT_NAME)
    assert_matches_equivalent_model(model, intervention, equivalent_model, get_trace("sk"))


@pytest.mark.parametrize(
    ("intervention", "activation_type"), [(SetThreshold(), nn.Identity), (SetThreshold(0), nn.ReLU)]
)
def test_set_threshold_matches_static_activation(intervention, activation_type, get_model, get_trace):
    model = get_model("frn_tlu")
    equivalent_model = copy.deepcopy(model)
    for name, module in list(equivalent_model.named_modules()):
        if isinstance(module, TLU):
            equivalent_model.set_submodule(name, activation_type())
    assert_matches_equivalent_model(model, intervention, equivalent_model, get_trace("frn_tlu"))


def test_silence_matches_zeroed_batch_norm(get_model, get_trace):
    model = get_model("relu")
    channel = int(get_trace("relu")[LAYER_NAME].output_maps.sum(axis=(1, 2)).argmax())
    equivalent_model = copy.deepcopy(model).requires_grad_(False)
    norm = equivalent_model.get_submodule(LAYER_NAME.removesuffix(".act"))
    norm.weight[channel] = 0
    norm.bias[channel] = 0
    intervention = Silence(layer=LAYER_NAME, channel=channel)
    assert_matches_equivalent_model(model, intervention, equivalent_model, get_trace("relu"))


@pytest.mark.parametrize("model_name", ["dyrelu_a", "dyrelu_b"])
def test_other_channels_and_earlier_layers_are_unchanged(model_name, get_model, get_trace):
    intervention = SetLines((2, -1), (0.5, 0), layer=LAYER_NAME, channel=5)
    effect = Effect(get_trace(model_name), trace(get_model(model_name), IMAGE_PATH, [intervention]))
    before, after = effect.before[LAYER_NAME], effect.after[LAYER_NAME]
    is_changed = np.abs(after.output_maps - before.output_maps).max(axis=(1, 2)) > 1e-5
    assert np.flatnonzero(is_changed).tolist() == [5]
    x = after.input_maps[5]
    np.testing.assert_allclose(after.output_maps[5], np.maximum(2 * x + 0.5, -x), atol=1e-5)
    assert after.slopes[5].tolist() == [2, -1]
    layer_index = effect.before.layers.index(before)
    assert not any(effect.layer_changes[:layer_index])
    assert all(effect.layer_changes[layer_index:])
    assert effect.find_most_changed_channel(layer_index) == 5


def test_interventions_are_isolated_between_threads_and_traces(get_model, get_trace):
    model = get_model("dyrelu_b")
    frozen_logits = trace(model, IMAGE_PATH, [FreezeToReLU()]).logits
    intervention_lists = [[], [FreezeToReLU()]] * 6
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda items: trace(model, IMAGE_PATH, items), intervention_lists))
    for interventions, result in zip(intervention_lists, results, strict=True):
        expected = frozen_logits if interventions else get_trace("dyrelu_b").logits
        np.testing.assert_allclose(result.logits, expected, atol=1e-4)


def test_rank_layers_matches_single_interventions(get_model, get_trace):
    traces = [get_trace("sk", 0), get_trace("sk", 1)]
    importances = rank_layers(get_model("sk"), traces, ForceBranch(0))
    assert len(importances) == 17
    scores = [importance.moved for importance in importances]
    assert scores == sorted(scores, reverse=True)
    for importance in importances[0], importances[8]:
        assert traces[0].layers[importance.number - 1].name == importance.name
        total_variations = []
        for sample, baseline in zip(samples(), traces, strict=False):
            modified = trace(get_model("sk"), sample.path, [ForceBranch(0, layer=importance.name)])
            before, after = (
                np.exp(result.logits) / np.exp(result.logits).sum() for result in (baseline, modified)
            )
            total_variations.append(np.maximum(before - after, 0).sum())
        assert importance.moved == pytest.approx(np.mean(total_variations), abs=1e-4)


@pytest.mark.parametrize(
    ("model_name", "intervention", "message"),
    [
        ("relu", FreezeToReLU(), "no layer that FreezeToReLU can change"),
        ("relu", Silence(layer="missing"), "no layer named 'missing'"),
        ("relu", Silence(layer="bn1.act", channel=-1), "channel=-1 .* channels 0 to 15"),
        ("sk", ForceBranch(2), "branch=2 .* branches 0 to 1"),
        ("dyrelu_b", SetLines((1, 0, 0), (0,)), "2 slopes"),
        ("dyrelu_b", SetLines((1, float("nan")), (0, 0)), "finite"),
        ("dyrelu_b", UseCoefficients({}), "by_layer has no entry for layer 'bn1.act'"),
        ("dyrelu_b", UseCoefficients({"bn1.act": np.zeros((2, 3))}), r"shape \(16, 4\) .* got \(2, 3\)"),
    ],
)
def test_invalid_intervention_raises(model_name, intervention, message, get_model):
    with pytest.raises(DynalensError, match=message):
        trace(get_model(model_name), IMAGE_PATH, [intervention])
