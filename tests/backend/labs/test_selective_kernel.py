import numpy as np
import pytest
import timm
import torch
from numpy.testing import assert_allclose

from dynalens.backend import DynalensError, SelectiveKernel
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.labs.selective_kernel.intermediates import compute_intermediates
from dynalens.backend.labs.selective_kernel.receptive_field import ReceptiveField, measure_receptive_fields
from dynalens.backend.labs.selective_kernel.sknet import SKNetConfig, compute_model_size, create_sknet
from dynalens.backend.models.profiling import count_macs, count_parameters


@pytest.fixture
def model(get_model):
    return get_model("sk")


@pytest.fixture(scope="module")
def units(get_trace):
    return get_trace("sk").filter_layers(SelectiveKernelRecord)


@pytest.fixture
def measure_unit_fields(model, get_trace, units):
    return lambda index: measure_receptive_fields(model, units[index].name, get_trace("sk").picture)


def test_intermediates_match_trace(model, units):
    for layer in units:
        intermediates = compute_intermediates(model, layer)
        assert_allclose(intermediates.attention, layer.attention, atol=1e-5)
        assert_allclose(intermediates.output_maps, layer.output_maps, atol=1e-4)
        assert_allclose(intermediates.weighted_branch_maps.sum(axis=1), layer.output_maps, atol=1e-4)


def test_intermediates_match_paper_formulas(model, units):
    intermediates = compute_intermediates(model, units[2])
    pooled, hidden, logits = intermediates.pooled, intermediates.hidden, intermediates.logits
    state_dict = model.get_submodule(units[2].name).attention.state_dict()
    weights = {key: tensor.numpy() for key, tensor in state_dict.items()}
    assert_allclose(pooled, intermediates.summed_maps.mean(axis=(1, 2)), atol=1e-4)
    std = (weights["norm.running_var"] + 1e-5) ** 0.5
    z = (weights["reduce.weight"] @ pooled - weights["norm.running_mean"]) / std
    assert_allclose(hidden, np.maximum(z * weights["norm.weight"] + weights["norm.bias"], 0), atol=1e-4)
    assert_allclose(logits, (weights["select.weight"] @ hidden).reshape(2, -1).T, atol=1e-4)
    assert_allclose(intermediates.attention[:, 0], 1 / (1 + np.exp(logits[:, 1] - logits[:, 0])), atol=1e-5)


def test_bundled_branches_are_depthwise_and_undilated(model, units):
    for layer in units:
        actual = [(conv.weight.shape[1:], conv.dilation) for conv in model.get_submodule(layer.name).convs]
        assert actual == [((1, 3, 3), (1, 1)), ((1, 5, 5), (1, 1))]


@pytest.mark.parametrize("index", [1, -1], ids=["stride_2", "map_smaller_than_kernel"])
def test_dilated_branch_matches_5x5_field_size(model, units, measure_unit_fields, index):
    fields = measure_unit_fields(index)
    assert [(field.position_count, field.size) for field in fields] == [(9, 3), (25, 5), (9, 5)]
    _, dense, dilated = fields
    weight = model.get_submodule(units[index].name).convs[1].weight.detach()
    assert_allclose(dense.input_gradient[1:-1, 1:-1], weight.abs().sum((0, 1)), rtol=1e-4)
    assert_allclose(dilated.input_gradient[1::2, 1::2], dense.input_gradient[1::2, 1::2], rtol=1e-4)


def test_receptive_field_grows_with_depth(model, measure_unit_fields):
    first_fields, last_fields = measure_unit_fields(0), measure_unit_fields(-1)
    # The stem is a 3×3 of stride 2, so k positions of its output cover 2k + 1 pixels.
    widths = [np.ptp(np.flatnonzero(field.image_gradient.any(axis=0))) + 1 for field in first_fields]
    assert widths == [7, 11, 11]
    assert last_fields[0].compute_effective_size(0.5) > 5 * first_fields[1].compute_effective_size(0.5)
    assert measure_unit_fields(1)[0].image_gradient.all()  # through the first unit's global pooling
    assert all(parameter.grad is None for parameter in model.parameters())


def test_effective_size_of_uniform_and_zero_gradients():
    gradient = np.pad(np.ones((5, 5)), ((1, 9), (6, 4)))
    uniform_field = ReceptiveField(3, 1, gradient, gradient)
    assert [uniform_field.compute_effective_size(fraction) for fraction in (0.01, 0.3, 0.9)] == [1, 3, 5]
    zero_field = ReceptiveField(3, 1, np.zeros_like(gradient), np.zeros_like(gradient))
    assert (zero_field.compute_effective_size(0.5), zero_field.size) == (0, 0)


def test_sknet_50_size_matches_timm():
    with torch.device("meta"):
        sknet = create_sknet(SKNetConfig())
        reference = timm.create_model("skresnext50_32x4d")
        x = torch.empty(1, 3, 224, 224)
    assert sum(parameter.numel() for parameter in sknet.parameters()) == 27_479_784
    assert sum(isinstance(module, SelectiveKernel) for module in sknet.modules()) == 16
    size = compute_model_size(SKNetConfig())
    assert (size.parameter_count, size.mac_count) == (count_parameters(reference), count_macs(reference, x))


@pytest.mark.parametrize("branch_count", [2, 3])
def test_unit_parameter_count_matches_page_formula(branch_count):
    def count_unit_parameters(channels):
        hidden_size = max(channels // 16, 32)
        branch_parameters = branch_count * (9 * channels**2 // 32 + 2 * channels)
        return branch_parameters + (branch_count + 1) * channels * hidden_size + 2 * hidden_size

    expected = 2 * sum(map(count_unit_parameters, (128, 256, 512, 1024)))
    assert compute_model_size(SKNetConfig(26, branch_count)).unit_parameter_count == expected


def test_dilation_saving_and_unchanged_rng_state():
    rng_state = torch.get_rng_state()
    configs = SKNetConfig(branch_count=1), SKNetConfig(), SKNetConfig(dilated=False)
    resnext_count, dilated_count, dense_count = (
        compute_model_size(config).parameter_count for config in configs
    )
    assert dense_count - dilated_count == 2_514_944 > dilated_count - resnext_count
    assert torch.equal(rng_state, torch.get_rng_state())


def test_create_sknet_rejects_unknown_depth():
    with pytest.raises(DynalensError, match="26, 50 or 101"):
        create_sknet(SKNetConfig(depth=18))
