"""`analyse` and `evaluate` against a DataLoader with hooks, and their scaling with the image count."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.baselines import copy_with_reference_dyrelu, register_hooks
from benchmarks.inputs import make_rotated_images
from benchmarks.report import run_and_print_benchmark
from dynalens.backend import DyReLU, analyse, load_model
from dynalens.backend.models.evaluation import evaluate_directory
from dynalens.backend.models.metadata import get_model_metadata

ROUNDS = 3
IMAGE_COUNT = 200
CLASSES = ("church", "golf ball")
JOBS = {"analyse": analyse, "evaluate": evaluate_directory}


def write_dataset(directory, images, copy_count=1):
    for index, image in enumerate(images):
        path = directory / CLASSES[index % 2] / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality=90)
        for copy_index in range(1, copy_count):
            path.with_stem(f"{index}-{copy_index}").hardlink_to(path)
    return directory


@torch.inference_mode()
def run_data_loader(model, directory, hooked_layers):
    """Keeps the predictions, and each hooked layer's coefficients and mean outputs."""
    preprocessing, outputs = get_model_metadata(model).preprocessing, []
    steps = (
        transforms.Resize(preprocessing.size),
        transforms.ToTensor(),
        transforms.Normalize(preprocessing.mean, preprocessing.std),
    )
    loader = DataLoader(ImageFolder(directory, transforms.Compose(steps)), 32)
    with (
        register_hooks(hooked_layers, lambda _, __, y: outputs.append(y.mean((2, 3)))),
        register_hooks([layer.expand for layer in hooked_layers], lambda _, __, z: outputs.append(z)),
    ):
        return [model(batch).argmax(1) for batch, _ in loader], outputs


def measure_time_and_peak_memory(job, directory):
    model, start_time = load_model("dyrelu_b"), time.perf_counter()
    JOBS[job](model, directory)
    return time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    model = load_model("dyrelu_b")
    reference_model, images = copy_with_reference_dyrelu(model), make_rotated_images(IMAGE_COUNT)
    hooked_layers = {
        "analyse": [layer for layer in reference_model.modules() if isinstance(layer, DyReLU)],
        "evaluate": [],
    }
    with tempfile.TemporaryDirectory() as root:
        small, many = (
            write_dataset(Path(root, "small"), images),
            write_dataset(Path(root, "many"), images, 10),
        )
        large = write_dataset(Path(root, "large"), [image.resize((4000, 3000)) for image in images[:16]])
        for job, function in JOBS.items():
            for title, directory in (
                (f"{IMAGE_COUNT} JPEGs of 500×375", small),
                ("16 of 12 megapixels", large),
            ):
                baseline = partial(run_data_loader, reference_model, directory, hooked_layers[job])
                run_and_print_benchmark(
                    f"{job}, {title}",
                    {"Dynalens": partial(function, model, directory), "A DataLoader": baseline},
                    ROUNDS,
                )
        # Each in a new process, whose peak memory is then its own.
        context = multiprocessing.get_context("forkserver")
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            for job in JOBS:
                for image_count, directory in (IMAGE_COUNT, small), (10 * IMAGE_COUNT, many):
                    seconds, peak = pool.submit(measure_time_and_peak_memory, job, directory).result()
                    print(f"{job}, {image_count:,} images, one run: {seconds:.1f} s, at most {peak:.0f} MB")


if __name__ == "__main__":
    main()
