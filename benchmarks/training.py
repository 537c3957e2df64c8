"""A training step of DY-ReLU-B against static ReLU's, with the bundled models' recipe."""

import argparse
from contextlib import ExitStack
from functools import partial

import torch

from benchmarks.baselines import copy_with_reference_dyrelu
from dynalens.backend.data.augmentation import RANDOM_VALUE_COUNT
from dynalens.backend.device import describe_device, resolve_device
from dynalens.backend.models.metadata import ModelMetadata
from dynalens.backend.models.profiling import benchmark_interleaved
from dynalens.backend.training.base_model import DEFAULT_PREPROCESSING, resolve_base_model
from dynalens.backend.training.batch_norm import standardize_hyper_functions
from dynalens.backend.training.config import FROM_SCRATCH_CONFIG
from dynalens.backend.training.initialization import initialize_model
from dynalens.backend.training.options import TrainingOptions
from dynalens.backend.training.train_step import COMPILE_FROM_STEPS, TrainStep

ROUNDS = 9
METADATA = ModelMetadata(DEFAULT_PREPROCESSING, tuple(map(str, range(20))))


def run_steps(step, step_count, *inputs):
    for _ in range(step_count):
        loss, _ = step(*inputs)
    loss.item()  # waits for a GPU to finish


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = resolve_device(parser.parse_args().device)
    batch_size, step_count = (16, 1) if device.type == "cpu" else (FROM_SCRATCH_CONFIG.batch_size, 10)
    images = torch.randint(
        256, (batch_size, *DEFAULT_PREPROCESSING.size, 3), dtype=torch.uint8, device=device
    )
    inputs = (
        images,
        torch.randint(20, (batch_size,), device=device),
        torch.rand(batch_size, RANDOM_VALUE_COUNT, device=device),
    )
    jobs = {}
    with ExitStack() as stack:
        for name, variant in ("relu", "relu"), ("dyrelu_b", "dyrelu_b"), ("reference form", "dyrelu_b"):
            model = initialize_model(
                resolve_base_model(TrainingOptions()), TrainingOptions(), variant, METADATA, None, 0
            ).model.train()
            model = copy_with_reference_dyrelu(model) if name == "reference form" else model
            stack.enter_context(standardize_hyper_functions(model.to(device)))
            jobs[name] = partial(
                run_steps, TrainStep(model, FROM_SCRATCH_CONFIG, COMPILE_FROM_STEPS), step_count, *inputs
            )
        timings = benchmark_interleaved(jobs, ROUNDS)
    device_name = describe_device(device)
    print(f"Median ms a step of {batch_size} images on {device_name}, {ROUNDS} rounds of {step_count}")
    for variant, timing in timings.items():
        low, median, high = (ms / step_count for ms in timing)
        ratio = timing.median / timings["relu"].median
        print(f"  {variant:12}{median:8.1f} ({low:.1f}–{high:.1f}){ratio:8.2f}x")


if __name__ == "__main__":
    main()
