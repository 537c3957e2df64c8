"""Parameter count, MACs and latency of standard and depthwise separable convolutions."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import nn

from dynalens.backend.errors import DynalensError
from dynalens.backend.layers.separable import SeparableConv2d
from dynalens.backend.models.profiling import count_macs, count_parameters, measure_min_times, run_forward
from dynalens.backend.progress import ProgressWrapper

# A benchmark reduces the map size until a forward pass is within both limits.
MAX_BENCHMARK_MACS = 5 * 10**8
MAX_BENCHMARK_ELEMENTS = 2**21  # per feature map tensor
BENCHMARK_ROUNDS = 9
SWEEP_WIDTHS = (4, 8, 16, 32, 64, 128, 256)
SWEEP_MAP_SIZE = 28


class ConvConfig(NamedTuple):
    in_channels: int = 3
    out_channels: int = 4
    kernel_size: int = 3
    map_size: int = 112  # height and width of the input and the output
    depth_multiplier: int = 1


class PerConvType[T](NamedTuple):
    standard: T
    separable: T
    stacked: T  # each later separable layer of a stack, from out_channels to out_channels


class ConvCosts(NamedTuple):
    parameters: PerConvType[int]
    macs: PerConvType[int]


class LatencyResult(NamedTuple):
    map_size: int
    milliseconds: PerConvType[float]


class WidthSweep(NamedTuple):
    """Each list has one `compute_reduction_factor` for each of `SWEEP_WIDTHS`."""

    kernel_size: int
    mac_reductions: list[float]
    speedups: list[float]
    channels_last_speedups: list[float]


def compute_reduction_factor(costs: PerConvType[int] | PerConvType[float]) -> float:
    return costs.standard / costs.separable


def count_layers_within_budget(costs: PerConvType[int] | PerConvType[float]) -> int:
    """Return the maximum depth of a separable stack that costs no more than one standard layer."""
    return max(0, 1 + int((costs.standard - costs.separable) // costs.stacked))


def compute_receptive_field_size(kernel_size: int, depth: int) -> int:
    return 1 + depth * (kernel_size - 1)


def create_meta_layers(config: ConvConfig) -> PerConvType[nn.Module]:
    """Create the layers on the meta device, which allocates no memory."""
    if min(config) < 1 or config.kernel_size % 2 == 0:
        raise DynalensError(f"All sizes must be at least 1, and kernel_size must be odd, got {config}.")
    in_channels, out_channels, kernel_size, _, depth_multiplier = config
    padding = kernel_size // 2
    create_separable = partial(
        SeparableConv2d, kernel_size=kernel_size, padding=padding, multiplier=depth_multiplier
    )
    with torch.device("meta"):
        return PerConvType(
            standard=nn.Conv2d(in_channels, out_channels, kernel_size, padding=padding, bias=False),
            separable=create_separable(in_channels, out_channels),
            stacked=create_separable(out_channels, out_channels),
        )


@lru_cache(256)
def count_costs(config: ConvConfig) -> ConvCosts:
    """Count with torch on the actual layers, rather than by formula."""
    layers = create_meta_layers(config)
    inputs = (
        torch.empty(1, channel_count, config.map_size, config.map_size, device="meta")
        for channel_count in _get_in_channels(config)
    )
    return ConvCosts(
        parameters=PerConvType(*map(count_parameters, layers)),
        macs=PerConvType(*map(count_macs, layers, inputs)),
    )


def compute_benchmark_map_size(config: ConvConfig) -> int:
    max_parameter_count = max(map(count_parameters, create_meta_layers(config)))
    max_channel_count = max(config.in_channels, config.out_channels) * config.depth_multiplier
    max_area = min(MAX_BENCHMARK_MACS // max_parameter_count, MAX_BENCHMARK_ELEMENTS // max_channel_count)
    return max(1, min(config.map_size, math.isqrt(max_area)))


def measure_latency(
    config: ConvConfig, *, channels_last: bool = False, progress: ProgressWrapper = iter
) -> LatencyResult:
    """Time a forward pass of each layer on the CPU, with random weights and input."""
    map_size = compute_benchmark_map_size(config)
    generator = torch.Generator().manual_seed(0)
    memory_format = torch.channels_last if channels_last else torch.contiguous_format
    cases = zip(PerConvType._fields, create_meta_layers(config), _get_in_channels(config), strict=True)
    forward_calls = {}
    for name, layer, channel_count in progress(list(cases)):
        for weight in layer.to_empty(device="cpu").parameters():
            weight.data = weight.data.uniform_(-1, 1, generator=generator).to(memory_format=memory_format)
        x = torch.rand(1, channel_count, map_size, map_size, generator=generator)
        forward_calls[name] = partial(run_forward, layer, x.to(memory_format=memory_format))
    return LatencyResult(map_size, PerConvType(**measure_min_times(forward_calls, BENCHMARK_ROUNDS)))


def sweep_widths(kernel_size: int, progress: ProgressWrapper = iter) -> WidthSweep:
    """Benchmark layers with in_channels == out_channels, in both memory formats."""
    sweep = WidthSweep(kernel_size, [], [], [])
    for width in progress(SWEEP_WIDTHS):
        config = ConvConfig(width, width, kernel_size, SWEEP_MAP_SIZE)
        sweep.mac_reductions.append(compute_reduction_factor(count_costs(config).macs))
        latency = measure_latency(config)
        sweep.speedups.append(compute_reduction_factor(latency.milliseconds))
        latency = measure_latency(config, channels_last=True)
        sweep.channels_last_speedups.append(compute_reduction_factor(latency.milliseconds))
    return sweep


def _get_in_channels(config: ConvConfig) -> PerConvType[int]:
    return PerConvType(config.in_channels, config.in_channels, config.out_channels)
