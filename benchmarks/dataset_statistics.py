"""Dataset statistics against batched inference alone: from decoded images, and from JPEG files."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.inputs import make_rotated_images
from dynalens.backend import load_model
from dynalens.backend.analysis.dataset_statistics.collector import StatisticsCollector, analyse
from dynalens.backend.data.transforms import resize_and_crop
from dynalens.backend.device import describe_device, get_reference_parameter
from dynalens.backend.models.batching import estimate_batch_size, preprocess_batch
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.models.profiling import benchmark_interleaved, run_forward

ROUNDS = 5
MODELS = ("dyrelu_b", "sk", "relu")


def run_inference(model, batches):
    for batch in batches:
        run_forward(model, batch)


def collect_statistics(model, batches):
    collector = StatisticsCollector(model, sum(map(len, batches)))
    for index, images in enumerate(batches):
        collector.add_batch(images, [("image", str(index // 4))] * len(images))
    return collector.compute_statistics()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    image_count = 256 if device == "cpu" else 4096
    images = make_rotated_images(256)
    with tempfile.TemporaryDirectory() as directory:
        for index, image in enumerate(images):
            image.save(Path(directory) / f"{index}.jpg", quality=90)
        for name in MODELS:
            model = load_model(name, device=device)
            resized = np.stack(
                [resize_and_crop(image, get_model_metadata(model).preprocessing) for image in images]
            )
            batches = (
                torch.from_numpy(resized)
                .repeat(image_count // len(images), 1, 1, 1)
                .split(estimate_batch_size(model))
            )
            jobs = {
                "bare inference": partial(
                    run_inference, model, [preprocess_batch(model, batch) for batch in batches]
                ),
                "analysis, once decoded": partial(collect_statistics, model, batches),
            }
            if image_count == len(images):
                jobs["analysis, from files"] = partial(analyse, model, directory)
            timings = benchmark_interleaved(jobs, ROUNDS)
            device_name = describe_device(get_reference_parameter(model).device)
            print(f"{name}: images a second on {device_name}, of {image_count}")
            for job, timing in timings.items():
                speed_ratio = timings["bare inference"].median / timing.median
                print(f"  {job:26}{1000 * image_count / timing.median:8.0f}{speed_ratio:8.2f}x")


if __name__ == "__main__":
    main()
