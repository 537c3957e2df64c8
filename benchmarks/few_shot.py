"""`dynalens train` from start to exit: a graft on pretrained MobileNetV2, with 30 images a class."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from dynalens.backend.data.class_names import decode_class_name
from tests.support.server import DYNALENS_EXECUTABLE

BASE = "timm:mobilenetv2_100.ra_in1k"
IMAGES_PER_CLASS = 30
IMAGENETTE = (
    "tench,English springer,cassette player,chain saw,church,"
    "French horn,garbage truck,gas pump,golf ball,parachute"
)


def link_subset(data_directory, subset_directory, *, named):
    """Unless `named`, class directories are numbered, so that the pretrained classifier cannot be reused."""
    class_directories = [
        path
        for path in sorted((data_directory / "train").iterdir())
        if decode_class_name(path.name) in IMAGENETTE.split(",")
    ]
    (subset_directory / "val").mkdir()
    for index, source in enumerate(class_directories):
        name = source.name if named else f"class-{index}"
        (subset_directory / "val" / name).symlink_to(data_directory / "val" / source.name)
        (subset_directory / "train" / name).mkdir(parents=True)
        for path in random.Random(1).sample(sorted(source.iterdir()), IMAGES_PER_CLASS):
            (subset_directory / "train" / name / path.name).symlink_to(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="As for `make weights`.")
    data_directory = parser.parse_args().data_directory.resolve()
    for variant, named in ("dyrelu_b", True), ("dyrelu_b", False), ("sk", False):
        with tempfile.TemporaryDirectory() as subset_directory:
            link_subset(data_directory, Path(subset_directory), named=named)
            command = [
                DYNALENS_EXECUTABLE,
                "train",
                subset_directory,
                "--variant",
                variant,
                "--base",
                BASE,
                "--json",
            ]
            start_time = time.perf_counter()
            result = json.loads(
                subprocess.run(command, cwd=subset_directory, check=True, capture_output=True).stdout
            )
        print(
            f"{variant}, {'named' if named else 'numbered'} classes: {result['top1']:.1f}% "
            f"of {result['images']:,} in {time.perf_counter() - start_time:.0f} s; "
            f"variation {result['variation']:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
