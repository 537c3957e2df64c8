"""Interventions, which override a layer's result for one forward pass without modifying the model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch

from dynalens.backend.array_types import FloatArray
from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.adapters.dyrelu import DyReLUAdapter
from dynalens.backend.instrumentation.adapters.registry import has_coefficients
from dynalens.backend.instrumentation.adapters.se_gate import SEGateAdapter
from dynalens.backend.instrumentation.adapters.selective_kernel import SelectiveKernelAdapter
from dynalens.backend.instrumentation.adapters.tlu import TLUAdapter
from dynalens.backend.instrumentation.interceptor import InterceptedCall, get_output
from dynalens.backend.layers.frn import TLUOutput, apply_threshold


@dataclass(frozen=True, kw_only=True)
class Intervention:
    """The base class, whose keyword arguments every intervention takes.

    Args:
        layer: The name of the layer to change. By default, every layer of a supported kind.
        channel: The index of the channel to change. By default, all channels.

    Raises:
        DynalensError: `channel` is set without `layer`.
    """

    layer: str | None = None
    channel: int | None = None
    kinds: ClassVar[tuple[str, ...] | None] = None  # the supported layer kinds; None means all

    def __post_init__(self) -> None:
        if self.channel is not None and self.layer is None:
            raise DynalensError(f"channel={self.channel} requires a layer name, but layer=None.")

    @classmethod
    def supports_kind(cls, kind: str) -> bool:
        return cls.kinds is None or kind in cls.kinds

    def applies_to(self, name: str, kind: str) -> bool:
        return self.layer in (None, name) and self.supports_kind(kind)

    @property
    def channel_slice(self) -> slice:
        return slice(None) if self.channel is None else slice(self.channel, self.channel + 1)

    def apply(self, name: str, call: InterceptedCall, result: Any) -> Any:
        """Return the replacement for `result`, the return value of layer `name`."""
        raise NotImplementedError


@dataclass(frozen=True)
class NoChange(Intervention):
    """The control condition, which returns every layer's result unchanged."""

    def apply(self, name: str, call: InterceptedCall, result: Any) -> Any:
        return result


class _CoefficientOverride(Intervention):
    """Replaces a dynamic layer's coefficients, and recomputes its output."""

    def get_coefficients(self, name: str, count: int) -> FloatArray | Sequence[float]:
        """The values for layer `name`: (count,) or (1, count) for all channels, or (channels, count)."""
        raise NotImplementedError

    def apply(self, name: str, call: InterceptedCall, result: Any) -> Any:
        original = call.adapter.extract_coefficients(result)
        assert original is not None
        count = original.shape[2]
        shape = (call.to_channels_first(result.output).shape[1], count)
        values = torch.tensor(self.get_coefficients(name, count)).to(original)
        if values.shape not in (shape, (count,), (1, count)):
            raise DynalensError(
                f"Layer {name!r} requires coefficients of shape {shape} or ({count},), "
                f"got {tuple(values.shape)}."
            )
        if not values.isfinite().all():
            raise DynalensError(f"The coefficients for layer {name!r} must be finite, got NaN or infinity.")
        coefficients = original.expand(-1, *shape).clone()
        coefficients[:, self.channel_slice] = values.expand(shape)[self.channel_slice]
        return call.adapter.apply_coefficients(call, result, coefficients)


@dataclass(frozen=True)
class FreezeToReLU(_CoefficientOverride):
    """Sets DY-ReLU's lines to ReLU's. It needs `pieces >= 2`; a ceiling and variant C's π still apply.

    Args:
        layer: The layer's name. By default, every DY-ReLU layer.
        channel: The channel's index. By default, all channels.
    """

    kinds = DyReLUAdapter.kinds

    def get_coefficients(self, name: str, count: int) -> list[float]:
        pieces = count // 2
        if pieces < 2:
            raise DynalensError(f"FreezeToReLU requires pieces >= 2, but layer {name!r} has pieces={pieces}.")
        return [1.0] + [0.0] * (count - 1)


@dataclass(frozen=True)
class SetLines(_CoefficientOverride):
    """Sets DY-ReLU's lines to constants. A ceiling and variant C's π still apply.

    Args:
        slopes: One finite value per piece.
        intercepts: One finite value per piece.
        layer: The layer's name. By default, every DY-ReLU layer.
        channel: The channel's index. By default, all channels.
    """

    slopes: Sequence[float]
    intercepts: Sequence[float]
    kinds = DyReLUAdapter.kinds

    def get_coefficients(self, name: str, count: int) -> list[float]:
        pieces = count // 2
        if not len(self.slopes) == len(self.intercepts) == pieces:
            raise DynalensError(
                f"Layer {name!r} requires {pieces} slopes and {pieces} intercepts, "
                f"got slopes={self.slopes!r} and intercepts={self.intercepts!r}."
            )
        return [*self.slopes, *self.intercepts]


