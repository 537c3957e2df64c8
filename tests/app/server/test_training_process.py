import shutil
import subprocess
from pathlib import Path
from threading import Event

import pytest
import torch
from safetensors.torch import load

from dynalens.app.server.job_queue import Job, JobCancelledError, JobQueue
from dynalens.app.server.training_process import (
    TrainingRequest,
    TrainingStatus,
    open_training_archive,
    run_training_process,
)
from dynalens.backend import DynalensError
from dynalens.backend.models.onnx_export import has_onnx
from dynalens.backend.training.callbacks import EXPORTING_LABEL, SCORING_LABEL, TrainingCallback
from dynalens.backend.training.experiment_factory import create_experiment
from dynalens.backend.training.options import TrainingOptions
from tests.support import synthetic_data
from tests.support.synthetic_data import MODEL_FACTORY, make_color_directory


@pytest.fixture
def training_request(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(synthetic_data.__file__).parents[2]))
    path = Path(shutil.make_archive(tmp_path / "set", "zip", make_color_directory(tmp_path / "images", 10)))
    options = TrainingOptions(base=MODEL_FACTORY, epochs=2)
    return TrainingRequest(path.name, path.read_bytes(), "set", options, ["prelu"], 1, torch.device("cpu"))


@pytest.fixture
def processes(monkeypatch):
    """The subprocesses that the test starts."""
    started_processes = []
    start_process = subprocess.Popen

    def record_process(*args, **kwargs):
        started_processes.append(start_process(*args, **kwargs))
        return started_processes[-1]

    monkeypatch.setattr(subprocess, "Popen", record_process)
    return started_processes


def test_result_is_independent_of_server_rng_state(training_request):
    initial_state = torch.get_rng_state()
    random_values = []
    result = run_training_process(training_request, Job(), lambda _: random_values.append(torch.rand(1)))
    torch.set_rng_state(initial_state)
    assert random_values
    assert random_values == [torch.rand(1) for _ in random_values]  # training did not reseed this process

    image_files = open_training_archive(training_request.file_name, training_request.archive)
    experiment = create_experiment(
        image_files, "set", training_request.options, [], TrainingCallback(), device=training_request.device
    )
    expected_weights = experiment.run("prelu", 0, TrainingCallback()).weights
    torch.testing.assert_close(load(result.checkpoints["prelu"]), expected_weights)


def test_cancel_kills_process_during_export(training_request, processes):
    last_phase = EXPORTING_LABEL if has_onnx() else SCORING_LABEL
    reached_last_phase = Event()

    def record_update(update):
        if isinstance(update, TrainingStatus) and update.label.startswith(last_phase):
            reached_last_phase.set()

    job = JobQueue().submit(lambda job: run_training_process(training_request, job, record_update))
    assert reached_last_phase.wait(180)
    job.cancel()
    assert isinstance(job.future.exception(60), JobCancelledError)
    assert processes[0].returncode is not None


def test_killed_process_is_one_line_error(training_request, processes):
    with pytest.raises(DynalensError, match="ended unexpectedly"):
        run_training_process(training_request, Job(), lambda _: processes[0].kill())
