"""The recorded values of each layer of a `Trace`. Arrays are read-only copies, so threads can share them.

The string keys in `as_json`, `get_arrays` and `get_settings` are the documented JSON and NPZ formats.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from dynalens.backend.array_types import BoolArray, FloatArray
from dynalens.backend.instrumentation.adapters.registry import get_adapter_by_kind
from dynalens.backend.instrumentation.coefficients import CoefficientSpec
from dynalens.backend.layers.dyrelu import dynamic_relu


class Statistics(NamedTuple):
    mean: float
    std: float
    min: float
    max: float
    zero_share: float  # the fraction of values that are exactly 0

    @classmethod
    def from_values(cls, values: FloatArray) -> "Statistics":
        flat = values.ravel()
        mean = flat.sum() / flat.size
        centered = flat - mean
        variance = np.square(centered, out=centered).sum() / flat.size
        zero_count = int(np.count_nonzero(flat == 0))
        return cls(
            float(mean), float(variance) ** 0.5, float(flat.min()), float(flat.max()), zero_count / flat.size
        )

    def as_json(self) -> dict[str, float]:
        return {
            "mean": self.mean,
            "std": self.std,
            "min": self.min,
            "max": self.max,
            "zero_share": self.zero_share,
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LayerRecord:
    """One call of a layer.

    Attributes:
        name: The module's path, with `#2`, `#3` and so on for later calls of the same module.
        kind: An activation's name, or one of an adapter's `kinds`.
        input_maps: (channels, height, width); a vector is (channels, 1, 1).
        output_maps: In the same layout.
    """

    name: str
    kind: str
    input_maps: FloatArray
    output_maps: FloatArray

    @cached_property
    def input(self) -> Statistics:
        return Statistics.from_values(self.input_maps)

    @cached_property
    def output(self) -> Statistics:
        return Statistics.from_values(self.output_maps)

    @property
    def channels(self) -> int:
        return len(self.output_maps)

    @property
    def pre_activation_maps(self) -> FloatArray:
        """The values that `curve` was applied to."""
        return self.input_maps

    @property
    def floor(self) -> FloatArray:
        """The output of an inactive channel, shaped to broadcast against `output_maps`."""
        return np.zeros((1, 1, 1), np.float32)

    def curve(self, x: FloatArray) -> FloatArray:
        """Evaluate each channel's activation function.

        Args:
            x: The inputs, of shape (points,) or (channels, points).

        Returns:
            The outputs, of shape (channels, points).
        """
        inputs = torch.tensor(np.broadcast_to(x, (self.channels, x.shape[-1])), dtype=torch.float32)
        return self._apply_activation(inputs[None])[0].numpy()

    def _apply_activation(self, x: torch.Tensor) -> torch.Tensor:
        """`x` is (1, channels, points)."""
        raise NotImplementedError

    @property
    def coefficients(self) -> FloatArray | None:
        """A dynamic layer's input-dependent values, (channels, coefficients). None for a static layer."""
        return None

    @property
    def coefficient_specs(self) -> list[CoefficientSpec]:
        """The label and range of each column of `coefficients`."""
        if self.coefficients is None:
            return []
        adapter = get_adapter_by_kind(self.kind)
        return adapter.describe_coefficients(self.coefficients.shape[1], self.get_settings())

    def get_arrays(self) -> dict[str, FloatArray]:
        """The recorded arrays, by NPZ key."""
        return {"input_maps": self.input_maps, "output_maps": self.output_maps}

    def get_settings(self) -> Mapping[str, Any]:
        """The layer's hyperparameters, as in `LayerAdapter.get_settings`."""
        return {}

    def get_lower_branch_mask(self) -> BoolArray:
        """Which of `pre_activation_maps` fall on the curve's lower piece: for ReLU, those up to 0."""
        return self.pre_activation_maps <= self.floor

    def get_inactive_channel_mask(self) -> BoolArray:
        """Which channels output `floor` at every position."""
        return np.asarray((self.output_maps == self.floor).all(axis=(1, 2)))

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "shape": list(self.output_maps.shape),
            "input": self.input.as_json(),
            "output": self.output.as_json(),
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, kind={self.kind!r}, shape={self.output_maps.shape})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ActivationRecord(LayerRecord):
    function: Callable[[torch.Tensor], torch.Tensor]  # the model's call, with its other arguments bound

    def _apply_activation(self, x: torch.Tensor) -> torch.Tensor:
        return self.function(x)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoefficientRecord(LayerRecord):
    """The record of a dynamic layer whose adapter does not override `prepare_record`."""

    values: FloatArray  # (channels or 1, coefficients)
    settings: Mapping[str, Any]

    @property
    def coefficients(self) -> FloatArray:
        return self.values

    def _apply_activation(self, x: torch.Tensor) -> torch.Tensor:
        slopes, intercepts = get_adapter_by_kind(self.kind).split_lines(torch.tensor(self.values)[None])
        return dynamic_relu(x, slopes, intercepts, self.settings.get("ceiling"))

    def get_arrays(self) -> dict[str, FloatArray]:
        return super().get_arrays() | {"coefficients": self.values}

    def get_settings(self) -> Mapping[str, Any]:
        return self.settings

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"coefficients": self.values.tolist(), **self.settings}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TLURecord(LayerRecord):
    thresholds: FloatArray  # (channels,)

    def _apply_activation(self, x: torch.Tensor) -> torch.Tensor:
        return torch.maximum(x, torch.tensor(self.thresholds)[:, None])

    @property
    def floor(self) -> FloatArray:
        return self.thresholds[:, None, None]

    def get_arrays(self) -> dict[str, FloatArray]:
        return super().get_arrays() | {"thresholds": self.thresholds}

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"thresholds": self.thresholds.tolist()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DyReLURecord(LayerRecord):
    slopes: FloatArray  # (channels, pieces); one row for variant A
    intercepts: FloatArray
    spatial: FloatArray | None  # variant C's π, (height, width)
    ceiling: float | None

    @property
    def coefficients(self) -> FloatArray:
        return np.hstack([self.slopes, self.intercepts])

    def broadcast_coefficients(self) -> tuple[FloatArray, FloatArray]:
        """`slopes` and `intercepts` with one row per channel, in every variant."""
        shape = (self.channels, self.slopes.shape[1])
        return np.broadcast_to(self.slopes, shape), np.broadcast_to(self.intercepts, shape)

    def _apply_activation(self, x: torch.Tensor) -> torch.Tensor:
        return dynamic_relu(
            x, torch.tensor(self.slopes)[None], torch.tensor(self.intercepts)[None], self.ceiling
        )

    def get_lower_branch_mask(self) -> BoolArray:
        """Which inputs fall on the line with the smallest slope."""
        slopes, intercepts = self.broadcast_coefficients()
        line_outputs = slopes.T[..., None, None] * self.pre_activation_maps + intercepts.T[..., None, None]
        return line_outputs[slopes.argmin(axis=1), np.arange(self.channels)] >= line_outputs.max(axis=0)

    def get_arrays(self) -> dict[str, FloatArray]:
        arrays = super().get_arrays() | {"slopes": self.slopes, "intercepts": self.intercepts}
        if self.spatial is not None:
            arrays["spatial"] = self.spatial
        return arrays

    def get_settings(self) -> Mapping[str, Any]:
        return {"ceiling": self.ceiling}

    def as_json(self) -> dict[str, Any]:
        data = super().as_json() | {"slopes": self.slopes.tolist(), "intercepts": self.intercepts.tolist()}
        if self.spatial is not None:
            data["spatial"] = self.spatial.tolist()
        if self.ceiling is not None:
            data["ceiling"] = self.ceiling
        return data


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SEGateRecord(DyReLURecord):
    """An SE gate: one line through the origin, whose slope is the gate."""

    @property
    def coefficients(self) -> FloatArray:
        return self.slopes

    def get_lower_branch_mask(self) -> BoolArray:
        return LayerRecord.get_lower_branch_mask(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SelectiveKernelRecord(ActivationRecord):
    """A Selective Kernel unit. `curve` is the branches' activation, and the output is their weighted sum.

    In timm's unit the branch activations are separate layers, so `curve` is the identity.
    """

    kernel_sizes: tuple[int, ...]
    attention: FloatArray  # (channels, branches)
    branch_inputs: FloatArray  # (channels, branches, height, width), before the branches' activation

    @property
    def pre_activation_maps(self) -> FloatArray:
        """`branch_inputs`, concatenated along the height axis."""
        return self.branch_inputs.reshape(self.channels, -1, self.branch_inputs.shape[-1])

    @property
    def coefficients(self) -> FloatArray:
        return self.attention

    @property
    def branch_maps(self) -> FloatArray:
        """`branch_inputs` after the activation: the maps that `attention` weights."""
        return self.curve(self.branch_inputs.reshape(self.channels, -1)).reshape(self.branch_inputs.shape)

    def get_arrays(self) -> dict[str, FloatArray]:
        return super().get_arrays() | {"attention": self.attention, "branch_inputs": self.branch_inputs}

    def get_settings(self) -> Mapping[str, Any]:
        return {"kernel_sizes": self.kernel_sizes}

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {
            "kernel_sizes": list(self.kernel_sizes),
            "attention": self.attention.tolist(),
        }