@dataclass(frozen=True)
class SetGates(_CoefficientOverride):
    """Sets SE gates to a constant.

    Args:
        gate: The factor. The default passes every channel unchanged.
        layer: The layer's name. By default, every SE gate.
        channel: The channel's index. By default, all channels.
    """

    gate: float = 1.0
    kinds = SEGateAdapter.kinds

    def get_coefficients(self, name: str, count: int) -> list[float]:
        return [self.gate]


@dataclass(frozen=True)
class UseCoefficients(_CoefficientOverride):
    """Gives dynamic layers another image's coefficients, or the mean over many images.

    Args:
        by_layer: (channels, coefficients) by layer name, as `mean_coefficients` returns it.
        layer: The layer's name. By default, every dynamic layer.
        channel: The channel's index. By default, all channels.
    """

    by_layer: Mapping[str, FloatArray]

    @classmethod
    def supports_kind(cls, kind: str) -> bool:
        return has_coefficients(kind)

    def get_coefficients(self, name: str, count: int) -> FloatArray:
        if name not in self.by_layer:
            raise DynalensError(f"by_layer has no entry for layer {name!r}; it may be from another model.")
        return self.by_layer[name]


@dataclass(frozen=True)
class ForceBranch(_CoefficientOverride):
    """Sets the attention of Selective Kernel units to a constant.

    Args:
        branch: The index of the branch that gets weight 1, or None for uniform weights.
        layer: The layer's name. By default, every Selective Kernel unit.
        channel: The channel's index. By default, all channels.
    """

    branch: int | None
    kinds = SelectiveKernelAdapter.kinds

    def get_coefficients(self, name: str, count: int) -> list[float]:
        if self.branch is None:
            return [1 / count] * count
        if self.branch not in range(count):
            raise DynalensError(
                f"branch={self.branch!r} is out of range: layer {name!r} has branches 0 to {count - 1}."
            )
        return [float(index == self.branch) for index in range(count)]


@dataclass(frozen=True)
class SetThreshold(Intervention):
    """Sets TLU's threshold.

    Args:
        tau: The threshold. The default makes the layer the identity, and 0 makes it ReLU.
        layer: The layer's name. By default, every TLU.
        channel: The channel's index. By default, all channels.
    """

    tau: float = -math.inf
    kinds = TLUAdapter.kinds

    def apply(self, name: str, call: InterceptedCall, result: TLUOutput) -> TLUOutput:
        thresholds = result.thresholds.clone()
        thresholds[self.channel_slice] = self.tau
        return apply_threshold(call.input, thresholds)


@dataclass(frozen=True)
class Silence(Intervention):
    """Sets the output of a layer of any kind to zero.

    Args:
        layer: The layer's name. By default, every layer.
        channel: The channel's index. By default, all channels.
    """

    def apply(self, name: str, call: InterceptedCall, result: Any) -> Any:
        # In-place, because after `x.relu_()` a model may read `x` instead of the return value.
        call.to_channels_first(get_output(result))[:, self.channel_slice] = 0
        return result


class InterventionRunner:
    """Runs layers with `interventions` applied. On exit, raises if one of them matched no layer."""

    def __init__(self, interventions: Sequence[Intervention]) -> None:
        self.interventions = interventions
        self.unused_by_index = dict(enumerate(interventions))

    def run_layer(self, name: str, call: InterceptedCall) -> Any:
        result = call.run()
        for index, intervention in enumerate(self.interventions):
            if intervention.applies_to(name, str(call.kind)):
                channel_count = call.to_channels_first(get_output(result)).shape[1]
                if intervention.channel is not None and intervention.channel not in range(channel_count):
                    raise DynalensError(
                        f"channel={intervention.channel!r} is out of range: "
                        f"layer {name!r} has channels 0 to {channel_count - 1}."
                    )
                result = intervention.apply(name, call, result)
                self.unused_by_index.pop(index, None)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if exception_type is None and self.unused_by_index:
            unused = next(iter(self.unused_by_index.values()))
            subject = f"layer named {unused.layer!r}" if unused.layer else "layer"
            raise DynalensError(f"The model has no {subject} that {type(unused).__name__} can change.")
