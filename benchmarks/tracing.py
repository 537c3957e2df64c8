"""A trace against the same model's forward pass alone, and against forward hooks with NumPy."""

import argparse
import copy
from functools import partial

import numpy as np
import torch

from benchmarks.baselines import copy_with_reference_dyrelu
from benchmarks.report import run_and_print_benchmark
from dynalens.backend import DynalensError, load_model, open_photo, trace
from dynalens.backend.analysis.distributions import TARGET_BIN_COUNT, compute_activation_histograms
from dynalens.backend.data.transforms import normalize_images, resize_and_crop
from dynalens.backend.device import get_reference_parameter
from dynalens.backend.models.metadata import create_example_input, get_model_metadata
from dynalens.backend.models.profiling import benchmark_interleaved, run_forward
from dynalens.backend.samples import samples

ROUNDS = 30
MODELS = ("relu", "dyrelu_b", "dyrelu_c", "sk", "frn_tlu", "imagenet_dyrelu_b", "timm:resnet50.a1_in1k")


def trace_with_statistics(model, image):
    return [(layer.input, layer.output) for layer in trace(model, image).layers]


def trace_with_histograms(model, image):
    return [
        (layer.input, layer.output, compute_activation_histograms(layer))
        for layer in trace(model, image).layers
    ]


def capture_with_hooks(model, names, batch, histograms=False):
    """The conventional way to get the same maps and statistics."""
    maps = []
    keep_input = lambda _, inputs: maps.append(inputs[0].cpu().numpy().copy())  # noqa: E731
    keep_output = lambda _, inputs, output: maps.append(output.cpu().numpy().copy())  # noqa: E731
    modules = [model.get_submodule(name) for name in names]
    hooks = [module.register_forward_pre_hook(keep_input) for module in modules]
    hooks += [module.register_forward_hook(keep_output) for module in modules]
    run_forward(model, batch)
    for hook in hooks:
        hook.remove()
    statistics = [
        (values.mean(), values.std(), values.min(), values.max(), np.mean(values == 0)) for values in maps
    ]
    return statistics, [np.histogram(values, TARGET_BIN_COUNT) for values in maps if histograms]


def benchmark_against_reference(name, model, names, image, batch):
    reference_model = copy_with_reference_dyrelu(model)
    jobs = {
        "Dynalens": partial(trace_with_histograms, model, image),
        "Hooks and NumPy on the reference form": partial(
            capture_with_hooks, reference_model, names, batch, histograms=True
        ),
        "Forward pass alone": partial(run_forward, model, batch),
    }
    run_and_print_benchmark(f"{name}: a trace with every layer's statistics and histograms", jobs, ROUNDS)


def benchmark_against_torchlens(image):
    """Last, since TorchLens leaves torch's functions wrapped."""
    import torchlens

    model = load_model("dyrelu_b")
    reference_model, batch = copy_with_reference_dyrelu(model), create_example_input(model)
    jobs = {
        "Dynalens, with statistics": partial(trace_with_statistics, model, image),
        "TorchLens on the reference form": torch.no_grad()(partial(torchlens.trace, reference_model, batch)),
    }
    run_and_print_benchmark("dyrelu_b: a trace", jobs, 5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    image = open_photo(samples()[3].path)
    print(f"Median ms of {ROUNDS} rounds on {device}, {torch.get_num_threads()} threads")
    print(f"  {'':24}{'bare':>8}{'trace':>16}{'with statistics':>18}{'hooks and NumPy':>18}")
    deferred_benchmarks = []
    for name in MODELS:
        try:
            model = load_model(name, device=device)
        except DynalensError as error:  # two of them need the model hub
            print(f"  {name:24}skipped: {error}")
            continue
        preprocessing = get_model_metadata(model).preprocessing
        pixels = torch.tensor(resize_and_crop(image, preprocessing)[None])
        batch = normalize_images(pixels, preprocessing, get_reference_parameter(model)).contiguous()
        names = {layer.name.partition("#")[0] for layer in trace(model, image).layers}
        jobs = {
            "bare": partial(run_forward, model, batch),
            "trace": partial(trace, model, image),
            "statistics": partial(trace_with_statistics, model, image),
            "hooks": partial(capture_with_hooks, copy.deepcopy(model), names, batch),
        }
        forward_ms, *others = (timing.median for timing in benchmark_interleaved(jobs, ROUNDS).values())
        print(
            f"  {name:24}{forward_ms:8.1f}" + "".join(f"{ms:10.1f} ({ms / forward_ms:.2f}x)" for ms in others)
        )
        if name.endswith("dyrelu_b"):
            deferred_benchmarks.append(partial(benchmark_against_reference, name, model, names, image, batch))
    for comparison in deferred_benchmarks:
        comparison()
    if device == "cpu":
        benchmark_against_torchlens(image)


if __name__ == "__main__":
    main()
