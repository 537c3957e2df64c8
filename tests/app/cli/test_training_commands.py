import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dynalens.backend import DynalensError, load_model
from dynalens.backend.models.metadata import create_example_input, get_model_metadata
from dynalens.backend.models.model_card import read_card
from tests.support import synthetic_data
from tests.support.browser_actions import read_csv_rows
from tests.support.server import DYNALENS_EXECUTABLE, launch_chromium
from tests.support.synthetic_data import MODEL_FACTORY, create_model, make_color_directory

TINY_MODEL_FLAGS = "--base", MODEL_FACTORY, "--rate", "0.02"
SUBPROCESS_ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(Path(synthetic_data.__file__).parents[2]),
    "DYNALENS_DEVICE": "cpu",
    "OMP_NUM_THREADS": "1",
}


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """Its name must be escaped in HTML. Its parent becomes the working directory."""
    monkeypatch.chdir(tmp_path)
    return make_color_directory(tmp_path / "<b>images", 40)


def test_train_checkpoint_loads_in_other_commands(run_cli, data_directory):
    make_color_directory(data_directory / "val", 4, seed=1)
    make_color_directory(data_directory / "train", 6)
    (data_directory / "train/red/notes.txt").write_text("not an image")
    train_arguments = "train", data_directory, "--variant", "dyrelu_b"
    exit_code, output = run_cli(*train_arguments, "--epochs", 1, "--size", 32, "--json")
    result = json.loads(output)
    assert (exit_code, result["images"], result["classes"]) == (0, 12, ["blue", "green", "red"])
    assert sum("notes.txt" in reason for reason in result["skipped"]) == 1

    model_flags = "--model", "dyrelu_b.safetensors", "--json"
    _, output = run_cli("evaluate", data_directory, *model_flags)
    assert json.loads(output)["top1"] == pytest.approx(result["top1"], abs=0.01)
    _, output = run_cli("inspect", data_directory / "red/red0.png", *model_flags)
    assert [layer["kind"] for layer in json.loads(output)["layers"]] == ["dyrelu_b"] * 34 + ["relu"]
    assert sorted(path.name for path in Path().iterdir()) == ["<b>images", "dyrelu_b.safetensors"]
    assert "already exists; add --force" in run_cli(*train_arguments)[0]


def test_custom_architecture_checkpoint_requires_factory(run_cli, data_directory):
    path = "custom.safetensors"
    exit_code, _ = run_cli(
        "train", data_directory, "--variant", "sk", "--out", path, "--epochs", 4, *TINY_MODEL_FLAGS
    )
    assert exit_code == 0
    assert "package.module:factory@FILE" in run_cli("evaluate", data_directory, "--model", path)[0]
    _, output = run_cli("evaluate", data_directory, "--model", f"{MODEL_FACTORY}@{path}", "--json")
    assert json.loads(output)["top1"] > 90
    assert get_model_metadata(load_model(path, base=create_model())).classes == ("blue", "green", "red")
    with pytest.raises(DynalensError, match="no model or file"):
        load_model(MODEL_FACTORY)


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("train --variant relu7", "no variant 'relu7'"),
        (
            "train --variant sk --base tests.support.synthetic_data:nothing",
            "tests.support.synthetic_data:nothing could not build a model",
        ),
        ("train --variant sk --base os:getcwd", "must return a torch.nn.Module"),
        ("train --variant sk --base torch.nn:ReLU", "needs a classifier"),
        ("train --variant sk --graft-alone", "needs a trained base"),
        ("train --variant sk --rate nan", "above 0"),
        (f"train --variant sk --base {MODEL_FACTORY} --only 9", "no module in 9"),
        (f"train --variant sk --base {MODEL_FACTORY} --rate 1e30", "diverged in epoch 1"),
        ("train --variant sk --out missing/sk.safetensors", "cannot be written"),
        ("compare --variants relu,relu", "two or more different"),
        ("compare --variants relu,nonesuch", "no variant 'nonesuch'"),
    ],
)
def test_invalid_input_is_one_line_error_and_writes_no_file(run_cli, data_directory, command_line, expected):
    message, _ = run_cli(*command_line.split(), data_directory)
    assert expected in message
    assert "\n" not in message
    assert list(Path().iterdir()) == [data_directory.relative_to(Path.cwd())]


