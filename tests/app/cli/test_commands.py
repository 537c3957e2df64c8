import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

from dynalens.backend.models.registry import get_bundled_model_path
from dynalens.backend.samples import samples
from tests.support.browser_actions import read_csv_rows
from tests.support.server import DYNALENS_EXECUTABLE, launch_chromium

IMAGE_PATH = samples()[0].path  # a French horn


@pytest.mark.parametrize(
    ("command_line", "expected"), [("--help", "inspect"), ("train --help", "--rate"), ("models", "dyrelu_b")]
)
def test_help_and_models_need_no_torch(command_line, expected):
    script = "import sys; sys.modules['torch'] = None; from dynalens.app.cli.main import main; main()"
    command = [sys.executable, "-c", script, *command_line.split()]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert expected in process.stdout


def test_help_imports_no_pydantic():
    script = "import sys; sys.modules['pydantic'] = None; from dynalens.app.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", script, "--help"], check=True, capture_output=True)


def test_models_json(run_cli):
    rows = {row["name"]: row for row in json.loads(run_cli("models", "--json")[1])}
    assert (len(rows), rows["relu"]["params"], round(rows["relu"]["top1"], 1)) == (14, 713_300, 64.2)
    assert rows["imagenet_relu6"]["macs"] == pytest.approx(300e6, rel=0.01)  # MobileNetV2's published cost


@pytest.mark.parametrize(
    ("model_name", "layer_index", "key", "row_count"),
    [
        ("dyrelu_a", 0, "slopes", 1),
        ("dyrelu_b", 0, "intercepts", 16),
        ("dyrelu_c", 0, "spatial", 64),
        ("sk", 1, "attention", 16),
        ("frn_tlu", 0, "thresholds", 16),
    ],
)
def test_inspect_json(run_cli, get_trace, model_name, layer_index, key, row_count):
    exit_code, output = run_cli("inspect", IMAGE_PATH, "--model", model_name, "--json")
    result = json.loads(output)
    assert (exit_code, result) == (0, get_trace(model_name).as_json())
    prediction_keys = [list(prediction) for prediction in result["predictions"]]
    assert prediction_keys == [["index", "label", "probability"]] * 5
    assert len(result["layers"][layer_index][key]) == row_count
    assert list(result["layers"][layer_index]["input"]) == ["mean", "std", "min", "max", "zero_share"]


def test_inspect_accepts_checkpoint_path(run_cli):
    exit_code, output = run_cli("inspect", IMAGE_PATH, "--model", get_bundled_model_path("sk"))
    assert exit_code == 0
    assert "French horn" in output
    assert "blocks.1.0.conv_dw" in output


def test_inspect_report_opens_offline_and_overwrites_only_with_force(run_cli, tmp_path):
    image_path = shutil.copy(IMAGE_PATH, tmp_path / "<i>&.jpg")
    report_path = tmp_path / "report.html"
    report_path.write_text("existing content")
    assert "already exists" in run_cli("inspect", image_path, "--html", report_path)[0]
    assert report_path.read_text() == "existing content"
    assert run_cli("inspect", image_path, "--html", report_path, "--force")[0] == 0
    with launch_chromium() as browser:
        page = browser.new_page(offline=True)
        page.goto(report_path.as_uri())
        page.wait_for_function("document.querySelectorAll('.js-plotly-plot').length == 6")
        assert page.inner_text("h1") == "<i>&.jpg through dyrelu_b"
        assert "<i>&.jpg" in page.locator(".dl-legend").first.inner_text()


def test_unreachable_hub_is_one_line_error_without_retries(tmp_path):
    with socket.socket() as refusing_socket:
        refusing_socket.bind(("127.0.0.1", 0))  # without `listen`, so connections are refused
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{refusing_socket.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": str(10**9),  # above the maximum socket timeout
        }
        command = [DYNALENS_EXECUTABLE, "inspect", IMAGE_PATH, "--model", "imagenet_sk"]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
    [line] = process.stderr.splitlines()
    assert process.returncode == 1
    assert "could not be downloaded from the model hub" in line


def test_file_created_during_command_is_not_overwritten(run_cli, monkeypatch, tmp_path):
    csv_path = tmp_path / "predictions.csv"
    monkeypatch.setattr(
        "dynalens.app.cli.commands.analyse.print_skipped", lambda _: csv_path.write_text("existing content")
    )
    assert "already exists" in run_cli("analyse", IMAGE_PATH.parent, "--csv", csv_path)[0]
    assert csv_path.read_text() == "existing content"


