"""An activation's properties, estimated by sampling it. They are numerical evidence, not proofs."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dynalens.backend.labs.atlas.activation_spec import ActivationSpec
from dynalens.backend.labs.atlas.derivatives import compute_derivatives, compute_gradient
from dynalens.backend.labs.common.seeding import create_generator
from dynalens.backend.models.profiling import measure_min_times

DENSE_GRID_LIMIT = 16
TIMED_ELEMENT_COUNT = 2**15
# The step is 1/128, so the grid contains every integer in its range.
_DENSE_GRID = torch.linspace(
    -DENSE_GRID_LIMIT, DENSE_GRID_LIMIT, 2 * DENSE_GRID_LIMIT * 128 + 1, dtype=torch.float64
)
_LOG_GRID = torch.logspace(1.25, 6, 64, dtype=torch.float64)
_TAIL_POINT_COUNT = 8  # this many points of `_LOG_GRID` cover a factor of about 3 in x
_DISCONTINUITY_CANDIDATE_COUNT = 16


class ActivationProperties(NamedTuple):
    is_finite: bool  # everywhere within ±`DENSE_GRID_LIMIT`; the other fields describe the finite part
    is_nonlinear: bool
    saturation: tuple[bool, bool]  # whether f saturates as x → −∞, and as x → +∞
    lower_bound: float  # −inf if f is unbounded below
    is_monotonic: bool
    discontinuity_order: int | None  # the lowest discontinuous derivative: 0 for f, 1 for f′, 2 for f″
    output_mean: float  # for a standard normal input

    @property
    def has_negative_outputs(self) -> bool:
        return self.lower_bound < -1e-9


class PropertyReport(NamedTuple):
    spec: ActivationSpec
    properties: ActivationProperties | None  # None if f is finite almost nowhere
    nanoseconds_per_element: float  # forward and backward


def create_property_reports(specs: Sequence[ActivationSpec]) -> list[PropertyReport]:
    x = torch.randn(TIMED_ELEMENT_COUNT // 64, 64, generator=create_generator(0, "cost")).requires_grad_()

    def run_forward_backward(module: nn.Module) -> None:
        compute_gradient(module(x), x)

    workloads = {spec.name: partial(run_forward_backward, spec.build_module(torch.float32)) for spec in specs}
    milliseconds = measure_min_times(workloads, rounds=9)
    return [
        PropertyReport(
            spec, measure_properties(spec.build_module()), 1e6 * milliseconds[spec.name] / TIMED_ELEMENT_COUNT
        )
        for spec in specs
    ]


def measure_properties(module: nn.Module) -> ActivationProperties | None:
    x = torch.cat([-_LOG_GRID, _DENSE_GRID, _LOG_GRID]).unique()
    y = _compute_outputs(module, x)
    dense_outputs = y[x.abs() <= DENSE_GRID_LIMIT]
    if dense_outputs.isfinite().sum() < 3:
        return None
    # A formula such as log(1 + exp(x)) overflows at large x. The finite points still show the asymptote.
    x, y = x[y.isfinite()], y[y.isfinite()]
    relative_steps = y.diff() / (1 + y[1:].abs())
    return ActivationProperties(
        is_finite=bool(dense_outputs.isfinite().all()),
        is_nonlinear=_is_nonlinear(x, y),
        saturation=(
            bool(x[0] < -DENSE_GRID_LIMIT) and _is_nearly_constant(y[:_TAIL_POINT_COUNT]),
            bool(x[-1] > DENSE_GRID_LIMIT) and _is_nearly_constant(y[-_TAIL_POINT_COUNT:]),
        ),
        lower_bound=_find_lower_bound(module, x, y),
        is_monotonic=bool((relative_steps > -1e-7).all() or (relative_steps < 1e-7).all()),
        discontinuity_order=next((order for order in range(3) if _has_discontinuity(module, order)), None),
        output_mean=_compute_output_mean(module),
    )


def _compute_outputs(module: nn.Module, x: Tensor) -> Tensor:
    return compute_derivatives(module, x, max_order=0)[0]


def _is_nearly_constant(values: Tensor) -> bool:
    return bool(values.max() - values.min() < 0.01)


def _is_nonlinear(x: Tensor, y: Tensor) -> bool:
    slopes = y.diff() / x.diff()
    return not torch.allclose(slopes, slopes.median(), rtol=1e-4, atol=1e-9)


def _find_lower_bound(module: nn.Module, x: Tensor, y: Tensor) -> float:
    """Return −inf if `y` is still decreasing in a tail of `x`, or if its minimum is a pole."""
    is_outermost = (x <= x[:_TAIL_POINT_COUNT].max()) | (x >= x[-_TAIL_POINT_COUNT:].min())
    is_tail = (x.abs() > DENSE_GRID_LIMIT) & is_outermost
    if y.min() < y[~is_tail].min() - 0.01:
        return -math.inf

    def compute_objective(x: Tensor) -> Tensor:
        return _compute_outputs(module, x).nan_to_num(nan=math.inf, posinf=math.inf, neginf=-math.inf)

    min_index = int(y.argmin())
    center = x[min_index]
    radius = x[max(min_index - 1, 0) : min_index + 2].diff().max()
    for _ in range(3):
        x = center + radius * torch.arange(-1000, 1001) / 1000
        center = x[compute_objective(x).argmin()]
        radius = radius / 1000
    neighborhood = center + 1e-9 * torch.arange(-1, 2, dtype=torch.float64)
    left_value, minimum, right_value = compute_objective(neighborhood).tolist()
    return -math.inf if minimum < min(left_value, right_value) - 0.01 else minimum


def _compute_output_mean(module: nn.Module) -> float:
    """Return E[f(x)] for a standard normal x, over the finite outputs, or NaN if it does not converge."""
    outputs = _compute_outputs(module, _DENSE_GRID)
    is_finite = outputs.isfinite()
    x = _DENSE_GRID[is_finite]
    terms = (-(x**2) / 2).softmax(0) * outputs[is_finite]
    boundary_sum = terms[x.abs() == DENSE_GRID_LIMIT].abs().sum()
    return math.nan if boundary_sum > 1e-9 * terms.abs().sum() else terms.sum().item()


def _has_discontinuity(module: nn.Module, order: int) -> bool:
    """Refine the grid around the most irregular steps. Only at a discontinuity does a step stay large."""

    def compute_steps_and_scales(x: Tensor) -> tuple[Tensor, Tensor]:
        values = compute_derivatives(module, x, order)[order]
        return values.diff().nan_to_num(0, 0, 0), 1 + values[..., 1:].abs().nan_to_num(0)

    x = _DENSE_GRID + math.pi / 1000  # an irrational offset, so that no point falls on a breakpoint
    steps, scales = compute_steps_and_scales(x)
    irregularity = (2 * steps[1:-1] - steps[:-2] - steps[2:]).abs() / scales[1:-1]
    interval_starts = x[1 + irregularity.topk(_DISCONTINUITY_CANDIDATE_COUNT).indices, None]
    spacing = (x[1] - x[0]).item()
    for _ in range(4):
        spacing /= 64
        x = interval_starts + spacing * torch.arange(65, dtype=torch.float64)
        steps, scales = compute_steps_and_scales(x)
        deviations = (steps - steps.median(1, keepdim=True).values).abs()
        interval_starts = x.gather(1, deviations.argmax(1, keepdim=True))
    return bool((steps.abs() > 1e-4 * scales).any())
