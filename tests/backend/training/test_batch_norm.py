import torch
from torch import nn

from dynalens.backend import DyReLU
from dynalens.backend.training.batch_norm import standardize_hyper_functions, update_batch_norm_statistics


def test_folding_hyper_function_norm_preserves_output():
    layer = DyReLU(16)
    x = 3 * torch.randn(8, 16, 4, 4) + 1
    initial_keys = layer.state_dict().keys()
    initial_output = layer(x)
    with standardize_hyper_functions(layer):
        update_batch_norm_statistics(layer, [x])
        expected = layer(x)
    assert layer.state_dict().keys() == initial_keys
    assert not torch.allclose(expected, initial_output, atol=0.01)
    torch.testing.assert_close(layer(x), expected, atol=1e-4, rtol=1e-4)


def test_running_mean_averages_all_batches():
    norm = nn.BatchNorm2d(2)
    batches = [torch.randn(4, 2, 3, 3) + offset for offset in (0, 5, 7)]
    update_batch_norm_statistics(norm, batches)
    torch.testing.assert_close(norm.running_mean, torch.cat(batches).mean((0, 2, 3)))
    assert (norm.momentum, norm.training) == (0.1, False)
