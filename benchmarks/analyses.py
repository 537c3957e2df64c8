"""Sweeps, interventions and attribution, each against a conventional implementation."""

import argparse
import copy
from functools import partial

import numpy as np
import torch
from torch import nn

from benchmarks.baselines import copy_with_reference_dyrelu, register_hooks
from benchmarks.inputs import make_phone_jpeg
from dynalens.backend import (
    DyReLU,
    FreezeToReLU,
    attribute,
    load_model,
    open_photo,
    rank_layers,
    sweep,
    trace,
)
from dynalens.backend.analysis.attribution import blur_image
from dynalens.backend.analysis.sweeps.perturbations import PERTURBATIONS, PerturbationInput
from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.models.profiling import benchmark_interleaved, run_forward
from dynalens.backend.samples import samples

ROUNDS = 9
LAYER = "blocks.5.0.bn1.act"


def sweep_with_hooks(model, image):
    """One pass a step, with hooks on the hyper-functions."""
    source, outputs = PerturbationInput(image, get_model_metadata(model).preprocessing), []
    layers = [module.expand for module in model.modules() if isinstance(module, DyReLU)]
    with register_hooks(layers, lambda _, __, z: outputs.append(z.cpu().numpy())):
        for scale in np.linspace(1, 2.5, 16):
            frame = np.array(PERTURBATIONS["zoom"].apply(source, scale))
            run_forward(model, preprocess_batch(model, torch.tensor(frame[None])))


def trace_modified_copy(model, image):
    model_copy = copy.deepcopy(model)
    model_copy.set_submodule(LAYER, nn.ReLU())
    return trace(model_copy.eval(), image)


def run_captum_grad_cam(model, result):
    """Captum's hooks capture other threads' passes, so a server needs the copy."""
    from captum.attr import LayerGradCam

    model_copy, batch = copy.deepcopy(model), preprocess_batch(model, torch.tensor(result.picture[None]))
    return LayerGradCam(model_copy, model_copy.bn2).attribute(batch, result.predictions[0].index).cpu()


def run_captum_integrated_gradients(reference_model, result):
    from captum.attr import IntegratedGradients

    batch, baseline = (
        preprocess_batch(reference_model, torch.tensor(pixels[None]))
        for pixels in (result.picture, blur_image(result.picture))
    )
    values = IntegratedGradients(reference_model).attribute(
        batch, baseline, result.predictions[0].index, n_steps=32
    )
    return values[0].sum(0).cpu().numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    model = load_model("dyrelu_b", device=parser.parse_args().device)
    images = {"sample": open_photo(samples()[4].path), "12 megapixels": open_photo(make_phone_jpeg())}
    result = trace(model, images["sample"])
    rows = {}
    for size, image in images.items():
        rows[f"16-step zoom, {size}"] = (
            partial(sweep, model, image, "zoom"),
            partial(sweep_with_hooks, model, image),
        )
        frozen = partial(trace, model, image, [FreezeToReLU(layer=LAYER)])
        rows[f"intervention, {size}"] = frozen, partial(trace_modified_copy, model, image)
    gradients = (
        partial(attribute, model, result, "integrated_gradients", steps=32),
        partial(run_captum_integrated_gradients, copy_with_reference_dyrelu(model), result),
    )
    actual, expected = gradients[0]().values, gradients[1]()
    relative_error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    print(f"Integrated Gradients: our map differs from Captum's by {relative_error:.1e} of its norm")
    rows |= {
        "Grad-CAM": (
            partial(attribute, model, result, "grad_cam"),
            partial(run_captum_grad_cam, model, result),
        ),
        "Integrated Gradients, 32 steps": (*gradients,),
        "occlusion": (partial(attribute, model, result, "occlusion"),),
        "ranking 34 layers": (partial(rank_layers, model, [result], FreezeToReLU()),),
    }
    print(f"dyrelu_b, {ROUNDS} rounds: Dynalens, then the baseline")
    for name, jobs in rows.items():
        dynalens_timing, *baselines = benchmark_interleaved(dict(enumerate(jobs)), ROUNDS).values()
        print(
            f"  {name:34}{dynalens_timing!s:28}"
            + "".join(f"{timing!s:28}{timing.median / dynalens_timing.median:.1f}x" for timing in baselines)
        )


if __name__ == "__main__":
    main()
