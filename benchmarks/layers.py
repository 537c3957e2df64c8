"""The layers against the reference form of DY-ReLU, static ReLU, and timm's SK and FRN."""

import argparse
from functools import partial

import timm
import torch
from torch import nn

from benchmarks.baselines import copy_with_reference_dyrelu
from benchmarks.report import run_and_print_benchmark
from dynalens.backend import TLU, DyReLU, FilterResponseNorm, SelectiveKernel, graft
from dynalens.backend.models.profiling import run_forward

ROUNDS = 21
SHAPES = (8, 64, 14, 14), (16, 128, 56, 56)


class CoefficientsOnly(DyReLU):
    """What DY-ReLU would cost if applying its lines were as cheap as ReLU."""

    def forward(self, x):
        self.compute_coefficients(x)
        return x.relu_()


def run_forward_backward(layer, x, gradient):
    torch.autograd.grad(layer(x), [x, *layer.parameters()], gradient)[0][0, 0, 0, 0].item()  # waits for a GPU


def measure_saved_megabytes(model, batch):
    """The size of the tensors that autograd saves for the backward pass, excluding weights."""
    storages = {}

    def record_storage(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record_storage, lambda tensor: tensor):
        model(batch)
    weights = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
    return sum(storage.nbytes() for address, storage in storages.items() if address not in weights) / 1e6


def benchmark_dyrelu(device):
    static = timm.create_model("mobilenetv2_100", act_layer="relu").eval().to(device)
    dynamic = graft(static, "dyrelu_b", skip=["bn2"])
    models = {
        "DY-ReLU-B": dynamic,
        "Reference form": copy_with_reference_dyrelu(dynamic),
        "Static ReLU": static,
    }
    models["Floor: the hyper-function, then ReLU"] = copy_with_reference_dyrelu(dynamic, CoefficientsOnly)
    for batch_size in 1, 8:
        batch = torch.randn(batch_size, 3, 224, 224, device=device)
        jobs = {name: partial(run_forward, model, batch) for name, model in models.items()}
        run_and_print_benchmark(f"MobileNetV2 forward, {batch_size} × 224 pixels", jobs, ROUNDS)
    print("Saved for the backward pass of those 8")
    for name, model in models.items():
        print(f"  {name:44}{measure_saved_megabytes(model.train(), batch):.0f} MB")


def benchmark_against_timm(device):
    for shape in SHAPES:
        width, x = shape[1], torch.randn(shape, device=device, requires_grad=True)
        pairs = {
            "SK": (
                SelectiveKernel(width, groups=32),
                timm.layers.SelectiveKernel(width, groups=32, split_input=False, rd_channels=32),
            ),
            "FRN+TLU": (
                nn.Sequential(FilterResponseNorm(width), TLU(width)),
                timm.layers.FilterResponseNormTlu2d(width, eps=1e-6),
            ),
        }
        for kind, pair in pairs.items():
            dynalens_job, timm_job = (
                partial(run_forward_backward, layer.to(device), x, torch.randn_like(x)) for layer in pair
            )
            run_and_print_benchmark(
                f"{kind}, forward and backward, {shape}",
                {"Dynalens": dynalens_job, "timm's": timm_job},
                ROUNDS,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    benchmark_dyrelu(device)
    benchmark_against_timm(device)


if __name__ == "__main__":
    main()