def test_inspect_npz(run_cli, get_trace, tmp_path):
    assert run_cli("inspect", IMAGE_PATH, "--npz", tmp_path / "trace.npz")[0] == 0
    with np.load(tmp_path / "trace.npz") as arrays:
        np.testing.assert_array_equal(arrays["bn1.act/slopes"], get_trace("dyrelu_b")["bn1.act"].slopes)


def test_analyse_json_table_csv_and_report(run_cli, tmp_path):
    data_directory = tmp_path / "<i>"
    for class_name in ("French horn", "tench", "@other"):
        (data_directory / class_name).mkdir(parents=True)
        shutil.copy(IMAGE_PATH, data_directory / class_name / "a.jpg")
    result = json.loads(run_cli("analyse", data_directory, "--json")[1])
    assert (result["images"], result["labelled"], result["top1"]) == (3, 2, 50)
    assert result["confusion"]["counts"] == [[1, 0], [1, 0]]
    assert list(result["layers"][0]["coefficients"][0]["variance"]) == ["channels", "classes", "photos"]

    csv_path, report_path = tmp_path / "predictions.csv", tmp_path / "report.html"
    exit_code, output = run_cli(
        "analyse", data_directory, "--model", "sk", "--csv", csv_path, "--html", report_path
    )
    assert exit_code == 0
    assert "right for 50.0% on the 2" in output
    assert "blocks.1.0.conv_dw" in output
    assert [row["label"] for row in read_csv_rows(csv_path)] == ["'@other", "French horn", "tench"]
    assert "already exists" in run_cli("analyse", data_directory, "--csv", csv_path)[0]
    with launch_chromium() as browser:
        page = browser.new_page(offline=True)
        page.goto(report_path.as_uri())
        page.wait_for_function("document.querySelectorAll('.js-plotly-plot').length == 5")
        assert page.inner_text("h1") == "<i> through sk"


def test_evaluate_json(run_cli, tmp_path):
    for class_name in ("French horn", "tench"):
        (tmp_path / class_name).mkdir()
        shutil.copy(IMAGE_PATH, tmp_path / class_name)
    result = json.loads(run_cli("evaluate", tmp_path, "--json")[1])
    assert (result["top1"], result["images"]) == (50, 2)


def test_results_state_split_and_classes(run_cli, tmp_path):
    data_directory, report_path = tmp_path / "dataset", tmp_path / "report.html"
    for class_directory in ("Training/church", "Training/tench", "Testing/French horn", "Testing/tench"):
        (data_directory / class_directory).mkdir(parents=True)
        shutil.copy(IMAGE_PATH, data_directory / class_directory)
    split = "Testing/ (not used: Training/)"
    classes = {"French horn", "tench"}
    for command in "evaluate", "analyse":
        result = json.loads(run_cli(command, data_directory, "--json")[1])
        assert (result["top1"], result["split"], set(result["classes"])) == (50, split, classes)
    assert f"Split: {split}. Classes: " in run_cli("evaluate", data_directory)[1]
    expected = f"Split: {split}. Classes: French horn, tench."
    assert expected in run_cli("analyse", data_directory, "--html", report_path)[1]
    assert expected in report_path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["inspect", "missing.jpg"], "missing.jpg cannot be read"),
        (["inspect", __file__], "test_commands.py is not an image"),
        (["inspect", IMAGE_PATH, "--model", "nonesuch"], "no model or file 'nonesuch'"),
        (["inspect", IMAGE_PATH, "--model", __file__], "not a safetensors file"),
        (["inspect", IMAGE_PATH, "--device", "abacus"], "no device 'abacus'"),
        (["inspect", IMAGE_PATH, "--html", "missing/report.html"], "cannot be written"),
        (["inspect", IMAGE_PATH, "--modle", "sk"], "No such option"),
        (["inspect"], "Missing argument"),
        (["evaluate", "missing"], "missing is not a folder"),
        (["analyse", "missing"], "missing is not a folder"),
        (["analyse", ".", "--csv", "same", "--html", "same"], "two different outputs"),
        (["serve", "--device", "abacus"], "no device 'abacus'"),
        (["serve", "--port", "0"], "--port"),
    ],
)
def test_invalid_input_is_one_line_error(run_cli, arguments, expected):
    message, output = run_cli(*arguments)  # `sys.exit(message)` prints it, and exits with status 1
    assert expected in message
    assert "\n" not in message
    assert output == ""
