"""Renaming an identifier must not change a public spelling. test_sharing.py pins the links' parameters."""

import json
from pathlib import Path

import pytest

from dynalens.app.cli import training_setup
from dynalens.app.labs import LABS
from dynalens.backend import DynalensError
from dynalens.backend.training.comparison.results import Comparison
from dynalens.backend.training.options import TrainingOptions
from dynalens.components.reports.comparison import format_comparison_json
from tests.support.contracts import collect_spellings, list_key_paths

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
RELEASED_SPELLINGS = json.loads((DATA_DIRECTORY / "7028722-contracts.json").read_bytes())


def test_released_flags_and_file_keys_still_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DYNALENS_DEVICE", "cpu")
    actual = collect_spellings()
    missing = {name: set(expected) - actual.get(name, set()) for name, expected in RELEASED_SPELLINGS.items()}
    assert {name: spellings for name, spellings in missing.items() if spellings} == {}


def test_released_results_json_round_trip():
    expected = json.loads((DATA_DIRECTORY / "7028722-results.json").read_bytes())
    actual = json.loads(format_comparison_json(Comparison.model_validate(expected["details"])))
    assert list(actual) == list(expected)
    assert actual["table"] == expected["table"]
    assert list_key_paths(actual) == list_key_paths(expected) | {"details.outcomes.histories.explosion"}


def test_released_lab_paths_still_exist():
    expected = "atlas build-dyrelu dead-relus overconfidence normalisation separable selective-kernel search"
    assert {lab.url_path for lab in LABS} >= set(expected.split())


@pytest.mark.parametrize("command", ["train --variant sk", "compare"])
def test_every_training_flag_reaches_training_options(run_cli, command, tmp_path, monkeypatch):
    recorded_options = []

    def record_options(image_files, dataset_name, options, *args, **kwargs):
        recorded_options.append(options)
        raise DynalensError("Recorded.")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training_setup, "create_experiment", record_options)
    Path("image.png").touch()
    flags = (
        "--base relu --scratch --graft-alone --only a --only b --skip c --reduction 2 --teacher sk "
        "--epochs 3 --batch 4 --rate 0.5 --size 60 --crop 0.7 --no-flip --precision full --seed 8"
    )
    run_cli(*command.split(), ".", *flags.split())
    expected = TrainingOptions(
        base="relu",
        scratch=True,
        freeze_base=True,
        only=("a", "b"),
        skip=("c",),
        reduction=2,
        teachers=("sk",),
        epochs=3,
        batch_size=4,
        learning_rate=0.5,
        image_size=60,
        min_crop_area=0.7,
        flip=False,
        mixed_precision=False,
        seed=8,
    )
    assert recorded_options == [expected]
    assert expected.model_fields_set == set(TrainingOptions.model_fields)
