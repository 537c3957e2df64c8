import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

from dynalens.backend import DynalensError
from dynalens.backend.data.augmentation import Augmentation
from dynalens.backend.models.evaluation import compute_correctness
from dynalens.backend.training.config import TrainingConfig
from dynalens.backend.training.loop import TrainingError, train_model
from dynalens.backend.training.metrics import compute_dynamic_metrics
from dynalens.backend.training.training_state import TrainingStateCheckpoint
from tests.support.training import create_tiny_model, make_tiny_dataset

CONFIG = TrainingConfig(
    epochs=4, batch_size=16, learning_rate=0.02, weight_decay=0.1, augmentation=Augmentation(12, 0.5, 0.2)
)


@pytest.mark.parametrize("variant", ["relu", "dyrelu_b", "dyrelu_c", "sk", "frn_tlu", "groupnorm"])
def test_training_reaches_high_accuracy(variant):
    model = create_tiny_model(variant)
    validation_set = make_tiny_dataset(60, 1)
    history = train_model(model, make_tiny_dataset(160, 0), validation_set, CONFIG, seed=0, eval_interval=3)
    assert [metrics.epoch for metrics in history] == [3, 4]
    correct_count = int(compute_correctness(model, validation_set).sum())
    assert history[-1].top1 == 100 * correct_count / len(validation_set) > 90
    assert not any(module.training for module in model.modules())


def test_training_keeps_dyrelu_dynamic():
    model = create_tiny_model("dyrelu_b")
    validation_set = make_tiny_dataset(6, 1)
    assert compute_dynamic_metrics(model.eval(), validation_set)["variation"] == 0
    config = replace(CONFIG, epochs=12)
    history = train_model(model, make_tiny_dataset(160, 0), validation_set, config, seed=0)
    expected = compute_dynamic_metrics(model, validation_set)["variation"]
    assert history[-1].variation == pytest.approx(expected, rel=1e-3)
    assert history[-1].variation > 0.03


def test_batches_depend_only_on_seed():
    def collect_batches(variant, seed):
        batches = []

        def record_batch(images):
            batches.append(images)
            return torch.full((len(images), 3), 1 / 3)

        model = create_tiny_model(variant)
        train_model(
            model, make_tiny_dataset(32, 0), make_tiny_dataset(3, 1), CONFIG, seed=seed, teacher=record_batch
        )
        return torch.cat(batches)

    assert torch.equal(collect_batches("relu", 0), collect_batches("dyrelu_b", 0))
    assert not torch.equal(collect_batches("relu", 0), collect_batches("relu", 1))


def test_teacher_replaces_labels():
    def predict_next_color(images):
        return torch.eye(3)[(images.mean((1, 2)).argmax(1) + 1) % 3]

    model = create_tiny_model("relu")
    validation_set = make_tiny_dataset(60, 1)
    train_model(model, make_tiny_dataset(160, 0), validation_set, CONFIG, seed=0, teacher=predict_next_color)
    relabeled_set = replace(validation_set, labels=(validation_set.labels + 1) % 3)
    assert compute_correctness(model, relabeled_set).sum() > 54


def test_frozen_layers_keep_weights_and_statistics():
    model = create_tiny_model("dyrelu_b")
    model[:2].requires_grad_(False)
    initial_model = copy.deepcopy(model)
    train_model(model, make_tiny_dataset(32, 0), make_tiny_dataset(3, 1), CONFIG, seed=0)
    torch.testing.assert_close(model[:2].state_dict(), initial_model[:2].state_dict(), atol=0, rtol=0)
    assert not torch.equal(model[4].running_mean, initial_model[4].running_mean)


def test_divergence_aborts_training():
    model = create_tiny_model("relu")
    config = replace(CONFIG, learning_rate=1e30)
    with pytest.raises(DynalensError, match="diverged in epoch 1"):
        train_model(model, make_tiny_dataset(160, 0), make_tiny_dataset(3, 1), config, seed=0)


def test_chance_level_loss_aborts_training():
    dataset = make_tiny_dataset(160, 0)
    blank_dataset = replace(dataset, images=torch.zeros_like(dataset.images))
    history = []
    with pytest.raises(TrainingError, match="still at chance after 24 epochs"):
        train_model(
            create_tiny_model("relu"),
            blank_dataset,
            make_tiny_dataset(3, 1),
            replace(CONFIG, epochs=36),
            seed=0,
            on_epoch_end=history.append,
        )
    assert len(history) == 23


def test_mixed_precision_is_close_to_full_precision():
    def compute_final_metrics(mixed_precision):
        model = create_tiny_model("dyrelu_b")
        config = replace(CONFIG, mixed_precision=mixed_precision)
        return train_model(model, make_tiny_dataset(160, 0), make_tiny_dataset(60, 1), config, seed=0)[-1]

    mixed_metrics, full_metrics = compute_final_metrics(True), compute_final_metrics(False)
    assert mixed_metrics.top1 > 90
    assert 0 < abs(mixed_metrics.loss - full_metrics.loss) < 0.05


@pytest.mark.parametrize("variant", ["dyrelu_b", "sk"])
def test_resumed_run_equals_uninterrupted_run(tmp_path, variant):
    def run_training(state_checkpoint, progress=iter):
        model = create_tiny_model(variant).insert(8, nn.Dropout(0.3))
        model.pretrained_cfg = {}  # marks a timm model, which trains in channels-last format
        history = train_model(
            model,
            make_tiny_dataset(64, 0),
            make_tiny_dataset(6, 1),
            CONFIG,
            seed=3,
            state_checkpoint=state_checkpoint,
            progress=progress,
        )
        return model.state_dict(), history

    def interrupt_in_third_epoch(steps):
        yield from steps[:10]
        raise KeyboardInterrupt

    resumed_steps = []

    def record_steps(steps):
        resumed_steps.extend(steps)
        return steps

    state_checkpoint = TrainingStateCheckpoint(tmp_path / "run.resume", fingerprint="original")
    with pytest.raises(KeyboardInterrupt):
        run_training(state_checkpoint, interrupt_in_third_epoch)
    with pytest.raises(DynalensError, match="other images or options"):
        replace(state_checkpoint).bind_run("different")
    actual_weights, actual_history = run_training(state_checkpoint, record_steps)
    expected_weights, expected_history = run_training(None)
    assert resumed_steps == list(range(8, 16))
    assert actual_history == expected_history
    torch.testing.assert_close(actual_weights, expected_weights, atol=0, rtol=0)
