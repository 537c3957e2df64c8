"""The output of an untrained MLP over a 2D input grid. All activations get the same random weights."""

from typing import NamedTuple

import numpy as np
import torch

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.atlas.activation_spec import ActivationSpec
from dynalens.backend.labs.atlas.derivatives import compute_gradient
from dynalens.backend.labs.common.mlp import create_mlp
from dynalens.backend.labs.common.synthetic_data import make_plane_grid
from dynalens.backend.progress import ProgressWrapper

SURFACE_MLP_WIDTHS = 2, 64, 32, 16, 1
SURFACE_AXIS_LIMIT = 5
GRID_SIZE = 192
BATCH_SIZE = 2048  # small enough for the activations to fit in the CPU cache


class OutputSurface(NamedTuple):
    """The arrays have shape (GRID_SIZE, GRID_SIZE), and x₂ increases with the row index."""

    spec: ActivationSpec
    outputs: FloatArray
    gradient_norms: FloatArray
    linear_r_squared: float  # R² of a plane fitted to `outputs`; NaN if no output is finite


def compute_output_surface(
    spec: ActivationSpec, seed: int, progress: ProgressWrapper = iter
) -> OutputSurface:
    model = create_mlp(SURFACE_MLP_WIDTHS, lambda _: spec.build_module(torch.float32), seed)
    model.requires_grad_(False)
    _, points = make_plane_grid(SURFACE_AXIS_LIMIT, GRID_SIZE)
    output_batches, norm_batches = [], []
    for batch in progress(points.split(BATCH_SIZE)):
        x = batch.detach().requires_grad_()
        output = model(x)
        output_batches.append(output.detach())
        norm_batches.append(compute_gradient(output, x).norm(dim=1))
    outputs = torch.cat(output_batches).view(GRID_SIZE, -1).double().numpy()
    gradient_norms = torch.cat(norm_batches).view(GRID_SIZE, -1).double().numpy()
    r_squared = _compute_linear_r_squared(points.double().numpy(), outputs.ravel())
    return OutputSurface(spec, outputs, gradient_norms, r_squared)


def _compute_linear_r_squared(points: FloatArray, outputs: FloatArray) -> float:
    is_finite = np.isfinite(outputs)
    if not is_finite.any():
        return np.nan
    targets = outputs[is_finite]
    if np.ptp(targets) == 0:
        return 1.0
    design_matrix = np.c_[points[is_finite], np.ones(len(targets))]
    residuals = targets - design_matrix @ np.linalg.lstsq(design_matrix, targets)[0]
    return float(1 - residuals.var() / targets.var())
