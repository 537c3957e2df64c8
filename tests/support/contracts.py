"""The public spellings of the command line: flags, and the keys of the JSON, CSV, NPZ and checkpoint files.

`python -m tests.support.contracts FILE` records them, as in tests/data/7028722-contracts.json.
"""

import io
import json
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer
from safetensors import safe_open

from dynalens.app.cli.main import app
from dynalens.backend.training.comparison import runner
from tests.support.synthetic_data import MODEL_FACTORY, make_color_directory

TRAINING_FLAGS = f"--base {MODEL_FACTORY} --epochs 1 --json"


def run_command(command_line):
    with redirect_stdout(io.StringIO()) as output:
        app(command_line.split(), standalone_mode=False)
    return json.loads(output.getvalue())


def list_key_paths(value, prefix=""):
    """The dotted paths of all keys in a JSON value, such as "layers.input.mean". List indices are omitted."""
    if isinstance(value, dict):
        nested = (list_key_paths(item, f"{prefix}{key}.") for key, item in value.items())
        return {prefix + key for key in value}.union(*nested)
    if isinstance(value, list):
        return set().union(*(list_key_paths(item, prefix) for item in value))
    return set()


def list_flags(command):
    options = (parameter for parameter in command.params if parameter.param_type_name == "option")
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def read_csv_columns(path):
    """The column names with their indices, since the order is public too."""
    header = Path(path).read_text("utf-8-sig").splitlines()[0]
    return {f"{index}: {name}" for index, name in enumerate(header.replace('"', "").split(","))}


def collect_spellings():
    """Run every command that prints JSON. The commands write their files in the working directory."""
    commands = typer.main.get_command(app).commands
    spellings = {f"{name} flags": list_flags(command) for name, command in commands.items()}
    make_color_directory(Path("images"), 3, names=["church", "tench"])
    for model_name in "dyrelu_c", "sk", "frn_tlu":
        output = run_command(f"inspect images/tench/ten0.png --model {model_name} --json --npz x.npz --force")
        spellings[f"inspect {model_name} JSON"] = list_key_paths(output)
        with np.load("x.npz") as arrays:
            spellings[f"inspect {model_name} NPZ"] = {key.rpartition("/")[2] for key in arrays}
    for command_line in (
        "models --json",
        "evaluate images --json",
        "analyse images --json --csv images.csv",
        f"train images --variant dyrelu_b {TRAINING_FLAGS}",
    ):
        spellings[f"{command_line.split()[0]} JSON"] = list_key_paths(run_command(command_line))
    spellings["analyse CSV"] = read_csv_columns("images.csv")
    with safe_open("dyrelu_b.safetensors", framework="numpy") as checkpoint:
        spellings["checkpoint metadata"] = list_key_paths(json.loads(checkpoint.metadata()["dynalens"]))
        spellings["checkpoint tensors"] = set(checkpoint.keys())
    with patch.object(runner, "has_onnx", return_value=False):  # the export is slow, and adds no key
        results = run_command(f"compare images --variants relu,sk --seeds 1 {TRAINING_FLAGS}")
    spellings["compare JSON"] = list_key_paths(results | {"details": None})  # documented as unstable
    spellings["compare CSV"] = read_csv_columns("comparison/table.csv")
    spellings["compare files"] = {path.name for path in Path("comparison").iterdir()}
    return spellings


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        recorded_spellings = collect_spellings()
    lines = (
        f"{json.dumps(name)}: {json.dumps(sorted(values))}" for name, values in recorded_spellings.items()
    )
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
