import shutil

import pytest
import torch
import torchvision

from dynalens.backend import load_model
from dynalens.backend.models.checkpoint import save_checkpoint
from dynalens.backend.models.evaluation import compute_correctness, evaluate_directory
from dynalens.backend.models.metadata import create_example_input
from dynalens.backend.training.callbacks import TrainingCallback
from dynalens.backend.training.experiment import Experiment
from tests.support.synthetic_data import COLORS, MODEL_FACTORY, make_color_directory
from tests.support.training import create_cpu_experiment


def test_default_config_keeps_layers_dynamic(color_directory):
    experiment = create_cpu_experiment(color_directory, base=MODEL_FACTORY, scratch=True)
    run = experiment.run("dyrelu_b", 0, TrainingCallback())
    assert run.card.variation > 0.007
    assert run.card.recipe.caveats == ()

    is_active = []
    for layer in run.model[2], run.model[5]:
        layer.reduce.register_forward_hook(lambda module, inputs, output: is_active.append(output > 0))
    compute_correctness(run.model, experiment.data.validation)
    active_fractions = torch.cat(is_active, dim=1).float().mean(0)
    assert 0.1 < active_fractions.min() < active_fractions.max() < 0.9  # no unit is dead or always active


def test_card_reports_static_layers_and_chance_accuracy(color_directory):
    experiment = create_cpu_experiment(
        color_directory, base=MODEL_FACTORY, scratch=True, epochs=1, learning_rate=1e-6
    )
    card = experiment.run("dyrelu_b", 0, TrainingCallback()).card
    assert card.recipe.caveats == ("Its dynamic layers hardly vary between photos.",)
    assert "not clearly better than always naming the commonest class (33.3%)" in card.score.note


def test_freeze_base_trains_only_graft_and_head(color_directory, get_model, tmp_path):
    experiment = create_cpu_experiment(
        color_directory, base="relu", freeze_base=True, only=("blocks.6",), image_size=32, epochs=1
    )
    run = experiment.run("dyrelu_b", 0, TrainingCallback())
    base_weights = get_model("relu").state_dict()
    changed_keys = {key for key, weight in base_weights.items() if not torch.equal(weight, run.weights[key])}
    assert changed_keys == {"classifier.weight", "classifier.bias"}
    nonzero_expand_keys = [
        key for key, weight in run.weights.items() if key.endswith("expand.weight") and weight.any()
    ]
    assert nonzero_expand_keys == ["blocks.6.0.bn1.act.expand.weight", "blocks.6.0.bn2.act.expand.weight"]
    save_checkpoint(tmp_path / "model.safetensors", run.card, run.weights)
    batch = create_example_input(run.model)
    assert torch.equal(load_model(tmp_path / "model.safetensors")(batch), run.model(batch))


@pytest.mark.parametrize(
    ("variant", "image_size", "is_frozen"),
    [("dyrelu_b", None, True), ("mish", None, False), ("sk", 64, False)],
)
def test_batch_norm_is_frozen_unless_features_change(tmp_path, get_model, variant, image_size, is_frozen):
    data_directory = make_color_directory(tmp_path, 10)
    experiment = create_cpu_experiment(data_directory, base="relu", image_size=image_size, epochs=1)
    run = experiment.run(variant, 0, TrainingCallback())
    assert torch.equal(run.weights["bn2.running_mean"], get_model("relu").bn2.running_mean) == is_frozen
    assert run.card.score.top1 > 70


@pytest.mark.parametrize("name", ["shufflenet_v2_x0_5", "squeezenet1_1", "googlenet"])
def test_torchvision_base_checkpoint_round_trip(name, tmp_path, monkeypatch):
    """Random weights replace the download."""
    model_arguments = {"init_weights": False} if name == "googlenet" else {}
    random_model = torchvision.models.get_model(name, **model_arguments)
    monkeypatch.setattr(
        torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: random_model.state_dict()
    )
    data_directory = make_color_directory(tmp_path / "images", 3)
    experiment = create_cpu_experiment(data_directory, base=f"torchvision:{name}", image_size=64, epochs=1)
    initialized = experiment.initialize_model("dyrelu_a", 0)
    monkeypatch.setattr(Experiment, "initialize_model", lambda *_: initialized)
    run = experiment.run("dyrelu_a", 0, TrainingCallback())
    save_checkpoint(tmp_path / "model.safetensors", run.card, run.weights)
    batch = create_example_input(run.model)
    torch.testing.assert_close(load_model(tmp_path / "model.safetensors")(batch), initialized.model(batch))


def test_distillation_without_labels(color_directory, tmp_path):
    for path in color_directory.glob("*/*"):
        shutil.copy(path, tmp_path)
    experiment = create_cpu_experiment(
        tmp_path,
        base=MODEL_FACTORY,
        scratch=True,
        teachers=("tests.support.synthetic_data:create_color_teacher",),
        learning_rate=0.02,
        epochs=4,
    )
    run = experiment.run("sk", 0, TrainingCallback())
    assert run.card.classes == COLORS
    assert "as the teacher labels them" in run.card.score.dataset
    assert evaluate_directory(run.model, color_directory).top1 > 90
