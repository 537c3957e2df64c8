from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn
from torchvision import models

from dynalens.backend import DynalensError, DyReLU, SelectiveKernel, graft, trace
from dynalens.backend.models.graft.variants import VARIANTS


def create_small_model(activation=nn.ReLU):
    def create_block(in_channels):
        return nn.Conv2d(in_channels, 8, 3, padding=1), nn.BatchNorm2d(8), activation()

    return nn.Sequential(
        *create_block(3), *create_block(8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)
    )


class FunctionalModel(nn.Module):
    """Calls its activations and dropout as functions."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 4, 3)
        self.conv2 = nn.Conv2d(4, 8, 3, 1, 1)
        self.norm = nn.BatchNorm2d(8)
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        x = self.norm(self.conv2(F.relu(self.conv1(x)))).relu()
        return self.head(F.dropout(x.mean((2, 3)), 0.5, self.training))


@torch.no_grad()
def calibrate_batch_norms(model):
    """Set running statistics from one batch, with scales large enough that ReLU6 saturates."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
            module.weight.uniform_(1, 4)
            module.bias.normal_()
    model.train()(torch.randn(8, 3, 64, 64))
    return model.eval()


@pytest.mark.parametrize("variant", ["dyrelu_a", "dyrelu_b", "sk"])
@pytest.mark.parametrize(
    "create_model",
    [
        create_small_model,
        lambda: timm.create_model("mobilenetv2_035"),
        lambda: models.mobilenet_v2(width_mult=0.25),
        lambda: models.ResNet(models.resnet.Bottleneck, [1, 1, 1, 1], width_per_group=8),
        FunctionalModel,
    ],
    ids=["sequential", "timm", "torchvision", "reused", "functional"],
)
def test_graft_preserves_output(create_model, variant):
    model = calibrate_batch_norms(create_model()).double()
    x = torch.randn(2, 3, 64, 64).double()
    grafted_model = graft(model, variant)
    assert any(isinstance(module, DyReLU | SelectiveKernel) for module in grafted_model.modules())
    torch.testing.assert_close(grafted_model(x), model(x))
    assert not grafted_model.graft_report.needs_training


@pytest.mark.parametrize("variant", VARIANTS)
def test_graft_and_trace_every_variant(variant, cat_image):
    model = create_small_model().eval()
    kinds = [layer.kind for layer in trace(graft(model, variant), cat_image).layers]
    expected_kinds = {
        "none": [],
        "sk": ["relu", "sk"],
        "frn_tlu": ["tlu", "tlu"],
        "groupnorm": ["relu", "relu"],
    }.get(variant, [variant, variant])
    assert kinds == expected_kinds
    assert [layer.kind for layer in trace(model, cat_image).layers] == ["relu", "relu"]


def test_each_activation_call_gets_separate_module(cat_image):
    relu = nn.ReLU()
    shared_relu_model = nn.Sequential(nn.Conv2d(3, 4, 3), relu, nn.Conv2d(4, 6, 3), relu)
    cases = [(shared_relu_model, {"1": 4, "3": 6}), (FunctionalModel(), {"relu": 4, "relu_2": 8})]
    for model, expected_channel_counts in cases:
        layers = trace(graft(model, "dyrelu_b"), cat_image).layers
        assert {layer.name: len(layer.slopes) for layer in layers} == expected_channel_counts


def test_rewritten_forward_respects_training_mode():
    model = FunctionalModel().eval()
    x = torch.randn(4, 3, 8, 8)
    grafted_model = graft(model, "dyrelu_b")
    assert isinstance(grafted_model, FunctionalModel)
    for training in (True, False):
        torch.manual_seed(1)
        actual = grafted_model.train(training)(x)
        torch.manual_seed(1)
        expected = model.train(training)(x)
        torch.testing.assert_close(actual, expected)


def test_graft_does_not_affect_other_threads():
    other_model = nn.Linear(2, 2)
    other_input = torch.ones(2)
    other_outputs = []

    class ThreadSpawningModel(FunctionalModel):
        def forward(self, images):
            with ThreadPoolExecutor() as pool:
                other_outputs.append(pool.submit(other_model, other_input).result())
            return super().forward(images)

    assert len(graft(ThreadSpawningModel(), "mish").graft_report.changes) == 2
    assert all(torch.equal(output, other_model(other_input)) for output in other_outputs)


def test_report_lists_untraceable_forward():
    class DataDependentSequential(nn.Sequential):
        def forward(self, x):
            return super().forward(F.relu(x) if x.sum() > -1e9 else x)

    report = graft(nn.Sequential(DataDependentSequential(*create_small_model())), "dyrelu_b").graft_report
    assert report.out_of_reach == ("0",)
    assert len(report.changes) == 2
    assert "inside 0 could not be reached" in str(report)


@pytest.mark.parametrize("variant", ["dyrelu_b", "prelu", "mish"])
@pytest.mark.parametrize("model_name", ["convnext_atto", "test_vit"])
def test_graft_channels_last_activations(model_name, variant, cat_image):
    model = timm.create_model(model_name)
    grafted_model = graft(model, variant)
    expected = [(variant, layer.channels) for layer in trace(model, cat_image).layers]
    assert [(layer.kind, layer.channels) for layer in trace(grafted_model, cat_image).layers] == expected


def test_report_counts_changes_params_and_macs():
    report = graft(create_small_model().eval(), "dyrelu_b", only="5").graft_report
    assert report.changes == (("5", "ReLU", "DyReLU"),)
    assert report.params[1] - report.params[0] == (8 * 8 + 8) + (8 * 32 + 32)
    assert report.macs[1] - report.macs[0] == 8 * 8 + 8 * 32
    assert "replaces 1 layer." in str(report)


@pytest.mark.parametrize(
    ("activation", "variant", "needs_training"),
    [
        (nn.ReLU6, "dyrelu_a", False),
        (nn.SiLU, "swish_beta", False),
        (nn.SiLU, "sk", False),
        (nn.ReLU6, "relu", True),  # although no activation in this model exceeds 6
        (nn.SiLU, "dyrelu_b", True),
        (nn.ReLU, "dyrelu_c", True),
        (nn.ReLU, "frn_tlu", True),
        (nn.ReLU, "groupnorm", True),
    ],
)
def test_needs_training_is_reported_and_logged(caplog, activation, variant, needs_training):
    assert graft(create_small_model(activation), variant).graft_report.needs_training == needs_training
    assert ("needs training" in caplog.text) == needs_training


def test_pattern_matches_descendants():
    model = timm.create_model("mobilenetv2_035")
    changes = graft(model, "mish", only="blocks.1", skip="*.bn2").graft_report.changes
    assert [change.path for change in changes] == ["blocks.1.0.bn1.act", "blocks.1.1.bn1.act"]
    with pytest.raises(DynalensError, match="no module in blocs"):
        graft(model, "mish", only="blocs")


def test_skip_excludes_modules():
    grafted_model = graft(create_small_model(), "mish", skip="2")
    assert type(grafted_model[2]) is nn.ReLU
    assert type(grafted_model[5]) is nn.Mish


@pytest.mark.parametrize(
    ("activation", "variant", "expected_message"),
    [(nn.ReLU, "relu7", "no variant"), (nn.Identity, "mish", "no module")],
)
def test_rejects_invalid_graft(activation, variant, expected_message):
    with pytest.raises(DynalensError, match=expected_message):
        graft(create_small_model(activation), variant)
