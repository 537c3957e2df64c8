"""The FRN graft adds `learned_eps` to exactly the layers whose input is 1×1."""

import pytest
import torch
from torch import nn

from dynalens.backend import FilterResponseNorm, graft, load_model
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.models.checkpoint import build_model, save_checkpoint
from dynalens.backend.models.metadata import ModelMetadata, create_example_input
from dynalens.backend.models.registry import list_bundled_models
from dynalens.backend.training.base_model import resolve_base_model
from dynalens.backend.training.initialization import initialize_model
from dynalens.backend.training.options import TrainingOptions


def get_frn_layers(model):
    return {path: module for path, module in model.named_modules() if isinstance(module, FilterResponseNorm)}


def get_learned_eps_paths(model):
    return {path for path, norm in get_frn_layers(model).items() if norm.learned_eps is not None}


def find_1x1_paths(model, image_size):
    map_sizes = {}
    for path, norm in get_frn_layers(model).items():
        norm.register_forward_pre_hook(lambda _, args, path=path: map_sizes.update({path: args[0].shape[2:]}))
    model(torch.randn(1, 3, image_size, image_size))
    return {path for path, map_size in map_sizes.items() if map_size == (1, 1)}


def create_card(image_size):
    preprocessing = Preprocessing(size=(image_size, image_size))
    return list_bundled_models()["frn_tlu"].model_copy(update={"preprocessing": preprocessing})


@pytest.mark.parametrize(
    ("option_overrides", "image_size", "expected_count"),
    [
        ({}, 32, 12),
        ({}, 64, 0),
        ({"base": "frn_tlu"}, 32, 12),
        ({"base": "frn_tlu", "scratch": True}, 32, 12),
    ],
)
def test_training_learns_eps_on_1x1_maps_only(option_overrides, image_size, expected_count):
    options = TrainingOptions(**option_overrides)
    metadata = ModelMetadata(Preprocessing(size=(image_size, image_size)), ("a", "b"))
    model = initialize_model(resolve_base_model(options), options, "frn_tlu", metadata, None, seed=0).model
    assert get_learned_eps_paths(model) == find_1x1_paths(model, image_size)
    assert sum(key.endswith("learned_eps") for key in model.state_dict()) == expected_count


def test_learned_eps_has_model_dtype_and_gradient():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.BatchNorm2d(4), nn.ReLU()
    model = graft(nn.Sequential(*layers).double(), "frn_tlu")
    model(create_example_input(model)).sum().backward()
    assert get_learned_eps_paths(model) == {"3"}
    assert model[3].learned_eps.grad.dtype == torch.float64


@pytest.mark.parametrize(("built_size", "saved_size"), [(64, 32), (32, 32), (32, 64)])
def test_checkpoint_restores_saved_eps(tmp_path, built_size, saved_size):
    """(64, 32) has a fixed ε on 1×1 maps, like the first release's checkpoints."""
    model = build_model(create_card(built_size))
    for path in get_learned_eps_paths(model):
        model.get_submodule(path).learned_eps.data.fill_(0.3)
    checkpoint_path = tmp_path / "frn.safetensors"
    save_checkpoint(checkpoint_path, create_card(saved_size), model.state_dict())
    restored_model = load_model(checkpoint_path)
    batch = torch.randn(2, 3, saved_size, saved_size)
    assert restored_model.state_dict().keys() == model.state_dict().keys()
    assert torch.equal(restored_model(batch), model(batch))
