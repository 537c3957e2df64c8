"""Measures a model's parameter count, multiply-adds (MACs) and latency."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from dynalens.backend.instrumentation.interceptor import create_eval_copy
from dynalens.backend.models.metadata import create_example_input
from dynalens.backend.torch_compat import UNCOUNTED_ATTENTION_OPS

WARMUP_ROUNDS = 2


class Timing(NamedTuple):
    """The quartiles of repeated measurements, in milliseconds."""

    lower_quartile: float
    median: float
    upper_quartile: float

    @classmethod
    def from_samples(cls, milliseconds: list[float]) -> "Timing":
        return cls(*statistics.quantiles(milliseconds, n=4, method="inclusive"))

    def __str__(self) -> str:
        return f"{self.median:.1f} ms ({self.lower_quartile:.1f}–{self.upper_quartile:.1f})"


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


class _DisableFastPaths(TorchFunctionMode):
    """Under any mode, `nn.MultiheadAttention` and `nn.TransformerEncoder` avoid their fused kernels.

    `FlopCounterMode` has no formula for those kernels, and `torch.backends.mha`'s switch is process-wide.
    """

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return function(*args, **(kwargs or {}))


def _count_attention_flops(
    query_shape: torch.Size, key_shape: torch.Size, value_shape: torch.Size, *_: Any, **__: Any
) -> int:
    """Count the FLOPs of QKᵀ and of the weighted sum of V."""
    return 2 * math.prod(query_shape[:-1]) * key_shape[-2] * (query_shape[-1] + value_shape[-1])


_ATTENTION_FORMULAS = dict.fromkeys(UNCOUNTED_ATTENTION_OPS, _count_attention_flops)


def count_macs(model: nn.Module, example: Tensor | None = None) -> int:
    """Count the MACs of convolutions, linear layers and attention, excluding elementwise operations.

    `example` defaults to a batch of one image.
    """
    eval_copy = create_eval_copy(model)
    if example is None:
        example = create_example_input(model)
    counter = FlopCounterMode(display=False, custom_mapping=_ATTENTION_FORMULAS)
    with counter, _DisableFastPaths(), torch.no_grad():
        eval_copy(example)
    return counter.get_total_flops() // 2


def _run_interleaved(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Time `jobs` round-robin, so that system load affects all equally. Warm-up rounds are discarded."""
    samples: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(WARMUP_ROUNDS + rounds):
        for name, job in jobs.items():
            start_time = time.perf_counter()
            job()
            samples[name].append(1000 * (time.perf_counter() - start_time))
    return {name: times[WARMUP_ROUNDS:] for name, times in samples.items()}


def benchmark_interleaved(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, Timing]:
    return {name: Timing.from_samples(times) for name, times in _run_interleaved(jobs, rounds).items()}


def measure_min_times(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Return minimum milliseconds. On a loaded server, preemption can inflate even a short job's median."""
    return {name: min(times) for name, times in _run_interleaved(jobs, rounds).items()}


@torch.inference_mode()
def run_forward(model: nn.Module, batch: Tensor) -> Tensor:
    return model(batch).cpu()  # the copy synchronizes with the GPU


def measure_latency(models: Mapping[str, nn.Module], rounds: int = 9) -> dict[str, Timing]:
    """Time each model's forward pass at batch size 1."""
    return benchmark_interleaved(
        {name: partial(run_forward, model, create_example_input(model)) for name, model in models.items()},
        rounds,
    )
