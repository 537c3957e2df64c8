"""The command line, from start to exit, against the import time of any PyTorch script."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.inputs import make_phone_jpeg
from dynalens.backend.models.profiling import benchmark_interleaved
from dynalens.backend.samples import samples
from tests.support.server import DYNALENS_EXECUTABLE

ROUNDS = 5


def main():
    with tempfile.TemporaryDirectory() as directory:
        large_path = Path(directory) / "large.jpg"
        large_path.write_bytes(make_phone_jpeg())
        commands = {
            "--help": [DYNALENS_EXECUTABLE, "--help"],
            "models": [DYNALENS_EXECUTABLE, "models"],
            "inspect, a sample": [DYNALENS_EXECUTABLE, "inspect", samples()[3].path, "--json"],
            "inspect, 12 megapixels": [DYNALENS_EXECUTABLE, "inspect", large_path, "--json"],
            "import torch, timm": [sys.executable, "-c", "import torch, timm"],
        }
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        timings = benchmark_interleaved(
            {name: partial(run, command) for name, command in commands.items()}, ROUNDS
        )
    print("Commands")
    for name, timing in timings.items():
        print(f"  {name:40}{timing}")


if __name__ == "__main__":
    main()