def test_killed_run_resumes_to_identical_checkpoint(data_directory):
    command = [DYNALENS_EXECUTABLE, "train", data_directory, "--variant", "dyrelu_b", "--epochs", "25"]
    command += TINY_MODEL_FLAGS
    uninterrupted_process = subprocess.Popen([*command, "--out", "expected"], env=SUBPROCESS_ENVIRONMENT)
    killed_process = subprocess.Popen([*command, "--out", "resumed"], env=SUBPROCESS_ENVIRONMENT)
    while not Path("resumed.resume").exists():
        assert killed_process.poll() is None
        time.sleep(0.01)
    killed_process.kill()
    killed_process.wait()
    assert not Path("resumed").exists()

    resumed_process = subprocess.run(
        [*command, "--out", "resumed"], env=SUBPROCESS_ENVIRONMENT, capture_output=True, text=True
    )
    assert (uninterrupted_process.wait(), resumed_process.returncode) == (0, 0)
    assert "Resuming after epoch" in resumed_process.stderr
    assert Path("resumed").read_bytes() == Path("expected").read_bytes()
    assert not Path("resumed.resume").exists()


def test_distributed_training_matches_single_process(run_cli, data_directory):
    base = "tests.support.synthetic_data:create_model_without_norms"
    arguments = ["train", data_directory, "--variant", "prelu", "--base", base, "--scratch", "--epochs", "3"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    torchrun += ["--nproc-per-node=2", "--no-python"]
    process = subprocess.run(
        [*torchrun, DYNALENS_EXECUTABLE, *arguments, "--out", "distributed"],
        env=SUBPROCESS_ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0
    assert (process.stdout.count("Wrote distributed."), process.stderr.count("Epoch 3")) == (1, 1)
    run_cli(*arguments, "--out", "single")
    torch.testing.assert_close(load_file("distributed"), load_file("single"), atol=1e-4, rtol=0)
    first_epoch, *_, last_epoch = read_card(Path("distributed")).history
    assert last_epoch.loss < first_epoch.loss


def test_compare_writes_table_checkpoints_and_offline_report(run_cli, data_directory, onnxruntime):
    flags = "--variants", "relu,dyrelu_b", "--seeds", 2, "--epochs", 4
    exit_code, output = run_cli("compare", data_directory, *flags, *TINY_MODEL_FLAGS)
    assert exit_code == 0
    assert "DY-ReLU-B: no measurable difference from ReLU" in output
    output_directory = Path("comparison")
    expected_names = ["dyrelu_b.safetensors", "relu.safetensors", "report.html", "results.json", "table.csv"]
    assert sorted(path.name for path in output_directory.iterdir()) == expected_names

    relu_row, dyrelu_row = read_csv_rows(output_directory / "table.csv")
    assert int(relu_row["params"]) == sum(parameter.numel() for parameter in create_model().parameters())
    assert float(dyrelu_row["gain_low"]) < float(dyrelu_row["gain"]) < float(dyrelu_row["gain_high"])
    assert int(dyrelu_row["onnx_bytes"]) > int(relu_row["onnx_bytes"]) > 4 * 0.9 * int(relu_row["params"])
    assert min(float(dyrelu_row["onnx_latency_ms"]), float(dyrelu_row["latency_ms"])) > 0
    assert len(read_card(output_directory / "dyrelu_b.safetensors").score.top1_by_seed) == 2
    assert "already exists" in run_cli("compare", data_directory)[0]
    with launch_chromium() as browser:
        page = browser.new_page(offline=True)
        page.goto((output_directory / "report.html").resolve().as_uri())
        assert page.locator("h1").inner_text().endswith("on <b>images")
        assert page.locator(".js-plotly-plot").count() == 6


def test_exported_onnx_matches_model(run_cli, data_directory, onnxruntime):
    flags = "--variant", "dyrelu_b", "--out", "custom", "--epochs", 1
    run_cli("train", data_directory, *flags, *TINY_MODEL_FLAGS)
    assert run_cli("export", "custom.onnx", "--model", f"{MODEL_FACTORY}@custom")[0] == 0
    model = load_model("custom", base=create_model())
    batch = create_example_input(model)
    [logits] = onnxruntime.InferenceSession("custom.onnx").run(None, {"pixels": batch.numpy()})
    np.testing.assert_allclose(logits, model(batch).detach(), atol=1e-4)
    assert "already exists" in run_cli("export", "custom.onnx")[0]
    assert "does not end in .onnx" in run_cli("export", "custom", "--force")[0]
