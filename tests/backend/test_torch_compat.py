import torch
from torch import nn

from dynalens.backend import torch_compat


def test_norm_base_classes_cover_the_public_classes():
    assert isinstance(nn.BatchNorm1d(1), torch_compat.BatchNormBase)
    assert not isinstance(nn.InstanceNorm2d(1), torch_compat.BatchNormBase)
    for norm in nn.BatchNorm2d(1), nn.InstanceNorm2d(1):
        assert isinstance(norm, torch_compat.RunningStatisticsNormBase)


def test_child_registrations_include_repeats():
    relu = nn.ReLU()
    assert torch_compat.list_child_registrations(nn.Sequential(relu, relu)) == [("0", relu), ("1", relu)]


def test_has_children_and_has_own_buffers():
    model = nn.Sequential(nn.BatchNorm2d(1))
    assert [torch_compat.has_children(module) for module in model.modules()] == [True, False]
    assert [torch_compat.has_own_buffers(module) for module in model.modules()] == [False, True]


def test_unwrap_compiled_model():
    model = nn.Linear(1, 1)
    assert torch_compat.unwrap_compiled_model(torch.compile(model, backend="eager")) is model
    assert torch_compat.unwrap_compiled_model(model) is model


def test_override_module_call_skips_forward_and_hooks():
    module, hook_calls = nn.ReLU(), []
    module.register_forward_hook(lambda *args: hook_calls.append(args))
    torch_compat.override_module_call(module, torch.neg)
    assert module(torch.ones(1)).item() == -1
    assert hook_calls == []
