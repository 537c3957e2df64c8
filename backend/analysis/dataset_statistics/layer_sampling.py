"""Runs one layer on one batch, and reduces its feature maps to what `StatisticsCollector` accumulates."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from dynalens.backend.analysis.dataset_statistics.channel_activity import find_active_channels
from dynalens.backend.instrumentation.coefficients import CoefficientSpec
from dynalens.backend.instrumentation.interceptor import InterceptedCall, get_output


class SamplePoints(NamedTuple):
    """Which values of a batch to sample. All layers use the same points."""

    batch_size: int
    image_indices: Tensor  # (points,)
    random_integers: Tensor  # (points,); each selects a position and a channel, whatever the layer's shape

    def gather_values(self, values: Tensor, example_channel: Tensor) -> Tensor:
        """From (images, positions, channels) to (2, points): random channels, then `example_channel`."""
        _, position_count, channel_count = values.shape
        positions = self.random_integers // channel_count % position_count
        channel_selections = self.random_integers % channel_count, example_channel
        return torch.stack(
            [values[self.image_indices, positions, channels] for channels in channel_selections]
        )


class LayerBatchStatistics(NamedTuple):
    name: str
    kind: str
    coefficient_specs: list[CoefficientSpec]
    mean_outputs: Tensor  # (images, channels)
    is_active: Tensor  # (channels,)
    coefficients: Tensor | None
    pairs: Tensor  # (points, 4): input and output of a random channel, then of `example_channel`
    example_channel: Tensor  # (1,)


def measure_layer(
    name: str,
    call: InterceptedCall,
    points: SamplePoints,
    is_active: Tensor | None,
    example_channel: Tensor | None,
) -> tuple[Any, LayerBatchStatistics]:
    """Run `call`, and return its result and its statistics.

    Args:
        is_active: An all-true mask if every channel was active in an earlier batch, which skips the check.
        example_channel: The channel's index, or None to select it from the first image.
    """
    adapter = call.adapter

    def flatten_positions(tensor: Tensor) -> Tensor:
        """(images, positions, channels). The model may have folded windows into the batch axis."""
        channels_last = call.to_channels_first(tensor).movedim(1, -1)
        return channels_last.reshape(points.batch_size, -1, channels_last.shape[-1])

    def sample_inputs(values: Tensor) -> tuple[Tensor, Tensor]:
        channel = _select_example_channel(values[0]) if example_channel is None else example_channel
        return points.gather_values(values, channel), channel

    inputs = flatten_positions(call.input)
    if adapter.has_inner_activation:
        result = call.run()
        outputs = flatten_positions(get_output(result))
        inner_inputs, inner_outputs = adapter.run_inner_activation(call, result)
        input_samples, channel = sample_inputs(flatten_positions(inner_inputs))
        output_samples = points.gather_values(flatten_positions(inner_outputs), channel)
    else:
        input_samples, channel = sample_inputs(inputs)  # before the call, which may be in-place
        result = call.run()
        outputs = flatten_positions(get_output(result))
        output_samples = points.gather_values(outputs, channel)
    if is_active is None:
        is_active = find_active_channels(adapter, result, inputs, outputs)
    coefficients = adapter.extract_coefficients(result)
    coefficient_specs = []
    if coefficients is not None:
        coefficient_specs = adapter.describe_coefficients(coefficients.shape[2], adapter.get_settings(call))
    return result, LayerBatchStatistics(
        name=name,
        kind=adapter.get_kind(call),
        coefficient_specs=coefficient_specs,
        mean_outputs=outputs.mean(1).float(),
        is_active=is_active,
        coefficients=coefficients,
        pairs=torch.stack([input_samples[0], output_samples[0], input_samples[1], output_samples[1]], 1),
        example_channel=channel,
    )


def _select_example_channel(inputs: Tensor) -> Tensor:
    """The channel of (positions, channels) that extends furthest both ways from 0, covering both pieces."""
    return inputs.amax(0).minimum(-inputs.amin(0)).argmax(0, keepdim=True)
