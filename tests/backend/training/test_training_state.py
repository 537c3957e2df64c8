import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from dynalens.backend import DynalensError
from dynalens.backend.training.callbacks import TrainingCallback
from dynalens.backend.training.training_state import TrainingStateCheckpoint
from tests.support.synthetic_data import MODEL_FACTORY, create_model_without_norms, make_color_directory
from tests.support.training import create_cpu_experiment

DATA_DIRECTORY = Path(__file__).parents[2] / "data"


class RecordingCallback(TrainingCallback):
    def __init__(self, interrupt_after_epoch=None):
        self.interrupt_after_epoch = interrupt_after_epoch
        self.epochs = []

    def on_epoch_end(self, metrics):
        self.epochs.append(metrics.epoch)
        if metrics.epoch == self.interrupt_after_epoch:
            raise KeyboardInterrupt


@pytest.fixture
def make_experiment(tmp_path):
    data_directory = make_color_directory(tmp_path / "images", 10)
    return lambda base=MODEL_FACTORY, **options: create_cpu_experiment(
        data_directory, base=base, epochs=3, **options
    )


def interrupt_run(experiment, state_checkpoint, epoch=1, variant="prelu"):
    """Interrupt the run after `epoch`, and return the epochs that it trained."""
    callback = RecordingCallback(epoch)
    with pytest.raises(KeyboardInterrupt):
        experiment.run(variant, 0, callback, state_checkpoint)
    return callback.epochs


def finish_run(experiment, state_checkpoint, variant="prelu"):
    """Complete the run, and return the epochs that it trained."""
    callback = RecordingCallback()
    experiment.run(variant, 0, callback, state_checkpoint)
    state_checkpoint.discard()
    return callback.epochs


def test_force_preserves_state_of_other_run(make_experiment, tmp_path, caplog):
    path = tmp_path / "model.resume"
    first_experiment, second_experiment = make_experiment(), make_experiment(learning_rate=0.01)
    interrupt_run(first_experiment, TrainingStateCheckpoint(path))
    first_state = path.read_bytes()
    with pytest.raises(DynalensError, match="other images or options"):
        finish_run(second_experiment, TrainingStateCheckpoint(path))
    interrupt_run(second_experiment, TrainingStateCheckpoint(path, force=True), epoch=2)
    assert f"Keeping {path}" in caplog.text
    assert finish_run(second_experiment, TrainingStateCheckpoint(path)) == [3]
    assert path.read_bytes() == first_state
    assert finish_run(first_experiment, TrainingStateCheckpoint(path, force=True)) == [2, 3]
    assert list(tmp_path.glob("model*")) == []


def test_resume_ignores_rounding_in_fitted_head(make_experiment, tmp_path):
    path = tmp_path / "model.resume"
    experiment = make_experiment("relu", image_size=32)
    interrupt_run(experiment, TrainingStateCheckpoint(path), epoch=2)
    # Another thread count causes a difference of this size.
    perturbed_head = experiment.head._replace(weight=experiment.head.weight * (1 + 1e-6))
    assert finish_run(replace(experiment, head=perturbed_head), TrainingStateCheckpoint(path)) == [3]


def test_resume_rejects_other_base_weights(make_experiment, tmp_path):
    path = tmp_path / "model.resume"
    experiment = make_experiment()
    interrupt_run(experiment, TrainingStateCheckpoint(path))
    other_base = replace(experiment.base, create_model=create_model_without_norms)
    with pytest.raises(DynalensError, match="other images or options"):
        finish_run(replace(experiment, base=other_base), TrainingStateCheckpoint(path))


@pytest.mark.parametrize(
    ("variant", "base"),
    [("dyrelu_b", MODEL_FACTORY), ("frn_tlu", "tests.support.synthetic_data:create_model_with_1x1_map")],
)
def test_state_written_by_commit_7028722_resumes(make_experiment, tmp_path, variant, base):
    path = Path(shutil.copy(DATA_DIRECTORY / f"7028722-{variant}.resume", tmp_path))
    # The second interruption rewrites the file, which must resume too.
    assert interrupt_run(make_experiment(base), TrainingStateCheckpoint(path), 2, variant) == [2]
    assert finish_run(make_experiment(base), TrainingStateCheckpoint(path), variant) == [3]
